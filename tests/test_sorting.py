"""From a scanner's export and a clinical spreadsheet to a case table."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from planted import contents
from scanning import RAMP, box, command, dicom, picture, results

from plaque_core.ultrasound import find_cases
from plaque_core.ultrasound.clinical import matching
from plaque_core.ultrasound.sorting.naming import patients_in, side_in

CLINICAL = [[1, "L", "symptomatic", 71], [2, "L", "symptomatic", 66], [2, "R", "asymptomatic", 66], [9, "R", "x", 50]]


def write_clinical(path, rows):
    pd.DataFrame(rows, columns=["Patient ID", "Side", "Label", "Age"]).to_excel(path, index=False)


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flow = np.dstack([RAMP] * 3)
    flow[20:30, 40:70] = 200, 0, 0
    for name, pixels in {"001/Left ICA.png": RAMP, "001/Left flow.png": flow, "002/1/rcca.png": RAMP}.items():
        picture(Path("export", name), pixels)
    dicom(Path("export/002/1/IM1"), np.stack([RAMP] * 3), PatientID="ID4711")
    Path("export/002/loop.avi").write_text("RIFF")
    write_clinical("clinical.xlsx", CLINICAL)
    assert command("sort", "export", "--clinical", "clinical.xlsx", "--out", "sorted") == 0
    return tmp_path


def listed(path="sorted"):
    return [(case.path.name, *map(case.about.get, ("patient", "side", "label"))) for case in find_cases(path)]


def edit(change):
    book = openpyxl.load_workbook("sorted/cases.xlsx")
    change(book.active)
    book.save("sorted/cases.xlsx")


def test_an_export_is_labelled_by_patient_and_side_and_its_gaps_are_listed(study):
    assert listed() == [
        ("Left ICA.png", "1", "left", "symptomatic"),
        ("IM1", "2", "", None),
        ("rcca.png", "2", "right", "asymptomatic"),
    ]
    assert results(study / "sorted", "unmatched")["where"].tolist() == [
        "cases.xlsx, row 4",
        "clinical.xlsx, row 3",
        "clinical.xlsx, row 5",
        "002/loop.avi",
    ]
    assert pd.read_excel("sorted/cases.xlsx").skip.dropna().tolist() == ["colour Doppler"]
    assert not any(word in text for text in contents(study / "sorted").values() for word in (b"ID4711", b"Secret"))


def test_labels_follow_each_correction_into_the_results(study):
    edit(lambda sheet: (sheet.cell(4, 3, "L"), sheet.cell(5, 3, "left")))
    write_clinical("clinical.xlsx", [[1, "left", "asymptomatic", 72], *CLINICAL[1:]])
    roi = picture(Path("roi.png"), box(RAMP, 10, 10, 20, 20))

    assert command("measure", "sorted", "--roi", roi, "--features", "first_order", "--out", "out") == 0

    found = results(study / "out")
    assert found[["label", "Age"]].to_numpy().tolist() == [["asymptomatic", 72], *[["symptomatic", 66]] * 2]
    write_clinical("clinical.xlsx", [*CLINICAL, [1, "L", "asymptomatic", 71]])
    assert ["same patient and side as row 2" in case.problem for case in find_cases("sorted")] == [True, False, False]


def test_sorting_again_keeps_edits_and_deletions_and_adds_new_scans(study):
    edit(lambda sheet: (sheet.cell(4, 3, "L"), sheet.delete_rows(5)))
    picture(Path("export/009/=R.png"), RAMP)

    for _ in range(2):
        assert command("sort", "export", "--clinical", "clinical.xlsx", "--out", "sorted") == 0
        edit(lambda sheet: None)

    assert listed()[1:] == [("IM1", "2", "left", "symptomatic"), ("=R.png", "9", "right", "x")]


def test_zeros_are_passed_over_only_where_no_two_ids_could_be_meant():
    assert matching(["007", "p1", "08", "8", "09", ""], ["7", "P1", "8", "9", "009"]) == {
        "007": "7",
        "p1": "P1",
        "8": "8",
    }


@pytest.mark.parametrize(
    ("paths", "tags", "expected"),
    [
        ("2019/001/2/a 2019/002/2/a 2019/005/1/a 2019/003/1/a", "    ", ["1", "2", "005", "3"]),
        ("001_left.png 002-R.png", "  ", ["1", "2"]),
        ("Patient_001/2/a Pt2/1/a", "  ", ["1", "2"]),
        ("patient-3-left.png PAT02_R.png", "  ", ["3", "2"]),
        ("IM1 IM2 IM3", "3 1 Novak", ["3", "1", ""]),
        ("1/1 1/2 1/3 2/1 2/2", "    ", [""] * 5),
        ("1/1 1/2 1/3 2/1 2/2", "1 1 1 2 2", ["1", "1", "1", "2", "2"]),
        ("001_L/1 001_L/2 001_L/3 002_R/1", "   ", [""] * 4),
        ("all/ann/a all/bo/a", "  ", ["ann", "bo"]),
    ],
)
def test_ids_are_read_from_one_place(paths, tags, expected):
    paths = [*map(Path, paths.split())]

    assert patients_in(paths, tags.split(" ")[: len(paths)], ["1", "2", "3"]) == expected


def test_sides_in_names():
    names = {"7_R/IM1": "right", "7L.png": "left", "LCCA.bmp": "left", "left/r.png": "", "Wright/bulb.png": ""}

    assert {name: side_in(Path(name)) for name in names} == names
    assert [side_in(Path(name), "R001") for name in ("r001/IM1", "R001/left.png")] == ["", "left"]


def test_sorting_again_remembers_the_spreadsheet_and_no_result_has_its_names(study):
    columns = ["ID", "Side", "Label", "Age", "PatientName", "D.O.B.", "Hospital No."]
    pd.DataFrame([[*row, "Secret", 1950, 4711] for row in CLINICAL], columns=columns).to_excel(
        "clinical.xlsx", index=False
    )
    picture(Path("export/009/R.png"), RAMP)

    assert command("sort", "export", "--out", "sorted") == 0

    about = find_cases("sorted")[-1].about
    assert {name: cell for name, cell in about.items() if cell} == {
        "patient": "9",
        "side": "right",
        "label": "x",
        "Age": "50",
    }


def test_real_doppler_screens_are_set_aside(shared, tmp_path):
    command("sort", shared / "data/ultrasound/carotid-ctu-unlabelled/full_screen", "--out", tmp_path)

    assert pd.read_excel(tmp_path / "cases.xlsx").skip.fillna("").tolist() == [
        "",
        "",
        "spectral Doppler",
        "colour Doppler",
    ]


def test_a_later_scan_joins_its_patient_as_the_table_spells_them(study):
    edit(lambda sheet: [sheet.cell(row, 2, "002") for row in (4, 5)])
    picture(Path("export/002/left.png"), RAMP)

    command("sort", "export", "--out", "sorted")

    assert listed()[-2:] == [("rcca.png", "002", "right", "asymptomatic"), ("left.png", "002", "left", "symptomatic")]
