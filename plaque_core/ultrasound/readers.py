"""`plaque ultrasound agreement` as a function: two readers' or two passes' results side by side."""

from pathlib import Path

import numpy as np
import pandas as pd

from plaque_core.cases import read_cases
from plaque_core.errors import PlaqueError
from plaque_core.report import Page, Picture
from plaque_core.runs import REPORT, OutputFolder, Run, Status, writing
from plaque_core.settings import Settings
from plaque_core.tables import shown, write_frame
from plaque_core.ultrasound import figures, reliability
from plaque_core.ultrasound.clinical import side_of
from plaque_core.ultrasound.marks import Marks
from plaque_core.ultrasound.plaque import CATEGORIES, COLUMNS, MEASURES
from plaque_core.ultrasound.publish import MEASUREMENTS
from plaque_core.ultrasound.settings import FAMILIES
from plaque_core.ultrasound.wall.settings import TABLE, TITLES

_CATEGORIES = CATEGORIES | {"label": "Label", "grade": "Grade"}
READ = MEASURES | {f"{name}_mm": f"{title}, mm" for name, title in TITLES.items() if name != "segment"}
"""The measures that a report shows."""
_NOT_GREY = ("area_mm2", "area_px", "thickness_mm", "length_mm", "surface_roughness", "diameter_reduction_percent")
_TEXT = (
    "image",
    "name",
    "side",
    "plaque",
    "reader",
    "traced_by",
    "normalised",
    "pixels_id",
    "texture_px_per_mm",
    *_CATEGORIES,
)


class Compared(Settings):
    a: Path
    b: Path


def agreement(a: str | Path, b: str | Path, out: str | Path) -> Run:
    """Compare the cases that two runs of `measure` or of `wall`, or their two tables, have in common."""
    paths = [_table_of(Path(a)), _table_of(Path(b))]
    if paths[0].resolve() == paths[1].resolve():
        raise PlaqueError(f"Both sides are {paths[0]}; give two readers' results.")
    if _table_of(Path(out)).resolve() in [path.resolve() for path in paths]:
        raise PlaqueError(f"{out} holds results that are to be compared; choose another folder.")
    tables = [_read(path) for path in paths]
    first, second = _matched(*tables)
    alone = sum(map(len, tables)) - 2 * len(first)
    first["dice"] = np.array([_dice(paths, names) for names in zip(first.name, second.name, strict=True)], float)
    unread = (first.dice == 1) & (_unread(first, tables[0]) | _unread(second, tables[1]))
    unread |= _same_lines(first, second)
    first, second = (each[~unread].reset_index(drop=True) for each in (first, second))
    if first.empty:
        raise PlaqueError(
            f"{paths[0]} and {paths[1]} have no case in common that each lists once, and that was read twice."
        )
    cases = first[["image", "name", "dice"]]
    pairs = _pairs(first, second)
    with writing(out) as folder:
        page = Page("Agreement between readings")
        page.text(f"A is {a} and B is {b}. They have {len(first)} case(s) in common.")
        page.warnings(_warnings(first, second, alone, unread.sum()))
        _measures(page, folder, pairs)
        _categories(page, folder, first, second)
        _overlap(page, cases)
        both = {f"{name}_{side}": own[side] for name, own in pairs.items() if name in READ for side in "ab"}
        write_frame(folder.stage("pairs.csv"), cases.assign(**both))
        page.write(folder.stage(REPORT))
        statuses = [Status(row.image, "ok", "", row.name) for row in cases.itertuples()]
        return folder.conclude(statuses, None, Compared(a=Path(a), b=Path(b)))


def _same_lines(a: pd.DataFrame, b: pd.DataFrame) -> pd.Series:
    """Walls that nobody corrected, or that both runs took from one reader's corrections."""
    measures = a.select_dtypes(float).columns.intersection(b.columns)
    alike = (a[measures].fillna(0) == b[measures].fillna(0)).all(axis=1)
    return (a.traced_by == b.traced_by) & ((a.traced_by == "automatic") | (alike & (a.traced_by != "")))


def _table_of(run: Path) -> Path:
    return run / (TABLE if (run / TABLE).is_file() else MEASUREMENTS) if run.is_dir() else run


def _read(path: Path) -> pd.DataFrame:
    rows = read_cases(path, (*_TEXT, *COLUMNS, *READ), results=True)
    header = list(rows[0].cells)
    carried = max((header.index(name) for name in ("pixels_id", "traced_by") if name in header), default=0)
    numeric = [name for name in header[carried:] if _is_measure(name)]  # a case table's columns come first
    if not numeric:
        raise PlaqueError(f"{path} holds no measurements; run plaque ultrasound measure on it first.")
    text = pd.DataFrame([{name: row.cells.get(name, "") for name in _TEXT} for row in rows])
    text = text.assign(normalised=text.normalised.str.casefold(), side=text.side.map(side_of))
    return text.join(pd.DataFrame([[row.number_in(name) for name in numeric] for row in rows], None, numeric, float))


def _is_measure(name: str) -> bool:
    return name in (*READ, "area_px") or name.startswith(("below_", "band_", *(f"{each}_" for each in FAMILIES)))


def _matched(a: pd.DataFrame, b: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Paths may be spelt differently in two runs, so take the key that pairs most cases without ambiguity."""
    matches = []
    keys = [[scan, "plaque", *side] for scan in ("image", "pixels_id") for side in ([], ["side"])]
    for key in (*keys, ["name"]):
        left, right = (t.loc[t[key[0]] != "", key].drop_duplicates(keep=False).reset_index() for t in (a, b))
        pairs = left.merge(right, on=key)
        one, other = a.side[pairs.index_x].to_numpy(), b.side[pairs.index_y].to_numpy()
        matches.append(pairs[(one == other) | (one == "") | (other == "")])
    best = max(matches, key=len)
    return a.loc[best.index_x].reset_index(drop=True), b.loc[best.index_y].reset_index(drop=True)


def _unread(rows: pd.DataFrame, table: pd.DataFrame) -> pd.Series:
    """A reader's run takes the case table's outlines wherever that reader has saved none."""
    return (rows.reader == "") & (table.reader != "").any()


def _pairs(a: pd.DataFrame, b: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Grey values on different scales, and texture at different pixel densities, are never compared."""
    pairs, one_scale, one_density = {}, a.normalised == b.normalised, a.texture_px_per_mm == b.texture_px_per_mm
    if (one_scale & (a.normalised == "true")).any():
        one_scale &= a.normalised == "true"
    for name in (name for name in a if name in b and name not in _TEXT):
        alike = (one_scale | (name in _NOT_GREY)) & (one_density | (name in COLUMNS))
        if len(both := pd.DataFrame({"a": a[name], "b": b[name]})[alike].dropna()):
            pairs[name] = both
    return pairs


def _dice(tables: list[Path], names: tuple[str, str]) -> float:
    files = [table.parent / "outlines" / f"{Path(name).name}.json" for table, name in zip(tables, names, strict=True)]
    if not all(file.is_file() for file in files):
        return np.nan
    one, other = map(Marks.read, files)
    a, b = one.mask("plaque"), other.mask("plaque")
    return (
        np.nan
        if a is None or b is None or (one.shape, one.frame) != (other.shape, other.frame)
        else reliability.dice(a, b)
    )


def _warnings(a: pd.DataFrame, b: pd.DataFrame, alone: int, unread: int) -> list[str]:
    raw = (a.normalised == "false") | (b.normalised == "false")
    counts = {
        "row(s) have no partner in the other table and are left out.": alone,
        "case(s) are left out, since both runs took the same outline or automatic lines for them.": unread,
        "case(s) are not normalised in one reading or both. Their grey values count only if no case is normalised in"
        " both, and then only where neither reading is.": raw.sum(),
        "case(s) were read on different frames or images.": (a.pixels_id != b.pixels_id).sum(),
        "case(s) have the very same plaque outline in both, which is no independent reading.": (a.dice == 1).sum(),
    }
    return [f"{count} {text}" for text, count in counts.items() if count]


def _measures(page: Page, folder: OutputFolder, pairs: dict[str, pd.DataFrame]) -> None:
    rows = [
        (name, len(both), *reliability.icc(both.a, both.b), *reliability.bland_altman(both.a, both.b))
        for name, both in pairs.items()
    ]
    columns = ["measure", "cases", "icc", "icc_low", "icc_high", "bias", "limit_low", "limit_high"]
    write_frame(folder.stage("agreement.csv"), pd.DataFrame(rows, columns=columns))
    page.heading("Measures")
    page.text(
        "ICC(2,1) is for the absolute agreement of single readings. Bias is the mean of A less B, and the limits of"
        " agreement lie 1.96 SD either side. Each plaque counts as one case. agreement.csv has every feature."
    )
    page.table(
        ["Measure", "Cases", "ICC", "95% from", "to", "Bias", "Limits from", "to"],
        ((READ[name], *cells) for name, *cells in rows if name in READ),
    )
    if drawn := {READ[name]: both.to_numpy() for name, both in pairs.items() if name in READ}:
        page.pictures([Picture.vector(figures.draw_differences(drawn), "Bland-Altman plots, with bias and limits.")])


def _categories(page: Page, folder: OutputFolder, a: pd.DataFrame, b: pd.DataFrame) -> None:
    rows = []
    for name in _CATEGORIES:
        known = (a[name] != "") & (b[name] != "")
        if known.any():
            one, other = a[name][known].str.casefold(), b[name][known].str.casefold()
            rows.append((name, len(one), 100 * (one == other).mean(), reliability.kappa(list(one), list(other))))
    write_frame(folder.stage("kappa.csv"), pd.DataFrame(rows, columns=["measure", "cases", "agree_percent", "kappa"]))
    if rows:
        page.heading("Categories")
        page.text("Label and grade come from the case tables, so they are readings only if each reader gave their own.")
        page.table(["Category", "Cases", "Agree, %", "Cohen's kappa"], ((_CATEGORIES[n], *cells) for n, *cells in rows))


def _overlap(page: Page, cases: pd.DataFrame) -> None:
    if len(known := cases.dropna().sort_values("dice")):
        page.heading("Outlines")
        page.text(
            f"Dice overlap of the {len(known)} plaque outline(s) drawn on the same frame: mean"
            f" {shown(known.dice.mean())}, median {shown(known.dice.median())}. The lowest come first."
        )
        page.table(["Case", "Dice"], known[["name", "dice"]].itertuples(index=False))
