import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
from bisect import insort
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from planted import case_table, contents, table, two_textures, write
from scipy import stats

from plaque_core import histology, runs
from plaque_core.cli.app import run as main
from plaque_core.errors import Cancelled, PlaqueError
from plaque_core.groups import holm
from plaque_core.histology import DEFAULT, cohort
from plaque_core.histology.groups import compare_groups
from plaque_core.histology.inputs import find_cases
from plaque_core.histology.sampling import commonest_range, poolable
from plaque_core.parallel import Workers

QUICK = DEFAULT.replace(k=2, max_k=3)
ROUGH = {"a": 1, "b": 3, "c": 2, "d": 0, "e": 6, "f": 7, "g": 5}  # columns of 8
PATIENTS = {"a": "007", "b": "007", "c": "7", "d": "NA", "e": "=1+1", "f": "<b>p", "g": "P5"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    rows = [
        {"Slide": write(folder / f"{name}.tif", two_textures(rough, seed)).name, "Patient": PATIENTS[name]}
        | {"Group": "high" if rough > 4 else "low", "age": 60 + len(PATIENTS[name]), "percent": name}
        for seed, (name, rough) in enumerate(ROUGH.items())
    ]
    return case_table(folder / "cases.csv", rows)


@pytest.fixture(scope="module")
def finished(study, tmp_path_factory):
    return histology.run(study, tmp_path_factory.mktemp("finished"), QUICK).folder


@pytest.fixture
def copy(finished, tmp_path):
    return Path(shutil.copytree(finished, tmp_path / "copy"))


@pytest.fixture
def measured(monkeypatch):
    """Names of the slides that are really measured."""
    names, real = [], cohort.measure_sizes
    monkeypatch.setattr(
        cohort, "measure_sizes", lambda slide, *rest: insort(names, Path(slide.name).stem) or real(slide, *rest)
    )
    return names


def rough(path, unit):
    return table(path).query("cluster == 2").set_index(unit)


def test_tables_give_the_planted_shares_by_slide_and_patient(finished):
    slides, patients = rough(finished / "composition.csv", "slide"), rough(finished / "patients.csv", "patient")

    assert slides.percent.to_dict() == pytest.approx({name: 100 * n / 8 for name, n in ROUGH.items()})
    assert slides.table_percent.tolist() == list(ROUGH)
    assert patients.percent.to_dict() == pytest.approx(
        {"007": 25, "7": 25, "NA": 0, "'=1+1": 75, "<b>p": 87.5, "P5": 62.5}
    )
    assert patients.loc["007", ["area_mm2", "analysed_area_mm2", "slides", "age"]].tolist() == pytest.approx(
        [0.24, 0.96, 2, 63]
    )
    assert rough(finished / "sections.csv", "slide").area_mm2.equals(slides.area_mm2)


def test_the_methods_paragraph_gives_the_groups_and_their_test(finished):
    assert "(high, n = 3 and low, n = 3) were compared" in (finished / "report.html").read_text("utf-8")


def test_groups_are_compared_by_patient(finished):
    groups = rough(finished / "groups.csv", "group")

    assert groups.patients.to_dict() == {"high": 3, "low": 3}
    assert groups.median_percent.to_dict() == pytest.approx({"high": 75, "low": 25})
    expected = stats.mannwhitneyu([75, 87.5, 62.5], [25, 25, 0]).pvalue
    assert groups.loc["low", ["p", "p_holm"]].tolist() == pytest.approx([expected, 2 * expected])


def test_holm_and_three_groups():
    patients = pd.DataFrame(
        {"cluster": 1, "cluster_name": "x", "group": [*"aabbcc", ""], "percent": [1, 2, 3, 4, 5, 6, 0.0]}
    )

    assert holm(pd.Series([0.04, 0.01, 0.03, 0.6])).sort_index().tolist() == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert compare_groups(patients).p[0] == pytest.approx(np.exp(-32 / 7 / 2))  # H = 32/7 on two degrees of freedom


@pytest.mark.parametrize(("second_group", "none"), [("y", ""), ("", ""), ("", "NA")])
def test_a_patient_in_two_groups_or_none_is_left_out_of_the_comparison_and_named(study, tmp_path, second_group, none):
    people = [
        ("a", "both", "x" * len(second_group)),
        ("b", "both", second_group),
        ("c", "p", "X"),
        ("e", "q", second_group),
    ]
    rows = [
        {"slide": study.parent / f"{name}.tif", "patient": patient, "group": group or none}
        for name, patient, group in people
    ]

    histology.run(case_table(tmp_path / "t.csv", rows), tmp_path / "out", QUICK)

    assert rough(tmp_path / "out/groups.csv", "group").patients.tolist() == [1] * (1 + len(second_group))
    assert f"{'one group' if second_group else 'no group'}: both" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize(("groups", "compared"), [(("", ""), False), (("x", "y"), True)])
def test_a_study_in_which_no_patient_has_one_group_still_runs(study, tmp_path, groups, compared):
    rows = [{"slide": study.parent / f"{n}.tif", "patient": "p", "group": g} for n, g in zip("ab", groups, strict=True)]

    histology.run(case_table(tmp_path / "t.csv", rows), tmp_path / "out", QUICK)

    assert (tmp_path / "out/groups.csv").exists() == compared
    assert ("more than one group: p" in (tmp_path / "out/report.html").read_text("utf-8")) == compared


def test_the_commonest_range_of_resolutions_is_the_largest_that_can_be_pooled():
    rng = np.random.default_rng(0)
    for _ in range(100):
        sizes = [rng.choice([None, round(rng.uniform(1, 3), 1)], p=[0.2, 0.8]) for _ in range(6)]
        ends = commonest_range(sizes, 2)
        kept = [size for size in sizes if poolable([*ends, size])]
        assert poolable(kept)
        assert not any(map(poolable, itertools.combinations(sizes, len(kept) + 1)))


def test_users_text_stays_text_and_the_gallery_spans_patients(finished):
    html, index = (finished / "report.html").read_text("utf-8"), histology.open_run(finished).index

    assert "&lt;b&gt;p" in html and "<b>p" not in html
    assert {patch.patient for patch in index.gallery if patch.cluster == 2} == set(PATIENTS.values()) - {"NA"}
    assert all((patch.x < 100 + 50 * ROUGH[patch.slide]) == (patch.cluster == 2) for patch in index.gallery)


def test_file_order_changes_nothing(study, tmp_path):
    files = sorted(study.parent.glob("*.tif"))[:3]

    assert contents(histology.run(files, tmp_path / "1", QUICK).folder) == contents(
        histology.run(files[::-1], tmp_path / "2", QUICK).folder
    )


def test_folders_give_each_slide_once_with_its_own_id(tmp_path, copy):
    files = [
        "x/1.svs",
        "y/1.SVS",
        "y/2.svs",
        "y/2.tif",
        "m.mrxs",
        "m/Data0000.jpg",
        "z.ome.zarr/.zgroup",
        "z.ome.zarr/0.png",
    ]
    for name in [*files, "y/._2.svs", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()

    cases = find_cases([tmp_path, tmp_path / "x/../x/1.svs"])

    assert [case.name for case in cases] == ["2_svs", "2_tif", "m", "x_1", "y_1", "z.ome"]


def test_links_are_slides_under_their_own_names(study, tmp_path):
    for name in ("p.tif", "q.tif"):
        (tmp_path / name).symlink_to(study.parent / "a.tif")
    (tmp_path / "loop").symlink_to(tmp_path)

    histology.run(tmp_path, tmp_path / "out", QUICK)

    assert rough(tmp_path / "out/composition.csv", "slide").percent.to_dict() == {"p": 12.5, "q": 12.5}


def test_the_files_of_a_dicom_slide_count_once(scanner_files):
    folder = scanner_files / "dicom/CMU-1-Small-Region"

    assert [case.name for case in find_cases(folder)] == ["CMU-1-Small-Region"]
    assert len(find_cases(list(folder.iterdir()))) == 1


def test_bad_and_unpoolable_slides_are_found_first_and_stop_nothing(study, tmp_path, measured, caplog):
    (tmp_path / "empty.svs").touch()
    others = [write(tmp_path / "coarse.tif", two_textures(2), 4), write(tmp_path / "bare.tif", two_textures(2), None)]
    inputs = [study.parent / "a.tif", study.parent / "b.tif", tmp_path / "empty.svs", tmp_path / "gone.svs", *others]
    errors_before_work = []

    def watch(step, done, total):
        if step == "Measuring slides":
            errors_before_work.append(len(caplog.records))

    run = histology.run(inputs, tmp_path / "out", QUICK, Workers(progress=watch))

    assert {row.name: row.status for row in run.failures} == {
        "bare": "resolution",
        "coarse": "resolution",
        "empty": "empty",
        "gone": "missing",
    }
    assert (measured, errors_before_work[0]) == (["a", "b"], 4)
    assert set(table(tmp_path / "out/composition.csv").slide) == {"a", "b"}
    assert "4 of 6 inputs failed" in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_case_tables_pixel_size_overrides_the_files(tmp_path):
    rows = [{"slide": write(tmp_path / "a.tif", two_textures(2), 9), "pixel_size_um": "2,0"}]

    histology.run(case_table(tmp_path / "t.csv", rows), tmp_path / "out", QUICK)

    assert table(tmp_path / "out/composition.csv").area_mm2.sum() == pytest.approx(0.48)


def test_work_is_reused_exactly_when_its_input_and_settings_are_unchanged(tmp_path, measured):
    files = [write(tmp_path / f"{name}.tif", two_textures(2), compression=None) for name in "ab"]

    def remeasured(settings):
        measured.clear()
        histology.run(files, tmp_path / "out", settings)
        return "".join(measured)

    assert [remeasured(QUICK), remeasured(QUICK), remeasured(QUICK.replace(k=3))] == ["ab", "", ""]
    assert table(tmp_path / "out/composition.csv").cluster.max() == 3
    before = files[1].stat()
    write(files[1], two_textures(6), compression=None)
    os.utime(files[1], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert remeasured(QUICK) == "b"
    assert rough(tmp_path / "out/composition.csv", "slide").percent.b == pytest.approx(75)
    assert remeasured(QUICK.replace(patch_size=25)) == "ab"
    assert not (tmp_path / "out/superseded").exists()


KILLED_AT_A_RENAME = """
import os, sys
from plaque_core.cli import main
left, real = int(sys.argv.pop()), os.replace
def replace(source, target, **options):
    global left
    left -= "zarr" not in str(source) or "partial" not in str(source)
    if left == 0:
        os._exit(9)
    real(source, target, **options)
os.replace = os.rename = replace
main()
"""


@pytest.mark.parametrize("moment", [2, 8, 20, 45])
def test_a_killed_run_resumes_to_the_same_results(study, tmp_path, moment):
    files = [study.parent / "a.tif", study.parent / "e.tif"]
    histology.run(files, tmp_path / "out", QUICK.replace(patch_size=25))
    command = ["histology", "run", *map(str, files), "--k", "2", "--max-k", "3", "--out", str(tmp_path / "out")]

    assert subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, *command, str(moment)]).returncode == 9
    assert main(command) == 0

    assert contents(tmp_path / "out") == contents(histology.run(files, tmp_path / "unbroken", QUICK).folder)


def test_a_full_disk_or_a_stop_leaves_earlier_results_whole(study, copy, finished, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    def stop(step, done, total):
        if step == "Writing the report":
            raise Cancelled

    with pytest.raises(Cancelled):
        histology.run(study, copy, QUICK.replace(k=3), Workers(progress=stop))
    monkeypatch.setattr("pyarrow.parquet.write_table", full)
    for settings in (QUICK.replace(k=3), QUICK.replace(patch_size=25)):
        with pytest.raises(PlaqueError, match="copy cannot be written: No space left"):
            histology.run(study, copy, settings)

    assert contents(copy) == contents(finished)


def test_nothing_of_the_users_is_overwritten_or_removed(study, copy, tmp_path):
    (copy / "slides/b/notes.txt").write_text("mine")
    (copy / "composition.csv").write_text("edited by me")

    histology.run(study.parent / "a.tif", copy, QUICK)

    assert (copy / "slides/b/notes.txt").read_text() == "mine"
    assert (copy / "superseded/1/composition.csv").read_text() == "edited by me"
    assert (copy / "superseded/1/slides/b/patches.parquet").exists()
    assert [file.parent.name for file in copy.glob("slides/*/patches.parquet")] == ["a"]
    (tmp_path / "report.html").write_text("mine too")
    with pytest.raises(PlaqueError, match="report.html was not written by plaque"):
        histology.run(study, tmp_path, QUICK)
    assert (tmp_path / "report.html").read_text() == "mine too"


def test_a_run_that_fails_entirely_leaves_earlier_results(copy, finished):
    with pytest.raises(PlaqueError, match="typo.svs does not exist"):
        histology.run("typo.svs", copy)

    assert contents(copy) | {"status.csv": b""} == contents(finished) | {"status.csv": b""}


def test_two_runs_cannot_share_a_folder(study, tmp_path):
    with runs.writing(tmp_path), pytest.raises(PlaqueError, match="another run"):
        histology.features(study, tmp_path)


def test_apply_gives_later_slides_the_same_clusters(finished, tmp_path):
    fine = write(tmp_path / "fine.tif", two_textures(8, 9).repeat(2, 0).repeat(2, 1), 1)
    coarse = write(tmp_path / "coarse.tif", two_textures(8), 4)

    assert (
        main(
            ["histology", "apply", str(finished / "model.json"), str(fine), str(coarse), "--out", str(tmp_path / "out")]
        )
        == 1
    )

    assert table(tmp_path / "out/composition.csv").percent.tolist() == [0, 100]
    assert table(tmp_path / "out/status.csv").status.tolist() == ["resolution", "ok"]


def test_names_merges_and_rejections_reach_every_table_and_survive_reruns(study, tmp_path):
    out, settings = tmp_path / "out", QUICK.replace(k=4)
    histology.run(study, out, settings)
    before = table(out / "composition.csv").pivot(index="slide", columns="cluster", values="area_mm2")

    for change in (["1", "@core", "--colour", "#112233"], ["2", "--merge-into", "1"], ["3", "--reject"]):
        assert main(["histology", "name", str(out), *change]) == 0
    (out / "report.html").unlink()
    histology.run(study, out, settings)

    after = table(out / "composition.csv").query("cluster == 1").set_index("slide")
    np.testing.assert_allclose(after.percent, 100 * (before[1] + before[2]) / (before[1] + before[2] + before[4]))
    np.testing.assert_allclose(table(out / "slides.csv").rejected_area_mm2, before[3])
    for name in ("composition", "sections", "patients", "groups"):
        assert set(table(out / f"{name}.csv").cluster_name) == {"'@core", "Cluster 4"}
    assert "@core" in set(pd.read_parquet(out / "slides/a/patches.parquet").cluster_name)
    outlines = json.loads((out / "slides/a/clusters.geojson").read_text())["features"]
    assert outlines[0]["properties"]["classification"] == {"name": "@core", "color": [17, 34, 51]}
    assert "Cluster 3 was rejected" in (out / "report.html").read_text("utf-8")

    histology.run(study, out, QUICK)

    assert histology.load_model(out / "superseded/1").clusters[1].name == "@core"


def test_a_merge_that_makes_no_sense_is_refused(finished):
    model = histology.load_model(finished)

    for changes in ({"merge_into": 9}, {"merge_into": 1}, {"merge_into": 2, "rejected": True}):
        with pytest.raises(PlaqueError, match="can merge only"):
            model.edit(1, **changes)
    with pytest.raises(PlaqueError, match="At least one"):
        model.edit(1, rejected=True).edit(2, rejected=True)


@pytest.mark.parametrize(("origin", "shift"), [("qupath", (30, 70)), ("slide", (0, 0))])
def test_outlines_limit_the_tissue_and_geojson_counts_from_qupaths_corner(
    tmp_path, monkeypatch, measured, origin, shift
):
    real = cohort.open_slide
    monkeypatch.setattr(cohort, "open_slide", lambda *arguments: replace(real(*arguments), origin=(70, 30)))

    def outline(name, *boxes):
        shapes = [shapely.geometry.mapping(shapely.box(*np.subtract(box, shift * 2))) for box in boxes]
        (tmp_path / name).write_text(json.dumps([{"type": "Feature", "geometry": shape} for shape in shapes]))
        return name

    regions = {
        "include": outline("in.json", (0, 0, 400, 500)),
        "exclude": outline("ex.json", (0, 0, 600, 200), (0, 450, 50, 490)),
    }
    cases = case_table(tmp_path / "t.csv", [{"slide": write(tmp_path / "a.tif", two_textures(2))} | regions])

    run = histology.run(cases, tmp_path / "out", QUICK.replace(geojson_origin=origin))

    assert table(tmp_path / "out/composition.csv").area_mm2.tolist() == pytest.approx([0.16, 0.08])
    assert "1 outline(s) cover no tissue" in run.statuses[0].message and "left out 50.0%" in run.statuses[0].message
    written = json.loads((tmp_path / "out/slides/a/clusters.geojson").read_text())["features"][1]["geometry"]
    assert shapely.geometry.shape(written).bounds == tuple(np.subtract((100, 200, 200, 400), shift * 2))
    outline("ex.json", (0, 0, 600, 500))
    with pytest.raises(PlaqueError, match="leave no tissue"):
        histology.run(cases, tmp_path / "out", QUICK.replace(geojson_origin=origin))
