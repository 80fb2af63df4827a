"""Put a model on a study's slides, and write every result file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plaque_core.histology import gallery
from plaque_core.histology.areas import section_sums, slide_summary, totalled
from plaque_core.histology.batches import associations, edge_association, edge_counts, edge_table
from plaque_core.histology.cohort import Member
from plaque_core.histology.groups import compare_groups
from plaque_core.histology.index import Association, Typical
from plaque_core.histology.maps import SlideMaps, beside
from plaque_core.histology.model import ClusterModel
from plaque_core.histology.polygons import write_geojson
from plaque_core.histology.scores import Clustering
from plaque_core.histology.stored import write_slide
from plaque_core.parallel import Workers
from plaque_core.report import Picture
from plaque_core.tables import carried, write_frame

LARGE_PICTURES = 4
"""Up to this many slides, the report shows each in full; beyond, as a contact sheet."""


@dataclass
class Results:
    """What is small enough to keep of every slide."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """By file name, without `.csv`."""
    pictures: list[list[Picture]] = field(default_factory=list)
    comparisons: list[list[Picture]] = field(default_factory=list)
    typical: list[Typical] = field(default_factory=list)
    associations: list[Association] = field(default_factory=list)
    split_patients: list[str] = field(default_factory=list)
    """Patients with slides in more than one group."""


class _Written(NamedTuple):
    sums: pd.DataFrame
    summary: dict[str, Any]
    edges: np.ndarray
    typical: list[Typical]
    pictures: list[Picture]
    comparison: list[Picture]


def write_results(
    stage: Callable[[str], Path],
    members: list[Member],
    model: ClusterModel,
    clustering: Clustering | None,
    workers: Workers,
) -> Results:
    """Write each slide's folder and the tables, holding only a few slides in memory at a time."""
    results, large = Results(), len(members) <= LARGE_PICTURES
    jobs = [
        partial(
            _write_one,
            stage(f"slides/{member.case.name}"),
            member,
            model,
            clustering if large or not n else None,
            large,
        )
        for n, member in enumerate(members)
    ]
    written = workers.side_by_side("Writing results", jobs, apart=True)
    for each in written:
        results.typical = gallery.choose(results.typical + each.typical)
    results.pictures = [each.pictures for each in written]
    results.comparisons = [each.comparison for each in written if each.comparison]
    sums, summaries = pd.concat(each.sums for each in written), pd.DataFrame(each.summary for each in written)
    _tabulate(results, sums, summaries, members, model)
    _add_checks(results, np.array([each.edges for each in written]), members, model)
    for name, table in results.tables.items():
        write_frame(stage(f"{name}.csv"), table)
    return results


def _write_one(
    folder: Path, member: Member, model: ClusterModel, clustering: Clustering | None, large: bool, _: Workers
) -> _Written:
    slide, case = member.load(), member.case
    clusters = model.assign(slide)
    write_slide(folder, slide, (model, clusters))
    write_geojson(folder / "clusters.geojson", slide.paint(clusters), model, slide.facts.geojson_origin)
    maps = SlideMaps(slide.mask, slide.facts, 1000)
    overlay = maps.overlay(slide, model, clusters)
    beside(maps.stain(), overlay).save(folder / "figure.jpg", quality=90, subsampling=0)
    if large:
        shown = {f"{case.name}: tissue and sections": maps.mask(), f"{case.name}: clusters": overlay}
    else:
        small = SlideMaps(slide.mask, slide.facts, 240)
        shown = {case.name: beside(small.mask(), small.overlay(slide, model, clusters, legend=False))}
    pair = {"k-means": clustering.agreement.kmeans, "Gaussian mixture": clustering.agreement.gmm} if clustering else {}
    return _Written(
        section_sums(slide, model, clusters).assign(slide=case.name, patient=case.patient),
        {"slide": case.name} | slide_summary(slide, model, clusters),
        edge_counts(slide, model, clusters),
        gallery.candidates(slide, model, case.name, case.patient),
        [Picture.of(image, caption) for caption, image in shown.items()],
        [Picture.of(maps.overlay(slide, m, m.assign(slide)), f"{case.name}: {title}") for title, m in pair.items()],
    )


def _tabulate(
    results: Results, sums: pd.DataFrame, summaries: pd.DataFrame, members: list[Member], model: ClusterModel
) -> None:
    about = pd.DataFrame([member.case.about | {"patient": member.case.patient} for member in members]).fillna("")
    about.index = pd.Index([member.case.name for member in members])
    by_patient = about.groupby("patient")
    shared = by_patient.first().where(by_patient.nunique() == 1, "")  # only what all of a patient's slides agree on
    if "group" in about:
        stated = about[about.group != ""].groupby("patient").group
        results.split_patients = sorted(stated.nunique().index[stated.nunique() > 1])
        shared["group"] = stated.first().drop(results.split_patients).reindex(shared.index, fill_value="")
    patients = totalled(sums, ["patient"], model)
    patients["slides"] = patients.patient.map(by_patient.size())
    results.tables = {
        "composition": _carrying(totalled(sums, ["slide"], model), about, "slide"),
        "sections": _carrying(totalled(sums, ["slide", "section"], model), about, "slide"),
        "patients": _carrying(patients, shared, "patient"),
        "slides": _carrying(summaries, about, "slide"),
    }
    if "group" in about and (about.group != "").any():
        results.tables["groups"] = compare_groups(results.tables["patients"])


def _add_checks(results: Results, edges: np.ndarray, members: list[Member], model: ClusterModel) -> None:
    results.tables["edges"] = edge_table(edges, model)
    results.associations = associations(results.tables["composition"], members) + edge_association(edges)
    if results.associations:
        results.tables["batches"] = pd.DataFrame(map(dict, results.associations))


def _carrying(table: pd.DataFrame, about: pd.DataFrame, key: str) -> pd.DataFrame:
    return table.join(carried(about, table), on=key)
