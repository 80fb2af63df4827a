"""Charts, shared by reports and widgets. Each draws into a given matplotlib `Figure`, in as many columns as asked."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from plaque_core.histology.model import COLOURS, ClusterModel
from plaque_core.histology.scores import Clustering
from plaque_core.histology.tissue import TissueMask

if TYPE_CHECKING:
    import pandas as pd

CURVES = {
    "wcss": "Elbow (sum of squares)",
    "silhouette": "Silhouette (high is good)",
    "davies_bouldin": "Davies-Bouldin (low is good)",
    "bic": "Mixture BIC (low is good)",
}


def draw_curves(figure: Figure, clustering: Clustering, columns: int = 4) -> Figure:
    """Each score against k, with the chosen k marked."""
    ks = [point.k for point in clustering.curve]
    for axes, name in zip(_panels(figure, list(CURVES.values()), columns), CURVES, strict=True):
        values = np.array([getattr(point, name) for point in clustering.curve], float)
        axes.plot(ks, values, "o-", color=COLOURS[0], markersize=4)
        axes.axvline(clustering.model.k, color=COLOURS[1], linestyle="--")
        axes.set(xticks=ks[len(ks) > 1 :: 2], xlabel="k")
        if np.nanmax(np.abs(values), initial=0) >= 1000:
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    return figure


def draw_distributions(
    figure: Figure, model: ClusterModel, values: np.ndarray, clusters: np.ndarray, columns: int = 4
) -> Figure:
    """Each feature's distribution in each cluster."""
    groups = {number: values[clusters == number] for number in model.shown}
    colours = [cluster.colour for cluster in model.shown.values()]
    return _violins(figure, model.settings.features, groups, colours, "cluster", columns)


def draw_sizes(figure: Figure, features: Sequence[str], values: Mapping[int, np.ndarray], columns: int = 4) -> Figure:
    """Each feature's distribution at each patch size."""
    return _violins(figure, features, values, [COLOURS[4]] * len(values), "patch size (px)", columns)


def draw_groups(figure: Figure, model: ClusterModel, patients: "pd.DataFrame") -> Figure:
    """Each cluster's share of each patient, by group."""
    patients = patients[(patients.group != "") & patients.percent.notna()]
    titles = [f"{model.label(number)[:34]}, %" for number in model.kept]
    for (number, cluster), axes in zip(model.kept.items(), _panels(figure, titles, 4), strict=True):
        groups = {name: own.to_numpy() for name, own in patients[patients.cluster == number].groupby("group").percent}
        for place, shares in enumerate(groups.values()):
            spread = np.linspace(-0.25, 0.25, len(shares) + 2)[1:-1]
            axes.plot(
                place + spread, shares, "o", color=cluster.colour, markersize=4, markeredgecolor="#222222", mew=0.4
            )
            axes.hlines(np.median(shares), place - 0.33, place + 0.33, color="#222222")
        axes.set_xticks(range(len(groups)), [name[: 32 // len(groups)] for name in groups], parse_math=False)
        axes.set_xlim(-0.6, len(groups) - 0.4)
    return figure


def draw_histogram(figure: Figure, mask: TissueMask, measure: str) -> Figure:
    """The grey levels of a slide, and the threshold between tissue and glass."""
    histogram, threshold = mask.histogram, mask.threshold
    (axes,) = _panels(figure, ["Tissue lies left of the line" if threshold else "Grey levels"], 1)
    axes.stairs(
        np.sqrt(histogram), np.arange(257) - 0.5, fill=True, color=COLOURS[4]
    )  # the root keeps glass from dwarfing tissue
    if threshold is not None:
        axes.axvline(threshold, color=COLOURS[1])
    axes.set(xlim=(-1, 256), yticks=[], xlabel=measure)
    return figure


def report_figure(panels: int) -> Figure:
    """An empty figure for four panels a row."""
    return Figure((11, 2.6 * -(-panels // 4)), dpi=130)


def _violins(
    figure: Figure,
    features: Sequence[str],
    groups: Mapping[int, np.ndarray],
    colours: list[str],
    label: str,
    columns: int,
) -> Figure:
    """From the 0.5th to the 99.5th percentile, with the quartiles as a bar and the median as a dot."""
    for feature, axes in enumerate(
        _panels(figure, [name.replace("_sd", " SD").replace("_", " ") for name in features], columns)
    ):
        marks = np.full((len(groups), 3), np.nan)
        for place, values in enumerate(groups.values()):
            if len(values):
                low, *marks[place], high = np.percentile(values[:, feature], [0.5, 25, 50, 75, 99.5])
                if high - low > 1e-9:
                    counts, edges = np.histogram(
                        values[:, feature], int(np.clip(len(values) ** 0.5, 3, 40)), (low, high)
                    )
                    widths = np.convolve(counts, [1, 2, 1], "same")
                    widths = widths / max(1, widths.max()) * 0.42
                    axes.fill_betweenx(
                        np.linspace(low, high, len(edges) - 1), place - widths, place + widths, fc=colours[place]
                    )
        axes.vlines(range(len(groups)), marks[:, 0], marks[:, 2], color="#222222", linewidth=2.5)
        axes.plot(marks[:, 1], "o", color="white", markeredgecolor="#222222", markersize=4.5)
        axes.set_xticks(range(len(groups)), [str(key) for key in groups])
        axes.set(xlabel=label, xlim=(-0.6, len(groups) - 0.4))
    return figure


def _panels(figure: Figure, titles: Sequence[str], columns: int) -> list[Axes]:
    """Margins are fixed in inches, since automatic layout draws everything twice."""
    figure.clear()
    rows, (width, height) = -(-len(titles) // columns), figure.get_size_inches()
    panels = []
    for index, title in enumerate(titles):
        row, column = divmod(index, columns)
        left, bottom = column / columns + 0.55 / width, 1 - (row + 1) / rows + 0.42 / height
        axes = figure.add_axes((left, bottom, 1 / columns - 0.65 / width, 1 / rows - 0.72 / height))
        axes.set_title(title, fontsize=9 if width / columns > 2.4 else 8, y=1, x=1, ha="right", parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.xaxis.label.set_fontsize(8)
        axes.xaxis.set_label_coords(0.5, -0.24 / (height / rows - 0.72))
        axes.yaxis.set_major_locator(MaxNLocator(4))
        panels.append(axes)
    return panels
