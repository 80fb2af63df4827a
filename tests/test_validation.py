"""Clusters scored against outlines whose answer is known."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from planted import outlines, table, two_textures, write
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from plaque_core import histology
from plaque_core.cli.app import run as plaque
from plaque_core.errors import PlaqueError
from plaque_core.histology import DEFAULT
from plaque_core.histology.inputs import find_cases
from plaque_core.histology.validation import _Owners


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Slide a has 2 rough columns of patches, cluster 2, and 6 smooth ones. Slide b has 4 of each."""
    folder = tmp_path_factory.mktemp("validation")
    slides = [write(folder / f"{name}.tif", two_textures(rough)) for name, rough in (("a", 2), ("b", 4))]
    return histology.run(slides, folder / "run", DEFAULT.replace(k=2)).folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_scores_confusion_dice_and_names_against_hand_counts(run, tmp_path):
    # The core is drawn inside the plaque, a column too wide; the plaque takes in a column of glass.
    outlines(tmp_path / "drawn/A.geojson", ("Core", 100, 100, 250, 400), ("=Cap", 100, 100, 550, 400))
    outlines(tmp_path / "drawn/b.tif.geojson", ("core", 100, 100, 300, 200), ("Ignore*", 300, 100, 400, 200))
    truth, found = [0] * 18 + [1] * 30 + [0] * 8, [2] * 12 + [1] * 36 + [2] * 8

    assert plaque(["histology", "validate", str(run), "--annotations", str(tmp_path / "drawn")]) == 0

    out = run / "validation"
    scores = table(out / "validation.csv")
    assert scores[["slide", "patches"]].to_numpy().tolist() == [["", 56], ["a", 48], ["b", 8]]
    assert scores.ari[0] == pytest.approx(adjusted_rand_score(truth, found)) and np.isnan(scores.ari[2])
    assert scores.nmi[0] == pytest.approx(normalized_mutual_info_score(truth, found))
    assert table(out / "confusion.csv").to_numpy().tolist() == [["'=Cap", 30, 0], ["Core", 6, 20]]
    classes = table(out / "classes.csv")
    assert classes.dice.tolist() == pytest.approx([60 / 66, 40 / 46])
    assert classes.measured_percent.tolist() == pytest.approx([100 * 30 / 36, 100])
    assert table(out / "names.csv").suggested_name.tolist() == ["'=Cap", "Core"]
    assert f"Adjusted Rand index {scores.ari[0]:.3f}" in (out / "report.html").read_text()


def test_a_runs_own_outlines_score_one(run, tmp_path):
    shutil.copy(run / "slides/b/clusters.geojson", tmp_path / "b.geojson")

    out = histology.validate(run, tmp_path / "b.geojson", tmp_path / "out").folder

    assert table(out / "validation.csv").loc[0, ["patches", "ari", "nmi"]].tolist() == [48, 1, 1]


def test_a_file_that_fits_no_slide_gets_its_row_and_stops_no_other(run, tmp_path):
    outlines(tmp_path / "drawn/a.geojson", ("Core", 100, 100, 200, 400))
    outlines(tmp_path / "drawn/b.geojson", ("Core", 0, 0, 90, 90))
    outlines(tmp_path / "drawn/c.geojson", ("Core", 100, 100, 200, 400))

    statuses = histology.validate(run, tmp_path / "drawn").statuses

    assert [row.status for row in statuses] == ["ok", "outline", "unmatched"]
    assert "b.geojson" in statuses[1].message and "are they this slide's" in statuses[1].message


def test_refusals_name_their_cause(run, tmp_path):
    with pytest.raises(PlaqueError, match="have 0 classes"):
        histology.validate(run, outlines(tmp_path / "a.geojson", ("", 100, 100, 200, 400)))
    with pytest.raises(PlaqueError, match="holds no GeoJSON"):
        histology.validate(run, run)
    with pytest.raises(PlaqueError, match="holds the run itself"):
        histology.validate(run, tmp_path / "a.geojson", run)


def test_a_run_whose_inputs_all_failed_is_not_called_interrupted(tmp_path):
    with pytest.raises(PlaqueError):
        histology.run(tmp_path / "missing.tif", tmp_path / "out")

    with pytest.raises(PlaqueError, match="its status.csv says"):
        histology.validate(tmp_path / "out", tmp_path)


@pytest.mark.parametrize("name", ["s0", "S0.ome", "s0.ome.tif", "s0.ome.tif - 20x"])
def test_outlines_find_their_slide_by_the_names_that_people_and_qupath_give(name):
    members = [SimpleNamespace(case=case) for case in find_cases(["s0.ome.tif", "s01.ome.tif"])]

    assert _Owners([file := Path(f"{name}.geojson")], members, lone=False).of(file) is members[0]


def test_a_validation_outlasts_a_new_name_but_not_other_clusters(run, tmp_path):
    drawn = outlines(tmp_path / "a.geojson", ("Rough", 100, 100, 200, 400), ("Smooth", 200, 100, 500, 400))
    scores = histology.validate(run, drawn).folder / "validation.csv"

    histology.rename(run, histology.load_model(run).edit(2, name="Rough"))
    assert scores.exists()
    histology.rename(run, histology.load_model(run).edit(2, merge_into=1))
    assert not scores.exists() and (run / "superseded/1/validation/validation.csv").exists()
    assert table(histology.validate(run, drawn).folder / "validation.csv").ari[0] == 0
    histology.run(
        [case.path for case in histology.open_run(run).cases.values()], run, DEFAULT.replace(k=2, smoothing=1)
    )
    assert not scores.exists()
