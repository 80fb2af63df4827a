"""One plaque's measures, against planted truth."""

import numpy as np
import pytest
import shapely
from scanning import box
from scipy import ndimage

from plaque_core.errors import PlaqueError
from plaque_core.outlines import rasterise
from plaque_core.ultrasound import (
    DEFAULT,
    draw_carotid,
    measure_plaque,
    normalise,
    open_scan,
    read_mask,
    resample,
    scan_from_array,
)

PLAIN = DEFAULT.replace(features=())
BLANK = np.zeros((200, 240), np.uint8)
PLAQUE, BLOOD, WALL = box(BLANK, 80, 40, 60, 160), box(BLANK, 20, 100, 20, 40), box(BLANK, 150, 60, 10, 100)


def measured(levels, plaque=PLAQUE, blood=BLOOD, turns=0, spacing=0.05, **options):
    """Blood is 0 and adventitia 190, so the levels are as good as normalised."""
    grey = np.uint8(np.where(plaque, levels, 190 * WALL))
    grey, *masks = (np.rot90(image, turns) for image in (grey, plaque, blood, WALL))
    return measure_plaque(scan_from_array(grey, spacing), *masks, settings=PLAIN, **options)


def area(geometry):
    return rasterise([geometry], BLANK.shape, (1, 1))


def test_normalisation_maps_the_samples_and_clips():
    assert normalise(np.uint8([0, 10, 35, 110, 200]), 10, 110).tolist() == [0, 0, 48, 190, 255]
    with pytest.raises(PlaqueError, match="no brighter"):
        normalise(BLANK, 50, 50)


@pytest.mark.parametrize(("gain", "offset"), [(2, 0), (2, 31), (1, 100)])
def test_gain_and_offset_change_nothing(gain, offset):
    grey = np.uint8(np.random.default_rng(0).integers(0, 100, BLANK.shape) * PLAQUE + 4 + 70 * WALL)
    one, other = (
        measure_plaque(scan_from_array(image, 0.07), PLAQUE, BLOOD, WALL) for image in (grey, grey * gain + offset)
    )

    ignored = {"blood_median": 0, "adventitia_median": 0, "calipers": 0}
    np.testing.assert_equal(one.values | ignored, other.values | ignored)
    assert one.values["clipped_percent"] == pytest.approx(100 * np.mean(grey[PLAQUE] - 4 >= 95))


def test_an_unnormalised_scan_is_marked_and_gets_no_category():
    found = measure_plaque(scan_from_array(BLANK + 9, 0.05), PLAQUE, BLOOD, settings=PLAIN)
    declared = measure_plaque(scan_from_array(BLANK + 9, 0.05), PLAQUE, settings=PLAIN.replace(already_normalised=True))

    assert (found.values["normalised"], found.values["gsm"], "Not normalised" in found.notes[0]) == (False, 9, True)
    assert np.isnan([found.values[n] for n in ("plaque_type", "jba_band", "jba_mm2", "band_lipid_percent")]).all()
    assert (declared.values["normalised"], declared.values["plaque_type"]) == (True, 1)


@pytest.mark.parametrize("spacing", [(0.1, 0.1), (0.025, 0.125), (0.05, 0.05)])
def test_a_square_millimetre_becomes_400_pixels_and_a_slope_stays_in_place(spacing):
    grey = np.tile(np.arange(240, dtype=np.uint8), (200, 1))
    mask = box(BLANK, 7, 40, round(2 / spacing[0]), round(5 / spacing[1]))

    pixels, inside = resample(grey, mask, spacing)

    assert inside.shape == (40, 100) and inside.all()
    centres = 40 + (np.arange(100) + 0.5) * 0.05 / spacing[1] - 0.5
    assert np.abs(pixels[20] - centres)[5:-5].max() < 0.6


@pytest.mark.parametrize("seed", range(3))
def test_gsm_aucpdc_and_dark_shares(seed):
    levels = np.random.default_rng(seed).gamma(1, 40, BLANK.shape).clip(0, 255).astype(np.uint8)
    found, inside = measured(levels), levels[PLAQUE]

    assert [found.values["gsm"], found.values["aucpdc"]] == pytest.approx([np.median(inside), 255 - inside.mean()])
    assert found.curve == pytest.approx([np.mean(inside <= level) for level in range(256)])
    assert [found.values[f"below_{n}_percent"] for n in (10, 25, 50)] == pytest.approx(
        [100 * np.mean(inside < n) for n in (10, 25, 50)]
    )


@pytest.mark.parametrize(("lit", "kind"), [(23, 1), (24, 2), (79, 2), (80, 3), (136, 3), (137, 4)])
def test_plaque_type_at_its_edges(lit, kind):
    assert measured(24 + box(BLANK, 0, 40, 200, lit)).values["plaque_type"] == kind  # of 160 columns


def test_grey_bands_at_their_edges():
    levels = np.resize([4, 5, 7, 8, 26, 27, 40, 41, 76, 77, 111, 112, 196, 197, 210, 211], 240)
    found = measured(levels)

    shares = [value for name, value in found.values.items() if name.startswith("band_")]
    assert shares == pytest.approx(np.array([1, 2, 2, 2, 1, 8]) * 100 / 16)
    assert found.maps["bands"][0, 8:24].tolist() == [1, 6, 6, 2, 2, 6, 6, 3, 3, 6, 6, 4, 4, 6, 6, 5]


@pytest.mark.parametrize(("turns", "side"), list(enumerate(["top", "left", "bottom", "right"])))
def test_black_area_counts_only_where_it_faces_the_blood(turns, side):
    def black(top, **options):
        values = measured(np.where(box(BLANK, top, 60, 40, 80), 5, 100), turns=turns, **options).values
        return values["jba_mm2"], values["largest_dark_mm2"]

    assert [black(80), black(81), black(100), black(100, flip_lumen=True)] == pytest.approx(
        np.array([(8, 8), (0, 8), (0, 8), (8, 8)])
    )
    values = measured(np.where(box(BLANK, 80, 60, 40, 80), 5, 100), turns=turns).values
    assert (values["luminal_side"], values["jba_band"]) == (side, "8 to 10")


def test_blood_far_along_the_artery_still_tells_the_side():
    assert measured(50, blood=box(BLANK, 50, 215, 20, 20)).values["luminal_side"] == "top"


@pytest.mark.parametrize("seed", range(3))
def test_a_wedge_faces_blood_that_lies_under_the_line_of_its_slope(seed):
    def drawn(area):
        return rasterise([shapely.transform(area, lambda xy: xy @ turn + (400, 200))], (400, 800), (1, 1))

    tilt = np.random.default_rng(seed).uniform(-0.3, 0.3)
    turn = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]])
    wedge = drawn(shapely.Polygon([(-55, 0), (50, -45), (55, 0)]))
    blood, wall = drawn(shapely.box(250, -60, 280, -45)), drawn(shapely.box(-20, 3, 20, 9))

    found = measure_plaque(np.uint8(190 * wall), wedge, blood, wall, settings=PLAIN)
    unaided = measure_plaque(np.uint8(190 * wall), wedge, blood, settings=PLAIN)

    assert found.values["luminal_side"] == "top"
    assert any("check which side" in note for note in unaided.notes)


@pytest.mark.parametrize(("shift", "thickness"), [(0, 1), (20, 2)])
def test_in_cross_section_the_inside_is_luminal(shift, thickness):
    lumen = shapely.Point(120 + shift * 1.1, 75).buffer(40, 64)
    plaque = area(shapely.Point(120, 75).buffer(60, 64) - lumen)

    found = measured(50, plaque, box(BLANK, 70, 115 + shift, 10, 10))

    assert found.values["thickness_mm"] == pytest.approx(thickness + shift * 0.005, abs=0.07)
    border = np.zeros_like(plaque)
    border[found.box] = found.maps["luminal_border"]
    assert border.sum() > 150 and (border & area(lumen.buffer(3))).sum() > 0.9 * border.sum()


@pytest.mark.parametrize("angle", [0, 10, 30, 45])
def test_sizes_do_not_depend_on_tilt(angle):
    plaque = area(shapely.affinity.rotate(shapely.box(60, 80, 180, 110), angle))
    values = measured(50, plaque, box(BLANK, 20, 150, 10, 10)).values

    assert values["area_mm2"] == pytest.approx(plaque.sum() / 400)
    assert [values["thickness_mm"], values["length_mm"]] == pytest.approx([1.5, 6], abs=0.08)
    assert values["surface_roughness"] == pytest.approx(1, abs=0.02)


def test_roughness_is_the_luminal_sides_alone():
    x = np.linspace(40, 200, 800)
    wave = np.c_[x, 90 + 8 * np.sin(2 * np.pi * (x - 40) / 40)]
    plaque = area(shapely.Polygon([*wave, (200, 140), (40, 140)]))
    line = shapely.LineString(wave)
    along = np.linspace(0, line.length, 800)
    offsets = shapely.get_coordinates(line.interpolate(along)) - np.linspace(wave[0], wave[-1], 800)
    smooth = ndimage.gaussian_filter1d(offsets, 10 / along[1], axis=0, mode="wrap")  # 0.5 mm, over whole periods
    expected = line.length / shapely.LineString(smooth + np.linspace(wave[0], wave[-1], 800)).length

    assert measured(50, plaque).values["surface_roughness"] == pytest.approx(expected, rel=0.02)
    assert measured(50, plaque, flip_lumen=True).values["surface_roughness"] == pytest.approx(1, abs=0.01)


def test_discrete_white_areas_need_a_size_and_a_type_from_1_to_3():
    white = 125 * (box(BLANK, 90, 50, 5, 8) | box(BLANK, 90, 70, 10, 20) | box(BLANK, 90, 110, 3, 13))
    values = measured(white + 124 * box(BLANK, 110, 50, 10, 10)).values

    assert (values["dwa_count"], values["dwa_mm2"]) == pytest.approx((2, 0.6))
    assert np.isnan(measured(white + 50).values["dwa_count"])


@pytest.mark.parametrize("gain", [1, 0.5])
@pytest.mark.parametrize(
    ("left", "behind", "expected"), [(50, 0.2, (1, 1, 1)), (50, 0.8, (2, 2, 0)), (90, 0.2, (2, 2, 0))]
)
def test_a_white_area_that_casts_a_shadow_is_not_discrete(gain, left, behind, expected):
    white = box(BLANK, 90, 50, 20, 20) | box(BLANK, 90, 160, 20, 20)
    tissue = 80 * box(BLANK, 140, 0, 60, 240) * np.where(box(BLANK, 0, left, 200, 20), behind, 1)
    sample = box(BLANK, 60, 0, 10, 30)
    grey = np.uint8(gain * (180 * white + tissue + 190 * sample) + 12)

    values = measure_plaque(scan_from_array(grey, 0.05), PLAQUE, BLOOD, sample, settings=PLAIN).values

    assert (values["dwa_count"], values["dwa_mm2"], values["shadowing_count"]) == pytest.approx(expected)


def test_type_5_gets_no_black_area():
    values = measured(3, type_5=True).values

    assert values["plaque_type"] == 5 and np.isnan(values["jba_mm2"])


@pytest.mark.parametrize(("gsm", "gain", "seed"), [(12, 0.5, 1), (40, 0.8, 2), (95, 0.9, 3)])
def test_the_speckle_phantom_gives_its_truth(gsm, gain, seed):
    phantom = draw_carotid(gsm, 2 + seed / 2, gain=gain, seed=seed)
    masks = map(phantom.mask, ("plaque", "blood", "adventitia", "lumen"))

    found = measure_plaque(scan_from_array(phantom.grey, 0.06), *masks, settings=PLAIN)

    assert {name: found.values[name] for name in phantom.truth} == pytest.approx(phantom.truth, rel=0.045)
    assert not found.notes


def test_colour_and_calipers_are_flagged_only_inside_the_outline():
    def flags(top):
        rgb = np.dstack([BLANK + 40] * 3)
        rgb[top : top + 6, 50:66] = 200, 20, 20
        rgb[top + 5, 100:111] = rgb[top : top + 11, 105] = 255
        found = measure_plaque(rgb, PLAQUE, settings=PLAIN)
        return found.values["colour_percent"], found.values["calipers"], len(found.notes)

    assert [flags(100), flags(60)] == [(1, True, 4), (0, False, 2)]


@pytest.mark.parametrize(
    ("mask", "cause"), [(PLAQUE[1:], "240 × 199"), (PLAQUE & False, "no pixel"), (PLAQUE * 2 + BLOOD, "one label")]
)
def test_a_wrong_array_is_refused(mask, cause):
    with pytest.raises(PlaqueError, match=cause):
        measure_plaque(BLANK, mask)


@pytest.mark.parametrize("seed", range(25))
def test_any_outline_gives_measures_that_fit_together(seed):
    random = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(random.normal(size=BLANK.shape), random.uniform(5, 25))
    plaque = field >= np.sort(field, axis=None)[-round(10 ** random.uniform(0, 4))]
    blood = box(BLANK, *random.integers(0, 140, 2), 5, 5) & ~plaque | box(BLANK, 0, 0, 1, 1)
    grey, settings = np.uint8(random.integers(0, 50, BLANK.shape)), PLAIN.replace(already_normalised=True)

    values = measure_plaque(
        scan_from_array(grey, random.uniform(0.03, 0.1, 2)), plaque, blood, settings=settings
    ).values

    assert 0 <= values["jba_mm2"] <= values["largest_dark_mm2"] <= values["area_mm2"]
    assert 0 < values["thickness_mm"] < 1.5 * values["length_mm"] + 0.1


def test_the_real_plaque_has_its_published_median(shared):
    folder = shared / "data/ultrasound/plaque-pyfeats"
    scan = open_scan(folder / "ultrasound.bmp")

    values = measure_plaque(scan, read_mask(folder / "points.out", scan.grey.shape)).values

    assert (values["gsm"], values["normalised"], values["calibration"]) == (8, False, "none")
    assert values["area_px"] == pytest.approx(28_600, abs=50)
    assert open_scan(folder / "plaque.tif").grey.shape == (116, 482)
