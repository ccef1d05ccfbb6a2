import re

import jax
import pytest

from mtevo_jax.core.draws import named_key
from mtevo_jax.engine.curriculum import evolve
from mtevo_jax.presets.catalogue import PRESETS, load_study


@pytest.mark.parametrize(
    "preset",
    [
        pytest.param(p, marks=[pytest.mark.newest] * (p in ("generalist", "screening")))
        for p in PRESETS
    ],
)
def test_a_batch_of_whole_runs_lowers_for_cuda_with_no_call_to_the_host(preset):
    conditions = load_study(preset).every_condition()
    plan = conditions[0 if preset == "trade-off" else -1].plan(0, 0)  # the least usual
    runs = jax.jit(jax.vmap(evolve, in_axes=(0, None, None)))
    traced = runs.trace(jax.random.split(named_key(0), 3), plan.evolver, plan.stages)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in text
    assert not re.search(r"callback|infeed|outfeed|stablehlo\.(send|recv)", text)
    assert "optimization_barrier" not in text  # its branch would wait for the host
