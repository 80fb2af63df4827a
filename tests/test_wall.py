"""Finding and measuring the artery, against planted truth and independent implementations."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage, signal
from skimage.filters import threshold_multiotsu
from skimage.metrics import peak_signal_noise_ratio
from skimage.morphology import disk

from plaque_core.errors import PlaqueError
from plaque_core.ultrasound import dice, draw_carotid, open_scan, scan_from_array, wall
from plaque_core.ultrasound.wall import WallSettings, draw_wall, find_artery
from plaque_core.ultrasound.wall.paths import best_pair
from plaque_core.ultrasound.wall.settings import FILTERS

MM = 0.06
ROWS, COLUMNS = np.mgrid[:500, :600]


@pytest.fixture(scope="module")
def plain():
    return draw_wall(0.7)


def found(grey, spacing=MM, **settings):
    return find_artery(scan_from_array(grey, spacing), WallSettings(**settings))


def speckled(echo):
    noise = np.hypot(*ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, *echo.shape)), (0, 1, 2)))
    return (ndimage.gaussian_filter(echo * 1.0, 1) * noise / noise.mean()).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("speckle", ["multiplied", "scattered"])
def test_thickness_lumen_and_plaque_of_tilted_curved_arteries_under_a_vein(speckle):
    random, errors = np.random.default_rng(7), []
    for index, imt in enumerate(np.linspace(0.4, 1.4, 6)):
        pixel, plaque = random.uniform(0.05, 0.09), 2.0 * (index % 3 == 0)
        shape = {"tilt_degrees": random.uniform(-18, 18), "bend_mm": random.uniform(-2, 2), "vein_mm": 6 * (index % 2)}
        phantom = draw_wall(imt, plaque_mm=plaque, pixel_mm=pixel, speckle=speckle, seed=index, **shape)

        artery = found(phantom.grey, pixel)

        values, lines = artery.values, artery.wall
        errors.append(abs(values["imt_mean_mm"] - imt))
        assert values["lumen_diameter_mm"] == pytest.approx(6, abs=0.25)
        assert values["segment_mm"] == pytest.approx(10, abs=0.15)
        assert values["plaques"] == (plaque > 0)
        assert len(lines.x) > 0.95 * len(phantom.li)
        assert np.abs(np.r_[lines.li - phantom.li[lines.x], lines.ma - phantom.ma[lines.x]]).mean() * pixel < 0.12
    assert np.mean(errors) <= 0.04


def test_lines_lie_between_pixels_and_thickness_is_across_the_wall():
    phantom = draw_wall(0.73, tilt_degrees=25)

    artery = found(phantom.clean)

    assert np.abs(artery.wall.ma - phantom.ma[artery.wall.x])[30:-30].max() < 0.35
    assert artery.values["imt_mean_mm"] == pytest.approx(0.73, abs=0.02)  # straight down it is 0.81
    assert artery.values["imt_sd_mm"] < 0.01


def test_without_calibration_the_answer_is_in_pixels_only(plain):
    values = found(plain.grey, None).values

    assert values["imt_mean_px"] == pytest.approx(0.7 / MM, abs=0.5)
    assert values["lumen_diameter_px"] == pytest.approx(6 / MM, abs=1.5)
    assert all(np.isnan(value) for name, value in values.items() if "_mm" in name)


def test_pixels_that_are_not_square():
    narrow = np.array(Image.fromarray(draw_wall(0.9, tilt_degrees=18).grey).resize((300, 533), Image.Resampling.BOX))

    values = found(narrow, (MM, 2 * MM)).values

    assert values["imt_mean_mm"] == pytest.approx(0.9, abs=0.04)
    assert values["lumen_diameter_mm"] == pytest.approx(6, abs=0.1)
    assert values["segment_mm"] == pytest.approx(10, abs=0.2)


def test_text_rulers_and_grey_bars_are_left_out_and_lines_keep_the_screens_coordinates(plain):
    screen = Image.new("L", (900, 700))
    screen.paste(Image.fromarray(plain.grey), (130, 90))
    pen = ImageDraw.Draw(screen)
    pen.rectangle((0, 0, 900, 40), 70)
    for row in range(10, 330, 22):
        pen.text((8, row), "L12-3 49Hz", 255, font_size=18)
        pen.line((790, 2 * row, 805, 2 * row), 255)
    screen.paste(Image.linear_gradient("L").resize((20, 200)), (742, 90))

    rows, columns = wall.scan_area(np.array(screen))
    lines = found(np.array(screen)).wall

    assert np.abs(np.subtract((rows.start, rows.stop, columns.start, columns.stop), (90, 623, 130, 730))).max() <= 1
    assert np.abs(lines.li - 90 - plain.li[lines.x - 130]).mean() < 0.5


def test_plaque_and_samples_are_suggested_where_they_were_drawn():
    phantom = draw_wall(0.7, plaque_mm=2.5, tilt_degrees=6)
    rows = np.arange(len(phantom.grey))[:, None]
    truth = (rows > phantom.li) & (rows < phantom.ma) & ((phantom.ma - phantom.li) * MM > 0.8)

    artery = found(phantom.grey)
    masks = {role: artery.mask(area) for role, (area,) in wall.suggest_outlines(artery).items()}

    assert dice(masks["plaque"], truth) > 0.93
    assert artery.values["plaque_thickness_mm"] == pytest.approx(3.2, abs=0.15)
    assert set(phantom.clean[masks["blood"]]) == {6}
    assert np.median(phantom.clean[masks["adventitia"]]) == 200
    assert not truth[:, artery.wall.x[artery.wall.segment]].any()
    assert wall.wall_region(scan_from_array(phantom.grey))[truth].mean() > 0.97


@pytest.mark.parametrize(
    ("imt", "bump", "plaques"),
    [(0.7, 0.25, 0), (0.7, 0.48, 1), (1.2, 0.2, 0), (1.2, 0.45, 1), (1.8, 0, 1)],
    ids=["slight", "half of the wall", "under 1.5 mm", "over 1.5 mm", "thick throughout"],
)
def test_mannheim_criteria(imt, bump, plaques):
    values = found(draw_wall(imt, plaque_mm=bump, pixel_mm=0.08).clean, 0.08).values

    assert values["plaques"] == plaques
    assert np.isnan(values["imt_mean_mm"]) == (imt > 1.5)


def test_a_shadow_is_left_out(plain):
    grey = plain.grey.copy()
    grey[300:, 200:360] //= 20

    artery = found(grey)

    assert not artery.wall.seen[np.isin(artery.wall.x, range(210, 350))].any()
    assert not np.isin(artery.wall.x[artery.wall.segment], range(205, 355)).any()
    assert artery.values["imt_mean_mm"] == pytest.approx(0.7, abs=0.04)
    assert "shadow" in artery.notes()[-1]


def test_a_wall_with_one_edge_gives_a_diameter_and_its_plaque_but_no_thickness():
    phantom = draw_carotid()

    artery = found(phantom.grey)

    assert np.isnan(artery.values["imt_mean_px"])
    assert artery.values["lumen_diameter_mm"] == pytest.approx(7.2, abs=0.3)
    assert dice(artery.mask(wall.suggest_outlines(artery)["plaque"][0]), phantom.mask("plaque")) > 0.9


def spectrum():
    beats = 60 + 170 * np.exp(-(((COLUMNS % 150 - 35) / 16) ** 2))
    return speckled(150 * ((beats > 400 - ROWS) & (0.3 * beats < 400 - ROWS)))


@pytest.mark.parametrize(
    "draw",
    [
        lambda _: speckled(np.full(ROWS.shape, 90)),
        lambda _: np.zeros((300, 300), np.uint8),
        lambda _: speckled(np.where(ROWS > 250, 120, 4)),
        lambda _: speckled(np.where(abs(ROWS - 250) < 50, 5, 90)),
        lambda _: speckled(np.where(np.hypot(ROWS - 250, COLUMNS - 300) < 55, 5, 90)),
        lambda grey: np.r_[grey[:300], grey[300:] // 15],
        lambda grey: grey[:9, :9],
        lambda grey: grey[:1],
    ],
    ids=["tissue", "black", "one edge", "no wall", "cyst", "shadow", "tiny", "one row"],
)
@pytest.mark.parametrize("spacing", [MM, None])
def test_no_number_without_an_artery(plain, draw, spacing):
    with pytest.raises(PlaqueError, match="^image ") as refusal:
        found(draw(plain.grey), spacing)

    assert refusal.value.status == "no_artery"


@pytest.mark.parametrize("turn", [1, -1])
def test_a_spectrum_is_refused_alone_or_under_an_artery_but_an_ecg_is_not(plain, turn):
    ecg = np.uint8(255 * ((ROWS < 82) & (np.where(COLUMNS % 150 < 4, 20, 80) <= ROWS)))[:100]

    for screen in (spectrum()[::turn], np.r_[plain.grey, spectrum()[120:420][::turn]]):
        with pytest.raises(PlaqueError, match="Doppler spectrum") as refusal:
            found(screen)
        assert refusal.value.status == "doppler"
    assert found(np.r_[plain.grey, ecg[::turn]]).values["imt_mean_mm"] == pytest.approx(0.7, abs=0.04)


def test_colour_flow_and_an_impossible_calibration_are_refused(plain):
    rgb = np.dstack([plain.grey] * 3)
    rgb[260:320, 200:400] = 130, 0, 0

    with pytest.raises(PlaqueError, match="colour"):
        found(rgb)
    with pytest.raises(PlaqueError, match="at 0.6 mm a pixel"):
        found(plain.grey, 0.6)


def test_a_cross_section_beside_a_larger_vein():
    reach, vein = np.hypot(ROWS - 260, COLUMNS - 300), np.hypot((ROWS - 170) / 50, (COLUMNS - 420) / 80)
    grey = speckled(np.select([(reach < 55) | (vein < 1), (reach < 72) | (vein < 1.1)], [6, 190], 70))

    artery = found(grey)

    assert dice(artery.lumen_mask, reach < 55) > 0.97
    assert artery.values["lumen_area_mm2"] == pytest.approx(np.pi * (55 * MM) ** 2, rel=0.04)
    assert np.isnan(artery.values["imt_mean_px"])
    tracing = wall.Tracing.of(artery)
    wider = tracing.replace(ring=[(300 + 2 * (x - 300), y) for x, y in tracing.ring]).artery(artery.scan)
    assert wider.values["lumen_area_mm2"] == pytest.approx(2 * artery.values["lumen_area_mm2"], rel=0.01)


def between_class_variance(histogram, thresholds):
    parts = zip(np.split(histogram, thresholds + 1), np.split(np.arange(256), thresholds + 1), strict=True)
    return sum((counts @ levels) ** 2 / counts.sum() for counts, levels in parts if counts.sum())


@pytest.mark.parametrize("count", [1, 2, 3])
def test_exact_thresholds_tie_with_scikit_image_and_aoa_comes_within_a_ten_thousandth(plain, count):
    histogram = np.bincount(plain.grey.ravel(), minlength=256)
    oracle = between_class_variance(histogram, threshold_multiotsu(plain.grey, count + 1).astype(int))

    exact = between_class_variance(histogram, wall.exact_thresholds(histogram, count))
    searched = [between_class_variance(histogram, wall.aoa_thresholds(histogram, count, seed)) for seed in range(5)]

    assert oracle <= exact <= oracle * (1 + 1e-5)
    assert exact * (1 - 1e-4) <= min(searched) <= max(searched) <= exact * (1 + 1e-12)


def test_best_pair_equals_a_search_of_every_path():
    random, row_costs, gap_costs = np.random.default_rng(0), np.array([0, 0.1]), np.array([0, 0.05, 0.3])
    rows, gaps = np.divmod(np.indices((12,) * 4).reshape(4, -1), 4)
    for _ in range(10):
        scores = random.normal(size=(4, 3, 4))
        costs = (
            np.r_[row_costs, np.inf][abs(np.diff(rows, axis=0))] + np.r_[gap_costs, np.inf][abs(np.diff(gaps, axis=0))]
        )
        best = (scores[np.arange(4)[:, None], rows, gaps].sum(axis=0) - costs.sum(axis=0)).argmax()

        assert np.array_equal(best_pair(scores, row_costs, gap_costs), [rows[:, best], gaps[:, best]])


@pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")
def test_filters_equal_scipy(plain):
    grey = plain.grey[300:377, :101]

    assert np.array_equal(wall.denoise(grey, "circular_median"), ndimage.median_filter(grey, footprint=disk(7)))
    variance = ndimage.generic_filter(grey * 1.0, np.var, 3).mean()
    assert np.abs(wall.denoise(grey, "wiener") - signal.wiener(grey * 1.0, 3, variance))[1:-1, 1:-1].max() <= 0.501


@pytest.mark.parametrize("method", FILTERS[1:])
def test_each_filter_comes_closer_to_the_clean_phantom_at_any_size(plain, method):
    clean, grey = plain.clean[150:451, :277], plain.grey[150:451, :277]

    filtered = wall.denoise(grey, method)

    assert wall.psnr(clean, filtered) == pytest.approx(peak_signal_noise_ratio(clean, filtered))
    assert wall.psnr(clean, filtered) > wall.psnr(clean, grey) + (3 if method == "curvelet" else 0.3)
    assert wall.ncc(clean, filtered) > wall.ncc(clean, grey)
    assert set(wall.denoise(np.full((19, 23), 77, np.uint8), method).ravel()) == {77}


def test_thickness_is_measured_on_the_unfiltered_scan_unless_asked(plain):
    raw = found(plain.grey).values["imt_mean_mm"]

    assert found(plain.grey, denoise="circular_median").values["imt_mean_mm"] == pytest.approx(raw, abs=0.015)
    assert found(plain.grey, thresholds="aoa").values["imt_mean_mm"] == pytest.approx(raw, abs=0.015)
    filtered = found(plain.grey, denoise="circular_median", measure_denoised=True).values["imt_mean_mm"]
    assert filtered != pytest.approx(raw, abs=0.015)


def test_polyline_distance_of_tilted_parallel_lines():
    x = np.arange(2000.0)
    line = np.c_[x, x * np.tan(0.4)]

    assert wall.polyline_distance(line, line + np.array([0, 10])) == pytest.approx(10 * np.cos(0.4), rel=1e-3)


@pytest.fixture(scope="module")
def real(shared):
    return shared / "data/ultrasound"


def test_cubs_images_are_within_an_analysts_repeat_error(real):
    rows = [line.split(",") for line in (real / "cubs-sample/reference.csv").read_text().splitlines()[1:]]

    errors = [
        found(open_scan(real / f"cubs-sample/images/{name}.tiff").grey, float(size)).values["imt_mean_mm"] - float(imt)
        for name, _, size, imt in rows
    ]

    assert np.abs(errors).mean() <= 0.16


def test_a_doubtful_band_gives_no_number_until_someone_vouches_for_it(real):
    breast = find_artery(open_scan(real / "breast-lesions-usg/images_and_masks/case043.png"))
    carotid = open_scan(real / "carotid-ctu-unlabelled/longitudinal/201507211157170577VAS.png")

    assert np.isnan([breast.values[name] for name in ("lumen_diameter_px", "plaque_thickness_px", "plaques")]).all()
    assert find_artery(carotid, WallSettings(view="longitudinal")).values["plaques"] > 0


def test_splab_lumen_diameters(real):
    close = []
    for line in (real / "splab-cca-longitudinal/labels.txt").read_text().splitlines():
        name, diameters, _ = line.split()
        values = find_artery(open_scan(real / "splab-cca-longitudinal/images" / name)).values
        close.append(abs(values["lumen_diameter_px"] / np.array(diameters.split(","), float).mean() - 1) <= 0.15)

    assert np.mean(close) >= 0.9


def view_of(path):
    try:
        return find_artery(open_scan(path))
    except PlaqueError as error:
        return error.status


def test_momot_lumens_with_a_refusal_scored_as_zero(real):
    scores = []
    for path in sorted((real / "momot-cca-transverse/images").iterdir()):
        artery, mask = view_of(path), np.array(Image.open(path.parents[1] / "masks" / path.name).convert("L")) > 0
        scores.append(0 if isinstance(artery, str) else dice(artery.lumen_mask, mask))

    assert np.mean(scores) >= 0.91


def test_views_of_clinical_scans_and_refusal_of_other_organs(real):
    clinical = [view_of(path) for path in sorted((real / "carotid-ctu-unlabelled").glob("*/*.png"))]
    breasts = sorted((real / "breast-lesions-usg/images_and_masks").glob("case???.png"))[7::12]

    assert " ".join((each if isinstance(each, str) else each.values["view"])[:4] for each in clinical) == (
        "long tran dopp dopp long long tran tran"
    )
    assert {view_of(path) for path in breasts} == {"no_artery"}
