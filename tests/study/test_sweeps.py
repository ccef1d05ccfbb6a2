import re

import chex
import numpy as np
import pandas as pd
import pytest

from mtevo_jax.api.loading import load_study, paper_of
from mtevo_jax.engine import stage
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.registry import PAPERS, PRESETS
from mtevo_jax.runner.devices import Device
from mtevo_jax.study.variation import varied_settings
from tests.support.samples import CASES, ROOT, read
from tests.support.studies import EVERY_PRESET, Here, batches_of, stopping_after

NINE = "[sweep]\nga.mutation_rate = [0.005, 0.01, 1]\ncrossover_rate = [0, 0.5, 1.0]\n"
OWN = "stages = ['m']\ntasks.east = 't.py:east'\nmixes.m = {climb = 1, east = 1}\n"


@pytest.fixture
def load(tmp_path):
    (tmp_path / "t.py").write_text("def east(w=1.0): return w\ndef west(w=1.0): return -w")

    def load(text):
        (tmp_path / "s.toml").write_text(text)
        return load_study(tmp_path / "s.toml")

    return load


def table(study):
    return pd.DataFrame(varied_settings(study.conditions))


def test_a_grid_is_every_combination_named_by_its_values(load):
    study = load(NINE)
    assert table(study).loc["crossover_rate=0.5 mutation_rate=1"].tolist() == [0.5, 1]
    assert len(table(study).drop_duplicates()) == 9
    retyped = '[Sweep.GA]\nCrossover-Rate = [0.0, 0.50, 1]\n"mutation rate" = [5e-3, 0.01, 1.0]'
    assert load(retyped) == study


def test_a_sweep_is_crossed_with_named_conditions_and_may_vary_anything(load):
    study = load(
        """
        conditions = [{name = "a", network.hidden = 3}, {name = "b"}]
        [sweep]
        stages = [["avoid", "Both"], "climb"]
        generations = [5]
        mutation_per = ["Child"]
        """
    )
    first = study.conditions[0]
    assert first.name == "a mutation_per=child generations=5 stages=avoid+both"
    assert [(s.task, s.generations) for s in first.stages] == [("avoid", 5), ("both", 5)]
    assert [c.network.hidden for c in study.conditions] == [3, 3, 22, 22]


def test_a_latin_hypercube_has_a_point_in_each_stratum(load):
    text = """
        world = "foraging"
        [sweep]
        design = "Latin Hypercube"
        points = 20
        log = ["mutation_rate"]
        mutation_rate = [0.001, 0.1]
        crossover_rate = [0, 1]
        population = [10, 29]
        copy_best = [true, false]
        """
    points = table(load(text))
    assert sorted(points["neat.population"]) == list(range(10, 30))
    assert sorted(points["neat.crossover_rate"] * 20 // 1) == list(range(20))
    assert sorted((np.log10(points["neat.mutation_rate"]) + 3) * 10 // 1) == list(range(20))
    assert points["neat.copy_best"].sum() == 10
    assert table(load("seed = 4" + text)).equals(points)
    assert not table(load(text + "design_seed = 1")).equals(points)


def test_a_definitive_screening_design_separates_main_effects_from_curvature(load):
    study = load(
        """
        [sweep]
        design = "definitive-screening"
        mutation_rate = [0, 0.02]
        hidden = [10, 20, 30]
        danger_share = [0.4, 0.2]
        """
    )
    coded = (table(study) - table(study).median()) / (table(study).max() - table(study).median())
    assert len(coded) == 13
    assert (coded.T @ coded).to_numpy() == pytest.approx(10 * np.eye(3))
    assert (coded.T @ coded**2).to_numpy() == pytest.approx(np.zeros((3, 3)))


@pytest.mark.parametrize(
    ("key", "high"),
    [("mixes.m.climb", 0.9), ("mixes.m.climb", 1), ("tasks.east.w", 0.5), ("tasks.east.w", 1.0)],
)
def test_a_range_that_starts_at_a_whole_number_is_spread(load, key, high):
    sweep = f"{OWN}[sweep]\n{key} = [0, {high}]\n"
    points = table(load(sweep + "design = 'latin-hypercube'\npoints = 10"))[key]
    assert sorted(points / high * 10 // 1) == list(range(10))
    levels = table(load(sweep + "hidden = [1, 3]\ndesign = 'definitive-screening'"))[key]
    assert set(levels) == {0, high / 2, high}


def test_a_range_with_two_whole_ends_is_whole(load):
    study = load(f"{OWN}[sweep]\ntasks.east.w = [1, 4]\ndesign = 'latin-hypercube'\npoints = 4")
    assert sorted(repr(c.world.tasks["east"].settings["w"]) for c in study.conditions) == list(
        "1234"
    )


def test_a_narrow_range_keeps_its_points_apart(load):
    sweep = "[sweep]\nmutation_rate = [0.9999991, 0.9999999]\ndesign = 'latin-hypercube'\n"
    points = table(load(sweep + "points = 8"))["ga.mutation_rate"]
    assert sorted((points - 0.9999991) * 1e7 // 1) == list(range(8))


def test_a_whole_number_among_floats_is_a_float_with_the_same_name(load):
    study = load(f"{OWN}[sweep]\ntasks.east.w = [1, 1.5]")
    found = {c.name: repr(c.world.tasks["east"].settings["w"]) for c in study.conditions}
    assert found == {"w=1": "1.0", "w=1.5": "1.5"}


def test_code_and_its_settings_can_be_swept_together(load):
    study = load(f"{OWN}[sweep]\ntasks.east = ['t.py:east', 't.py:west']\n'tasks.east.w' = [1, 2]")
    found = [
        (c.world.tasks["east"].code, c.world.tasks["east"].settings["w"]) for c in study.conditions
    ]
    assert found == [("t.py:east", 1), ("t.py:east", 2), ("t.py:west", 1), ("t.py:west", 2)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sweep.populaton = [4]", "Did you mean 'population'?"),
        ("sweep.mutation_rate = [0.1, 1.5]", "sweep: ga.mutation_rate is 1.5"),
        ("sweep.mutation_rate = 0.1", "should be a list of values, such as [0.1]"),
        ("sweep.mutation_rate = [1, 1.0]", "lists a value twice"),
        (OWN + "sweep.tasks.east.w = [1, 1.0]", "lists a value twice"),
        (OWN + "sweep.tasks.east.w = [1, true]", "lists a value twice"),
        (
            OWN + "sweep = {tasks.east.w = [0, 1], design = 'definitive-screening'}",
            "write [0.0, 1.0] or [false, true]",
        ),
        (OWN + "sweep = {tasks.east.w = [0, inf], design = 'definitive-screening'}", "not finite"),
        ("sweep.seed = [1, 2, 3]", "set replicates at the top"),
        ("sweep.stages = [['clmb']]", "there is no task 'clmb'"),
        ("sweep = {hidden = [1], points = 9}", "the design 'grid' takes no points"),
        ("sweep = {hidden = [1, 9], design = 'latin-hypercube'}", "needs a size"),
        ("sweep = {hidden = [1, 2, 3, 4], design = 'definitive-screening'}", "has 4 values"),
        ("sweep = {hidden = [0, 9], log = ['hidden'], design = 'definitive-screening'}", "above 0"),
        ("[[sweep]]\nhidden = [1]", "one table"),
        ("[sweep]", "it has no settings"),
        ("sweep.hidden = [1]\nconditions = [{name = 'a', network.hidden = 2}]", "sets it too"),
        (
            "world = 'foraging'\nsweep = {robots = [9], population = [20, 5]}",
            "conditions['population=5 robots=9']: it has 9 robots",
        ),
        (
            f"[sweep]\nhidden = {[*range(400)]}\nrows = {[*range(3, 400)]}",
            "158,800 points, past the limit",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_sweep_is_refused(load, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        load(text)


@pytest.mark.slow
def test_nine_settings_and_three_seeds_trace_the_generation_once(load, tmp_path, monkeypatch):
    text = f"replicates = 3\ngenerations = 4\nnetwork.hidden = 1\nga.population = 7\n{NINE}"
    study = load(text)
    chex.clear_trace_counter()
    monkeypatch.setattr(stage, "step", chex.assert_max_traces(stage.step, n=1))
    Here().run_study(study, tmp_path / "out")
    assert len(pd.read_csv(tmp_path / "out/runs.csv")) == 27

    assert [batch.width for batch in batches_of(study, Device("gpu", "", 2**36))] == [27]
    assert [batch.width for batch in batches_of(study, Device("gpu", "", 2**36), 2)] == [14, 14]
    small = Device(
        "gpu", "", 5 * 20 * batches_of(study, Here().device)[0].bytes
    )  # a fifth holds 20
    assert {batch.width for batch in batches_of(study, small)} == {14}

    wider = load(text.replace("[0, ", "[0, 0.25, "))
    assert Here().run_study(wider, tmp_path / "out").counts["runs"] == 9


def test_a_scenario_is_read_and_stored_once_for_all_conditions(load, tmp_path):
    study = load(f"arena.scenario = {str(CASES / 'both/scenario.json')!r}\n{NINE}")
    assert len({id(condition.world.arena.scenario) for condition in study.conditions}) == 1
    with pytest.raises(KeyboardInterrupt):
        Here(stopping_after(0)).run_study(study, tmp_path / "out")
    assert (tmp_path / "out/manifest.json").read_text().count('"starts"') == 2  # its layouts
    attachments = read(tmp_path / "out/manifest.json")["attachments"]
    assert list(attachments.values()) == [read(CASES / "both/scenario.json")]


@pytest.mark.parametrize("preset", EVERY_PRESET)
def test_init_writes_the_preset_and_every_default(mtevo, tmp_path, preset):
    assert mtevo("init", preset).returncode == 0
    path = tmp_path / f"{preset}.toml"
    assert load_study(path) == load_study(preset)
    assert bool(paper_of(load_study(path))) == (PRESETS[preset].parent.name in PAPERS)

    text = path.read_text().partition("# A sweep runs")[0]
    path.write_text(re.sub(r"^# (?=\[|\w+ = )", "", text, flags=re.MULTILINE))
    study = load_study(path)
    assert study == load_study(preset)
    tables = [table for name, table in study.defaults.items() if name != "network"]
    keys = [key for table in tables for key, value in table if value is not None]
    assert all(re.search(rf"\n# .+\n{key} = ", path.read_text()) for key in keys)
    assert "exists" in mtevo("init", preset).stderr


@pytest.mark.slow
def test_a_dry_run_counts_and_makes_nothing(mtevo, tmp_path, monkeypatch):
    def dry_run(preset):
        monkeypatch.setattr("mtevo_jax.runner.forecast.MAX_TIMED", 1)
        return mtevo("run", preset, "--dry-run", "--generations", 2).stdout

    (tmp_path / "s.toml").write_text(f"replicates = 3\n{NINE}hidden = [5, 6]")
    lines = mtevo("run", "s.toml", "--dry-run", "--workers", 2, "--device", "cpu").stdout
    assert re.search(r"Runs: +54, of 18 conditions\n.*\nCompilations: +2\n", lines)
    assert re.search(r"Memory: +about 1\.\d GB\nTime: +about 0:0", lines)
    assert "2,200, of 110 conditions; 1,200" in dry_run("social-learning")
    assert "until" not in lines
    assert "less if runs reach their `until`" in dry_run("deceptive-maze")
    assert not (tmp_path / "results").exists()


def test_a_run_too_large_for_the_device_is_refused_at_once(mtevo, tmp_path, monkeypatch):
    monkeypatch.setattr("mtevo_jax.runner.devices.usable_memory", lambda: 2**30)
    (tmp_path / "s.toml").write_text(
        "stages = 'both'\nga.population = 20000\nnetwork = {kind = 'dense', layers = [200]}"
    )
    done = mtevo("run", "s.toml")
    assert (done.returncode, "one run of s needs about" in done.stderr) == (2, True)
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("design", ["latin-hypercube", "definitive-screening"])
def test_a_range_of_integers_is_refused_for_a_setting_that_is_declared_a_float(design):
    world = f"{ROOT / 'examples/light.py'}:LightSeeker"
    options = {"design": design} | ({"points": 4} if design == "latin-hypercube" else {})

    def values(key, ends):
        study = load_study({"world": world, "sweep": options | {f"world.{key}": ends}})
        return {condition.world.world.settings[key] for condition in study.conditions}

    with pytest.raises(
        InputError, match=r"world\.distance is a float, but its range is of integers"
    ):
        values("distance", [1, 4])
    assert any(value % 1 for value in values("distance", [1.0, 4]))
    assert {type(value) for value in values("steps", [10, 40])} == {int}
    with pytest.raises(InputError, match=r"write world\.distance"):
        load_study({"world": world, "sweep": {"distance": [1.0, 2.0]}})


def test_a_dict_may_have_dotted_keys_as_a_file_may():
    world = f"{ROOT / 'examples/light.py'}:LightSeeker"
    conditions = [{"name": "a", "world.distance": 3.0, "ga.mutation_rate": 0.5}]
    study = load_study({"world": world, "ga.population": 8, "conditions": conditions})
    (condition,) = study.conditions
    assert (condition.evolver.ga.population, condition.evolver.ga.mutation_rate) == (8, 0.5)
    assert condition.world.world.settings == {"distance": 3.0}
