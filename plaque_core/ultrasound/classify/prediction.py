"""`plaque ultrasound predict` and `import` as functions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from plaque_core import __version__
from plaque_core.errors import PlaqueError
from plaque_core.learning.folds import groups_of
from plaque_core.learning.linear import Linear
from plaque_core.learning.metrics import Predictions, evaluate
from plaque_core.parallel import Workers
from plaque_core.paths import Inputs
from plaque_core.report import Page, Picture
from plaque_core.runs import REPORT, STATUS, OutputFolder, Run, Status, digest, signature_of, writing
from plaque_core.tables import write_frame
from plaque_core.ultrasound.batch import attempt, statuses_of
from plaque_core.ultrasound.classify import pages, pictures, tables
from plaque_core.ultrasound.classify.classifier import (
    FILES,
    Card,
    Classifier,
    Prediction,
    load_classifier,
    model_folder,
)
from plaque_core.ultrasound.classify.cohort import LEAST_PATIENTS
from plaque_core.ultrasound.classify.labels import label_of, target_of, unit_of
from plaque_core.ultrasound.classify.samples import Preparation, Sample, open_sample
from plaque_core.ultrasound.classify.settings import CAUTION, ImportSettings, PredictSettings
from plaque_core.ultrasound.inputs import Case, find_cases, with_reader

_CHUNK = 512  # cases held in memory at once
_MOST_ROWS, _MOST_PICTURES = 500, 60


@dataclass(frozen=True)
class _Result:
    """A prediction less its images."""

    case: Case
    predicted: str
    chances: list[float]
    region: str
    as_trained: bool
    pixels_id: str
    notes: list[str]


def predict(
    model: str | Path,
    inputs: Inputs,
    out: str | Path,
    settings: PredictSettings | None = None,
    workers: Workers = Workers(),
) -> Run:
    """Classify every case with a saved model, and write the probabilities, the Grad-CAM maps and a report.

    One case's failure is a row of the result. If there is no result at all, `PlaqueError` is raised.
    """
    settings, source = settings or PredictSettings(), model_folder(model)
    if Path(out).resolve() in (source.resolve(), source.resolve().parent) and (source.parent / STATUS).exists():
        raise PlaqueError(f"{out} holds the model and its own results; choose another folder.")
    cases, classifier = with_reader(find_cases(inputs, settings.reading)), load_classifier(source, settings.device)
    explain = settings.gradcam and classifier.explains
    recipe = digest(
        (__version__, settings, signature_of(sorted(source.iterdir())), [(c, c.signature()) for c in cases])
    )
    notes = [classifier.card.summary + " It has no Grad-CAM." * (settings.gradcam > explain)]
    with writing(out) as folder:
        if finished := folder.finished(recipe):
            return replace(finished, notes=notes)
        maps = [name for case in cases if explain for name in pictures.map_files(case)]
        folder.reserve([REPORT, tables.PREDICTIONS, tables.METRICS, *maps])
        workers.check()
        outcomes: list[_Result | Status] = []
        for start in range(0, len(cases), _CHUNK):
            chunk = cases[start : start + _CHUNK]
            within = f"Cases {start + 1} to {start + len(chunk)}: " * (len(cases) > _CHUNK)
            outcomes += _chunk(folder, classifier, chunk, explain, workers.within(within))
        statuses = statuses_of(cases, outcomes, lambda each: " ".join(each.notes))
        if results := [each for each in outcomes if isinstance(each, _Result)]:
            _publish(folder, classifier.card, results, statuses, explain)
        return replace(folder.conclude(statuses, recipe, settings), notes=notes)


def import_classifier(weights: str | Path, out: str | Path, settings: ImportSettings) -> Run:
    """Save a timm state dict that was trained elsewhere as `out/model`, for `predict` and the viewer."""
    from plaque_core.learning import networks

    network = networks.import_network(Path(weights), settings.model, settings.size, settings.mean, settings.std)
    head = Linear(*network.get_head())
    if not len(head.bias) == len(settings.classes) == len({name.casefold() for name in settings.classes}):
        raise PlaqueError(f"{weights} scores {len(head.bias)} classes; give as many different --classes, in its order.")
    preparation = Preparation(region=settings.region, masked=False)
    card = Card(
        model=settings.model, about=settings.about, classes=settings.classes, preparation=preparation, has_network=True
    )
    design = network.design
    note = f"It takes grey images resized to {design.size} pixels square, less {design.mean}, over {design.std}."
    with writing(out) as folder:
        folder.reserve([REPORT, *FILES])
        Classifier(card, network, head).stage(folder)
        page = Page("Imported classifier")
        page.text(f"{card.summary} {note} {CAUTION}")
        page.write(folder.stage(REPORT))
        return folder.conclude([Status(str(weights), "ok", note, Path(weights).stem)], None, settings)


def _read(preparation: Preparation, inputs: Callable, case: Case) -> tuple[Sample, np.ndarray, np.ndarray]:
    sample = open_sample(case, preparation.region)[1].prepared(preparation)
    image, features = inputs(sample)
    return sample, image, features


def _chunk(
    folder: OutputFolder, classifier: Classifier, cases: list[Case], explain: bool, workers: Workers
) -> list[_Result | Status]:
    def write(case: Case, said: Prediction) -> _Result:
        notes = said.notes + (pictures.stage_maps(folder, case, said) if explain else [])
        chances, sample = list(said.probabilities.values()), said.sample
        return _Result(case, said.predicted, chances, sample.region, said.as_trained, sample.pixels_id, notes)

    read = partial(_read, classifier.card.preparation, classifier.inputs)
    outcomes = workers.map("Reading", [partial(attempt, case, partial(read, case)) for case in cases])
    good = {row: each for row, each in enumerate(outcomes) if not isinstance(each, Status)}
    done = {}
    if good:
        samples, images, features = zip(*good.values(), strict=True)
        said = classifier.classify(samples, np.stack(images), np.stack(features), explain=explain, workers=workers)
        tasks = [partial(write, cases[row], each) for row, each in zip(good, said, strict=True)]
        done = dict(zip(good, replace(workers, scheduler=None).map("Writing", tasks), strict=True))
    return [each if isinstance(each, Status) else done[row] for row, each in enumerate(outcomes)]


def _publish(folder: OutputFolder, card: Card, results: list[_Result], statuses: list[Status], explain: bool) -> None:
    seen, chances = set(card.seen), np.array([each.chances for each in results])
    table = tables.prediction_table(
        [each.case for each in results],
        card.classes,
        [each.predicted for each in results],
        chances,
        region=[each.region for each in results],
        as_trained=[each.as_trained for each in results],
        seen_in_training=[each.pixels_id in seen for each in results],
    )
    write_frame(folder.stage(tables.PREDICTIONS), table)
    unlike, known = sum(~table.as_trained), sum(table.seen_in_training)
    warnings = {
        f"{unlike} case(s) lack something that the training cases had, so the model's scores do not hold for them;"
        " see Notes and failures.": unlike,
        f"{known} image(s) were in the model's training set, so their predictions flatter it.": known,
    }
    page = Page("Predictions")
    page.text(f"{card.summary} {CAUTION}")
    page.warnings([*pages.left_out(statuses), *(text for text, applies in warnings.items() if applies)])
    _add_cases(page, card, results)
    if not known:
        _add_scores(folder, page, card, results)
    if explain:
        page.heading("Grad-CAM")
        page.text("Bright is what spoke for the predicted class. The folder overlays has a picture for every case.")
        page.pictures([_picture(folder, each) for each in results[:_MOST_PICTURES]], small=True)
    pages.add_statuses(page, statuses)
    page.write(folder.stage(REPORT))


def _add_cases(page: Page, card: Card, results: list[_Result]) -> None:
    page.heading("Cases")
    page.table(
        ["Case", "Label", "Predicted", *(f"p {name}" for name in card.classes), "Like the training cases"],
        [
            (each.case.name, label_of(each.case), each.predicted, *each.chances, "yes" if each.as_trained else "NO")
            for each in results[:_MOST_ROWS]
        ],
    )
    if len(results) > _MOST_ROWS:
        page.text(f"predictions.csv has all {len(results):,}.")


def _add_scores(folder: OutputFolder, page: Page, card: Card, results: list[_Result]) -> None:
    """An outside validation, if the cases carry the model's own labels."""
    numbers = {name.casefold(): number for number, name in enumerate(card.classes)}
    normal = next((label_of(r.case) for r in results if numbers.get(label_of(r.case).casefold()) == 0), card.classes[0])
    labels = [target_of(each.case, normal if card.cascade else None).casefold() for each in results]
    kept = [(r, numbers[label]) for r, label in zip(results, labels, strict=True) if label in numbers and r.as_trained]
    if not kept:
        return
    truth, groups = np.array([number for _, number in kept]), groups_of([unit_of(r.case) for r, _ in kept])
    if all(len(set(groups[truth == number])) >= LEAST_PATIENTS for number in numbers.values()):
        predicted = np.array([card.classes.index(each.predicted) for each, _ in kept])
        found = Predictions(truth, predicted, np.array([each.chances for each, _ in kept]), groups)
        write_frame(folder.stage(tables.METRICS), table := evaluate(found, card.classes))
        page.heading("Scores against the labels")
        page.text(
            f"For the {len(kept)} cases that are like the training cases and have one of their labels. They hold only"
            " if the patients are new."
        )
        pages.add_scores(page, table, found, card.classes, None)


def _picture(folder: OutputFolder, result: _Result) -> Picture:
    with Image.open(folder.stage(pictures.map_files(result.case)[1])) as image:
        return Picture.of(image, f"{result.case.name}: {result.predicted}")
