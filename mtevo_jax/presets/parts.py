"""What the runs of any world make of a user's code, and of a final population."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from mtevo_jax.core.formatting import rounded_like, shortest
from mtevo_jax.core.pareto import hypervolume, non_dominated
from mtevo_jax.core.population import Population
from mtevo_jax.core.pytree import bind, take
from mtevo_jax.engine.migration import TOPOLOGIES
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError


def operator(code: Code) -> Callable[..., Any]:
    if not callable(function := code.load()):
        raise InputError(f"{code.code} should be a function, not a {type(function).__name__}.")
    code.check_settings(function)
    return bind(function, code.settings)


def topology(migration: str | Code) -> Callable[..., Any]:
    return operator(migration) if isinstance(migration, Code) else TOPOLOGIES[migration]


def front_of(
    population: Population, reference: dict[str, float], describe: Callable[[Any], Any]
) -> tuple[float, str]:
    """The hypervolume of its front over those parts, and the text of the front's file."""
    points = np.column_stack([population.scores.parts[name] for name in reference])
    valid = np.flatnonzero(np.isfinite(population.scores.fitness))
    members = [
        {
            "scores": dict(zip(reference, map(shortest, points[index]), strict=True)),
            "genome": describe(take(population.genomes, index)),
        }
        for index in valid[non_dominated(points[valid])]
    ]
    volume = hypervolume([list(one["scores"].values()) for one in members], [*reference.values()])
    text = json.dumps({"reference": reference, "members": members}, separators=(",", ":"))
    return rounded_like(volume, points), text + "\n"
