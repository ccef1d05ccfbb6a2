"""A baseline is worth comparing with only if it does the same work."""

import numpy as np
import pytest

from bench.numpy_world import Robots, W
from tests.support import forage_oracle
from tests.support.samples import constant_forager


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
