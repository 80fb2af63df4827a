"""A cluster map as merged, valid polygons for QuPath."""

import json
from pathlib import Path

import shapely

from plaque_core.histology.model import ClusterModel
from plaque_core.histology.overview import Raster
from plaque_core.tracing import label_polygons


def write_geojson(path: Path, clusters: Raster, model: ClusterModel, origin: tuple[int, int]) -> None:
    """Write one classified annotation for each kept cluster, in level-0 pixels from the scanned area's corner."""
    features = []
    for number, cells in label_polygons(clusters.pixels).items():
        if cluster := model.kept.get(number):
            outline = shapely.transform(cells, lambda xy: xy * clusters.scale[::-1] - origin[::-1])
            classification = {"name": _class_name(cluster.name), "color": list(bytes.fromhex(cluster.colour[1:]))}
            properties = {"objectType": "annotation", "classification": classification, "isLocked": True}
            head = json.dumps({"type": "Feature", "properties": properties | {"measurements": {"cluster": number}}})
            features.append(f'{head[:-1]}, "geometry": {shapely.to_geojson(outline)}}}')
    path.write_text('{"type": "FeatureCollection", "features": [\n' + ",\n".join(features) + "\n]}\n", "utf-8")


def _class_name(name: str) -> str:
    """QuPath splits a name at its colons, and refuses the whole file if a part is blank."""
    return ": ".join(" ".join(part.split()) for part in name.split(":") if part.strip()) or "Unnamed"
