import threading

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from planted import case_table, contents, glass, outlines, stained, table, two_textures, write
from qtpy.QtCore import QPoint, Qt

from napari_plaque.form import Form
from napari_plaque.launch import view
from napari_plaque.pyramid import pyramid
from napari_plaque.reader import get_reader
from plaque_core import histology
from plaque_core.cli.app import run as main
from plaque_core.histology import DEFAULT, PAPER, HistologySettings, texture
from plaque_core.histology.inputs import SLIDE_SUFFIXES
from plaque_core.histology.slides.slide import Level

MASK, TEXTURE, CLUSTERS, SAVE, NAMES = "1 Mask", "2 Texture", "3 Clusters", "4 Save", "Name clusters"
PLANTED = np.pad(np.tile([2, 2, 1, 1, 1, 1, 1, 1], (6, 1)), 2)


@pytest.fixture
def slide(tmp_path):
    return write(tmp_path / "block.tif", two_textures(2))


@pytest.fixture
def blocks(monkeypatch):
    """Counts the blocks whose texture is measured, and holds them back while `gate` is clear."""

    class Blocks:
        count, started, gate = 0, threading.Event(), threading.Event()

    def measure(*arguments, real=texture._measure_block):
        Blocks.count += 1
        Blocks.started.set()
        Blocks.gate.wait(30)
        return real(*arguments)

    Blocks.gate.set()
    monkeypatch.setattr(texture, "_measure_block", measure)
    yield Blocks
    Blocks.gate.set()


def save(window, folder):
    window.widget(SAVE).folder.value = folder
    window.press(SAVE)
    return folder


def click_at(window, plot, panel, x):
    window.settle()
    axes = plot.figure.axes[panel]
    left = axes.transData.transform((x, 0))[0]
    point = np.array([left, plot.figure.bbox.height - axes.bbox.intervaly.mean()]) / plot.devicePixelRatioF()
    window.qtbot.mouseClick(plot, Qt.MouseButton.LeftButton, pos=QPoint(*map(round, point)))
    window.settle()


def test_an_untouched_form_gives_the_defaults_and_any_settings_round_trip(qtbot):
    form = Form(HistologySettings, HistologySettings.model_fields)
    odd = PAPER.replace(
        pixel_size=0.22709982, threshold=101.5, k=7, distances=(1, 3), features=["entropy"], min_tissue=1e-4
    )

    assert HistologySettings(**form.values) == DEFAULT
    for settings in (odd, DEFAULT):
        form.show_values(dict(settings))
        assert HistologySettings(**form.values) == settings


def test_a_number_whose_first_digit_is_under_the_minimum_can_be_typed(qtbot):
    form = Form(HistologySettings, ["patch_size"])
    form["patch_size"].native.selectAll()
    qtbot.keyClicks(form["patch_size"].native, "100")

    assert form.values == {"patch_size": 100}


def test_every_setting_has_a_place_in_the_steps(window):
    forms = [form for name in (MASK, TEXTURE, CLUSTERS) for form in window.widget(name).forms]

    wanted = [*HistologySettings.model_fields, "workers", "scheduler", "device"]
    assert sorted(name for form in forms for name in form.values) == sorted(wanted)


def test_the_reader_claims_every_slide_suffix_but_no_folder_of_slides(npe2pm, slide):
    npe2pm.register("napari-plaque")

    assert all(list(npe2pm.iter_compatible_readers([f"a{suffix}"])) for suffix in SLIDE_SUFFIXES)
    assert get_reader(str(slide.parent)) is None


def test_a_slide_opens_in_micrometres_with_a_scale_bar(window, artery_file):
    window.open(artery_file)

    (layer,) = window.viewer.layers
    assert layer.multiscale and layer.rgb
    assert (layer.scale.tolist(), str(layer.units[0])) == ([1, 1], "micrometer")
    assert window.viewer.canvas.overlays.scale_bar.visible


def test_the_pyramid_is_lazy_and_slices_like_an_array():
    pixels, reads = np.dstack([stained(256, 256), np.full((256, 256), 255, np.uint8)]), []
    levels = [
        Level((side, side), (256, 256), lambda *tile: reads.append(tile) or pixels, (f, f))
        for f, side in ((1, 65536), (64, 1024))
    ]

    arrays = pyramid(levels)
    corner = arrays[0][65_000:][:, 65_100:]

    assert ([array.shape[0] for array in arrays], reads) == ([65536, 16384, 4096, 1024], [])
    expected = np.tile(pixels[..., :3], (3, 2, 1))[-536:, -436:]
    for key in [np.s_[:], np.s_[5:300:7, ::-3], np.s_[-1, 3], np.s_[..., 1], np.s_[4, :, :2], np.s_[9:9]]:
        assert np.array_equal(np.asarray(corner[key]), expected[key])
    assert len(reads) == 6


def test_a_slide_without_a_pyramid_gets_a_reduced_level(tmp_path):
    image = glass(100, 7000)

    arrays = pyramid(histology.open_slide(write(tmp_path / "a.tif", image)).levels)

    assert np.array_equal(arrays[-1], np.rint(image.reshape(25, 4, 1750, 4, 3).mean(axis=(1, 3))))


def test_the_sample_goes_through_with_one_press(window):
    window.viewer.open_sample("napari-plaque", "artery")

    window.press(CLUSTERS)

    assert set(np.unique(window.layer("clusters").data)) == {0, 1, 2, 3, 4}
    assert "100 µm wide" in window.widget(TEXTURE).physical.text()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_widgets_write_the_very_files_of_the_command(window, slide, tmp_path, preset):
    main(["histology", "run", str(slide), "--out", str(tmp_path / "command"), "--preset", preset, "--patch-size", "25"])
    window.open(slide)
    window.press(SAVE, preset)
    window.widget(TEXTURE).field("patch_size").value = 25
    for step in (MASK, TEXTURE, CLUSTERS):
        window.press(step)

    assert contents(save(window, tmp_path / "viewer")) == contents(tmp_path / "command")
    patches = pd.read_parquet(tmp_path / "command/slides/block/patches.parquet").iloc[:, :-2]
    pd.testing.assert_frame_equal(window.layer("patches").features[patches.columns], patches)
    heat = window.layer("contrast").data
    assert heat[~np.isnan(heat)] == pytest.approx(patches.contrast.to_numpy())


def test_settings_load_back_and_a_bad_file_is_a_notification(window, tmp_path):
    wanted = PAPER.replace(k=5, levels=32, pixel_size=0.2271)
    (tmp_path / "settings.toml").write_text(wanted.to_toml())
    clusters = window.widget(CLUSTERS)

    window.widget(SAVE).load(tmp_path / "settings.toml")
    window.widget(SAVE).load(tmp_path / "none.toml")

    assert clusters.session.settings == wanted
    assert clusters.forms[0].values["k"] == 5
    assert "none.toml" in window.errors[0]


@pytest.mark.parametrize(
    "place",
    [
        {"scale": (2, 2), "units": "µm"},
        {"scale": (0.002, 0.002), "units": "mm", "translate": (7, -3)},
        {"scale": (3, 5), "translate": (10, 20), "rotate": 30, "affine": [[1, 0.2, 5], [0, -1, 9], [0, 0, 1]]},
    ],
)
def test_overlays_lie_on_any_layer_at_opposite_corners(window, place):
    image = window.viewer.add_image(da.from_array(two_textures(2)), **place)
    window.widget(CLUSTERS).session.set(k=2)

    window.press(TEXTURE)
    window.press(CLUSTERS)

    assert np.array_equal(window.layer("clusters").data, PLANTED)
    for role in ("tissue", "patches", "contrast", "clusters"):
        layer = window.layer(role)
        for own, theirs in [((0, 0), (0, 0)), (layer.data.shape, (500, 600))]:
            assert layer.data_to_world(np.subtract(own, 0.5)) == pytest.approx(
                image.data_to_world(np.subtract(theirs, 0.5)), abs=1e-3
            )
        assert layer.units == image.units
    areas = window.layer("clusters").features.area_mm2
    assert areas.tolist() == pytest.approx([0.36, 0.12]) if "units" in place else areas.isna().all()


def test_a_rescaled_or_replaced_layer_is_analysed_afresh(window, slide):
    window.open(slide)
    window.press(TEXTURE)
    image = window.viewer.layers["block"]

    image.scale = (1, 1)
    window.press(TEXTURE)
    assert len(window.layer("patches").features) == 12
    assert window.layer("patches").scale.tolist() == [100, 100]

    image.data = two_textures(2, columns=4)
    window.press(TEXTURE)
    assert len(window.layer("patches").features) == 6


def test_a_click_chooses_k_in_place_without_measuring_again(window, slide, blocks):
    window.open(slide)
    window.press(CLUSTERS)
    layers, measured = list(window.viewer.layers), blocks.count

    click_at(window, window.widget(CLUSTERS).curves, 1, 4.8)

    assert window.layer("clusters").data.max() == window.layer("patches").features.cluster.max() == 5
    assert (list(window.viewer.layers), blocks.count) == (layers, measured)
    assert window.widget(CLUSTERS).contingency.rowCount() == window.widget(CLUSTERS).areas.rowCount() == 5


def test_hovering_names_the_cluster_and_heat_maps_switch(window, slide):
    window.open(slide)
    window.press(CLUSTERS)

    assert [
        bytes((255 * window.layer("clusters").get_color(n)[:3]).round().astype(np.uint8)).hex() for n in (1, 2)
    ] == ["0072b2", "e69f00"]
    window.viewer.cursor.position = (300, 300)
    assert window.widget(CLUSTERS).hover.text().endswith("Cluster 2")
    assert "Cluster 2" in window.layer("clusters")._get_tooltip_text((300, 300), world=True)
    window.widget(TEXTURE).heat_map.value = "energy"
    window.settle()
    assert [layer.name for layer in window.viewer.layers if layer.visible] == ["block", "energy (block)"]


def test_a_new_threshold_shows_at_once_and_outdates_later_steps(window):
    image = glass(400, 600)
    image[100:300, 100:300], image[100:300, 300:500] = (
        stained(200, 200, 1, 5, (80, 40, 90)),
        stained(200, 200, 1, 5, (220, 150, 200)),
    )
    window.viewer.add_image(image)
    window.press(TEXTURE)
    assert np.count_nonzero(window.layer("tissue").data) == pytest.approx(50 * 100, abs=2)

    click_at(window, window.widget(MASK).histogram, 0, 120)

    assert np.count_nonzero(window.layer("tissue").data) == 50 * 50
    assert np.isnan(window.layer("contrast").data).all()
    assert window.layer("patches").features.empty


def test_strokes_and_shapes_are_honoured_and_outlast_a_new_threshold(window, slide, tmp_path):
    window.open(slide)
    window.press(MASK)
    window.layer("tissue").data[:50] = 0  # the top 200 px
    window.press(MASK, "include")
    window.layer("include").add_rectangles(np.array([[0, 0], [500, 400]]) - 0.5)
    window.press(MASK, "exclude")
    shapes = window.layer("exclude")
    shapes.scale = (0.5, 0.25)  # drawn on another grid than the image's 2 µm
    shapes.add_ellipses(np.array([[300 * 4, 300 * 8], [60 * 4, 40 * 8]]))
    window.widget(MASK).field("threshold")[1].value = False
    window.settle()

    slides = table(save(window, tmp_path / "out") / "slides.csv")

    assert slides.tissue_area_mm2[0] == pytest.approx((200 * 300 - np.pi * 60 * 40) * 4e-6, rel=0.003)
    assert window.layer("patches").features[["y", "x"]].agg(["min", "max"]).to_numpy().tolist() == [
        [200, 100],
        [350, 350],
    ]
    assert "edited by hand" in (tmp_path / "out/report.html").read_text("utf-8")
    window.press(MASK, "reset")
    assert window.layer("tissue").data[30, 30] == 1


def test_the_patch_size_table_is_the_commands(window, slide, tmp_path):
    expected = table(histology.sweep(slide, tmp_path / "command", DEFAULT.replace(sizes=(25, 50))).folder / "sweep.csv")
    window.open(slide)
    window.widget(CLUSTERS).field("sizes").value = "50, 25"

    window.press(CLUSTERS, "sweep")

    assert float(window.widget(CLUSTERS).sizes.item(0, 2).text()) == pytest.approx(expected.silhouette[0], abs=1e-3)
    assert table(save(window, tmp_path / "viewer") / "sweep.csv").equals(expected)


@pytest.mark.parametrize("slide_is_gone", [False, True])
def test_a_run_reopens_with_layers_and_plots_and_computes_nothing(window, slide, tmp_path, blocks, slide_is_gone):
    out = histology.run(slide, tmp_path / "out", DEFAULT.replace(k=2, levels=64)).folder
    blocks.count = 0
    if slide_is_gone:
        slide.unlink()

    window.open(out)
    window.press(CLUSTERS)

    assert np.array_equal(window.layer("clusters").data, PLANTED)
    assert (len(window.viewer.layers), blocks.count, window.errors) == (4 + len(DEFAULT.features), 0, [])
    assert np.array_equal(window.viewer.layers[0].data, two_textures(2))
    assert len(window.widget(CLUSTERS).curves.figure.axes) == 4
    assert window.widget(TEXTURE).session.settings.levels == 64


@pytest.mark.parametrize("how", ["stop", "remove the layer", "close the widget"])
def test_work_is_abandoned_at_once(window, slide, blocks, how):
    window.open(slide)
    widget = window.widget(TEXTURE)
    blocks.gate.clear()
    widget.run_button.click()
    window.qtbot.waitUntil(blocks.started.is_set, timeout=60_000)
    (job,) = window.jobs

    if how == "stop":
        widget.runner.stop_button.click()
    elif how == "remove the layer":
        window.viewer.layers.clear()
    else:
        widget.deleteLater()
    window.qtbot.waitUntil(job._outcome.done)  # while its block is still held

    blocks.gate.set()
    window.settle()
    assert (len(window.viewer.layers), window.errors) == (how != "remove the layer", [])


def test_a_warning_in_a_worker_stalls_nothing(window, slide, recwarn):
    window.open(slide)
    shown = []

    window.widget(MASK).runner.start(lambda workers: np.float64(1) / 0, shown.append)

    window.settle()
    assert shown == [np.inf] and recwarn.pop(RuntimeWarning)


def test_errors_are_notifications_in_plain_words(window):
    window.press(MASK)
    window.viewer.add_image(np.zeros((5, 50, 50)), name="stack")
    window.press(MASK)
    window.viewer.add_image(glass(200, 200), name="nothing")
    window.press(CLUSTERS)
    window.widget(TEXTURE).field("min_tissue").value = "a fifth"
    window.press(TEXTURE)
    window.press(SAVE)

    expected = [
        "Open a slide first",
        "stack has 3 dimensions",
        "nothing is blank",
        "min_tissue = a fifth",
        "Choose a folder",
    ]
    assert [error[: len(start)] for error, start in zip(window.errors, expected, strict=True)] == expected


def test_a_saved_model_goes_on_another_slide(window, slide, tmp_path):
    run = histology.run(slide, tmp_path / "first", DEFAULT.replace(k=2, levels=64))
    window.open(write(tmp_path / "later.tif", two_textures(8, seed=5)))

    window.widget(CLUSTERS).apply(run.folder / "model.json")
    window.settle()

    assert np.array_equal(window.layer("clusters").data, 2 * (PLANTED > 0))
    assert table(save(window, tmp_path / "later") / "composition.csv").percent.tolist() == [0, 100]


def test_a_batch_is_run_stepped_through_and_named(window, tmp_path):
    rows = [{"slide": write(tmp_path / f"{n}.tif", two_textures(n, seed=n)), "patient": n} for n in (2, 6)]
    view(window.viewer, case_table(tmp_path / "cases.csv", [*rows, {"slide": "9.svs", "patient": 9}]))
    batch = window.widget("Batch")
    batch.folder.value = tmp_path / "out"
    batch.session.set(k=2)

    window.press("Batch")
    assert (window.layer("clusters").data == 2).sum() == 12
    window.press("Batch", "following")
    assert (window.layer("clusters").data == 2).sum() == 36
    window.press("Batch", "following")
    assert "9.svs does not exist" in batch.message.text()

    names = window.widget(NAMES)
    names.cards[2].name.setText("Rough")
    names.cards[2].name.editingFinished.emit()
    names.cards[1].fate.setCurrentIndex(1)
    names.cards[1].fate.activated.emit(1)
    window.settle()
    rough = [patch for patch in names.session.steps.clustered.typical if patch.cluster == 2]
    index, patch = next((index, patch) for index, patch in enumerate(rough) if patch.slide == "2")
    names.cards[2].patches[index].click()
    window.settle()
    assert window.viewer.layers[0].name == "2"
    assert window.viewer.scene.camera.center[-2:] == pytest.approx((2 * (patch.y + 24.5), 2 * (patch.x + 24.5)))
    assert window.layer("clusters").features.name.tolist() == ["Cluster 1 (rejected)", "2 Rough"]

    assert "until you write them" in names.summary.text()
    window.press(NAMES, "store")
    assert names.summary.text() == ""
    assert table(tmp_path / "out/patients.csv")[["cluster_name", "percent"]].to_numpy().tolist() == [["Rough", 100]] * 2
    save(window, tmp_path / "out")
    assert "holds a run of 3 slides" in window.errors[0]


def test_outlines_score_the_clusters_and_name_them(window, slide, tmp_path):
    path = outlines(tmp_path / "drawn.geojson", ("Rough", 100, 100, 200, 400), ("Smooth", 200, 100, 500, 400))
    window.open(slide)
    window.press(CLUSTERS)
    names = window.widget("Name clusters")

    names.compare(path)
    window.settle()
    window.press("Name clusters", "adopt")

    assert names.scores.text().startswith("ARI 1.00, NMI 1.00, over 48")
    assert [card.name.text() for card in names.cards.values()] == ["Smooth", "Rough"]


def test_ink_is_shown_beside_the_mask(window, tmp_path):
    image = two_textures(2)
    image[20:50, 50:550] = (40, 150, 110)
    window.open(write(tmp_path / "inked.tif", image))

    window.press(MASK)

    assert window.layer("excluded").visible and window.layer("excluded").data[8, 75] == 1
    assert window.layer("tissue").data[8, 75] == 0
    assert "Yellow is left out: 11" in window.widget(MASK).summary.text()


def test_a_reopened_run_is_validated_as_by_the_command(window, slide, tmp_path, monkeypatch):
    out, opened = histology.run(slide, tmp_path / "out", DEFAULT.replace(k=2)).folder, []
    drawn = outlines(tmp_path / f"drawn/{slide.stem}.geojson", ("A", 100, 100, 250, 400), ("B", 250, 100, 500, 400))
    monkeypatch.setattr("napari_plaque.histology.names.open_report", opened.append)
    window.open(out)

    window.widget("Name clusters").validate(drawn.parent)
    window.settle()

    expected = histology.validate(out, drawn.parent, tmp_path / "command").folder
    assert opened == [out / "validation"]
    assert table(opened[0] / "classes.csv").equals(table(expected / "classes.csv"))


def test_a_mask_corrected_after_a_check_reaches_the_study(window, tmp_path):
    Image.fromarray(np.repeat(np.arange(50)[:, None] < 20, 60, axis=1)).save(tmp_path / "top.png")
    rows = [{"slide": write(tmp_path / f"{n}.tif", two_textures(2), um=None), "exclude": "top.png"} for n in "ab"]
    view(window.viewer, case_table(tmp_path / "cases.csv", [row | {"pixel_size_um": 2} for row in rows]))
    batch = window.widget("Batch")
    batch.folder.value = tmp_path / "out"
    batch.session.set(k=2, workers=1)

    window.press("Batch", "check")
    assert window.layer("excluded").data.sum() == 25 * 100
    assert [window.layer(role).editable for role in ("tissue", "excluded")] == [True, False]
    window.press("Batch", "mask")
    window.layer("tissue").data[:, 100:] = 0  # the right 100 px of the block
    assert batch.session.unsaved_masks == ["a"]
    window.press(MASK, "save")
    assert not window.layer("excluded").editable
    batch.session.set(pixel_size=2)
    window.widget("4 Save").default_button.click()
    assert batch.session.values["pixel_size"] == 2
    batch.session.set(max_hole_um2=5, k=3)  # as a recipe does, for the whole study
    for typed in ("9", "20,000"):
        window.widget(MASK).forms[1]["max_hole_um2"].value = typed
    assert batch.session.settings.max_hole_um2 == 20_000
    window.press("Batch", "following")
    assert (batch.session.values["max_hole_um2"], batch.session.values["k"]) == (5, 3)
    assert [image.name for image in batch.session.images] == ["b"]
    window.widget(MASK).files["exclude"].line_edit.value = ""
    window.settle()
    assert (np.count_nonzero(window.layer("tissue").data), batch.session.unsaved_masks) == (75 * 100, ["b"])
    window.press("Batch")

    assert table(tmp_path / "out/slides.csv").tissue_area_mm2.tolist() == pytest.approx([0.24, 0.32])
    assert window.errors == []


def test_a_reopened_study_takes_another_k_and_a_sweep_on_all_its_slides(window, tmp_path, monkeypatch):
    for n in (2, 6):
        write(tmp_path / f"slides/{n}.tif", two_textures(n, seed=n), um=None)
    window.open(
        histology.run(tmp_path / "slides", tmp_path / "out", DEFAULT.replace(k=2, max_k=3, pixel_size=2)).folder
    )
    used, real = [], histology.sweep
    monkeypatch.setattr(histology, "sweep", lambda *given: used.append(given[-1]) or real(*given))

    click_at(window, window.widget(CLUSTERS).curves, 0, 2.9)
    window.press("Batch")
    window.widget("Batch").session.set(sizes=(50,), workers=3, device="cpu")
    window.press("Batch", "sweep")

    assert table(tmp_path / "out/composition.csv").cluster.tolist() == [1, 2, 3] * 2
    assert table(tmp_path / "out/slides.csv").pixel_size_um.tolist() == [2, 2]
    assert table(tmp_path / "out/sweep/sweep.csv").patches.tolist() == [96]
    assert (window.widget("Batch").sizes.rowCount(), used[0].count, used[0].device) == (1, 3, "cpu")


def test_no_two_layers_read_alike_in_the_layer_list(window, slide, tmp_path):
    window.open(histology.run(slide, tmp_path / "out", DEFAULT.replace(k=2, max_k=3)).folder)

    assert len({layer.name[:11] for layer in window.viewer.layers}) == len(window.viewer.layers)
