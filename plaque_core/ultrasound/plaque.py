"""One outlined plaque to its measures, step by step."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plaque_core.errors import PlaqueError, concerning
from plaque_core.ultrasound import echogenicity, overlays, sides
from plaque_core.ultrasound.outlines.masks import check_fit
from plaque_core.ultrasound.scans.scan import Box, Scan, Spacing, box_of, scan_from_array
from plaque_core.ultrasound.settings import DEFAULT, PlaqueSettings
from plaque_core.ultrasound.standardise import MAX_PLAQUE_PIXELS, normalise, resample, stretched

MEASURES = {
    "gsm": "GSM",
    "aucpdc": "AUCPDC",
    "below_25_percent": "Black pixels, %",
    "area_mm2": "Area, mm²",
    "thickness_mm": "Thickness, mm",
    "length_mm": "Length, mm",
    "jba_mm2": "Juxtaluminal black area, mm²",
    "dwa_count": "Discrete white areas",
    "dwa_mm2": "Discrete white area, mm²",
    "largest_dark_mm2": "Largest dark area, mm²",
    "surface_roughness": "Surface roughness",
    "diameter_reduction_percent": "Diameter reduction, %",
}
"""The columns that widget, report and agreement lead with."""
CATEGORIES = {"plaque_type": "Plaque type", "jba_band": "Black area band, mm²"}
COLUMNS = (
    "normalised", *MEASURES, *CATEGORIES, "below_10_percent", "below_50_percent", "largest_dark_percent",
    "shadowing_count", *(f"band_{name}_percent" for name in echogenicity.BAND_COLOURS), "area_px", "parts",
    "luminal_side", "pixel_height_mm", "pixel_width_mm", "calibration", "blood_median", "adventitia_median",
    "clipped_percent", "colour_percent", "calipers", "texture_px_per_mm",
)  # fmt: skip
_FEW_PIXELS, LOW_CONTRAST = 10, 40


@dataclass(frozen=True, eq=False)
class Measurement:
    """Its images cover `box`, the plaque's bounds in the scan."""

    box: Box
    grey: np.ndarray
    """Normalised, if the scan could be."""
    mask: np.ndarray
    values: dict[str, Any] = field(default_factory=lambda: dict.fromkeys(COLUMNS, np.nan))
    """By column name. What is undefined is NaN."""
    notes: list[str] = field(default_factory=list)
    maps: dict[str, np.ndarray] = field(default_factory=dict)
    """`bands`, `luminal_border` and `jba`, as far as they are defined."""

    @property
    def curve(self) -> np.ndarray:
        """The cumulative distribution that AUCPDC is the area under."""
        return echogenicity.cumulative(self.grey[self.mask])


def measure_plaque(
    scan: Scan | np.ndarray,
    plaque: np.ndarray,
    blood: np.ndarray | None = None,
    adventitia: np.ndarray | None = None,
    lumen: np.ndarray | None = None,
    *,
    settings: PlaqueSettings = DEFAULT,
    flip_lumen: bool = False,
    type_5: bool = False,
) -> Measurement:
    """Measure a plaque, given masks of the scan's size.

    Echogenicity and sizes come from the scan's own pixels, and texture from pixels of `settings.resolution`.
    `flip_lumen` takes the side away from the blood sample as luminal. `type_5` declares the plaque shadowed by calcium.
    """
    scan = scan if isinstance(scan, Scan) else scan_from_array(scan)
    masks = checked_masks(scan, plaque=plaque, blood=blood, adventitia=adventitia, lumen=lumen)
    box = box_of(masks["plaque"])
    found = Measurement(box, scan.grey[box].copy(), masks["plaque"][box])
    with concerning(scan.name):
        if found.mask.size > MAX_PLAQUE_PIXELS:
            raise PlaqueError(f"The outline spans over {MAX_PLAQUE_PIXELS // 10**6} megapixels.", "too_large")
        _normalise(found, scan, masks, settings)
        spacing = _calibrate(found, scan, masks["plaque"], settings)
        _flag_overlays(found, scan, masks)
        _measure_sides(found, masks, spacing, scan.aspect, flip_lumen)
        _measure_grey(found, spacing, type_5)
        _measure_white(found, scan, masks["plaque"], spacing, settings)
        _measure_texture(found, spacing, settings)
    return found


def checked_masks(scan: Scan, **masks: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return those that are given, by role, as boolean arrays."""
    return {role: _checked(scan, role, mask) for role, mask in masks.items() if mask is not None}


def _checked(scan: Scan, role: str, mask: np.ndarray) -> np.ndarray:
    mask = np.asarray(mask)
    if mask.ndim != 2 or (mask.dtype != bool and len(np.unique(mask[mask != 0])) > 1):
        raise PlaqueError(f"{scan.name}: the {role} mask must be two-dimensional, with one label.", "outline")
    check_fit(f"The {role} mask of {scan.name}", mask.shape, scan.grey.shape)
    if not mask.any():
        raise PlaqueError(f"{scan.name}: the {role} outline holds no pixel.", "outline")
    return mask.astype(bool, copy=False)


def _normalise(found: Measurement, scan: Scan, masks: dict[str, np.ndarray], settings: PlaqueSettings) -> None:
    samples = {role: scan.grey[masks[role]] for role in ("blood", "adventitia") if role in masks}
    medians = {role: float(np.median(levels)) for role, levels in samples.items()}
    found.values.update({f"{role}_median": level for role, level in medians.items()})
    found.values["normalised"] = settings.already_normalised or len(samples) == 2
    for role, levels in samples.items():
        if levels.size < _FEW_PIXELS:
            found.notes.append(f"The {role} sample has only {levels.size} pixel(s).")
        if np.count_nonzero(masks[role] & masks["plaque"]) > levels.size / 10:
            found.notes.append(f"The {role} sample overlaps the plaque.")
    if not found.values["normalised"]:
        found.notes.append("Not normalised: that needs a blood and an adventitia sample.")
    elif not settings.already_normalised:
        raw = found.grey[found.mask]
        found.grey[:] = normalise(found.grey, **medians)
        found.values["clipped_percent"] = 100 * np.mean(np.abs(stretched(raw, **medians) - 127.5) > 128)
        if medians["adventitia"] == 255:
            found.notes.append("The adventitia sample is saturated, so the plaque comes out too bright.")
        if medians["adventitia"] - medians["blood"] < LOW_CONTRAST:
            found.notes.append("The adventitia sample is hardly brighter than the blood sample.")


def _calibrate(found: Measurement, scan: Scan, plaque: np.ndarray, settings: PlaqueSettings) -> Spacing | None:
    spacing, reason = scan.spacing_under(plaque)
    found.values["calibration"] = "user" if settings.pixel_size else "file" if spacing else "none"
    if size := settings.pixel_size:
        if spacing and abs(size / spacing[0] - 1) > 0.05:
            found.notes.append(f"The pixel size given, {size:.4g} mm, overrides the file's {spacing[0]:.4g} mm.")
        spacing = size, size * (spacing[1] / spacing[0] if spacing else scan.aspect)
    if spacing:
        found.values.update(pixel_height_mm=spacing[0], pixel_width_mm=spacing[1])
    else:
        found.notes.append(f"No values in mm: {reason}.")
    return spacing


def _flag_overlays(found: Measurement, scan: Scan, masks: dict[str, np.ndarray]) -> None:
    for role in (role for role in masks if role != "lumen"):
        colour, calipers = overlays.colour_percent(scan, masks[role]), overlays.has_calipers(scan, masks[role])
        if colour:
            found.notes.append(f"Colour (flow, calipers or tint) covers {colour:.3g}% of the {role} outline.")
        if calipers:
            found.notes.append(f"Calipers or text seem to lie inside the {role} outline.")
        if role == "plaque":
            found.values.update(colour_percent=colour, calipers=calipers)


def _measure_sides(
    found: Measurement, masks: dict[str, np.ndarray], spacing_mm: Spacing | None, aspect: float, flip: bool
) -> None:
    spacing, corner = np.array(spacing_mm or (1, aspect)), np.array([found.box[0].start, found.box[1].start])
    blood = np.mean(np.divmod(np.flatnonzero(masks["blood"]), masks["blood"].shape[1]), 1) if "blood" in masks else None
    wall = sides.wall_direction(masks["adventitia"], spacing) if {"blood", "adventitia"} <= {*masks} else None
    parts = sides.find_sides(found.mask, spacing, None if blood is None else blood - corner, wall)
    parts = [part.flipped() for part in parts] if flip else parts
    ends, thickest = max(((part.thickest(), part) for part in parts), key=lambda each: np.hypot(*np.subtract(*each[0])))
    found.values.update(parts=len(parts), area_px=int(found.mask.sum()))
    if len(parts) > 1:
        found.notes.append(f"The plaque outline has {len(parts)} separate parts, which are measured together.")
    if spacing_mm:
        found.values["area_mm2"] = found.mask.sum() * spacing.prod()
        found.values.update(thickness_mm=np.hypot(*np.subtract(*ends)), length_mm=max(part.length for part in parts))
    if "lumen" in masks:
        reduction = sides.diameter_reduction(ends / spacing + corner, masks["plaque"], masks["lumen"])
        found.values["diameter_reduction_percent"] = reduction
        if np.isnan(reduction):
            found.notes.append("The lumen outline does not pass over the plaque's thickest point.")
    if blood is not None:
        found.maps["luminal_border"] = sides.border_pixels(parts, found.mask, spacing)
        found.values["luminal_side"] = thickest.facing
        found.values["surface_roughness"] = sides.roughness(parts, spacing) if spacing_mm else np.nan
        if not thickest.certain:
            found.notes.append("The blood sample lies level with the plaque; check which side is taken as luminal.")


def _measure_grey(found: Measurement, spacing_mm: Spacing | None, type_5: bool) -> None:
    values, levels = found.values, found.grey[found.mask]
    values.update(echogenicity.grey_measures(levels))
    if type_5:
        values["plaque_type"] = 5
        found.notes.append("Marked as type 5: shadow may pass for black plaque, so no black or white area is given.")
    if not values["normalised"]:
        return
    bands = found.maps["bands"] = echogenicity.band_map(found.grey, found.mask)
    for number, name in enumerate(echogenicity.BAND_COLOURS, 1):
        values[f"band_{name}_percent"] = 100 * np.count_nonzero(bands == number) / levels.size
    if type_5:
        return
    pixel_mm2, dark = float(np.prod(spacing_mm or np.nan)), found.mask & (found.grey < echogenicity.DARK)
    core = echogenicity.largest_part(dark, found.mask).sum()
    values["plaque_type"] = echogenicity.plaque_type(levels)
    values.update(largest_dark_mm2=core * pixel_mm2, largest_dark_percent=100 * core / levels.size)
    if "luminal_border" in found.maps:
        found.maps["jba"] = echogenicity.largest_part(dark, found.maps["luminal_border"])
        if spacing_mm:
            area = found.maps["jba"].sum() * pixel_mm2
            values.update(jba_mm2=area, jba_band=echogenicity.jba_band(area))


def _measure_white(
    found: Measurement, scan: Scan, plaque: np.ndarray, spacing_mm: Spacing | None, settings: PlaqueSettings
) -> None:
    values = found.values
    if not (spacing_mm and values["plaque_type"] < 4):
        return
    box = echogenicity.surroundings(found.box, spacing_mm)
    grey = scan.grey[box]
    if not settings.already_normalised:
        grey = normalise(grey, values["blood_median"], values["adventitia_median"])
    clear, shadowing = echogenicity.white_areas_mm2(grey, plaque[box], spacing_mm)
    values.update(dwa_count=len(clear), dwa_mm2=float(sum(clear)), shadowing_count=len(shadowing))
    if shadowing:
        found.notes.append(f"{len(shadowing)} white area(s) cast a shadow, and are not counted as discrete.")


def _measure_texture(found: Measurement, spacing_mm: Spacing | None, settings: PlaqueSettings) -> None:
    if not settings.features:
        return
    from plaque_core.ultrasound.features import texture_features

    grey, mask = found.grey, found.mask
    if spacing_mm:
        grey, mask = resample(grey, mask, spacing_mm, settings.resolution)
        found.values["texture_px_per_mm"] = settings.resolution
    found.values.update(texture_features(grey, mask, settings.features, settings.resolution))
