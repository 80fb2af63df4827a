"""What a classifier must not learn from, show or make up."""

import socket

import numpy as np
import pytest
import tifffile
import torch
from labelled import by_brightness, disc, oval, speckle, table_in, write_cases
from PIL import Image
from spoiling import python

from plaque_core import ultrasound
from plaque_core.learning import networks
from plaque_core.ultrasound import ImportSettings, TrainSettings, wall
from plaque_core.ultrasound.classify.framing import framed, unframed
from plaque_core.ultrasound.classify.samples import sample_of
from plaque_core.ultrasound.wall.figures import overlay

TINY = TrainSettings(model="test_resnet", weights="random", device="cpu", folds=3, augment=1)


def aucs(folder):
    scores = table_in(folder, "metrics.csv")
    return scores[(scores.statistic == "auc") & scores["class"].isna()].set_index("model").value


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Each patient's scan comes twice, once with a marker just outside the outline but inside its box."""
    folder, marker = tmp_path_factory.mktemp("marked"), disc(40, 48, 7)
    assert not (marker & oval()).any()
    cases = [
        {"image": np.where(marker & label, 255, speckle(n)), "roi": oval(), "patient": n, "label": label}
        for n in range(9)
        for label in (False, True)
    ]
    return write_cases(folder, cases)


@pytest.fixture(scope="module")
def blind(marked, tmp_path_factory):
    return ultrasound.train(marked, tmp_path_factory.mktemp("blind"), TINY.replace(region="outline")).folder


def test_a_marker_outside_the_outline_teaches_nothing(blind):
    assert aucs(blind).test_resnet == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("tell", ["Size of the region alone", "Frame size and pixel size alone"])
def test_a_size_or_scanner_that_tells_the_label_is_reported(tell, tmp_path):
    cases = [case | {"image": speckle(n), "pixel_size_mm": 0.05} for n, case in enumerate(by_brightness(12))]
    for number, case in enumerate(cases):
        side = 40 + 2 * (number // 2)
        if number % 2 and "Frame" in tell:
            case |= {"image": np.pad(case["image"], 10), "roi": np.pad(disc(60, 100, side), 10)}
        else:
            case |= {"roi": disc(60, 100, side - 20 * (number % 2))}

    found = aucs(
        ultrasound.train(write_cases(tmp_path, cases), tmp_path / "out", TrainSettings(model="knn-gsm", folds=3)).folder
    )

    assert found[tell] == 1 and found.filter(like="ize").drop(tell).item() < 0.7
    assert tell in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "name",
    [
        "vit_tiny_patch16_224",
        "deit_tiny_distilled_patch16_224",
        "swin_tiny_patch4_window7_224",
    ],
)
def test_a_transformers_map_peaks_on_a_blob_off_the_centre_of_a_wide_outline(name):
    """Untrained, with an output layer that looks for the difference that the blob makes. Half a cell is 5 pixels."""
    network, blob = networks.load_backbone(name, "random", "cpu"), disc(62, 160)
    scans = [ultrasound.scan_from_array(np.where(blob, level, 128).astype(np.uint8)) for level in (255, 128)]
    samples = [sample_of(scan, "outline", oval(), None, None, ultrasound.DEFAULT) for scan in scans]
    images = np.stack([framed(sample, network.design.size, True) for sample in samples])

    cams = networks.explain(network, images[:1], np.subtract(*networks.embed(network, images))[None])[1]

    assert disc(62, 160, 13 + 5)[samples[0].box].flat[
        unframed(cams[0, 0], samples[0], network.design.size, True).argmax()
    ]


def test_an_empty_map_is_zero_and_is_said_to_be(tmp_path):
    """The network's maps are never negative, so nothing can speak for a class whose weights are all negative."""
    network = networks.load_backbone("test_resnet", "random", "cpu")
    head = {"fc.weight": -torch.ones(2, network.width), "fc.bias": torch.tensor([0.0, 1])}
    torch.save(network.body.state_dict() | head, tmp_path / "a.pt")
    ultrasound.import_classifier(tmp_path / "a.pt", tmp_path, ImportSettings(model="test_resnet", classes=("a", "b")))
    Image.fromarray(speckle(0)).save(tmp_path / "scan.png")

    (status,) = ultrasound.predict(tmp_path / "model", tmp_path / "scan.png", tmp_path / "out").statuses

    with tifffile.TiffFile(tmp_path / "out/gradcam/scan.tif") as tiff:
        assert (tiff.asarray() == 0).all() and tiff.shaped_metadata[0]["class"] == "b"
    assert "speaks for b, so its Grad-CAM is empty" in status.message


def test_a_name_in_the_banner_is_in_no_picture_of_a_bare_scan(blind, tmp_path):
    screens = [np.pad(wall.draw_wall(0.8).grey, ((60, 20), (40, 40))) for _ in range(2)]
    screens[1][12:24, 50:300] = 255 * (np.random.default_rng(0).random((12, 250)) < 0.4)
    cases = write_cases(tmp_path, [{"image": screen} for screen in screens])

    out = ultrasound.predict(blind, cases, tmp_path / "out").folder

    assert len({file.read_bytes() for file in out.glob("overlays/*.png")}) == 1
    assert len({overlay(wall.find_artery(ultrasound.scan_from_array(each))).tobytes() for each in screens}) == 1


def test_offline_with_an_empty_cache_a_saved_model_predicts_and_training_is_refused_at_once(blind, marked, tmp_path):
    code = f"""
import contextlib, sys, time
from plaque_core.cli.app import run
assert run(["ultrasound", "predict", {str(blind)!r}, {str(marked)!r}, "--out", "said", "--no-gradcam"]) == 0
for model in ("resnet18", "timm/resnet34.a1_in1k"):
    start = time.monotonic()
    with contextlib.redirect_stderr(sys.stdout):
        assert run(["ultrasound", "train", {str(marked)!r}, "--out", "trained", "--model", model]) == 1
    assert time.monotonic() - start < 20, "the hub's client waits 23 s for each file"
"""
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))  # and never listens
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{dead.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path / "cache")}
        said = python(code, tmp_path, no_proxy="*", **hub)

    assert said.count("could not be downloaded") == 2 and not (tmp_path / "trained/model").exists()
    expected = ultrasound.load_classifier(blind).predict(speckle(0), oval()).probabilities
    assert table_in(tmp_path / "said").p_True[0] == pytest.approx(expected["True"], abs=1e-6)
