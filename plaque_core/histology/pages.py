"""What the histology reports say."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from PIL import Image

from plaque_core.histology import batches, figures, gallery, methods
from plaque_core.histology.cohort import Member
from plaque_core.histology.index import Typical
from plaque_core.histology.measured import INK_NOTE
from plaque_core.histology.model import ClusterModel
from plaque_core.histology.results import LARGE_PICTURES, Results
from plaque_core.histology.scores import Clustering, Stability
from plaque_core.histology.sizes import Sweep
from plaque_core.report import Bar, Page, Picture, Swatch
from plaque_core.runs import Status
from plaque_core.tables import shown, some

_MOST_GROUPS = 6
_MASK_KEY = "Tissue is outlined in green, and ink, marks and areas left out by hand are yellow."
_SLIDE_TITLES = {
    "slide": "Slide", "sections": "Sections", "patches": "Patches", "tissue_area_mm2": "Tissue, mm²",
    "analysed_percent_of_tissue": "Analysed, %", "lost_area_mm2": "Lost, mm²",
    "excluded_percent": "Excluded, %", "enclosed_empty_area_mm2": "Enclosed empty, mm²",
    "pixel_size_um": "Scanned at, µm/px", "pixel_size_source": "According to",
}  # fmt: skip


def start(title: str, members: Sequence[Member], statuses: Sequence[Status]) -> Page:
    """Open a report with what went wrong, and what a reader must know before trusting it."""
    page = Page(f"{title}: {members[0].case.name if len(members) == 1 else f'{len(members)} slides'}")
    sizes, warnings = [member.record.facts.resolution_um or 1 for member in members], []
    if max(sizes) > 1.05 * min(sizes):
        span = f"{min(sizes):.3g} to {max(sizes):.3g} µm/px"
        warnings.append(f"Slides were analysed at {span}; check that clusters do not follow the scanner.")
    add_problems(page, {member.case.name: member.record.notes for member in members}, statuses, warnings)
    return page


def add_problems(
    page: Page,
    notes: Mapping[str, Sequence[str]],
    statuses: Sequence[Status],
    warnings: Sequence[str],
    fate: str = "are in no table",
) -> None:
    """`notes` are by slide. Slides with the same note are named together."""
    affected: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in own:
            shared = f"{INK_NOTE}." if note.startswith(INK_NOTE) and len(notes) > 1 else note  # areas are in a table
            affected.setdefault(shared, []).append(name)
    said = [note if len(statuses) == 1 else f"{some(names)}: {note}" for note, names in affected.items()]
    failures = [row for row in statuses if not row.ok]
    page.warnings(
        [f"{len(failures)} of {len(statuses)} inputs failed and {fate}."] * bool(failures) + [*said, *warnings]
    )
    if failures:
        page.heading("Failures")
        page.table(["Slide", "Status", "Cause"], [(row.name, row.status, row.message) for row in failures])


def add_masks(page: Page, pictures: Sequence[Picture], slides: pd.DataFrame) -> None:
    page.heading("Masks")
    page.text(f"{_MASK_KEY} To correct a mask, open this folder in napari, choose the slide and press Correct mask.")
    page.pictures(pictures, small=True)
    page.heading("Areas and pixel sizes")
    _frame(page, slides, {name: title for name, title in _SLIDE_TITLES.items() if name in slides})


def add_maps(page: Page, results: Results) -> None:
    page.heading("Mask and clusters")
    page.text(f"On the left of each pair is the mask. {_MASK_KEY} On the right are the clusters.")
    if len(results.pictures) <= LARGE_PICTURES:
        for pair in results.pictures:
            page.pictures(pair)
    else:
        page.pictures([picture for (picture,) in results.pictures], small=True)
    _frame(page, results.tables["slides"], _SLIDE_TITLES)


def add_areas(page: Page, results: Results, model: ClusterModel) -> None:
    page.heading("Area by cluster")
    page.text("Percentages are of the analysed tissue: the tissue inside all measured patches, less rejected clusters.")
    slides = results.tables["composition"]
    total = slides.groupby("cluster")[["patches", "area_mm2", "area_px"]].sum(min_count=1)
    area = total.area_mm2.fillna(total.area_px)
    rows = zip(total.index, total.patches, total.area_mm2, 100 * area / area.sum(), strict=True)
    page.table(["Cluster", "Patches", "Area, mm²", "%"], [(_swatch(model, number), *rest) for number, *rest in rows])
    if slides.slide.nunique() > 1:
        page.heading("By patient")
        if (slides.slide == slides.patient).any():
            page.text("A slide with no patient in a case table counts as a patient of its own.")
        _shares(page, results.tables["patients"], "patient", model)
    elif 1 < results.tables["sections"].section.nunique() <= 30:
        _shares(page, results.tables["sections"], "section", model)
    if "groups" in results.tables:
        _groups(page, results, model)


def add_batches(page: Page, results: Results, model: ClusterModel, stability: Stability | None) -> None:
    page.heading("Batches, edges and stability")
    suspect = [row.factor for row in results.associations if (row.p or 1) < 0.05 and row.percent >= 5]
    warnings = [f"Clusters follow the {name}; check that your groups do not follow it too." for name in suspect]
    edges = results.tables["edges"]
    warnings += [
        f"{model.label(row.cluster)} lies mostly at the tissue's edge, and may be an effect of the edge."
        for row in edges[batches.is_rim(edges)].itertuples()
    ]
    page.warnings(warnings)
    page.text(" ".join(batches.sentences(results.associations, stability)))
    if len(results.tables["slides"]) > 1:
        page.text(
            "Slides truly differ, so the share for slides is never 0; near 100%, clusters are slides and not tissues. "
            "Scanners are told apart by file type and pixel size, unless the case table has a scanner column, and "
            "stain batches by its batch column."
        )
    if model.stain:
        low, high = results.tables["slides"].stain_factor.agg(["min", "max"])
        page.text(f"To even out the stain, the slides' optical densities were multiplied by {low:.2f} to {high:.2f}.")
    page.text(f"A patch is at the edge if it is under {batches.INNER:.0%} tissue.")
    rows = [(_swatch(model, row.cluster), row.patches, row.edge_percent) for row in edges.itertuples()]
    page.table(["Cluster", "Patches", "At the edge, %"], rows)
    if stability:
        page.text("A cluster whose mean Jaccard overlap is under 0.75 may not come back in another cohort.")
        overlaps = [(_swatch(model, number), overlap) for number, overlap in enumerate(stability.jaccard, 1)]
        page.table(["Cluster", "Jaccard overlap on resampling"], overlaps)


def add_gallery(page: Page, model: ClusterModel, patches: Sequence[Typical], strip: Image.Image) -> None:
    page.heading("Typical patches")
    page.text(
        "The patches nearest each cluster's centre, from as many patients as possible. "
        "Clusters are textures; which tissue each is, if any, is for a pathologist to say."
    )
    for number, cluster in model.clusters.items():
        own = [index for index, patch in enumerate(patches) if patch.cluster == number]
        row = Image.new("RGB", (16 + gallery.PER_CLUSTER * (gallery.SIDE + 4), gallery.SIDE), "white")
        row.paste(model.clusters[cluster.merge_into or number].colour, (0, 0, 16, gallery.SIDE))
        for place, index in enumerate(own):
            row.paste(gallery.tile(strip, index), (20 + place * (gallery.SIDE + 4), 0))
        merged = f", merged into {model.label(cluster.merge_into)}" if cluster.merge_into else ""
        names = [patches[index].slide for index in own]
        sources = ", ".join(names if len(set(names)) > 1 else names[:1]) or "no patch"
        page.pictures([Picture.of(row, f"{model.label(number)}{merged}. From {sources}.")])


def add_features(page: Page, model: ClusterModel, values: np.ndarray, statistics: pd.DataFrame) -> None:
    page.heading("Features by cluster")
    figure = figures.draw_distributions(
        figures.report_figure(len(model.settings.features)), model, values, model.predict(values)
    )
    caption = f"Over {len(values):,} patches, as they are clustered: after evening the stain and before smoothing."
    caption = caption if model.stain or model.smoothing else f"Over {len(values):,} patches."
    page.pictures([Picture.of(figure, f"{caption} The dot is the median and the bar spans the quartiles.")])
    rows = [(feature, _swatch(model, number), *rest) for feature, number, *rest in statistics.itertuples(index=False)]
    page.table(["Feature", "Cluster", "Patches", "Mean", "SD", "Q1", "Median", "Q3"], rows)


def add_fit(page: Page, found: Clustering, results: Results) -> None:
    page.heading("Choice of k")
    chosen = "the elbow" if found.settings.k == "auto" else "as set"
    page.text(
        f"k = {found.model.k}, {chosen}. "
        f"Silhouette {shown(found.silhouette)} (on {found.silhouette_sample:,} patches), "
        f"Davies-Bouldin {shown(found.davies_bouldin)} (on {found.fitted_on:,})."
    )
    caption = f"Seeded sample: {found.curve_sample:,} patches; silhouette and BIC from {found.silhouette_sample:,}."
    page.pictures([Picture.of(figures.draw_curves(figures.report_figure(4), found), caption)])
    page.table(
        ["k", "Sum of squares", "Silhouette", "Davies-Bouldin", "BIC"],
        [[np.nan if v is None else v for _, v in p] for p in found.curve],
    )
    page.heading("k-means against mixture")
    agreement = found.agreement
    page.text(
        f"Adjusted Rand index {agreement.ari:.3f}, normalised mutual information {agreement.nmi:.3f}; "
        "1 is full agreement. "
        "Both are fitted on standardised features, and their cluster numbers are matched. The table counts patches."
    )
    for pair in results.comparisons:
        page.pictures(pair)
    numbers = agreement.kmeans.clusters
    rows = [(Swatch(f"k-means {n}", numbers[n].colour), *counts) for n, counts in enumerate(agreement.contingency, 1)]
    page.table(["", *(f"Mixture {n}" for n in numbers)], rows)


def add_sweep(page: Page, sweep: Sweep) -> None:
    page.heading("Patch size")
    titles = {
        "patch_size": "Size, px", "patch_um": "Size, µm", "patches": "Patches", "k": "k", "silhouette": "Silhouette",
        "davies_bouldin": "Davies-Bouldin", "ari": "ARI", "nmi": "NMI", "note": "",
    }  # fmt: skip
    _frame(page, sweep.table, titles)
    page.text("ARI and NMI compare k-means with a Gaussian mixture, both on standardised features.")
    figure = figures.draw_sizes(figures.report_figure(len(sweep.features)), sweep.features, sweep.values)
    page.pictures([Picture.of(figure, "Features by patch size, over up to 20,000 patches of each.")])


def add_methods(page: Page, members: Sequence[Member], *more: str, sizes: Sequence[int] = ()) -> None:
    page.heading("Methods")
    page.text(" ".join([methods.measuring([member.record for member in members], sizes), *more]))


def _shares(page: Page, table: pd.DataFrame, unit: str, model: ClusterModel) -> None:
    group = ["group"] if "group" in table else []
    rows = []
    for key, own in table.groupby([*group, unit]):
        parts = [
            (model.label(n), model.clusters[n].colour, p)
            for n, p in zip(own.cluster, own.percent.fillna(0), strict=True)
        ]
        rows.append((*key[::-1], own.analysed_area_mm2.iloc[0], Bar(parts), *own.percent))
    page.table(
        [
            unit.capitalize(),
            *map(str.capitalize, group),
            "Analysed, mm²",
            "",
            *(f"{model.label(n)}, %" for n in model.kept),
        ],
        rows,
    )


def _groups(page: Page, results: Results, model: ClusterModel) -> None:
    page.heading("Groups")
    table = results.tables["groups"]
    ungrouped = results.tables["patients"].query("group == ''").patient.unique()
    causes = {
        "has slides in more than one group": results.split_patients,
        "has no group": sorted({*ungrouped} - {*results.split_patients}),
    }
    page.warnings([f"Left out, as the patient {cause}: {some(names)}." for cause, names in causes.items() if names])
    if table.group.nunique() < 2:
        page.text("There are fewer than two groups, so nothing is tested.")
    else:
        page.text(f"Each patient counts once. Two-sided {table.test.iloc[0]} tests, Holm-corrected over the clusters.")
    if 0 < table.group.nunique() <= _MOST_GROUPS:
        figure = figures.draw_groups(figures.report_figure(len(model.kept)), model, results.tables["patients"])
        page.pictures([Picture.of(figure, "A dot is a patient, and the line the median.")])
    rows = [
        (_swatch(model, r.cluster), r.group, r.patients, r.median_percent, r.q1_percent, r.q3_percent, r.p, r.p_holm)
        for r in table.itertuples()
    ]
    page.table(["Cluster", "Group", "Patients", "Median, %", "Q1", "Q3", "p", "p, corrected"], rows)


def _frame(page: Page, table: pd.DataFrame, titles: dict[str, str]) -> None:
    page.table(titles.values(), table[list(titles)].astype(object).fillna(np.nan).itertuples(index=False))


def _swatch(model: ClusterModel, number: int) -> Swatch:
    return Swatch(model.label(number), model.clusters[number].colour)
