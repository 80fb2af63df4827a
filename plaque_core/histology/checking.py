"""The files of `check`: every slide's mask and pixel size, to look over before the long work."""

from collections.abc import Sequence

import pandas as pd

from plaque_core.histology import pages
from plaque_core.histology.areas import mask_summary
from plaque_core.histology.cohort import Cohort
from plaque_core.histology.index import write_index
from plaque_core.histology.inputs import Case
from plaque_core.histology.maps import SlideMaps
from plaque_core.report import Page, Picture
from plaque_core.runs import REPORT, OutputFolder
from plaque_core.tables import carried, write_frame

_THUMBNAIL = 500


def publish_check(folder: OutputFolder, cohort: Cohort, warnings: Sequence[str]) -> None:
    """Stage the contact sheet and the table of slides, holding one slide in memory at a time."""
    pictures, rows, abouts, notes = [], [], [], {}
    for case, slide, mask, own in cohort.masks():
        notes[case.name] = own
        pictures.append(Picture.of(SlideMaps(mask, slide, _THUMBNAIL).mask(), _caption(case)))
        rows.append({"slide": case.name} | mask_summary(mask, slide))
        abouts.append(case.about)
    cohort.keep_poolable()
    table = pd.DataFrame(rows)
    write_frame(folder.stage("slides.csv"), table.join(carried(pd.DataFrame(abouts).fillna(""), table)))
    write_index(folder, cohort.statuses, [], unmeasured=cohort.cases)
    page = Page(f"Slides and masks: {len(cohort.cases)} slide(s)")
    pages.add_problems(page, notes, cohort.statuses, warnings, fate="would be left out of a run")
    pages.add_masks(page, pictures, table)
    page.write(folder.stage(REPORT))


def _caption(case: Case) -> str:
    said = [f"{name} {case.about[name]}" for name in ("patient", "side", "group") if case.about.get(name)]
    return ", ".join([case.name, *said])
