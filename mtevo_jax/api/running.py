"""Run one network from Python. Unlike `api.networks`, this module imports JAX."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import program, take
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.control import Driver
from mtevo_jax.networks.ports import Ports


class Stepper:
    """A network's step as a pure function, which is compiled once."""

    def __init__(self, network: Genomes, ports: Ports, updates: int) -> None:
        with jax.ensure_compile_time_eval():  # it may be first needed under a caller's `jit`
            driver = jax.jit(Driver.of, static_argnums=(1, 2))(network, ports, updates)
            self.initial_memory = jax.jit(Driver.at_rest)(driver)
        self._arrays, structure = jax.tree.flatten(driver)

        # It is a kernel, as a world's trial is, since XLA would round the scaling differently.
        @fuse
        def act(arrays: list[Array], senses: Any, memory: Any) -> tuple[Array, Any]:
            return jax.tree.unflatten(structure, arrays).act(
                jnp.asarray(senses, jnp.float32), memory
            )

        self._act = jax.jit(act)

    def __call__(self, senses: Any, memory: Any) -> tuple[Float32[Array, " actions"], Any]:
        return self._act(self._arrays, senses, memory)


def scores_of(genome: Genomes, problem: Problem, seed: int) -> Scores:
    return _scores(named_key(seed), problem, genome)


@program
def _scores(key: Array, problem: Problem, genome: Genomes) -> Scores:
    start_key, trial_key = jax.random.split(key)
    scores, _ = problem.evaluate(trial_key, take(genome, None), problem.init(start_key))
    return take(scores, 0)
