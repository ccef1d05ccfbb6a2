"""Run one network from Python. Unlike `api.networks`, this module imports JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32

from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import program, take
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.control import Driver
from mtevo_jax.networks.ports import Ports


def compiled_step(network: Genomes, ports: Ports, updates: int) -> tuple[Callable[..., Any], Any]:
    """A network's step as a pure function of its senses and memory, and its initial memory."""
    with jax.ensure_compile_time_eval():  # it may be first needed under a caller's `jit`
        driver = jax.jit(Driver.of, static_argnums=(1, 2))(network, ports, updates)
        initial_memory = jax.jit(Driver.at_rest)(driver)
    leaves, structure = jax.tree.flatten(driver)

    def act(own: list[Array], senses: Any, memory: Any) -> tuple[Float32[Array, " actions"], Any]:
        return jax.tree.unflatten(structure, own).act(jnp.asarray(senses, jnp.float32), memory)

    # It is a kernel, as a world's trial is, since XLA would round the scaling differently.
    return partial(jax.jit(fuse(act)), leaves), initial_memory


@program
def scores_of(key: Array, problem: Problem, genome: Genomes) -> Scores:
    """Score one genome, with no leading axis."""
    start_key, trial_key = jax.random.split(key)
    scores, _ = problem.evaluate(trial_key, take(genome, None), problem.init(start_key))
    return take(scores, 0)
