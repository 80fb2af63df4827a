"""`plaque ultrasound train` as a function: a case table in, a model and its held-out scores out."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from plaque_core.learning.catalogue import RANDOM, SCRATCH
from plaque_core.learning.metrics import Predictions, evaluate
from plaque_core.parallel import Workers
from plaque_core.paths import Inputs
from plaque_core.report import Page, Picture
from plaque_core.runs import REPORT, OutputFolder, Run, digest, writing
from plaque_core.tables import write_csv, write_frame
from plaque_core.ultrasound.classify import biomarkers, figures, pages, pictures, sections, tables
from plaque_core.ultrasound.classify.classifier import CARD, FILES, Card, Classifier, Score
from plaque_core.ultrasound.classify.cohort import cohort_for, listed_cases
from plaque_core.ultrasound.classify.fitting import Trainer, backbone_for
from plaque_core.ultrasound.classify.settings import CAUTION, TrainSettings
from plaque_core.ultrasound.classify.validation import GSM, Curves, Watch, baselines, cross_validate
from plaque_core.ultrasound.classify.views import Views

_CORRELATIONS, _CENTRES, _LOSSES = "correlations.csv", "centres.csv", "losses.csv"
_FILES = (tables.PREDICTIONS, tables.METRICS, tables.DUPLICATES, _CORRELATIONS, _CENTRES, _LOSSES, *FILES)
_GALLERY_FOLDS = 6


def train(
    cases: Inputs,
    out: str | Path,
    settings: TrainSettings | None = None,
    workers: Workers = Workers(),
    watch: Watch | None = None,
) -> Run:
    """Cross-validate a model by patient, fit it to all cases, and write it with its held-out scores and a report.

    A case that cannot be used is a row of the result. `watch` hears of each finished epoch and fold.
    """
    settings = settings or TrainSettings()
    listed, recipe = listed_cases(cases, settings)
    with writing(out) as folder:
        if finished := folder.finished(recipe := digest((recipe, settings))):
            return replace(finished, notes=[Card.read(folder.path / CARD).summary])
        maps = [name for case in listed if settings.gradcam for name in pictures.map_files(case)]
        folder.reserve([REPORT, *_FILES, *maps])
        cohort = cohort_for(folder, listed, settings, workers, graded=settings.model == "cascade")
        trainer = Trainer(Views(cohort, workers), settings, backbone_for(settings))
        gallery = _Gallery(folder, trainer, workers)
        found, curves = cross_validate(trainer, workers, watch, gallery.add)
        final = trainer.fit(np.arange(len(cohort.cases)), partial(workers.progress, "Final model"), lambda *_: None)
        workers.progress("Writing the report", 0, 1)
        notes = _publish(folder, trainer, final, found, curves, gallery)
        return replace(folder.conclude(cohort.statuses, recipe, settings), notes=notes)


@dataclass
class _Gallery:
    """Grad-CAM by the model of the fold that held the case out: for its worst and best case, or on request for all."""

    folder: OutputFolder
    trainer: Trainer
    workers: Workers
    pictures: list[tuple[float, Picture]] = field(default_factory=list)

    def add(self, classifier: Classifier, rows: np.ndarray, chances: np.ndarray) -> None:
        if not classifier.explains:
            return
        cohort, everyone = self.trainer.cohort, self.trainer.settings.gradcam
        right = chances[np.arange(len(rows)), cohort.classes[rows]]
        shown = {rows[right.argmin()], rows[right.argmax()]} if cohort.folds[rows[0]] < _GALLERY_FOLDS else set()
        if not len(rows := rows if everyone else np.array(sorted(shown))):
            return
        samples, images = [cohort.samples[row] for row in rows], self.trainer.images(rows)
        for row, said in zip(rows, classifier.classify(samples, images, self.trainer.features[rows]), strict=True):
            case, label = cohort.cases[row], cohort.names[cohort.classes[row]]
            if everyone:
                pictures.stage_maps(self.folder, case, said)
            if row in shown:
                heat, verdict = said.gradcam(), f"taken for {said.predicted} ({said.probabilities[said.predicted]:.2f})"
                caption = f"{case.name}: {label}, {verdict}." + " Its map is empty." * (not heat.any())
                picture = Picture.of(pictures.overlay(said.sample, heat), caption)
                self.pictures.append((said.probabilities[label], picture))


def _publish(
    folder: OutputFolder, trainer: Trainer, final: Classifier, found: Predictions, curves: Curves, gallery: _Gallery
) -> list[str]:
    """Stage everything, and return what the user must hear of."""
    cohort, settings = trainer.cohort, trainer.settings
    simple = baselines(trainer.views, settings.balance)
    scores = {settings.model: tables.metric_table(cohort, found, simple[GSM], settings.seed)}
    scores |= {name: evaluate(each, cohort.names, settings.seed) for name, each in simple.items()}
    final = _scored(final, trainer, scores[settings.model])
    final.stage(folder)
    warnings = [*pages.left_out(cohort.statuses), *cohort.warnings, *_untrained(settings)]
    page = Page("Classifier")
    page.text(f"{final.card.summary} {CAUTION}")
    page.warnings(warnings)
    page.heading("Held-out scores")
    sections.add_curves(page, found, {GSM: simple[GSM]}, cohort, settings.balance)
    pages.add_scores(page, scores[settings.model], found, cohort.names, cohort.positive)
    sections.add_baselines(page, scores)
    if final.card.cascade:
        scores["Normal or abnormal"] = _add_first_stage(page, found, cohort.names[0], settings.seed)
    sections.add_design(page, cohort, settings)
    _add_networks(folder, page, trainer, final, curves, gallery)
    _add_biomarkers(folder, page, trainer, found)
    pages.add_statuses(page, cohort.statuses)
    page.write(folder.stage(REPORT))
    write_frame(folder.stage(tables.PREDICTIONS), tables.held_out_table(cohort, found))
    write_frame(folder.stage(tables.METRICS), tables.stacked(scores))
    tables.stage_duplicates(folder, cohort)
    return [*cohort.warnings, final.card.summary]


def _scored(final: Classifier, trainer: Trainer, table: pd.DataFrame) -> Classifier:
    rows = table.astype(object).where(table.notna(), None).itertuples(index=False)
    card = final.card.replace(
        scores=[Score(**dict(zip(Score.model_fields, row, strict=True))) for row in rows],
        patients=trainer.cohort.patients,
        seen=sorted({sample.pixels_id for sample in trainer.cohort.samples}),
        about=" ".join(filter(None, [trainer.settings.about, *_untrained(trainer.settings)])),
    )
    return replace(final, card=card)


def _untrained(settings: TrainSettings) -> list[str]:
    random = str(settings.weights) == RANDOM and settings.network not in SCRATCH
    return ["Its network started from random weights, not pretrained ones."] if random else []


def _add_first_stage(page: Page, found: Predictions, normal: str, seed: int) -> pd.DataFrame:
    chances, names = found.probabilities[:, 0], (normal, f"not {normal}")
    gate = Predictions(np.sign(found.truth), np.sign(found.predicted), np.c_[chances, 1 - chances], found.groups)
    page.heading("First stage")
    page.text("The network's own decision. The scores above are end to end, so they include its errors.")
    pages.add_scores(page, table := evaluate(gate, names, seed), gate, names, 1)
    return table


def _add_networks(
    folder: OutputFolder, page: Page, trainer: Trainer, final: Classifier, curves: Curves, gallery: _Gallery
) -> None:
    if gallery.pictures:
        page.heading("Grad-CAM")
        page.text(
            "The worst and the best case of some folds, by the model that held them out, worst first. Bright is what"
            " spoke for the predicted class. A map shows where a network looked, and proves no pathology."
        )
        page.pictures([picture for _, picture in sorted(gallery.pictures, key=lambda each: each[0])], small=True)
    if curves.epochs:
        page.heading("Training")
        write_csv(folder.stage(_LOSSES), ["fold", "epoch", "training_loss", "validation_loss"], curves.epochs)
        caption = "Each fold's losses. Validation is on patients kept back from its training set."
        page.pictures([Picture.of(figures.draw_losses(Figure((7, 3.2)), curves.epochs), caption)])
    if trainer.settings.network in SCRATCH:
        sheet = Image.fromarray(pictures.map_sheet(final.feature_maps(trainer.cohort.samples[0])))
        caption = f"Feature maps for {trainer.cohort.cases[0].name}: a row for each convolution, from the first."
        page.pictures([Picture.of(sheet, caption)])


def _add_biomarkers(folder: OutputFolder, page: Page, trainer: Trainer, found: Predictions) -> None:
    focus = figures.focus_of(found.count, trainer.cohort.positive)
    points = biomarkers.patient_points(trainer.views, found, focus)
    correlations, centres = biomarkers.correlations(points), biomarkers.centre_distances(points)
    write_frame(folder.stage(_CORRELATIONS), correlations)
    write_frame(folder.stage(_CENTRES), centres)
    sections.add_biomarkers(page, points, correlations, centres)
