import csv
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from plaque_core.cases import read_cases
from plaque_core.errors import PlaqueError
from plaque_core.histology.inputs import find_cases
from plaque_core.paths import distinct_names
from plaque_core.tables import carried, write_csv, write_frame

CLEAN = "slide,patient,pixel_size_um,Note\ns/a.svs,007,0.25,é\ns/b.svs,NA,,\n"


def read(path):
    return [
        (case.path.relative_to(path.parent).as_posix(), case.about, case.pixel_size_um) for case in find_cases(path)
    ]


EXPECTED = [("s/a.svs", {"patient": "007", "Note": "é"}, 0.25), ("s/b.svs", {"patient": "NA", "Note": ""}, None)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("0.25", "0,25"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n,,,,,\n\n"),
        "Carotid study, 2026\nSlide\n\n" + CLEAN,
        CLEAN.replace("slide,patient,pixel_size_um", "SLIDE,Patient,Pixel size (µm)"),
        CLEAN.replace("s/", "s\\"),
        CLEAN + CLEAN,
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "t.CSV").write_bytes(text.encode())

    assert read(tmp_path / "t.CSV") == EXPECTED


def test_a_workbook_with_a_title_a_second_sheet_and_formatted_ids(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in [
        ["Study"],
        [],
        ["Slide", "patient", "pixel_size_um", "Note"],
        ["s/a.svs", 7, 0.25, "é"],
        ["s/b.svs", "NA"],
    ]:
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")

    assert read(tmp_path / "t.xlsx") == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no column named 'slide'"),
        (b"slide\n", "no rows"),
        (b"slide,Slide\na,b", "two columns"),
        (b"slide,patient\na.svs,1\na.svs,2", "row 3 lists a.svs again"),
        (b"slide,patient\na.svs,1\nb.svs,", "row 3 has no patient"),
        (b"slide,pixel_size_um\na.svs,0,25", "row 2 has more cells"),
        (b"slide,pixel_size_um\na.svs,40x", "'40x', which is not a number"),
        (b"slide,pixel_size_um\na.svs,0", "outside"),
        ("slide\né.svs".encode("cp1252"), "not UTF-8"),
        (b"slide\n" + b"a.svs\n" * 100_001, "more than 100,000 rows"),
    ],
    ids=range(10),
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)

    with pytest.raises(PlaqueError, match=f"t.csv.*{cause}"):
        find_cases(tmp_path / "t.csv")


def test_a_workbook_is_not_read_past_the_limit(tmp_path, monkeypatch):
    book, read = openpyxl.Workbook(), []
    for row in ["slide", *range(500)]:
        book.active.append([row])
    book.save(tmp_path / "t.xlsx")
    monkeypatch.setattr("plaque_core.cases.MAX_ROWS", 100)
    monkeypatch.setattr("plaque_core.cases._shown", lambda cell: read.append(cell) or str(cell.value))

    with pytest.raises(PlaqueError, match="more than 100 rows"):
        find_cases(tmp_path / "t.xlsx")
    assert len(read) == 101


def test_names_are_lengthened_only_where_needed():
    paths = ["/s/a/1.svs", "/s/b/1.svs", "/s/a/2.svs", "/s/p/x/3.svs", "/s/q/X/3.svs", "/t/a_1.svs"]

    names = distinct_names([Path(path) for path in paths])

    assert names[2:5] == ["2", "p_x_3", "q_X_3"]
    assert len(set(names)) == 6


def test_only_cells_that_would_start_a_formula_are_escaped(tmp_path):
    cells = {"=A1": "'=A1", "+cmd": "'+cmd", "-x": "'-x", "@a": "'@a", "\t=1": "'\t=1", "-1+2": "'-1+2"}
    cells |= {text: text for text in ["007", "a=b", "-1.5", "O'Neill", "", "-", 'a,"b"']} | {
        -2.5: "-2.5",
        float("nan"): "",
    }

    write_csv(tmp_path / "t.csv", cells, [list(cells)])

    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [list(cells.values())] * 2


def test_a_carried_column_never_takes_the_place_of_ours(tmp_path):
    ours, about = pd.DataFrame({"gsm": [1]}), pd.DataFrame({"GSM": ["2"], "gsm": ["3"], "table_gsm": ["4"]})
    write_frame(tmp_path / "t.csv", carried(about, ours).join(ours))

    (row,) = read_cases(tmp_path / "t.csv", ["gsm"], results=True)

    assert row.cells == {"gsm": "1", "GSM": "2", "table_table_gsm": "3", "table_gsm": "4"}


def test_whole_numbers_that_a_workbook_stores_with_a_point_are_ids_as_it_shows_them(tmp_path):
    book = openpyxl.Workbook()
    for row in [["slide", "patient"], ["a.tif", "12.0"], ["b.tif", "7.0"], ["c.tif", "7.5"]]:
        book.active.append(row)
    for cell in book.active["B"][1:]:
        cell.data_type = "n"
    book.active["B3"].number_format = "000"
    book.save(tmp_path / "t.xlsx")

    assert [case.patient for case in find_cases(tmp_path / "t.xlsx")] == ["12", "007", "7.5"]
