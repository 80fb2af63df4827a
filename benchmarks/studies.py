"""Inputs of any size for `interfaces.py`, unlike those that the other benchmarks use.

Slides are 40× OME-TIFF pyramids with ragged sections, paved with Kather's colon tiles. Scans are DICOM screens of
drawn arteries. Both are good for timing only.
"""

import json
import sys
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pydicom
import shapely
import tifffile
from PIL import Image
from scipy import ndimage

from plaque_core.ultrasound.wall import draw_wall

TILE, KINDS, VARIANTS = 512, 7, 12


@cache
def palette(data):
    """Tiles of each kind of tissue at 0.25 µm/px, and then of glass."""
    folders = sorted((data / "histology/kather2016-colorectal-tiles").glob("0*"))[:KINDS]
    crops = [Image.open(file).crop((0, 0, 128, 128)) for f in folders for file in sorted(f.iterdir())[: 4 * VARIANTS]]
    quarters = np.stack([crop.resize((256, 256)) for crop in crops]).reshape(-1, 2, 2, 256, 256, 3)
    glass = np.random.default_rng(0).integers(240, 245, (1, TILE, TILE, 1), np.uint8).repeat(3, 3)
    return np.concatenate([quarters.swapaxes(2, 3).reshape(-1, TILE, TILE, 3), glass])


def write_slide(path, rows, columns, seed, data):
    """Write a slide of so many tiles, 40% of them tissue, and beside it the outlines of its kinds of tissue."""
    random, tiles = np.random.default_rng(seed), palette(data)
    tissue, kinds = (ndimage.gaussian_filter(random.random((rows, columns)), rows / part) for part in (25, 60))
    kinds = np.digitize(kinds, np.quantile(kinds, np.arange(1, KINDS) / KINDS))
    kinds[tissue < np.quantile(tissue, 0.6)] = KINDS
    layout = np.minimum(kinds * VARIANTS + random.integers(VARIANTS, size=kinds.shape), len(tiles) - 1)
    steps = [step for step in (4, 16, 64) if rows * TILE // step >= 256]
    options = {"dtype": "uint8", "tile": (TILE, TILE), "compression": "jpeg", "photometric": "ycbcr"}
    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as tiff:
        coded, size = [imagecodecs.jpeg8_encode(tile, 80) for tile in tiles], {f"PhysicalSize{a}": 0.25 for a in "XY"}
        whole = rows * TILE, columns * TILE, 3
        tiff.write((coded[n] for n in layout.flat), shape=whole, subifds=len(steps), metadata=size, **options)
        for step in steps:
            shape = whole[0] // step, whole[1] // step, 3
            tiff.write(_reduced(tiles, layout, step), shape=shape, subfiletype=1, **options)
    areas = [[shapely.box(x, y, x + 1, y + 1) for y, x in np.argwhere(kinds == kind)] for kind in range(KINDS)]
    outlines = {f"kind {n}": shapely.transform(shapely.union_all(a), lambda xy: xy * TILE) for n, a in enumerate(areas)}
    write_outlines(path.with_name(path.name.replace(".ome.tif", ".geojson")), outlines)


def _reduced(tiles, layout, step):
    small = np.stack([Image.fromarray(tile).reduce(step) for tile in tiles])
    padded = np.pad(layout, (0, step), constant_values=len(tiles) - 1)
    for top in range(0, layout.shape[0], step):
        for left in range(0, layout.shape[1], step):
            block = small[padded[top : top + step, left : left + step]]
            yield imagecodecs.jpeg8_encode(block.swapaxes(1, 2).reshape(TILE, TILE, 3), 80)


def write_outlines(path, areas):
    features = [
        {"type": "Feature", "properties": {"classification": {"name": name}}, "geometry": area.__geo_interface__}
        for name, area in areas.items()
        if not area.is_empty
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def slides(folder, count, rows, columns, data):
    """Return a case table. Past twenty, the slides are the same files under other names."""
    if not (table := folder / "cases.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for n in range(count):
            if n < 20:
                write_slide(folder / f"s{n}.ome.tif", rows, columns, n, data)
            for suffix in (".ome.tif", ".geojson") * (n >= 20):
                (folder / f"s{n}{suffix}").hardlink_to(folder / f"s{n % 20}{suffix}")
        cases = [(f"s{n}.ome.tif", f"P{n}", "AB"[n % 2]) for n in range(count)]
        pd.DataFrame(cases, columns=["slide", "patient", "group"]).to_csv(table, index=False)
    return table


def write_scan(path, grey, pixel_mm):
    """A screen a third larger than the picture, which is its one calibrated region."""
    region, scan = pydicom.Dataset(), pydicom.Dataset()
    region.RegionSpatialFormat = region.RegionDataType = 1
    region.RegionLocationMinX0 = region.RegionLocationMinY0 = 0
    region.RegionLocationMaxY1, region.RegionLocationMaxX1 = (side - 1 for side in grey.shape)
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3
    region.PhysicalDeltaX = region.PhysicalDeltaY = pixel_mm / 10
    scan.SOPClassUID, scan.Modality = pydicom.uid.UltrasoundImageStorage, "US"
    scan.SequenceOfUltrasoundRegions = [region]
    scan.set_pixel_data(np.pad(grey, [(0, side // 3) for side in grey.shape]), "MONOCHROME2", 8)
    scan.save_as(path, enforce_file_format=True)


def scans(folder, count, pixel_mm):
    """Return a case table. Forty arteries take turns, each time with new speckle."""
    if not (table := folder / "cases.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(1)
        shapes = random.uniform((-6, 1.5, 30), (6, 3, 110), (min(count, 40), 3))
        drawn = [draw_wall(tilt_degrees=t, plaque_mm=p, plaque_grey=g, pixel_mm=pixel_mm) for t, p, g in shapes]
        height, width = drawn[0].clean.shape
        scatter = random.normal(size=(2, height + 500, width + 500))
        speckle = np.hypot(*ndimage.gaussian_filter(scatter, (0, 0.06 / pixel_mm, 0.15 / pixel_mm))) ** 0.6
        speckle, mm = speckle / speckle.mean(), 1 / pixel_mm
        for n in range(count):
            wall, (y, x) = drawn[n % 40], random.integers(500, size=2)
            grey = (wall.clean * speckle[y : y + height, x : x + width]).clip(0, 255).astype(np.uint8)
            write_scan(folder / f"u{n}.dcm", grey, pixel_mm)
            xs = np.linspace(17 * mm, 29 * mm, 20).astype(int)
            bands = {"plaque": (wall.li, wall.ma), "blood": (wall.li - 2.5 * mm, wall.li - mm)}
            bands["adventitia"] = wall.ma + 0.2 * mm, wall.ma + 0.7 * mm
            areas = {role: [*np.c_[xs, top[xs]], *np.c_[xs, low[xs]][::-1]] for role, (top, low) in bands.items()}
            write_outlines(folder / f"u{n}.geojson", {role: shapely.Polygon(ring) for role, ring in areas.items()})
        cases = [(f"u{n}.dcm", f"u{n}.geojson", f"P{n}", ("no", "yes")[n % 2]) for n in range(count)]
        pd.DataFrame(cases, columns=["image", "roi", "patient", "label"]).to_csv(table, index=False)
    return table


def study(name, scratch, data):
    """Return the case table of a study, which is made on first use."""
    folder = Path(scratch) / "studies" / name
    kind, size = name.split("-")
    if kind == "slide":
        return slides(folder, 1, *{"small": (12, 18), "usual": (78, 117), "large": (247, 370)}[size], data)
    if kind == "cohort":
        return slides(folder, {"small": 6, "usual": 300, "large": 3000}[size], 8, 12, data)
    if kind == "scan":
        return scans(folder, 1, {"small": 0.12, "usual": 0.06, "large": 0.019}[size])
    return scans(folder, {"small": 20, "usual": 400, "large": 4000}[size], 0.06)


if __name__ == "__main__":
    study(*sys.argv[1:3], Path(sys.argv[3]))
