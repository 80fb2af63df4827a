"""Pictures of a slide: the mask, the cluster overlay, scale bar and legend."""

import math
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from plaque_core.histology.measured import Measured, SlideFacts
from plaque_core.histology.model import ClusterModel
from plaque_core.histology.morphology import grown, shrunk
from plaque_core.histology.overview import Raster
from plaque_core.histology.slides import Slide
from plaque_core.histology.tissue import TissueMask

_OPACITY = 170
_MAX_NUMBERED = 30


class SlideMaps:
    """Draws one slide at up to `side` pixels, cropped to its tissue unless the `whole` of it is wanted."""

    def __init__(self, mask: TissueMask, slide: SlideFacts | Slide, side: int, *, whole: bool = False) -> None:
        self._mask, self._pixel_um, sections = mask, slide.pixel_size_um, mask.sections
        marked = (sections.pixels > 0) | whole
        rows, columns = (np.flatnonzero(marked.any(axis=axis)) for axis in (1, 0))
        low, high = (
            np.multiply((rows[0], columns[0]), sections.scale),
            np.multiply((rows[-1] + 1, columns[-1] + 1), sections.scale),
        )
        margin = max(0.05 * max(high - low), 0.3 * max(slide.shape) - min(high - low) / 2)
        picture = mask.picture
        limit = np.minimum(slide.shape, np.multiply(picture.pixels.shape[:2], picture.scale))
        self._corner, end = np.maximum(low - margin, 0), np.minimum(high + margin, limit)
        self._step = max(end - self._corner) / side  # level-0 pixels in a drawn one
        height, width = np.maximum(1, (end - self._corner) // self._step).astype(int).tolist()
        box = np.concatenate([self._corner / picture.scale, np.minimum(end / picture.scale, picture.pixels.shape[:2])])
        self._base = Image.fromarray(picture.pixels).resize(
            (width, height), Image.Resampling.BILINEAR, box[[1, 0, 3, 2]].tolist()
        )
        self._sections = self._drawn(sections)
        self._font = _font(max(11, side // 36))

    def stain(self) -> Image.Image:
        """The slide as it was scanned."""
        return self._with_scale_bar(self._base)

    def mask(self) -> Image.Image:
        """The slide, with each section outlined and numbered, and what was excluded in yellow."""
        image, tissue, mask = self._base.copy(), self._sections > 0, self._mask
        excluded = self._drawn(Raster(mask.excluded, mask.sections.scale))
        image.paste("#F0E442", mask=Image.fromarray(excluded * np.uint8(_OPACITY)))
        edge = (grown(tissue) if max(image.size) > 300 else tissue) & ~shrunk(tissue)
        image.paste("#00A07A", mask=Image.fromarray(edge))
        numbers, first, areas = np.unique(self._sections[::2, ::2], return_index=True, return_counts=True)
        for index in np.argsort(-areas, kind="stable")[:_MAX_NUMBERED]:
            if numbers[index] and areas[index] > areas.sum() / 2000:
                y, x = divmod(first[index], (image.width + 1) // 2)
                at = min(2 * x, image.width - 2 * self._font.size), 2 * y
                ImageDraw.Draw(image).text(
                    at, str(numbers[index]), "black", self._font, stroke_width=2, stroke_fill="white"
                )
        return self._with_scale_bar(image)

    def overlay(
        self, slide: Measured, model: ClusterModel, clusters: np.ndarray, *, legend: bool = True
    ) -> Image.Image:
        """The clusters over the slide in grey, so that the stain does not shift their colours."""
        cells = self._drawn(slide.paint(clusters.astype(np.uint8)))
        if slide.facts.settings.outline:
            cells *= self._sections > 0
        colours = np.zeros((model.k + 1, 4), np.uint8)
        for number, cluster in model.kept.items():
            colours[number] = (*bytes.fromhex(cluster.colour[1:]), _OPACITY)
        layer = Image.frombuffer("RGBA", self._base.size, colours.view(np.uint32)[cells])
        image = self._base.convert("L").convert("RGB")
        image.paste(layer, mask=layer)
        image = self._with_scale_bar(image)
        return self._with_legend(image, model) if legend else image

    def _drawn(self, raster: Raster) -> np.ndarray:
        sides = zip(self._corner, self._base.size[::-1], strict=True)
        return raster.sample(*(start + (np.arange(length) + 0.5) * self._step for start, length in sides))

    def _with_scale_bar(self, image: Image.Image) -> Image.Image:
        pixel_um, size = self._pixel_um, self._font.size
        unit = self._step * (pixel_um or 1)
        power = 10 ** math.floor(math.log10(image.width * unit / 4))
        length = max(n * power for n in (1, 2, 5) if n * power <= image.width * unit / 4 or n == 1)
        text = f"{length:g} px" if not pixel_um else f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
        framed = _taller(image, round(1.6 * size))
        draw, y = ImageDraw.Draw(framed), image.height + 0.8 * size
        draw.rectangle((0, y - size / 8, round(length / unit) - 1, y + size / 8), "black")
        draw.text((length / unit + size / 2, y), text, "black", self._font, "lm")
        return framed

    def _with_legend(self, image: Image.Image, model: ClusterModel) -> Image.Image:
        size, places, x, y = self._font.size, [], 0.0, float(image.height)
        for number in model.kept:
            text = " ".join(model.label(number).split())[:60]
            width = self._font.getlength(text) + 2.4 * size
            if x and x + width > image.width:
                x, y = 0, y + 1.5 * size
            places.append((x, y, text, model.clusters[number].colour))
            x += width
        framed = _taller(image, round(y + 1.5 * size) - image.height)
        draw = ImageDraw.Draw(framed)
        for x, y, text, colour in places:
            draw.rectangle((x, y + 0.2 * size, x + size, y + 1.2 * size), colour)
            draw.text((x + 1.3 * size, y + 0.7 * size), text, "black", self._font, "lm")
        return framed


def beside(left: Image.Image, right: Image.Image) -> Image.Image:
    gap = max(4, left.width // 60)
    both = Image.new("RGB", (left.width + gap + right.width, max(left.height, right.height)), "white")
    both.paste(left)
    both.paste(right, (left.width + gap, 0))
    return both


def _taller(image: Image.Image, extra: int) -> Image.Image:
    framed = Image.new("RGB", (image.width, image.height + extra), "white")
    framed.paste(image)
    return framed


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf", size)
