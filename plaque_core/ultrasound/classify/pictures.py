"""Grad-CAM files, overlays and feature maps. No picture shows more of a scan than the region itself."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from matplotlib import colormaps
from PIL import Image

from plaque_core.runs import OutputFolder
from plaque_core.ultrasound.classify.classifier import Prediction
from plaque_core.ultrasound.classify.samples import Sample
from plaque_core.ultrasound.inputs import Case

_OVERLAY_SIDE, _MAP_SIDE, _CHANNELS = 340, 128, 8


def map_files(case: Case) -> tuple[str, str]:
    return f"gradcam/{case.name}.tif", f"overlays/{case.name}.png"


def stage_maps(folder: OutputFolder, case: Case, prediction: Prediction) -> list[str]:
    """Write the predicted class's Grad-CAM and its overlay. Return a note if the map is empty."""
    heat, (tif, png) = prediction.gradcam(), map(folder.stage, map_files(case))
    packing: Any = {"compression": "zlib", "compressionargs": {"level": 1}, "maxworkers": 1}  # it is mostly zeros
    tifffile.imwrite(tif, heat, description=None, metadata={"class": prediction.predicted}, **packing)
    png.write_bytes(imagecodecs.png_encode(np.asarray(overlay(prediction.sample, heat)), level=1))
    return [] if heat.any() else [f"No part of the region speaks for {prediction.predicted}, so its Grad-CAM is empty."]


def overlay(sample: Sample, heat: np.ndarray) -> Image.Image:
    """The region in its true proportions, tinted by a map of the scan's size. What lies outside it is black."""
    sides = np.array([sample.mask.shape[1] * sample.aspect, sample.mask.shape[0]])
    size = tuple(np.maximum(np.rint(sides * _OVERLAY_SIDE / sides.max()), 1).astype(int).tolist())
    shown = np.zeros_like(sample.mask)
    shown[sample.echoes or ...] = sample.mask[sample.echoes or ...]
    grey, level = (
        np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR))
        for image in (sample.grey * shown, (255 * heat[sample.box]).astype(np.uint8))
    )
    return Image.fromarray(_tints().take(level.astype(np.uint16) << 8 | grey, axis=0))


@cache
def _tints() -> np.ndarray:
    """The colour for each heat and grey level."""
    heat, grey = np.linspace(0, 1, 256)[:, None, None], np.arange(256)[:, None]
    colours = 255 * colormaps["inferno"](heat[..., 0])[..., :3]
    return np.rint(0.6 * heat * colours + (1 - 0.6 * heat) * grey).astype(np.uint8).reshape(-1, 3)


def map_sheet(maps: Sequence[np.ndarray]) -> np.ndarray:
    """A uint8 sheet with a row for each layer, of the channels that vary most, each on its own scale."""
    rows = []
    for layer in maps:
        chosen = layer[np.argsort(-layer.std(axis=(1, 2)), kind="stable")[:_CHANNELS]]
        scaled = (255 * chosen / np.maximum(chosen.max(axis=(1, 2), keepdims=True), 1e-12)).astype(np.uint8)
        tiles = [Image.fromarray(each).resize((_MAP_SIDE,) * 2, Image.Resampling.NEAREST) for each in scaled]
        rows.append(np.hstack([np.pad(np.asarray(tile), 2, constant_values=255) for tile in tiles]))
    return np.vstack(rows)
