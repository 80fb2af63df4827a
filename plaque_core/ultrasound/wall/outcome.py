"""One case of a `wall` run, in a form that can be kept on disk."""

import numpy as np

from plaque_core.errors import concerning
from plaque_core.parallel import Workers
from plaque_core.report import Picture
from plaque_core.ultrasound.batch import Cells, Result, cells_of
from plaque_core.ultrasound.inputs import Case
from plaque_core.ultrasound.marks import Marks
from plaque_core.ultrasound.scans import open_scan
from plaque_core.ultrasound.wall import reference
from plaque_core.ultrasound.wall.artery import Artery, find_artery
from plaque_core.ultrasound.wall.corrections import Tracing, tracing_file
from plaque_core.ultrasound.wall.figures import overlay
from plaque_core.ultrasound.wall.loops import Loop, measure_loop
from plaque_core.ultrasound.wall.settings import WallSettings
from plaque_core.ultrasound.wall.suggestions import suggest_outlines

LINE_COLUMNS = ("x", "li_y", "ma_y", "near_y", "thickness_px", "intima_seen", "plaque")


class WallOutcome(Result):
    values: Cells
    scores: Cells
    frames: list[Cells]
    lines: list[list[float]]
    lumen: str
    """Well-known text."""
    marks: Marks
    picture: Picture


def trace_case(case: Case, settings: WallSettings, files: reference.Files, workers: Workers) -> WallOutcome:
    reader = case.settings.reader
    settings = settings.replace(pixel_size=_pixel_size(case, files))
    corrected = reader and tracing_file(case, reader).exists()
    loop, notes = _corrected(case, str(reader), settings) if corrected else _found(case, settings, workers)
    artery, traced_by = loop.end_diastole, str(reader) if corrected else "automatic"
    marks = Marks(shape=artery.scan.grey.shape, frame=artery.scan.frame)
    return WallOutcome(
        message=" ".join(filter(None, [*notes, case.doubt, *artery.notes(settings)])),
        values=cells_of({"frame": artery.scan.frame, "traced_by": traced_by, **artery.values}),
        scores=cells_of(reference.score(artery, files)),
        frames=[cells_of(row) for row in loop.frames],
        lines=_lines(artery),
        lumen=artery.lumen.wkt,
        marks=marks.with_areas(suggest_outlines(artery), automatic=True),
        picture=Picture.of(overlay(artery), case.name),
    )


def _pixel_size(case: Case, files: reference.Files) -> float | None:
    """The reader's own calibration, or else the table's or the flag's, or else that in a CUBS file."""
    own = Marks.read(case.saved_by(str(case.settings.reader))).pixel_size_mm if case.is_marked else None
    if size := own or case.settings.pixel_size:
        return size
    return reference.calibration(path) if (path := reference.only(files, "cf")) else None


def _found(case: Case, settings: WallSettings, workers: Workers) -> tuple[Loop, list[str]]:
    scan = open_scan(case.path, case.settings.frame or 0, case.settings.bit_depth)
    if scan.frames == 1 or case.settings.frame is not None:
        return Loop(find_artery(scan, settings), []), []
    loop = measure_loop(case.path, settings, workers, case.settings.bit_depth)
    traced = sum(row["status"] == "ok" for row in loop.frames)
    return loop, [f"End-diastole is frame {loop.end_diastole.scan.frame}; {traced} of {scan.frames} were traced."]


def _corrected(case: Case, reader: str, settings: WallSettings) -> tuple[Loop, list[str]]:
    tracing = Tracing.read(path := tracing_file(case, reader))
    scan = open_scan(case.path, tracing.frame, case.settings.bit_depth)
    with concerning(path):
        artery = tracing.artery(scan, settings)
    where = f" on frame {scan.frame}" * (scan.frames > 1)
    return Loop(artery, []), [f"The lines are those that {reader} saved{where}.", *tracing.notes(scan)]


def _lines(artery: Artery) -> list[list[float]]:
    """Columns under a shadow are left out, unless a plaque lies there."""
    if (wall := artery.wall) is None:
        return []
    plaque = np.zeros(len(wall.x))
    for number, part in enumerate(wall.plaques, 1):
        plaque[part] = number
    table = np.c_[wall.x, wall.li, wall.ma, wall.near, wall.thickness, wall.distinct & (wall.thickness > 1), plaque]
    return table[wall.seen | (plaque > 0)].round(3).tolist()
