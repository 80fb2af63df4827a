"""Slides as other programs write them, where that differs from the plain case. The truth is planted."""

import pickle
import shutil
import struct
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import imagecodecs
import numpy as np
import openslide
import pydicom
import pytest
import tifffile
import vendor_files as build
import zarr

from plaque_core.errors import PlaqueError
from plaque_core.histology import DEFAULT, measure, open_slide, slide_from_array
from plaque_core.histology.slides.slide import DamagedTile
from plaque_core.histology.slides.tiff_tiles import TiffTiles
from plaque_core.histology.slides.windows import Box, read_window

RGB = build.section(256, 384)
PLANES = np.moveaxis(RGB, 2, 0)
TO_YCBCR = np.array([[0.299, -0.168736, 0.5], [0.587, -0.331264, -0.418688], [0.114, 0.5, -0.081312]])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "slide.tif"


def error(path, level=0, truth=RGB):
    """The mean distance from the planted pixels."""
    stored = open_slide(path).levels[level]
    window = read_window(stored, Box(0, 0, *stored.shape))
    assert not window.damaged and (window.pixels[..., 3] == 255).all()
    return np.abs(window.pixels[..., :3] - truth.astype(int)).mean()


def codestreams(image, mct):
    encode = partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True, mct=mct)
    return [encode(tile.squeeze()) for tile in build.tiles(np.atleast_3d(image))]


# Colour


@pytest.mark.parametrize(
    ("axes", "mct", "ome"),
    [("YXS", True, True), ("YXS", False, True), ("YXS", True, False), ("SYX", False, True), ("CYX", False, True)],
)
def test_bio_formats_stores_rgb_under_aperios_code_for_ycbcr(path, axes, mct, ome):
    images = [RGB] if axes == "YXS" else PLANES
    segments = [stream for image in images for stream in codestreams(image, mct)]
    options = {"photometric": "minisblack" if "C" in axes else "rgb", "metadata": {"axes": axes} if ome else None}
    with tifffile.TiffWriter(path, ome=ome) as tiff:
        build.write_segments(tiff, np.squeeze(images).shape, segments, compression=33003, **options)

    assert error(path) == 0


@pytest.mark.parametrize("code", [33003, 33005])
def test_aperios_codes_overrule_the_colour_tags(path, code):
    stored = RGB if code == 33005 else np.rint(RGB @ TO_YCBCR + [0, 128, 128]).astype(np.uint8)
    with tifffile.TiffWriter(path) as tiff:
        options = {"description": "Aperio Image", "photometric": "ycbcr", "subsampling": (1, 1)}
        build.write_segments(tiff, RGB.shape, codestreams(stored, code == 33005), compression=code, **options)
    build.retag(path, YCbCrSubSampling=(2, 2))

    assert error(path, truth=np.array(openslide.OpenSlide(path).get_thumbnail((384, 256)))) < 0.5
    assert error(path) < 0.5


def test_separate_jpeg_planes_of_an_ome_tiff_are_rgb_whatever_their_tag(path):
    segments = [imagecodecs.jpeg8_encode(tile, 95) for plane in PLANES for tile in build.tiles(plane[..., None])]
    with tifffile.TiffWriter(path, ome=True) as tiff:
        build.write_segments(tiff, PLANES.shape, segments, compression="jpeg", metadata={"axes": "SYX"})
    build.retag(path, PhotometricInterpretation=6)

    assert error(path) < 2.5


def test_subsampled_jpeg_is_ycbcr_though_the_file_calls_it_rgb(path, tmp_path):
    encode = partial(build.jpeg, subsampling=(2, 2))
    build.dicom(tmp_path / "a", RGB, encode, PhotometricInterpretation="RGB")
    tables, streams = zip(*(build.split_jpeg(encode(tile)) for tile in build.tiles(RGB)), strict=True)
    with tifffile.TiffWriter(path) as tiff:
        build.write_segments(tiff, RGB.shape, streams, compression="jpeg", jpegtables=tables[0])
    build.retag(path, PhotometricInterpretation=2)

    assert error(tmp_path / "a") < 2.5
    assert error(path) < 2.5


def test_the_palettes_of_separate_channels_are_only_for_display(path):
    red = np.arange(256, dtype=np.uint16) * np.array([[257], [0], [0]], np.uint16)
    tifffile.imwrite(path, PLANES, ome=True, photometric="palette", colormap=red, metadata={"axes": "CYX"})

    assert error(path) == 0


def test_a_fourth_sample_of_no_stated_meaning_is_not_opacity(path):
    tifffile.imwrite(path, np.dstack([RGB, RGB[..., 0] * 0]), photometric="rgb", extrasamples=["unspecified"])

    assert error(path) == 0


def test_ycbcr_of_video_range_is_not_read_as_full_range(path):
    tifffile.imwrite(path, np.rint(RGB @ TO_YCBCR + [0, 128, 128]).astype(np.uint8), photometric="ycbcr")
    assert error(path) < 0.5

    build.retag(path, ReferenceBlackWhite=(16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1))
    with pytest.raises(PlaqueError, match="reduced range"):
        open_slide(path)


def write_zarr(path, image, axes, unit="micrometer", scale=0.5, **more):
    """`axes` gives each axis's type by its name."""
    named = [{"name": name, "type": kind} | ({"unit": unit} if kind == "space" else {}) for name, kind in axes.items()]
    place = [{"type": "scale", "scale": [scale if kind == "space" else 1 for kind in axes.values()]}]
    about = {"version": "0.4", "axes": named, "datasets": [{"path": "0", "coordinateTransformations": place}]}
    group = zarr.create_group(path, zarr_format=2, attributes={"multiscales": [about], **more})
    group.create_array("0", data=image)
    return path


def test_unnamed_channels_are_put_in_order_by_their_colours(tmp_path):
    colours = ["0000FF", "FF0000", "00FF00"]
    stored, about = PLANES[[2, 0, 1]], {"axes": "CYX"}
    packed = [int.from_bytes(bytes.fromhex(colour + "FF"), signed=True) for colour in colours]
    tables = [np.outer(np.eye(3, dtype=np.uint8)[c], np.arange(256, dtype=np.uint8)) for c in (2, 0, 1)]
    options = {"ome": True, "photometric": "minisblack", "metadata": about | {"Channel": {"Color": packed}}}
    tifffile.imwrite(tmp_path / "ome.tif", stored, **options)
    tifffile.imwrite(tmp_path / "imagej.tif", stored, imagej=True, metadata=about | {"LUTs": tables})
    omero = {"channels": [{"color": colour} for colour in colours]}
    write_zarr(tmp_path / "a.zarr", stored, {"c": "channel", "y": "space", "x": "space"}, omero=omero)

    assert [error(tmp_path / name) for name in ("ome.tif", "imagej.tif", "a.zarr")] == [0, 0, 0]


# Axes, sizes and levels


@pytest.mark.parametrize("names", ["s y x", "channel Y X", "rgb row column"])
def test_a_zarr_axis_is_known_by_its_type(tmp_path, names):
    axes = dict(zip(names.split(), ("channel", "space", "space"), strict=True))

    assert error(write_zarr(tmp_path / "a.zarr", PLANES, axes)) == 0


def test_a_zarr_stack_is_not_taken_for_colours(tmp_path):
    with pytest.raises(PlaqueError, match="stack of 3"):
        open_slide(write_zarr(tmp_path / "a.zarr", PLANES, dict.fromkeys("syx", "space")))


@pytest.mark.parametrize(("unit", "scale"), [("angstrom", 5000), ("picometer", 5e5), ("inch", 0.5 / 25_400)])
def test_rarer_units_give_a_pixel_size(tmp_path, unit, scale):
    path = write_zarr(tmp_path / "a.zarr", PLANES[0], dict.fromkeys("yx", "space"), unit, scale)

    assert open_slide(path).pixel_size_um == pytest.approx(0.5)


def test_an_aperio_thumbnail_does_not_have_the_pixel_size_of_its_scan(path):
    build.svs(path, RGB)
    thumbnail = open_slide(path, DEFAULT.replace(series=1))

    assert (thumbnail.shape, thumbnail.pixel_size_um) == ((32, 48), None)


@pytest.mark.parametrize("description", [None, "Aperio Image"])
@pytest.mark.parametrize("shapes", [[(128, 192), (32, 48)], [(127, 191), (64, 96)]], ids=["uneven", "rounded"])
def test_every_reduced_tiled_page_is_a_level_as_in_openslide(path, description, shapes):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(RGB, description=description, **build.TILED)
        tiff.write(RGB[::8, ::9], description=description, metadata=None)
        for rows, columns in shapes:
            tiff.write(RGB[:rows, :columns], subfiletype=1, description=description, **build.TILED)
        tiff.write(RGB[:200, :200], subfiletype=1, description=description, metadata=None)  # a label

    found = [level.shape for level in open_slide(path).levels]

    assert found == [RGB.shape[:2], *shapes] == [size[::-1] for size in openslide.OpenSlide(path).level_dimensions]


def test_an_argos_slide_starts_where_its_first_tiles_do(path):
    about = "<Argos.Scan.Metadata><MinZ>0</MinZ><MaxZ>0</MaxZ></Argos.Scan.Metadata>"
    segments = [b""] * 4 + [build.jpeg(tile) for tile in build.tiles(RGB)[4:]]
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        options = {"extratags": [(65000, "s", 0, about)], "subsampling": (1, 1)}
        build.write_segments(tiff, RGB.shape, segments, compression="jpeg", **options, **build.PER_CM)

    slide = open_slide(path)

    assert (slide.origin, slide.pixel_size_um) == ((128, 128), build.PIXEL_UM)


def test_an_ndpi_level_may_be_a_pixel_smaller_than_its_tags_say(tmp_path):
    build.ndpi(path := tmp_path / "a.ndpi", build.section(256, 512))
    with tifffile.TiffFile(path) as tiff:
        tags, stored = tiff.pages[1].tags, tiff.pages[1].asarray()[:-1, :-1]
    data = bytearray(path.read_bytes())
    struct.pack_into("<H", data, tags[65426].offset, 65425)  # without restart markers, it is one piece
    struct.pack_into(">2H", data, data.index(b"\xff\xc0", tags[273].value[0]) + 5, *stored.shape[:2])
    path.write_bytes(data)

    assert error(path, 1, stored) == 0
    assert open_slide(path).levels[1].downsample == (4, 4)


def test_an_scn_with_focal_planes_is_refused(path):
    build.scn(path, RGB)
    first = '<dimension sizeX="384" sizeY="256" ifd="1"/>'
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace(first, first + first.replace("/>", ' z="1"/>')))

    with pytest.raises(PlaqueError, match="stack of 2"):
        open_slide(path)


def test_a_dicom_level_that_is_padded_to_whole_tiles_keeps_its_stated_factor(tmp_path):
    build.dicom(tmp_path / "a", RGB)
    file = pydicom.dcmread(tmp_path / "a/4.dcm")
    file.TotalPixelMatrixRows = file.TotalPixelMatrixColumns = build.TILE
    file.save_as(tmp_path / "a/4.dcm")

    assert open_slide(tmp_path / "a").levels[1].downsample == (4, 4)
    assert error(tmp_path / "a", 1, build.shrunk(RGB, 4)) < 2.5


def test_a_second_area_in_a_dicom_series_is_not_a_level_of_the_first(tmp_path):
    series = pydicom.uid.generate_uid()
    build.dicom(tmp_path / "a", RGB, SeriesInstanceUID=series)
    build.dicom(tmp_path / "b", RGB[:128, :300], SeriesInstanceUID=series)

    (tmp_path / "b/4.dcm").rename(tmp_path / "a/b4.dcm")
    assert [level.shape for level in open_slide(tmp_path / "a").levels] == [(256, 384), (64, 96)]
    (tmp_path / "b/1.dcm").rename(tmp_path / "a/b1.dcm")
    with pytest.raises(PlaqueError, match=r"different areas, 1\.dcm and b1\.dcm"):
        open_slide(tmp_path / "a")


def test_a_scheduler_unpacks_a_level_without_its_file_and_a_worker_names_what_it_lacks(path):
    tifffile.imwrite(path, RGB)
    sent = pickle.dumps(open_slide(path).levels[0])
    path.rename(path.with_name("moved.tif"))

    level = pickle.loads(pickle.dumps(pickle.loads(sent)))

    assert level.shape == RGB.shape[:2]
    with pytest.raises(PlaqueError, match=r"slide\.tif does not exist"):
        level.read_tile(0, 0)


@pytest.mark.parametrize("disk", ["roomy", "nearly full", "filling up", "absent"])
def test_lzw_strips_are_decoded_once_where_there_is_room_and_give_the_same_features_anywhere(path, monkeypatch, disk):
    if disk == "filling up" and not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    image, decoded, decode = np.tile(RGB, (8, 6, 1)), [], TiffTiles._samples
    tifffile.imwrite(path, image, compression="lzw", rowsperstrip=64)
    monkeypatch.setattr(TiffTiles, "_samples", lambda self, index: decoded.append(index) or decode(self, index))
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10 ** (8 if "full" in disk else 12)))
        patch.setattr(tempfile, "tempdir", str(path.parent / ("none" if disk == "absent" else "")))
        if disk == "filling up":
            patch.setattr(tempfile, "TemporaryFile", partial(open, "/dev/full", "r+b"))
        slide = open_slide(path)

    found, expected = measure(slide), measure(slide_from_array(image))

    assert (sorted(decoded) == list(range(32))) == (disk == "roomy")
    assert np.array_equal(found.columns["contrast"], expected.columns["contrast"])


@pytest.mark.parametrize("gap", [0, 1])
def test_no_level_of_an_svs_is_used_from_where_its_encoder_dropped_a_tile(path, gap):
    """In an overview, the missing tile would pass for unscanned glass, and its tissue would be lost unsaid."""
    build.svs(path, RGB)
    assert len(open_slide(path).levels) == 2
    with tifffile.TiffFile(path, mode="r+") as tiff:
        page = [page for page in tiff.pages if page.is_tiled][gap]
        page.tags["TileByteCounts"].overwrite((0, *page.databytecounts[1:]))

    (level,) = open_slide(path).levels
    assert level.shape == RGB.shape[:2]
    with nullcontext() if gap else pytest.raises(DamagedTile):
        level.read_tile(0, 0)
