"""The scan reader and the ultrasound widgets, in a real window."""

import numpy as np
import pytest
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication, QLabel
from scanning import RAMP, box, command, dicom, picture, region, results

from napari_plaque.launch import view
from napari_plaque.reader import get_reader, read
from plaque_core.ultrasound import Marks, draw_carotid
from plaque_core.ultrasound.phantom import write_sample
from plaque_core.ultrasound.recognise import is_ultrasound

WORKLIST = "Ultrasound worklist"
SQUARE = np.array([[9.5, 9.5], [9.5, 29.5], [29.5, 29.5], [29.5, 9.5]])


@pytest.fixture
def table(tmp_path):
    """Three scans with labels, and no outlines or calibration."""
    write_sample(tmp_path, 3)
    (tmp_path / "cases.csv").write_text("image,label\nscan01.png,secret\nscan02.png,secret\nscan03.png,secret")
    return tmp_path / "cases.csv"


def opened(window, path, reader="ann"):
    widget = window.widget(WORKLIST)
    widget.reader.value = reader
    view(window.viewer, path)
    window.qtbot.wait(150)
    return widget


def mouse(window, *steps):
    """Each step is an event's kind and the scan's (row, column) at which it happens."""
    viewer, canvas = window.viewer, window.viewer.window._qt_viewer.canvas.native
    held = Qt.MouseButton.NoButton
    for kind, point in steps:
        y, x = (np.array(point) - viewer.scene.camera.center[-2:]) * viewer.scene.camera.zoom
        place = QPointF(canvas.width() / 2 + x, canvas.height() / 2 + y)
        button = Qt.MouseButton.NoButton if kind == "Move" else Qt.MouseButton.LeftButton
        held = held if kind == "Move" else Qt.MouseButton.NoButton if kind == "ButtonRelease" else button
        event = QMouseEvent(QEvent.Type[f"Mouse{kind}"], place, place, button, held, Qt.KeyboardModifier.NoModifier)
        QApplication.sendEvent(canvas, event)
        window.qtbot.wait(20)


def drag(window, start, end):
    mouse(window, ("Move", start), ("ButtonPress", start), ("Move", np.add(start, end) / 2), ("Move", end))
    mouse(window, ("ButtonRelease", end))


def click_round(window, *points):
    for point in points:
        mouse(window, ("Move", point), ("ButtonPress", point), ("ButtonRelease", point))


def test_marking_by_mouse_and_key_saves_what_the_command_then_measures(window, table, tmp_path):
    window.viewer.window.resize(1400, 880)
    widget = opened(window, table)
    widget.length.value = "15,0"

    widget.ruler_button.click()
    drag(window, (83, 625), (333, 625))
    drag(window, (165, 250), (185, 350))
    click_round(window, (275, 240), (275, 360), (284, 360), (284, 240))
    mouse(window, ("ButtonDblClick", (284, 240)), ("ButtonRelease", (284, 240)))
    click_round(window, (245, 270), (245, 330), (265, 330), (265, 270))  # left open, for the key to close
    texts = " ".join(label.text() for label in widget.findChildren(QLabel))
    window.viewer.window._qt_window.activateWindow()
    window.qtbot.waitUntil(window.viewer.window._qt_window.isActiveWindow)
    window.qtbot.keyClick(window.viewer.window._qt_viewer.canvas.native, Qt.Key.Key_N)

    assert (widget.index, widget.found, widget.canvas.layer("plaque").nshapes) == (1, None, 0)
    assert widget.reading.marks.pixel_size_mm is None
    assert "secret" not in texts and "scan01" not in texts
    widget.previous_button.click()
    shown = widget.found.values
    assert [shown["gsm"], shown["area_mm2"], shown["pixel_height_mm"]] == pytest.approx([22, 4.32, 0.06], rel=0.15)
    assert command("measure", table, "--out", tmp_path / "out") == 1  # two scans are still unmarked
    row = results(tmp_path / "out").iloc[0]
    for name in ("gsm", "aucpdc", "area_mm2", "jba_mm2", "thickness_mm"):
        assert row[name] == pytest.approx(shown[name], rel=1e-9)
    assert widget.readout.cells["gsm"].text() == f"{row.gsm:g}" and not window.errors
    widget.unblind.value = True
    assert "secret" in widget.about.text()


def test_readers_suggestions_and_mistakes(window, table, tmp_path):
    widget, areas = opened(window, table), {role: [area] for role, area in draw_carotid().areas.items()}
    plaque, file = widget.canvas.layer("plaque"), tmp_path / "plaque-outlines/ann/scan01.png.json"

    plaque.add_polygons([SQUARE])
    widget.suggest(areas)
    assert widget.found.values["area_px"] == 400 and widget.canvas.layer("blood").name == "blood (automatic)"
    assert Marks.read(file).automatic == ("adventitia", "blood", "lumen") and "not yet accepted" in widget.notes.text()
    widget.canvas.layer("lumen").data = []
    assert Marks.read(file).automatic == ("adventitia", "blood")
    widget.accept_button.click()
    assert not Marks.read(file).automatic and widget.canvas.layer("blood").name == "blood"
    side = widget.found.values["luminal_side"]
    widget.flip.value = True
    assert Marks.read(file).flip_lumen and widget.found.values["luminal_side"] != side

    plaque.add_lines([SQUARE[:2]])
    window.qtbot.wait(50)
    assert "encloses nothing" in window.errors[0] and plaque.nshapes == 1
    window.viewer.layers.remove(plaque)
    widget.plaque_button.click()
    assert widget.canvas.layer("plaque").nshapes == 1

    widget.reader.value = "bo"
    widget.reader.native.editingFinished.emit()
    assert widget.found is None and not widget.flip.value
    widget.step(1)
    widget.canvas.layer("plaque").add_polygons([SQUARE])
    assert [opened(window, table, reader).index for reader in ("ann", "bo")] == [0, 1]  # where each left off


def test_nothing_is_lost_when_a_file_is_broken_or_cannot_be_written(window, table, tmp_path):
    (tmp_path / "plaque-outlines").write_text("in the way")
    (tmp_path / "scan02.png").write_text("cut")
    picture(tmp_path / "scan03.png", RAMP)
    widget = opened(window, table)

    widget.canvas.layer("plaque").add_polygons([SQUARE])
    widget.step(1)
    assert widget.index == 0 and "NOT SAVED" in widget.notes.text() and "cannot be written" in window.errors[0]
    widget.outlines.value = tmp_path / "elsewhere"
    widget.outlines.line_edit.native.editingFinished.emit()
    widget.step(1)
    assert "not a readable" in widget.notes.text() and not widget.canvas.layer("scan").data.any()
    widget.canvas.layer("plaque").add_polygons([SQUARE + 5])
    widget.step(1)

    assert window.viewer.scene.camera.center[-2:] == pytest.approx((31.5, 63.5))  # fitted to the smaller scan
    assert widget.index == 2 and widget.canvas.layer("plaque").nshapes == 0
    assert [Marks.read(file).mask("plaque").sum() for file in (tmp_path / "elsewhere").rglob("*.json")] == [400]


def test_a_loop_is_measured_on_the_frame_that_was_drawn_on(window, tmp_path):
    frames = np.stack([np.full_like(RAMP, level) for level in (10, 20, 30)])
    path = dicom(tmp_path / "IM0001", frames, SequenceOfUltrasoundRegions=[region(0, 0, 127, 63, 0.006, 0.008)])
    window.open(path)
    image = window.viewer.layers[0]
    assert image.scale[1:] == pytest.approx([0.08, 0.06]) and np.asarray(image.data[2]).max() == 30
    window.viewer.dims.set_current_step(0, 1)
    widget = window.widget(WORKLIST)

    widget.canvas.layer("plaque").add_polygons([SQUARE])
    widget.frame.value = 2

    assert [widget.found.values[name] for name in ("gsm", "area_mm2")] == pytest.approx([20, 400 * 0.08 * 0.06])
    assert "are of frame 1" in widget.notes.text() and widget.readout.titles["gsm"].text() == "Raw GSM"
    widget.canvas.layer("plaque").data = [SQUARE + 1]
    assert (widget.found.values["gsm"], Marks.read(widget.reading.file).frame) == (30, 2)


def test_any_shapes_or_labels_layer_lands_on_the_right_pixels(window, tmp_path):
    place = {"scale": (0.06, 0.08), "translate": (3, -2), "units": "mm"}
    window.viewer.add_image(RAMP, **place)
    widget, ring = window.widget(WORKLIST), box(RAMP, 10, 20, 30, 50) ^ box(RAMP, 20, 30, 5, 5)
    y, x = np.indices(RAMP.shape)

    window.viewer.add_shapes(
        [[[3, 2], [20.3 * 0.06, 20.3 * 0.08]]], shape_type="ellipse", units="mm"
    )  # half off the top edge
    widget.layer_button.click()
    assert np.array_equal(widget.reading.marks.mask("plaque"), np.hypot(y, x - 50) < 20.3)
    window.viewer.add_labels(ring[::2].astype(np.uint8), name="small", units="mm")
    widget.layer_button.click()
    assert "small is for 128 × 32 pixels" in window.errors[0]
    window.viewer.add_labels(np.uint8(ring * 4), **place)
    widget.layer_button.click()
    plaque = widget.canvas.layer("plaque")
    plaque.data = [vertices + 1 for vertices in plaque.data]
    assert np.array_equal(widget.reading.marks.mask("plaque"), np.roll(ring, (1, 1), (0, 1)))  # the hole is kept

    widget.folder.value = tmp_path
    window.press(WORKLIST)
    assert results(tmp_path).area_mm2[0] == pytest.approx(ring.sum() * 0.06 * 0.08)


def test_a_dropped_folder_opens_in_the_worklist_which_outlasts_being_closed(window, table, tmp_path):
    window.open(tmp_path)
    widget = window.widget(WORKLIST)

    window.viewer.window.remove_dock_widget(widget)
    window.qtbot.wait(50)
    window.viewer.layers["plaque"].add_polygons([SQUARE])

    assert opened(window, tmp_path, widget.reader.value).found.values["area_px"] == 400 and not window.errors


def test_a_large_scan_fits_the_window_and_every_outline_shows_in_its_true_colours(window, tmp_path):
    grey = np.uint8(190 * box(np.zeros((768, 1024)), 420, 0, 30, 1024))
    for name, aspect in (("a.dcm", [1, 1]), ("b.dcm", [2, 3])):
        dicom(tmp_path / name, grey, PixelAspectRatio=aspect)
    widget = opened(window, tmp_path)
    zoom = window.viewer.scene.camera.zoom

    widget.next_button.click()
    for role, corner in (("blood", (300, 500)), ("adventitia", (415, 500)), ("plaque", (380, 500))):
        widget.canvas.layer(role).add_polygons([SQUARE + corner])
    tinted = (widget.canvas.layer("luminal side").data == 2).any()
    widget.bands.value = True

    assert window.viewer.scene.camera.zoom < zoom and widget.canvas.layer("blood").edge_width == [2]
    assert tinted and widget.canvas.layer("luminal side").data.max() == 1


def test_a_drawn_box_is_wide_enough_to_be_seen(window, table):
    window.viewer.window.resize(1400, 880)
    opened(window, table)

    drag(window, (165, 250), (185, 350))
    window.qtbot.wait(50)

    red, green = window.viewer.screenshot(flash=False).astype(int).T[:2]
    assert np.count_nonzero(red - green > 100) > 200


@pytest.mark.parametrize("first", [True, False])
def test_a_list_shares_the_window_with_a_layer_in_millimetres(window, table, first):
    steps = [
        lambda: window.viewer.add_image(RAMP, name="RAMP", scale=(0.1, 0.1), units="mm"),
        lambda: opened(window, table),
    ]
    for step in steps if first else steps[::-1]:
        step()
    widget = window.widget(WORKLIST)

    widget.canvas.layer("plaque").add_polygons([SQUARE])

    assert window.viewer.layers.extent.units is not None and window.viewer.layers["RAMP"].visible != first
    assert widget.found.values["area_px"] == 400 and np.isnan(widget.found.values["area_mm2"])


def test_from_an_export_to_marking_and_on_the_next_day(window, tmp_path):
    for name in ("01_left", "02_right"):
        picture(tmp_path / f"export/{name}.png", RAMP)
    (tmp_path / "clinical.csv").write_text("patient;side;label\n1;L;a\n2;R;b")
    sorting = window.widget("Ultrasound sorting")
    sorting.export.value, sorting.folder.value = tmp_path / "export", tmp_path / "sorted"
    sorting.clinical.value = tmp_path / "clinical.csv"
    window.press("Ultrasound sorting")
    sorting.mark_button.click()
    widget = window.widget(WORKLIST)
    widget.step(1)
    widget.canvas.layer("plaque").add_polygons([SQUARE])
    reader = widget.reader.value

    opened(window, tmp_path / "sorted", "nobody")
    assert f"To go on as {reader}" in widget.about.text() and widget.index == 0
    widget.reader.value = reader
    widget.reader.native.editingFinished.emit()

    assert widget.reading.case.about["label"] == "b" and widget.found.values["area_px"] == 400


def test_the_sample_shows_its_truth(window):
    window.viewer.open_sample("napari-plaque", "carotid")
    window.settle()
    widget, truth = window.widget(WORKLIST), window.viewer.layers[0].metadata["truth"]

    assert {name: widget.found.values[name] for name in truth} == pytest.approx(truth, rel=0.03)
    assert np.count_nonzero(widget.canvas.layer("grey bands").data) == widget.found.values["area_px"]


def test_measuring_reopening_and_comparing_runs(window, tmp_path):
    widget = opened(window, write_sample(tmp_path, 3))
    for name in "ab":
        widget.canvas.layer("plaque").data = [widget.canvas.layer("plaque").data[0] - [2, 0]]
        widget.folder.value = tmp_path / name
        window.press(WORKLIST)
    assert widget.summary.text() == "3 of 3 measured."

    widget.reader.value = "bo"
    widget.reader.native.editingFinished.emit()
    assert not widget.folder.line_edit.value  # or bo's results would replace ann's

    assert opened(window, tmp_path / "b", "cy").reader.value == "cy"
    compare = window.widget("Ultrasound agreement")
    compare.a.value, compare.b.value, compare.folder.value = (tmp_path / name for name in "abc")
    window.press("Ultrasound agreement")

    assert widget.found.values["aucpdc"] == pytest.approx(results(tmp_path / "b").aucpdc[0])
    assert results(tmp_path / "c", "pairs").name.tolist() == ["scan01"]  # the one that was read twice
    assert compare.table.item(0, 0).text() == "GSM" and not window.errors


def test_scans_are_told_from_slides(table, artery, artery_file, tmp_path):
    (tmp_path / "slides.csv").write_text("slide,image\na.svs,a.png")
    slides = [
        artery_file,
        artery_file.parent,
        picture(tmp_path / "x.png", artery.rgb[::8, ::8]),
        tmp_path / "slides.csv",
    ]

    assert all(map(is_ultrasound, [table, tmp_path, tmp_path / "scan01.png"])) and not any(map(is_ultrasound, slides))
    (tmp_path / "README").write_text("no scan")
    assert get_reader(str(tmp_path / "README")) is None


def test_the_reader_opens_every_real_dicom_file(shared):
    files = [file for file in (shared / "data/ultrasound/dicom").iterdir() if file.suffix != ".md"]
    layers = [read(file)[0] for file in files]

    assert len(layers) == 12 and all(np.asarray(data[-1]).dtype == np.uint8 for data, _, _ in layers)
    assert sum(options["units"][-1] == "mm" for _, options, _ in layers) == 4
