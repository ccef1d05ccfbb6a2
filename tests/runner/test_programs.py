"""A later command finds its programs without tracing them, and never finds a wrong one."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import mtevo_jax as mt
from mtevo_jax.core import draws
from mtevo_jax.kernel.compiler import without_storing_programs
from mtevo_jax.runner.programs import stored

pytestmark = pytest.mark.newest

SCRIPT = """
import sys
from mtevo_jax.api.loading import load_study
from mtevo_jax.kernel import fusing
from mtevo_jax.runner.training import Training, proceed

keys = {"world": "maze", "arena": {"steps": 9}, "evolver": "novelty", "ga": {"population": 8}}
(condition,) = load_study({"name": "test", "generations": 3} | keys).conditions
training = Training([(condition, 0)], 1, 0)
if sys.argv[1] == "again":
    fusing.Episode = None  # nothing can now be traced
while not training.is_over:
    proceed([training])
print(training.history(0)["mean"].tolist())
"""


@pytest.mark.slow
def test_a_second_process_trains_without_tracing(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    first, again = (
        subprocess.check_output([sys.executable, "-c", SCRIPT, turn]) for turn in ("first", "again")
    )
    assert first == again
    assert first.count(b",") == 3


def words_of(key, function, scores):
    return mt.Scores(function(scores) + draws.below(draws.words(key, len(scores)), 9))


def call(*arguments, name="words_of"):
    """The fitness, and whether the function was traced."""
    traced = []
    found = jax.jit(stored(lambda *given: traced.append(1) or words_of(*given), name))(*arguments)
    np.testing.assert_array_equal(found.fitness, words_of(*arguments).fitness)
    return bool(traced)


def test_a_program_is_found_only_for_the_same_code_shapes_and_settings():
    key, ours, x = mt.key(0), Partial(mt.merit), jnp.arange(4.0)
    assert [call(key, ours, x), call(mt.key(1), ours, -x)] == [True, False]
    with without_storing_programs():
        assert not call(key, ours, x)
    assert call(key, ours, x, name="another")
    assert call(key, Partial(jnp.negative), x)
    assert call(key, ours, x[:3])
    assert call(jax.random.key(0), ours, x)
    with jax.threefry_partitionable(False):
        assert call(jax.random.key(0), ours, x)


def doubled(x):
    return 2 * x


@pytest.mark.parametrize("function", [doubled, jax.jit(doubled), lambda x: 3 * x])
def test_a_users_code_is_always_traced_since_it_may_have_changed(function):
    assert all(call(mt.key(0), Partial(function), jnp.arange(4.0)) for _ in range(2))


def test_results_that_cannot_be_stored_are_still_right():
    def function(key):
        return draws.split(key, 2)

    for _ in range(2):
        assert (jax.jit(stored(function, "keys"))(mt.key(0)) == function(mt.key(0))).all()
