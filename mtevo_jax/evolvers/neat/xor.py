"""Exclusive or: the usual check that a NEAT can grow the structure that a task needs."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32, Key

from mtevo_jax.core.arithmetic import ordered_sum
from mtevo_jax.core.population import Scores
from mtevo_jax.core.pytree import pytree
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.graph.network import Graphs, build_circuit

PATTERNS = [(0, 0), (0, 1), (1, 0), (1, 1)]


@pytree
class Xor:
    """Fitness is `(4 - total error)^2`. `right` counts the outputs on the right side of 0.5."""

    deterministic = True

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Graphs, state: None) -> tuple[Scores, None]:
        answers = jax.vmap(fuse(_answers))(genomes)
        errors = jnp.abs(answers - jnp.array([a ^ b for a, b in PATTERNS], jnp.float32))
        right = (errors < 0.5).sum(axis=1, dtype=jnp.float32)
        return Scores((4 - ordered_sum(errors.T)) ** 2, {"right": right}), None


def _answers(genome: Graphs) -> Float32[Array, "4"]:
    """One update for each pattern, from rest."""
    circuit = build_circuit(genome)

    def answer(pattern: Array) -> Array:
        return circuit.respond(2 * pattern - 1, circuit.at_rest())[0][0]

    return jax.lax.map(answer, jnp.array(PATTERNS, jnp.float32))
