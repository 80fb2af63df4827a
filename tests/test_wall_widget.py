"""The wall widget, in a real window."""

import numpy as np
import pytest
from scanning import command, dicom, picture, region, results
from test_worklist import WORKLIST, mouse, opened

from napari_plaque.launch import view
from plaque_core.ultrasound import Marks, find_cases, open_scan
from plaque_core.ultrasound.wall import Tracing, WallRunSettings, denoise, draw_wall, find_artery
from plaque_core.ultrasound.wall.corrections import tracing_file

WALL = "Ultrasound wall"


def cell(widget, title):
    table = widget.table
    return next(float(table.item(r, 2).text()) for r in range(table.rowCount()) if table.item(r, 0).text() == title)


def test_dragging_moves_the_numbers_and_the_command_measures_what_was_saved(window, tmp_path):
    scan = picture(tmp_path / "a.png", draw_wall(0.7).grey)
    window.viewer.window.resize(1400, 880)
    window.open(scan)
    widget = window.widget(WALL)
    widget.reader.value = "ann"
    assert widget.settings == WallRunSettings()
    window.press(WALL)
    layer, before, file = window.viewer.layers["wall lines"], cell(widget, "Maximum IMT"), widget.review.file
    point = min(layer.data[1], key=lambda point: abs(point[1] - np.mean(widget.review.tracing.segment)))
    above = point - (3, 0)

    mouse(window, ("Move", point), ("ButtonPress", point), ("ButtonRelease", point))
    assert not file.exists()
    mouse(window, ("ButtonPress", point), ("Move", point - (1, 0)), ("Move", above))
    window.qtbot.waitUntil(lambda: cell(widget, "Maximum IMT") > before + 1.5)
    mouse(window, ("ButtonRelease", above))
    command("wall", scan, "--out", tmp_path / "out")

    assert results(tmp_path / "out", "wall").imt_max_px[0] == pytest.approx(widget.review.artery.values["imt_max_px"])
    assert cell(widget, "Maximum IMT") > before + 1.5
    saved = file.read_text()
    below = point + np.array([30, 0])
    mouse(window, ("Move", above), ("ButtonPress", above), ("Move", point), ("Move", below), ("ButtonRelease", below))
    assert "crosses" in widget.notes.text() and widget.table.isHidden() and file.read_text() == saved
    window.press(WALL, "discard")
    assert cell(widget, "Maximum IMT") == before and not file.exists() and not window.errors


def test_it_follows_the_worklist_and_suggests_outlines_there(window, tmp_path):
    plaque = draw_wall(0.6, plaque_mm=2)
    for name, grey in {"1": plaque.grey, "2": draw_wall(1.2).grey, "3": plaque.grey[:180]}.items():
        picture(tmp_path / f"scans/{name}.png", grey)
    worklist = opened(window, tmp_path / "scans")
    window.press(WORKLIST, "suggest")
    assert "plaque" in worklist.reading.marks.automatic and worklist.found.values["normalised"]
    widget = window.widget(WALL)
    window.press(WALL)
    assert cell(widget, "Mean IMT") == pytest.approx(10, abs=0.6)

    worklist.go(1)
    window.settle()
    assert cell(widget, "Mean IMT") == pytest.approx(20, abs=0.6)
    window.press(WALL, "suggest")
    assert worklist.reading.marks.automatic == ("adventitia", "blood")
    window.widget(WALL)
    worklist.go(2)
    window.settle()
    assert widget.table.isHidden() and "no artery" in widget.notes.text()
    assert not window.viewer.layers["wall lines"].nshapes and not window.errors


def test_a_loop_a_filter_a_batch_and_a_finished_run(window, tmp_path):
    frames = np.array([draw_wall(lumen_mm=each, pixel_mm=0.08).grey for each in (6.5, 6.3, 6.0, 6.6)])
    (tmp_path / "scans").mkdir()
    loop = dicom(tmp_path / "scans/loop.dcm", frames, SequenceOfUltrasoundRegions=[region(0, 0, 449, 399, 0.008)])
    window.open(loop)
    widget = window.widget(WALL)

    window.press(WALL, "loop")
    assert window.viewer.dims.current_step[0] == 2
    assert widget.review.artery.values["lumen_diameter_mm"] == pytest.approx(6, abs=0.05)
    window.viewer.dims.set_current_step(0, 3)
    window.settle()
    assert widget.review.artery.values["lumen_diameter_mm"] == pytest.approx(6.6, abs=0.05)
    widget.form.denoise.value = "median"
    window.press(WALL, "denoise")
    assert np.array_equal(window.layer("denoised").data, denoise(frames[3], "median"))
    widget.scans.value, widget.folder.value = loop.parent, tmp_path / "out"
    window.press(WALL, "batch")
    window.viewer.layers.clear()
    view(window.viewer, tmp_path / "out")
    window.settle()

    assert widget.review.artery.values["imt_mean_mm"] == pytest.approx(
        results(tmp_path / "out", "wall").imt_mean_mm[0], abs=0.01
    )
    assert widget.review.scan.frame == 2 and not window.errors


def test_a_run_is_corrected_and_measured_again_under_its_own_reader_and_settings(window, tmp_path):
    wall, out = draw_wall(0.7).grey, tmp_path / "out"
    scan = picture(tmp_path / "scans/a.png", wall)
    picture(tmp_path / "scans/b.png", wall[:180])
    dicom(tmp_path / "scans/c.dcm", np.stack([wall, draw_wall(1.0).grey]))
    (tmp_path / "cases.csv").write_text("image,frame\nscans/a.png,\nscans/b.png,\nscans/c.dcm,1")
    for reader in ("ann", "bo"):
        Tracing.of(find_artery(open_scan(scan))).save(tracing_file(find_cases(scan)[0], reader))
    Marks(shape=wall.shape, frame=1).save(find_cases(tmp_path / "scans/c.dcm")[0].saved_by("bo"))
    command("wall", tmp_path / "cases.csv", "--reader", "bo", "--segment", "5", "--out", out)
    before = results(out, "wall").drop(columns="image")

    window.widget(WALL).open_run(out)
    window.settle()
    assert window.widget(WALL).notes.text().startswith("Scan 1 of 3")  # not where the marking of plaques left off
    window.press(WALL, "batch")

    after = results(out, "wall")
    assert after.image[0] == "../../scans/a.png" and after.drop(columns="image").equals(before)
    assert after.traced_by.tolist() == ["bo", "automatic"]
    assert results(out, "status").status.tolist() == ["ok", "no_artery", "ok"]
    assert "the lines on 1 of 2 scans" in (out / "report.html").read_text("utf-8")
