import json
import subprocess
import sys

import jax
import pytest

CONDITION = '\n[[conditions]]\nname = "a"\nstages = ["both"]\n'
FORAGER = 'world = "foraging"\n[[conditions]]\nname = "a"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "[ga]\npopulaton = 50" + CONDITION,
            "unknown key 'ga.populaton'. Did you mean 'population'?",
        ),
        ("populaton = 50" + CONDITION, "The key 'population' belongs under 'ga'."),
        (
            "[arena]\nhidden = 5" + CONDITION,
            "'arena.hidden'. The key 'hidden' belongs under 'network'",
        ),
        (CONDITION + "replicates = 3", "The key 'replicates' belongs at the top"),
        (CONDITION + "hidden = 3", "belongs under 'conditions.network'"),
        ("[ga]\nmutation_rate = 1.5" + CONDITION, "ga.mutation_rate is 1.5, but should be less"),
        (CONDITION + "ga.mutation_rate = nan", "conditions[0].ga.mutation_rate is nan"),
        ("ga.population = 1" + CONDITION, "ga.population is 1"),
        ("ga = 5" + CONDITION, "ga should be a table"),
        ("replicates = true" + CONDITION, "replicates: should be a number, not true"),
        ("generations = -1" + CONDITION, "generations is -1"),
        ("seed = 1\nSeed = 2" + CONDITION, "'seed' is given twice"),
        ("arena.rows = 2" + CONDITION, "arena.rows is 2"),
        ("arena.scenario = 'same'" + CONDITION, "should be 'per-replicate', 'fixed', 'fresh' or"),
        ("arena.scenario = 'absent.json'" + CONDITION, "absent.json: cannot be read"),
        ("arena.scenario = 'flat.json'" + CONDITION, "needs a hill, but heights is flat"),
        ("task_weights = {climb = 0, avoid = 0}" + CONDITION, "both 0"),
        ("ga.population = 9000\narena.layouts = 900" + CONDITION, "episodes, past the limit"),
        ("arena = {rows = 1000, columns = 1000, layouts = 9}" + CONDITION, "cells in all"),
        (CONDITION.replace("both", "clmb"), "there is no task 'clmb'. Did you mean 'climb'?"),
        (CONDITION.replace('["both"]', "[]"), "stages has 0 entries"),
        (CONDITION.replace('"a"', '"a\\u001bb"'), "printable"),
        (CONDITION + "method = 'juxtaposed'", "needs stages = ['climb', 'avoid']"),
        (FORAGER + "robots = 4\nneat.population = 3", "it has 4 robots but only 3 controllers"),
        ("neat.population = 3\nsecond_phase.ranks = [1]\n" + FORAGER, "second_phase cannot be run"),
        (FORAGER + "neat.add_node_rate = 2", "neat.add_node_rate is 2"),
        (FORAGER + "evaluation.trials = 3", "set mode = 'fresh'"),
        (FORAGER + "arena.wall = 1", "puck_farthest is beyond the wall"),
        (FORAGER.replace("foraging", "forage"), "Did you mean 'foraging'?"),
        ("neat.population = 9" + CONDITION, "set world = 'foraging'"),
        (CONDITION * 2, "2 conditions are named 'a'"),
        ("seed = 1", "conditions is missing"),
        ('world = "a.py:A"\nworld.wind = 1\n', "'world.wind = 1' sets a key again"),
        ('world = "a.py:A"\n[world]\nwind = 1\n', 'as in world = { code = "lander.py:Lander"'),
        ("seed =\u00a01" + CONDITION, "near 'seed =\\xa01'"),
        (CONDITION[:-5], "not valid TOML"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_study_exits_2_names_one_cause_and_makes_nothing(mtevo, tmp_path, text, cause):
    flat = {"heights": [[1] * 3] * 3, "layouts": [{"danger": [[0] * 3] * 3, "starts": [[0, 0]]}]}
    (tmp_path / "flat.json").write_text(json.dumps(flat))
    (tmp_path / "bad.toml").write_text(text)
    done = mtevo("run", "bad.toml")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: bad.toml: ")
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["curiculum"], "Did you mean 'curriculum'?"),
        (["absent.toml"], "absent.toml: cannot be read"),
        (["curriculum", "--only", "joint,avoid_first"], "Did you mean 'avoid-first'?"),
        (["curriculum", "--replicates", 0], "replicates is 0"),
        (["curriculum", "--generations", -5], "generations is -5"),
        (["curriculum", "--seed", -1], "seed is -1"),
        (["curriculum", "--workers", 0], "--workers"),
    ],
)
def test_bad_options_exit_2(mtevo, tmp_path, arguments, cause):
    done = mtevo("run", *arguments)
    assert done.returncode == 2
    assert cause in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_asking_for_a_gpu_never_falls_back_to_the_cpu(mtevo, tmp_path):
    done = mtevo("run", "curriculum", "--device", "gpu")
    assert done.returncode == 2
    assert "JAX finds no GPU" in done.stderr
    assert not list(tmp_path.iterdir())


def test_too_many_genes_are_refused_before_anything_is_made(mtevo, tmp_path):
    (tmp_path / "bad.toml").write_text("ga.population = 100000\nnetwork.hidden = 500" + CONDITION)
    done = mtevo("run", "bad.toml")
    assert (done.returncode, "genes, past the limit" in done.stderr) == (2, True)
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], ["jax", "numpy", "pydantic"]),
        (["run", "curriculum", "--seed", "-1"], ["jax", "scipy", "pandas", "matplotlib"]),
    ],
)
def test_help_and_refusals_do_not_wait_for_heavy_imports(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "mtevo_jax", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "typer" in imported
    assert imported.isdisjoint(unwanted)
