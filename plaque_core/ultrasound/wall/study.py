"""`plaque ultrasound wall` as a function: bare scans in, an output folder out."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from plaque_core.errors import PlaqueError
from plaque_core.parallel import Workers
from plaque_core.paths import Inputs, is_file
from plaque_core.runs import Run, digest, signature_of
from plaque_core.ultrasound.batch import run_cases
from plaque_core.ultrasound.clinical import side_of
from plaque_core.ultrasound.folders import OUTLINES_FOLDER, readers_in
from plaque_core.ultrasound.inputs import Case, find_cases
from plaque_core.ultrasound.settings import UltrasoundSettings
from plaque_core.ultrasound.wall.corrections import tracing_file
from plaque_core.ultrasound.wall.outcome import WallOutcome, trace_case
from plaque_core.ultrasound.wall.publish import files_of, publish
from plaque_core.ultrasound.wall.reference import Files, index_references
from plaque_core.ultrasound.wall.settings import DEFAULT_RUN, WallRunSettings

_SHARED = ("pixel_size", "reader", "outlines", "frame", "bit_depth")


def measure_walls(
    inputs: Inputs, out: str | Path, settings: WallRunSettings = DEFAULT_RUN, workers: Workers = Workers()
) -> Run:
    """Find and measure the artery on every scan, and write tables, lines, suggested outlines and a report.

    A scan that cannot be measured is a row of the result. If none can, `PlaqueError` is raised.
    """
    cases = find_cases(inputs, UltrasoundSettings(**{name: getattr(settings, name) for name in _SHARED}))
    references = index_references(settings.reference)
    cases = _one_an_artery(_with_reader(_without_masks(cases, references), settings.reader))
    settings = settings.replace(reader=cases[0].settings.reader)
    files = {case.name: _files_of(case, references) for case in cases}
    if settings.reference and not any(set(own) - {"cf"} for own in files.values()):
        example = cases[0].path.stem
        raise PlaqueError(
            f"{settings.reference[0]} has no file named after a scan, like {example}-LI.txt or {example}.png."
        )
    cases = [replace(case, recipe=_recipe(case, files[case.name])) for case in cases]
    frames = Workers(workers.count if len(cases) == 1 else 1)
    return run_cases(
        cases,
        out,
        settings,
        workers,
        result=WallOutcome,
        analyses=(partial(trace_case, case, settings, files[case.name], frames) for case in cases),
        publish=partial(publish, cases=cases, settings=settings),
        files=files_of(cases),
    )


def has_saved(inputs: Inputs, settings: UltrasoundSettings) -> bool:
    """Whether the settings' reader has lines or a calibration for any of these scans."""
    return any(_has_saved(case, str(settings.reader)) for case in find_cases(inputs, settings))


def _has_saved(case: Case, reader: str) -> bool:
    return is_file(case.saved_by(reader)) or is_file(tracing_file(case, reader))


def _without_masks(cases: list[Case], references: dict[str, Files]) -> list[Case]:
    """A folder of scans may hold their masks too, and a folder of references the scans."""
    stems = {file: stem for stem, files in references.items() for file in files.get("mask", [])}
    scans = {case.path.stem.casefold() for case in cases if case.path.resolve() not in stems}
    return [
        case
        for case in cases
        if (stem := stems.get(case.path.resolve())) is None or (stem == case.path.stem.casefold() and stem not in scans)
    ] or cases


def _one_an_artery(cases: list[Case]) -> list[Case]:
    """The rows of two plaques on one scan share a wall: that which the reader has corrected, or else the first's."""
    chosen: dict[object, Case] = {}
    for case in cases:
        artery = case.location, case.settings.frame, side_of(case.about.get("side", "")), case.problem
        if artery not in chosen or (case.settings.reader and is_file(tracing_file(case, case.settings.reader))):
            chosen[artery] = case
    return list(chosen.values())


def _files_of(case: Case, references: dict[str, Files]) -> Files:
    """CUBS keeps each scan's calibration in a folder named CF beside that of the images."""
    own = references.get(case.name.casefold()) or references.get(case.path.stem.casefold(), {})
    files = {kind: others for kind, paths in own.items() if (others := [p for p in paths if p != case.path.resolve()])}
    nearby = [case.location.parent / folder / f"{case.path.stem}_CF.txt" for folder in (".", "../CF")]
    return {"cf": [file for file in nearby if is_file(file)][:1]} | files


def _with_reader(cases: list[Case], asked: str | None) -> list[Case]:
    """If one reader has corrected lines, theirs are meant; failing that, a lone reader's calibrations are."""
    roots = {case.settings.outlines or case.path.parent / OUTLINES_FOLDER for case in cases}
    names = sorted({name for root in roots for name in readers_in(root)})
    tracers = [name for name in names if any(is_file(tracing_file(case, name)) for case in cases)]
    readers = [name for name in names if any(_has_saved(case, name) for case in cases)]
    if asked and asked not in readers:
        raise PlaqueError(f"{asked} has saved nothing for these scans; readers found: {', '.join(readers) or 'none'}.")
    if not asked and len(tracers) > 1:
        raise PlaqueError(f"These scans have lines by {' and '.join(tracers)}; choose one with --reader.")
    reader = asked or next(iter(tracers or (readers if len(readers) == 1 else [])), None)
    return [replace(case, settings=case.settings.replace(reader=reader)) for case in cases]


def _recipe(case: Case, files: Files) -> str:
    corrected = [tracing_file(case, case.settings.reader)] if case.settings.reader else []
    return digest(signature_of([*corrected, *(file for own in files.values() for file in own)]))
