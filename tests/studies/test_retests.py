"""Perturbations in a study, and retests of its champions."""

import json
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.api.reporting import report_on, retest_folder
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.study.retests import read_options
from tests.support.bodies import model_in
from tests.support.browser import text_of
from tests.support.samples import ROOT, read
from tests.support.studies import STORED, Here, assert_same_results, needs_mujoco

pytestmark = pytest.mark.xdist_group("retests")

STUDY = """
replicates = 6
generations = 6
stages = ["far"]
tasks.far.distance = 2.5
evaluation = { trials = 4, validation_trials = 16 }
world = { code = "light.py:LightSeeker", steps = 40 }
[[conditions]]
name = "clean"
[[conditions]]
name = "=noisy"
perturb = { sense_noise = 0.2, ranges.wheel_noise = [0.5, 1] }
[[retest]]
perturb.delay = [0, 9]
like = "clean"
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    home = tmp_path_factory.mktemp("retests")
    shutil.copy(ROOT / "examples/light.py", home)
    (home / "s.toml").write_text(STUDY)
    Here().run_study(load_study(home / "s.toml"), home / "out")
    return home


@pytest.fixture
def home(made, tmp_path, monkeypatch):
    """A copy of that study, whose jobs are done in this process."""
    monkeypatch.setattr("mtevo_jax.api.results.find_backend", lambda *_: Here())
    monkeypatch.chdir(shutil.copytree(made, tmp_path, dirs_exist_ok=True))
    return tmp_path


def retest(vary=None, **options):
    return mt.load_results("out").retest(vary, study="s.toml", **options)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_no_change_reproduces_validation(home):
    runs = mt.load_results("out").runs
    for table in (retest(), retest({"perturb.delay": 0, "world.distance": [2.5]})):
        assert table.fitness.tolist() == runs.validation.tolist()
        assert table.thrift.tolist() == runs.validation_thrift.tolist()
        assert table.condition.tolist() == runs.condition.tolist()


@pytest.mark.slow
def test_a_varied_setting_replaces_a_tasks_value_and_a_range(home):
    table = retest({"world.distance": [0.5], "world.wheel_noise": np.array([0.1])}, only="=noisy")
    champion = read(home / "out" / mt.load_results("out").runs.champion[6])
    light = load_study("s.toml").conditions[0].world.world.load()(0.5, 0.1, 40)
    problem = mt.world_problem(light, 16, seed=champion["seed"], perturb={"sense_noise": 0.2})
    expected = mt.load_results("out").champion("=noisy").evaluate(problem).fitness
    assert table.fitness[0] == pytest.approx(float(expected), rel=1e-6)


@pytest.mark.slow
def test_conditions_share_their_trials_and_like_shares_their_world(home):
    for replicate in range(6):
        source, target = sorted((home / "out/runs").glob(f"*/{replicate:03d}"))
        (target / "champion.json").write_bytes((source / "champion.json").read_bytes())
        record, other = read(target / "run.json"), read(source / "run.json")
        record = {k: v for k, v in record.items() if k != "checksum"}
        changed = {key: other[key] for key in ("sizes", "checksums")}
        (target / "run.json").write_text(json.dumps(record | changed))
    own, alike = (retest({"perturb.action_gain": 0.3}, like=like) for like in (None, "clean"))
    assert alike.fitness[:6].tolist() == alike.fitness[6:].tolist() == own.fitness[:6].tolist()
    assert alike.fitness.nunique() == 6
    assert (own.fitness[:6].to_numpy() != own.fitness[6:].to_numpy()).all()


@pytest.mark.slow
def test_the_command_prints_rows_and_stores_them(home, mtevo):
    vary = "--vary", "perturb.sense-noise=0, .5", "--vary", "perturb.ranges.distance=[1,2],[2,3]"
    rows = json.loads(mtevo("retest", "out", *vary, "--study", "s.toml", "--json").stdout)
    assert len(rows) == 12 * 4
    keys = "condition", "replicate", "perturb.ranges.distance", "perturb.sense_noise", "fitness"
    assert tuple(rows[1])[:5] == keys
    assert tuple(rows[1].values())[:4] == ("clean", 0, "[1, 2]", 0.5)
    (stored,) = (home / "out/retests").glob("*.csv")
    assert pd.read_csv(stored).fitness.tolist() == [row["fitness"] for row in rows]
    assert "\n'=noisy," in stored.read_text()  # so that a spreadsheet takes it for text
    again = mtevo("retest", "out", *vary, "--study", "s.toml")
    assert (again.stderr, len(again.stdout.splitlines())) == ("", 2 + 8)
    assert "with --study FILE" in mtevo("retest", "out", *vary).stderr


class Killed(Here):
    """It counts the champions that it scores, and is interrupted after some."""

    def __init__(self, most=10**6):
        super().__init__()
        self.scored, self.most = 0, most

    def submit(self, worker, task, *rest):
        self.scored += task.function.endswith(":scores")
        if self.scored > self.most:
            raise KeyboardInterrupt
        return super().submit(worker, task, *rest)


def scored(backend, vary):
    retest_folder(ResultsFolder(Path("out")), backend, {"vary": vary}, load_study("s.toml"), False)
    return backend.scored


@pytest.mark.slow
def test_a_killed_retest_loses_nothing(home, monkeypatch):
    monkeypatch.setattr("mtevo_jax.runner.workers.BRIEF_SECONDS", 0)
    vary, before = {"perturb.delay": [1, 2]}, files_in(home / "out")
    shutil.copytree(home / "out", home / "copy")
    with pytest.raises(KeyboardInterrupt):
        scored(Killed(5), vary)
    assert scored(Killed(), vary) == 12 - 5
    assert files_in(home / "out").items() >= before.items()
    whole = mt.load_results("copy").retest(vary, study="s.toml")
    pd.testing.assert_frame_equal(retest(vary), whole, check_exact=True)


@pytest.mark.slow
def test_scores_are_made_again_only_for_other_code_or_other_champions(home):
    vary, source = {"perturb.delay": 1}, home / "light.py"
    assert [scored(Killed(), vary) for _ in range(2)] == [12, 0]
    source.write_text(source.read_text() + "# A comment changes nothing.\n")
    assert scored(Killed(), vary) == 0
    Here().run_study(load_study("s.toml").adjusted(generations=7, only=["clean"]), home / "out")
    assert scored(Killed(), vary) == 6
    source.write_text(source.read_text().replace("0.25 *", "0.3 *"))
    assert scored(Killed(), vary) == 12


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--vary", "perturb.dealy=1"], "Did you mean 'perturb.delay'"),
        (["--vary", "distance=1"], "'distance'. For a setting of your world, write world.distance"),
        (["--vary", "ga.population=5"], "there is no setting 'ga.population'"),
        (["--vary", "perturb.delay=1,-1"], "perturb.delay is -1"),
        (["--vary", "perturb.delay=1,1"], "values that differ"),
        (["--vary", "perturb.delay"], "as in perturb.delay=0,1,2"),
        (["--vary", "perturb.delay=1,,2"], "as in perturb.delay=0,1,2"),
        (["--vary", "perturb.delay=1", "--vary", "delay=2"], "give perturb.delay once"),
        (["--vary", "world.distanse=1"], "Did you mean 'distance'"),
        (["--vary", "world.distance=far"], "'far'}, the world needs a number"),
        (["--vary", "world.steps=40,0"], "steps of"),
        (["--vary", "world.code=evil.py:Evil"], "cannot change world.code"),
        (["--vary", "world=evil.py:Evil"], "cannot change world"),
        (["--vary", "evaluation.trials=1"], "cannot change evaluation.trials"),
        (["--vary", "perturb.ranges.steps=[1,2]"], "no float setting 'steps'"),
        (["--vary", "perturb.ranges.distance=1,2"], "should be a valid list"),
        (["--vary", "team.size=3"], "team.size needs LightSeeker"),
        (["--vary", f"perturb.delay={','.join(map(str, range(1001)))}"], "past the limit of 1,000"),
        (["--like", "cleen"], "Did you mean 'clean'"),
        (["--only", "clean,dirty"], "there is no condition 'dirty'"),
        (["--trials", 0], "trials is 0"),
    ],
)
def test_a_bad_retest_is_refused_before_any_work(options, message, home, mtevo):
    before = files_in(home / "out")
    done = mtevo("retest", "out", "--study", "s.toml", *options)
    assert done.returncode == 2
    assert message in done.stderr
    assert files_in(home / "out") == before


def test_values_are_read_as_people_type_them():
    options = ["a=1, 2.5,.5,1e-3", "b = True,false", "c=hard", "d=[0, 1],[1,2]", "e=100,200"]
    assert list(read_options(options).values()) == [
        [1, 2.5, 0.5, 0.001],
        [True, False],
        ["hard"],
        [[0, 1], [1, 2]],
        [100, 200],
    ]


@pytest.mark.slow
def test_a_later_retest_names_its_point_and_leaves_the_answer_as_it_was(home):
    def answer_and_comparisons():
        report_on(ResultsFolder(home / "out"), Here(), given=load_study("s.toml"))
        page = text_of(home / "out")
        tests = pd.concat(map(pd.read_csv, (home / "out/tables").glob("retest-*-tests.csv")))
        return re.search(r"On the retests, .*?\. ", page)[0], tests.set_index("Difference")

    answer, tests = answer_and_comparisons()
    assert tests["Not tested"].str.contains("needs at least 7 replicates").all()
    retest({"world.distance": [1.5]}, like="clean")
    later_answer, tests = answer_and_comparisons()
    assert later_answer == answer
    assert "'=noisy minus clean (world.distance = 1.5)" in tests.index


@pytest.mark.slow
def test_the_report_compares_only_champions_that_met_the_same_test(home):
    folder, study = ResultsFolder(home / "out"), load_study("s.toml")
    report_on(folder, Here(), given=study)
    (tests,) = map(pd.read_csv, (home / "out/tables").glob("retest-perturb-delay-*-tests.csv"))
    (rows,) = map(pd.read_csv, (home / "out/retests").glob("*.csv"))
    means = rows.groupby(["perturb.delay", "condition"]).fitness.mean().unstack()
    assert tests.Mean.tolist() == pytest.approx((means["'=noisy"] - means["clean"]).tolist())
    retest({"world.distance": [1, 2], "perturb.action_noise": [0, 0.1]})
    page = report_on(folder, Here()).read_text()  # with no code
    assert "their tests still differ in perturb.sense_noise and perturb.ranges.wheel_noise" in page
    assert "lacks champions" not in page
    assert len(list((home / "out/tables").glob("retest-*-tests.csv"))) == 1
    name = next(n for n in mt.load_results("out").figure_names() if "world-distance" in n)
    assert [len(axes.lines) for axes in mt.load_results("out").figure(name).axes] == [2, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [("world.size = [1]", "takes no setting 'size'"), ("world.distance = 'far'", "needs a number")],
)
def test_a_studys_retest_is_checked_before_it_trains(line, message, home):
    (home / "s.toml").write_text(STUDY.replace("perturb.delay = [0, 9]", line))
    with pytest.raises(mt.InputError, match=message):
        mt.run_study("s.toml", "other", workers=1)
    assert not (home / "other").exists()


@pytest.mark.parametrize(
    "keys",
    [
        {"perturb": {"delay": 1}},
        {"conditions": [{"name": "a", "stages": ["both"], "perturb": {"delay": 1}}]},
        {"sweep": {"perturb.delay": [0, 1]}},
        {"retest": {"perturb": {"delay": [0, 1]}}},
    ],
)
def test_the_grid_refuses_perturbations_by_name(keys):
    with pytest.raises(mt.InputError, match=r"the grid world takes no perturb\.delay"):
        load_study(keys)


@pytest.mark.parametrize(
    ("world", "ranges", "message"),
    [
        ("foraging", {"wall": [1, 3]}, "puck_farthest is beyond the wall"),
        ("foraging", {"wall": [2, 3], "puck_farthest": [1, 2.5]}, "beyond the wall"),
        ("foraging", {"wal": [2, 3]}, "Did you mean 'wall'"),
        ("foraging", {"arena": {"wall": [2, 3]}}, "name the setting without its table"),
        ("swarm", {"top_speed": [0, 1]}, "top_speed is 0"),
    ],
)
def test_a_range_holds_only_valid_settings(world, ranges, message):
    with pytest.raises(mt.InputError, match=message):
        load_study({"world": world, "perturb": {"ranges": ranges}})


def test_a_range_is_swept_and_the_short_key_ranges_is_still_that_of_map_elites():
    sweep = {"perturb.ranges.no_hit": [[0, 1], [-1, 1]], "ranges": [[[0, 1], [0, 2]]]}
    study = load_study({"world": "maze", "evolver": "map-elites", "sweep": sweep})
    assert [c.world.perturb.ranges["no_hit"] for c in study.conditions] == [[0, 1], [-1, 1]]
    assert study.conditions[0].evolver.map_elites.ranges is not None


NEEDS_GYMNAX = pytest.mark.skipif(find_spec("gymnax") is None, reason="gymnax is not installed")
TRIALS = {"evaluation": {"trials": 2, "validation_trials": 8}}
# A world's keys, and a float setting with a range.
WORLDS = {
    "maze": (TRIALS | {"arena": {"steps": 30}}, "arena.no_hit", [-1, 1]),
    "foraging": (
        {"arena": {"steps": 200, "reach": 0.6}, "neat": {"population": 10}},
        "arena.top_speed",
        [0.5, 1],
    ),
    "gymnax": (TRIALS | {"environment": "Pendulum-v1"}, "parameters.g", [5, 15]),
    "mujoco": (TRIALS | {"body": {"steps": 30}, "evolver": "ga"}, "body.mass_scale", [0.5, 2]),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "maze",
        "foraging",
        pytest.param("gymnax", marks=NEEDS_GYMNAX),
        pytest.param("mujoco", marks=needs_mujoco),
    ],
)
def test_every_world_takes_perturbations_and_a_retest(name, tmp_path, mtevo):
    keys, setting, ends = WORLDS[name]
    keys = keys | {"world": name, "replicates": 1, "generations": 2}
    keys |= {"model": str(model_in(tmp_path))} if name == "mujoco" else {}
    sizes = {"sense_noise": 0.1, "action_noise": 0.1, "action_gain": 0.1, "delay": 1}
    on = sizes | {"ranges": {setting.partition(".")[2]: ends}}
    for label, table in {"plain": {}, "zero": dict.fromkeys(sizes, 0), "on": on}.items():
        Here().run_study(load_study(keys | {"perturb": table}), tmp_path / label)
    assert_same_results(tmp_path / "plain", tmp_path / "zero")
    plain, perturbed = (mt.load_results(tmp_path / label) for label in ("plain", "on"))
    assert plain.history()["mean"].tolist() != perturbed.history()["mean"].tolist()
    assert "perturb" not in plain.champion("study").rules
    assert perturbed.champion("study").rules["perturb"]["delay"] == 1

    def fitness(vary):
        table = retest_folder(ResultsFolder(perturbed.path), Here(), {"vary": vary}, None, False)
        return table.fitness.tolist()

    if name != "foraging":
        assert fitness({}) == perturbed.runs.validation.tolist()
    assert len(set(fitness({setting: ends}))) == 2
    assert "Robustness" in report_on(ResultsFolder(perturbed.path), Here()).read_text()
    assert (
        mtevo("replay", perturbed.path / perturbed.runs.champion[0], "--out", "r.png").returncode
        == 0
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "arena", "vary"),
    [
        ({"world": "maze", "maze": "medium"}, "hard", {"maze": "hard"}),
        ({"world": "foraging", "neat": {"population": 10}}, {"reach": 0.5}, {"arena.reach": 0.5}),
    ],
)
def test_a_test_arena_is_a_retest_at_one_point(keys, arena, vary, tmp_path):
    keys = keys | {"replicates": 2, "generations": 2, "test_arena": arena}
    Here().run_study(load_study(keys), tmp_path)
    table = retest_folder(ResultsFolder(tmp_path), Here(), {"vary": vary}, None, False)
    assert table.fitness.tolist() == mt.load_results(tmp_path).runs.test.tolist()
    assert table.fitness.any()


@pytest.mark.slow
def test_the_oldest_grid_folder_is_retested(tmp_path):
    folder = ResultsFolder(shutil.copytree(STORED / "format-1/grid-jax-0.10.2", tmp_path / "old"))
    before = files_in(folder.path)
    same, safer = (
        retest_folder(folder, Here(), {"vary": vary}, None, False).fitness
        for vary in ({}, {"arena.danger_share": 0.1})
    )
    validation = mt.load_results(folder.path).runs.filter(regex=r"^validation_\d$").mean(axis=1)
    assert same.tolist() == pytest.approx(validation.tolist(), rel=1e-12)
    assert (same != safer).all()
    assert files_in(folder.path).items() >= before.items()
