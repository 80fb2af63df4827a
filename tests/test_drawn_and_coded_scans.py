"""JPEG in DICOM, and outlines from QuPath and ImageJ, where a plain reading would give a wrong number."""

import json
import zipfile

import imagecodecs
import numpy as np
import pytest
import shapely
from pydicom import encaps, uid
from roifile import ROI_TYPE, ImagejRoi
from scanning import RAMP, box, compressed, dicom

from plaque_core import jpeg
from plaque_core.errors import PlaqueError
from plaque_core.outlines import rasterise, read_outlines
from plaque_core.ultrasound import DEFAULT, find_cases, open_scan, read_mask
from plaque_core.ultrasound.marks import open_case

RGB = np.dstack([RAMP, RAMP // 2, 255 - RAMP])
JFIF = b"\xff\xe0\x00\x10JFIF\0\1\1\0\0\1\0\1\0\0"


def marked(stream, marker):
    """The stream with this as its only word on colour. Its components are numbered from 1."""
    stream = bytearray(stream[:2] + marker + stream[4 + int.from_bytes(stream[4:6]) :])
    frame, scan = (
        min(at for code in (0xC0, 0xC3) if (at := stream.find(bytes([255, code]))) > 0),
        stream.find(jpeg.SCAN),
    )
    stream[frame + 10 : frame + 19 : 3] = stream[scan + 5 : scan + 11 : 2] = b"\1\2\3"
    return bytes(stream)


@pytest.mark.parametrize(
    ("stored", "subsampling", "marker", "header"),
    [
        ("YCBCR", "422", jpeg.AS_YCBCR, "YBR_FULL_422"),
        ("YCBCR", "444", JFIF + jpeg.AS_YCBCR, "RGB"),
        ("YCBCR", "444", JFIF, "RGB"),
        ("YCBCR", "444", b"", "YBR_FULL"),
        ("YCBCR", "420", b"", "RGB"),
        ("RGB", "444", jpeg.AS_RGB, "YBR_FULL_422"),
        ("RGB", "444", b"", "RGB"),
    ],
    ids=range(7),
)
def test_a_jpeg_frame_is_converted_to_rgb_exactly_once(tmp_path, stored, subsampling, marker, header):
    stream = imagecodecs.jpeg8_encode(RGB, 98, colorspace="RGB", outcolorspace=stored, subsampling=subsampling)
    path = compressed(tmp_path / "a.dcm", RGB, header, uid.JPEGBaseline8Bit, marked(stream, marker) + bytes(200))

    assert np.abs(open_scan(path).rgb - RGB.astype(int)).mean() < 1


def test_a_jfif_marker_does_not_make_lossless_rgb_ycbcr(tmp_path):
    stream = marked(imagecodecs.jpeg8_encode(RGB, lossless=True), JFIF)

    assert np.array_equal(open_scan(compressed(tmp_path / "a.dcm", RGB, "RGB", uid.JPEGLosslessSV1, stream)).rgb, RGB)


def test_twelve_bit_jpeg_is_read(tmp_path):
    deep = RAMP.astype(np.uint16) * 16 + 8
    stream = imagecodecs.jpeg8_encode(deep, 100, bitspersample=12)

    scan = open_scan(compressed(tmp_path / "a.dcm", deep, "MONOCHROME2", uid.JPEGExtended12Bit, stream, 12))

    assert np.array_equal(scan.grey, RAMP)


@pytest.mark.parametrize(("fragments", "table"), [(1, "basic"), (3, "basic"), (1, None), (3, None), (1, "extended")])
def test_each_frame_of_a_jpeg_loop_is_found(tmp_path, fragments, table):
    frames = np.stack([RAMP, RAMP // 2, RAMP // 3])
    data, streams = dicom(None, frames), [bytes(imagecodecs.jpeg8_encode(frame, lossless=True)) for frame in frames]
    data.PixelData = encaps.encapsulate(streams, fragments, has_bot=table == "basic")
    if table == "extended":
        data.PixelData, data.ExtendedOffsetTable, data.ExtendedOffsetTableLengths = encaps.encapsulate_extended(streams)
    data["PixelData"].VR, data.file_meta.TransferSyntaxUID = "OB", uid.JPEGLosslessSV1
    data.save_as(tmp_path / "a.dcm", enforce_file_format=True)

    assert np.array_equal([open_scan(tmp_path / "a.dcm", frame).grey for frame in range(3)], frames)


@pytest.mark.parametrize("colours", ["YBR_PARTIAL_422", "HSV", "YBR_ICT"])
def test_a_colour_model_that_nothing_converts_is_not_taken_for_rgb(tmp_path, colours):
    data = dicom(None, RGB, "RGB")
    data.PhotometricInterpretation = colours
    data.save_as(tmp_path / "a.dcm", enforce_file_format=True)

    with pytest.raises(PlaqueError, match=colours):
        open_scan(tmp_path / "a.dcm")


def test_bits_at_the_high_end_are_not_masked_away(tmp_path):
    path = dicom(tmp_path / "a.dcm", RAMP.astype(np.uint16) << 8, bits=16, BitsStored=12, HighBit=15)

    with pytest.raises(PlaqueError, match="high end"):
        open_scan(path)


def test_a_long_palette_of_single_bytes_does_not_wrap_round(tmp_path):
    table, tags = (np.arange(1024) // 4).astype(np.uint8).tobytes(), {}
    for colour in ("Red", "Green", "Blue"):
        name = f"{colour}PaletteColorLookupTable"
        tags |= {f"{name}Descriptor": [1024, 0, 8], f"{name}Data": table}

    path = dicom(tmp_path / "a.dcm", RAMP.astype(np.uint16) * 4, "PALETTE COLOR", 16, **tags)

    assert np.array_equal(open_scan(path).grey, RAMP)


def feature(left, plane=None, **about):
    geometry = shapely.box(left, 10, left + 20, 40).__geo_interface__ | ({"plane": plane} if plane else {})
    return {"type": "Feature", "geometry": geometry, "properties": about}


def test_qupaths_objects_may_hold_others(tmp_path):
    inner = [feature(30, name="core"), feature(60, objectType="cell"), feature(60, type="detection")]
    root = feature(0, objectType="root", childObjects=[feature(0, name="plaque", childObjects=inner)])
    (tmp_path / "a.geojson").write_text(json.dumps(root | {"geometry": None}))

    assert [outline.name for outline in read_outlines(tmp_path / "a.geojson")] == ["plaque", "core"]


@pytest.fixture
def opened(tmp_path):
    """Gives the frame and the plaque that an outline file chooses on a loop."""
    loop = dicom(tmp_path / "loop.dcm", np.stack([RAMP] * 4))

    def open_with(roi, frame=None):
        found = open_case(find_cases(loop, DEFAULT.replace(roi=roi, frame=frame))[0])
        return found.scan.frame, rasterise(found.marks.areas("plaque"), RAMP.shape, (1, 1))

    return open_with


@pytest.mark.parametrize("axis", "zt")
def test_a_qupath_outline_counts_on_its_own_frame(tmp_path, opened, axis):
    path, later = tmp_path / "a.geojson", feature(50, {"c": -1, "z": 0, "t": 0} | {axis: 2}, classification="plaque")
    path.write_text(json.dumps([later]))
    assert opened(path)[0] == 2

    path.write_text(json.dumps([feature(10, classification="plaque"), later]))
    assert np.array_equal(opened(path, 0)[1], box(RAMP, 10, 10, 30, 20))
    assert np.array_equal(opened(path, 2)[1], box(RAMP, 10, 50, 30, 20))
    for frame in (None, 1):
        with pytest.raises(PlaqueError, match=r"drawn on frame \[0, 2\]"):
            opened(path, frame)


@pytest.mark.parametrize(("name", "frame"), [("0003-0025-0045", 2), ("0003-0025", 0)])
def test_imagej_reads_the_slice_from_a_name_that_it_gave(tmp_path, opened, name, frame):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr(f"{name}.roi", ImagejRoi.frompoints([[20, 10], [70, 10], [70, 40]]).tobytes())

    assert opened(tmp_path / "set.zip")[0] == frame


@pytest.mark.parametrize("arc", [0, 20, 50, 500])
def test_imagejs_round_corners_are_cut_to_each_side_separately(tmp_path, arc):
    ImagejRoi(roitype=ROI_TYPE.RECT, right=800, bottom=300, rounded_rect_arc_size=10 * arc).tofile(tmp_path / "a.roi")
    corners = (1 - np.pi / 4) * min(10 * arc, 800) * min(10 * arc, 300)

    assert read_mask(tmp_path / "a.roi", (400, 900)).sum() == pytest.approx(800 * 300 - corners, rel=1e-3)


@pytest.mark.parametrize("curve", [[2, 150, 600, 300, 0], [3, 100, 400, 200, 400, 300, 0]])
def test_a_composite_may_have_curves(tmp_path, curve):
    """Both are the parabola that fills two thirds of a square, with a hole cut in it."""
    path = np.array([0, 0, 0, *curve, 4, 0, 100, 10, 1, 200, 10, 1, 200, 60, 1, 100, 60, 4], np.float32)
    ImagejRoi(roitype=ROI_TYPE.RECT, shape_roi_size=len(path), multi_coordinates=path).tofile(tmp_path / "a.roi")

    assert read_mask(tmp_path / "a.roi", (400, 400)).sum() == pytest.approx(2 / 3 * 300**2 - 5000, rel=0.006)
