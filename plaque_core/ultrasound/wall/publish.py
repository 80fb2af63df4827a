"""A `wall` run's tables and report."""

from collections.abc import Sequence
from dataclasses import replace

import imagecodecs
import numpy as np
import pandas as pd
import shapely

from plaque_core.outlines import rasterise
from plaque_core.report import Page, Picture, Swatch
from plaque_core.runs import REPORT, OutputFolder, Status
from plaque_core.tables import shown, write_csv, write_frame
from plaque_core.ultrasound.inputs import Case
from plaque_core.ultrasound.publish import case_table, write_run_table
from plaque_core.ultrasound.wall.figures import draw_loop
from plaque_core.ultrasound.wall.outcome import LINE_COLUMNS, WallOutcome
from plaque_core.ultrasound.wall.settings import COLOURS, SCANS, TABLE, TITLES, WallRunSettings

Done = Sequence[tuple[Case, WallOutcome]]
_SCORES, _PLAQUES = "scores.csv", "suggestions/plaques.csv"
_OWN_FILES = ("walls/{}.csv", "frames/{}.csv", "lumens/{}.png", "suggestions/{}.json")
_MAX_SHOWN, _MAX_LOOPS = 500, 20
_ERRORS = {
    "li_distance": "Polyline distance, lumen-intima",
    "ma_distance": "Polyline distance, media-adventitia",
    "imt_bias": "IMT less the reader's",
    "imt_error": "The same, without its sign",
}


def files_of(cases: Sequence[Case]) -> list[str]:
    return [TABLE, _SCORES, _PLAQUES, SCANS, *(name.format(case.name) for case in cases for name in _OWN_FILES)]


def publish(
    folder: OutputFolder, done: Done, statuses: Sequence[Status], cases: Sequence[Case], settings: WallRunSettings
) -> None:
    table, _ = case_table([(case, out.message, out.values) for case, out in done])
    write_frame(folder.stage(TABLE), table)
    for case, out in done:
        _write_own(folder, case.name, out)
    outcomes = {case.name: out for case, out in done}
    write_run_table(folder, SCANS, [_as_listed(case, outcomes.get(case.name)) for case in cases if not case.problem])
    if plaques := [_as_listed(case, out) for case, out in done if "plaque" in out.marks.outlines]:
        write_run_table(folder, _PLAQUES, plaques)

    page = Page("Carotid wall")
    page.text(f"An artery was found on {len(done)} of {len(statuses)} scan(s).")
    page.warnings(_warnings(table, statuses, len(plaques), settings))
    _summary(page, table)
    if settings.reference:
        _agreement(page, folder, done, len(statuses))
    _cases(page, table, statuses)
    _pictures(page, done)
    page.heading("Methods")
    page.text(_methods(table, settings))
    page.write(folder.stage(REPORT))


def _as_listed(case: Case, out: WallOutcome | None) -> Case:
    """A refused scan is listed without outlines, to be traced by hand. A stated frame stays stated."""
    frame = {} if case.settings.frame is None else {"frame": str(out.marks.frame if out else case.settings.frame)}
    if out is None:
        return replace(case, about=case.about | frame | {"roi": ""})
    return replace(
        case, about=case.about | frame, settings=case.settings.replace(pixel_size=out.values["pixel_size_mm"])
    )


def _write_own(folder: OutputFolder, name: str, out: WallOutcome) -> None:
    wall, frames, lumen, marks = (each.format(name) for each in _OWN_FILES)
    if out.lines:
        write_csv(folder.stage(wall), LINE_COLUMNS, out.lines)
    if out.frames:
        write_frame(folder.stage(frames), pd.DataFrame(out.frames))
    mask = rasterise([shapely.from_wkt(out.lumen)], out.marks.shape, (1, 1))
    folder.stage(lumen).write_bytes(imagecodecs.png_encode(mask * np.uint8(255), level=1))
    out.marks.write(folder.stage(marks))


def _warnings(table: pd.DataFrame, statuses: Sequence[Status], plaques: int, settings: WallRunSettings) -> list[str]:
    along = table[table["view"] == "longitudinal"]
    counts = {
        "scan(s) could not be measured; see Cases.": len(statuses) - len(table),
        "scan(s) have no pixel size, so their lengths are in pixels.": table.pixel_size_mm.isna().sum(),
        "longitudinal scan(s) give a diameter but no thickness.": (
            along.imt_mean_px.isna() & along.lumen_diameter_px.notna()
        ).sum(),
        "scan(s) may show no artery, and give lines but no number.": along.lumen_diameter_px.isna().sum(),
        "scan(s) show no near intima, so their diameter runs to the near wall's bright echo.": (
            along.near_intima_seen.eq(False).sum()
        ),
        f"scan(s) have a suggested plaque. Review them in the worklist, from {_PLAQUES}.": plaques,
        "scan(s) were traced after filtering, which biases thickness.": len(along) * _filtered(settings),
    }
    return [f"{count} {text}" for text, count in counts.items() if count]


def _summary(page: Page, table: pd.DataFrame) -> None:
    """Pixels of different scans have different sizes, so only millimetres are pooled."""
    titles = {f"{name}_mm": f"{title}, mm" for name, title in TITLES.items()} | {"lumen_area_mm2": "Lumen area, mm²"}
    numbers = table[list(titles)].astype(float).dropna(axis=1, how="all")
    if not numbers.empty:
        page.heading("Summary")
        rows = ((titles[name], own.count(), *own.quantile([0.5, 0.25, 0.75])) for name, own in numbers.items())
        page.table(["Measure", "Scans", "Median", "Lower quartile", "Upper quartile"], rows)


def _agreement(page: Page, folder: OutputFolder, done: Done, given: int) -> None:
    blank = {"compared": "no reference", "dice": None, "jaccard": None}
    scores = pd.DataFrame([{"image": case.image, "name": case.name} | blank | out.scores for case, out in done])
    write_frame(folder.stage(_SCORES), scores)
    page.heading("Against the reference")
    page.text(f"{scores.dice.count()} of {given} scan(s) were scored. Those without a result or a reference are not.")
    columns = {"Dice": scores.dice, "Jaccard": scores.jaccard}
    if "imt_bias_px" in scores:
        unit = "mm" if scores.li_bias_mm.count() == scores.li_bias_px.count() else "px"
        scores[f"imt_error_{unit}"] = scores[f"imt_bias_{unit}"].astype(float).abs()
        columns |= {f"{title}, {unit}": scores[f"{name}_{unit}"] for name, title in _ERRORS.items()}
    numbers = pd.DataFrame(columns).astype(float)
    page.table(["Score", "Scans", "Mean", "SD"], ((name, x.count(), x.mean(), x.std()) for name, x in numbers.items()))


def _cases(page: Page, table: pd.DataFrame, statuses: Sequence[Status]) -> None:
    page.heading("Cases")
    if failed := [(row.name, row.status, row.message) for row in statuses if not row.ok]:
        page.table(["Not measured", "Status", "Cause"], failed)
    rows = []
    for row in table.to_dict("records"):
        unit = "px" if pd.isna(row["pixel_size_mm"]) else "mm"
        lengths = np.array([row[f"{name}_{unit}"] for name in TITLES], float).tolist()
        rows.append((row["name"], row["view"], unit, *lengths, row["notes"]))
    page.table(["Case", "View", "Unit", *TITLES.values(), "Notes"], rows)


def _pictures(page: Page, done: Done) -> None:
    page.heading("Lines")
    page.text(
        "Look at each before you use its numbers." + f" The first {_MAX_SHOWN} are shown." * (len(done) > _MAX_SHOWN)
    )
    titles = ("Near wall", "Lumen-intima", "Media-adventitia", "Measured segment", "Suggested plaque")
    page.table([], [map(Swatch, titles, COLOURS.values())])
    page.pictures([replace(out.picture, caption=_caption(case, out)) for case, out in done[:_MAX_SHOWN]], small=True)
    if loops := [(case, out) for case, out in done if out.frames][:_MAX_LOOPS]:
        page.heading("Loops")
        page.text(f"The red line is end-diastole. Up to {_MAX_LOOPS} loops are shown.")
        page.pictures(
            [Picture.of(draw_loop(out.frames, out.marks.frame), case.name) for case, out in loops], small=True
        )


def _caption(case: Case, out: WallOutcome) -> str:
    unit = "mm" if out.values["pixel_size_mm"] else "px"
    lengths = {"IMT": out.values[f"imt_mean_{unit}"], "lumen": out.values[f"lumen_diameter_{unit}"]}
    numbers = ", ".join(f"{name} {shown(value)} {unit}" for name, value in lengths.items() if value)
    return f"{case.name}: {numbers or 'no number'}"


def _filtered(settings: WallRunSettings) -> bool:
    return settings.measure_denoised and settings.denoise != "none"


def _methods(table: pd.DataFrame, settings: WallRunSettings) -> str:
    corrected = table.traced_by.ne("automatic").sum()
    search = "exact search" if settings.thresholds == "exact" else "modified arithmetic optimisation"
    name = settings.denoise.replace("_", " ")
    return (
        f"The lumen was found by three Otsu thresholds ({search}), opening and an edge search"
        + f" after {name} filtering" * (settings.denoise != "none")
        + ". The far wall's lumen-intima and media-adventitia interfaces were traced by dynamic programming on the"
        f" {'filtered' if _filtered(settings) else 'unfiltered'} scan and placed at the steepest point of their leading"
        " edges. Intima-media thickness (IMT) is the polyline distance between them, over the clearest plaque-free"
        f" {settings.segment:g} mm. Lumen diameter is the median distance from the far intima to the near wall, or on a"
        " transverse scan that of a circle of the lumen's area. Plaque was suggested by the Mannheim criteria. In a"
        " loop, end-diastole was the frame with the narrowest artery."
        + f" A reader corrected or drew the lines on {corrected} of {len(table)} scans."
        * bool(corrected)
    )
