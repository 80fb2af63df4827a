"""Training, comparing and predicting, on scans with planted differences."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import timm
import torch
from labelled import SHAPE, by_brightness, disc, oval, speckle, table_in, write_cases
from PIL import Image
from safetensors.torch import save_file
from scanning import dicom
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from plaque_core import ultrasound
from plaque_core.cli.app import run
from plaque_core.errors import Cancelled, PlaqueError
from plaque_core.parallel import Workers
from plaque_core.ultrasound import CompareSettings, TrainSettings, wall
from plaque_core.ultrasound.classify import comparison
from plaque_core.ultrasound.classify.cohort import gather
from plaque_core.ultrasound.classify.duplicates import Fingerprint, find_duplicates
from plaque_core.ultrasound.classify.fitting import Trainer, backbone_for
from plaque_core.ultrasound.classify.framing import framed, unframed
from plaque_core.ultrasound.classify.pictures import overlay
from plaque_core.ultrasound.classify.samples import sample_of
from plaque_core.ultrasound.classify.validation import cross_validate
from plaque_core.ultrasound.classify.views import Views

TINY = {"weights": "random", "device": "cpu"}
FEW = ("first_order", "glcm", "histogram", "shape")


def cohort_of(table, graded=False, **options):
    settings = TrainSettings(**{"features": FEW} | options)
    return gather(ultrasound.find_cases(table), settings, Workers(), graded=graded), settings


def trainer_of(table, **options):
    cohort, settings = cohort_of(table, options.get("model") == "cascade", **options)
    return Trainer(Views(cohort, Workers()), settings, backbone_for(settings))


def held_out_auc(trainer):
    found, _ = cross_validate(trainer, Workers())
    return roc_auc_score(found.truth, found.probabilities[:, 1])


def fitted(trainer, rows=None):
    rows = np.arange(len(trainer.cohort.cases)) if rows is None else rows
    return trainer.fit(rows, lambda *_: None, lambda *_: None)


def plaque(*arguments):
    return run(["ultrasound", *map(str, arguments)])


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    return write_cases(tmp_path_factory.mktemp("two"), by_brightness())


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    cases = by_brightness(18, (("normal", 40), ("mild", 100), ("severe", 160)))
    graded = [
        case | {"grade": case["label"], "label": "normal" if case["label"] == "normal" else "ill"} for case in cases
    ]
    return write_cases(tmp_path_factory.mktemp("three"), graded)


@pytest.fixture(scope="module")
def spotted(tmp_path_factory):
    """Half have a bright lesion somewhere inside the outline."""
    random = np.random.default_rng(0)
    spots = [disc(random.uniform(58, 82), random.uniform(70, 160)) * (number % 2) for number in range(20)]
    cases = [
        {"image": np.where(spot, speckle(n, 200), speckle(n)), "roi": oval(), "patient": f"{n:03}", "site": "=A1"}
        | {"label": "<b>lesion" if spot.any() else "clear"}
        for n, spot in enumerate(spots)
    ]
    return write_cases(tmp_path_factory.mktemp("spotted"), cases)


@pytest.fixture(scope="module")
def trained(spotted, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    assert plaque("train", spotted, "--out", out, "--positive", "<B>Lesion", "--folds", 4, "--gradcam") == 0
    return out


def test_train_writes_held_out_predictions_and_scores_that_match_them(trained):
    table, metrics = table_in(trained), table_in(trained, "metrics.csv").set_index(["model", "statistic"])
    card, page = json.loads((trained / "model/model.json").read_text()), (trained / "report.html").read_text()
    area = roc_auc_score(table.label != "clear", table["p_<b>lesion"])

    assert list(table)[:7] == ["image", "patient", "label", "fold", "predicted", "p_<b>lesion", "p_clear"]
    assert (table.patient[7], table.site[0], set(table.fold)) == ("007", "'=A1", {1, 2, 3, 4})
    assert card["scores"][0]["value"] == metrics.value["resnet18", "auc"].iloc[0] == area > 0.95
    assert {file.name for file in (trained / "model").iterdir()} == {"model.json", "network.safetensors"}
    assert len(list((trained / "gradcam").glob("*.tif"))) == 20
    assert "<b>" not in page
    assert "fall short of" in page


def test_the_biomarker_tables_follow_from_the_predictions(trained, spotted):
    table, output = table_in(trained), "p_<b>lesion"
    table["gsm"] = [np.median(np.asarray(Image.open(spotted.parent / name))[oval()]) for name in table.image]
    own, centres = table[table.label != "clear"], table.groupby("label")[[output, "gsm"]].mean()
    correlations = table_in(trained, "correlations.csv").set_index(["a", "b", "class"]).sort_index()

    assert correlations.spearman[output, "gsm", "<b>lesion"] == pytest.approx(stats.spearmanr(own[output], own.gsm)[0])
    assert set(correlations.loc[output].index.unique("b")) == {"gsm", "fractal_dimension", "hos"}
    assert table_in(trained, "centres.csv").distance[0] == pytest.approx(np.hypot(*centres.diff().iloc[1]))


def test_predict_lands_on_a_planted_lesion_and_carries_on_past_a_bad_file(trained, tmp_path):
    spots = [disc(62, 160), disc(84, 75)]
    cases = [{"image": np.where(spot, speckle(99, 200), speckle(99)), "roi": oval()} for spot in spots]
    table = write_cases(tmp_path / "new", [*cases, {"image": "gone.png"}, {"image": speckle(98)}])
    status = plaque("predict", trained / "model", table, "--out", out := tmp_path / "out")
    said, statuses = table_in(out), table_in(out, "status.csv")

    assert (status, statuses.status.tolist()) == (1, ["ok", "ok", "missing", "ok"])
    assert said.predicted[:2].tolist() == ["<b>lesion"] * 2
    assert (said.region.tolist(), said.as_trained.tolist()) == (["outline", "outline", "scan"], [True, True, False])
    assert "scores do not hold" in statuses.message[3]
    for number, spot in enumerate(spots):
        heat = tifffile.imread(out / f"gradcam/image0{number}.tif")
        assert (heat.shape, heat.dtype, heat.min(), heat.max()) == (SHAPE, np.float32, 0, 1)
        assert spot.flat[heat.argmax()]
        assert not heat[~oval()].any()
        assert (out / f"overlays/image0{number}.png").is_file()


def test_gradcam_of_a_frozen_vit_lands_on_the_lesion(spotted):
    model, spot = fitted(trainer_of(spotted, model="vit-tiny", augment=1)), disc(62, 160)
    said = model.predict(np.where(spot, speckle(99, 200), speckle(99)), oval())

    assert disc(62, 160, 16).flat[said.gradcam().argmax()]
    assert said.gradcam("clear")[spot].mean() < said.gradcam("<b>lesion")[spot].mean() / 2


def test_pixels_outside_the_outline_change_nothing(trained):
    model, scan = ultrasound.load_classifier(trained), speckle(5)

    assert model.predict(scan, oval()).probabilities == model.predict(np.where(oval(), scan, 255), oval()).probabilities


def test_a_mask_with_two_labels_is_not_taken_for_one_plaque():
    with pytest.raises(PlaqueError, match="with one label"):
        sample_of(
            ultrasound.scan_from_array(speckle(0)), "outline", oval() + 2 * disc(9, 9), None, None, ultrasound.DEFAULT
        )


def test_colour_inside_the_outline_is_named(trained):
    flow = np.where(disc(70, 110)[..., None], [255, 0, 0], speckle(5)[..., None]).astype(np.uint8)

    assert ultrasound.load_classifier(trained).predict(flow, oval()).notes[0].startswith("Colour")


def test_predict_scores_only_images_that_the_model_has_not_seen(two, tmp_path):
    ultrasound.train(two, tmp_path / "knn", TrainSettings(model="knn-aucpdc", folds=2))
    ultrasound.predict(tmp_path / "knn", two, tmp_path / "old")
    ultrasound.predict(tmp_path / "knn", write_cases(tmp_path / "new", by_brightness(6, start=50)), tmp_path / "out")

    assert table_in(tmp_path / "old").seen_in_training.all()
    assert not (tmp_path / "old/metrics.csv").exists()
    assert table_in(tmp_path / "out", "metrics.csv").value[0] == 1
    assert "Held-out AUC" in ultrasound.predict(tmp_path / "knn", two, tmp_path / "old").notes[0]
    with pytest.raises(PlaqueError, match="holds the model"):
        ultrasound.predict(tmp_path / "knn/model", two, tmp_path / "knn")


@pytest.mark.parametrize("masked", [True, False])
def test_a_map_returns_through_padding_and_unequal_pixels(masked):
    spot = disc(55, 150, 8)
    scan = ultrasound.scan_from_array(np.where(spot, 255, 128).astype(np.uint8), (0.1, 0.04))
    sample = sample_of(scan, "outline", oval(), None, None, ultrasound.DEFAULT)
    square = framed(sample, 224, masked)
    rows, columns = np.nonzero(square > 190)

    assert (
        np.corrcoef(unframed(square.astype("f4").clip(128), sample, 224, masked).ravel(), spot[sample.box].ravel())[
            0, 1
        ]
        > 0.97
    )
    assert np.ptp(columns) / np.ptp(rows) == pytest.approx(0.4 if masked else 71 / 149, abs=0.03)
    assert not unframed(np.zeros((7, 7), "f4"), sample, 224, masked).any()


@pytest.fixture(scope="module")
def near_copies(tmp_path_factory):
    """Labels that are drawn by lot, and four nearly equal images of each patient."""
    random, cases = np.random.default_rng(1), []
    for patient, label in enumerate(random.permutation(40) % 2):
        base = speckle(patient, random.uniform(60, 160), random.uniform(4, 30), random.uniform(0.5, 3))
        images = [np.roll(base, shift, 1) for shift in range(0, 8, 2)]
        cases += [{"image": image, "roi": oval(), "patient": patient, "label": label} for image in images]
    table = write_cases(tmp_path_factory.mktemp("copies"), cases)
    table_in(table.parent, table.name).drop(columns="patient").to_csv(table.with_name("anonymous.csv"), index=False)
    return table


@pytest.mark.parametrize("options", [{"model": "test_resnet", "augment": 1, **TINY}, {"model": "svm"}])
def test_random_labels_with_near_copies_score_as_chance(near_copies, options):
    assert 0.25 < held_out_auc(trainer_of(near_copies, **options)) < 0.68


def test_the_same_copies_do_flatter_without_patients_and_that_is_said(near_copies):
    trainer = trainer_of(near_copies.with_name("anonymous.csv"), model="test_resnet", augment=1, **TINY)

    assert held_out_auc(trainer) > 0.85
    assert "each such image counts as one patient" in trainer.cohort.warnings[0]


@pytest.mark.parametrize(
    "options",
    [
        {"model": "dlvq", "pca": True},
        {"model": "combined", "backbone": "test_resnet", **TINY},
        {"model": "cascade", "backbone": "test_vit", **TINY},
        {"model": "test_resnet", "fine_tune": True, "epochs": 1, "augment": 3, **TINY},
    ],
    ids=lambda options: options["model"],
)
def test_held_out_cases_leave_no_trace_in_a_folds_model(three, options, tmp_path):
    shutil.copytree(three.parent, tmp_path / "changed")
    for number in range(15, 18):
        Image.fromarray(speckle(number + 50, 230)).save(tmp_path / f"changed/image{number}.png")
    models = [fitted(trainer_of(table, **options), np.arange(15)) for table in (three, tmp_path / "changed/cases.csv")]
    first, second = (model.predict(speckle(77, 90), oval()).probabilities for model in models)

    assert first == pytest.approx(second, abs=1e-4)


@pytest.mark.parametrize("column", ["roi", "blood", "pixel_size_mm"])
def test_what_only_one_class_has_does_not_give_the_label_away(column, tmp_path):
    """The two classes have the very same pixels, but for a shift."""
    extras = {"roi": {"roi": oval()}, "blood": {"blood": disc(9, 9), "adventitia": disc(20, 180)}}
    extra, cases = extras.get(column, {"pixel_size_mm": 0.02}), []
    for number in range(12):
        image = speckle(number) + 100 * disc(20, 180, 20).astype(np.uint8)
        common = {"image": image, "patient": number} | ({} if column == "roi" else {"roi": oval()})
        cases += [common | {"label": "normal"}, common | {"label": "plaque"} | extra]
    trainer = trainer_of(write_cases(tmp_path, cases), model="svm")

    assert held_out_auc(trainer) == pytest.approx(0.5, abs=0.02)
    assert trainer.cohort.preparation.region == ("scan" if column == "roi" else "outline")


def test_normalisation_undoes_a_gain_that_follows_the_label(tmp_path):
    def case(number, gain):
        image = np.select([disc(9, 9), disc(20, 180)], [0.0, 190.0], speckle(number)) * gain
        return {
            "image": image.round().astype(np.uint8),
            "roi": oval(),
            "blood": disc(9, 9),
            "adventitia": disc(20, 180),
        }

    table = write_cases(tmp_path, [case(n, gain) | {"label": gain} for n in range(4) for gain in (0.6, 1)])

    assert np.ptp(trainer_of(table, model="knn-gsm").features) <= 2


def test_the_wall_can_stand_in_for_an_outline(tmp_path):
    scans = [wall.draw_wall(0.6, plaque_mm=2.5 * (n % 2), seed=n).grey for n in range(6)]
    cohort, _ = cohort_of(
        write_cases(tmp_path, [{"image": g, "label": n % 2} for n, g in enumerate(scans)]), region="wall"
    )
    areas = np.array([sample.mask.sum() for sample in cohort.samples])

    assert areas[1::2].min() > areas[::2].max()
    assert areas.max() < scans[0].size / 4


def test_duplicates_share_a_fold_and_are_reported(tmp_path):
    cases = list(by_brightness(12))
    Image.fromarray(cases[1]["image"]).save(tmp_path / "again.jpg", quality=85)
    again = [cases[0] | {"patient": "a", "label": "bright"}, cases[1] | {"patient": "b", "image": "again.jpg"}]
    finished = ultrasound.train(write_cases(tmp_path, cases + again), tmp_path / "out", TrainSettings(model="knn-gsm"))
    folds, listed = table_in(finished.folder).fold, table_in(finished.folder, "duplicates.csv")

    assert (folds[12], folds[13]) == (folds[0], folds[1])
    assert listed[["image", "same_as"]].to_numpy().tolist() == [
        ["image12.png", "image00.png"],
        ["again.jpg", "image01.png"],
    ]
    assert "1 of them under another label" in finished.notes[0]


def test_frames_of_one_loop_share_a_fold_though_no_patient_is_named(tmp_path):
    for loop in range(6):
        dicom(tmp_path / f"{loop}.dcm", np.stack([speckle(2 * loop + frame) for frame in range(2)]))
    cases = [{"image": f"{loop}.dcm", "frame": frame, "label": loop % 2} for loop in range(6) for frame in range(2)]

    cohort, _ = cohort_of(write_cases(tmp_path, cases), folds="loo")

    assert cohort.folds.tolist() == np.repeat(range(6), 2).tolist()


def test_two_exposures_of_one_anatomy_are_no_duplicates():
    scans = [ultrasound.scan_from_array(ultrasound.draw_carotid(seed=seed).grey) for seed in (0, 1, 0)]

    assert find_duplicates([Fingerprint.of(scan) for scan in scans]) == [(2, 0)]


def test_knn_leaving_one_patient_out_equals_scikit_learns(tmp_path):
    levels = np.random.default_rng(0).permutation(np.cumsum(np.arange(1, 17)) + 30)
    cases = [
        {"image": np.full(SHAPE, g, np.uint8), "patient": n // 2 or "NA", "label": n % 2} for n, g in enumerate(levels)
    ]
    trainer = trainer_of(write_cases(tmp_path, cases), model="knn-gsm", folds="loo", balance=False)
    found, labels, expected = cross_validate(trainer, Workers())[0], np.arange(16) % 2, []
    for own in np.eye(8, dtype=bool).repeat(2, 1):
        expected += KNeighborsClassifier().fit(levels[~own, None], labels[~own]).predict(levels[own, None]).tolist()

    assert found.predicted.tolist() == expected


@pytest.mark.parametrize(
    "options",
    [
        {"model": "kernel-bayes"},
        {"model": "DLVQ", "pca": True},
        {"model": "combined", "backbone": "test_resnet", **TINY},
        {"model": "cascade", "backbone": "test_vit", **TINY},
        {"model": "CNN-5", "epochs": 12, "batch_size": 4, "augment": 1, "learning_rate": 0.01},
    ],
    ids=lambda options: options["model"],
)
def test_a_saved_model_tells_three_new_classes_apart(three, options, tmp_path):
    if options["model"] != "cascade":
        table = table_in(three.parent, three.name)
        table.assign(label=table.grade).to_csv(three := three.with_name("plain.csv"), index=False)
    ultrasound.train(three, tmp_path, TrainSettings(folds=2, features=FEW, **options))
    model = ultrasound.load_classifier(tmp_path / "model")
    said = [model.predict(speckle(70, level), oval()) for level in (43, 103, 163)]

    assert [each.predicted for each in said] == ["normal", "mild", "severe"]
    assert [sum(each.probabilities.values()) for each in said] == pytest.approx([1] * 3)
    assert all(file.suffix in (".json", ".safetensors", ".npz") for file in (tmp_path / "model").iterdir())


def test_the_cascade_grades_only_what_it_takes_for_abnormal(three):
    model = fitted(trainer := trainer_of(three, model="cascade", backbone="test_vit", augment=1, **TINY))
    abnormal = trainer.views.embeddings(model.network, 1)[0][trainer.cohort.classes > 0]
    embeddings = np.random.default_rng(0).normal(size=(500, model.network.width))
    chances, chosen = model.decide(embeddings, None)

    assert len(abnormal) == 12 and model.estimator.pipeline[0].mean_ == pytest.approx(abnormal.mean(axis=0))
    assert ((chosen == 0) == (chances[:, 0] > 0.5)).all()
    assert (chosen != chances.argmax(1)).any()


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda table: table.drop(columns="label"), [], "No case has a label"),
        (lambda table: table.assign(label="same"), [], "have 1 label"),
        (lambda table: table.assign(patient=table.label), [], "'bright' has 1 patient"),
        (lambda table: table, ["--positive", "grey"], "the labels are bright, dark"),
        (lambda table: table, ["--model", "cascade"], "needs the label normal"),
        (lambda table: table, ["--model", "cascade", "--positive", "dark"], "two or more grades"),
        (lambda table: table.assign(grade="bright"), ["--model", "cascade", "--positive", "dark"], "is both the"),
        (lambda table: table, ["--model", "svm", "--fine-tune"], "svm is no network"),
        (lambda t: t.assign(roi=t.roi.where(t.label == "dark")), ["--region", "outline"], "labelled 'bright' could"),
    ],
)
def test_what_cannot_be_trained_gets_one_sentence(two, change, flags, message, tmp_path, capsys):
    change(table_in(two.parent, two.name)).to_csv(table := two.with_name("changed.csv"), index=False)

    assert plaque("train", table, "--out", tmp_path, *flags) != 0
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "model").exists()


def test_bad_cases_fail_alone_and_a_hopeless_table_still_gets_its_statuses(tmp_path):
    cases = list(by_brightness(10))
    cases[0] |= {"roi": disc(5, 5, 1), "pixel_size_mm": 0.002}
    cases[1] |= {"label": "NA"}
    table = write_cases(tmp_path, [{"pixel_size_mm": 0.05} | case for case in cases])
    finished = ultrasound.train(table, tmp_path / "a", TrainSettings(model="knn-gsm", folds=2))
    for file in tmp_path.glob("image0[2-7].png"):
        file.unlink()

    assert [row.status for row in finished.statuses] == ["outline", "label", *["ok"] * 8]
    assert plaque("train", table, "--out", tmp_path / "b", "--model", "knn-gsm") == 1
    assert table_in(tmp_path / "b", "status.csv").status.tolist()[2:] == [*["missing"] * 6, "label", "label"]


def test_settings_rerun_a_training_and_an_earlier_model_is_kept(two, tmp_path):
    plaque("train", two, "--out", tmp_path / "a", "--model", "bayes", "--folds", 3, "--seed", 4, "--features", "glcm")
    plaque("train", two, "--out", tmp_path / "b", "--settings", tmp_path / "a/settings.toml", "--workers", 1)
    first, model = table_in(tmp_path / "a"), (tmp_path / "a/model/estimator.npz").read_bytes()
    plaque("train", two, "--out", tmp_path / "a", "--model", "knn-gsm")

    assert first.equals(table_in(tmp_path / "b"))
    assert (tmp_path / "a/superseded/1/model/estimator.npz").read_bytes() == model


def test_damaged_foreign_and_mixed_model_files_are_refused(trained, tmp_path):
    model = shutil.copytree(trained / "model", tmp_path / "model")
    card = json.loads((model / "model.json").read_text())
    np.savez(model / "estimator.npz", format_version=2, other=np.zeros(3))
    for change, message in [
        ({"classes": ["a", "b", "c"]}, "do not belong to one model"),
        ({"format_version": 2}, "upgrade"),
        ({"has_network": False, "columns": ["gsm"]}, "not an estimator that plaque saved"),
    ]:
        (model / "model.json").write_text(json.dumps(card | change))
        with pytest.raises(PlaqueError, match=message):
            ultrasound.load_classifier(model)


@pytest.mark.parametrize(("name", "outputs"), [("test_resnet", 3), ("test_vit", 1)])
def test_an_imported_state_dict_predicts_as_it_does_in_timm(name, outputs, tmp_path):
    torch.manual_seed(0)
    model, classes = timm.create_model(name, num_classes=outputs).eval(), ["z", "y", "x"][: max(outputs, 2)]
    torch.nn.init.normal_(model.get_classifier().weight)
    save_file(model.state_dict(), tmp_path / "mine.safetensors")
    Image.fromarray(speckle(0)).save(tmp_path / "scan.png")
    flags = "--model", name, "--classes", *classes, "--mean", 0.1, 0.2, 0.3, "--std", 0.5, 0.5, 0.5
    plaque("import", tmp_path / "mine.safetensors", "--out", tmp_path / "mine", *flags)
    plaque("predict", tmp_path / "mine/model", tmp_path / "scan.png", "--out", tmp_path / "out")
    pixels = torch.tensor(np.array(Image.fromarray(speckle(0)).resize((160, 160), Image.Resampling.BICUBIC))) / 255
    logits = model((pixels - torch.tensor([0.1, 0.2, 0.3]).view(1, 3, 1, 1)) / 0.5)[0].detach()
    expected = logits.softmax(0)[-1] if outputs > 1 else logits.sigmoid()

    assert table_in(tmp_path / "out")[f"p_{classes[-1]}"][0] == pytest.approx(expected.item(), abs=1e-4)


def test_the_overlay_of_a_whole_frame_hides_its_margins():
    grey = np.pad(speckle(0), ((80, 20), (20, 20)))
    grey[5:12, 30:90:2] = 255  # a name
    sample = sample_of(ultrasound.scan_from_array(grey), "frame", None, None, None, ultrasound.DEFAULT)

    shown = np.asarray(overlay(sample, np.zeros(grey.shape)))

    assert sample.grey[5, 30] == 255 and not shown[:60].any() and shown[150:250].any()


def test_a_missing_file_does_not_cost_the_others_their_outlines(two):
    (table := two.with_name("typo.csv")).write_text(two.read_text() + "nonesuch.png,,99,dark\n")

    assert cohort_of(table)[0].preparation.region == "outline"


def test_new_cases_without_their_outlines_are_not_scored(two, tmp_path):
    model = ultrasound.train(two, tmp_path / "m", TrainSettings(model="knn-gsm", folds=2)).folder
    cases = [case | {"roi": ""} if n < 2 else case for n, case in enumerate(by_brightness(8, start=50))]

    out = ultrasound.predict(model / "model", write_cases(tmp_path / "new", cases), tmp_path / "out").folder

    assert "For the 6 cases" in (out / "report.html").read_text("utf-8")


def test_compare_shares_folds_resumes_and_calls_its_winner_optimistic(two, tmp_path, monkeypatch):
    settings = CompareSettings(models=("knn-gsm", "test_resnet", "nonesuch"), augment=(1, 2), folds=3, **TINY)
    tried, trial = [], comparison._trial
    monkeypatch.setattr(comparison, "_trial", lambda *a: [trial(*a), tried.append((a[1].model, a[1].augment))][0])

    def stop(step, done, total):
        if step.startswith("test_resnet 2×"):
            raise Cancelled

    with pytest.raises(Cancelled):
        ultrasound.compare(two, tmp_path, settings, Workers(progress=stop))
    finished = ultrasound.compare(two, tmp_path, settings)
    ranking, table = table_in(tmp_path, "ranking.csv"), table_in(tmp_path)
    alone = cross_validate(trainer_of(two, model="test_resnet", folds=3, **TINY), Workers())[0]

    assert tried == [("knn-gsm", 1), ("test_resnet", 1), ("test_resnet", 2)]
    assert [row.input for row in finished.failures] == ["nonesuch"]
    assert (table.groupby("image").fold.nunique() == 1).all()
    assert table[table.augment == 2].p_dark.to_numpy() == pytest.approx(alone.probabilities[:, 1])
    assert (ranking.total == ranking.filter(like="mark_").sum(axis=1)).all()
    assert ranking.total.is_monotonic_decreasing
    assert "optimistic" in finished.notes[-1]
    assert "optimistic" in (tmp_path / "report.html").read_text()


def test_without_torch_only_the_networks_are_refused(two, tmp_path):
    script = (
        "import sys; from importlib.machinery import PathFinder; find = PathFinder.find_spec\n"
        "PathFinder.find_spec = lambda name, *rest: None if name in ('torch', 'safetensors') else find(name, *rest)\n"
        "from plaque_core.cli.app import run\n"
        "def plaque(*arguments): print('exit', run(['ultrasound', *arguments]))\n"
        "plaque('train', sys.argv[1], '--out', 'a', '--model', 'svm', '--folds', '2', '--features', 'glcm')\n"
        "plaque('predict', 'a/model', sys.argv[1], '--out', 'b')\n"
        "plaque('train', sys.argv[1], '--out', 'c')\n"
    )
    done = subprocess.run([sys.executable, "-c", script, two], cwd=tmp_path, capture_output=True, text=True)

    assert [line for line in done.stdout.splitlines() if line.startswith("exit")] == ["exit 0", "exit 0", "exit 1"]
    assert done.stderr.strip().endswith('its "deep" extra.')
