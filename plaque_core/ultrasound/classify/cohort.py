"""Labelled cases, prepared all alike and dealt into folds."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plaque_core import __version__
from plaque_core.errors import PlaqueError
from plaque_core.learning.folds import assign_folds, groups_of
from plaque_core.parallel import Workers
from plaque_core.paths import Inputs, is_file
from plaque_core.runs import OutputFolder, Status, digest, signature_of
from plaque_core.ultrasound.batch import attempt, statuses_of
from plaque_core.ultrasound.classify import labels
from plaque_core.ultrasound.classify.duplicates import Fingerprint, find_duplicates
from plaque_core.ultrasound.classify.samples import Preparation, Sample, measures_of, open_sample
from plaque_core.ultrasound.classify.settings import LearningSettings, Region
from plaque_core.ultrasound.inputs import Case, find_cases, with_reader
from plaque_core.ultrasound.marks import Marks
from plaque_core.ultrasound.settings import UltrasoundSettings

MAX_CASES, LEAST_PATIENTS = 20_000, 3


@dataclass(frozen=True, eq=False)
class Cohort:
    """The cases that could be read. `classes` numbers each one's label in `names`."""

    cases: list[Case]
    samples: list[Sample]
    preparation: Preparation
    names: tuple[str, ...]
    classes: np.ndarray
    positive: int | None
    groups: np.ndarray
    """Alike for the cases of one patient, and for duplicates."""
    folds: np.ndarray
    duplicates: list[tuple[int, int]]
    statuses: list[Status]
    """Of all the cases given."""
    warnings: list[str]

    @property
    def patients(self) -> int:
        return len(np.unique(self.groups))


class _Unusable(PlaqueError):
    """The cases have been read, and those that are left cannot be trained on."""

    def __init__(self, cause: PlaqueError, statuses: Sequence[Status]) -> None:
        super().__init__(str(cause), cause.status)
        self.statuses = [replace(r, status=cause.status, message=str(cause)) if r.ok else r for r in statuses]


def listed_cases(inputs: Inputs, settings: LearningSettings) -> tuple[list[Case], str]:
    """Return the cases, and a name that changes whenever they or a weights file do."""
    cases = with_reader(find_cases(inputs, settings.only(UltrasoundSettings)))
    weights = signature_of([settings.weights] if settings.weights else [])
    return cases, digest((__version__, weights, [(case, case.signature()) for case in cases]))


def cohort_for(
    folder: OutputFolder, cases: list[Case], settings: LearningSettings, workers: Workers, *, graded: bool
) -> Cohort:
    """If too few cases can be used, `status.csv` still says what became of each."""
    workers.check()
    try:
        return gather(cases, settings, workers, graded=graded)
    except _Unusable as error:
        folder.abandon(error.statuses, settings)
        raise


def gather(cases: list[Case], settings: LearningSettings, workers: Workers, *, graded: bool = False) -> Cohort:
    """Read the cases. If `graded`, the classes are the normal label and then the grades of the other cases."""
    if len(cases) > MAX_CASES:
        raise PlaqueError(f"{len(cases):,} cases are given, and training takes up to {MAX_CASES:,}.")
    normal = labels.normal_label(cases, settings.positive) if graded else None
    target = partial(labels.target_of, normal=normal)
    if normal and any(target(case) == normal != labels.label_of(case) for case in cases):
        raise PlaqueError(f"{normal!r} is both the normal label and a grade of abnormal cases; rename one.", "label")
    labelled = [case for case in cases if target(case)]
    names = labels.class_names({*map(target, labelled)}, normal)
    positive = None if graded else labels.class_number(settings.positive, names)
    region, warnings = _region(labelled, settings, target)
    outcomes = workers.map("Reading", [partial(attempt, case, partial(_read, region, target, case)) for case in cases])
    statuses = statuses_of(cases, outcomes, lambda found: " ".join(found[0].notes))
    read = [(case, *found) for case, found in zip(cases, outcomes, strict=True) if not isinstance(found, Status)]
    kept, samples, prints = [each[0] for each in read], [each[1] for each in read], [each[2] for each in read]
    classes = np.array([names.index(target(case)) for case in kept])
    try:
        if lost := [name for number, name in enumerate(names) if number not in classes]:
            raise PlaqueError(f"No case labelled {lost[0]!r} could be used.", "label")
        groups = groups_of([*map(labels.unit_of, kept)], duplicates := find_duplicates(prints))
        folds = _folds(names, classes, groups, settings)
    except PlaqueError as error:
        raise _Unusable(error, statuses) from error
    preparation = _preparation(samples, region, settings)
    warnings += _warnings(kept, samples, classes, duplicates)
    samples = [sample.prepared(preparation) for sample in samples]
    return Cohort(kept, samples, preparation, names, classes, positive, groups, folds, duplicates, statuses, warnings)


def _read(region: Region, target: Callable[[Case], str], case: Case) -> tuple[Sample, Fingerprint]:
    if not target(case):
        raise PlaqueError(
            f"{case.image} has no {'grade' if labels.label_of(case) else 'label'}, so it is left out.", "label"
        )
    scan, sample = open_sample(case, region)
    if sample.region != region:
        raise PlaqueError(f"{case.image} has no plaque outline; draw one, or train with --region scan.", "outline")
    measures_of(sample, ["first_order"], case.settings.resolution)  # what cannot be measured must fail now, and alone
    return sample, Fingerprint.of(scan)


def _region(cases: list[Case], settings: LearningSettings, target: Callable[[Case], str]) -> tuple[Region, list[str]]:
    """Whether a case has an outline may follow from its label, so all are seen through outlines or none is."""
    if settings.region != "auto":
        return settings.region, []
    cases = [case for case in cases if not case.problem and is_file(case.path)]
    bare = Counter(target(case) for case in cases if not _is_outlined(case))
    if not bare or bare.total() == len(cases):
        return "scan" if bare and not settings.suggest else "outline", []
    counts = ", ".join(f"{count} {label}" for label, count in bare.items())
    return "scan", [
        f"Some cases have no outline ({counts}), so the model sees the scan area of every case: having an outline"
        " could give the label away. With --region outline, those cases are left out instead."
    ]


def _is_outlined(case: Case) -> bool:
    if case.settings.reader and (saved := case.saved_by(case.settings.reader)).exists():
        try:
            return bool(Marks.read(saved).outlines.get("plaque"))
        except PlaqueError:  # reading the case will name the cause
            return True
    return case.settings.roi is not None


def _preparation(samples: list[Sample], region: Region, settings: LearningSettings) -> Preparation:
    """Normalisation and calibration, too, are for all cases or for none."""
    return Preparation(
        region=region,
        normalised=all(sample.normal is not None for sample in samples),
        calibrated=all(sample.spacing_mm for sample in samples),
        resolution=settings.resolution,
        families=tuple(family for family in settings.features if family != "shape" or region != "scan"),
    )


def _folds(names: Sequence[str], classes: np.ndarray, groups: np.ndarray, settings: LearningSettings) -> np.ndarray:
    folds = assign_folds(classes, groups, None if settings.folds == "loo" else settings.folds, settings.seed)
    for number, name in enumerate(names):
        if (patients := len(np.unique(groups[classes == number]))) < LEAST_PATIENTS:
            raise PlaqueError(
                f"{name!r} has {patients} patient(s), counting those with a duplicate image as one,"
                f" and each class needs {LEAST_PATIENTS}.",
                "label",
            )
        if len(np.unique(folds[classes == number])) < 2:
            raise PlaqueError(f"All cases of {name!r} fell in one fold; use --folds loo.", "label")
    return folds


def _warnings(
    cases: list[Case], samples: list[Sample], classes: np.ndarray, duplicates: list[tuple[int, int]]
) -> list[str]:
    nameless = sum(not labels.patient_of(case) for case in cases)
    raw, unscaled = sum(each.normal is None for each in samples), sum(not each.spacing_mm for each in samples)
    conflicts, mixed = sum(classes[a] != classes[b] for a, b in duplicates), 0 < unscaled < len(cases)
    texts = {
        f"{nameless} of {len(cases)} cases name no patient, so each such image counts as one patient. If a patient has"
        " several, the scores flatter; add a column named patient.": nameless,
        f"{len(duplicates)} case(s) show the same image as another, {conflicts} of them under another label."
        " Each is kept in one fold with its duplicate; see duplicates.csv.": duplicates,
        f"{raw} of {len(cases)} cases lack blood and adventitia samples, so none is normalised, and grey levels depend"
        " on the scanner's gain.": raw,
        f"{unscaled} of {len(cases)} cases have no pixel size, so all texture is measured on the scans' own"
        " pixels.": mixed,
    }
    return [text for text, applies in texts.items() if applies]
