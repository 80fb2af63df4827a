"""`plaque ultrasound measure` and `agreement`, as a person would run them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from planted import contents
from roifile import ImagejRoi
from scanning import RAMP, box, command, dicom, picture, region, results
from scipy import stats

from plaque_core import ultrasound
from plaque_core.parallel import Workers
from plaque_core.ultrasound import DEFAULT, Marks, bland_altman, find_cases, icc, kappa, study
from plaque_core.ultrasound.comparisons import compare_groups, patients_by_label
from plaque_core.ultrasound.figures import thumbnail
from plaque_core.ultrasound.phantom import write_sample
from plaque_core.ultrasound.reading import Reading

QUICK = ("--features", "first_order")
MASKS = {"roi": box(RAMP, 30, 20, 20, 80), "blood": box(RAMP, 5, 40, 10, 30), "adventitia": box(RAMP, 54, 40, 6, 30)}
LEVELS = {"a": 10, "b": 20, "c": 30, "d": 60, "e": 70, "f": 90, "g": 100}


def scan(level):
    """At half gain, so that normalisation doubles each level."""
    return np.uint8(level // 2 * MASKS["roi"] + 95 * MASKS["adventitia"])


@pytest.fixture
def table(tmp_path):
    for name, mask in MASKS.items():
        picture(tmp_path / f"masks/{name}.png", mask)
    rows = ["image,patient,label,age,pixel_size_mm,roi,blood,adventitia"]
    for number, (name, level) in enumerate(LEVELS.items()):
        picture(tmp_path / f"scans/{name}.png", scan(level))
        about = f"00{min(number, 5)},{'dark' if level < 50 else 'bright'},{[70, 50, 60, 40, 45, 30, 30][number]}"
        rows.append(f"scans/{name}.png,{about},0.05,masks/roi.png,masks/blood.png,masks/adventitia.png")
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    return tmp_path / "cases.csv"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def unreported(monkeypatch):
    """Spare the tests that read no chart the time of drawing them."""
    monkeypatch.setattr("plaque_core.ultrasound.publish._groups", lambda *_: None)
    monkeypatch.setattr("plaque_core.ultrasound.publish._summary", lambda *_: None)


def test_the_promised_files_with_patients_as_the_unit(table, out):
    assert command("measure", table, "--out", out) == 0

    found, patients = results(out), [10, 20, 30, 60, 70, 95]
    assert found.image.tolist() == [f"scans/{name}.png" for name in LEVELS]
    assert found.patient.tolist() == ["000", "001", "002", "003", "004", "005", "005"]
    assert found.normalised.all() and (found.area_mm2 == 4).all()
    assert found.gsm.tolist() == (255 - found.aucpdc).tolist() == found.first_order_mean.tolist() == [*LEVELS.values()]
    groups = results(out, "groups").query("measure == 'gsm'").set_index("label")
    assert groups[["patients", "median"]].to_dict("list") == {"patients": [3, 3], "median": [70, 20]}
    assert groups.p.dark == pytest.approx(stats.mannwhitneyu(patients[:3], patients[3:]).pvalue)
    age = results(out, "correlations").query("measure == 'gsm' and against == 'age'").iloc[0]
    assert (age.patients, age.rho) == pytest.approx((6, stats.spearmanr(patients, [70, 50, 60, 40, 45, 30])[0]))
    assert results(out, "curves").grey_20.tolist() == [1, 1, 0, 0, 0, 0, 0]
    assert "Mann-Whitney" in (out / "report.html").read_text("utf-8")
    assert ultrasound.UltrasoundSettings.load(out / "settings.toml") == DEFAULT


def test_a_missing_label_is_no_group(table, out):
    table.write_text(table.read_text().replace("000,dark", "000,NA"))

    command("measure", table, "--out", out, *QUICK)

    assert results(out, "groups").query("measure == 'gsm'").patients.tolist() == [3, 2]


def test_two_plaques_on_a_scan_that_names_no_patient_are_one_patient():
    table = pd.DataFrame({"patient": "", "label": "x", "image": [*"aab"], "name": [*"123"], "gsm": [10, 30, 50]})

    assert patients_by_label(table, ["gsm"]).gsm.tolist() == [20, 50]


def test_both_arteries_of_the_same_patients_are_tested_as_pairs():
    gsm = np.array([[10, 14], [50, 51], [30, 38], [70, 68], [20, 25], [90, 99]])
    table = pd.DataFrame(
        {"patient": np.repeat([*"abcdef"], 2), "label": ["x", "y"] * 6, "gsm": gsm.ravel(), "image": ""}
    )

    row = compare_groups(patients_by_label(table, ["gsm"])).iloc[0]

    assert (row.test, row.p) == ("Wilcoxon signed-rank", pytest.approx(stats.wilcoxon(*gsm.T).pvalue))


@pytest.mark.parametrize("form", ["semicolons", "xlsx"])
def test_a_table_as_people_save_it_gives_the_clean_result(table, out, form, unreported):
    rows = [line.split(",") for line in table.read_text().splitlines()]
    rows = [["Carotid study", *[""] * 7], [""] * 8, [cell.upper() for cell in rows[0]], *rows[1:4], [""] * 8, *rows[4:]]
    path = table.with_name("saved.xlsx" if form == "xlsx" else "saved.csv")
    if form == "xlsx":
        pd.DataFrame(rows).to_excel(path, header=False, index=False)
    else:
        text = "\r\n".join(";".join(row) for row in rows)
        path.write_text(text.replace("0.05", "0,05").replace("/", "\\"), "utf-8-sig")

    assert command("measure", path, "--out", out, *QUICK) == 0

    assert results(out)[["gsm", "area_mm2"]].to_numpy().tolist() == [[level, 4] for level in LEVELS.values()]
    assert results(out).patient[0] == "000"


def test_bad_cases_get_a_row_each_and_stop_no_other(table, out, capsys, unreported):
    (table.parent / "scans/a.png").write_bytes(b"cut")
    picture(table.parent / "scans/b.png", scan(20)[::2])
    picture(table.parent / "scans/c.png", 255 - scan(30))
    table.write_text(table.read_text().replace("40,0.05", "40,fine").replace("45,0.05", "45,50"))

    assert command("measure", table, "--out", out, *QUICK) == 1

    status = results(out, "status")
    assert status.status.tolist() == ["unreadable", "outline", "normalisation", "table", "table", "ok", "ok"]
    assert results(out).gsm.tolist() == [90, 100]
    assert capsys.readouterr().err.count("Error: ") == 5
    assert "row 5: pixel_size_mm is 'fine'" in status.message[3]


def test_only_what_has_changed_is_measured_again(table, out, monkeypatch, unreported):
    calls, real = [], study.measure_case
    monkeypatch.setattr(study, "measure_case", lambda case: calls.append(case.name) or real(case))

    def again(settings=DEFAULT.replace(features=())):  # noqa: B008
        calls.clear()
        ultrasound.measure(table, out, settings)
        return "".join(sorted(calls))

    assert [again(), again()] == ["abcdefg", ""]
    picture(table.parent / "scans/c.png", scan(44))
    assert (again(), results(out).gsm[2]) == ("c", 44)
    picture(table.parent / "masks/roi.png", box(RAMP, 30, 20, 20, 40))
    assert (again(), results(out).area_mm2[0]) == ("abcdefg", 2)
    assert (again(DEFAULT.replace(features=(), already_normalised=True)), results(out).gsm[2]) == ("abcdefg", 22)


def test_an_interrupted_write_leaves_the_earlier_results_whole(table, out, monkeypatch, unreported):
    def interrupt(*_):
        raise KeyboardInterrupt

    settings = DEFAULT.replace(features=())
    ultrasound.measure(table, out, settings)
    before = (out / "measurements.csv").read_bytes()
    picture(table.parent / "scans/c.png", scan(44))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("plaque_core.ultrasound.publish._methods", interrupt)
        ultrasound.measure(table, out, settings)

    assert (out / "measurements.csv").read_bytes() == before
    assert not ultrasound.measure(table, out, settings).failures and results(out).gsm[2] == 44


def test_workers_change_nothing(tmp_path, unreported):
    table = write_sample(tmp_path, 4)

    for count in (1, 4):
        ultrasound.measure(table, tmp_path / str(count), workers=Workers(count))

    assert (tmp_path / "1/measurements.csv").read_bytes() == (tmp_path / "4/measurements.csv").read_bytes()
    assert results(tmp_path / "1").gsm.tolist() == pytest.approx(results(tmp_path / "1").true_gsm.tolist(), abs=2)


def test_a_run_that_fails_wholly_keeps_the_earlier_results(table, out, unreported):
    command("measure", table, "--out", out, *QUICK)
    before = (out / "measurements.csv").read_bytes(), (out / "settings.toml").read_bytes()

    assert command("measure", table.parent / "scans/a.png", "--out", out) == 1

    assert ((out / "measurements.csv").read_bytes(), (out / "settings.toml").read_bytes()) == before
    assert "no plaque outline" in results(out, "status").message[0]


def test_a_folder_with_one_roi_is_raw_and_has_no_millimetres(table, out):
    picture(table.parent / "scans/more/a.png", scan(50))
    roi = picture(table.parent / "scans/roi.png", MASKS["roi"])

    assert command("measure", table.parent / "scans", "--roi", roi, "--out", out, *QUICK) == 0

    found = results(out).set_index("name")
    assert found.gsm[["scans_a", "more_a"]].tolist() == [5, 25] and len(found) == 8
    assert not found.normalised.any() and found[["area_mm2", "plaque_type"]].isna().all(axis=None)
    assert "8 scan(s) are not normalised" in (out / "report.html").read_text("utf-8")


def test_the_report_warns_of_a_faint_adventitia(tmp_path, out):
    grey = np.where(MASKS["adventitia"], 30, 10).astype(np.uint8)
    flags = [part for name, mask in MASKS.items() for part in (f"--{name}", picture(tmp_path / f"{name}.png", mask))]

    assert command("measure", picture(tmp_path / "a.png", grey), *flags, "--out", out, *QUICK) == 0

    assert "1 scan(s) are normalised by a faint" in (out / "report.html").read_text("utf-8")


def test_the_frame_comes_from_the_flag_or_from_an_imagej_outline(tmp_path, out, capsys, unreported):
    loop = dicom(tmp_path / "loop.dcm", np.stack([scan(level) for level in (20, 40, 60)]))
    ImagejRoi.frompoints([[20, 30], [99, 30], [99, 49]], position=2).tofile(roi := tmp_path / "a.roi")  # third slice

    def gsm(*flags):
        return results(out).gsm[0] if command("measure", loop, "--out", out, *QUICK, *flags) == 0 else None

    mask = picture(tmp_path / "mask.png", MASKS["roi"])
    assert gsm("--roi", mask) == 10 and "No frame was chosen" in capsys.readouterr().err
    assert [gsm("--roi", mask, "--frame", 1), gsm("--roi", roi), gsm("--roi", roi, "--frame", 0)] == [20, 30, None]


def test_no_name_leaks_and_text_stays_text(table, out):
    pixels = scan(40)
    dicom(table.parent / "x.dcm", pixels, SequenceOfUltrasoundRegions=[region(0, 0, 127, 63, 0.01)], PatientID="ID4711")
    table.write_text("image,roi,label,gsm\nx.dcm,masks/roi.png,<script>$x^$,=1+1")

    assert command("measure", table, "--out", out, *QUICK) == 0

    assert not any(word in text for text in contents(out).values() for word in (b"Secret", b"ID4711"))
    assert "<script>" not in (out / "report.html").read_text("utf-8")
    assert results(out)[["table_gsm", "gsm", "area_mm2"]].iloc[0].tolist() == ["'=1+1", 20, 16]
    plain, named = (ultrasound.scan_from_array(pixels | np.uint8(box(RAMP, 0, 0, 19, 128) * ink)) for ink in (0, 255))
    assert len({thumbnail(s, ultrasound.measure_plaque(s, MASKS["roi"])).tobytes() for s in (plain, named)}) == 1


def mark(table, reader, grow, count=7):
    for number, case in enumerate(find_cases(table)[:count]):
        plaque = shapely.box(20, 30, 40 + 8 * number + grow * (1 + number % 2), 50)
        areas = {"plaque": [plaque], "blood": [shapely.box(40, 5, 70, 15)], "adventitia": [shapely.box(40, 54, 70, 60)]}
        Marks(shape=RAMP.shape).with_areas(areas).save(case.saved_by(reader))


def test_saved_outlines_are_used_by_reader_and_never_mixed_unasked(table, out, capsys, unreported):
    scans = table.parent / "scans"
    mark(table, "ann", 0)

    assert command("measure", scans, "--out", out, *QUICK) == 0
    assert (results(out).area_px[0], set(results(out).reader)) == (400, {"ann"})
    assert command("measure", table, "--out", out, *QUICK) == 0
    assert results(out).area_px[0] == 1600 and "that ann saved are not used" in capsys.readouterr().err
    mark(table, "bo", 2)
    assert command("measure", scans, "--out", out) == command("measure", scans, "--out", out, "--reader", "cy") == 1
    assert "choose one with --reader" in capsys.readouterr().err


@pytest.mark.parametrize("column", ["plaque", "side"])
def test_saved_outlines_stay_with_their_plaque_in_a_subset_of_the_table(table, column):
    def listed(names):
        table.write_text("\n".join([f"image,{column}", *(f"scans/a.png,{name}" for name in names)]))
        return find_cases(table, DEFAULT.replace(reader="ann"))

    for width, case in enumerate(listed("LR"), 10):
        Reading(case).draw({"plaque": [shapely.box(0, 0, width, 10)]})

    for names in ("L", "R", "RL"):
        found = [Reading(case).measure().values["area_px"] for case in listed(names)]
        assert found == [{"L": 100, "R": 110}[name] for name in names]


def read_as(table, *rows, **settings):
    table.write_text("\n".join(["image,side,plaque", *(f"scans/a.png,{row}" for row in rows)]))
    return [Reading(case) for case in find_cases(table, DEFAULT.replace(reader="ann", **settings))]


def widths(readings):
    return [each.marks.areas("plaque")[0].bounds[2] if each.marks.outlines else None for each in readings]


@pytest.mark.parametrize(
    "edits",
    [
        {",": [10], ",1 ,2": [10, None], ",2": [None], ",2 ,1": [None, 10]},
        {"L,": [10], "R, left,": [None, 10], "R,": [None], "L,2 L,1 R,": [10, None, None]},
        {"L,": [10], "R,": [10], ",": [10]},
        {",b": [10], ",a ,b": [None, 10]},
        {"L, R,": [10, 11], "right,1 left,2": [11, 10], ",": [None]},
        {",1 ,2": [10, 11], ",ica ,1": [11, 10], ",x ,y": [None, None]},
        {",1 ,2": [10, 11], ",3 ,2 ,1": [None, 11, 10], ",1": [10]},
    ],
)
def test_saved_outlines_outlast_edits_of_the_table(table, edits):
    for width, reading in enumerate(read_as(table, *next(iter(edits)).split()), 10):
        reading.draw({"plaque": [shapely.box(0, 0, width, 10)]})

    assert {rows: widths(read_as(table, *rows.split())) for rows in edits} == edits


def test_a_renamed_plaque_is_pointed_out_and_none_is_written_over(table):
    for width, reading in enumerate(read_as(table, ",1", ",2"), 10):
        reading.draw({"plaque": [shapely.box(0, 0, width, 10)]})

    (new,) = read_as(table, ",x")
    assert "marked as plaque 1 and plaque 2" in new.notes[0]
    new.draw({"plaque": [shapely.box(0, 0, 12, 10)]})
    assert widths(read_as(table, ",1", ",2", ",x")) == [10, 11, 12]
    renamed = read_as(table, ",1", ",2", ",y")[2]
    assert "saved for plaque x" in renamed.notes[0] and widths([renamed]) == [12]


@pytest.mark.parametrize("elsewhere", [False, True])
def test_saved_outlines_outlast_a_move_of_the_study(table, tmp_path_factory, elsewhere):
    outlines = tmp_path_factory.mktemp("outlines") if elsewhere else None
    read_as(table, "L,", outlines=outlines)[0].draw({"plaque": [shapely.box(0, 0, 10, 10)]})

    moved = (table.parent / "scans").rename(tmp_path_factory.mktemp("disk") / "renamed")

    cases = find_cases(moved, DEFAULT.replace(reader="ann", outlines=outlines))
    assert widths(map(Reading, cases)) == [10, *[None] * 6]


def test_a_scan_that_was_replaced_after_marking_is_pointed_out(table):
    case = find_cases(table, DEFAULT.replace(reader="ann"))[0]
    Reading(case).change(flip_lumen=True)
    assert not Reading(case).measure().notes

    picture(case.path, scan(80))

    assert "pixels have changed" in Reading(case).measure().notes[0]


def test_a_run_can_be_repeated_from_its_own_outlines(table, out, tmp_path, unreported):
    command("measure", table, "--out", out, *QUICK)

    assert command("measure", out / "outlines/cases.csv", "--out", tmp_path / "again", *QUICK) == 0

    pd.testing.assert_frame_equal(results(tmp_path / "again").drop(columns="image"), results(out).drop(columns="image"))


def test_agreement_between_two_readers(table, out, tmp_path, unreported):
    mark(table, "ann", 0)
    mark(table, "bo", 2, count=5)
    command("measure", table, "--out", tmp_path / "a", "--reader", "ann", *QUICK)
    command("measure", tmp_path / "scans", "--out", tmp_path / "b", "--reader", "bo", "--pixel-size", 0.05, *QUICK)

    assert command("agreement", tmp_path / "a", tmp_path / "b/measurements.csv", "--out", out) == 0

    first = 20 + 8 * np.arange(5)
    second = first + np.array([2, 4, 2, 4, 2])
    area, gaps = results(out, "agreement").set_index("measure").loc["area_mm2"], (first - second) / 20
    assert area[["cases", "bias", "limit_high"]].tolist() == pytest.approx([5, -0.14, -0.14 + 1.96 * gaps.std(ddof=1)])
    assert area.icc == pytest.approx(icc(first, second)[0])
    assert results(out, "pairs").dice.tolist() == pytest.approx(2 * first / (first + second))
    assert results(out, "kappa").set_index("measure").kappa["plaque_type"] == 1
    assert "2 row(s) have no partner" in (out / "report.html").read_text("utf-8")
    assert command("agreement", tmp_path / "a", tmp_path / "a", "--out", out) == 1
    assert command("agreement", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "a") == 1


def test_agreement_finds_one_side_of_a_dual_screen_whatever_else_the_table_holds(table, tmp_path, unreported):
    cells = {"L": "masks/roi.png,oval", "R": "masks/adventitia.png,flat"}
    for reading in ("LR", "R", "L"):
        rows = [f"scans/a.png,{n},{cells[n]},ann,7" for n in reading]
        table.write_text("\n".join(["image,side,roi,shape_seen,Reader,GSM", *rows]))
        assert command("measure", table, "--out", tmp_path / reading, *QUICK) == 0

    assert command("agreement", tmp_path / "LR", tmp_path / "R", "--out", tmp_path / "both") == 0
    assert results(tmp_path / "both", "pairs")[["gsm_a", "gsm_b"]].values.tolist() == [[95, 95]]
    assert command("agreement", tmp_path / "L", tmp_path / "R", "--out", tmp_path / "neither") == 1


def test_icc_on_the_table_of_shrout_and_fleiss():
    judges = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]).T

    assert icc(*judges) == pytest.approx((0.29, 0.019, 0.761), abs=0.001)
    assert np.isnan(icc([1, 2], [1, 3])).all()


def test_kappa_on_the_papers_readers_and_bland_altman_by_hand():
    cells = np.repeat(np.arange(9), [47, 0, 0, 3, 35, 0, 1, 1, 43])

    assert kappa(cells // 3, cells % 3) == pytest.approx(0.9420, abs=1e-4)
    assert bland_altman([3, 5, 7], [2, 3, 4]) == pytest.approx((2, 0.04, 3.96))


def test_every_real_dicom_file_is_measured(shared, tmp_path, out):
    (tmp_path / "roi.txt").write_text("20,20\n60,20\n60,50\n20,50")

    assert command("measure", shared / "data/ultrasound/dicom", "--roi", tmp_path / "roi.txt", "--out", out) == 0

    assert results(out).area_px.tolist() == [1200] * 12


def test_the_example_runs(tmp_path):
    script = Path(__file__).parents[1] / "examples/one_plaque.py"

    subprocess.run([sys.executable, script, tmp_path], check=True)

    assert results(tmp_path / "results").gsm[0] == pytest.approx(30, abs=2)


def test_a_skipped_plaque_keeps_its_outlines_from_the_next(tmp_path):
    first = ultrasound.find_cases(picture(tmp_path / "a.png", RAMP))[0].saved_by("ann")
    (tmp_path / "t.csv").write_text("image,plaque,skip\na.png,A,done\na.png,B,")

    (second,) = ultrasound.find_cases(tmp_path / "t.csv")

    assert second.about["plaque"] == "B" and second.saved_by("ann") != first


def test_scans_of_one_name_in_two_tables_are_two_patients(tmp_path):
    roi = picture(tmp_path / "roi.png", MASKS["roi"])
    for label in "ab":
        picture(tmp_path / label / "1.png", scan(LEVELS[label]))
        (tmp_path / label / "t.csv").write_text(f"image,label\n1.png,{label}")

    command("measure", tmp_path / "a/t.csv", tmp_path / "b/t.csv", "--roi", roi, *QUICK, "--out", tmp_path / "out")

    assert "in 2 patient(s)" in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_calibration_alone_hides_no_outline_file(tmp_path):
    settings = DEFAULT.replace(reader="ann", roi=picture(tmp_path / "roi.png", MASKS["roi"]))
    (case,) = find_cases(picture(tmp_path / "a.png", scan(40)), settings)
    case.saved_by("ann").parent.mkdir(parents=True)
    Marks(shape=RAMP.shape, pixel_size_mm=0.1).write(case.saved_by("ann"))

    marks = ultrasound.open_case(case).marks

    assert marks.pixel_size_mm == 0.1 and np.array_equal(marks.mask("plaque"), MASKS["roi"] > 0)
