"""A user's function that fails, exits, returns nothing or points nowhere gets one sentence."""

import jax
import jax.numpy as jnp
import pytest

import mtevo_jax as mt
from examples.own_problem import Rastrigin
from mtevo_jax.api.loading import load_study
from mtevo_jax.core.seeds import named_seed
from tests.support.studies import Here

GRID = """generations = 1
replicates = 1
network.hidden = 0
ga.population = 10
arena = { rows = 5, columns = 5, layouts = 1, starts_per_layout = 1 }
"""
TASK = GRID + "stages = 't'\ntasks.t = 'mine.py:f'"
OWN = "world = 'own'\nreplicates = 1\nevolver = 'mine.py:f'\nstages = 't'\ntasks.t = 'mine.py:g'"
PROBLEM = "from examples.own_problem import Rastrigin as g"


@pytest.mark.parametrize(
    ("study", "code", "sentence"),
    [
        (TASK, "def f(path): path['row'].sum()", "f, at line 2, returned nothing"),
        (TASK, "def m(maps, rng): pass\nf = mt.GridTask(len, maps=m)", "m, at line 2, returned no"),
        (
            TASK,
            "def s(maps): pass\nf = mt.GridTask(len, senses=s)",
            "s, at line 2, returned nothing",
        ),
        (TASK, "def f(path):\n    sys.exit(0)", "called exit in f, at line 3"),
        (TASK, "f = 1\nsys.exit(0)", r"mine.py called exit at line 3.*if __name__ == "),
        (TASK, "import argparse\nargparse.ArgumentParser().parse_args(['x'])", "exit at line 3"),
        (TASK, "f = (", r"mine.py failed: SyntaxError.*line 2"),
        (TASK, "import threading\nf = threading.Lock()", "mine.py:f cannot be sent to the workers"),
        (
            GRID + "stages = 'both'\nga.select = 'mine.py:f'",
            "def f(key, scores, count): return count + jnp.arange(count)",
            "f, at line 2, gives the index 19, but there are 10",
        ),
        (
            GRID + "stages = 'both'\nrobots = 2\nmigration = 'mine.py:f'",
            "def f(key, count): return jnp.arange(count)[:, None] + 1",
            "f, at line 2, gives the index 2, but there are 2",
        ),
        (
            GRID + "stages = 'both'\nga.mutate = 'mine.py:f'",
            "def f(key, networks): pass",
            "f, at line 2, returned nothing",
        ),
        (OWN, f"def f(): mt.vector_ga(2)\n{PROBLEM}", "f, at line 2, returned nothing"),
    ],
)
def test_a_fault_is_told_before_a_folder_is_made(tmp_path, study, code, sentence):
    (tmp_path / "mine.py").write_text(f"import sys, jax.numpy as jnp, mtevo_jax as mt\n{code}")
    (tmp_path / "study.toml").write_text(study)
    with pytest.raises(mt.InputError, match=sentence):
        Here().run_study(load_study(tmp_path / "study.toml"), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_fault_in_a_later_replicate_is_told_alike_and_the_runs_before_it_stay(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("mtevo_jax.runner.preflight.MAX_SAMPLED_RUNS", 0)
    second = named_seed(0, "scenario", "t", 1)

    def task(seed):
        return Rastrigin(1 / (seed - second) * 0)

    study = {"world": "own", "replicates": 2, "generations": 1, "stages": "t", "tasks": {"t": task}}
    study["evolver"] = mt.vector_ga(2, population=4)
    with pytest.raises(mt.InputError, match=r"replicate 1 of .* in task, at line \d+ of \S+: Zero"):
        Here().run_study(load_study(study), tmp_path)
    assert len(mt.load_results(tmp_path).runs) == 1


@pytest.mark.newest
@pytest.mark.parametrize("role", ["select", "survive"])
def test_evolve_refuses_an_index_that_is_rarely_one_too_high_even_under_jit(role):
    def picking(lowest, beyond):
        def pick(key, scores, count):
            return jax.random.randint(key, (count,), lowest, len(scores.fitness) + beyond)

        ga = mt.vector_ga(2, population=50, **{role: pick})
        return jax.eval_shape(lambda key: mt.evolve(key, ga, [mt.Stage(Rastrigin(), 1)]), mt.key(0))

    picking(-1, 0)
    with pytest.raises(mt.InputError, match=r"pick, at line \d+, gives the index (50|100),"):
        picking(0, 1)


def test_a_survivor_of_minus_one_is_the_last_rival_and_not_a_newcomer():
    ga = mt.vector_ga(1, population=2, newcomers=1, survive=lambda k, s, n: -jnp.ones(n, int))
    state = mt.init(mt.key(0), ga)
    state = mt.tell(mt.key(0), ga, state, jnp.array([[1.0], [2], [3]]), jnp.zeros(3))
    assert state.genomes.ravel().tolist() == [2, 3]
