"""A cost on a network's links, as in Clune, Mouret and Lipson (2013)."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Int32, Key, ScalarLike

from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import pytree
from mtevo_jax.core.sums import at_least_32_bits, multiply_add
from mtevo_jax.engine.inner_problem import WrapsAProblem
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.graph.genomes import Graphs
from mtevo_jax.networks.threshold.genomes import Networks, count_bits


@pytree
class LinkCost(WrapsAProblem):
    """A `Problem` that counts each network's links against it.

    Its scores gain two parts: `performance`, the inner problem's fitness, and `minus_links`. So
    with no penalty, an evolver that selects on the parts has the links as an objective of their
    own. It takes threshold and graph networks, since the other kinds always have all their links.
    Its `init`, `deterministic` and `descriptors` are the inner problem's.

    Attributes:
        problem: The `Problem` that scores the networks.
        penalty: What each link takes from the fitness.
    """

    problem: Problem
    penalty: ScalarLike = 0.0

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: Any) -> tuple[Scores, Any]:
        """Score networks on the inner problem, and charge them for their links.

        Args:
            key: A JAX random key.
            genomes: A population of threshold or graph networks.
            state: The inner problem's state.

        Returns:
            The `Scores`, and the inner problem's next state.
        """
        scores, state = self.problem.evaluate(key, genomes, state)
        performance = at_least_32_bits(scores.fitness)
        minus_links = (-_count_links(genomes)).astype(performance.dtype)
        own = {"performance": performance, "minus_links": minus_links}
        if taken := own.keys() & scores.parts.keys():
            raise InputError(f"a cost on links adds the part {min(taken)!r}. Rename your own.")
        penalty = jnp.asarray(self.penalty, performance.dtype)
        fitness = multiply_add(penalty, minus_links, performance)
        return Scores(fitness, scores.parts | own, scores.descriptor), state


def _count_links(networks: Genomes) -> Int32[Array, " networks"]:
    if isinstance(networks, Networks):
        return count_bits(networks.linked).sum(axis=-1, dtype=jnp.int32)
    if isinstance(networks, Graphs):
        return networks.links.enabled.sum(axis=-1, dtype=jnp.int32)
    raise InputError(
        f"only threshold and graph networks have links to lose, not a {type(networks).__name__}. "
        "With vectors, put LinkCost inside Decoded."
    )
