import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mtevo_jax.grid.scenario import Scenario
from mtevo_jax.grid.suite import draw_suite
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.rasters import read_raster
from mtevo_jax.presets.catalogue import load_study

HEIGHTS = np.array([[1.5, 2, 3, -4], [5, 6.25, 7, 8], [9, 1250.5, 0, 2]])
DANGER = np.array([[0, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0]])
FRAME = pd.DataFrame(HEIGHTS)
PLAIN = FRAME.to_csv(header=False, index=False)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "m.csv").write_text(text, newline="")
        return read_raster(tmp_path / "m.csv", 50, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        FRAME.to_csv(header=False, index=False, sep=";", decimal=","),
        PLAIN.replace(",", "\t").replace("1250.5", "1,250.5"),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", ", "),
        "My valley, in metres\n\n" + PLAIN + "\n,,,\nSurveyed in 2020\n",
        ",,,My valley\n" + PLAIN,
        "My valley, north, in metres\n" + PLAIN,
        FRAME.to_csv(),
        FRAME.set_axis(list("abcd"), axis=1).to_csv(index=False),
        FRAME.set_axis(list("abcd"), axis=1).to_csv(index_label="row"),
        FRAME.set_axis(list("abcd"), axis=1).set_axis(list("pqr")).to_csv(),
        ",,,,,\n" + "".join(f",{line},\n" for line in PLAIN.splitlines()),
    ],
)
def test_a_height_map_is_read_however_it_was_saved(read, text):
    np.testing.assert_array_equal(read(text), HEIGHTS)


@pytest.mark.parametrize("options", [{}, {"index": False}, {"header": False}])
@pytest.mark.parametrize("kind", [int, bool])
def test_a_danger_map_from_pandas_is_read_with_any_labels(read, options, kind):
    text = pd.DataFrame(DANGER.astype(kind)).to_csv(**options)
    np.testing.assert_array_equal(read(text, flags=True), DANGER)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FRAME.to_csv(index=False), "may number the columns"),
        (FRAME.to_csv(header=False), "may number the rows"),
        (PLAIN.replace("6.25", ""), "line 2, column 2 is empty"),
        (PLAIN.replace("6.25", "n/a"), "line 2, column 2 is 'n/a'"),
        (PLAIN.replace("1.5", ""), "line 1, column 1 is empty"),
        (PLAIN + "Total,1,2,3\n", "line 4, column 1 is 'Total'"),
        (PLAIN + "7\n", "line 4, column 2 is empty"),
        (PLAIN.replace("8.0", "8.0,3"), "line 1, column 5 is empty"),
        ("1.000;2;3\n4;5;6\n7;8;9", "could be 1000 or 1.0"),
        ("x,y,height\n0,0,5\n0,1,6\n1,0,7", "it lists cells"),
        ("5,2,3\n4,5,6", "it is 2 x 3"),
        ("7,7,7\n" * 51, "from 3 to 50"),
        ("n/a,n/a,n/a,4\n" + PLAIN, "line 1, column 1 is 'n/a'"),
        ("a,b,c,d,e\n" + PLAIN, "more headings than"),
        ("just words", "no rows of numbers"),
    ],
)
def test_a_doubtful_map_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(text)


def test_arrays_and_pictures(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(HEIGHTS.astype(">f4")))
    np.testing.assert_array_equal(read_raster(tmp_path / "a.npy", 50), HEIGHTS)
    levels = np.arange(12).reshape(3, 4) * 20
    for mode in ("L", "RGB", "RGBA", "P"):
        Image.fromarray(levels.astype(np.uint8)).convert(mode).save(tmp_path / "p.png")
        np.testing.assert_allclose(read_raster(tmp_path / "p.png", 50), levels / 255)
    assert (read_raster(tmp_path / "p.png", 50, flags=True) == (levels < 128)).all()
    Image.fromarray(levels.astype(np.uint16) * 7).save(tmp_path / "p.png")
    np.testing.assert_allclose(read_raster(tmp_path / "p.png", 50), levels * 7 / 65535)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.npy", lambda p: np.save(p, np.array([[print] * 3] * 3)), "not an array of numbers"),
        ("a.npy", lambda p: np.save(p, np.ones((3, 3, 3))), "it is 3 x 3 x 3"),
        ("a.npy", lambda p: np.save(p, np.full((3, 3), np.nan)), "row 1, column 1 is nan"),
        ("a.npy", lambda p: p.write_text("1,2,3"), "not an array of numbers"),
        ("p.png", lambda p: Image.new("RGB", (4, 4), "red").save(p), "is in colour"),
        ("p.png", lambda p: Image.new("LA", (4, 4)).save(p), "is transparent"),
        ("p.png", lambda p: Image.new("L", (60, 4)).save(p), "it is 4 x 60"),
        ("p.png", lambda p: p.write_text("words"), "not a PNG"),
        ("m.xlsx", lambda p: p.touch(), "should end in .csv"),
    ],
)
def test_other_files_are_refused(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        read_raster(tmp_path / name, 50)


def test_a_study_trains_on_what_draw_shows(mtevo, tmp_path):
    (tmp_path / "h.csv").write_text(PLAIN)
    np.save(tmp_path / "d.npy", DANGER)
    (tmp_path / "s.toml").write_text(
        'stages = "both"\narena = {heights = "h.csv", danger = "d.npy"}'
    )
    done = mtevo("draw", "h.csv", "--danger", "d.npy", "--out", "a.json", "--out", "a.png")
    assert "from -4 to 1250.5, at row 2, column 1.\nLayout 0: 3 dangerous cells" in done.stdout
    drawn = Scenario.load(tmp_path / "a.json")
    assert (drawn.heights, drawn.layouts[0].danger) == (HEIGHTS.tolist(), DANGER.tolist())
    assert not DANGER[*np.transpose(drawn.layouts[0].starts)].any()
    assert draw_suite(load_study("s.toml").conditions[0].arena, 0, 0).training("both") == drawn
    assert "exists" in mtevo("draw", "s.toml", "--out", "a.png").stderr

    with pytest.raises(InputError, match="the maps are 3 x 4 and 4 x 3"):
        load_study({"stages": "both", "arena": {"heights": HEIGHTS, "danger": DANGER.T}})
