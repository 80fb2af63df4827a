"""One case of a `measure` run, in a form that can be kept on disk."""

from plaque_core.errors import PlaqueError
from plaque_core.report import Picture
from plaque_core.ultrasound.batch import Cells, Result, cells_of
from plaque_core.ultrasound.figures import thumbnail
from plaque_core.ultrasound.inputs import Case
from plaque_core.ultrasound.marks import Marked, Marks, open_case


class Outcome(Result):
    values: Cells
    curve: tuple[float, ...]
    marks: Marks
    picture: Picture


def measure_case(case: Case, marked: Marked | None = None) -> Outcome:
    marked = marked or open_case(case)
    if (doubt := case.doubt) and not marked.marks.outlines.get("plaque"):
        raise PlaqueError(f"{case.image} has no plaque outline. {doubt}", "outline")
    scan, found = marked.scan, marked.marks.measure(marked.scan, case.settings)
    found.notes.extend(filter(None, [doubt]))
    if not marked.frame_chosen:
        found.notes.append(f"No frame was chosen, so the first of {scan.frames} is measured.")
    asked = {"frame": case.settings.frame, "flip_lumen": case.flip_lumen or None, "type_5": case.type_5 or None}
    for name, value in asked.items():
        if value not in (None, getattr(marked.marks, name)) and (name != "frame" or scan.frames > 1):
            found.notes.append(f"The saved outlines have {name} = {getattr(marked.marks, name)}, not {value}.")
    if not case.settings.reader and (readers := case.readers()):
        found.notes.append(f"The outlines that {' and '.join(readers)} saved are not used; choose them with --reader.")
    return Outcome(
        message=" ".join(found.notes),
        values=cells_of({"frame": scan.frame, "reader": marked.reader, "pixels_id": scan.pixels_id} | found.values),
        curve=found.curve.tolist(),
        marks=marked.marks,
        picture=Picture.of(thumbnail(scan, found), case.name),
    )
