"""The files of `check`: every slide's mask and pixel size, to look over before the long work."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from plaque_core.histology import pages
from plaque_core.histology.areas import mask_summary
from plaque_core.histology.cohort import Cohort
from plaque_core.histology.index import write_index
from plaque_core.histology.inputs import Case
from plaque_core.histology.maps import SlideMaps
from plaque_core.histology.slides import Slide
from plaque_core.histology.tissue import TissueMask
from plaque_core.report import Page, Picture
from plaque_core.runs import REPORT, OutputFolder
from plaque_core.tables import carried, write_frame

_THUMBNAIL = 500


class _Seen(NamedTuple):
    case: Case
    picture: Picture
    summary: dict[str, object]
    notes: list[str]


def publish_check(folder: OutputFolder, cohort: Cohort, warnings: Sequence[str]) -> None:
    """Stage the contact sheet and the table of slides."""
    seen = cohort.masks(_described)
    cohort.keep_poolable()
    table = pd.DataFrame([{"slide": each.case.name} | each.summary for each in seen])
    about = pd.DataFrame([each.case.about for each in seen])
    write_frame(folder.stage("slides.csv"), table.join(carried(about, table)))
    write_index(folder, cohort.statuses, [], unmeasured=cohort.cases)
    page, notes = Page(f"Check of {len(cohort.cases)} slide(s)"), {each.case.name: each.notes for each in seen}
    pages.add_problems(page, notes, cohort.statuses, warnings, fate="would be left out of a run")
    pages.add_masks(page, [each.picture for each in seen], table)
    page.write(folder.stage(REPORT))


def _described(case: Case, slide: Slide, mask: TissueMask, notes: list[str]) -> _Seen:
    said = [f"{name} {case.about[name]}" for name in ("patient", "side", "group") if case.about.get(name)]
    said.append(f"{slide.pixel_size_um:.3g} µm/px" if slide.pixel_size_um else "no pixel size")
    picture = Picture.of(SlideMaps(mask, slide, _THUMBNAIL, whole=True).mask(), ", ".join([case.name, *said]))
    return _Seen(case, picture, mask_summary(mask, slide), notes)
