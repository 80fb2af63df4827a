"""The methods paragraph, written from what a run really did."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from plaque_core import __version__
from plaque_core.histology.clustering import MIXTURE_SAMPLE, SILHOUETTE_SAMPLE
from plaque_core.histology.corrections import SAVED_NOTE
from plaque_core.histology.model import LOGGED, ClusterModel
from plaque_core.histology.scores import Clustering
from plaque_core.histology.settings import STAIN_FEATURES, ClusterSettings, HistologySettings
from plaque_core.histology.stored import SlideRecord
from plaque_core.learning.catalogue import architecture_of

if TYPE_CHECKING:
    import pandas as pd

METHOD_NAMES = {"kmeans": "k-means", "gmm": "a Gaussian mixture with full covariances"}
_STAINS = {
    "haematoxylin": "mean haematoxylin",
    "eosin": "mean eosin",
    "haematoxylin_share": "haematoxylin's share of the two means",
    "haematoxylin_sd": "the SD of haematoxylin",
    "haematoxylin_sd_share": "haematoxylin's share of the two SDs",
    "stain_correlation": "the correlation of the stains",
    "coherence": "the coherence of the density's structure tensor",
}


def measuring(records: Sequence[SlideRecord], sizes: Sequence[int] = ()) -> str:
    """Describe mask, patches and texture. `sizes` are the patch sizes of a sweep."""
    settings = records[0].facts.settings
    resolutions = [record.facts.resolution_um for record in records if record.facts.resolution_um]
    where = f"at {_span(resolutions)} µm per pixel" if resolutions else "at the image's own, uncalibrated pixels"
    if any(record.facts.grid.downsample > 1 for record in records):
        where += " (reduced by area averaging)"
    side = f"{_listed(sizes)} pixels a side" if sizes else f"{settings.patch_size} × {settings.patch_size} pixels"
    if resolutions and not sizes:
        side += f" ({_span([size * settings.patch_size for size in resolutions])} µm)"
    pairs = "of all pixel pairs in the patch, glass included"
    if settings.outline:
        pairs = "of pixel pairs inside the tissue outline"
    several = len(settings.distances) * len(settings.directions) > 1
    sentences = [
        f"{len(records)} slide(s) were analysed with napari-plaque {__version__}.",
        "Stored colours were converted to grey (0.2125 R + 0.7154 G + 0.0721 B) without a colour profile.",
        _masking(records),
        f"Non-overlapping patches of {side} were cut {where},",
        f"and kept if over {settings.min_tissue:.0%} tissue.",
    ]
    if texture := [name for name in settings.features if name not in STAIN_FEATURES]:
        sentences.append(
            f"For each, a symmetric, normalised grey-level co-occurrence matrix {pairs} was counted over "
            f"{settings.levels} levels, at distance {_listed(settings.distances)} "
            f"and {_listed(f'{a}°' for a in settings.directions)}, "
            f"giving {_listed(texture)}{', each averaged over these offsets' if several else ''}."
        )
    if settings.outline and "energy" in settings.features:
        sentences.append("In partly covered patches, energy was corrected to the number of pairs in a whole patch.")
    if stains := [_STAINS[name] for name in settings.features if name in STAIN_FEATURES]:
        sentences.append(
            "Optical density against the slide's glass was unmixed by the vectors of Ruifrok and Johnston (2001), "
            f"giving for each patch {_listed(stains)}."
        )
    if settings.network:
        weights = "random weights" if settings.weights else "its published weights"
        weights = f"the weights in {settings.weight_files[0].name}" if settings.weight_files else weights
        sentences.append(f"Each patch was also embedded by {architecture_of(settings.network)}, with {weights}.")
    if damaged := sum(record.facts.damaged_tiles > 0 for record in records):
        sentences.append(f"Patches on damaged image tiles were left out in {damaged} slide(s).")
    return " ".join(sentences)


def clustering_sentences(model: ClusterModel, found: Clustering | None) -> str:
    """Describe the fit, or without one the use of a saved model."""
    if found is None:
        text = f"Patches were assigned to the {model.k} clusters fitted earlier by {METHOD_NAMES[model.method]}."
    else:
        settings = found.settings
        fitted = f"all {found.patches:,} patches"
        if found.fitted_on < found.patches:
            fitted = f"a sample of {found.fitted_on:,} of the {found.patches:,} patches, balanced by patient,"
        choice = "set by the user"
        if settings.k == "auto":
            choice = f"the elbow of the root within-cluster sum of squares over k = 1 to {found.curve[-1].k}"
        starts = f"best of {settings.restarts} start(s), " if model.method == "kmeans" else ""
        text = (
            f"{_scaling(settings, model.settings.features).capitalize()} of {fitted} were clustered by "
            f"{METHOD_NAMES[model.method]} ({starts}seed {settings.seed}) into k = {model.k} clusters ({choice}). "
            f"Silhouette was computed on {found.silhouette_sample:,} patches. k-means and a Gaussian mixture "
            f"(fitted on {min(found.fitted_on, MIXTURE_SAMPLE):,} patches), both on standardised features, "
            "were compared by adjusted Rand index and normalised mutual information."
        )
    if model.stain:
        text += (
            " Each slide's features had first been corrected for its stain strength: the ratio of its optical "
            "density to that of similar patches in the slides that the model was fitted on."
        )
    if model.projection:
        text += f" The embedding's first {len(model.projection)} principal components were clustered with the features."
    if model.smoothing:
        side = 2 * model.smoothing + 1
        text += f" Each patch then took the commonest cluster among the {side} × {side} patches around it."
    for number, cluster in model.clusters.items():
        text += f" Cluster {number} was merged into cluster {cluster.merge_into}." if cluster.merge_into else ""
        text += f" Cluster {number} was rejected and left out of all areas." if cluster.rejected else ""
    return text + " Areas count the tissue within each patch, and percentages are of all analysed tissue."


def group_sentences(groups: "pd.DataFrame | None") -> list[str]:
    """Describe the test in `groups.csv`, if there is one."""
    if groups is None or groups.group.nunique() < 2:
        return []
    sizes = _listed(f"{name}, n = {count}" for name, count in groups.groupby("group").patients.max().items())
    return [
        f"Each patient's slides were pooled by area, and the groups ({sizes}) were compared with the patient as the "
        f"unit by {groups.test.iloc[0]} tests, Holm-corrected over the clusters."
    ]


def sweep_sentences(settings: HistologySettings) -> str:
    k = "k at the elbow" if settings.k == "auto" else f"k = {settings.k}"
    return (
        f"At each size, {_scaling(settings, settings.features)} were clustered by "
        f"{METHOD_NAMES[settings.method]} with {k} (seed {settings.seed}). "
        f"Silhouette was computed on a sample of up to {SILHOUETTE_SAMPLE:,} patches."
    )


def _scaling(settings: ClusterSettings, features: Sequence[str]) -> str:
    names = [name for name in features if name in LOGGED and settings.logarithm]
    logged = f" ({_listed(names)} on a log scale)" if names else ""
    return f"{'standardised' if settings.standardise else 'unscaled'} features{logged}"


def _masking(records: Sequence[SlideRecord]) -> str:
    settings = records[0].facts.settings
    thresholds = [record.threshold for record in records if record.threshold is not None]
    whole = sum(record.threshold is None and SAVED_NOTE not in record.mask_notes for record in records)
    if not thresholds:
        text = "All of the scanned area was taken as tissue." if whole else "No threshold was applied."
    else:
        how = "one Otsu threshold a slide"
        if settings.threshold is not None:
            how = "a fixed threshold"
        if settings.mask == "entropy":
            how += " on the entropy of 5 × 5 pixels"
        elif settings.mask == "auto" and settings.threshold is None:
            how += ", repeated on the brighter class until only glass remained, with faintly pink areas added"
        full = all(record.mask_scale == (1, 1) for record in records)
        text = f"Tissue was separated from glass {'at full resolution' if full else 'on a reduced overview'} by {how} "
        text += f"({'evenness' if settings.mask == 'entropy' else 'grey level'} {_span(thresholds)}); "
        if settings.outline:
            text += f"gaps up to {settings.max_hole_um2:,g} µm² were filled, "
            text += f"and fragments under {settings.min_section_um2:,g} µm² dropped."
        else:
            text += "objects under 500 pixels were dropped."
        if whole:
            text += f" {whole} image(s) showed no glass and were taken whole."
    if settings.drops_ink:
        text += " Smooth regions with the colour of pen ink, printed marks or coverslip edges were excluded."
    edited = sum(bool(record.mask_notes) for record in records)
    return text + (f" In {edited} slide(s) the mask was then edited or limited to drawn regions." if edited else "")


def _span(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.4g}" for value in (min(values), max(values))))


def _listed(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last
