"""Scans and outlines past a stated limit, and surroundings that are not the developer's."""

import json
import sys
import zipfile

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from scanning import RAMP, box, command, compressed, dicom, picture, results
from spoiling import python

from plaque_core.errors import PlaqueError
from plaque_core.ultrasound import TrainSettings, measure_plaque, scan_from_array, train, wall
from plaque_core.ultrasound.outlines.masks import mask_area

MASK = box(RAMP, 10, 20, 30, 50)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_past_each_limit_the_refusal_is_clear_within_a_gigabyte_and_ten_seconds(tmp_path):
    dicom(tmp_path / "scan-frames.dcm", RAMP, NumberOfFrames=2**30)
    dicom(tmp_path / "scan-pixels.dcm", RAMP, Rows=60_000, Columns=60_000)
    Image.new("1", (6000, 6000)).save(tmp_path / "scan-pixels.png")
    stream = imagecodecs.jpeg8_encode(RAMP, lossless=True).replace(b"\x00\x40\x00\x80", b"\xea\x60\xea\x60", 1)
    compressed(tmp_path / "scan-stream.dcm", RAMP, "MONOCHROME2", uid.JPEGLosslessSV1, stream)
    (tmp_path / "points.txt").write_text("1,2\n" * 4_000_000)
    (tmp_path / "points.json").write_text(json.dumps({"shapes": [{"label": "a", "points": [[1, 2]] * 100_001}]}))
    (tmp_path / "shapes.json").write_text(json.dumps({"shapes": [{}] * 1001}))
    (tmp_path / "shapes.csv").write_text("name,x,y\n" + "a,1,2\nb,1,2\n" * 40_000)
    (tmp_path / "bytes.roi").write_bytes(bytes(21 * 2**20))
    with zipfile.ZipFile(tmp_path / "packed.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.roi", bytes(17 * 2**20))
    code = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from plaque_core.errors import PlaqueError
from plaque_core.ultrasound import open_scan, read_mask
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(os.times()[:2])) + 10,) * 2)
for name in sorted(os.listdir()):
    try:
        open_scan(name) if name.startswith("scan") else read_mask(name, (64, 128))
    except PlaqueError as error:
        print(error)
"""
    causes = ["20 MB", "16 MB", *["100,000 points"] * 2, "limit is 100,000", *["25 megapixels"] * 2, "shape"]

    said = python(code, tmp_path).splitlines()

    for line, file, cause in zip(said, sorted(tmp_path.iterdir()), causes + ["1,000 outlines"] * 2, strict=True):
        assert file.name in line and cause in line


def test_ids_stay_text_and_namesakes_stay_apart_in_any_script_without_torch(tmp_path):
    folder, patients = tmp_path / "Étude 斑块 [1] #2", ["007", "7", "NA", "1e3"]
    images = [f"{patient}/срез.png" for patient in patients]
    picture(folder / "маска #1.png", MASK)
    for level, image in enumerate(images, 50):
        picture(folder / image, np.uint8(level * MASK))
    lines = [f"{image}, {patient} ,маска #1.png" for image, patient in zip(images, patients, strict=True)]
    (folder / "fälle.csv").write_text("\n".join(["image,patient,roi", *lines, lines[0]]), "utf-8")
    code = """
import sys
from plaque_core.cli.app import run
print(run(["ultrasound", "measure", "fälle.csv", "--out", "結果", "--features", "glds"]), "torch" in sys.modules)
"""

    assert python(code, folder).splitlines()[-1] == "0 False"
    rows = (folder / "結果/measurements.csv").read_text("utf-8").splitlines()[1:]
    assert [row.split(",")[:2] for row in rows] == [[*pair] for pair in zip(images, patients, strict=True)]
    assert results(folder / "結果").gsm.tolist() == [50, 51, 52, 53]
    assert len(list((folder / "結果/outlines").glob("*.json"))) == 4


def test_measuring_writes_nothing_beside_the_scans_so_they_may_be_read_only(tmp_path):
    folder, roi = picture(tmp_path / "archive/a.png", RAMP).parent, picture(tmp_path / "mask.png", MASK)
    folder.chmod(0o555)

    assert command("measure", folder, "--roi", roi, "--out", tmp_path / "out", "--features", "glds") == 0
    assert [file.name for file in folder.iterdir()] == ["a.png"]
    assert results(tmp_path / "out").gsm[0] == np.median(RAMP[MASK])


def spots(count):
    """Squares of 4 pixels, in rows of 250."""
    return np.kron(np.arange(250 * 60).reshape(60, 250) < count, np.pad(np.ones((4, 4), bool), 2))


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda _: measure_plaque(np.zeros((2001, 2000), np.uint8), np.ones((2001, 2000), bool)), "4 megapixels"),
        (lambda _: measure_plaque(scan_from_array(RAMP, 2), box(RAMP, 0, 0, 51, 50)), "4 megapixels when resampled"),
        (lambda _: measure_plaque(np.uint8(spots(0)), spots(101), spots(9000) ^ spots(8999)), "101 separate parts"),
        (lambda _: mask_area(spots(12_600)), "over 50,000 runs"),
        (lambda path: wall.measure_loop(dicom(path / "a.dcm", np.zeros((2001, 16, 16), np.uint8))), "limit is 2,000"),
    ],
    ids=["box", "resampled", "parts", "runs", "loop"],
)
def test_just_past_the_limits_of_a_plaque_and_a_loop(tmp_path, attempt, cause):
    with pytest.raises(PlaqueError, match=cause):
        attempt(tmp_path)


@pytest.mark.parametrize(("cases", "labels", "cause"), [(20_001, 2, "up to 20,000"), (21, 21, "2 to 20")])
def test_just_past_the_limits_of_a_training_set(tmp_path, cases, labels, cause):
    for number in range(labels):
        picture(tmp_path / f"{number}.png", RAMP + np.uint8(number))
    (tmp_path / "t.csv").write_text("image,label\n" + "".join(f"{n}.png,{n % labels}\n" for n in range(cases)))

    with pytest.raises(PlaqueError, match=cause):
        train(tmp_path / "t.csv", tmp_path / "out", TrainSettings(model="knn-gsm"))
