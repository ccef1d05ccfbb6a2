"""Compile a whole program with the options that suit it."""

from collections.abc import Callable
from typing import Any

import jax

# XLA stops at 256-bit vectors unless asked. Processors without wider ones ignore this.
COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}


def program(function: Callable[..., Any]) -> Any:
    """`jax.jit` for the outermost function; JAX takes compiler options nowhere else."""
    return jax.jit(function, compiler_options=COMPILER_OPTIONS)
