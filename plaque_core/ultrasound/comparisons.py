"""Group differences and rank correlations, with the patient as the unit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from plaque_core.cases import MISSING
from plaque_core.groups import holm, rank_test, rank_test_name, spearman

MAX_GROUPS = 8


def patient_of(table: pd.DataFrame) -> pd.Series:
    """A scan without a patient counts as a patient of its own, however many plaques or frames it has."""
    return table.patient.where(table.patient != "", "\0" + table.image).rename("patient")


def patients_by_label(table: pd.DataFrame, measures: Sequence[str]) -> pd.DataFrame:
    """Return each patient's mean under each label. Rows without a label are left out."""
    table = table[table.label != ""]
    return table[list(measures)].astype(float).groupby([table.label, patient_of(table)]).mean()


def compare_groups(means: pd.DataFrame) -> pd.DataFrame:
    """Return each measure's quartiles under each label, and one test for each measure."""
    rows = []
    for measure in means:
        wide = means[measure].unstack("label")
        test, tested, p = _test(wide.dropna(how="all").dropna(axis=1, how="all"))
        for label in wide:
            own = wide[label].dropna()
            rows.append((measure, label, len(own), *own.quantile([0.5, 0.25, 0.75]), test, tested, p))
    columns = ["measure", "label", "patients", "median", "q1", "q3", "test", "patients_tested", "p"]
    table = pd.DataFrame(rows, columns=columns)
    return table.assign(p_holm=table.measure.map(holm(table.groupby("measure").p.first())))


def correlate(table: pd.DataFrame, measures: Sequence[str], others: pd.DataFrame) -> pd.DataFrame:
    """Return Spearman's rho of each measure with each column of `others`, and with each later measure."""
    numbers, patient, rows = table[list(measures)].astype(float).join(others), patient_of(table), []
    pairs = [(one, other) for other in others for one in measures]
    for one, other in pairs + [(one, other) for index, one in enumerate(measures) for other in measures[index + 1 :]]:
        both = numbers[[one, other]].dropna().groupby(patient).mean()
        rho, p = spearman(both[one], both[other])
        if not np.isnan(rho):
            rows.append((one, other, len(both), rho, p))
    found = pd.DataFrame(rows, columns=["measure", "against", "patients", "rho", "p"])
    return found.assign(p_holm=found.p.groupby(found.against.isin(others.columns)).transform(holm))


def numeric_columns(about: pd.DataFrame) -> pd.DataFrame:
    """Return the columns whose every filled cell is a number, with a decimal point or comma."""
    text = about.mask(about.map(lambda cell: cell.upper() in (*MISSING, "-")))
    numbers = text.apply(lambda column: pd.to_numeric(column.astype(str).str.replace(",", "."), errors="coerce"))
    return numbers.loc[:, (numbers.count() == text.count()) & (text.count() > 0)].astype(float)


def _test(wide: pd.DataFrame) -> tuple[str, int, float]:
    """Patients under two labels are not independent: they are tested as pairs if they are most, and else left out."""
    single = wide.count(axis=1) == 1
    if wide.shape[1] == 2 and single.mean() < 0.5:
        change = wide[~single].diff(axis=1).iloc[:, 1]
        return "Wilcoxon signed-rank", len(change), stats.wilcoxon(change).pvalue if change.any() else 1.0
    groups = [own for label in wide if len(own := wide[single][label].dropna())]
    return rank_test_name(len(groups)), int(single.sum()) * (len(groups) > 1), rank_test(groups)
