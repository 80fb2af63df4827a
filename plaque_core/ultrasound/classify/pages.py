"""Scores and statuses, as every classifier report shows them."""

import math
from collections.abc import Sequence

import pandas as pd

from plaque_core.learning import metrics
from plaque_core.learning.metrics import Predictions
from plaque_core.report import Page
from plaque_core.runs import Status
from plaque_core.tables import shown

TITLES = {
    "auc": "AUC",
    "auc_p": "p against an AUC of 0.5",
    "accuracy": "Accuracy",
    "mean_fold_accuracy": "Mean of the folds' accuracies",
    "balanced_accuracy": "Balanced accuracy",
    "mcc": "MCC",
    "kappa": "Cohen's kappa",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "npv": "Negative predictive value",
    "f1": "F1",
    "false_positive_rate": "False positive rate",
    "dor": "Diagnostic odds ratio",
    "youden_j": "Youden's J",
    "youden_j_best": "Youden's J at the best threshold (optimistic)",
    "auc_gain_over_gsm": "AUC less that of GSM alone",
}
_MOST_STATUSES = 500


def with_limits(value: float, low: float, high: float) -> str:
    return shown(float(value)) + ("" if math.isnan(low) else f" ({shown(float(low))} to {shown(float(high))})")


def add_scores(page: Page, table: pd.DataFrame, found: Predictions, names: Sequence[str], positive: int | None) -> None:
    """`table` is from `metrics.evaluate`."""
    cells = table.assign(text=[with_limits(row.value, row.low, row.high) for row in table.itertuples()])
    overall, each = cells[cells["class"] == ""], cells[cells["class"] != ""]
    page.table(["All classes", "Value (95% limits)"], zip(overall.statistic.map(TITLES), overall.text, strict=True))
    order = sorted(range(len(names)), key=lambda number: number != positive)
    order = order[:1] if positive is not None and len(names) == 2 else order
    wide = each.pivot(index="statistic", columns="class", values="text")
    page.table(
        ["Taken as positive", *(names[number] for number in order)],
        [(title, *(wide.at[key, names[n]] for n in order)) for key, title in TITLES.items() if key in wide.index],
    )
    matrix = found.confusion().astype(int).tolist()
    page.table(
        ["Label", *(f"Predicted {name}" for name in names)], [(n, *row) for n, row in zip(names, matrix, strict=True)]
    )
    page.text(
        f"Limits come from {metrics.BOOTSTRAPS:,} resamplings of whole patients, and for the AUC from DeLong's method"
        " for clustered cases. They show the luck of the sample, not that of training or of another scanner."
    )


def add_statuses(page: Page, statuses: Sequence[Status]) -> None:
    if noted := sorted((row for row in statuses if row.message), key=lambda row: row.ok):
        page.heading("Notes and failures")
        page.table(["Case", "Status", "Message"], [(r.name, r.status, r.message) for r in noted[:_MOST_STATUSES]])
        if len(noted) > _MOST_STATUSES:
            page.text(f"status.csv has all {len(noted):,}.")


def left_out(statuses: Sequence[Status]) -> list[str]:
    failed = sum(not row.ok for row in statuses)
    return [f"{failed} of {len(statuses)} inputs could not be used; see Notes and failures."] if failed else []
