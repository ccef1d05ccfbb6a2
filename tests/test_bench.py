"""A baseline is worth comparing with only if it does the same work."""

import subprocess
import sys

import jax
import numpy as np
import pytest

import mtevo_jax as mt
from bench.dense import dense_fitness
from bench.numpy_world import Robots, W
from bench.worlds import worlds
from tests.support import forage_oracle
from tests.support.kernels import run_fused
from tests.support.samples import ROOT, constant_forager


def test_the_numpy_world_follows_the_rules():
    rng = np.random.default_rng(0)
    robots = Robots(400, rng)
    robots.place *= 1.08
    robots.carried[::3] = 1
    wheels = rng.uniform(-0.2, 0.2, (2, 400)).astype(np.float32)
    before = [
        {"x": at.real, "y": at.imag, "heading": robots.heading[n], "carried": robots.carried[n]}
        | {"pucks": [(p.real, p.imag) for p in robots.targets[:-1, n].tolist()]}
        | {"wheels": wheels[:, n], "values": {}, "score": 0}
        for n, at in enumerate(robots.place.tolist())
    ]
    facing = np.exp(1j * robots.heading)
    senses, delivers = robots.sense(facing), robots.move(facing, wheels)
    expected = np.transpose([forage_oracle.sense(W, robot) for robot in before])
    assert senses == pytest.approx(expected, abs=1e-4)
    after = [forage_oracle.step(W, "deliver", constant_forager(0, 0), robot) for robot in before]
    assert robots.place == pytest.approx([complex(one["x"], one["y"]) for one in after], abs=1e-5)
    assert robots.carried.tolist() == [one["carried"] for one in after]
    assert delivers.tolist() == [bool(one["score"]) for one in after]
    assert senses.any(axis=1).all()
    assert delivers.any()


def test_the_dense_rollout_scores_as_ours_does():
    problem, networks = mt.grid_problem("both"), mt.grid_ga().sample(mt.key(0), 30)
    dense = jax.jit(dense_fitness)(
        problem, networks.weights().astype("float32"), networks.thresholds
    )
    np.testing.assert_array_equal(dense, jax.jit(type(problem).score)(problem, networks).fitness)


@pytest.mark.parametrize("name", worlds(1))
def test_each_world_is_one_kernel_and_most_robots_end_as_under_vmap(name):
    episode, arguments, axes = worlds(32)[name]
    found, expected = (
        run_fused(episode, arguments, axes),
        jax.jit(jax.vmap(episode, axes))(*arguments),
    )
    # Rounding parts some whole episodes.
    assert np.isclose(found, expected, 1e-3, 1e-3).mean() > (0.4 if name == "maze" else 0.8)
    assert np.ptp(found) > 0


@pytest.mark.slow
def test_every_part_of_the_benchmark_can_be_set_up():
    program = "from throughput import PARTS; print([__import__(part).measure for part in PARTS])"
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=ROOT / "bench", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
