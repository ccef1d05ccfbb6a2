"""A network's drawing can be read."""

from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.patches import FancyArrowPatch, Rectangle

from tests.report.boxes import drawn_texts
from tests.support.exports import WORLD, loaded, own_file, random_file
from tests.support.samples import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Glyph")]
SPARSE = random_file("neat", density=0.25)
SPARSE["links"] += [{"from": sense, "to": 4, "weight": 0.5} for sense in range(4)]  # across a layer
FILES = {
    "few links": SPARSE | WORLD,
    "no links": random_file("threshold", density=0) | WORLD,
    "layers": random_file("dense", 11, 2, hidden=8),
    "many neurons": random_file("ctrnn", hidden=60) | WORLD,
    "own kind": own_file({"into": (9, 4), "out": (4, 2)}) | WORLD,
    "no network": {"kind": "arrays", "arrays": {"": [1, -2, 0.5]}},
}


@pytest.mark.parametrize("name", FILES)
def test_no_text_overlaps_or_is_cut_off(name, tmp_path):
    kind = f"{ROOT}/examples/elman.py:Elman" if name == "own kind" else None
    figure = loaded(tmp_path, FILES[name], kind=kind).figure()
    boxes = list(drawn_texts(figure).values())
    assert len(boxes) > 5
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_each_link_is_an_arrow_that_passes_no_node(tmp_path):
    (axes,) = loaded(tmp_path, FILES["few links"]).figure().axes
    arrows = [one for one in axes.patches if isinstance(one, FancyArrowPatch)][:-2]  # not the key's
    nodes = [one.get_bbox().padded(-0.03) for one in axes.patches if isinstance(one, Rectangle)]
    positive = sum(link["weight"] > 0 for link in FILES["few links"]["links"])
    assert (len(arrows), len(nodes)) == (len(FILES["few links"]["links"]), 11)
    assert (
        sum(red == blue for red, _, blue, _ in map(FancyArrowPatch.get_edgecolor, arrows))
        == positive
    )
    curves = [curve for arrow in arrows for curve, _ in arrow.get_path().iter_bezier()]
    points = np.vstack([curve(np.linspace(0, 1, 200)) for curve in curves])
    assert sum(node.count_contains(points) for node in nodes) == 0


def test_names_stay_text_in_a_picture(tmp_path):
    network = loaded(tmp_path, FILES["no links"])
    network.export(tmp_path / "n.svg")
    texts = set(ElementTree.parse(tmp_path / "n.svg").getroot().itertext())
    assert {"\\u202eé光 $x^$", "two\\nlines\\r\\x00", "*/ #error /*"} <= texts
