"""`plaque ultrasound compare` as a function: models and augmentation levels on the same folds, ranked."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from plaque_core.errors import PlaqueError
from plaque_core.learning import ranking
from plaque_core.learning.metrics import Predictions, evaluate
from plaque_core.parallel import Workers
from plaque_core.paths import Inputs
from plaque_core.report import Page, Picture
from plaque_core.runs import REPORT, OutputFolder, Run, Status, digest, log, nothing_analysed, writing
from plaque_core.settings import Stored
from plaque_core.tables import write_frame
from plaque_core.ultrasound.classify import figures, pages, sections, tables
from plaque_core.ultrasound.classify.classifier import Classifier
from plaque_core.ultrasound.classify.cohort import Cohort, cohort_for, listed_cases
from plaque_core.ultrasound.classify.fitting import Trainer, backbone_for
from plaque_core.ultrasound.classify.settings import CAUTION, CompareSettings, TrainSettings
from plaque_core.ultrasound.classify.validation import GSM, baselines, cross_validate
from plaque_core.ultrasound.classify.views import Views

RANKING = "ranking.csv"
OPTIMISTIC = (
    "The winner's score is optimistic: it was picked as the best of {count} on the very folds that score it."
    " Confirm it on new patients."
)
_RATES = ("sensitivity", "specificity", "false_positive_rate", "f1", "dor")
_RANKED = {
    "total": "Marks", "accuracy": "Accuracy", "sensitivity": "Sensitivity", "specificity": "Specificity", "f1": "F1",
    "dor": "DOR", "training_time": "Seconds", "memory": "Megabytes",
}  # fmt: skip


class _Trial(Stored):
    """One model at one level. It is kept on disk as soon as it is known."""

    format_version: int = 1
    predicted: list[int]
    probabilities: list[list[float]]
    seconds: float
    megabytes: float

    def on(self, cohort: Cohort) -> Predictions:
        return Predictions(cohort.classes, np.array(self.predicted), np.array(self.probabilities), cohort.groups)


def compare(
    cases: Inputs, out: str | Path, settings: CompareSettings | None = None, workers: Workers = Workers()
) -> Run:
    """Cross-validate each model at each level and rank them. What an earlier run finished is not trained again.

    A case that cannot be used, or a model that cannot be trained, is a row of the result.
    """
    settings = settings or CompareSettings()
    candidates, (listed, source) = settings.candidates(), listed_cases(cases, settings)
    with writing(out) as folder:
        if finished := folder.finished(recipe := digest((source, settings))):
            return replace(finished, notes=[OPTIMISTIC.format(count=len(candidates))])
        folder.reserve([REPORT, RANKING, tables.PREDICTIONS, tables.METRICS, tables.DUPLICATES])
        graded = any(each.model == "cascade" for each in candidates)
        views = Views(cohort := cohort_for(folder, listed, settings, workers, graded=graded), workers)
        trials, failures = _trials(folder.work / "trials", source, candidates, views)
        if not trials:
            folder.abandon(failures, settings)
            raise nothing_analysed(failures)
        workers.progress("Writing the report", 0, 1)
        notes = _publish(folder, views, trials, [*failures, *cohort.statuses], settings)
        return replace(folder.conclude([*failures, *cohort.statuses], recipe, settings), notes=notes)


def _trials(
    work: Path, source: str, candidates: list[TrainSettings], views: Views
) -> tuple[dict[TrainSettings, _Trial], list[Status]]:
    work.mkdir(parents=True, exist_ok=True)
    cohort, workers, backbone = views.cohort, views.workers, lru_cache(1)(backbone_for)
    study = source, [case.name for case in cohort.cases], cohort.classes.tolist(), cohort.folds.tolist()
    trials, failures = {}, dict[str, Status]()
    for candidate in candidates:
        kept = work / f"{digest((study, candidate.replace(device='auto')))}.json"
        with suppress(PlaqueError):
            trials[candidate] = _Trial.read(kept)
        if candidate in trials or candidate.model in failures:
            continue
        try:
            views.workers = workers.within(f"{_title(candidate)}: ")
            trials[candidate] = _trial(views, candidate, backbone(candidate.replace(augment=1)))
            trials[candidate].write(kept)
        except PlaqueError as error:
            log.error("%s: %s", candidate.model, error)
            failures[candidate.model] = Status(candidate.model, error.status, str(error), candidate.model)
    views.workers = workers
    return trials, list(failures.values())


def _trial(views: Views, settings: TrainSettings, backbone: Any) -> _Trial:
    """Its time includes the views that it shares with other trials, so that it does not depend on their order."""
    views.used.clear()
    trainer, sizes = Trainer(views, settings, backbone), list[float]()
    start = time.perf_counter() - sum(views.used.values())
    found, _ = cross_validate(trainer, views.workers, after_fold=lambda model, *_: sizes.append(_megabytes(model)))
    return _Trial(
        predicted=found.predicted.tolist(),
        probabilities=found.probabilities.tolist(),
        seconds=time.perf_counter() - start,
        megabytes=max(sizes),
    )


def _megabytes(model: Classifier) -> float:
    """Of its parameters and stored cases."""
    arrays: list[Any] = list(model.network.parameters()) if model.network else []
    for _, step in model.estimator.pipeline.steps if model.estimator else ():
        arrays += [value for value in vars(step).values() if isinstance(value, np.ndarray)]
    return sum(array.nbytes for array in arrays) / 1e6


def _title(settings: TrainSettings) -> str:
    return f"{settings.model} {settings.augment}×" if settings.network else settings.model


def _ranked(cohort: Cohort, trials: dict[TrainSettings, _Trial], scores: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The rates are for the positive class, or else the mean over the classes."""
    rows = {}
    for candidate, trial in trials.items():
        table = scores[_title(candidate)].set_index(["class", "statistic"])
        classes = list(cohort.names) if cohort.positive is None else [cohort.names[cohort.positive]]
        rows[_title(candidate)] = {
            "model": candidate.model,
            "augment": candidate.augment,
            **dict(zip(["auc", "auc_low", "auc_high"], table.loc["", "auc"], strict=True)),
            "accuracy": table.value["", "accuracy"],
            **{rate: np.mean([table.value[name, rate] for name in classes]) for rate in _RATES},
            "data_size": len(cohort.cases) * candidate.augment,
            "training_time": trial.seconds,
            "memory": trial.megabytes,
        }
    values = pd.DataFrame.from_dict(rows, orient="index")
    values["optimisation"] = values.auc / values.groupby("model").auc.transform("max")
    marked = values.join(ranking.marks(values).rename(columns={name: f"mark_{name}" for name in ranking.CRITERIA}))
    marked = marked.sort_values(["total", "auc"], ascending=False, kind="stable")
    marked.insert(0, "rank", range(1, len(marked) + 1))
    return marked


def _publish(
    folder: OutputFolder,
    views: Views,
    trials: dict[TrainSettings, _Trial],
    statuses: list[Status],
    settings: CompareSettings,
) -> list[str]:
    cohort, simple = views.cohort, baselines(views, settings.balance)
    found = {_title(candidate): trial.on(cohort) for candidate, trial in trials.items()}
    scores = {name: tables.metric_table(cohort, each, simple[GSM], settings.seed) for name, each in found.items()}
    plain = {name: evaluate(each, cohort.names, settings.seed) for name, each in simple.items()}
    table = _ranked(cohort, trials, scores)
    other = f", and {table.auc.idxmax()}" if table.auc.idxmax() != table.index[0] else " and"
    verdict = f"{table.index[0]} has the most marks{other} the highest AUC, {table.auc.max():.3f}."
    warnings = [OPTIMISTIC.format(count=len(trials)), *cohort.warnings]
    page = Page("Classifiers compared")
    page.text(f"{verdict} {CAUTION}")
    page.warnings([*warnings, *pages.left_out(statuses)])
    _add_ranking(page, table, found | simple, cohort)
    _add_marks(page, table, cohort)
    sections.add_baselines(page, plain)
    sections.add_design(page, cohort, settings)
    pages.add_statuses(page, statuses)
    page.write(folder.stage(REPORT))
    write_frame(folder.stage(RANKING), table.rename(columns={"training_time": "training_s", "memory": "memory_mb"}))
    write_frame(folder.stage(tables.METRICS), tables.stacked(scores | plain))
    each = [tables.held_out_table(cohort, found[_title(c)], model=c.model, augment=c.augment) for c in trials]
    write_frame(folder.stage(tables.PREDICTIONS), pd.concat(each))
    tables.stage_duplicates(folder, cohort)
    return [*cohort.warnings, verdict, warnings[0]]


def _add_ranking(page: Page, table: pd.DataFrame, found: dict[str, Predictions], cohort: Cohort) -> None:
    page.heading("Ranking")
    page.table(
        ["Rank", "Model", "AUC (95% limits)", *_RANKED.values()],
        [
            (row["rank"], name, pages.with_limits(row.auc, row.auc_low, row.auc_high), *row[list(_RANKED)])
            for name, row in table.iterrows()
        ],
    )
    number = len(cohort.names) - 1 if cohort.positive is None else cohort.positive
    best = [*table.groupby("model").auc.idxmax().sort_values(key=lambda names: names.map(-table.auc))[:5], GSM]
    roc = figures.draw_roc(Figure((5.2, 4.6)), {name: (found[name], number) for name in best})
    page.pictures(
        [
            Picture.vector(roc, f"Held-out ROC for {cohort.names[number]}, of the best models at their best level."),
            Picture.of(figures.draw_levels(table), "Augmentation is for networks only."),
        ]
    )


def _add_marks(page: Page, table: pd.DataFrame, cohort: Cohort) -> None:
    page.heading("Marks")
    page.text(
        "A criterion gives 5 marks for over 95% of the best value, and 4 to 1 for over 90, 80, 75 and 50%. For false"
        " positives, data size, time and memory, less is better. Optimisation is the AUC as a share of that model's"
        " best. The marks reward thrift too, so read the AUC and its limits beside them. Rates are "
        + ("means over the classes." if cohort.positive is None else f"for {cohort.names[cohort.positive]}.")
    )
    header = ["Optimisation", "Accuracy", "FPR", "F1", "Se", "Sp", "Data", "DOR", "Time", "Memory", "AUC", "Total", "%"]
    marks = table[[*(f"mark_{name}" for name in ranking.CRITERIA), "total", "percent"]]
    page.table(["Model", *header], marks.itertuples())
