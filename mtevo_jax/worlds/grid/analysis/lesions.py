"""What each hidden neuron is worth to each task: remove it, and see what is lost."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mtevo_jax.core.pytree import program
from mtevo_jax.core.seeds import named_generator
from mtevo_jax.networks.threshold.network import WORD_BITS, ThresholdNetworks
from mtevo_jax.worlds.grid.analysis.landscape import BATCH, score_batches
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.problem import problem_for, to_genomes
from mtevo_jax.worlds.grid.scenario import Scenario


@dataclass(frozen=True)
class Lesions:
    """What `lesion` gives: three arrays, with an entry for each removal.

    Attributes:
        neuron: The hidden neuron that was removed, numbered from 0.
        climb_loss: The `climb` part of the task `both` before the removal, minus that after it.
        avoid_loss: The same for the `avoid` part.
    """

    neuron: Int[np.ndarray, " removals"]
    climb_loss: Float[np.ndarray, " removals"]
    avoid_loss: Float[np.ndarray, " removals"]


def lesion(
    network: Network, scenario: Scenario, removed_before: int = 0, draws: int = 10, seed: int = 0
) -> Lesions:
    """Measure what each hidden neuron is worth to each task, by removing it.

    Each is removed in turn, with all its links, and the network is scored on the task `both`.

    Args:
        network: The network to analyse.
        scenario: The scenario on which it is scored.
        removed_before: How many hidden neurons are first removed at random. Each of the others is
            then removed in turn from what is left.
        draws: How many times that random removal is drawn. It plays no part if `removed_before` is
            0.
        seed: The seed of those draws.

    Returns:
        The `Lesions`, one draw after another.

    Raises:
        ValueError: `removed_before` is negative, or leaves no hidden neuron.
    """
    if not 0 <= removed_before < (hidden := network.hidden):
        raise ValueError(f"{hidden} hidden neurons leave none to remove after {removed_before}")
    rng = named_generator(seed, "lesions", removed_before)
    draws = draws if removed_before else 1
    order = np.argsort(rng.random((draws, hidden)), axis=1)
    remaining = np.sort(order[:, removed_before:], axis=1)

    # For each draw, the network before the removals in turn, and then after each.
    removed = np.zeros((draws, 1 + remaining.shape[1], len(network.thresholds)), bool)
    np.put_along_axis(removed, order[:, None, :removed_before], True, axis=2)
    np.put_along_axis(removed[:, 1:], remaining[:, :, None], True, axis=2)

    cases = removed.reshape(-1, removed.shape[-1])
    batches = np.pad(cases, [(0, -len(cases) % BATCH), (0, 0)]).reshape(-1, BATCH, cases.shape[1])
    genome, problem = to_genomes(network), problem_for(network, scenario, "both")
    scores = score_batches(problem, (_without(genome, batch) for batch in batches))

    def losses(part: str) -> np.ndarray:
        by_draw = scores[part][: len(cases)].reshape(draws, -1).astype(float)
        return (by_draw[:, :1] - by_draw[:, 1:]).ravel()

    return Lesions(remaining.ravel(), losses("climb"), losses("avoid"))


@program
def _without(genome: ThresholdNetworks, removed: Bool[Array, "cases neurons"]) -> ThresholdNetworks:
    """Copies of one network, each with the links to and from some neurons deleted."""
    words = genome.linked.shape[1]
    sources = jnp.pad(removed, [(0, 0), (genome.inputs, words * WORD_BITS - genome.sources)])
    bits = sources.reshape(-1, words, WORD_BITS) << jnp.arange(WORD_BITS, dtype=jnp.uint32)
    kept = jnp.where(removed[:, None], 0, ~bits.sum(axis=2, keepdims=True, dtype=jnp.uint32))
    linked, negative = genome.linked & kept, genome.negative & kept
    thresholds = jnp.broadcast_to(genome.thresholds, removed.shape)
    return ThresholdNetworks(linked, negative, thresholds, genome.inputs)
