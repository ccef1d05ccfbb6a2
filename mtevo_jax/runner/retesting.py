"""On a worker: score one champion at each point of a retest."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from mtevo_jax.core.pytree import program
from mtevo_jax.inputs.errors import InputError, blaming
from mtevo_jax.runner.plan import setup_of, summary, try_alone
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.retests import Retest

_try_alone = program(try_alone)


def _tests(retest: Retest, start: Condition, seed: int, replicate: int) -> Iterator[Any]:
    """Each point's setup and tests."""
    for condition in retest.at_each_point(start):
        setup = setup_of(condition, seed, replicate)
        tests = setup.retests()
        if retest.trials and not hasattr(tests[0], "trials"):
            raise InputError(f"a retest in the {start.world.name} world takes no number of trials.")
        if retest.trials:
            tests = [replace(t, trials=replace(t.trials, count=retest.trials)) for t in tests]
        yield setup, tests


def check(retest: Retest, pairs: list[tuple[Condition, Condition]], seed: int) -> None:
    """Refuse a point that champions do not fit. A pair is their condition and its start."""
    for condition, start in pairs:
        with blaming(f"the retest of {condition.name}"):
            own = setup_of(condition, seed, 0)
            robots = getattr(own.network, "robots", None)
            for point, (setup, tests) in enumerate(_tests(retest, start, seed, 0)):
                if any(isinstance(leaf, str) for leaf in jax.tree.leaves(tests)):
                    raise InputError(f"at {retest.labels[point]}, the world needs a number.")
                if own.ports != setup.ports or robots not in (None, setup.team_size):
                    raise InputError(
                        f"at {retest.labels[point]}, the retest changes the senses or actions of "
                        f"{condition.name}, or the size of a team whose robots each have their own "
                        "controller. Choose other conditions with --only."
                    )


def scores(
    retest: Retest, start: Condition, seed: int, replicate: int, champion: Any, versions: object
) -> list[dict[str, float | None]]:
    """`versions` of the user's code are not used, but a stored result goes stale with them."""
    found = []
    with blaming(f"the retest of {start.name}"):
        genome = start.network.read(champion, None)
        for setup, tests in _tests(retest, start, seed, replicate):
            each = [summary(jax.device_get(_try_alone(test, genome)), setup.mean) for test in tests]
            means = {name: float(np.mean([own[name] for own in each])) for name in each[0]}
            found.append({name: v if math.isfinite(v) else None for name, v in means.items()})
    return found
