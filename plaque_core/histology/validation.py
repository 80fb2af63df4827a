"""`validate`: a finished run against a file or folder of outlines, as tables and a report."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import pandas as pd

from plaque_core.errors import PlaqueError
from plaque_core.histology.cohort import Member
from plaque_core.histology.finished import open_run
from plaque_core.histology.index import VALIDATION
from plaque_core.histology.model import ClusterModel
from plaque_core.histology.reference import Validation, paired, scored
from plaque_core.outlines import read_outlines
from plaque_core.parallel import Workers
from plaque_core.paths import CLUTTER
from plaque_core.report import Page, Swatch
from plaque_core.runs import REPORT, OutputFolder, Run, Status, log, results_in, writing
from plaque_core.tables import shown, write_frame

_SUFFIXES = (".geojson", ".json", ".xml")


def validate(
    run: str | Path, annotations: str | Path, out: str | Path | None = None, workers: Workers = Workers()
) -> Run:
    """Score a run against classified outlines: one file, or a folder of files named after their slides.

    The results go to `out`, by default the folder `validation` inside the run.
    """
    finished, out = open_run(run), Path(out or Path(run) / VALIDATION)
    if finished.model is None:
        raise PlaqueError(f"{run} has no clusters to score; it must come from run or apply.")
    if out.resolve() == finished.folder.resolve():
        raise PlaqueError(f"{out} holds the run itself; choose another folder for its validation.")
    owners = _Owners(_outline_files(Path(annotations)), finished.members, lone=Path(annotations).is_file())
    with writing(out) as folder:
        tasks = [partial(_compared, file, owners.of(file), finished.model) for file in owners.files]
        statuses, found = map(list, zip(*workers.map_apart("Comparing with outlines", tasks), strict=True))
        for row in (row for row in statuses if not row.ok):
            log.error("%s", row.message)
        if cells := [each for each in found if each is not None]:
            _publish(folder, scored(pd.concat(cells, ignore_index=True)), finished.model, statuses)
        return folder.conclude(statuses, None, finished.settings)


def _outline_files(path: Path) -> list[Path]:
    if not path.exists():
        raise PlaqueError(f"{path} does not exist.")
    if not path.is_dir():
        return [path]
    ours = {file for ledger in path.rglob(".plaque") for file in results_in(ledger.parent)}
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in _SUFFIXES
        and not any(part.startswith(CLUTTER) for part in file.relative_to(path).parts)
        and not ours.intersection([file, *file.parents])
    ]
    if not files:
        raise PlaqueError(f"{path} holds no GeoJSON or XML file of outlines.")
    return files


class _Owners:
    """Which slide each file is named after: by its id, or else by its own file, with or without its suffixes."""

    def __init__(self, files: list[Path], members: list[Member], *, lone: bool) -> None:
        by_id, by_file, self._claims = defaultdict(list), defaultdict(list), defaultdict(list)
        for member in members:
            by_id[member.case.name.casefold()].append(member)
            stem = member.case.path.stem.casefold()
            for spelling in {member.case.path.name.casefold(), stem, stem.removesuffix(".ome")}:
                by_file[spelling].append(member)
        self.files: dict[Path, list[Member]] = {}
        for file in files:
            stem = file.stem.casefold()
            heads = (stem[: dash.start()] for dash in re.finditer(" - ", stem))  # QuPath adds the scan's name
            by_scan = [m for head in heads for m in by_file[head] if m.case.path.name.casefold() == head]
            self.files[file] = by_id[stem] or by_file[stem] or by_scan or members * (lone and len(members) == 1)
            if len(own := self.files[file]) == 1:
                self._claims[own[0].case.name].append(file)

    def of(self, file: Path) -> Member | PlaqueError:
        if len(self.files[file]) != 1:
            cause = f"is named after {len(self.files[file]) or 'none'} of the run's slides"
            return PlaqueError(f"{file} {cause}; name it after one slide's id in slides.csv.", "unmatched")
        (member,) = self.files[file]
        if rival := next((other for other in self._claims[member.case.name] if other != file), None):
            return PlaqueError(f"{file} and {rival} both outline {member.case.name}; keep one.", "ambiguous")
        return member


def _compared(file: Path, member: Member | PlaqueError, model: ClusterModel) -> tuple[Status, pd.DataFrame | None]:
    try:
        if isinstance(member, PlaqueError):
            raise member
        outlines = read_outlines(file, member.record.facts.geojson_origin)
        cells = paired(member.load(), model, outlines).assign(slide=member.case.name)
        return Status(str(file), "ok", "", member.case.name), cells
    except PlaqueError as error:
        message = str(error) if str(file) in str(error) else f"{file}: {error}"
        return Status(str(file), error.status, message, file.stem), None


def _publish(folder: OutputFolder, found: Validation, model: ClusterModel, statuses: list[Status]) -> None:
    confusion = found.confusion.rename(columns="cluster_{}".format).reset_index(names="class")
    tables = {"validation": found.scores, "confusion": confusion, "classes": found.classes, "names": found.names}
    for name, table in tables.items():
        write_frame(folder.stage(f"{name}.csv"), table)

    def swatch(number: int) -> Swatch | None:
        return None if pd.isna(number) else Swatch(model.label(number), model.clusters[number].colour)

    page, overall = Page("Clusters against outlines"), found.scores.iloc[0]
    page.warnings([row.message for row in statuses if not row.ok])
    page.text(
        f"Adjusted Rand index {shown(overall.ari)} and normalised mutual information {shown(overall.nmi)}, over "
        f"{overall.patches:,} patches of {len(found.scores) - 1} slide(s). 1 is full agreement, and an index of 0 is "
        "chance; one class alone gives neither. A patch counts when one class covers over half of it."
    )
    page.heading("Confusion")
    page.text("Patches. Each class is matched to one cluster, so that the diagonal holds as many as possible.")
    page.table(["Class", *map(model.label, found.confusion.columns)], found.confusion.itertuples())
    page.heading("Classes")
    page.text(
        "Measured is the share of the outlined patches that the mask kept; only those are scored. Dice compares a "
        "class with its matched cluster, and Dice as named with all the clusters that it is suggested for. Matches "
        "and names come from these same outlines, so both figures are optimistic for other slides."
    )
    rows = [(*row[:3], swatch(row[3]), *row[4:]) for row in found.classes.itertuples(index=False)]
    page.table(["Class", "Patches", "Measured, %", "Matched cluster", "Dice", "Dice as named"], rows)
    page.heading("Suggested names")
    rows = [(swatch(number), *rest) for number, *rest in found.names.itertuples(index=False)]
    page.table(["Cluster", "Commonest class", "Outlined patches", "In that class, %"], rows)
    page.heading("By slide")
    page.table(["Slide", "Patches", "ARI", "NMI"], found.scores[1:].itertuples(index=False))
    page.write(folder.stage(REPORT))
