"""One slide's folder: `patches.parquet`, `maps.ome.zarr` and `slide.json`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from pydantic import Field, NonNegativeInt

from plaque_core.errors import PlaqueError
from plaque_core.histology.measured import Extent, Measured, SlideFacts
from plaque_core.histology.model import ClusterModel
from plaque_core.histology.overview import Raster
from plaque_core.histology.tissue import TissueMask
from plaque_core.settings import Stored

PATCHES, MAPS, RECORD = "patches.parquet", "maps.ome.zarr", "slide.json"


class SlideRecord(Stored):
    """`slide.json`."""

    format_version: Literal[1] = 1
    facts: SlideFacts
    patches: NonNegativeInt
    notes: tuple[str, ...]
    threshold: float | None
    glass: tuple[int, int, int] | None
    mask_notes: tuple[str, ...]
    mask_scale: tuple[Extent, Extent]
    picture_scale: tuple[Extent, Extent]
    histogram: tuple[float, ...] = Field(min_length=256, max_length=256)

    @classmethod
    def of(cls, slide: Measured) -> "SlideRecord":
        mask = slide.mask
        return cls(
            facts=slide.facts,
            patches=len(slide),
            notes=tuple(slide.notes),
            threshold=mask.threshold,
            glass=mask.glass,
            mask_notes=mask.notes,
            mask_scale=mask.sections.scale,
            picture_scale=mask.picture.scale,
            histogram=tuple(mask.histogram),
        )


def write_slide(folder: Path, slide: Measured, clusters: tuple[ClusterModel, np.ndarray] | None = None) -> None:
    """Write a measured slide and, if given, a model and the cluster of each patch."""
    folder.mkdir(parents=True)
    columns = {name: _arrow(values) for name, values in slide.columns.items()}
    labels = {
        "tissue": slide.mask.sections,
        "excluded": Raster(slide.mask.excluded.view(np.uint8), slide.mask.sections.scale),
    }
    if clusters:
        model, numbers = clusters
        decided = [model.clusters[number] for number in range(1, model.k + 1)]
        columns["cluster"] = pa.array(numbers)
        columns["cluster_name"] = pa.array([cluster.name for cluster in decided]).take(numbers - 1)
        columns["rejected"] = pa.array([cluster.rejected for cluster in decided]).take(numbers - 1)
        labels["clusters"] = slide.paint(numbers.astype(np.uint8))
    table = pa.Table.from_arrays(list(columns.values()), list(columns))
    pq.write_table(
        table, folder / PATCHES, use_dictionary=["cluster_name"], write_statistics=False, write_page_checksum=True
    )
    _write_maps(folder / MAPS, slide, labels)
    SlideRecord.of(slide).write(folder / RECORD)


def read_slide(folder: str | Path) -> Measured:
    """Read `slides/<name>` of a finished run, without the slide itself."""
    folder = Path(folder)
    record = SlideRecord.read(folder / RECORD)
    with reading(folder / MAPS):
        names = "0", "labels/tissue/0", "labels/excluded/0"
        picture, sections, excluded = (
            np.asarray(zarr.open_array(folder / MAPS / name, mode="r")[...]) for name in names
        )
    columns = read_columns(folder, ["y", "x", "section", "tissue", *record.facts.settings.columns])
    grid = record.facts.grid
    on_grid = all(
        ((columns[a] >= 0) & (columns[a] < n * grid.step)).all() for a, n in zip("yx", grid.shape, strict=True)
    )
    if len(columns["y"]) != record.patches or not on_grid or sections.shape != excluded.shape:
        raise PlaqueError(f"{folder} is damaged: its files do not describe the same patches.", "damaged")
    mask = TissueMask(
        Raster(sections, record.mask_scale),
        Raster(np.dstack(list(picture)), record.picture_scale),
        record.threshold,
        np.array(record.histogram),
        record.glass,
        excluded.view(bool),
        notes=record.mask_notes,
    )
    return Measured(record.facts, mask, columns)


def read_columns(folder: Path, names: list[str]) -> dict[str, np.ndarray]:
    with reading(folder / PATCHES), pq.ParquetFile(folder / PATCHES, page_checksum_verification=True) as file:
        table = file.read(names, use_threads=False)
        return {name: _numpy(table[name].combine_chunks()) for name in names}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Each library has errors of its own for a spoilt file."""
    try:
        yield
    except (OSError, ValueError, RuntimeError, LookupError, TypeError, SyntaxError, ArithmeticError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise PlaqueError(f"{path} is missing or damaged: {cause}; repeat the run's command.", "damaged") from error


def _arrow(values: np.ndarray) -> pa.Array:
    """From buffers, because `pa.array` loads pandas, which takes a tenth of the time of a whole slide."""
    flat = pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, [None, pa.py_buffer(values.ravel())])
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _numpy(column: pa.Array) -> np.ndarray:
    if pa.types.is_fixed_size_list(column.type):
        return column.flatten().to_numpy().reshape(-1, column.type.list_size)
    return column.to_numpy()


def _write_maps(path: Path, slide: Measured, labels: dict[str, Raster]) -> None:
    """OME-Zarr 0.4: the picture, with the maps as its labels."""
    size, picture = slide.facts.pixel_size_um, slide.mask.picture
    window = {"min": 0, "max": 255, "start": 0, "end": 255}
    channels = [{"color": colour, "active": True, "window": window} for colour in ("FF0000", "00FF00", "0000FF")]
    _write_image(
        path, Raster(np.moveaxis(picture.pixels, -1, 0), picture.scale), size, {"omero": {"channels": channels}}
    )
    zarr.create_group(path / "labels", zarr_format=2, attributes={"labels": list(labels)})
    for name, raster in labels.items():
        _write_image(path / "labels" / name, raster, size, {"image-label": {"version": "0.4"}})


def _write_image(path: Path, raster: Raster, pixel_um: float | None, more: dict[str, Any]) -> None:
    size, colour = pixel_um or 1, raster.pixels.ndim - 2
    axes = [{"name": name, "type": "space"} | ({"unit": "micrometer"} if pixel_um else {}) for name in "yx"]
    place = [
        {"type": "scale", "scale": [1.0] * colour + [scale * size for scale in raster.scale]},
        {"type": "translation", "translation": [0.0] * colour + [(scale - 1) / 2 * size for scale in raster.scale]},
    ]
    image = {
        "version": "0.4",
        "axes": [{"name": "c", "type": "channel"}] * colour + axes,
        "datasets": [{"path": "0", "coordinateTransformations": place}],
    }
    group = zarr.create_group(path, zarr_format=2, attributes={"multiscales": [image], **more})
    chunks = (3,) * colour + tuple(min(2048, side) for side in raster.pixels.shape[colour:])
    keys: Any = {"name": "v2", "separator": "/"}
    packing: Any = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1}
    group.create_array(
        "0",
        data=raster.pixels,
        chunks=chunks,
        chunk_key_encoding=keys,
        compressors=packing,
        config={"write_empty_chunks": True},
    )
