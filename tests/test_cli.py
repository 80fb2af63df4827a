import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
import zarr
from planted import contents, damage, glass, table, two_textures, write

from plaque_core.cli.app import run as main
from plaque_core.histology import PAPER, HistologySettings


def plaque(*arguments):
    return main([str(argument) for argument in arguments])


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, **options).stdout


@pytest.fixture
def slide(tmp_path):
    return write(tmp_path / "block.tif", two_textures(2))


def test_run_writes_the_promised_files_and_they_agree(slide, tmp_path):
    out = tmp_path / "out"

    assert plaque("histology", "run", slide, "--out", out) == 0

    patches = pd.read_parquet(out / "slides/block/patches.parquet")
    assert patches[["y", "x"]].to_numpy().tolist() == [[y, x] for y in range(100, 400, 50) for x in range(100, 500, 50)]
    assert patches.cluster.tolist() == [2, 2, 1, 1, 1, 1, 1, 1] * 6
    composition = table(out / "composition.csv")
    assert composition[["slide", "cluster"]].to_numpy().tolist() == [["block", 1], ["block", 2]]
    assert composition.area_mm2.tolist() == pytest.approx([0.36, 0.12])
    assert composition.percent.tolist() == pytest.approx([75, 25])
    maps = zarr.open_group(out / "slides/block/maps.ome.zarr", mode="r")
    assert np.array_equal(maps["labels/clusters/0"][2:8, 2:10].ravel(), patches.cluster)
    assert maps["labels/tissue/0"][...].sum() == 300 * 400 / 16
    place = maps["labels/clusters"].attrs["multiscales"][0]["datasets"][0]["coordinateTransformations"]
    assert (place[0]["scale"], place[1]["translation"]) == ([100, 100], [49, 49])
    rough = json.loads((out / "slides/block/clusters.geojson").read_text())["features"][1]
    assert shapely.geometry.shape(rough["geometry"]).equals(shapely.box(100, 100, 200, 400))
    assert rough["properties"]["classification"] == {"name": "Cluster 2", "color": [230, 159, 0]}
    assert table(out / "status.csv").iloc[0, :3].tolist() == [str(slide), "ok", ""]


def test_the_report_is_self_contained_and_its_methods_follow_the_settings(slide, tmp_path):
    flags = "--method gmm --k 3 --patch-size 25 --levels 64 --features entropy contrast --directions 0 90 --seed 7"

    plaque("histology", "run", slide, "--out", tmp_path / "out", *flags.split())

    html = (tmp_path / "out/report.html").read_text("utf-8")
    assert html.count("src=") == html.count('src="data:') >= 8
    for phrase in ["25 × 25 pixels (50 µm)", "64 levels", "0° and 90°", "contrast and entropy", "seed 7) into k = 3"]:
        assert phrase in html
    assert "clustered by a Gaussian mixture" in html


def test_flags_override_a_settings_file_which_overrides_a_preset(slide, tmp_path):
    (tmp_path / "mine.toml").write_text("patch_size = 40\nlevels = 32\n")
    flags = ["--preset", "paper", "--settings", tmp_path / "mine.toml", "--patch-size", 50, "--resolution", 2]

    plaque("histology", "features", slide, "--out", tmp_path / "out", *flags)

    assert HistologySettings.load(tmp_path / "out/settings.toml") == PAPER.replace(levels=32, resolution=2)
    assert not (tmp_path / "out/report.html").exists()


def test_saved_settings_repeat_a_run_exactly(slide, tmp_path):
    plaque("histology", "run", slide, "--out", tmp_path / "a", "--preset", "paper", "--k", 3, "--workers", 1)

    plaque("histology", "run", slide, "--out", tmp_path / "b", "--settings", tmp_path / "a/settings.toml")

    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_sweep_gives_the_scores_of_separate_runs_and_leaves_hopeless_sizes_empty(slide, tmp_path):
    assert plaque("histology", "sweep", slide, "--out", tmp_path / "sweep", "--sizes", 25, 50, 900) == 0
    plaque("histology", "run", slide, "--out", tmp_path / "run", "--patch-size", 25)

    sweep, single = table(tmp_path / "sweep/sweep.csv"), json.loads((tmp_path / "run/clustering.json").read_text())
    assert list(sweep.columns[:6]) == ["patch_size", "k", "silhouette", "davies_bouldin", "ari", "nmi"]
    expected = [
        25,
        len(single["model"]["clusters"]),
        single["silhouette"],
        single["davies_bouldin"],
        single["agreement"]["ari"],
        single["agreement"]["nmi"],
    ]
    assert sweep.iloc[0, :6].tolist() == pytest.approx(expected)
    assert sweep.iloc[2, 1:6].isna().all()
    assert "25, 50 and 900 pixels" in (tmp_path / "sweep/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.write_text("Dear colleague," * 50), "not a slide or image"),
        (lambda path: path.write_bytes(write(path, two_textures(2)).read_bytes()[:-20_000]), "truncated"),
        (lambda path: write(path, glass(500, 500)), "is blank"),
        (lambda path: write(path, two_textures(1, columns=2, rows=1)), "fewer than k = 4"),
    ],
)
def test_bad_input_gets_one_sentence_and_no_result(tmp_path, capsys, make, cause):
    make(tmp_path / "bad.tif")

    assert plaque("histology", "run", tmp_path / "bad.tif", "--out", tmp_path / "out", "--k", 4) == 1

    (line,) = capsys.readouterr().err.splitlines()
    assert "bad.tif" in line and cause in line
    assert sorted(contents(tmp_path / "out")) == ["settings.toml", "status.csv"]
    assert cause in table(tmp_path / "out/status.csv").message[0]


@pytest.mark.parametrize(
    ("text", "cause"), [("k = 1", "k = 1"), ("patchsize = 3", "patchsize"), ("k = ", "cannot be read")]
)
def test_a_bad_settings_file_is_named(slide, tmp_path, capsys, text, cause):
    (tmp_path / "s.toml").write_text(text)

    assert plaque("histology", "run", slide, "--out", tmp_path / "out", "--settings", tmp_path / "s.toml") == 1

    error = capsys.readouterr().err
    assert "s.toml" in error and cause in error


def test_lost_area_reaches_the_terminal_the_tables_and_the_report(tmp_path, capsys):
    slide = write(tmp_path / "a.tif", two_textures(2), compression="jpeg")
    damage(slide, 1 * 5 + 2)

    assert plaque("histology", "run", slide, "--out", tmp_path / "out") == 0

    said = "0.12 mm² of tissue (25.0%) was left out"
    assert said in capsys.readouterr().err
    assert said in table(tmp_path / "out/status.csv").message[0]
    assert said in (tmp_path / "out/report.html").read_text("utf-8")
    assert table(tmp_path / "out/slides.csv").lost_area_mm2[0] == pytest.approx(0.12)


def test_an_uncalibrated_image_gets_no_square_millimetres(tmp_path):
    plaque("histology", "run", write(tmp_path / "a.tif", two_textures(2), um=None), "--out", tmp_path / "out")

    composition = table(tmp_path / "out/composition.csv")
    assert composition.area_mm2.isna().all()
    assert composition.percent.tolist() == pytest.approx([75, 25])


def test_every_real_file_works_or_is_refused_with_its_true_cause(scanner_files, tmp_path):
    refused = {"small_dicom": "no ImageType"} | dict.fromkeys(["DAPI", "smalltif", "small_vectra"], "fluorescence")

    assert plaque("histology", "features", scanner_files, "--out", tmp_path) == 1

    status = table(tmp_path / "status.csv")
    assert len(status) == 12
    for row in status.itertuples():
        cause = next((cause for name, cause in refused.items() if name in row.input), None)
        assert cause in row.message if row.status != "ok" else cause is None
    assert (status.status == "ok").sum() == 8


def test_demo(tmp_path, capsys):
    assert plaque("demo", tmp_path) == 0

    assert str(tmp_path / "histology/report.html") in capsys.readouterr().out
    assert len(table(tmp_path / "histology/composition.csv")) == 4
    said = table(tmp_path / "classifier/predictions.csv")
    assert (said.label == said.predicted).mean() > 0.7
    assert "drawn phantoms" in (tmp_path / "classifier/model/model.json").read_text()
    plaques = table(tmp_path / "ultrasound/measurements.csv")
    assert len(plaques) == 12 and (plaques.gsm - plaques.true_gsm).abs().max() <= 3


def test_commands_load_only_what_they_need(slide, tmp_path):
    def loaded(*arguments):
        code = f"import sys; from plaque_core.cli.app import run; run({[*map(str, arguments)]}); print(*sys.modules)"
        return set(python(code).splitlines()[-1].split())

    features = ["histology", "features", slide, "--out", tmp_path / "out"]
    assert not loaded("histology", "run", "--help") & {"numpy", "dask"}
    assert not loaded(*features) & {"pandas", "sklearn", "matplotlib", "qtpy", "napari"}
    assert "numba" not in loaded(*features)  # nothing is left to do


def test_kernels_run_where_no_cache_can_be_written():
    code = """
import numba.core.caching, numpy
numba.core.caching.CacheImpl._locator_classes = []
from plaque_core.histology.morphology import grown
print(grown(numpy.eye(3, dtype=bool)).sum())
"""
    assert python(code).strip() == "9"


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_ctrl_c_stops_without_a_traceback_or_results(artery_file, tmp_path):
    command = [sys.executable, "-m", "plaque_core", "histology", "sweep", artery_file, "--out", tmp_path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:  # fmt: skip
        process.stdout.readline()
        process.send_signal(signal.SIGINT)

        assert process.communicate()[1] == "Stopped. The same command resumes.\n"
    assert (process.returncode, contents(tmp_path)) == (130, {})


@pytest.mark.parametrize("script", ["one_slide.py", "cohort.py", "classifier.py"])
def test_examples_run(script, tmp_path):
    subprocess.run([sys.executable, Path(__file__).parents[1] / "examples" / script, tmp_path], check=True)

    assert (tmp_path / "results/report.html").exists()


def test_the_results_say_how_a_slide_was_read_and_what_its_lumen_holds(tmp_path):
    image = two_textures(2)
    image[200:300, 300:400] = glass(100, 100)
    slide = write(tmp_path / "a.tif", image.repeat(4, 0).repeat(4, 1), 0.5, (1, 2), None)

    plaque("histology", "run", slide, "--out", tmp_path / "out", "--k", 2, "--max-k", 3)

    row = table(tmp_path / "out/slides.csv").iloc[0]
    assert row[["reader", "level", "pixel_size_um", "resolution_um"]].tolist() == ["tifffile", 1, 0.5, 2]
    assert "TIFF" in row.pixel_size_source
    assert row[["tissue_area_mm2", "enclosed_empty_area_mm2"]].tolist() == pytest.approx([0.44, 0.04], abs=0.002)
    assert "without a colour profile" in (tmp_path / "out/report.html").read_text("utf-8")
