"""Input past a stated limit, and surroundings that are not the developer's."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import shapely
import zarr
from planted import case_table, outlines, table, two_textures, write
from spoiling import python

from plaque_core import histology
from plaque_core.errors import PlaqueError
from plaque_core.histology import DEFAULT
from plaque_core.histology.reference import compare
from plaque_core.masks import labels_of
from plaque_core.outlines import Outline
from plaque_core.ultrasound.wall.reference import calibration

SETTINGS = DEFAULT.replace(k=2, max_k=3)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_past_each_limit_the_refusal_is_clear_within_a_gigabyte_and_half_a_minute(tmp_path):
    (tmp_path / "rows.csv").write_text("slide,patient\n" + "a.tif,1\n" * 1_200_000)
    (tmp_path / "vertices.geojson").write_text('{"type": "Polygon", "coordinates": [[' + "[1,2]," * 3_000_001)
    (tmp_path / "vertices.xml").write_text("<Annotations>" + "<Vertex/>" * 3_000_001)
    scribble = np.random.default_rng(0).uniform(0, 9000, (1, 20_000, 2)).tolist()
    (tmp_path / "scribble.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": scribble}))
    for name in ("bytes.csv", "bytes.geojson"):
        with (tmp_path / name).open("wb") as file:
            file.truncate(201 * 2**20)
    image = {"axes": [{"name": "y"}, {"name": "x"}], "datasets": [{"path": "0", "coordinateTransformations": []}]}
    for name, side, chunk in (("pixels.zarr", 600_000, 1024), ("piece.zarr", 30_000, 30_000)):
        group = zarr.create_group(tmp_path / name, zarr_format=2, attributes={"multiscales": [image]})
        group.create_array("0", shape=(side, side), chunks=(chunk, chunk), dtype="uint8")
    code = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from plaque_core.errors import PlaqueError
from plaque_core.histology import open_slide
from plaque_core.histology.inputs import find_cases
from plaque_core.outlines import read_outlines
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(os.times()[:2])) + 30,) * 2)
for name in sorted(os.listdir()):
    try:
        {"csv": find_cases, "zarr": open_slide}.get(name.split(".")[1], read_outlines)(name)
    except PlaqueError as error:
        print(error)
"""
    causes = ["50 MB", "200 MB", "400,000,000", "250", "100,000 rows", "scribble that", *["3,000,000 vertices"] * 2]

    said = python(code, tmp_path).splitlines()

    for line, file, cause in zip(said, sorted(tmp_path.iterdir()), causes, strict=True):
        assert file.name in line and cause in line


def test_too_many_patches_are_refused_before_any_is_measured():
    slide = histology.slide_from_array(np.broadcast_to(np.uint8(90), (20_000, 20_000)))
    mask = histology.find_tissue(histology.slide_from_array(two_textures(0)), DEFAULT.replace(mask="none"))
    whole = replace(mask, sections=replace(mask.sections, scale=(160, 133)))

    with pytest.raises(PlaqueError, match="over 20,000,000 patches"):
        histology.measure(slide, DEFAULT.replace(patch_size=4), mask=whole)


def test_just_past_the_limits_of_clusters_classes_and_labels():
    slide = histology.measure(histology.slide_from_array(two_textures(2)))
    classes = [Outline(str(number), shapely.box(0, 0, 9, 9)) for number in range(101)]

    with pytest.raises(PlaqueError, match="k = 21 .* 20"):
        DEFAULT.replace(k=21)
    with pytest.raises(PlaqueError, match="up to 100 classes"):
        compare(slide, histology.cluster(slide, SETTINGS).model, classes)
    with pytest.raises(ValueError, match="33 values"):
        labels_of(np.arange(34).reshape(1, -1, 1))


def test_just_past_the_limits_of_a_tracing_and_a_networks_input(tmp_path):
    from plaque_core.learning.networks import load_backbone

    (tmp_path / "a_CF.txt").write_bytes(bytes(10 * 2**20 + 1))

    with pytest.raises(PlaqueError, match="a_CF.txt is larger than the 10 MB"):
        calibration(tmp_path / "a_CF.txt")
    with pytest.raises(PlaqueError, match="up to 1024"):
        load_backbone("cnn5", size=1025)


def test_kernels_are_safe_in_many_threads_under_numbas_workqueue_and_torch_is_not_needed(tmp_path):
    write(tmp_path / "a.tif", two_textures(2))
    code = """
import sys
sys.modules["torch"] = None
from concurrent.futures import ThreadPoolExecutor
from plaque_core import histology
from plaque_core.errors import PlaqueError
slide, measure = histology.open_slide("a.tif"), histology.measure
print(*ThreadPoolExecutor(4).map(lambda _: len(measure(slide)), range(4)))
try:
    measure(slide, histology.DEFAULT.replace(network="resnet18"))
except PlaqueError as error:
    print(error)
"""
    counts, refusal = python(code, tmp_path, NUMBA_THREADING_LAYER="workqueue").splitlines()

    assert counts == "48 48 48 48" and "deep" in refusal


def test_names_in_any_script_go_through_run_rename_validate_and_apply(tmp_path):
    folder = tmp_path / "Étude 斑块 [1] #2 50%"
    slide = write(folder / "срез 🧪.tif", two_textures(2))
    marked = outlines(folder / "срез 🧪.geojson", ("Núcleo", 100, 100, 200, 400), ("帽", 200, 100, 500, 400))
    cases = case_table(folder / "fälle.csv", [{"slide": slide.name, "patient": "Ørsted", "include": marked.name}])

    out = histology.run(cases, folder / "結果", SETTINGS).folder
    histology.rename(out, histology.load_model(out).edit(2, name="Núcleo"))

    assert table(histology.validate(out, folder).folder / "names.csv").suggested_name.tolist() == ["帽", "Núcleo"]
    later = table(histology.apply(out, cases, folder / "später").folder / "composition.csv")
    assert later[["slide", "patient", "cluster_name", "percent"]].values.tolist()[1] == [
        "срез 🧪",
        "Ørsted",
        "Núcleo",
        25,
    ]
