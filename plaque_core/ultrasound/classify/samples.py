"""The pixels that a classifier sees of one scan, and the numbers that are measured on them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from plaque_core.errors import concerning
from plaque_core.settings import Settings
from plaque_core.ultrasound import overlays, wall
from plaque_core.ultrasound.classify.settings import Region
from plaque_core.ultrasound.echogenicity import grey_measures
from plaque_core.ultrasound.inputs import Case
from plaque_core.ultrasound.marks import Marks, open_case
from plaque_core.ultrasound.plaque import checked_masks
from plaque_core.ultrasound.scans.scan import Box, Scan, Spacing, box_of
from plaque_core.ultrasound.settings import Family, PlaqueSettings
from plaque_core.ultrasound.standardise import normalise, resample

REGIONS = {"outline": "the outline", "scan": "the scan area", "wall": "the artery's wall", "frame": "the whole frame"}


class Preparation(Settings):
    """What was done to all the training cases, and so must be done to each new one."""

    region: Region
    normalised: bool = False
    calibrated: bool = False
    """Whether texture is measured at `resolution` pixels a millimetre, or on the scan's own pixels."""
    resolution: float = 20
    families: tuple[Family, ...] = ()
    masked: bool = True
    """Whether a network sees the region alone and in proportion, or its whole box stretched to a square."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Its images cover `box`, the region's bounds in a scan of `shape`."""

    name: str
    grey: np.ndarray
    mask: np.ndarray
    box: Box
    shape: tuple[int, ...]
    region: Region
    aspect: float
    spacing_mm: Spacing | None
    normal: np.ndarray | None
    """What normalisation makes of each grey level, if the scan can be normalised."""
    pixels_id: str
    notes: tuple[str, ...] = ()
    echoes: Box | None = None
    """Of a whole frame, the part that a picture may show: a name may stand in the rest."""

    def prepared(self, preparation: Preparation) -> Self:
        """Normalise it if the model's own cases were, and drop a calibration that they lacked."""
        grey = self.normal[self.grey] if preparation.normalised and self.normal is not None else self.grey
        return replace(self, grey=grey, spacing_mm=self.spacing_mm if preparation.calibrated else None)

    def departures(self, preparation: Preparation) -> list[str]:
        """How it differs from the cases that the model was trained and scored on."""
        lacking = {
            "no plaque outline, so its scan area is used": self.region != preparation.region,
            "no blood and adventitia samples": preparation.normalised and self.normal is None,
            "no pixel size": preparation.calibrated and self.spacing_mm is None,
        }
        found = ", and ".join(text for text, applies in lacking.items() if applies)
        return [f"Unlike the training cases it has {found}; the model's scores do not hold for it."] if found else []


def sample_of(
    scan: Scan,
    region: Region,
    plaque: np.ndarray | None,
    blood: np.ndarray | None,
    adventitia: np.ndarray | None,
    settings: PlaqueSettings,
) -> Sample:
    """Cut out the region. Where that is an outline and there is none, the scan area stands in."""
    masks = checked_masks(scan, plaque=plaque, blood=blood, adventitia=adventitia)
    if region == "outline" and "plaque" in masks:
        mask = masks["plaque"]
    else:
        region = "scan" if region == "outline" else region
        mask = _automatic(scan, region, settings)
    spacing, box = scan.spacing_under(mask)[0], box_of(mask)
    aspect = spacing[1] / spacing[0] if spacing else scan.aspect
    if settings.pixel_size:
        spacing = settings.pixel_size, settings.pixel_size * aspect
    place = scan.grey[box].copy(), mask[box].copy(), box, mask.shape, region, aspect, spacing
    notes, echoes = _drawn_over(scan, mask, region), wall.echo_box(scan)[0] if region == "frame" else None
    return Sample(scan.name, *place, _normal(scan, masks, settings), scan.pixels_id, notes, echoes)


def marked_sample(scan: Scan, marks: Marks, region: Region, settings: PlaqueSettings) -> Sample:
    settings = settings.replace(pixel_size=marks.pixel_size_mm) if marks.pixel_size_mm else settings
    plaque = marks.mask("plaque") if region == "outline" else None
    sample = sample_of(scan, region, plaque, marks.mask("blood"), marks.mask("adventitia"), settings)
    return replace(sample, notes=(*sample.notes, *marks.doubts(scan)))


def open_sample(case: Case, region: Region) -> tuple[Scan, Sample]:
    """Outlines are suggested only for a model that looks through them."""
    marked = open_case(case if region == "outline" else replace(case, settings=case.settings.replace(suggest=False)))
    sample = marked_sample(marked.scan, marked.marks, region, case.settings)
    if doubt := case.doubt:
        sample = replace(sample, notes=(*sample.notes, doubt))
    if not marked.frame_chosen:
        note = f"No frame was chosen, so the first of {marked.scan.frames} is used."
        sample = replace(sample, notes=(*sample.notes, note))
    return marked.scan, sample


def measures_of(sample: Sample, families: Iterable[Family], resolution: float) -> dict[str, float]:
    """Return GSM and AUCPDC of a prepared sample, and the features of some families."""
    grey, mask, levels = sample.grey, sample.mask, sample.grey[sample.mask]
    values = {key: value for key, value in grey_measures(levels).items() if key in ("gsm", "aucpdc")}
    if families:
        from plaque_core.ultrasound.features import texture_features

        with concerning(sample.name):
            if sample.spacing_mm:
                grey, mask = resample(grey, mask, sample.spacing_mm, resolution)
            values |= texture_features(grey, mask, families, resolution)
    return values


def _automatic(scan: Scan, region: Region, settings: PlaqueSettings) -> np.ndarray:
    if region == "wall":
        return wall.wall_region(scan, wall.WallSettings(pixel_size=settings.pixel_size))
    mask = np.zeros(scan.grey.shape, bool)
    mask[wall.echo_box(scan)[0] if region == "scan" else ...] = True
    return mask


def _drawn_over(scan: Scan, mask: np.ndarray, region: Region) -> tuple[str, ...]:
    """A model learns marks as readily as echoes. Outside an outline, calipers are too common to name."""
    colour = overlays.colour_percent(scan, mask)
    notes = {
        f"Colour (flow, calipers or tint) covers {colour:.2g}% of {REGIONS[region]}.": colour >= 0.1,
        "Calipers or text seem to lie inside the outline.": region == "outline" and overlays.has_calipers(scan, mask),
    }
    return tuple(note for note, applies in notes.items() if applies)


def _normal(scan: Scan, masks: dict[str, np.ndarray], settings: PlaqueSettings) -> np.ndarray | None:
    levels = np.arange(256, dtype=np.uint8)
    if settings.already_normalised:
        return levels
    medians = [float(np.median(scan.grey[masks[role]])) for role in ("blood", "adventitia") if role in masks]
    if len(medians) < 2:
        return None
    with concerning(scan.name):
        return normalise(levels, *medians)
