"""The evosax strategy that a study's settings name."""

import dataclasses
import inspect
import math
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from evosax import algorithms

from mtevo_jax.core.islands import Islands
from mtevo_jax.engine.archipelago import split_among
from mtevo_jax.engine.one_by_one import OneByOne
from mtevo_jax.engine.user_code import topology
from mtevo_jax.evolvers.evosax.adapter import Evosax
from mtevo_jax.evolvers.evosax.settings import StrategySettings
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import plain_key
from mtevo_jax.inputs.validation import nearest
from mtevo_jax.study.parts import Breeder, Brief


def build_strategy(settings: StrategySettings, brief: Brief) -> Breeder:
    """It searches real vectors, from a mean of 0."""
    common, kind = brief.common, _named(settings.evosax)
    length = brief.network.length(brief.ports)
    options = _plain_options(kind)
    given = settings.parameters
    fixed = tuple((options[key], given.pop(key)) for key in sorted(given) if key in options)

    def of_size(size: int) -> Evosax:
        strategy, defaults = _strategy(kind, size, length, fixed)
        return Evosax(strategy, _params(kind.__name__, defaults, given, list(options)))

    islands = Islands(settings.population * common.islands, common.island_count)
    evolver = split_among(of_size, islands, topology(common.migration))
    return Breeder(OneByOne(evolver), brief.network.decoder(brief.ports))


def _named(name: str) -> type:
    classes = {key: one for key, one in vars(algorithms).items() if hasattr(one, "tell")}
    for key, one in classes.items():
        if plain_key(key) == plain_key(name):
            return one
    hint = nearest(name, [key.lower() for key in classes])
    raise InputError(f"evolver: evosax has no strategy {name!r}. {hint}")


def _plain_options(kind: type) -> dict[str, str]:
    """Its constructor's arguments that a study can give, by their keys in one."""
    return {
        plain_key(name): name
        for name, one in inspect.signature(kind).parameters.items()
        if name not in ("population_size", "solution")
        and (one.default is one.empty or isinstance(one.default, bool | int | float | str))
    }


@cache
def _strategy(kind: type, size: int, length: int, fixed: Any) -> tuple[Any, Any]:
    """One object for each shape, since JAX would compile again for another. Also its defaults."""
    try:
        strategy = kind(size, solution=jnp.zeros(length, jnp.float32), **dict(fixed))
        return strategy, jax.device_get(strategy.default_params)
    except (AssertionError, TypeError, ValueError) as error:
        cause = str(error).rstrip(".") or "it fails one of its own checks"
        raise InputError(
            f"evolver: evosax cannot make {kind.__name__} with a population of {size}: {cause}."
        ) from None


def _params(name: str, defaults: Any, given: dict[str, Any], options: list[str]) -> Any:
    fields = {plain_key(field.name): field.name for field in dataclasses.fields(defaults)}
    changes = {}
    for key, value in given.items():
        if key not in fields:
            hint = nearest(key, ["population", *fields, *options])
            raise InputError(f"evolver: {name} has no parameter {key!r}. {hint}")
        usual = getattr(defaults, fields[key])
        if not np.isscalar(usual) and getattr(usual, "shape", None) != ():
            raise InputError(f"evolver: {key} of {name} is no single number, so it cannot be set.")
        is_switch = np.asarray(usual).dtype == bool
        if isinstance(value, str) or isinstance(value, bool) != is_switch or math.isnan(value):
            wanted = "true or false" if is_switch else "a number"
            raise InputError(f"evolver: {key} of {name} should be {wanted}, not {value!r}.")
        changes[fields[key]] = float(value) if np.asarray(usual).dtype.kind == "f" else value
    return dataclasses.replace(defaults, **changes)
