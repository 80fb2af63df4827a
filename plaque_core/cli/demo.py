"""`plaque demo`."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from plaque_core import histology, ultrasound
from plaque_core.cli.terminal import announce, working
from plaque_core.ultrasound.classify.settings import TrainSettings

if TYPE_CHECKING:
    from plaque_core.parallel import Workers


def demo(out: Path, /) -> int:
    """Draw an artery section and carotid scans with known truth, analyse them, and say what to open."""
    with working() as workers:
        return max(_histology_demo(out, workers), _ultrasound_demo(out, workers), _classifier_demo(out, workers))


def _histology_demo(out: Path, workers: "Workers") -> int:
    from plaque_core.histology.phantom import PIXEL_UM, write_sample

    slide = write_sample(out)
    print(f"Drew {slide} at {PIXEL_UM:g} µm/px, with its true regions beside it.")
    status = announce(finished := histology.run(slide, out / "histology", workers=workers))
    print(f"Or explore it in napari: plaque view {finished.folder}")
    return status


def _ultrasound_demo(out: Path, workers: "Workers") -> int:
    from plaque_core.ultrasound.phantom import write_sample

    table = write_sample(out / "scans")
    print(f"\nDrew the carotid scans and outlines that {table} lists with their true values.")
    status = announce(ultrasound.measure(table, out / "ultrasound", workers=workers))
    print(f"Or redraw the outlines in napari: plaque view {table}")
    return status


def _classifier_demo(out: Path, workers: "Workers") -> int:
    """An output layer on an untrained network, or without torch an SVM. Neither needs a download."""
    about = "A demonstration, trained on a dozen drawn phantoms. It knows nothing of real plaque."
    chosen = TrainSettings(model="svm", folds=3, positive="echolucent", about=about)
    if find_spec("torch") and find_spec("timm"):
        chosen = chosen.replace(model="resnet18", weights="random")
    print(f"\nTraining {chosen.model} to tell the dark phantoms from the bright ones.")
    status = announce(finished := ultrasound.train(out / "scans/cases.csv", out / "classifier", chosen, workers))
    print(f"Try it: plaque ultrasound predict {finished.folder / 'model'} {out / 'scans/cases.csv'} --out DIR")
    return status
