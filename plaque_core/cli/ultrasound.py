"""`plaque ultrasound`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from plaque_core import ultrasound
from plaque_core.cli.options import FLAGS, Out, SettingsFile, Where, layered
from plaque_core.cli.terminal import announce, perform
from plaque_core.settings import Machine
from plaque_core.ultrasound.classify.settings import CompareSettings, ImportSettings, PredictSettings, TrainSettings
from plaque_core.ultrasound.settings import DEFAULT, UltrasoundSettings
from plaque_core.ultrasound.wall.settings import DEFAULT_RUN, WallRunSettings

app = App(name="ultrasound", help="Sort, measure and classify B-mode carotid scans.")

Inputs = Annotated[list[Path], Parameter(help="Scans, folders of scans, or case tables.")]
Cases = Annotated[Path, Parameter(help="A case table with the columns image and label, and ideally patient and roi.")]


@app.command
def sort(
    export: Annotated[Path, Parameter(help="The folder of stills, loops and Doppler screens.")],
    /,
    *,
    out: Out,
    clinical: Annotated[Path | None, Parameter(help="A spreadsheet with patient, side and label.")] = None,
    machine: Where = Machine(),
) -> int:
    """Turn a scanner's export into a case table, OUT/cases.xlsx. A second run keeps your edits to it."""
    return perform(lambda workers: ultrasound.sort(export, out, clinical, workers), machine)


@app.command
def measure(
    inputs: Inputs,
    /,
    *,
    out: Out,
    settings: SettingsFile = None,
    flags: Annotated[UltrasoundSettings | None, FLAGS] = None,
    machine: Where = Machine(),
) -> int:
    """Measure the echogenicity, size and texture of outlined plaques, and write tables and a report."""
    chosen = layered(DEFAULT, settings, flags)
    return perform(lambda workers: ultrasound.measure(inputs, out, chosen, workers), machine)


@app.command
def agreement(
    a: Annotated[Path, Parameter(help="One reading: a folder that measure or wall wrote, or its table.")],
    b: Annotated[Path, Parameter(help="The other reading.")],
    /,
    *,
    out: Out,
) -> int:
    """Compare two readers or two passes by ICC, Bland-Altman, kappa and Dice."""
    return announce(ultrasound.agreement(a, b, out))


@app.command
def wall(
    inputs: Inputs,
    /,
    *,
    out: Out,
    settings: SettingsFile = None,
    flags: Annotated[WallRunSettings | None, FLAGS] = None,
    machine: Where = Machine(),
) -> int:
    """Find the carotid on bare scans, measure its wall and lumen, and suggest plaque outlines."""
    chosen = layered(DEFAULT_RUN, settings, flags)
    return perform(lambda workers: ultrasound.wall.measure_walls(inputs, out, chosen, workers), machine)


@app.command
def train(
    cases: Cases,
    /,
    *,
    out: Out,
    settings: SettingsFile = None,
    flags: Annotated[TrainSettings | None, FLAGS] = None,
    machine: Where = Machine(),
) -> int:
    """Cross-validate a classifier by patient, and save it as OUT/model with its held-out scores and a report."""
    chosen = layered(TrainSettings(), settings, flags)
    return perform(lambda workers: ultrasound.train(cases, out, chosen, workers), machine)


@app.command
def compare(
    cases: Cases,
    /,
    *,
    out: Out,
    settings: SettingsFile = None,
    flags: Annotated[CompareSettings | None, FLAGS] = None,
    machine: Where = Machine(),
) -> int:
    """Rank classifiers and augmentation levels on the same folds."""
    chosen = layered(CompareSettings(), settings, flags)
    return perform(lambda workers: ultrasound.compare(cases, out, chosen, workers), machine)


@app.command
def predict(
    model: Annotated[Path, Parameter(help="The folder named model that train or import wrote.")],
    inputs: Inputs,
    /,
    *,
    out: Out,
    settings: SettingsFile = None,
    flags: Annotated[PredictSettings | None, FLAGS] = None,
    machine: Where = Machine(),
) -> int:
    """Classify scans with a saved model, and write probabilities and Grad-CAM maps."""
    chosen = layered(PredictSettings(), settings, flags)
    return perform(lambda workers: ultrasound.predict(model, inputs, out, chosen, workers), machine)


@app.command(name="import")
def import_classifier(
    weights: Annotated[Path, Parameter(help="A state dict, as .safetensors, .pt or .pth.")],
    /,
    *,
    out: Out,
    flags: Annotated[ImportSettings, FLAGS],
) -> int:
    """Save a timm model that was trained elsewhere as OUT/model."""
    return announce(ultrasound.import_classifier(weights, out, flags))
