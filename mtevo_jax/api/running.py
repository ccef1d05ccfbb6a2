"""Run one network from Python: a step at a time, or on a whole problem."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float32

from mtevo_jax.core.compilation import program
from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import take
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.control import Driver
from mtevo_jax.networks.ports import Ports


class Stepper:
    """A network's step, compiled once. Its state is None at rest, and else holds its memory."""

    def __init__(self, network: Genomes, ports: Ports, updates: int) -> None:
        driver = jax.jit(Driver.of, static_argnums=(1, 2))(network, ports, updates)
        self._arrays, structure = jax.tree.flatten(driver)
        self._rest = jax.jit(lambda driver: (driver.at_rest(),))(driver)

        # As a kernel, like a world's episode, since XLA would round the senses' scaling otherwise.
        @fuse
        def act(arrays: list[Array], senses: Array, state: tuple[Any]) -> tuple[Array, tuple[Any]]:
            actions, memory = jax.tree.unflatten(structure, arrays).act(senses, *state)
            return actions, (memory,)

        self._act = jax.jit(act)

    def __call__(
        self, senses: Float32[np.ndarray, " senses"], state: tuple[Any] | None
    ) -> tuple[Float32[Array, " actions"], tuple[Any]]:
        return self._act(self._arrays, senses, state or self._rest)


def scores_of(genome: Genomes, problem: Problem, seed: int) -> Scores:
    return _scores(named_key(seed), problem, genome)


@program
def _scores(key: Array, problem: Problem, genome: Genomes) -> Scores:
    start_key, trial_key = jax.random.split(key)
    scores, _ = problem.evaluate(trial_key, take(genome, None), problem.init(start_key))
    return take(scores, 0)
