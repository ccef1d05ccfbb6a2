"""XLA's own GPU compiler takes a training program of each world and evolver.

`make test-gpu-compiler` installs the compiler and runs these.
"""

from importlib.metadata import distributions

import jax
import pytest

import mtevo_jax as mt
from bench.lowering import compile_for_an_h100, programs
from mtevo_jax.api.loading import load_study
from mtevo_jax.kernel import cuda
from tests.kernel.test_lowering import MAX_STACK_BYTES
from tests.support.samples import ROOT
from tests.support.toys import Lever

pytestmark = pytest.mark.skipif(
    not any(distributions(name="jax-cuda13-plugin")), reason="the GPU compiler is not installed"
)
EXAMPLES = ROOT / "examples"
STUDIES = {
    # The unrolled breeding of a small population has the largest stack.
    "foraging, NEAT": {"world": "foraging", "neat": {"population": 20}},
    "grid, the GA": {"stages": ["avoid"]},
    "maze, MAP-Elites": {"world": "maze", "evolver": "map-elites"},
    "maze, novelty search": {"world": "maze", "maze": "hard", "evolver": "novelty"},
    "a user's world, evosax": {
        "world": f"{EXAMPLES}/light.py:LightSeeker",
        "evolver": {"evosax": "Sep_CMA_ES"},
    },
    "gymnax, a user's evolver": {
        "world": "own",
        "tasks": {"lever": mt.Gymnax(Lever(), {}, steps=20)},
        "stages": ["lever"],
        "evolver": f"{EXAMPLES}/own_problem.py:HillClimbers",
        "network": {"kind": "dense"},
        "inputs": 2,
        "outputs": 1,
    },
}


def compiled(keys):
    ((_, _, evolver, problem),) = programs(load_study({"name": "test"} | keys))
    return compile_for_an_h100(evolver, problem)


@pytest.mark.parametrize("name", STUDIES)
def test_a_training_program_compiles_with_its_kernels_and_a_bounded_stack(name, caplog):
    found = compiled(STUDIES[name])
    assert 1 <= found.kernels < found.launches
    assert found.stack_bytes <= MAX_STACK_BYTES
    assert "plain vmap" not in caplog.text


@pytest.mark.parametrize(
    ("keys", "most"),
    [
        ({"stages": ["avoid"], "ga": {"mutation_rate": 0.5}}, 20),
        ({"world": "maze", "evolver": "novelty", "breeder": "neat"}, 80),
    ],
)
def test_a_generation_is_few_launches_and_never_waits_for_the_host(keys, most):
    found = compiled(keys)
    assert found.launches <= most
    assert (found.loops, found.moved_megabytes > 1) == (0, True)


def test_the_compiler_refuses_a_launch_that_it_does_not_know(monkeypatch):
    monkeypatch.setattr(cuda, "CALL", "__gpu$xla.gpu.gone")
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"xla\.gpu\.gone"):
        compiled({"world": "maze", "arena": {"steps": 3}, "ga": {"population": 6}})
