"""Histology beside ultrasound."""

import numpy as np
import pytest
from planted import case_table, table, two_textures, write
from scipy import stats

from plaque_core import histology, ultrasound
from plaque_core.cli.app import run as plaque
from plaque_core.errors import PlaqueError
from plaque_core.joining import join
from plaque_core.ultrasound.phantom import write_sample


def runs(folder, slides, scans):
    """Stand-in runs from (patient, side, core mm², other mm²) and (patient, side, gsm, normalised)."""
    (folder / "h").mkdir(), (folder / "u").mkdir()
    rows = [
        {"slide": n, "cluster": c, "area_mm2": a, "area_px": 1, "cluster_name": name, "patient": patient, "side": side}
        | {"Cluster": "of the case table"}
        for n, (patient, side, *areas) in enumerate(slides)
        for c, (name, a) in enumerate(zip(("$Core$", "<b>Cap"), areas, strict=True), 1)
    ]
    case_table(folder / "h/composition.csv", rows)
    keys = "GSM", "patient", "side", "gsm", "normalised"  # the first is carried from a case table
    case_table(folder / "u/measurements.csv", [dict(zip(keys, (0, *scan), strict=True)) for scan in scans])
    return folder / "h", folder / "u", folder / "out"


def test_arteries_are_matched_pooled_and_correlated_by_patient(tmp_path):
    rng = np.random.default_rng(0)
    core, gsm = rng.uniform(1, 9, 12), rng.uniform(10, 90, 12)
    slides = [(f"P{n:02}", "L", c, 10 - c) for n, c in enumerate(core)] + [("P00", "left", 0, 30), ("7", "R", 1, 1)]
    scans = [(f"p{n:02}", "Left", g, True) for n, g in enumerate(gsm)]
    scans += [("P01", "left", gsm[1] + 10, True), ("P02", "left", 200, False), ("P03", "right", 5, True)]
    scans += [("007", "right", 5, True), ("", "left", 5, True)]

    run = join(*runs(tmp_path, slides, scans))

    joined = table(run.folder / "joined.csv").set_index(["patient", "side"])
    percent, gsm[1] = np.r_[core[0] / 40, core[1:] / 10] * 100, gsm[1] + 5
    np.testing.assert_allclose(joined.dropna()[["cluster_1_percent", "gsm"]], np.c_[percent, gsm])
    assert len(joined) == 15 and np.isnan(joined.gsm["7", "right"])
    found = table(run.folder / "correlations.csv").set_index("cluster_name").loc["$Core$"]
    assert (found.patients, found.rho, found.p) == pytest.approx((12, *stats.spearmanr(percent, gsm)))
    assert "12 of 13 arteries" in run.statuses[0].message and "1 scan(s) are not" in run.statuses[0].message
    assert "Only in ultrasound: 007 right, P03 right. Only in histology: 7 right." in run.statuses[0].message
    assert "1 row(s) of measurements.csv name no patient" in run.statuses[0].message
    assert "<b>Cap" not in (run.folder / "report.html").read_text()


def test_a_missing_side_is_never_guessed_between_two(tmp_path):
    scans = [("A", "L", 10, True), ("B", "L", 20, True), ("B", "R", 30, True)]

    run = join(*runs(tmp_path, [("A", "", 1, 1), ("B", "NA", 1, 3)], scans))

    assert table(run.folder / "joined.csv").dropna()[["patient", "side", "gsm"]].values.tolist() == [["A", "left", 10]]
    assert "not matched for B" in run.statuses[0].message


def test_refusals_name_their_cause(tmp_path):
    slides, scans, out = runs(tmp_path, [("7", "", 1, 1)], [("007", "", 10, True)])

    for arguments, cause in [
        ((slides, scans, out), "the first lists '7', and the second '007'"),
        ((scans, slides, out), "histology run first"),
        ((slides, scans, scans), "holds one of the runs"),
        ((slides, [scans, scans], out), "More than one"),
    ]:
        with pytest.raises(PlaqueError, match=cause):
            join(*arguments)


def test_real_runs_join_alike_from_the_command_and_the_widget(window, tmp_path):
    measured = table(ultrasound.measure(write_sample(tmp_path / "scans"), tmp_path / "u").folder / "measurements.csv")
    darkest = measured.groupby("patient").gsm.mean().drop_duplicates().sort_values().index[:4]
    slides = [
        {"slide": write(tmp_path / f"{n}.tif", two_textures(n, n)), "patient": p} for n, p in enumerate(darkest, 1)
    ]
    histology.run(case_table(tmp_path / "slides.csv", slides), tmp_path / "h", histology.DEFAULT.replace(k=2))
    widget = window.widget("Join modalities")
    widget.histology.value, widget.measures.value, widget.folder.value = (tmp_path / name for name in "huw")

    assert plaque(["join", str(tmp_path / "h"), str(tmp_path / "u"), "--out", str(tmp_path / "c")]) == 0
    window.press("Join modalities")

    found = table(tmp_path / "c/correlations.csv")
    assert found.query("measure == 'gsm'").set_index("against").rho.cluster_2_percent == pytest.approx(1)
    assert table(tmp_path / "w/correlations.csv").equals(found) and widget.table.rowCount() > 0
