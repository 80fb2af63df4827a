"""A study from its first check to another machine: contact sheet, masks of the user's own, and moved folders."""

import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import tifffile
import vendor_files
from PIL import Image
from planted import case_table, glass, outlines, stained, table, two_textures, write

from plaque_core import histology
from plaque_core.cli.app import run as main
from plaque_core.errors import PlaqueError
from plaque_core.histology import DEFAULT, cohort
from plaque_core.histology.corrections import save_mask
from plaque_core.histology.inputs import Case, find_cases
from plaque_core.histology.mask_images import read_mask_image
from plaque_core.histology.steps import Steps
from plaque_core.parallel import Workers

QUICK = DEFAULT.replace(k=2, max_k=3)
TOP = np.repeat(np.arange(500)[:, None] < 200, 600, axis=1)  # of the 0.48 mm² block, it covers 0.16


def paletted(labels, colours):
    image = Image.fromarray(labels.astype(np.uint8))
    image.putpalette(colours)
    return image


MASKS = {
    "255.png": lambda path: Image.fromarray(TOP * np.uint8(255)).save(path),
    "bit.png": lambda path: Image.fromarray(TOP[::10, ::10]).save(path),
    "16.png": lambda path: Image.fromarray(TOP[::4, ::4].astype(np.uint16)).save(path),
    "alpha.png": lambda path: Image.fromarray(TOP[..., None] * np.uint8([0, 0, 0, 255])).save(path),
    "qupath.png": lambda path: paletted(TOP, [255, 255, 255, 200, 0, 0]).save(path),
    "bit.tif": lambda path: tifffile.imwrite(path, TOP, rowsperstrip=7),
    "labels.tif": lambda path: tifffile.imwrite(path, TOP * np.int32(np.arange(600) // 300 + 1), tile=(64, 48)),
    "planes.tif": lambda path: tifffile.imwrite(
        path, TOP[::5, ::5] * np.uint8([0, 255, 0])[:, None, None], photometric="rgb", planarconfig="separate"
    ),
}


@pytest.fixture
def slide(tmp_path):
    return write(tmp_path / "slides/a.tif", two_textures(2))


@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize(("column", "tissue"), [("include", 0.16), ("exclude", 0.32)])
def test_mask_images_of_every_convention_limit_the_tissue(slide, tmp_path, name, column, tissue):
    MASKS[name](tmp_path / name)
    opened = histology.open_slide(slide)

    mask = histology.restrict(histology.find_tissue(opened), **{column: histology.read_areas(tmp_path / name, opened)})

    assert np.count_nonzero(mask.sections.pixels) * 64e-6 == pytest.approx(tissue)
    assert mask.excluded_pixels * 4e-6 == pytest.approx(0.48 - tissue)


def test_a_large_mask_is_read_reduced_and_in_place(tmp_path):
    marked = np.random.default_rng(0).random((31, 41)) < 0.5
    tifffile.imwrite(tmp_path / "m.tif", marked.repeat(100, 0).repeat(100, 1)[:-3, :-1].view(np.uint8), tile=(240, 256))
    slide = histology.slide_from_array(np.broadcast_to(np.uint8(0), (3097, 4099)), pixel_size_um=0.5)

    found = read_mask_image(tmp_path / "m.tif", slide)

    assert found.pixels.size < 4e6
    for offset in (3, 95):
        assert np.array_equal(found.sample(np.arange(31) * 100 + offset, np.arange(41) * 100 + offset), marked)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (Image.fromarray(TOP[:, :500]), "500 × 500 pixels and .* 600 × 500"),
        (Image.fromarray(TOP.repeat(2, 0).repeat(2, 1)), "at its size or reduced"),
        (Image.fromarray(two_textures(2)), "a picture rather than a mask"),
        (Image.fromarray(255 - TOP[..., None] * np.uint8([0, 255, 255])), "all of it is marked"),
        (paletted(TOP, [255, 255, 255, 0, 0, 0]), "could be the outside"),
    ],
)
def test_an_image_that_is_no_mask_of_the_slide_is_refused(slide, tmp_path, image, cause):
    image.save(tmp_path / "m.png")

    with pytest.raises(PlaqueError, match=f"m.png.*{cause}"):
        histology.read_areas(tmp_path / "m.png", histology.open_slide(slide))


def test_a_check_shows_masks_failures_and_forgotten_files(slide, tmp_path, capsys):
    MASKS["bit.png"](tmp_path / "slides/fold.png")
    write(tmp_path / "slides/forgotten.tif", two_textures(2))
    write(tmp_path / "slides/blank.tif", glass(200, 200))
    write(tmp_path / "slides/bare.tif", two_textures(2), um=None)
    rows = [
        {"slide": f"slides/{n}.tif", "exclude": "slides/fold.png" * (n == "a")} for n in ("a", "bare", "blank", "z")
    ]

    status = main(["histology", "check", str(case_table(tmp_path / "t.csv", rows)), "--out", str(tmp_path / "out")])

    assert table(tmp_path / "out/status.csv").status.tolist() == ["ok", "resolution", "blank", "missing"]
    found = table(tmp_path / "out/slides.csv").loc[0, ["tissue_area_mm2", "excluded_area_mm2", "pixel_size_um"]]
    assert (status, found.tolist()) == (1, pytest.approx([0.32, 0.16, 2]))
    report = (tmp_path / "out/report.html").read_text("utf-8")
    assert report.count("<img") == 2
    with pytest.raises(PlaqueError, match="a model is made by plaque histology run"):
        histology.load_model(tmp_path / "out")
    for text in (report, capsys.readouterr().out):
        assert "1 slide file(s) are not in the case table" in text and "forgotten.tif" in text


def test_a_check_of_a_folder_starts_a_case_table_that_stays_the_users(slide, tmp_path):
    started = histology.check(slide.parent, tmp_path / "out").folder / "cases.xlsx"
    book = openpyxl.load_workbook(started)
    book.active["B2"] = "007"
    book.save(started)

    histology.check(slide.parent, tmp_path / "out", DEFAULT.replace(mask="otsu"))

    (case,) = find_cases(started)
    assert (case.location, case.patient, book.active["B2"].number_format) == (slide, "007", "@")


def correct(case, tissue):
    opened = histology.open_slide(case.path)
    save_mask(case.saved_mask, opened, histology.find_tissue(opened, DEFAULT.replace(mask="none")).with_tissue(tissue))


def test_a_saved_mask_is_used_by_every_run_until_it_is_deleted(slide, tmp_path):
    def areas():
        run = histology.run(slide.parent, tmp_path / "out", QUICK)
        return table(run.folder / "slides.csv")[["tissue_area_mm2", "excluded_area_mm2"]].to_numpy().ravel().tolist()

    assert areas() == pytest.approx([0.48, 0])
    correct(Case(slide), np.pad(np.ones((50, 100)), ((50, 25), (25, 25))))
    assert areas() == pytest.approx([0.32, 0.16])
    assert "In 1 slide(s) the mask was then edited" in (tmp_path / "out/report.html").read_text("utf-8")
    (tmp_path / "slides/plaque-masks/a.tif.png").unlink()
    assert areas() == pytest.approx([0.48, 0])


def test_a_saved_mask_rescues_a_blank_slide_and_fits_no_other(tmp_path):
    slide = write(tmp_path / "a.tif", glass(200, 200))
    correct(Case(slide), np.pad(np.ones((25, 25)), (0, 25)))

    assert table(histology.check(slide, tmp_path / "1").folder / "slides.csv").tissue_area_mm2[0] == pytest.approx(0.04)
    assert "whole image" not in table(tmp_path / "1/status.csv").message[0]
    write(slide, two_textures(2))
    with pytest.raises(PlaqueError, match="saved for a slide of another size"):
        histology.check(slide, tmp_path / "2")
    Case(slide).saved_mask.write_bytes(b"\x89PNG")
    with pytest.raises(PlaqueError, match="a.tif.png is damaged"):
        histology.check(slide, tmp_path / "2")


def test_beside_read_only_slides_a_mask_is_saved_with_the_case_table(slide, tmp_path, monkeypatch):
    (case,) = find_cases(case_table(tmp_path / "t.csv", [{"slide": slide}]))
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda path, mode, real=os.access: mode != os.W_OK and real(path, mode))
        correct(case, np.pad(np.ones((50, 100)), ((50, 25), (25, 25))))

    assert list(slide.parent.iterdir()) == [slide]
    assert table(histology.check(case.table, tmp_path / "out").folder / "slides.csv").tissue_area_mm2[0] == 0.32


def test_masks_of_read_only_slides_of_one_name_stay_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    folders = [tmp_path / root / patient for root in ("study", "archive") for patient in ("1", "2")]

    assert len({Case(f / "HE/a.svs", given=tmp_path / "study/t.csv").saved_mask for f in folders}) == 4
    moved = (Case(tmp_path / root / "slides/a.svs", given=tmp_path / root / "check/t.csv") for root in "ab")
    assert {case.saved_mask.relative_to(case.table.parent) for case in moved} == {
        Path("plaque-masks/_/slides/a.svs.png")
    }


def test_a_dicom_slide_has_one_mask_whichever_file_was_opened(tmp_path):
    vendor_files.dicom(folder := tmp_path / "P1", vendor_files.section())
    (mask,) = {Case(path).saved_mask for path in (folder, *folder.iterdir())}
    mask.parent.mkdir()

    assert [case.name for case in find_cases(folder)] == ["P1"]


def test_saving_a_reopened_slides_mask_keeps_a_correction_newer_than_the_run(slide, tmp_path):
    run = histology.open_run(histology.run(slide, tmp_path / "out", QUICK).folder)
    correct(Case(slide), np.pad(np.ones((50, 100)), ((50, 25), (25, 25))))

    Steps.of_run(run, "a").with_mask_saved(QUICK, Workers())

    assert np.count_nonzero(Image.open(Case(slide).saved_mask)) == 50 * 100


def test_names_outlast_smoothing_and_saving_an_unchanged_mask(slide):
    steps = Steps.of_case(Case(slide, "a"), QUICK).with_mask_saved(QUICK, Workers()).with_clusters(QUICK, Workers())
    steps = steps.with_decisions(steps.clustered.model.edit(2, name="Rough")).with_mask_saved(QUICK, Workers())

    assert steps.with_clusters(QUICK.replace(smoothing=1), Workers()).clustered.model.clusters[2].name == "Rough"


def test_names_neither_change_a_runs_smoothing_nor_vanish_when_a_model_is_applied_again(slide, tmp_path):
    model = histology.load_model(histology.run(slide, tmp_path / "out", QUICK).folder)
    later = histology.apply(model, slide, tmp_path / "later").folder

    histology.rename(later, model.edit(2, name="Rough").replace(smoothing=2))
    histology.apply(model, slide, later)

    assert histology.load_model(later / "superseded/1") == model.edit(2, name="Rough")


def test_a_moved_or_copied_study_opens_resumes_and_notices_edits(tmp_path, monkeypatch):
    first, second, measured, real = tmp_path / "first", tmp_path / "second", [], cohort.measure_sizes
    monkeypatch.setattr(cohort, "measure_sizes", lambda s, *rest: measured.append(s.name[-5]) or real(s, *rest))
    for name in "ab":
        write(first / f"slides/{name}.tif", two_textures(2), compression=None)
    MASKS["bit.png"](first / "m.png")
    rows = [{"slide": "slides/a.tif", "exclude": "m.png"}, {"slide": "slides/b.tif", "exclude": ""}]
    histology.run(case_table(first / "t.csv", rows), first / "run", QUICK)
    shutil.copytree(first, second, copy_function=shutil.copyfile)
    shutil.copytree(first / "run", tmp_path / "alone")

    case = histology.open_run(second / "run").cases["a"]
    assert (case.path, case.exclude, case.table) == (second / "slides/a.tif", second / "m.png", second / "t.csv")
    assert histology.open_run(tmp_path / "alone").cases["a"].path == first / "slides/a.tif"

    shutil.rmtree(first)
    histology.rename(second / "run", histology.load_model(second / "run").edit(2, name="Rough"))
    monkeypatch.chdir(second)
    histology.run("t.csv", "run", QUICK)
    assert (measured, table(second / "run/patients.csv").cluster_name[1]) == (["a", "b"], "Rough")

    third = second.rename(tmp_path / "third")
    write(third / "slides/b.tif", two_textures(3), compression=None)
    histology.run(third / "t.csv", third / "run", QUICK)
    assert measured == ["a", "b", "b"]


def test_a_cluster_that_is_the_tissues_rim_is_called_so(tmp_path):
    image = glass(500, 600)
    image[68:432, 68:532] = stained(364, 464, grain=0.6)  # 32 patches that are partly glass
    image[100:400, 100:500] = stained(300, 400, grain=3, spread=12)  # 48 whole ones

    out = histology.run(write(tmp_path / "a.tif", image), tmp_path / "out", QUICK).folder

    assert table(out / "edges.csv")[["patches", "edge_percent"]].to_numpy().tolist() == [[48, 0], [32, 100]]
    assert table(out / "batches.csv").set_index("factor").percent.edge == pytest.approx(100)
    assert "Cluster 2 lies mostly at the tissue" in (out / "report.html").read_text("utf-8")
    with Image.open(out / "slides/a/figure.jpg") as figure:
        stain, overlay = (figure.getpixel((figure.width * n // 4, 400)) for n in (1, 3))
    assert stain[0] > stain[1] + 50 and overlay[2] > overlay[0] + 50  # pink, and the first cluster's blue
    with pytest.raises(PlaqueError, match="holds the run that this model was fitted on"):
        histology.apply(out, tmp_path / "a.tif", out)


@pytest.mark.parametrize("page", ["histology.md", "cohorts.md"])
def test_the_tutorials_work_as_typed(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["slide.svs", "slides/a.tif", "slides/b.tif", "later-slides/c.tif"]):
        write(tmp_path / name, two_textures(2 + seed, seed))
    outlines(tmp_path / "outlines/a.geojson", ("Rough", 100, 100, 250, 400), ("Smooth", 250, 100, 500, 400))
    text = (Path(__file__).parents[1] / "docs" / page).read_text("utf-8")
    commands = [shlex.split(line, comments=True) for line in re.findall(r"^plaque (histology .*)", text, re.MULTILINE)]

    for command in commands:
        assert main(command) == 0, command
        if "slides" in command:
            book = openpyxl.load_workbook("check/cases.xlsx")
            book.active["B2"], book.active["B3"] = "007", "008"
            book.save("check/cases.xlsx")
            book.save("check/pilot.xlsx")
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, {})
    named = re.findall(r"`((?:check|study|results)/[\w./]+)`", text)
    assert named and all(Path(name).exists() for name in named)
