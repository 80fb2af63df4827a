"""Areas drawn in QuPath, ImageScope or ASAP, and the one rasteriser."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import shapely

from plaque_core.errors import PlaqueError

MAX_BYTES, MAX_VERTICES = 200 * 2**20, 3_000_000
_MAX_COORDINATE = 1e9
_MAX_WINDING = 250
"""Times its own width that a line which crosses itself may be long. The cost of its repair grows as the square."""
_DETECTIONS = ("detection", "cell", "tile", "PathDetectionObject", "PathCellObject", "PathTileObject")
_MALFORMED = (
    ValueError,
    LookupError,
    OverflowError,
    TypeError,
    AttributeError,
    SyntaxError,
    RecursionError,
    shapely.errors.ShapelyError,
)


@dataclass(frozen=True)
class Outline:
    name: str
    """Its class, or else its own name."""
    area: shapely.Geometry
    """Valid polygons in (x, y), where the first pixel spans 0 to 1."""
    frame: int | None = None
    """The frame of a loop, from 0, that it was drawn on, if its file says."""


def read_outlines(path: str | Path, geojson_origin: tuple[float, float] = (0, 0)) -> list[Outline]:
    """Return a file's areas, passing over points, lines and QuPath's cell detections. A file with none is refused.

    `geojson_origin` is the (row, column) that a GeoJSON file counts from.
    """
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise PlaqueError(
                f"{path} is larger than the {MAX_BYTES >> 20} MB that an outline file may have.", "outline"
            )
        content = path.read_bytes()
        if max(map(content.count, (b"[", b"<"))) > MAX_VERTICES:  # counted before parsing, which takes the memory
            raise PlaqueError(f"{path} has over {MAX_VERTICES:,} vertices; export it without detections.", "outline")
        if path.suffix.lower() == ".xml":
            root = ElementTree.fromstring(content)
            found = list(_asap(root) if root.tag == "ASAP_Annotations" else _imagescope(root))
        else:
            found = list(_geojson(json.loads(content), geojson_origin))
            if any(outline.frame for outline in found):  # QuPath gives no plane for the first
                found = [replace(outline, frame=outline.frame or 0) for outline in found]
    except OSError as error:
        raise PlaqueError(f"{path} cannot be read: {error.strerror}.", "outline") from error
    except _MALFORMED as error:
        raise PlaqueError(f"{path} is not valid GeoJSON, ImageScope XML or ASAP XML: {error}.", "outline") from error
    if not (areas := [outline for outline in found if outline.area.area > 0]):
        raise PlaqueError(f"{path} holds no outlined area; points and lines enclose nothing.", "outline")
    return areas


def valid_area(geometry: shapely.Geometry) -> shapely.Geometry:
    """Repair a drawn shape, keeping both halves of a bow tie and any loop that the pen went round twice."""
    _checked(shapely.get_coordinates(geometry))
    rings = shapely.get_rings(shapely.get_parts(geometry))
    bounds = shapely.bounds(rings)
    long = shapely.length(rings) > _MAX_WINDING * (bounds[:, 2:] - bounds[:, :2]).max(axis=1)
    if not shapely.is_simple(rings[long]).all():
        raise ValueError("an outline is a scribble that crosses itself again and again")
    parts = shapely.get_parts(shapely.make_valid(geometry, method="structure", keep_collapsed=False))
    return shapely.union_all(parts[shapely.area(parts) > 0])


def polygon(xy: Any) -> shapely.Geometry:
    """Return the area inside a ring of points, which is empty for fewer than three."""
    points = _checked(np.asarray(xy, float))
    return valid_area(shapely.Polygon(points if len(points) > 2 else None))


def ellipse(centre: np.ndarray, half_axes: np.ndarray) -> np.ndarray:
    """Return its ring. Each row of `half_axes` leads from the centre to the end of one axis."""
    turn = np.radians(np.arange(360) + 0.5)
    return centre + np.c_[np.cos(turn), np.sin(turn)] @ half_axes


def box(corner: np.ndarray, opposite: np.ndarray) -> np.ndarray:
    return np.array([corner, (opposite[0], corner[1]), opposite, (corner[0], opposite[1])])


def rasterise(areas: list[shapely.Geometry], shape: tuple[int, int], scale: tuple[float, float]) -> np.ndarray:
    """Return which pixels have their centre in any area, on a grid whose pixels span `scale` (row, column) units."""
    mask = np.zeros(shape, bool)
    for polygon in shapely.get_parts(areas):
        points, ring = shapely.get_coordinates(shapely.get_rings(polygon), return_index=True)
        _fill(points[:, 1] / scale[0] - 0.5, points[:, 0] / scale[1] - 0.5, ring, mask)
    return mask


def rasterise_nearby(
    area: shapely.Geometry, shape: tuple[int, int], scale: tuple[float, float]
) -> tuple[tuple[slice, slice], np.ndarray]:
    """Return the window of the grid that holds one area, and `rasterise` for that window alone."""
    left, top, right, bottom = np.clip(np.divide(area.bounds, scale[::-1] * 2), 0, shape[::-1] * 2).astype(int)
    bottom, right = min(bottom + 1, shape[0]), min(right + 1, shape[1])
    moved = shapely.transform(area, lambda xy: xy - (left * scale[1], top * scale[0]))
    return (slice(top, bottom), slice(left, right)), rasterise([moved], (bottom - top, right - left), scale)


def _fill(y: np.ndarray, x: np.ndarray, ring: np.ndarray, mask: np.ndarray) -> None:
    """Even-odd scan of one polygon's closed rings. A kernel would stall the first outline while it compiled."""
    rows = np.ceil(y).clip(0, len(mask)).astype(int)
    counts = np.abs(np.diff(rows)) * (ring[1:] == ring[:-1])
    edge = np.repeat(np.arange(len(counts)), counts)
    if not len(edge):
        return
    row = np.arange(len(edge)) + (np.minimum(rows[:-1], rows[1:]) - counts.cumsum() + counts)[edge]
    column = x[edge] + (row - y[edge]) * (x[edge + 1] - x[edge]) / (y[edge + 1] - y[edge])
    column = np.ceil(column).clip(0, mask.shape[1]).astype(int)
    top, left = row.min(), column.min()
    window = mask[top : row.max() + 1, left : column.max()]
    crossings = np.sort((row - top) * window.shape[1] + column - left)
    lengths = np.diff(crossings, prepend=0, append=window.size)
    window |= np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(window.shape)


def _geojson(node: Any, origin: tuple[float, float]) -> Iterator[Outline]:
    """Follows QuPath's `QuPathTypeAdapters`, in which an object may hold others."""
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for child in node if isinstance(node, list) else node["features"]:
            yield from _geojson(child, origin)
        return
    about, geometry = node.get("properties") or {}, node.get("geometry", node)
    kind = next((about[key] for key in ("objectType", "object_type", "type") if key in about), node.get("id"))
    if geometry and kind not in _DETECTIONS:
        moved = shapely.transform(shapely.geometry.shape(geometry), lambda xy: xy + origin[::-1])
        plane = geometry.get("plane") or None  # Bio-Formats lays a loop along z or along t
        yield Outline(_name(about), valid_area(moved), plane and max(int(plane.get(axis, 0)) for axis in "zt"))
    if isinstance(children := about.get("childObjects", about.get("children")), list):
        yield from _geojson([child for child in children if isinstance(child, dict)], origin)


def _name(about: dict[str, Any]) -> str:
    kind = about.get("classification") or {}
    name = kind if isinstance(kind, str) else kind.get("name") or ": ".join(kind.get("names", []))
    return str(name or about.get("name") or "").encode(errors="replace").decode()


def _points(elements: list[ElementTree.Element]) -> np.ndarray:
    """ASAP writes decimal commas in some locales."""
    return _checked(np.array([[float(point.attrib[axis].replace(",", ".")) for axis in "XY"] for point in elements]))


def _checked(points: np.ndarray) -> np.ndarray:
    if not (np.abs(points) < _MAX_COORDINATE).all():
        raise ValueError("a coordinate is not a number on any image")
    return points


def _asap(root: ElementTree.Element) -> Iterator[Outline]:
    for element in root.iter("Annotation"):
        if element.get("Type", "").lower() in ("polygon", "spline", "rectangle"):
            ordered = sorted(element.iter("Coordinate"), key=lambda point: int(point.get("Order", 0)))
            group = element.get("PartOfGroup", "None")
            name = re.sub(r"^Annotation \d+$", "", element.get("Name", ""))  # ASAP's own numbering is no class
            yield Outline(name if group == "None" else group, polygon(_points(ordered)))


def _imagescope(root: ElementTree.Element) -> Iterator[Outline]:
    """Type 0 is freehand, 1 a rectangle, 2 an ellipse by its bounding corners. The negative pen cuts from its layer."""
    if root.tag != "Annotations":
        raise ValueError(f"its root is <{root.tag}>")
    for layer in root.iter("Annotation"):
        attribute = layer.find("Attributes/Attribute")
        about = {} if attribute is None else attribute.attrib  # every new layer has an empty one named Description
        layer_name = layer.get("Name") or about.get("Value" if about.get("Name") == "Description" else "Name", "")
        drawn: list[Outline] = []
        negative: list[Outline] = []
        for region in layer.iter("Region"):
            points, kind = _points(list(region.iter("Vertex"))), region.get("Type", "0")
            if kind in ("0", "1", "2") and len(points):
                low, high = points.min(axis=0), points.max(axis=0)
                if kind == "2":
                    points = ellipse((low + high) / 2, np.diag(high - low) / 2)
                elif kind == "1" and len(points) == 2:
                    points = box(low, high)
                outline = Outline(region.get("Text") or layer_name, polygon(points))
                (negative if region.get("NegativeROA") == "1" else drawn).append(outline)
        if negative and not drawn:
            raise ValueError("a layer has only negative regions, with nothing to cut them from")
        holes = shapely.union_all([outline.area for outline in negative])
        yield from (Outline(o.name, valid_area(o.area.difference(holes)) if negative else o.area) for o in drawn)
