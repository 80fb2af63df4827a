"""Compare composition between groups, with the patient as the unit."""

import pandas as pd

from plaque_core.groups import holm, rank_test, rank_test_name


def compare_groups(patients: pd.DataFrame) -> pd.DataFrame:
    """Return each cluster's percent in each group, and one test for each cluster, Holm-corrected over the clusters.

    `patients` has a row for each patient and cluster, with `group` and `percent`. Patients with no group are left out.
    """
    grouped = patients[(patients.group != "") & patients.percent.notna()]
    each = grouped.groupby(["cluster", "cluster_name", "group"]).percent
    quartiles = {f"{name}_percent": each.quantile(q) for name, q in (("median", 0.5), ("q1", 0.25), ("q3", 0.75))}
    table = pd.DataFrame({"patients": each.count(), **quartiles}).reset_index()
    p = pd.Series(
        {
            n: rank_test([own.to_numpy() for _, own in rows.groupby("group").percent])
            for n, rows in grouped.groupby("cluster")
        }
    )
    test = rank_test_name(grouped.group.nunique())
    return table.assign(test=test, p=table.cluster.map(p), p_holm=table.cluster.map(holm(p)))
