"""Run a worker's jobs under the caller's values of the JAX settings that change results."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, TypeVar

from mtevo_jax.runner.devices import own_device

R = TypeVar("R")

# Each is `jax_NAME` in JAX's configuration, and has the context manager `jax.NAME`.
NAMES = ("enable_x64", "default_matmul_precision", "default_prng_impl", "threefry_partitionable")


def current_settings() -> dict[str, Any]:
    """Empty if none can have been changed, which spares importing JAX."""
    if "jax" not in sys.modules and not any(f"JAX_{name.upper()}" in os.environ for name in NAMES):
        return {}
    import jax

    return {name: jax.config.values[f"jax_{name}"] for name in NAMES}


def run_under(settings: Mapping[str, Any], platform: str, task: Callable[[], R]) -> R:
    own_device(platform)  # before JAX is imported
    import jax

    with ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(getattr(jax, name)(value))
        return task()
