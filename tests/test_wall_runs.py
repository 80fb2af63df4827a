"""`plaque ultrasound wall`, and what it hands on to `measure`."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scanning import command, dicom, picture, region, results

from plaque_core.ultrasound import find_cases, open_scan
from plaque_core.ultrasound.wall import Tracing, WallRunSettings, draw_wall, find_artery
from plaque_core.ultrasound.wall.corrections import tracing_file


@pytest.fixture(scope="module")
def phantom():
    return draw_wall(0.8, plaque_mm=2, tilt_degrees=5)


@pytest.fixture
def scan(phantom, tmp_path):
    return picture(tmp_path / "images/a.png", phantom.grey)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_table_gives_the_fixed_files_and_a_refusal_gives_no_number(phantom, scan, out):
    picture(scan.with_name("b.png"), phantom.grey)
    picture(scan.with_name("tissue.png"), phantom.grey[:180])
    table = scan.with_name("cases.csv")
    table.write_text("Image;patient;pixel_size_mm;age\na.png;007;0,06;70\nb.png;<b>;;71\ntissue.png;9;0,06;72")

    assert command("wall", table, "--out", out) == 1

    walls, lines = results(out, "wall"), pd.read_csv(out / "walls/a.csv")
    assert walls[["image", "patient", "age"]].to_numpy().tolist() == [["a.png", "007", 70], ["b.png", "<b>", 71]]
    assert walls.imt_mean_mm[0] == pytest.approx(0.8, abs=0.04)
    assert walls.imt_mean_px.tolist() == pytest.approx([0.8 / 0.06] * 2, abs=0.6)
    assert walls.loc[1, ["imt_mean_mm", "lumen_diameter_mm"]].isna().all()
    assert np.abs(lines.li_y - phantom.li[lines.x]).mean() < 0.5 > np.abs(lines.ma_y - phantom.ma[lines.x]).mean()
    assert results(out, "status").status.tolist() == ["ok", "ok", "no_artery"]
    assert not (out / "walls/tissue.csv").exists()
    assert WallRunSettings.load(out / "settings.toml") == WallRunSettings()


def test_suggestions_reach_measure_marked_as_automatic_by_either_route(phantom, scan, out, tmp_path):
    healthy = picture(scan.with_name("healthy.png"), draw_wall().grey)
    command("wall", scan, healthy, "--out", out, "--pixel-size", 0.06)

    assert command("measure", out / "suggestions/plaques.csv", "--out", tmp_path / "1") == 0
    assert command("measure", scan, healthy, "--suggest", "--pixel-size", 0.06, "--out", tmp_path / "2") == 1

    (first,), (second,) = (results(tmp_path / name).itertuples() for name in "12")
    assert (first.gsm, first.area_mm2) == (second.gsm, second.area_mm2)
    assert first.normalised and "plaque" in first.automatic and "plaque" in second.automatic
    rows = np.arange(len(phantom.grey))[:, None]
    plaque = phantom.grey[(rows > phantom.li) & (rows < phantom.ma) & ((phantom.ma - phantom.li) * 0.06 > 0.9)]
    assert first.gsm == pytest.approx(190 * (np.median(plaque) - 6) / (200 - 6), rel=0.15)
    assert results(tmp_path / "2", "status").status.tolist() == ["ok", "no_plaque"]


def test_a_dicom_loop_gives_every_frame_and_the_narrowest_as_end_diastole(tmp_path, out):
    lumens, walls = [6.4, 6.2, 6.0, 6.6, 6.5], [0.66, 0.7, 0.8, 0.6, 0.63]
    frames = [draw_wall(imt, lumen_mm=each, pixel_mm=0.08).grey for each, imt in zip(lumens, walls, strict=True)]
    pixels = np.array([*frames, np.zeros_like(frames[0])])
    loop = dicom(tmp_path / "loop.dcm", pixels, SequenceOfUltrasoundRegions=[region(0, 0, 449, 399, 0.008)])

    assert command("wall", loop, "--out", out) == 0

    each, (row,) = pd.read_csv(out / "frames/loop.csv"), results(out, "wall").itertuples()
    assert each.lumen_diameter_mm[:5].tolist() == pytest.approx(lumens, abs=0.05)
    assert each.imt_mean_mm[:5].tolist() == pytest.approx(walls, abs=0.04)
    assert each.status[5] == "no_artery" and np.isnan(each.imt_mean_mm[5])
    assert (row.frame, row.imt_mean_mm) == (2, each.imt_mean_mm[2])
    assert "Secret" not in (out / "report.html").read_text()
    assert command("wall", loop, "--frame", 3, "--out", out) == 0
    assert results(out, "wall").imt_mean_mm[0] == each.imt_mean_mm[3]


@pytest.mark.parametrize("layout", [np.asarray, np.transpose, lambda points: points.reshape(1, -1)])
def test_cubs_files_calibrate_and_score(phantom, scan, out, tmp_path, layout):
    x, reader = np.arange(220, 20, -20), tmp_path / "SEGMENTATIONS/Manual-A1"
    reader.mkdir(parents=True)
    (tmp_path / "CF").mkdir()
    (tmp_path / "CF/a_CF.txt").write_text("0.060000 \r\n")
    np.savetxt(reader / "a-LI.txt", layout(np.c_[x, phantom.li[x] - 3]))
    np.savetxt(reader / "a-MA.txt", layout(np.c_[x, phantom.ma[x]]))

    assert command("wall", scan.parent, "--reference", reader, "--out", out) == 0

    (row,), true = results(out, "scores").itertuples(), 0.8 / 0.06
    assert row.columns == 181
    assert (row.li_bias_px, row.li_distance_px, row.ma_bias_px) == pytest.approx((3, 3, 0), abs=0.4)
    assert row.imt_bias_mm == pytest.approx(-0.18, abs=0.03)
    assert (row.dice, row.jaccard) == pytest.approx((2 * true / (2 * true + 3), true / (true + 3)), abs=0.04)


def test_a_mask_beside_its_scan_is_scored_and_a_changed_one_is_scored_again(phantom, scan, out):
    rows = np.arange(len(phantom.grey))[:, None]
    for name, top, bottom in (("wall", phantom.li, phantom.ma), ("lumen", phantom.ma - 6.8 / 0.06, phantom.li)):
        picture(scan.with_name("a_mask.png"), (rows > top) & (rows < bottom))

        assert command("wall", scan.parent, "--reference", scan.parent, "--out", out) == 0

        (row,) = results(out, "scores").itertuples()
        assert row.compared == name and row.dice > 0.95
    assert (np.array(Image.open(out / "lumens/a.png")) > 0)[(rows > top + 2) & (rows < bottom - 2)].mean() > 0.99


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"other.png": ""}, "no file named after a scan"),
        ({"a-LI.txt": "1 2\n3 4"}, "no -MA.txt"),
        ({"a-LI.txt": "1 2\nx 4", "a-MA.txt": "1 2\n3 4"}, "a-LI.txt is not a table of numbers"),
        ({"a-LI.txt": "", "a-MA.txt": "1 2\n3 4"}, "at least two points"),
        ({"1/a-LI.txt": "", "2/a-LI.txt": ""}, "one reader's folder"),
        ({"a.csv": "x,y\n1,2\n3,4"}, "x, li_y and ma_y"),
        ({"a.csv": "", "a_CF.txt": "60"}, "millimetres per pixel"),
    ],
)
def test_a_bad_reference_is_named(scan, out, tmp_path, capsys, files, cause):
    for name, text in files.items():
        (path := tmp_path / "reference" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    assert command("wall", scan, "--reference", tmp_path / "reference", "--out", out) == 1
    assert cause in capsys.readouterr().err


def test_saved_corrections_replace_the_automatic_lines(scan, out, capsys):
    command("wall", scan, "--out", out)
    before, tracing = results(out, "wall").imt_mean_px[0], Tracing.of(find_artery(open_scan(scan)))
    near, li, ma = tracing.lines
    thicker = tracing.replace(lines=[[(x, y + 2) for x, y in ma], near, li[::-1]])
    thicker.save(tracing_file(find_cases(scan)[0], "ann"))

    assert command("wall", scan, "--out", out) == 0

    (row,) = results(out, "wall").itertuples()
    assert (row.traced_by, row.imt_mean_px) == ("ann", pytest.approx(before + 2, abs=0.15))
    tracing.save(tracing_file(find_cases(scan)[0], "bob"))
    assert command("wall", scan, "--out", out) == 1
    assert "ann and bob" in capsys.readouterr().err
    assert (
        command("wall", scan, "--reader", "bob", "--reference", scan.parent / "plaque-outlines/ann", "--out", out) == 0
    )
    assert results(out, "scores").ma_bias_px[0] == pytest.approx(-2)


def test_agreement_on_walls_counts_only_the_scans_that_a_reader_traced(phantom, scan, tmp_path):
    picture(scan.with_name("b.png"), phantom.grey)
    (tmp_path / "cases.csv").write_text(f"image,gsm\n{scan},20\n{scan.with_name('b.png')},30")
    tracing = Tracing.of(find_artery(open_scan(scan)))
    near, li, ma = tracing.lines
    for reader, lower in (("ann", 2), ("bob", 0)):
        lines = [near, li, [(x, y + lower) for x, y in ma]]
        tracing.replace(lines=lines).save(tracing_file(find_cases(scan)[0], reader))
        command("wall", tmp_path / "cases.csv", "--pixel-size", 0.06, "--reader", reader, "--out", tmp_path / reader)

    assert command("agreement", tmp_path / "ann", tmp_path / "bob", "--out", tmp_path / "both") == 0

    imt = results(tmp_path / "both", "agreement").set_index("measure").loc["imt_mean_mm"]
    assert (imt.cases, imt.bias) == pytest.approx((1, 0.12), abs=0.005)
    assert "gsm" not in results(tmp_path / "both", "agreement").measure.tolist()


def test_two_plaques_share_one_wall_and_a_reader_is_not_compared_with_herself(scan, tmp_path):
    table = scan.with_name("cases.csv")
    table.write_text("image,plaque\na.png,A\na.png,B")
    Tracing.of(find_artery(open_scan(scan))).save(tracing_file(find_cases(table)[1], "ann"))

    for name in "ab":
        assert command("wall", table, "--out", tmp_path / name) == 0

    assert results(tmp_path / "a", "wall").traced_by.tolist() == ["ann"]
    assert WallRunSettings.load(tmp_path / "a/settings.toml").reader == "ann"
    assert command("agreement", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "both") == 1
