"""A study's settings as the operators and topologies that the engine takes."""

from collections.abc import Callable
from typing import Any

from mtevo_jax.core.pytree import bind
from mtevo_jax.engine.migration import TOPOLOGIES
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError


def operator(code: Code) -> Callable[..., Any]:
    """The user's function, with its settings bound."""
    if not callable(function := code.load()):
        raise InputError(f"{code.code} should be a function, not a {type(function).__name__}.")
    code.check_settings(function)
    return bind(function, code.settings)


def topology(migration: str | Code) -> Callable[..., Any]:
    return operator(migration) if isinstance(migration, Code) else TOPOLOGIES[migration]
