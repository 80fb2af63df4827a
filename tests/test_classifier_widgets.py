"""The training and classifier widgets, driven as a person would."""

import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from labelled import by_brightness, oval, speckle, table_in, write_cases

from plaque_core import ultrasound

TRAIN, CLASSIFY = "Ultrasound training", "Ultrasound classifier"


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return write_cases(tmp_path_factory.mktemp("cases"), by_brightness(12))


@pytest.fixture(scope="module")
def model(cases, tmp_path_factory):
    settings = ultrasound.TrainSettings(model="test_resnet", weights="random", folds=2, augment=1)
    return ultrasound.train(cases, tmp_path_factory.mktemp("model"), settings).folder / "model"


def with_model(window, path):
    (widget := window.widget(CLASSIFY)).add_model(path)
    window.settle()
    return widget


def test_training_shows_live_curves_stops_and_hands_its_model_on(window, cases, model, tmp_path):
    widget = window.widget(TRAIN)
    assert (widget.settings, widget.comparison) == (ultrasound.TrainSettings(), ultrasound.CompareSettings())
    widget.cases.value, widget.folder.value, widget.form["folds"][0].value = cases, tmp_path, 2
    widget.model.setCurrentText("cnn5")
    widget.rare["epochs"].value = widget.rare["patience"].value = 1000
    widget.run_button.click()
    window.qtbot.waitUntil(lambda: widget.losses.figure is not None, timeout=60_000)
    assert widget.runner.busy
    widget.runner.stop_button.click()
    window.qtbot.wait(1000)
    assert not (tmp_path / "model").exists()

    widget.rare["epochs"].value, widget.folder.value = 2, tmp_path / "second"
    window.press(TRAIN)
    classify = with_model(window, model)
    window.viewer.add_image(speckle(40, 50), scale=(0.1, 0.2), translate=(3, 5))
    window.viewer.add_labels(oval().astype(np.uint8))
    window.press(TRAIN, "use")
    window.press(CLASSIFY)
    window.press(CLASSIFY, "maps")
    layers = classify.heat.layers

    assert widget.table.item(0, 0).text() == "AUC"
    assert list(classify.results) == ["1 test_resnet", "2 cnn5"]
    assert layers["heat 0"].translate.tolist() == [3, 5]
    assert layers["heat 1"].translate.tolist() == layers["scan 1"].translate.tolist() == pytest.approx([3, 5 + 41.2])
    assert layers["sheet"].extent.world[1, 1] < 5
    assert not window.errors


def test_a_drawn_outline_gives_the_librarys_result_until_it_changes(window, model):
    scan, mask = speckle(40, 110), np.zeros(oval().shape, bool)
    mask[30:90, 50:180] = True
    expected, widget = ultrasound.load_classifier(model).predict(scan, mask), with_model(window, model)
    window.viewer.add_image(scan, scale=(2, 2))
    shapes = window.viewer.add_shapes([[[59, 99], [179, 359]]], shape_type="rectangle")
    window.press(CLASSIFY)
    heat = widget.heat.layers["heat 0"]

    assert widget.table.item(0, 2).text() == f"{expected.probabilities['bright']:.3f}"
    assert heat.data == pytest.approx(expected.gradcam(), abs=1e-4)
    widget.explained.value = "dark"
    assert heat.data == pytest.approx(expected.gradcam("dark"), abs=1e-4)
    shapes.data = [shapes.data[0] + 5]
    assert not (heat.visible or heat.data.any() or widget.results)


def test_an_undone_stroke_takes_the_result_away_and_a_redraw_does_not(window, model):
    widget = with_model(window, model)
    window.viewer.add_image(speckle(40, 110))
    labels = window.viewer.add_labels(oval().astype(np.uint8))
    labels.paint((20, 20), 1)
    window.press(CLASSIFY)

    labels.refresh()
    assert widget.results
    labels.undo()
    assert not widget.results


def test_the_worklists_scan_and_a_batch_give_the_same_result(window, cases, model, tmp_path):
    (worklist := window.widget("Ultrasound worklist")).open(cases)
    widget = with_model(window, model)
    widget.batch.table.value, widget.batch.folder.value = cases, tmp_path
    widget.batch.run_button.click()
    window.press(CLASSIFY)

    assert widget.results["1 test_resnet"][1].probabilities["dark"] == pytest.approx(
        table_in(tmp_path).p_dark[0], abs=1e-5
    )
    assert "was trained on this scan" in widget.notes.text()
    worklist.step(1)
    assert not widget.heat.layers["heat 0"].visible
    assert not window.errors


def test_importing_and_comparing_from_the_viewer(window, cases, tmp_path):
    torch.save(timm.create_model("test_resnet", num_classes=2).state_dict(), tmp_path / "mine.pt")
    window.press(CLASSIFY)
    importer, training = window.widget(CLASSIFY).importer, window.widget(TRAIN)
    importer.weights.value, importer.folder.value = tmp_path / "mine.pt", tmp_path / "mine"
    importer.model.value, importer.classes.value = "test_resnet", "soft, hard"
    importer.run_button.click()
    training.cases.value, training.folder.value, training.rivals["models"].value = (
        cases,
        tmp_path / "c",
        "knn, knn-aucpdc",
    )
    window.press(TRAIN, "compare")

    assert window.errors == ["Add a model first: the folder named model that training wrote."]
    assert "soft or hard" in window.widget(CLASSIFY).list.item(0).text()
    assert training.table.rowCount() == 2
    assert "optimistic" in training.summary.text()
    window.press(TRAIN)
    assert "another kind of run" in window.errors[-1]


def test_torch_loads_after_a_window_has_been_drawn():
    """In a process of its own, since this one has long had torch."""
    script = (
        "from qtpy.QtWidgets import QApplication, QOpenGLWidget\n"
        "app = QApplication([]); window = QOpenGLWidget(); window.show(); app.processEvents()\n"
        "from plaque_core.learning import networks\n"
        "print(window.isValid(), networks.load_backbone('cnn5').width)\n"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "128"]
