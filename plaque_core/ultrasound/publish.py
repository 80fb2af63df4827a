"""A run's tables and report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from plaque_core.cases import MISSING
from plaque_core.report import Page, Picture, Swatch
from plaque_core.runs import REPORT, OutputFolder, Status
from plaque_core.tables import carried, shown, write_csv, write_frame
from plaque_core.ultrasound import comparisons, figures
from plaque_core.ultrasound.echogenicity import BAND_COLOURS, BANDS
from plaque_core.ultrasound.inputs import RUN_TABLE, Case, route
from plaque_core.ultrasound.outcome import Outcome
from plaque_core.ultrasound.plaque import LOW_CONTRAST, MEASURES
from plaque_core.ultrasound.settings import UltrasoundSettings

MEASUREMENTS = "measurements.csv"
_MAX_SHOWN = 500
_MAX_COVARIATES = 20
_LISTED = ["gsm", "aucpdc", "area_mm2", "thickness_mm", "jba_mm2"]


def publish(
    folder: OutputFolder,
    measured: Sequence[tuple[Case, Outcome]],
    statuses: Sequence[Status],
    settings: UltrasoundSettings,
) -> None:
    table, further = case_table([(case, out.message, out.values) for case, out in measured])
    curves = np.array([outcome.curve for _, outcome in measured])
    write_frame(folder.stage(MEASUREMENTS), table)
    table["image"] = [str(case.location) for case, _ in measured]  # two case tables may each list a 1.png
    rows = ((case.image, case.name, outcome.values["normalised"], *outcome.curve) for case, outcome in measured)
    write_csv(folder.stage("curves.csv"), ["image", "name", "normalised", *(f"grey_{n}" for n in range(256))], rows)
    for case, outcome in measured:
        outcome.marks.write(folder.stage(f"outlines/{case.name}.json"))
    write_run_table(folder, RUN_TABLE, [case for case, _ in measured])

    page = Page("Ultrasound plaque measures")
    page.text(
        f"{len(table)} of {len(statuses)} plaque(s) measured, in {comparisons.patient_of(table).nunique()} patient(s)."
    )
    page.warnings(_warnings(table, statuses))
    pooled = table[table.normalised] if table.normalised.any() else table
    pooled = pooled.assign(label=pooled.label.mask(pooled.label.str.upper().isin(MISSING), ""))
    measures = [name for name in MEASURES if pooled[name].notna().any()]
    _summary(page, pooled, measures, curves[pooled.index])
    _groups(page, folder, pooled, measures)
    _correlations(page, folder, pooled, measures, further)
    _cases(page, table, measured, statuses)
    page.heading("Methods")
    page.text(_methods(table, settings))
    page.write(folder.stage(REPORT))


def write_run_table(folder: OutputFolder, name: str, cases: list[Case]) -> None:
    home = (folder.path / name).parent.resolve()
    rows = [
        {
            "image": route(home, case.location),
            "roi": f"./{case.name}.json",
            "pixel_size_mm": case.settings.pixel_size and repr(case.settings.pixel_size),
        }
        | case.about
        | ({"plaque": case.part[1:]} if case.part else {})
        for case in cases
    ]
    write_frame(folder.stage(name), pd.DataFrame(rows))


def case_table(measured: Sequence[tuple[Case, str, Mapping[str, object]]]) -> tuple[pd.DataFrame, list[str]]:
    """Return a row for each case, and the names of the further columns that came from its case table."""
    ours = pd.DataFrame([{"name": case.name, "notes": notes, **values} for case, notes, values in measured])
    about = pd.DataFrame([{"patient": "", "label": ""} | case.about for case, *_ in measured]).fillna("")
    about = carried(about, ours)
    image = pd.Series([case.image for case, *_ in measured], name="image")
    further = [name for name in about if name not in ("patient", "side", "plaque", "label")]
    return pd.concat([image, about, ours], axis=1), further


def _warnings(table: pd.DataFrame, statuses: Sequence[Status]) -> list[str]:
    raw = "are left out of the statistics" if table.normalised.any() else "depend on each scanner's gain"
    mapped = table[table.clipped_percent.notna()]
    blood, adventitia = mapped.blood_median.astype(float), mapped.adventitia_median.astype(float)
    counts = {
        "input(s) could not be measured; see Cases.": len(statuses) - len(table),
        f"scan(s) are not normalised. They get no plaque type, and their values {raw}.": (~table.normalised).sum(),
        "scan(s) have no pixel size. They get no value in mm, and their texture is at their own pixel density.": (
            table.calibration == "none"
        ).sum(),
        "scan(s) are normalised by a faint or saturated adventitia sample, so they come out too bright. Redraw it.": (
            (adventitia - blood < LOW_CONTRAST) | (adventitia == 255)
        ).sum(),
        "plaque(s) have automatic outlines that no reader has accepted.": table.automatic.ne("").sum(),
        "plaque outline(s) hold colour or calipers, which are measured as if they were echoes.": (
            (table.colour_percent > 0) | table.calipers
        ).sum(),
        "plaque(s) have no label, and are in no group.": (table.label == "").sum() * table.label.any(),
        "scan(s) name no patient, so each counts as a patient of its own.": (table.patient == "").sum()
        * (len(table) > 1),
        "scan(s) have the very pixels of another that is listed under a different patient.": (
            comparisons.patient_of(table).groupby(table.pixels_id).transform("nunique") > 1
        ).sum(),
    }
    return [f"{count} {text}" for text, count in counts.items() if count]


def _summary(page: Page, table: pd.DataFrame, measures: list[str], curves: np.ndarray) -> None:
    page.heading("Summary" if table.normalised.any() else "Summary, not normalised")
    numbers = table[measures].astype(float)
    rows = ((MEASURES[name], own.count(), *own.quantile([0.5, 0.25, 0.75])) for name, own in numbers.items())
    page.table(["Measure", "Plaques", "Median", "Lower quartile", "Upper quartile"], rows)
    labels = table.label.replace("", "no label" if table.label.any() else "all plaques")
    labels = labels if labels.nunique() <= comparisons.MAX_GROUPS else pd.Series("all plaques", labels.index)
    chart = figures.draw_curves({label: curves[labels == label] for label in sorted(set(labels))})
    caption = "Cumulative grey distribution: median and quartiles over plaques. AUCPDC is the area under one's curve."
    page.pictures([Picture.vector(chart, caption)])
    if len(typed := table.plaque_type.dropna()):
        counts = pd.crosstab(labels[typed.index], typed.astype(int))
        page.table(["Plaques", *(f"Type {kind}" for kind in counts)], counts.itertuples())


def _groups(page: Page, folder: OutputFolder, table: pd.DataFrame, measures: list[str]) -> None:
    means = comparisons.patients_by_label(table, measures)
    count = means.index.get_level_values("label").nunique()
    if count < 2:
        return
    page.heading("Groups")
    if count > comparisons.MAX_GROUPS:
        page.text(f"The table has {count} labels, and at most {comparisons.MAX_GROUPS} are compared.")
        return
    found = comparisons.compare_groups(means)
    write_frame(folder.stage("groups.csv"), found)
    page.text(
        "Median (quartiles; patients) of each patient's mean. Patients with plaques under two labels are tested as"
        " pairs if they are the majority, and otherwise left out of the test. p is corrected for the number of"
        " measures by Holm's method."
    )
    rows = []
    for name, own in found.groupby("measure", sort=False):
        cells = [
            f"{shown(r.median)} ({shown(r.q1)}–{shown(r.q3)}; {r.patients})" if r.patients else "–"
            for r in own.itertuples()
        ]
        rows.append([MEASURES[name], *cells, *own.iloc[0][["test", "patients_tested", "p", "p_holm"]]])
    page.table(["Measure", *found.label[:count], "Test", "Tested", "p", "p, corrected"], rows)
    dots = {
        MEASURES[name]: {label: own.dropna().to_numpy() for label, own in means[name].groupby("label")}
        for name in measures
    }
    page.pictures([Picture.vector(figures.draw_groups(dots), "Each dot is a patient.")])


def _correlations(page: Page, folder: OutputFolder, table: pd.DataFrame, names: list[str], further: list[str]) -> None:
    others = comparisons.numeric_columns(table[further]) if further else table[[]]
    found = comparisons.correlate(table, names, others.iloc[:, :_MAX_COVARIATES])
    if found.empty:
        return
    write_frame(folder.stage("correlations.csv"), found)
    page.heading("Correlations")
    page.text(
        f"Spearman's rho over patients' means: with the case table's columns of numbers (the first {_MAX_COVARIATES}),"
        " then between the measures. p is corrected within each of those two sets by Holm's method."
    )
    if "grade" in further and "grade" not in others:
        page.warnings(["The grades are not all numbers, so they have no order to correlate with."])
    worded = found.replace({"measure": MEASURES, "against": MEASURES})
    page.table(["Measure", "Against", "Patients", "rho", "p", "p, corrected"], worded.itertuples(index=False))


def _cases(
    page: Page, table: pd.DataFrame, measured: Sequence[tuple[Case, Outcome]], statuses: Sequence[Status]
) -> None:
    page.heading("Cases")
    if failed := [(row.name, row.status, row.message) for row in statuses if not row.ok]:
        page.table(["Not measured", "Status", "Cause"], failed)
    columns = (
        table.name,
        (table.patient + " " + table.get("side", "")).str.strip(),
        table.normalised.map({True: "yes", False: "no"}),
        *(table[name].astype(float) for name in _LISTED),
        table.plaque_type.map(lambda kind: "–" if pd.isna(kind) else str(int(kind))),
        table.notes,
    )
    page.table(
        ["Case", "Patient", "Normalised", *(MEASURES[name] for name in _LISTED), "Type", "Notes"],
        zip(*columns, strict=True),
    )
    page.heading("Outlines")
    page.text(
        "Each plaque with its outline in yellow and its luminal side in cyan, over its grey bands if it is normalised."
        + f" The first {_MAX_SHOWN} are shown." * (len(table) > _MAX_SHOWN)
    )
    if table.normalised.any():
        limits = {name: f"{low}–{high}" for name, (low, high) in BANDS.items()}
        swatches = [Swatch(limits.get(name, "between"), colour) for name, colour in BAND_COLOURS.items()]
        page.table([name.capitalize() for name in BAND_COLOURS], [swatches])
    pictures = [
        replace(
            out.picture, caption=f"{case.name}: {'' if out.values['normalised'] else 'raw '}GSM {out.values['gsm']:g}"
        )
        for case, out in measured[:_MAX_SHOWN]
    ]
    page.pictures(pictures, small=True)


def _methods(table: pd.DataFrame, settings: UltrasoundSettings) -> str:
    if settings.already_normalised:
        scale = "The scans were declared to be normalised already, and their grey levels were left as they were."
    elif table.normalised.any():
        scale = (
            f"In {table.normalised.sum()} of {len(table)} scans, grey levels were mapped linearly so that the median of"
            " a blood sample became 0 and that of an adventitia sample 190."
        )
    else:
        scale = "Grey levels were not normalised."
    texture = f" Texture was measured after bicubic resampling of calibrated scans to {settings.resolution:g} px/mm."
    return (
        f"{scale} Echogenicity and sizes were measured on each scan's own pixels, without denoising. GSM is the median"
        " inside the outline, and AUCPDC the sum of the cumulative distribution over levels 0 to 254, which is 255 less"
        " the mean. Black is below 25 and white above 124. Grey bands, the largest dark area, surface roughness and"
        " diameter reduction are proxies from one frame, not histology or a stenosis grade."
        + (texture if table.texture_px_per_mm.notna().any() else "")
    )
