"""The parts of a report on cross-validation."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from plaque_core.learning import metrics
from plaque_core.learning.folds import class_weights
from plaque_core.learning.metrics import Predictions
from plaque_core.report import Page, Picture
from plaque_core.ultrasound.classify import biomarkers, figures
from plaque_core.ultrasound.classify.cohort import Cohort
from plaque_core.ultrasound.classify.pages import TITLES, with_limits
from plaque_core.ultrasound.classify.samples import REGIONS
from plaque_core.ultrasound.classify.settings import LearningSettings


def add_design(page: Page, cohort: Cohort, settings: LearningSettings) -> None:
    page.heading("Cases and folds")
    counts, preparation = np.bincount(cohort.classes), cohort.preparation
    patients = [len(np.unique(cohort.groups[cohort.classes == number])) for number in range(len(counts))]
    page.table(["Class", "Cases", "Patients"], zip(cohort.names, counts.tolist(), patients, strict=True))
    page.text(
        f"The model sees {REGIONS[preparation.region]}, in {'normalised' if preparation.normalised else 'raw'} grey"
        f" levels. The {cohort.patients} patients were dealt into {cohort.folds.max() + 1} folds with seed"
        f" {settings.seed}. Balancing, augmentation, scaling, selection, tuning and early stopping used only each"
        " fold's training patients." + " Probabilities are for classes that are equally common." * settings.balance
    )
    needed = metrics.sample_size()
    page.text(
        f"Sample size: a proportion is known within ±5% with {needed} patients. These {cohort.patients}"
        f" {'reach' if cohort.patients >= needed else 'fall short of'} that, and give up to"
        f" ±{100 * metrics.margin_of(cohort.patients):.1f}%. This is precision, not power, and augmented copies do not"
        " count."
    )


def add_curves(
    page: Page, found: Predictions, others: Mapping[str, Predictions], cohort: Cohort, balanced: bool
) -> None:
    names, focus = cohort.names, figures.focus_of(len(cohort.names), cohort.positive)
    curves = {names[number]: (found, number) for number in focus}
    if len(focus) == 1:
        curves = {name: (each, focus[0]) for name, each in {"Model": found, **others}.items()}
    roc = figures.draw_roc(Figure((5.2, 4.6)), curves)
    fit = figures.draw_calibration(found, names, focus, class_weights(found.truth, balanced))
    subject = names[focus[0]] if len(focus) == 1 else "each class against the rest"
    weighed = ", with the classes weighed alike as in training" * balanced
    page.pictures([Picture.vector(roc, f"Held-out ROC for {subject}."), Picture.of(fit, f"Calibration{weighed}.")])


def add_baselines(page: Page, tables: Mapping[str, pd.DataFrame]) -> None:
    page.heading("Baselines")
    page.text(
        "Each is a linear classifier on the same folds. If size or the scanner's frame alone scores well, the model"
        " may have learnt that instead of the plaque."
    )
    keys = ["auc", "accuracy", "balanced_accuracy"]
    overall = {name: table[table["class"] == ""].set_index("statistic") for name, table in tables.items()}
    page.table(
        ["", *(TITLES[key] for key in keys)],
        [
            (name, *(with_limits(*own.loc[key, ["value", "low", "high"]]) for key in keys))
            for name, own in overall.items()
        ],
    )


def add_biomarkers(page: Page, points: pd.DataFrame, correlations: pd.DataFrame, centres: pd.DataFrame) -> None:
    page.heading("Biomarkers")
    for output in points.columns.difference(list(biomarkers.MARKERS)):
        figure = figures.draw_points(points, output, biomarkers.MARKERS)
        page.pictures([Picture.of(figure, "Held-out output, with a dot for each patient and a cross for each class.")])
    names = {"a": biomarkers.MARKERS, "b": biomarkers.MARKERS}
    page.table(["", "Against", "In class", "Patients", "Spearman", "p, unadjusted"], correlations.replace(names).values)
    header = ["", "Against", "From the centre of", "To that of", "Distance", "In standard deviations"]
    page.table(header, centres.replace(names).values)
