import json
from types import SimpleNamespace

import numpy as np
import pytest
import shapely

from plaque_core.errors import PlaqueError
from plaque_core.histology.model import Cluster
from plaque_core.histology.overview import Raster
from plaque_core.histology.polygons import write_geojson
from plaque_core.outlines import rasterise, read_outlines, valid_area


def square(x, side):
    return [[x, x], [x + side, x], [x + side, x + side], [x, x + side], [x, x]]


def vertices(tag, points):
    return "".join(f'<{tag} X="{x}" Y="{y}"/>' for x, y in points)


@pytest.mark.parametrize("seed", range(20))
def test_rasterising_equals_point_in_polygon(seed):
    rng = np.random.default_rng(seed)
    areas = [valid_area(shapely.Polygon(rng.uniform(-40, 160, (9, 2)))) for _ in range(2)]
    y, x = (np.indices((40, 70)) + 0.5) * np.array([3, 1.7])[:, None, None]

    assert np.array_equal(rasterise(areas, (40, 70), (3, 1.7)), shapely.contains_xy(shapely.union_all(areas), x, y))


@pytest.mark.parametrize(
    ("geometry", "area"),
    [
        ({"type": "Polygon", "coordinates": [square(0, 10), square(2, 3)]}, 91),
        ({"type": "MultiPolygon", "coordinates": [[square(0, 10)], [square(20, 2)]]}, 104),
        ({"type": "Polygon", "coordinates": [[[0, 0], [10, 10], [10, 0], [0, 10], [0, 0]]]}, 50),
    ],
    ids=["hole", "parts", "bow tie"],
)
def test_geojson_in_each_wrapping(tmp_path, geometry, area):
    feature = {"type": "Feature", "geometry": geometry, "properties": {"classification": {"name": "Core"}}}
    for document in (geometry, feature, [feature], {"type": "FeatureCollection", "features": [feature]}):
        (tmp_path / "a.geojson").write_text(json.dumps(document))

        (outline,) = read_outlines(tmp_path / "a.geojson", (5000, 1000))

        assert (outline.area.area, outline.area.bounds[:2]) == (area, (1000, 5000))


def test_imagescope_ellipses_and_the_negative_pen(tmp_path):
    regions = [
        ("0", "0", square(0, 10)),
        ("0", "1", square(2, 3)),
        ("2", "0", [(20, 20), (40, 30)]),
        ("4", "0", square(0, 9)),
    ]
    body = "".join(
        f'<Region Type="{t}" NegativeROA="{n}"><Vertices>{vertices("Vertex", p)}</Vertices></Region>'
        for t, n, p in regions
    )
    (tmp_path / "a.xml").write_text(
        f'<Annotations><Annotation Name="Cap"><Regions>{body}</Regions></Annotation></Annotations>'
    )

    outlines = read_outlines(tmp_path / "a.xml")

    assert [(o.name, o.area.area) for o in outlines] == [("Cap", 91), ("Cap", pytest.approx(50 * np.pi, rel=1e-3))]


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", "[1]", '{"type": "Point", "coordinates": [1, 2]}', "[" * 100_000], ids=range(6)
)
@pytest.mark.parametrize("name", ["a.json", "a.xml"])
def test_a_file_without_an_area_is_refused_by_name(tmp_path, text, name):
    (tmp_path / name).write_text(text)

    with pytest.raises(PlaqueError, match=name):
        read_outlines(tmp_path / name)


def test_real_files(shared):
    found = {}
    for file in (shared / "data/histology/annotation-files").glob("*/*"):
        try:
            found[file.stem] = read_outlines(file)
        except PlaqueError as error:
            assert "no outlined area" in str(error)
            assert any(word in file.stem for word in ("line", "point", "dot", "cell"))

    assert all(outline.area.is_valid for outlines in found.values() for outline in outlines)
    assert [outline.name for outline in found["geojson_example"]] == ["Tumor", "Invborder"]
    assert [outline.name for outline in found["TCGA-EJ-5518-01Z-00-DX1"]].count("CaP") >= 1
    assert len(found["TCGA-EJ-5518-01Z-00-DX1"]) == 4
    assert len(found["holed"][0].area.interiors) == 1
    assert len(found["qupath05"]) == 3


def test_what_a_viewer_fills_in_by_itself_is_no_class_and_old_detections_are_passed_over(tmp_path):
    corners = [(0, 0), (9, 0), (9, 9)]
    layers = "".join(
        f'<Annotation Name=""><Attributes><Attribute Name="{name}" Value="{value}"/></Attributes>'
        f"<Region>{vertices('Vertex', corners)}</Region></Annotation>"
        for name, value in [("Description", ""), ("Description", "Cap"), ("Core", "")]
    )
    (tmp_path / "aperio.xml").write_text(f"<Annotations>{layers}</Annotations>")
    drawn = "".join(
        f'<Annotation Name="{name}" Type="Polygon" PartOfGroup="None">{vertices("Coordinate", corners)}</Annotation>'
        for name in ("Annotation 12", "Cap")
    )
    (tmp_path / "asap.xml").write_text(f"<ASAP_Annotations>{drawn}</ASAP_Annotations>")
    geometry = shapely.geometry.mapping(shapely.Polygon(corners))
    features = [
        {"type": "Feature", "id": f"Path{kind}Object", "geometry": geometry, "properties": {"name": kind}}
        for kind in ("Annotation", "Detection", "Cell", "Tile")
    ]
    (tmp_path / "qupath.json").write_text(json.dumps(features))

    names = [[outline.name for outline in read_outlines(file)] for file in sorted(tmp_path.iterdir())]

    assert names == [["", "Cap", "Core"], ["", "Cap"], ["Annotation"]]


@pytest.mark.parametrize(("name", "written"), [("Cap:thin", "Cap: thin"), (": a\nb::c", "a b: c"), (":", "Unnamed")])
def test_no_part_of_a_class_for_qupath_is_blank(tmp_path, name, written):
    model = SimpleNamespace(kept={1: Cluster(name=name, colour="#FF0000")})

    write_geojson(tmp_path / "a.geojson", Raster(np.ones((2, 2), np.uint8), (5, 5)), model, (0, 0))

    assert [(each.name, each.area.area) for each in read_outlines(tmp_path / "a.geojson")] == [(written, 100)]
