import numpy as np
import pytest
from planted import disc, glass, on_glass, stained
from scipy import ndimage
from skimage.filters import threshold_otsu

from plaque_core.errors import PlaqueError
from plaque_core.histology import DEFAULT, PAPER, find_tissue, measure, slide_from_array
from plaque_core.histology.areas import mask_summary
from plaque_core.histology.morphology import filled, grown, numbered, shrunk
from plaque_core.histology.threshold import otsu

SHAPE = (800, 1200)
OTSU = DEFAULT.replace(mask="otsu")


def masked(image, settings=DEFAULT):
    """The sections at the image's own size."""
    sections = find_tissue(slide_from_array(image, pixel_size_um=2), settings).sections
    return np.kron(sections.pixels, np.ones(sections.scale, int))[: len(image), : image.shape[1]]


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.mark.parametrize("seed", range(20))
def test_morphology_and_otsu_equal_scipy_and_scikit_image(seed):
    rng = np.random.default_rng(seed)
    mask, square = rng.random(rng.integers(1, 60, 2)) < rng.choice([0, 0.3, 0.55, 0.8, 1]), np.ones((3, 3))
    grey = np.concatenate([rng.normal(rng.uniform(40, 220), 15, 900) for _ in range(2)]).clip(0, 255).astype(np.uint8)
    gaps = ndimage.label(~mask)[0]

    assert np.array_equal(grown(mask), ndimage.binary_dilation(mask, square))
    assert np.array_equal(shrunk(mask), ndimage.binary_erosion(mask, square, border_value=1))
    assert np.array_equal(numbered(mask, 0), ndimage.label(mask, square)[0])
    assert np.array_equal(numbered(mask, 0, diagonals=False), ndimage.label(mask)[0])
    assert np.array_equal(filled(mask, 3), mask | (np.bincount(gaps.ravel())[gaps] <= 3))
    assert otsu(*np.unique(grey, return_counts=True)[::-1]) == threshold_otsu(grey)


def test_every_section_is_kept_and_numbered_with_its_lumen_open_and_clefts_closed():
    centres = [(190, 200), (200, 600), (590, 300), (600, 900)]
    rings = sum(n * (disc(SHAPE, c, 170) & ~disc(SHAPE, c, 80)) for n, c in enumerate(centres, 1))
    rings[:, 880:920] = 0  # breaks the last ring in two
    tissue = rings > 0
    tissue[60:100, 200:204] = False  # a cleft
    tissue[20:36, 1100:1116] = True  # debris

    sections = masked(on_glass(tissue))

    assert sections.max() == 5
    assert [sections[y - 120, x - 50] for y, x in centres] == [1, 2, 3, 4]
    assert sections[80, 202] == 1
    assert sections[28, 1108] == sections[190, 200] == 0
    assert (sections > 0).sum() == pytest.approx((rings > 0).sum(), rel=0.01)


def test_pale_tissue_beside_dark_is_kept_by_default_and_lost_by_plain_otsu():
    tissue, core = disc(SHAPE, (400, 600), 350), disc(SHAPE, (400, 600), 200)
    image = np.where(core[..., None], stained(*SHAPE, 3, 7, (235, 205, 225)), on_glass(tissue))

    assert dice(masked(image) > 0, tissue) > 0.99
    assert masked(image, OTSU)[core].mean() < 0.1


@pytest.mark.parametrize("settings", [DEFAULT, OTSU, PAPER])
def test_transparent_areas_are_neither_tissue_nor_in_the_histogram(settings):
    tissue = disc(SHAPE, (400, 900), 250)
    image = np.dstack([on_glass(tissue), np.full(SHAPE, 255, np.uint8)])
    image[:, :600] = 0

    assert dice(masked(image, settings) > 0, tissue) > 0.98


@pytest.mark.parametrize("padding", [0, 255])
def test_black_or_white_padding_beside_grey_glass(padding):
    tissue = disc(SHAPE, (400, 900), 60)
    image = np.where(tissue[..., None], stained(*SHAPE), glass(*SHAPE, 222))
    image[:, :702] = padding

    assert dice(masked(image) > 0, tissue) > 0.96


@pytest.mark.parametrize("settings", [DEFAULT, OTSU])
@pytest.mark.parametrize("colour", [(190, 110, 170), (130, 130, 130), (200, 200, 200)])
def test_an_all_tissue_crop_is_analysed_whole(settings, colour):
    found = measure(slide_from_array(stained(800, 800, colour=colour), pixel_size_um=0.5), settings)

    assert len(found) == 16
    assert (found.columns["tissue"] == 1).all()
    assert "No glass" in found.notes[0]


def test_the_paper_preset_says_when_it_thresholds_an_image_without_glass():
    assert "divides the tissue itself" in measure(slide_from_array(stained(200, 200), pixel_size_um=2), PAPER).notes[0]


def test_a_real_all_tissue_crop_is_analysed_whole(scanner_files):
    import tifffile

    crop = tifffile.imread(scanner_files / "svs/tcga-cr-7395-01a-01-ts1.svs")[1500:2300, 900:1700]

    assert len(measure(slide_from_array(crop))) == 256


@pytest.mark.parametrize("settings", [DEFAULT, PAPER])
@pytest.mark.parametrize(
    "image",
    [
        glass(*SHAPE),
        glass(*SHAPE, 120),
        glass(*SHAPE) - np.linspace(0, 25, SHAPE[1], dtype=np.uint8)[:, None],
        np.random.default_rng(0).normal(235, 6, (*SHAPE, 3)).clip(0, 255).astype(np.uint8),
        np.full((*SHAPE, 3), 255, np.uint8),
        np.zeros((*SHAPE, 3), np.uint8),
        np.zeros((*SHAPE, 4), np.uint8),
    ],
    ids=["noise", "dim", "shaded", "noisy", "white", "black", "unscanned"],
)
def test_a_blank_slide_is_refused(image, settings):
    with pytest.raises(PlaqueError, match="x.png is blank"):
        find_tissue(slide_from_array(image, name="x.png"), settings)


def test_a_dark_background_is_refused_and_12_bit_data_is_recognised():
    image = on_glass(disc(SHAPE, (400, 600), 200))
    twelve = np.rint(image / 255 * 4095).astype(np.uint16)

    with pytest.raises(PlaqueError, match="fluorescence"):
        masked(255 - image)
    with pytest.raises(PlaqueError, match="--bit-depth 12"):
        masked(twelve)
    assert measure(slide_from_array(twelve, bit_depth=12)).table.equals(measure(slide_from_array(image)).table)


def test_a_given_threshold_is_used_and_tinted_glass_is_noted():
    tissue = disc(SHAPE, (400, 600), 200)
    image = on_glass(tissue, spread=2, colour=(100, 100, 100))
    image[:, 600:][tissue[:, 600:]] += 60

    assert dice(masked(image, DEFAULT.replace(threshold=130)) > 0, tissue & (np.arange(1200) < 600)) > 0.98
    assert "tinted" in measure(slide_from_array(image - np.array([0, 0, 30], np.uint8), pixel_size_um=2)).notes[0]


@pytest.mark.parametrize(("grain", "spread"), [(0.01, 6), (0.7, 4), (1, 5)])
@pytest.mark.parametrize("um", [0.5, 2])
def test_a_colourless_core_that_the_overview_shows_flat_is_told_from_shaded_glass_by_its_grain(grain, spread, um):
    shape = (800, 1000)
    core, section = disc(shape, (400, 450), 270), disc(shape, (400, 450), 370)

    def share(pixels):
        slide = slide_from_array(np.where(core[..., None], pixels, on_glass(section)), pixel_size_um=um)
        return (find_tissue(slide).sections.sample(*map(np.arange, shape)) > 0)[core].mean()

    assert share(stained(*shape, grain, spread, (225, 225, 225))) > 0.98
    assert share(glass(*shape, 225)) < 0.03


def test_a_pale_pink_core_stays_where_the_light_is_brighter_than_on_most_of_the_glass():
    shape = (800, 1200)
    core, section = disc(shape, (400, 330), 110), disc(shape, (400, 450), 370)
    image = np.where(core[..., None], stained(*shape, 1, 3, (238, 228, 236)), on_glass(section))
    lit = (image * np.linspace(1, 0.9, shape[1])[:, None]).astype(np.uint8)

    mask = find_tissue(slide_from_array(lit, pixel_size_um=2)).sections.sample(*map(np.arange, shape)) > 0

    assert mask[core].mean() > 0.95 and mask[~section].mean() < 0.01


def test_tissue_is_never_larger_than_its_image():
    """The mask's last row and column of 8 µm cells overhang this one."""
    slide = slide_from_array(np.random.default_rng(0).integers(60, 200, (1201, 1201, 3), np.uint8), pixel_size_um=1)

    summary = mask_summary(find_tissue(slide, DEFAULT.replace(mask="none")), slide)

    assert summary["tissue_area_mm2"] == pytest.approx(1.201**2)
