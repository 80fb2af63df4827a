"""Pictures and charts for reports. No picture shows more of a scan than the plaque and a thin rim."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image, ImageColor
from scipy import ndimage

from plaque_core.ultrasound.echogenicity import BAND_COLOURS
from plaque_core.ultrasound.plaque import Measurement
from plaque_core.ultrasound.reliability import bland_altman
from plaque_core.ultrasound.scans.scan import Scan, box_of

_RIM, _TILE = 10, (340, 130)
_SMOOTH = Image.Resampling.BILINEAR
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_OUTLINE, _LUMINAL = (240, 228, 66), (0, 229, 255)


def thumbnail(scan: Scan, found: Measurement) -> Image.Image:
    """The outlined plaque with its luminal side, over its grey bands. Beyond the rim, where names are, it is black."""

    def placed(image: np.ndarray) -> np.ndarray:
        whole = np.zeros(scan.grey.shape, image.dtype)
        whole[found.box] = image
        return whole

    box = box_of(whole := placed(found.mask), _RIM)
    height, width = whole[box].shape
    zoom = min(_TILE[0] / (width * scan.aspect), _TILE[1] / height)
    size = max(1, round(width * scan.aspect * zoom)), max(1, round(height * zoom))

    def fitted(image: np.ndarray, method: Image.Resampling = Image.Resampling.NEAREST) -> np.ndarray:
        return np.array(Image.fromarray(image).resize(size, method))

    near = ndimage.maximum_filter(whole[box], 2 * _RIM + 1)
    top = fitted(scan.colour[box] * near[..., None], _SMOOTH)
    inside = fitted(whole[box])
    edge = ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)
    top[edge] = _OUTLINE
    if "luminal_border" in found.maps:
        border = fitted(placed(found.maps["luminal_border"])[box] * np.uint8(255), _SMOOTH) > 0
        top[edge & ndimage.binary_dilation(border, iterations=2)] = _LUMINAL
    palette = np.array([(0, 0, 0), *map(ImageColor.getrgb, BAND_COLOURS.values())], np.uint8)
    panels = [top, *([palette[fitted(placed(found.maps["bands"])[box])]] if "bands" in found.maps else [])]
    tile = Image.new("RGB", (_TILE[0], len(panels) * size[1]))
    tile.paste(Image.fromarray(np.vstack(panels)), ((_TILE[0] - size[0]) // 2, 0))
    return tile


def draw_curves(curves: Mapping[str, np.ndarray]) -> Figure:
    """Each group's median cumulative distribution, within its quartiles."""
    figure = Figure((7, 3.2), layout="constrained")
    axes, lines = figure.subplots(), []
    for index, own in enumerate(curves.values()):
        low, middle, high = 100 * np.percentile(own, [25, 50, 75], axis=0)
        lines += axes.plot(middle, color=COLOURS[index % len(COLOURS)])
        axes.fill_between(range(256), low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    axes.legend(
        lines, [f"{plain(name)} ({len(own)})" for name, own in curves.items()], frameon=False, loc="lower right"
    )
    axes.set(xlabel="Grey level", ylabel="Pixels at or below, %", xlim=(0, 255), ylim=(0, 101))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def draw_groups(measures: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """A panel for each measure, with a box for each group and a dot for each patient."""
    figure, panels = _panels(list(measures))
    for axes, groups in zip(panels, measures.values(), strict=True):
        names = [plain(name) for name in groups]
        axes.boxplot(list(groups.values()), tick_labels=names, showfliers=False, widths=0.6, medianprops={"color": "k"})
        for index, values in enumerate(groups.values()):
            spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
            axes.plot(index + 1 + spread, values, ".", color=COLOURS[index % len(COLOURS)], alpha=0.7)
        axes.tick_params("x", labelrotation=30 if len(groups) > 2 else 0)
    return figure


def draw_differences(pairs: Mapping[str, np.ndarray]) -> Figure:
    """A Bland-Altman panel for each measure, given as rows of (A, B)."""
    figure, panels = _panels(list(pairs))
    for axes, both in zip(panels, pairs.values(), strict=True):
        axes.plot(both.mean(axis=1), both[:, 0] - both[:, 1], ".", color=COLOURS[0])
        for level, style in zip(bland_altman(*both.T), ("-", "--", "--"), strict=True):
            axes.axhline(level, color=COLOURS[1], linestyle=style, linewidth=1)
        axes.set(xlabel="Mean of A and B", ylabel="A less B")
        axes.locator_params("x", nbins=4)
    return figure


def _panels(titles: list[str]) -> tuple[Figure, list[Axes]]:
    rows = -(-len(titles) // 4)
    figure = Figure((11, 2.6 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, 4, index + 1) for index in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, fontsize=10)
        axes.tick_params(labelsize=8)
        axes.ticklabel_format(useOffset=False)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def plain(text: str) -> str:
    """matplotlib takes what stands between dollar signs for mathematics."""
    return text[:24].replace("$", r"\$")
