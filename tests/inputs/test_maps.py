import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.maps import read_map
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.suite import draw_suite

HEIGHTS = np.array([[1.5, 2, 3, -4], [5, 6.25, 7, 8], [9, 1250.5, 0, 2]])
DANGER = np.array([[0, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0]])
FRAME = pd.DataFrame(HEIGHTS)
PLAIN = FRAME.to_csv(header=False, index=False)
SPACED = PLAIN.replace(",", " ")
COORDINATES = pd.DataFrame(HEIGHTS, [51.3333, 51.3167, 51.3], [500, 510, 520, 530])
GIS_HEADER = "ncols 4\nnrows 3\nxllcorner 0\nyllcorner 0\ncellsize 10\nNODATA_value -9999\n"
NAMED = FRAME.add_prefix("V").set_axis(["north", "middle", "south"]).to_csv()
LISTED = FRAME.stack().reset_index()
Y, X = np.mgrid[:5, :6]


def as_r_writes(header, names):
    rows = [f"{name} {row}" for name, row in zip(names, SPACED.splitlines(), strict=True)]
    return "\n".join([header, *rows])


def savetxt(cells, **options):
    np.savetxt(text := io.StringIO(), cells, **options)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "m.csv").write_text(text, newline="")
        return read_map(tmp_path / "m.csv", 50, **options)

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
        PLAIN.replace(",", ",\t"),
        PLAIN.replace(",", " | "),
        "My valley, in metres\n\n" + PLAIN + "\n,,,\nSurveyed in 2020\n",
        ",,,My valley\n" + PLAIN,
        "My valley, north, in metres\n" + PLAIN,
        FRAME.to_csv(),
        FRAME.set_axis(list("abcd"), axis=1).to_csv(index=False),
        FRAME.set_axis(list("abcd"), axis=1).to_csv(index_label="row"),
        FRAME.set_axis(list("abcd"), axis=1).set_axis(list("pqr")).to_csv(),
        ",,,,,\n" + "".join(f",{line},\n" for line in PLAIN.splitlines()),
        PLAIN.replace("\n", "\r\r\n"),
        "2024\n\nYear,2024\n" + PLAIN + "Source:,field survey\n",
        "Heights in metres 2024\n" + SPACED + "Source: field survey\n",
        "% 3 by 4\n" + SPACED,
        "Heights in metres\n" + SPACED,
        "# 3 4 5\n" + SPACED + "# 6 7 8 9\n",
        COORDINATES.to_csv(),
        COORDINATES.to_csv(sep=" "),
        COORDINATES.to_csv(sep=";", decimal=",", index_label="lat"),
        COORDINATES.to_csv(index_label="y\\x"),
        FRAME.set_axis([11, 5, 7]).to_csv(),
        FRAME.set_axis(["r1", "r2", "r3"]).to_csv(index_label="backend"),
        FRAME.to_string(),
        FRAME.add_prefix("V").to_csv(index_label="Unnamed: 0"),
        FRAME.add_prefix("V").set_axis([[0, 0, 1], [0, 1, 0]]).to_csv(),
        as_r_writes('"V1" "V2" "V3" "V4"', ['"11"', '"12"', '"17"']),
        as_r_writes('"west" "mid" "more" "east"', ['"11"', '"12"', '"17"']),
        as_r_writes("west mid more east", ["1", "2", "3"]),
        as_r_writes('"500" "510" "520" "530"', ['"100"', '"110"', '"120"']),
        as_r_writes("     [,1] [,2] [,3] [,4]", ["[1,]", "[2,]", "[3,]"]),
        GIS_HEADER + SPACED,
    ],
)
def test_a_height_map_is_read_however_it_was_saved(read, text):
    np.testing.assert_array_equal(read(text), HEIGHTS)


@pytest.mark.parametrize(
    "heights",
    [
        10 + 2 * Y + 3 * X,
        2 * Y + np.sin(X),
        50 - np.hypot(X - 2, Y - 2),
        np.array([[-9999, -9990, -9200], [-9950, -9000, -9700], [-9100, -9800, -9400]]),
    ],
)
def test_ground_that_resembles_labels_or_markers_is_read_whole(read, heights):
    np.testing.assert_array_equal(read(savetxt(heights)), heights)


@pytest.mark.parametrize("heights", [X, Y, X + Y, (X + 1) * (Y + 1), 50 - np.hypot(X, Y)])
def test_ground_with_an_edge_like_labels_is_refused_until_it_has_a_header(read, heights):
    with pytest.raises(InputError, match="column names above the map, such as a, b, c"):
        read(savetxt(heights))
    np.testing.assert_array_equal(read("a b c d e f\n" + savetxt(heights)), heights)


def test_a_series_of_headings_says_that_an_even_column_holds_heights(read):
    heights = np.column_stack([[1, 2, 3], HEIGHTS])
    np.testing.assert_array_equal(read("a,b,c,d,e\n" + savetxt(heights, delimiter=",")), heights)


@pytest.mark.parametrize(("separator", "mark"), [" .", "\t.", "\t,", ";,"])
def test_three_decimals_in_every_cell_are_decimals(read, separator, mark):
    heights = np.array([[805.5, 807.25, 801], [806, 812.125, 803], [802.5, 804, 809.75]])
    text = savetxt(heights, fmt="%.3f", delimiter=separator).replace(".", mark)
    np.testing.assert_array_equal(read(text), heights)


@pytest.mark.parametrize("options", [{}, {"index": False}, {"header": False}, {"sep": " "}])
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
        (PLAIN + "7\n", "line 4, column 2 is empty"),
        (PLAIN.replace("8.0", "8.0,3"), "line 1, column 5 is empty"),
        ("1.000;5;3\n4;5;6\n2;8;9", "could be 1000 or 1.0"),
        ("x,y,height\n0,0,5\n0,1,6\n1,0,7", "it lists cells"),
        ("5,2,3\n4,5,6", "it is 2 x 3"),
        ("7,7,7\n" * 51, "from 3 to 50"),
        ("n/a,n/a,n/a,4\n" + PLAIN, "line 1, column 1 is 'n/a'"),
        ("a,b,c,d,e\n" + PLAIN, "more headings than"),
        ("just words", "no rows of numbers"),
        ("805,500 807,250 801,125\n" * 3, "whether it is cut at commas or at spaces"),
        ('"My valley\n' + PLAIN, "line 1: a quote is opened and never closed"),
        ("7," * 200 + "7\n", "over 50 columns"),
        # Lists of cells.
        (LISTED.to_csv(index=False, header=["lon", "lat", "elev"]), "it lists cells"),
        (LISTED.to_csv(header=["Var1", "Var2", "value"]), "it lists cells"),
        (LISTED.to_csv(index=False, header=False, sep=" "), "it lists cells"),
        (LISTED.drop([1, 6]).to_csv(index=False, header=False), "it lists cells"),
        (LISTED.assign(danger=0).to_csv(index=False, header=False), "it lists cells"),
        (FRAME.stack().to_csv(), "it lists cells"),
        # Damaged rows and columns, which could pass for titles, notes or labels.
        ("5,,,\n" + PLAIN, "line 1, column 2 is empty"),
        (",1,,\n" + PLAIN, "line 1, column 1 is empty"),
        ("5m,7m,9m,4m\n" + PLAIN, "line 1, column 1 is '5m'"),
        ("nan nan nan nan\n" + SPACED, "line 1, column 1 is 'nan'"),
        ("#N/A,#N/A,#N/A,#N/A\n" + PLAIN, "line 1, column 1 is '#N/A'"),
        ("5 feet,7 feet,9 feet,4 feet\n" + PLAIN, "line 1, column 1 is '5 feet'"),
        ("void void void void\n" + SPACED, "line 1, column 1 is 'void'"),
        ("".join(f"x,{line}\n" for line in PLAIN.split()), "line 1, column 1 is 'x'"),
        ("x,7,x,x\n" + PLAIN, "line 1, column 1 is 'x'"),
        (PLAIN + "x,x,x,x\n", "line 4, column 1 is 'x'"),
        ("".join(f"NA,{line}\n" for line in PLAIN.split()), "line 1, column 1 is 'NA'"),
        (NAMED.replace("north", "pole,5,,,\nnorth"), "line 2, column 3 is empty"),
        (NAMED + "pole,,,,\n", "line 5, column 2 is empty"),
        ("a,b,c,d\n,,,\n" + PLAIN, "line 2 is a gap"),
        ("a,b,c,d,e\n" + "".join(f",{x}\n" for x in PLAIN.split()), "line 2, column 1 is empty"),
        # Gaps and summaries.
        (PLAIN + ",,,\n" + PLAIN, "line 4 is a gap"),
        (PLAIN + "\n" + PLAIN, "line 4 is a gap"),
        (savetxt(HEIGHTS, header="one") + savetxt(HEIGHTS, header="two"), "line 5 is a gap"),
        (PLAIN + "Total,1,2,3\n", "line 4, column 1 is 'Total', which names a summary"),
        (NAMED + "Mean,4.3,6.3,9,2.7\n", "line 5, column 1 is 'Mean', which names a summary"),
        (FRAME.assign(All=1).to_csv(), "line 1, column 6 is 'All', which names a summary"),
        # Labels or heights.
        (savetxt(np.column_stack([[1, 2, 3], HEIGHTS])), "may number the rows"),
        (COORDINATES.to_csv(header=False), "column 1 steps evenly from line 1 (51.3333, 51.3167,"),
        (COORDINATES.to_csv(header=["w", "m", "n", "e"], index_label="lat"), "'lat' is unlike the"),
        (COORDINATES.reset_index().to_csv(header=["km", *"wmne"]), "column 2 steps evenly"),
        (COORDINATES.to_csv(header=list("abcd"), index_label="lat"), "'lat' is unlike the"),
        (FRAME.add_prefix("V").assign(lat=3).to_csv(), "'lat' is unlike the others, V0, V1"),
        (COORDINATES.to_csv(index=False), "line 1 steps evenly (500, 510, 520, ...)"),
        (COORDINATES.to_csv(index_label="0"), "line 1, column 1 is 0, but the numbers beside it"),
        (pd.DataFrame(6 * Y + X).to_csv(index=False), "may number the columns"),
        (pd.DataFrame(10 + Y + X).to_csv(header=False), "may number the rows"),
        ("north,1,2,3\nmiddle,4,9,6\nsouth,2,8,1\npole,3,3,7", "may number the columns"),
        # Missing cells.
        (PLAIN.replace("6.25", "-9999"), "row 2, column 2 is -9999, which usually marks a missing"),
        (PLAIN.replace("6.25", "-3.4028235e+38"), "the other heights are from -4 to 1250.5"),
        (PLAIN.replace("6.25", "32767"), "usually marks a missing cell"),
        (GIS_HEADER.replace("-9999", "0") + SPACED, "line 9, column 3 is 0, which the header says"),
        (GIS_HEADER.replace("nrows 3", "nrows 4") + SPACED, "says nrows 4, but the map has 3"),
    ],
)
def test_a_doubtful_map_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(text)


def test_arrays_and_pictures(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(HEIGHTS.astype(">f4")))
    np.testing.assert_array_equal(read_map(tmp_path / "a.npy", 50), HEIGHTS)
    levels = np.arange(12).reshape(3, 4) * 20
    for mode in ("L", "RGB", "RGBA", "P"):
        Image.fromarray(levels.astype(np.uint8)).convert(mode).save(tmp_path / "p.png")
        np.testing.assert_allclose(read_map(tmp_path / "p.png", 50), levels / 255)
    assert (read_map(tmp_path / "p.png", 50, flags=True) == (levels < 128)).all()
    Image.fromarray(levels.astype(np.uint16) * 7).save(tmp_path / "p.png")
    np.testing.assert_allclose(read_map(tmp_path / "p.png", 50), levels * 7 / 65535)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.npy", lambda p: np.save(p, np.array([[print] * 3] * 3)), "not an array of numbers"),
        ("a.npy", lambda p: np.save(p, np.ones((3, 3, 3))), "it is 3 x 3 x 3"),
        ("a.npy", lambda p: np.save(p, np.full((3, 3), np.nan)), "row 1, column 1 is nan"),
        ("a.npy", lambda p: p.write_text("1,2,3"), "not an array of numbers"),
        ("a.npy", lambda p: np.save(p, np.where(DANGER, -3.4e38, 850)), "marks a missing cell"),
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
        read_map(tmp_path / name, 50)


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
    assert (
        draw_suite(load_study("s.toml").conditions[0].world.arena, 0, 0).training("both") == drawn
    )
    assert "exists" in mtevo("draw", "s.toml", "--out", "a.png").stderr

    with pytest.raises(InputError, match="the maps are 3 x 4 and 4 x 3"):
        load_study({"stages": "both", "arena": {"heights": HEIGHTS, "danger": DANGER.T}})


def test_a_missing_cell_never_reaches_a_problem(tmp_path):
    (tmp_path / "hill.txt").write_text(GIS_HEADER + SPACED.replace("1.5", "-9999"))
    with pytest.raises(InputError, match="line 7, column 1 is -9999, which the header says"):
        mt.grid_problem("climb", heights=str(tmp_path / "hill.txt"))
    with pytest.raises(InputError, match="row 1, column 2 is -32768, which usually marks"):
        mt.grid_problem("climb", heights=np.where(DANGER, -32768, 850).astype(np.int16))


def test_draw_says_what_it_read_and_passed_over(mtevo, tmp_path):
    (tmp_path / "h.csv").write_text("My valley\n" + FRAME.to_csv() + "Source: survey\n")
    np.save(tmp_path / "d.npy", DANGER)
    assert mtevo("draw", "h.csv", "--danger", "d.npy", "--out", "a.json").stderr == (
        "h.csv: read 3 rows and 4 columns. Passed over column 1, the rows' labels; line 1, "
        "'My valley'; line 2, ',0,1,2,3'; line 6, 'Source: survey'.\n"
        "d.npy: read 3 rows and 4 columns.\n"
    )


def test_an_empty_edge_is_named_since_it_may_be_missing_cells(read, caplog):
    caplog.set_level("INFO", "mtevo_jax.inputs")
    read(FRAME.reindex(index=range(4), columns=range(-1, 5)).to_csv(header=False, index=False))
    assert "column 1, empty; column 6, empty; line 4, ',,,,,'." in caplog.text


def test_draw_lists_the_endings_that_it_reads(mtevo, tmp_path):
    (tmp_path / "m.asc").write_text(GIS_HEADER + SPACED)
    done = mtevo("draw", "m.asc")
    assert done.returncode == 2
    assert "m.asc: a map's name should end in .csv, .tsv, .txt, .npy, .png" in done.stderr
