"""`plaque ultrasound`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from plaque_core import ultrasound
from plaque_core.cli.options import FLAGS, Out, SettingsFile, Where, layered
from plaque_core.cli.terminal import Machine, announce, working
from plaque_core.ultrasound.settings import DEFAULT, UltrasoundSettings

app = App(name="ultrasound", help="Sort, measure and classify B-mode carotid scans.")

Inputs = Annotated[list[Path], Parameter(help="Scans, folders of scans, or case tables.")]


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
    with working(machine) as workers:
        finished = ultrasound.sort(export, out, clinical, workers)
    return announce(finished)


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
    with working(machine) as workers:
        finished = ultrasound.measure(inputs, out, chosen, workers)
    return announce(finished)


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
