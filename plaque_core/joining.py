"""Histology composition beside ultrasound measures, artery by artery, and how they correlate."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from plaque_core.cases import read_cases
from plaque_core.errors import PlaqueError
from plaque_core.report import Page, Picture
from plaque_core.runs import REPORT, Run, Status, writing
from plaque_core.settings import Settings
from plaque_core.tables import some, write_frame
from plaque_core.ultrasound.clinical import side_of
from plaque_core.ultrasound.comparisons import correlate
from plaque_core.ultrasound.plaque import MEASURES

_WALL = {"imt_mean_mm": "Intima-media thickness, mm", "lumen_diameter_mm": "Lumen diameter, mm"}
_TITLES, _ARTERY = MEASURES | _WALL, ["key", "side"]
_PLOTTED = 4


def join(histology: str | Path, ultrasound: str | Path | Sequence[str | Path], out: str | Path) -> Run:
    """Join a histology run with runs of `ultrasound measure` and `wall`, by their `patient` and `side`.

    An artery that only one modality has keeps its row, with empty cells for the other.
    """
    runs = [Path(run) for run in ([ultrasound] if isinstance(ultrasound, str | Path) else ultrasound)]
    if not runs:
        raise PlaqueError("Give an ultrasound run to join the histology run with.")
    if Path(out).resolve() in [Path(run).resolve() for run in (histology, *runs)]:
        raise PlaqueError(f"{out} holds one of the runs; choose another folder for the joined table.")
    warnings: list[str] = []
    slides, scans = _slides(Path(histology), warnings), [_scans(run, warnings) for run in runs]
    if twice := [name for name in _TITLES if sum(name in table for table in scans) > 1]:
        raise PlaqueError(f"More than one of the ultrasound runs gives {twice[0]}; name one run of each command.")
    slides, *scans = _with_sides([slides, *scans], warnings)
    shares, measures = _composition(slides), [name for name in _TITLES if any(name in table for table in scans)]
    means = pd.concat([table.groupby(_ARTERY).mean(numeric_only=True) for table in scans], axis=1)[measures]
    both = shares.index.intersection(means.index)
    if both.empty:
        one, other = (f"{t.patient.iloc[0]} {t.side.iloc[0]}".strip() for t in (slides, scans[0]))
        cause = f"for example, the first lists {one!r}, and the second {other!r}"
        raise PlaqueError(f"{histology} and {runs[0]} share no patient and side: {cause}.")
    table = shares.join(means, how="outer").sort_index().reset_index()
    table.insert(0, "patient", table.pop("key").map(pd.concat([slides, *scans]).groupby("key").patient.first()))
    warnings += _unmatched(table, list(shares), measures)
    percents = [name for name in shares if name.endswith("_percent")]
    found = correlate(table.assign(image=""), measures, table[percents]).query("against in @percents")
    names = {f"cluster_{n:g}_percent": name for n, name in slides.groupby("cluster").cluster_name.first().items()}
    found = found.assign(cluster_name=found.against.map(names)).sort_values("p", kind="stable")
    counts = f"{len(both)} of {len(shares)} arteries with histology and of {len(means)} with ultrasound have both."
    with writing(out) as folder:
        write_frame(folder.stage("joined.csv"), table)
        write_frame(folder.stage("correlations.csv"), found)
        _page(table, found, counts, warnings).write(folder.stage(REPORT))
        notes = [" ".join([counts, *warnings]), *[""] * len(runs)]
        statuses = [Status(str(r), "ok", note, Path(r).name) for r, note in zip([histology, *runs], notes, strict=True)]
        return folder.conclude(statuses, None, Settings())


def _read(path: Path, warnings: list[str], numbers: Sequence[str], texts: Sequence[str] = ()) -> pd.DataFrame:
    """As a case table, so that one that has been through a spreadsheet still reads."""
    rows = read_cases(path, ["patient", "side", *texts, *numbers], results=True)
    table = pd.DataFrame([row.cells for row in rows]).reindex(columns=["patient", "side", *texts], fill_value="")
    values = {name: np.array([row.number_in(name) for row in rows], float) for name in numbers if name in rows[0].cells}
    side = table.side.map(side_of)
    table = table.assign(key=table.patient.str.casefold(), side=side, **values)[table.patient != ""]
    if table.empty:
        raise PlaqueError(f"{path} names no patient; run it from a case table with a patient column.")
    if len(table) < len(rows):
        warnings.append(f"{len(rows) - len(table)} row(s) of {path.name} name no patient, and are left out.")
    return table


def _slides(run: Path, warnings: list[str]) -> pd.DataFrame:
    if not (run / "composition.csv").is_file():
        raise PlaqueError(f"{run} has no composition.csv; give the histology run first.")
    table = _read(run / "composition.csv", warnings, ["cluster", "area_mm2", "area_px"], ["slide", "cluster_name"])
    if missing := {"cluster", "area_mm2", "area_px"} - set(table):
        raise PlaqueError(f"{run / 'composition.csv'} has no column {min(missing)}.")
    return table


def _scans(run: Path, warnings: list[str]) -> pd.DataFrame:
    if (run / "wall.csv").is_file():
        return _read(run / "wall.csv", warnings, list(_WALL))
    if not (run / "measurements.csv").is_file():
        raise PlaqueError(f"{run} has neither measurements.csv nor wall.csv.")
    table = _read(run / "measurements.csv", warnings, list(MEASURES), ["normalised"])
    normalised = table.normalised.str.casefold() == "true"
    if not normalised.all():
        fate = "are left out" if normalised.any() else "give grey values that depend on each scanner's gain"
        warnings.append(f"{(~normalised).sum()} scan(s) are not normalised, and {fate}.")
    return table[normalised] if normalised.any() else table


def _with_sides(tables: list[pd.DataFrame], warnings: list[str]) -> list[pd.DataFrame]:
    """A missing side is never guessed: it matches a missing side, or any side if a table gives none to anyone."""
    everything = pd.concat(tables)
    sides = everything[everything.side != ""].groupby("key").side
    only = sides.first()[sides.nunique() == 1]
    filled = [t if t.side.ne("").any() else t.assign(side=[only.get(key, "") for key in t.key]) for t in tables]
    if any(not before.side.equals(after.side) for before, after in zip(tables, filled, strict=True)):
        warnings.append("One run states no side, so it is taken for the patient's only side in the others.")
    if unsure := sorted({p for t in filled for p in t[(t.side == "") & t.key.isin(sides.groups)].patient}):
        warnings.append(f"Rows without a side are not matched for {', '.join(unsure[:10])}: state it in the table.")
    return filled


def _composition(slides: pd.DataFrame) -> pd.DataFrame:
    """An artery's slides are pooled by area."""
    area = slides.assign(area=slides.area_mm2.fillna(slides.area_px))
    wide = area.pivot_table("area", _ARTERY, "cluster", "sum")
    shares = 100 * wide.div(wide.sum(axis=1), axis=0).rename(columns="cluster_{:g}_percent".format)
    arteries = slides.groupby(_ARTERY)
    return pd.concat(
        [
            arteries.slide.nunique().rename("slides"),
            arteries.area_mm2.sum(min_count=1).rename("analysed_area_mm2"),
            shares,
        ],
        axis=1,
    )


def _unmatched(table: pd.DataFrame, *columns: list[str]) -> list[str]:
    """Name the arteries that one modality lacks, since a mistyped id looks just like a missing scan."""
    lone = {}
    for modality, others in zip(("ultrasound", "histology"), columns, strict=True):
        rows = table[table[others].isna().all(axis=1)]
        lone[modality] = (rows.patient + " " + rows.side).str.strip().tolist()
    return [f"Only in {modality}: {some(names)}." for modality, names in lone.items() if names]


def _page(table: pd.DataFrame, found: pd.DataFrame, counts: str, warnings: list[str]) -> Page:
    page = Page("Histology against ultrasound")
    page.warnings(warnings)
    page.text(f"{counts} An artery's slides are pooled by area, and its scans averaged.")
    page.heading("Correlations")
    if found.empty:
        page.text("A correlation needs three patients who differ in both values.")
        return page
    page.text(
        "Spearman's rho between each cluster's share and each measure. The patient is the unit, with two arteries "
        "averaged. Holm's correction covers the whole table. Shares add up to 100%, so one rises when another falls."
    )
    figure = Figure((11, 2.9), dpi=130, layout="constrained")
    for axes, row in zip(figure.subplots(1, _PLOTTED), [*found.itertuples(), *[None] * _PLOTTED], strict=False):
        axes.set_visible(row is not None)
        if row:
            means = table[[row.against, row.measure]].dropna().groupby(table.patient).mean()
            axes.plot(means[row.against], means[row.measure], "o", color="#0072B2", markersize=4)
            axes.set_xlabel(f"{row.cluster_name[:30]}, %", parse_math=False)
            axes.set(ylabel=_TITLES[row.measure], title=f"rho {row.rho:.2f}")
    page.pictures([Picture.of(figure, "The pairs with the smallest p; chosen so, they look better than they are.")])
    rows = [(r.cluster_name, _TITLES[r.measure], r.patients, r.rho, r.p, r.p_holm) for r in found.itertuples()]
    page.table(["Cluster", "Measure", "Patients", "rho", "p", "p, corrected"], rows)
    return page
