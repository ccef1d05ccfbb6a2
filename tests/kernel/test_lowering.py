"""With no card: what every preset would give one, and that NVIDIA's assembler takes it."""

import re
import sys
from functools import cache
from itertools import islice

import pytest

from bench.lowering import assemble, generations, kernels_in
from mtevo_jax.api.loading import load_study
from tests.support.studies import EVERY_PRESET

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("lowering")]

ON_THE_NEWEST = ("curriculum", "screening", "illumination")  # one of each world
PRESETS = [
    pytest.param(name, marks=[*one.marks, *([pytest.mark.newest] if name in ON_THE_NEWEST else [])])
    for one in EVERY_PRESET
    for name in one.values
]

assembled = cache(assemble)


@pytest.mark.skipif(sys.platform == "darwin", reason="NVIDIA has no ptxas for macOS")
@pytest.mark.parametrize("preset", PRESETS)
def test_a_rollout_is_one_kernel_that_ptxas_assembles(preset, caplog):
    # Outside the grid, programs differ mostly in their sizes, and NEAT's is slow to assemble.
    most = None if load_study(preset).world == "grid" else 1
    for name, rollout, generation in islice(generations(preset), most):
        # A kernel that only divides has no loop.
        (walks,) = (ptx for ptx in kernels_in(rollout) if len(ptx) > 5000)
        assert "stablehlo.while" not in rollout, name
        assert walks in kernels_in(generation)
        assert not re.search(r"callback|infeed|outfeed|stablehlo\.(send|recv)", generation)
        for ptx in kernels_in(generation):
            assert assembled(ptx).registers <= 255
            # Each of these would round otherwise than a CPU does.
            assert not re.search(r"\.(approx|full)\b|\s(add|sub|mul)(\.ftz)?\.f32", ptx)
            assert not re.search(r"\s(add|sub|mul|div|fma|sqrt)\.rn\.f32", ptx)
        if preset in ("curriculum", "single-tasks", "juxtaposed", "screening"):
            assert "stablehlo.while" not in generation, name  # it would wait for the host
    assert "plain vmap" not in caplog.text
