"""Ways in which tools of this kind have failed, each provoked from end to end."""

import json

import numpy as np
import pytest
import shapely
import tifffile
from planted import stained, table, two_textures, write
from pydicom import uid
from scanning import RAMP, compressed

from plaque_core import histology
from plaque_core.errors import PlaqueError
from plaque_core.histology import DEFAULT
from plaque_core.histology.slides import windows
from plaque_core.ultrasound import open_scan

QUICK = DEFAULT.replace(k=2, max_k=3)


def test_a_level_whose_factor_is_not_quite_whole_has_the_features_of_its_own_pixels(tmp_path, monkeypatch):
    level, settings = stained(512, 512, grain=0.6), DEFAULT.replace(mask="none")
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(np.full((2051, 2051, 3), 200, np.uint8), tile=(256, 256), compression="zstd", metadata=None)
        tiff.write(level, tile=(128, 128), subfiletype=1, metadata=None)
    alone = histology.measure(histology.slide_from_array(level, pixel_size_um=1), settings)

    for side in (130, 300):
        monkeypatch.setattr(windows, "_BLOCK_SIDE", side)
        found = histology.measure(histology.open_slide(tmp_path / "a.tif", DEFAULT.replace(pixel_size=0.25)), settings)
        assert np.array_equal(found.columns["contrast"], alone.columns["contrast"])


def test_a_darker_slide_is_no_cluster_of_its_own_and_names_do_not_number_the_clusters(tmp_path):
    images = [two_textures(2, seed=1), two_textures(4, seed=2), two_textures(6, seed=3)]
    images[1][100:-100, 100:-100] = 242 * (images[1][100:-100, 100:-100] / 242) ** 1.3

    for names in ("abc", "zyx"):
        files = [write(tmp_path / f"{name}.tif", image) for name, image in zip(names, images, strict=True)]
        shares = table(histology.run(files, tmp_path / names, QUICK).folder / "composition.csv")
        assert shares[shares.cluster == 2].set_index("slide").percent[list(names)].tolist() == [25, 50, 75]


def test_patches_that_touch_only_at_corners_are_exported_as_one_valid_shape_for_each_cluster(tmp_path):
    image, rough = two_textures(0), (np.add(*np.indices((6, 8))) % 2 == 0).repeat(50, 0).repeat(50, 1)
    image[100:-100, 100:-100][rough] = stained(300, 400, grain=0.6)[rough]

    out = histology.run(write(tmp_path / "a.tif", image), tmp_path / "out", QUICK).folder

    features = json.loads((out / "slides/a/clusters.geojson").read_text())["features"]
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert [(shape.geom_type, shape.is_valid, shape.area) for shape in shapes] == [("MultiPolygon", True, 60_000)] * 2


def test_a_video_loop_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(PlaqueError, match="a.dcm is compressed as video; export it as"):
        open_scan(compressed(tmp_path / "a.dcm", RAMP, "MONOCHROME2", uid.MPEG4HP41, b"00"))


def test_a_checkpoint_that_holds_numpy_values_is_refused_with_the_remedy(tmp_path):
    import torch

    from plaque_core.learning import networks

    state = networks.load_backbone("cnn5").body.state_dict()
    torch.save({"state_dict": state, "best_auc": np.float64(0.9)}, tmp_path / "a.pt")

    with pytest.raises(PlaqueError, match=r"a.pt .*save the model's state_dict\(\) alone"):
        networks.load_backbone("cnn5", tmp_path / "a.pt")
