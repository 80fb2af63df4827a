"""Saved classifiers, walls and settings, spoilt at random: each works cleanly or is refused in a sentence."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from labelled import by_brightness, oval, speckle, write_cases
from spoiling import fuzz

from plaque_core import ultrasound
from plaque_core.ultrasound import TrainSettings, UltrasoundSettings, wall
from plaque_core.ultrasound.clinical import Clinical
from plaque_core.ultrasound.wall.corrections import Tracing
from plaque_core.ultrasound.wall.reference import index_references, score

TRACING = "plaque-outlines/a/scan.jpg.wall.json"


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "stored/format-1.tar.xz", tmp_path)
    return tmp_path


def predict(folder):
    classifier = ultrasound.load_classifier(folder, "cpu")
    chances = classifier.predict(speckle(0), oval()).probabilities
    assert classifier.card.summary and sum(chances.values()) == pytest.approx(1)


def test_a_classifiers_card(tmp_path):
    settings = TrainSettings(model="svm", folds=2, features=["glds"], positive="dark")
    model = ultrasound.train(write_cases(tmp_path, by_brightness(8)), tmp_path / "out", settings).folder / "model"

    fuzz(model / "model.json", lambda: predict(model), 80)


def test_a_networks_design(stored):
    from safetensors import safe_open
    from safetensors.numpy import load_file, save_file

    network, design = stored / "cnn5/network.safetensors", stored / "design.json"
    tensors = load_file(network)
    with safe_open(network, "np") as file:
        design.write_text(file.metadata()["design"])

    def use():
        save_file(tensors, network, {"design": design.read_text("utf-8", "replace")})
        predict(network.parent)

    fuzz(design, use, 15)


def test_a_saved_wall(stored):
    scan = ultrasound.open_scan(stored / "scan.jpg")

    fuzz(stored / TRACING, lambda: Tracing.read(stored / TRACING).artery(scan).values, 150)


def test_a_readers_lines(stored):
    artery = Tracing.read(stored / TRACING).artery(ultrasound.open_scan(stored / "scan.jpg"))
    for name, rows in (("LI", artery.wall.li), ("MA", artery.wall.ma)):
        np.savetxt(stored / f"a-{name}.txt", artery.wall.points(rows)[::40], "%.1f")
    files = index_references([stored])["a"]

    fuzz(stored / "a-LI.txt", lambda: score(artery, files), 100)


@pytest.mark.parametrize("kind", [UltrasoundSettings, wall.WallRunSettings, TrainSettings])
def test_settings(tmp_path, kind):
    (path := tmp_path / "settings.toml").write_text(kind(pixel_size=0.1, frame=1, reader="a").to_toml())

    fuzz(path, lambda: kind.load(path).to_toml(), 100)


def test_a_clinical_spreadsheet(tmp_path):
    (path := tmp_path / "clinical.csv").write_text("Patient ID,Side,Label\n007,L,yes\n007,R,no\n12,left,no")

    fuzz(path, lambda: Clinical(path).row_of("007", "left"), 100)
