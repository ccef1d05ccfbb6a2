"""With no GPU: what every preset would give one, and that NVIDIA's assembler takes it."""

import re
import sys
from itertools import islice

import pytest

from bench.lowering import assemble, kernels_in, programs, texts
from mtevo_jax.api.loading import load_study
from tests.support.studies import EVERY_PRESET

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("lowering")]

ON_THE_NEWEST = ("curriculum", "screening", "illumination")  # one of each world
PRESETS = [
    pytest.param(name, marks=[*one.marks, *([pytest.mark.newest] if name in ON_THE_NEWEST else [])])
    for one in EVERY_PRESET
    for name in one.values
    if name != "locomotion"  # MuJoCo's worlds are no kernel on a GPU
]

MAX_STACK_BYTES = 4096  # an H100's driver reserves 270,336 stacks, which is then 1.1 GB
lowered = {}  # by program, since the presets share many


def long_kernels(text):
    """Those of robots. One that only divides is short, and a team's has barriers."""
    return [ptx for ptx in kernels_in(text) if len(ptx) > 5000 and "bar." not in ptx]


@pytest.mark.skipif(sys.platform == "darwin", reason="NVIDIA has no ptxas for macOS")
@pytest.mark.parametrize("preset", PRESETS)
def test_a_rollout_is_one_kernel_that_ptxas_assembles(preset, caplog):
    # Outside the grid, programs differ mostly in their sizes, and NEAT's is slow to assemble.
    study = load_study(preset)
    for key, name, *parts in islice(programs(study), None if study.world == "grid" else 1):
        rollout, generation = lowered[key] = lowered.get(key) or texts(*parts)
        (walks,) = long_kernels(rollout)
        assert "stablehlo.while" not in rollout, name
        if preset == "generalist":  # in a group, its fresh layouts' numbers get an axis of runs
            assert len(long_kernels(generation)) == 1
        else:
            assert walks in kernels_in(generation)
        assert not re.search(r"callback|infeed|outfeed|stablehlo\.(send|recv)", generation)
        for ptx in kernels_in(generation):
            assert assemble(ptx).stack_bytes <= MAX_STACK_BYTES
            # Each of these would round otherwise than a CPU does.
            assert not re.search(r"\.(approx|full)\b|\s(add|sub|mul)(\.ftz)?\.f32", ptx)
            assert not re.search(r"\s(add|sub|mul|div|fma|sqrt)\.rn\.f32", ptx)
        assert "stablehlo.while" not in generation, name  # it would wait for the host
    assert "plain vmap" not in caplog.text
