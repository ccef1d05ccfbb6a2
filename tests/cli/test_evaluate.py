import json

import pytest

from tests.support.samples import CASES, read

NETWORK, SCENARIO = CASES / "both" / "network.json", CASES / "both" / "scenario.json"


def test_json_is_what_the_oracle_prints(mtevo):
    printed = json.loads(mtevo("evaluate", NETWORK, SCENARIO, "--task", "both", "--json").stdout)
    expected = read(CASES / "both" / "expected.json")
    assert list(printed) == list(expected)
    assert printed.pop("paths") == expected.pop("paths")
    assert printed == pytest.approx(expected, abs=1e-6)


def test_a_file_saved_another_way_gives_the_same(mtevo, tmp_path):
    network = {key.upper(): value for key, value in read(NETWORK).items()}
    network["WEIGHTS"] = [[float(weight) for weight in row] for row in network["WEIGHTS"]]
    (tmp_path / "network.json").write_text(json.dumps(network, indent=2), "utf-16")
    clean = mtevo("evaluate", NETWORK, SCENARIO, "--task", "both").stdout
    assert clean.split()[:2] == ["quality", f"{read(CASES / 'both/expected.json')['quality']:.6f}"]
    assert mtevo("evaluate", "network.json", SCENARIO, "--task", "BOTH").stdout == clean


def changed(path, place, value):
    data = inner = read(path)
    for step in place[:-1]:
        inner = inner[step]
    inner[place[-1]] = value
    return json.dumps(data)


BAD_NETWORKS = [
    (changed(NETWORK, ["weights", 3, 20], 1), "weights[3][20] is a self-loop"),
    (changed(NETWORK, ["weights", 3, 5], 2), "weights[3][5]: a weight should be -1, 0 or 1, not 2"),
    (changed(NETWORK, ["weights", 3, 5], 0.5), "weights[3][5] is 0.5"),
    (changed(NETWORK, ["weights", 2], [0] * 42), "weights[2] has 42 entries; it needs 43"),
    (changed(NETWORK, ["thresholds", 4], 1.5), "thresholds[4] is 1.5"),
    (changed(NETWORK, ["thresholds", 4], float("nan")), "thresholds[4] is nan"),
    (changed(NETWORK, ["thresholds"], [0] * 25), "26 rows but thresholds has 25"),
    (changed(NETWORK, ["thresholds"], [0] * 600), "but thresholds has 600 entries"),
    (changed(NETWORK, ["kind"], "neural"), "kind is 'neural'"),
    (changed(NETWORK, ["update_per_step"], 2), "Did you mean 'updates_per_step'?"),
    (SCENARIO.read_text(), "kind is missing"),
    (NETWORK.read_text()[:900], "not valid JSON"),
    ('{"kind": "threshold", "kind": "threshold"}', "'kind' is given twice"),
    ("[" * 200_000, "nested"),
    ("[]", "should be a table"),
    ("", "empty"),
]
BAD_SCENARIOS = [
    (changed(SCENARIO, ["heights", 7], [1.0] * 19), "heights: row 7 has 19 cells but row 0 has 20"),
    (changed(SCENARIO, ["heights", 7, 2], float("nan")), "heights[7][2] is nan"),
    (changed(SCENARIO, ["heights", 7, 2], None), "heights[7][2] is None"),
    (changed(SCENARIO, ["heights", 7, 2], -1e308), "heights[7][2] is beyond"),
    (changed(SCENARIO, ["heights"], [[2.0] * 20] * 20), "needs a hill, but heights is flat"),
    (changed(SCENARIO, ["heights"], [[1, 2]] * 20), "has 2 entries, but should have at least 3"),
    (changed(SCENARIO, ["heights"], [[1, 2, 3]] * 3), "danger is 20 x 20 but heights is 3 x 3"),
    (changed(SCENARIO, ["layouts", 0, "danger", 1, 1], 2), "layouts[0].danger[1][1] is 2"),
    (changed(SCENARIO, ["layouts", 0, "starts", 0], [20, 3]), "starts[0] is [20, 3], off the map"),
    (changed(SCENARIO, ["layouts", 0, "starts", 0], [3, -1]), "starts[0] is [3, -1], off the map"),
    (changed(SCENARIO, ["layouts", 0, "starts"], []), "layouts[0].starts has 0 entries"),
    (changed(SCENARIO, ["layouts"], []), "layouts has 0 entries"),
]


@pytest.mark.parametrize(
    ("files", "text", "cause"),
    [pytest.param(("bad.json", SCENARIO), *case, id=case[1]) for case in BAD_NETWORKS]
    + [pytest.param((NETWORK, "bad.json"), *case, id=case[1]) for case in BAD_SCENARIOS],
)
def test_a_bad_file_exits_2_and_names_the_cause(mtevo, tmp_path, files, text, cause):
    (tmp_path / "bad.json").write_text(text)
    done = mtevo("evaluate", *files, "--task", "both")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: bad.json: ")
    assert cause in done.stderr


SEEKER = CASES / "seeker.json"


def test_a_neat_network_is_scored_on_fresh_trials(mtevo):
    def score(*options):
        return json.loads(mtevo("evaluate", SEEKER, "--json", *options).stdout)

    assert score("--trials", 4000) == pytest.approx({"pucks": 5.83, "sd": 1.03}, abs=0.1)
    assert (
        score("--trials", 50, "--seed", 1)
        == score("--trials", 50, "--seed", 1)
        != score("--trials", 50)
    )
    assert score("--trials", 1)["sd"] == 0


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (["links", 2, "to"], 99, "links[2] names the unknown node 99"),
        (["links", 2, "from"], 99, "links[2] names the unknown node 99"),
        (["links", 2, "to"], 3, "links[2] leads into the input 3"),
        (["links", 1, "from"], 9, "links[1] joins the same nodes as links[0]"),
        (["links", 4, "weight"], float("inf"), "links[4].weight is inf"),
        (["links", 4, "weight"], 1e300, "links[4].weight is 1e+300"),
        (["links", 4, "form"], 1, "Did you mean 'from'?"),
        (["nodes", 1, "id"], 13, "nodes[1] repeats the id 13 of nodes[0]"),
        (["nodes", 1, "id"], 5, "nodes[1] has the id 5, an input's"),
        (["nodes", 1, "bias"], float("nan"), "nodes[1].bias is nan"),
        (["nodes", 3, "id"], 15, "nodes lacks the output 12"),
        (["nodes", 3, "slope"], None, "nodes[3] is the output 12, so it needs a slope"),
        (["inputs"], 17, "inputs is 17, but a forager has 11"),
    ],
)
def test_a_bad_neat_file_exits_2_and_names_the_entry(mtevo, tmp_path, place, value, cause):
    (tmp_path / "bad.json").write_text(changed(SEEKER, place, value))
    done = mtevo("evaluate", "bad.json", "--trials", 10)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: bad.json: ")
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([SEEKER, SCENARIO], "Leave out the scenario"),
        ([SEEKER, "--task", "both"], "should be 'deliver' or 'pick-up'"),
        ([SEEKER, "--trials", 0], "--trials"),
        ([NETWORK, "--task", "both"], "Give a scenario file"),
        ([NETWORK, SCENARIO], "--task climb, avoid or both"),
        ([NETWORK, SCENARIO, "--task", "both", "--trials", 5], "Leave out --trials"),
    ],
)
def test_arguments_must_suit_the_kind_of_network(mtevo, arguments, cause):
    done = mtevo("evaluate", *arguments)
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_missing_or_huge_file_is_named(mtevo, tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(65 * 2**20)
    for name, cause in [("absent.json", "cannot be read"), ("huge.json", "larger than the limit")]:
        done = mtevo("evaluate", name, SCENARIO, "--task", "both")
        assert done.returncode == 2
        assert f"{name}: {cause}" in done.stderr
