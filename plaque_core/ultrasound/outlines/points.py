"""Outlines that are lists of points: LabelMe, x,y text, and the CSV that napari saves Shapes as."""

import base64
import csv
import io
import re
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from plaque_core.outlines import Outline, box, ellipse, polygon, valid_area
from plaque_core.ultrasound.outlines.masks import check_fit, mask_area
from plaque_core.ultrasound.scans.pictures import read_picture

MAX_VERTICES, MAX_OUTLINES = 100_000, 1000
_NAMING = ("name", "label", "roi", "shape", "polygon", "contour", "id")


def check_vertices(count: int) -> None:
    if count > MAX_VERTICES:
        raise ValueError(f"it has over {MAX_VERTICES:,} points, which is the limit")


def check_outlines(count: int) -> None:
    if count > MAX_OUTLINES:
        raise ValueError(f"it has over {MAX_OUTLINES:,} outlines, which is the limit")


def read_labelme(path: Path, content: dict[str, Any], shape: tuple[int, int]) -> list[Outline]:
    if content.get("imageHeight"):
        check_fit(path, (int(content["imageHeight"]), int(content["imageWidth"])), shape)
    check_outlines(len(content["shapes"]))
    check_vertices(sum(len(each["points"]) for each in content["shapes"]))
    return [Outline(str(each["label"]), _labelme_area(path, each)) for each in content["shapes"]]


def _labelme_area(path: Path, drawn: dict[str, Any]) -> shapely.Geometry:
    points = np.array(drawn["points"], float)
    match drawn.get("shape_type") or "polygon":
        case "rectangle":
            return polygon(box(*points) if len(points) == 2 else points)
        case "polygon" | "oriented_rectangle":
            return polygon(points)
        case "circle":
            return polygon(ellipse(points[0], np.eye(2) * np.linalg.norm(points[1] - points[0])))
        case "mask":
            pixels, _ = read_picture(io.BytesIO(base64.b64decode(drawn["mask"])), str(path), 0, as_shown=False)
            return valid_area(shapely.transform(mask_area(pixels > 0), lambda xy: xy + np.trunc(points[0])))
    return shapely.Polygon()


def read_points(path: Path) -> list[Outline]:
    """Whole numbers are pixel centres, as in NumPy and napari."""
    with path.open(encoding="utf-8-sig") as file:
        lines = [line.strip() for line in islice(filter(re.compile(r"\w").search, file), MAX_VERTICES + 2)]
    check_vertices(len(lines) - 1)
    if lines and lines[0].startswith("index,shape-type"):
        return _napari_shapes(lines)
    rows = [_cells(line.removeprefix("# ")) for line in lines]
    headers = [[cell.lower() for cell in row] for row in rows[:10]]
    if header := next((row for row in headers if {"x", "y"} <= {*row}), None):
        rows = rows[headers.index(header) + 1 :]
    header = header or ["x", "y"]
    if rows and len(rows[0]) == len(header) + 1 and _counts_up([row[0] for row in rows]):
        header = ["", *header]  # ImageJ and R give their row numbers no heading
    if any(len(row) != len(header) for row in rows):
        raise ValueError(f"each line must be one point, as {','.join(header)[:60]}")
    return _shapes([dict(zip(header, row, strict=True)) for row in rows])


def _counts_up(cells: list[str]) -> bool:
    return any(cells == [str(start + index) for index in range(len(cells))] for start in (0, 1))


def _shapes(rows: list[dict[str, str]]) -> list[Outline]:
    """A column of names tells several outlines apart, unless it names each point."""
    naming = [name for name in _NAMING if rows and name in rows[0] and len({row[name] for row in rows}) < len(rows)]
    outlines: list[Outline] = []
    for names, own in groupby(rows, lambda row: [row[name] for name in naming]):
        check_outlines(len(outlines) + 1)
        xy = np.array([(float(row["x"]), float(row["y"])) for row in own]) + 0.5
        path = shapely.linestrings([*xy, xy[0]]) if np.isfinite(xy).all() else None
        if path and path.length > 5 * path.convex_hull.length:
            raise ValueError("its points do not go round an outline in order; is it a list of pixels?")
        outlines.append(Outline(names[0] if names else "", polygon(xy)))
    return outlines


def _cells(line: str) -> list[str]:
    """A comma is a decimal mark where something else separates the numbers."""
    line = line.replace('"', "")
    if re.search(r"[;\t]", line) and not re.search(r",\s", line):
        return [cell.strip() for cell in re.split(r";|\t+", line.replace(",", "."))]
    if re.search(r"\w +[\w-]", line) and (line.count(",") < 2 or re.fullmatch(r"[-+\deE, ]+", line)):
        return line.replace(",", ".").split()
    return [cell.strip() for cell in line.split(",")]


def _napari_shapes(lines: list[str]) -> list[Outline]:
    header, *rows = csv.reader(lines)
    if header[3:] != ["axis-0", "axis-1"]:
        raise ValueError("its shapes are not two-dimensional")
    outlines: list[Outline] = []
    for (_, kind), vertices in groupby(rows, lambda row: row[:2]):
        check_outlines(len(outlines) + 1)
        xy = np.array([(row[4], row[3]) for row in vertices], float) + 0.5
        if kind == "ellipse":  # stored as the corners of its box
            outlines.append(Outline("", polygon(ellipse(xy.mean(axis=0), (xy[[1, 3]] - xy[0]) / 2))))
        elif kind in ("polygon", "rectangle"):
            outlines.append(Outline("", polygon(xy)))
    return outlines
