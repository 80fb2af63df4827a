"""From a case table's cells to classes."""

from collections.abc import Sequence

from plaque_core.cases import MISSING
from plaque_core.errors import PlaqueError
from plaque_core.ultrasound.inputs import Case

MAX_CLASSES = 20


def label_of(case: Case, column: str = "label") -> str:
    text = case.about.get(column, "")
    return "" if text.upper() in (*MISSING, "?") else text


def patient_of(case: Case) -> str:
    """Even NA is an id: at worst, that keeps strangers in one fold."""
    return case.about.get("patient", "")


def unit_of(case: Case) -> str:
    """Its patient, or else its file, since all frames of one loop show one patient."""
    return patient_of(case) or f"\0{case.location}"


def normal_label(cases: list[Case], positive: str | None) -> str:
    labels = sorted({label_of(case) for case in cases} - {""})
    abnormal, named = class_number(positive, labels), [label for label in labels if label.casefold() == "normal"]
    if named:
        return named[0]
    if abnormal is None or len(labels) != 2:
        raise PlaqueError("The cascade needs the label normal, or two labels with the abnormal one as --positive.")
    return labels[1 - abnormal]


def target_of(case: Case, normal: str | None) -> str:
    """Its label, or for a cascade its grade unless its label is `normal`."""
    label = label_of(case)
    return label if normal in (None, label) or not label or "grade" not in case.about else label_of(case, "grade")


def class_names(labels: set[str], normal: str | None) -> tuple[str, ...]:
    if not labels:
        raise PlaqueError("No case has a label; give a case table with the columns image and label.", "label")
    if normal and len(labels) < 3:
        raise PlaqueError("The cascade needs two or more grades of the abnormal cases, in a column named grade.")
    if not 2 <= len(labels) <= MAX_CLASSES:
        raise PlaqueError(f"The cases have {len(labels)} label(s), and a classifier takes 2 to {MAX_CLASSES}.", "label")
    return tuple(sorted(labels, key=lambda name: (name != normal, name.casefold())))


def class_number(label: str | None, names: Sequence[str]) -> int | None:
    if not label:
        return None
    if (wanted := label.strip().casefold()) not in (folded := [name.casefold() for name in names]):
        raise PlaqueError(f"No case is labelled {label!r}; the labels are {', '.join(names)}.", "label")
    return folded.index(wanted)
