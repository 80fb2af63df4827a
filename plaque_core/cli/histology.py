"""`plaque histology`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from plaque_core import histology
from plaque_core.cli.options import FLAGS, Out, SettingsFile, layered
from plaque_core.cli.terminal import perform, working
from plaque_core.errors import PlaqueError
from plaque_core.histology.settings import DEFAULT, PRESETS, HistologyMachine, HistologySettings, SlideSettings

app = App(name="histology", help="Cluster whole slides by their texture.")

Inputs = Annotated[list[Path], Parameter(help="Slides, folders of slides, or case tables.")]
Where = Annotated[HistologyMachine, Parameter(name="*", group="Machine")]


def _analysis(name: str, summary: str) -> Callable[..., int]:
    """`check`, `features`, `run` and `sweep` take the same arguments."""

    @app.command(name=name, help=summary)
    def command(
        inputs: Inputs,
        /,
        *,
        out: Out,
        preset: Annotated[Literal["default", "paper"], Parameter(help="paper is the published recipe.")] = "default",
        settings: SettingsFile = None,
        flags: Annotated[HistologySettings | None, FLAGS] = None,
        machine: Where = HistologyMachine(),
    ) -> int:
        chosen = layered(PRESETS[preset], settings, flags)
        return perform(lambda workers: getattr(histology, name)(inputs, out, chosen, workers), machine)

    return command


_analysis("check", "Open and mask every slide, and show them on one page with their pixel sizes. Nothing is measured.")
_analysis("features", "Mask slides and measure the texture of their patches.")
_analysis("run", "Measure slides, cluster all their patches with one model, and write maps, tables and a report.")
_analysis("sweep", "Compare patch sizes.")


@app.command
def apply(
    model: Annotated[Path, Parameter(help="A model.json, or the run that holds it.")],
    inputs: Inputs,
    /,
    *,
    out: Out,
    settings: Annotated[Path | None, Parameter(help="A settings.toml, for the settings below only.")] = None,
    flags: Annotated[SlideSettings | None, Parameter(name="*", group="Settings")] = None,
    machine: Where = HistologyMachine(),
) -> int:
    """Put a saved model on other slides, measuring them as its own were."""
    chosen = layered(DEFAULT, settings, flags)
    return perform(lambda workers: histology.apply(model, inputs, out, chosen, workers), machine)


@app.command
def validate(run: Path, /, *, annotations: Path, out: Path | None = None) -> int:
    """Score a finished run against a pathologist's outlines, and suggest a name for each cluster.

    Parameters
    ----------
    run
        The run's output folder.
    annotations
        Classified outlines from QuPath, ImageScope or ASAP: one file, or a folder of files named after their slides.
    out
        Folder for the results. By default, validation inside the run.
    """
    return perform(lambda workers: histology.validate(run, annotations, out, workers))


@app.command(name="name")
def name_cluster(
    run: Path,
    cluster: int,
    name: str | None = None,
    /,
    *,
    colour: str | None = None,
    merge_into: int | None = None,
    reject: Annotated[bool | None, Parameter(negative="--keep")] = None,
) -> int:
    """Name, recolour, merge or reject a cluster of a finished run, and rewrite its maps, tables and report.

    Parameters
    ----------
    run
        The run's output folder.
    cluster
        The cluster's number.
    name
        Its new name.
    colour
        Its new colour, such as "#CC79A7".
    merge_into
        The cluster to count it as. Its own number undoes a merge.
    reject
        Leave it out of all areas and percentages.
    """
    given = {"name": name, "colour": colour, "merge_into": merge_into, "rejected": reject}
    changes = {key: value for key, value in given.items() if value is not None}
    if not changes:
        raise PlaqueError("Give a name, --colour, --merge-into, --reject or --keep.")
    model = histology.load_model(run).edit(cluster, **changes | ({"merge_into": None} if merge_into == cluster else {}))
    with working() as workers:
        histology.rename(run, model, workers)
    print(f"Rewrote the maps, tables and report in {run}")
    return 0
