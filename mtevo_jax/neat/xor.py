"""Exclusive or: the usual check that a NEAT can grow the structure that a task needs."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32, Key

from mtevo_jax.core.lanes import lanewise
from mtevo_jax.core.population import Scores
from mtevo_jax.core.pytree import pytree
from mtevo_jax.core.sums import ordered_sum
from mtevo_jax.graph.circuit import build_circuit
from mtevo_jax.graph.genomes import Graphs

PATTERNS = [(0, 0), (0, 1), (1, 0), (1, 1)]


@pytree
class Xor:
    """Fitness is `(4 - total error)^2`. `right` counts the outputs on the right side of 0.5."""

    @property
    def deterministic(self) -> bool:
        return True

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Graphs, state: None) -> tuple[Scores, None]:
        errors = jnp.abs(_answers(genomes) - jnp.array([a ^ b for a, b in PATTERNS], jnp.float32))
        right = (errors < 0.5).sum(axis=1, dtype=jnp.float32)
        return Scores((4 - ordered_sum(errors.T)) ** 2, {"right": right}), None


@lanewise
def _answers(genomes: Graphs) -> Float32[Array, "genomes 4"]:
    """One update for each pattern, from rest."""
    circuit = build_circuit(genomes)

    def answer(pattern: Any) -> Array:
        senses = jnp.broadcast_to(pattern[:, None], (2, len(genomes.node_count)))
        return circuit.outputs(circuit.update(senses, circuit.at_rest()))[0]

    return jax.lax.map(answer, jnp.array(PATTERNS, jnp.float32)).T
