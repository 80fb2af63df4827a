"""The top-level commands."""

import os
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

from plaque_core import __version__
from plaque_core.cli.demo import demo
from plaque_core.cli.histology import app as histology_app
from plaque_core.cli.options import Out
from plaque_core.cli.terminal import announce
from plaque_core.cli.ultrasound import app as ultrasound_app
from plaque_core.errors import NothingAnalysed, PlaqueError
from plaque_core.paths import check_there
from plaque_core.settings import explain

app = App(
    name="plaque",
    help="Texture analysis of carotid plaque.",
    version=__version__,
    default_parameter=Parameter(negative_iterable=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.command(histology_app)
app.command(ultrasound_app)
app.command(demo)


def run(arguments: Sequence[str]) -> int:
    """Return the exit status: 0 only if every input succeeded."""
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        cause = error.__cause__
        print(f"Error: {explain(cause) if isinstance(cause, ValidationError) else error}", file=sys.stderr)
        return 2
    except NothingAnalysed:  # each cause has been shown as it arose
        return 1
    except PlaqueError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except PermissionError as error:
        print(f"Error: {error.filename} cannot be read: {error.strerror}.", file=sys.stderr)
        return 1


@app.command
def join(histology: Path, ultrasound: list[Path], /, *, out: Out) -> int:
    """Set tissue composition beside ultrasound measures, by patient and side, and correlate them.

    Parameters
    ----------
    histology
        The folder of a histology run.
    ultrasound
        The folder of an ultrasound measure run, of a wall run, or both.
    """
    from plaque_core import joining

    return announce(joining.join(histology, ultrasound, out))


@app.command
def view(path: Path | None = None, /) -> int:
    """Open napari on a slide, a scan, a case table or a finished run."""
    if path:
        check_there(path)
    if not find_spec("napari"):
        raise PlaqueError('The viewer needs napari: install napari-plaque with its "gui" extra.')
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise PlaqueError("The viewer needs a display, and DISPLAY is not set; use a desktop, or log in with ssh -X.")
    return subprocess.call([sys.executable, "-m", "napari_plaque", *([str(path.absolute())] if path else [])])
