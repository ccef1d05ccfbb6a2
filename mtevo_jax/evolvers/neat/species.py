"""One island's species: who belongs to which, and what each has achieved."""

import dataclasses

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, DTypeLike, Float, Float32, Int32

from mtevo_jax.core.pytree import choose, pytree, take
from mtevo_jax.evolvers.neat.distance import distances
from mtevo_jax.evolvers.neat.rates import Rates
from mtevo_jax.networks.graph.genomes import Graphs

UNPLACED = -1


@pytree
class Achievements:
    best_fitness: Float[Array, "*species"]
    best_score: Float[Array, "*species"]
    stagnant_for: Int32[Array, "*species"]
    holds_best_ever: Bool[Array, "*species"]


@pytree
class Species:
    """The first `count` slots, oldest first. There is a slot for each member of the island."""

    representatives: Graphs  # each one's best member so far
    age: Int32[Array, "*islands slots"]
    achievements: Achievements
    count: Int32[Array, "*islands"]
    threshold: Float32[Array, "*islands"]
    best_ever: Float[Array, "*islands"]

    def keep(self, kept: Bool[Array, " slots"]) -> "Species":
        """Remove the others, and leave the freed slots blank."""
        order, count = jnp.argsort(~kept, stable=True), kept.sum(dtype=jnp.int32)
        used = jnp.arange(len(kept)) < count
        return dataclasses.replace(
            self,
            representatives=take(self.representatives, order),
            age=jnp.where(used, self.age[order], 0),
            achievements=choose(used, take(self.achievements, order), no_achievements(kept.shape)),
            count=count,
        )


def no_achievements(shape: tuple[int, ...], dtype: DTypeLike = jnp.float32) -> Achievements:
    worst = jnp.full(shape, -jnp.inf, dtype)
    return Achievements(worst, worst, jnp.zeros(shape, jnp.int32), jnp.zeros(shape, bool))


def speciate(
    species: Species,
    genomes: Graphs,
    present: Bool[Array, " places"],
    rates: Rates,
    innovations: int,
) -> tuple[Species, Int32[Array, " places"]]:
    """Each genome joins the oldest species within the threshold, or else founds one.

    Species left with no member are removed. An empty place belongs to none.
    """
    slot = jnp.arange(len(present), dtype=jnp.int32)

    def near(representative: Graphs) -> Array:
        return distances(genomes, representative, rates, innovations) <= species.threshold

    def waiting(membership: Array) -> Array:
        return present & (membership == UNPLACED)

    def join(state: tuple[Array, Array]) -> tuple[Array, Array]:
        number, membership = state
        joins = waiting(membership) & near(take(species.representatives, number))
        return number + 1, jnp.where(joins, number, membership)

    _, membership = lax.while_loop(
        lambda state: (state[0] < species.count) & waiting(state[1]).any(),
        join,
        (jnp.int32(0), jnp.full(len(slot), UNPLACED, jnp.int32)),
    )
    occupied = (membership == slot[:, None]).any(axis=1)
    renumbered = jnp.cumsum(occupied, dtype=jnp.int32) - 1
    membership = jnp.where(membership == UNPLACED, UNPLACED, renumbered[membership])
    living = species.keep(occupied)

    def found(state: tuple[Array, Array]) -> tuple[Array, Array]:
        count, membership = state
        founder = jnp.argmax(waiting(membership))
        joins = waiting(membership) & (near(take(genomes, founder)) | (slot == founder))
        return count + 1, jnp.where(joins, count, membership)

    # A new species gets its representative, its best member, when its achievements are entered.
    count, membership = lax.while_loop(
        lambda state: waiting(state[1]).any(), found, (living.count, membership)
    )
    return dataclasses.replace(living, count=count), membership


def moved_threshold(species: Species, rates: Rates) -> Float32[Array, ""]:
    """A step towards the target number of species, unless that would take it down to 0."""
    step = jnp.sign(species.count - rates.target_species) * rates.threshold_step
    moved = species.threshold + step
    return jnp.where((step < 0) & (moved < 1e-6), species.threshold, moved).astype(jnp.float32)
