"""The tables that the classifier commands share."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from plaque_core.learning.metrics import Predictions, auc_gain, evaluate
from plaque_core.runs import OutputFolder
from plaque_core.tables import carried, write_csv
from plaque_core.ultrasound.classify.cohort import Cohort
from plaque_core.ultrasound.classify.labels import label_of, patient_of
from plaque_core.ultrasound.inputs import Case

PREDICTIONS, METRICS, DUPLICATES = "predictions.csv", "metrics.csv", "duplicates.csv"


def prediction_table(
    cases: Sequence[Case], names: Sequence[str], predicted: Sequence[str], chances: np.ndarray, **more: object
) -> pd.DataFrame:
    """The case table's other columns come last."""
    ours: dict[str, object] = {
        "image": [case.image for case in cases],
        **{column: [case.about.get(column, "") for case in cases] for column in ("patient", "label")},
        "fold": None,
        "predicted": predicted,
        **{f"p_{name}": chances[:, number] for number, name in enumerate(names)},
        "name": [case.name for case in cases],
    } | more
    about = pd.DataFrame([case.about for case in cases]).drop(columns=["patient", "label"], errors="ignore")
    return pd.DataFrame(ours).join(carried(about, ours))


def held_out_table(cohort: Cohort, found: Predictions, **more: object) -> pd.DataFrame:
    label, predicted = ([cohort.names[number] for number in each] for each in (found.truth, found.predicted))
    return prediction_table(
        cohort.cases, cohort.names, predicted, found.probabilities, label=label, fold=cohort.folds + 1, **more
    )


def metric_table(cohort: Cohort, found: Predictions, baseline: Predictions, seed: int) -> pd.DataFrame:
    """All of `evaluate`, the papers' mean of the folds' accuracies, and the gain over the GSM baseline."""
    table, right = evaluate(found, cohort.names, seed), pd.Series(found.truth == found.predicted)
    table.loc[len(table)] = "mean_fold_accuracy", "", right.groupby(cohort.folds).mean().mean(), np.nan, np.nan
    table.loc[len(table)] = "auc_gain_over_gsm", "", *auc_gain(found, baseline, seed)
    return table


def stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["model"]).reset_index(level=0)


def stage_duplicates(folder: OutputFolder, cohort: Cohort) -> None:
    if cohort.duplicates:
        pairs = [(cohort.cases[a], cohort.cases[b], cohort.folds[a] + 1) for a, b in cohort.duplicates]
        header = ["image", "patient", "label", "same_as", "its_patient", "its_label", "fold"]
        rows = [(*_about(a), *_about(b), fold) for a, b, fold in pairs]
        write_csv(folder.stage(DUPLICATES), header, rows)


def _about(case: Case) -> tuple[str, str, str]:
    return case.image, patient_of(case), label_of(case)
