"""NEAT's species: the distance between genomes, who belongs where, and who gets to breed."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, DTypeLike, Float, Float32, Int32, Key

from mtevo_jax.core import arithmetic, draws
from mtevo_jax.core.arithmetic import at_least_32_bits, divide, multiply, multiply_add, ordered_sum
from mtevo_jax.core.population import Scores, merit, non_dominated_ranks, objectives
from mtevo_jax.core.pytree import choose, pytree, take
from mtevo_jax.evolvers.neat.settings import NEATSettings
from mtevo_jax.networks.graph.network import FREE, Graphs, newest_of

# NEAT's settings by name. They are traced data, so that a sweep over them compiles once.
Rates = dict[str, ArrayLike]
# An island has a place for each genome, and as many slots for species.
Fitness = Float[Array, " places"]
Membership = Int32[Array, " places"]  # each genome's species
SlotScores = Float[Array, " slots"]
SlotCounts = Int32[Array, " slots"]
SlotFlags = Bool[Array, " slots"]

ABSENT = jnp.inf


def rates_of(settings: NEATSettings) -> Rates:
    return {
        name: np.bool_(value) if isinstance(value, bool) else np.float32(value)
        for name, value in settings.model_dump(exclude={"population"}).items()
    }


def distances(
    genomes: Graphs, other: Graphs, rates: Rates, innovations: int
) -> Float32[Array, " genomes"]:
    """The compatibility distance `(c1 E + c2 D) / N + c3 W` from each genome to one other.

    Nodes count as genes. N is the larger number of genes, and W is the summed weight difference of
    the matching links over the number of matching genes. `innovations` exceeds every gene's number.
    """
    numbers, others, node_slots = genomes.innovations, other.innovations, genomes.node_slots
    # A table by innovation number aligns the genes in time linear in their count.
    weights = jnp.concatenate([jnp.zeros(node_slots, jnp.float32), other.links.weight])
    table = jnp.full(innovations, ABSENT, jnp.float32).at[others].set(weights, mode="drop")
    theirs = table.at[numbers].get(mode="fill", fill_value=ABSENT, wrap_negative_indices=False)
    matches = theirs != ABSENT
    matching = genomes.inputs + matches.sum(axis=1, dtype=jnp.int32)

    newest, others_newest = newest_of(numbers), newest_of(others)
    excess = ((numbers > others_newest) & (numbers != FREE)).sum(axis=1, dtype=jnp.int32)
    excess += ((others > newest[:, None]) & (others != FREE)).sum(axis=1, dtype=jnp.int32)
    disjoint = genomes.genes + other.genes - 2 * matching - excess
    gaps = jnp.where(matches[:, node_slots:], genomes.links.weight - theirs[:, node_slots:], 0)

    coefficients = [rates[f"{term}_coefficient"] for term in ("excess", "disjoint", "weight")]
    larger = jnp.maximum(genomes.genes, other.genes)
    return _distance(*coefficients, excess, disjoint, larger, _exact_sum(jnp.abs(gaps)), matching)


@arithmetic.exactly
def _distance(*terms: Array) -> Array:
    c1, c2, c3, excess, disjoint, genes, gap, matching = terms
    return (c1 * excess + c2 * disjoint) / genes + c3 * (gap / matching)


def _exact_sum(values: Float32[Array, "genomes links"]) -> Float32[Array, " genomes"]:
    """Sum in fixed point, so that the number of spare slots cannot change the result."""
    whole = jnp.floor(jnp.minimum(values, 2.0**16))
    fraction = jnp.minimum(values - whole, 1) * 2.0**16 + 0.5
    whole, fraction = (x.astype(jnp.int32).sum(axis=1, dtype=jnp.int32) for x in (whole, fraction))
    return whole.astype(jnp.float32) + fraction.astype(jnp.float32) * 2.0**-16


UNPLACED = -1


@pytree
class Achievements:
    best_fitness: Float[Array, "*species"]
    best_score: Float[Array, "*species"]
    stagnant_for: Int32[Array, "*species"]
    holds_best_ever: Bool[Array, "*species"]


@pytree
class Species:
    """One island's species fill the first `count` slots, oldest first."""

    representatives: Graphs  # each one's best member so far
    age: Int32[Array, "*islands slots"]
    achievements: Achievements
    count: Int32[Array, "*islands"]
    threshold: Float32[Array, "*islands"]
    best_ever: Float[Array, "*islands"]

    def keep(self, kept: SlotFlags) -> "Species":
        """Remove the other species, and clear the freed slots."""
        order, count = jnp.argsort(~kept, stable=True), kept.sum(dtype=jnp.int32)
        used = jnp.arange(len(kept)) < count
        members, age = take(self.representatives, order), jnp.where(used, self.age[order], 0)
        achievements = choose(used, take(self.achievements, order), no_achievements(kept.shape))
        return Species(members, age, achievements, count, self.threshold, self.best_ever)


def no_achievements(shape: tuple[int, ...], dtype: DTypeLike = jnp.float32) -> Achievements:
    worst = jnp.full(shape, -jnp.inf, dtype)
    return Achievements(worst, worst, jnp.zeros(shape, jnp.int32), jnp.zeros(shape, bool))


def speciate(
    species: Species, genomes: Graphs, present: Bool[Array, " places"], rates: Rates, numbers: int
) -> tuple[Species, Membership]:
    """Each genome joins the oldest species within the threshold, or else founds one.

    Species left with no member are removed. An empty place belongs to none. `numbers` exceeds every
    gene's innovation number.
    """
    slot = jnp.arange(len(present), dtype=jnp.int32)

    def near(representative: Graphs) -> Array:
        return distances(genomes, representative, rates, numbers) <= species.threshold

    def waiting(membership: Array) -> Array:
        return present & (membership == UNPLACED)

    def join(state: tuple[Array, Array]) -> tuple[Array, Array]:
        number, membership = state
        joins = waiting(membership) & near(take(species.representatives, number))
        return number + 1, jnp.where(joins, number, membership)

    def can_join(state: tuple[Array, Array]) -> Array:
        return (state[0] < species.count) & waiting(state[1]).any()

    unplaced = jnp.full(len(slot), UNPLACED, jnp.int32)
    _, membership = lax.while_loop(can_join, join, (jnp.int32(0), unplaced))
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
    start = living.count, membership
    count, membership = lax.while_loop(lambda state: waiting(state[1]).any(), found, start)
    return replace(living, count=count), membership


def moved_threshold(species: Species, rates: Rates) -> Float32[Array, ""]:
    """A step towards the target number of species, unless that would take it down to 0."""
    step = jnp.sign(species.count - rates["target_species"]) * rates["threshold_step"]
    moved = species.threshold + step
    return jnp.where((step < 0) & (moved < 1e-6), species.threshold, moved).astype(jnp.float32)


# Products such as 0.1 x 30 must not cross a whole number by rounding.
SLACK = 1e-4


def judge(
    species: Species, genomes: Graphs, fitness: Fitness, membership: Membership, rates: Rates
) -> tuple[Species, SlotScores, SlotFlags]:
    """Record this generation's achievements, and give each species' score and whether it lives.

    An invalid fitness counts as 0, or as the lowest fitness if any is negative.
    """
    slot = jnp.arange(len(membership))
    belongs, used = membership == slot[:, None], slot < species.count
    ranked = at_least_32_bits(jnp.where(membership == UNPLACED, -jnp.inf, merit(fitness)))
    scale = arithmetic.headroom(ranked)
    floor = jnp.minimum(jnp.where(jnp.isfinite(ranked), ranked, 0).min(), 0) * scale
    totals = ordered_sum(jnp.where(belongs, jnp.maximum(ranked * scale, floor), 0).T)
    mean = divide(totals, jnp.maximum(belongs.sum(axis=1, dtype=jnp.int32), 1))

    young = species.age < multiply_add(rates["young_age_fraction"], rates["max_stagnation"], -SLACK)
    old = species.age > multiply_add(rates["old_age_fraction"], rates["max_stagnation"], SLACK)
    factor = jnp.where(young, rates["young_boost"], jnp.where(old, rates["old_penalty"], 1))
    score = jnp.where(used, multiply(mean - floor, factor), 0).astype(ranked.dtype)

    own = jnp.where(belongs, ranked, -jnp.inf)
    best, before = own.max(axis=1), species.achievements
    best_member = jnp.argmax(belongs & (own == best[:, None]), axis=1)
    fitter = (best > before.best_fitness) | (before.best_score == -jnp.inf)
    # Stagnation is judged on the unshifted score, which does not depend on other species.
    standing = arithmetic.unscaled(score + floor, scale)
    holds_best = slot == membership[jnp.argmax(ranked)]
    best_score = jnp.where(used, jnp.maximum(standing, before.best_score), -jnp.inf)
    stagnant_for = jnp.where(fitter | (standing > before.best_score), 0, before.stagnant_for + 1)
    holds_record = jnp.where(ranked.max() > species.best_ever, holds_best, before.holds_best_ever)
    best_fitness = jnp.maximum(best, before.best_fitness)
    after = Achievements(best_fitness, best_score, stagnant_for, holds_record)

    members = choose(fitter, take(genomes, best_member), species.representatives)
    record = jnp.maximum(ranked.max(), species.best_ever)
    judged = Species(members, species.age + 1, after, species.count, species.threshold, record)
    protected = holds_best | (holds_record & rates["protect_best_ever"])
    lives = used & (protected | (stagnant_for < rates["max_stagnation"]))
    # Where no species has a score, those with a valid member still come before those with none.
    return judged, jnp.where((lives & (score > 0)).any(), score, jnp.isfinite(best)), lives


def share_out(children: Int32[Array, ""], score: SlotScores, lives: SlotFlags) -> SlotCounts:
    """Share children in proportion to score, or evenly if all are 0, by largest remainder."""
    score = jnp.where(lives, score, 0)
    score = jnp.where(score.max() > 0, divide(score, score.max()), lives)
    exact = multiply(divide(score, ordered_sum(score)), children)
    whole = jnp.floor(exact).astype(jnp.int32)
    remainder = jnp.where(score > 0, exact - whole, -1)
    place = jnp.argsort(jnp.argsort(-remainder, stable=True))
    return whole + (place < children - whole.sum(dtype=jnp.int32))


@pytree
class Parents:
    """A child that is not a cross has the same parent twice. An elite is not mutated."""

    mother: Int32[Array, "*children"]
    father: Int32[Array, "*children"]
    elite: Bool[Array, "*children"]


def choose_parents(
    key: Key[Array, ""], fitness: Fitness, membership: Membership, quotas: SlotCounts, rates: Rates
) -> Parents:
    """Pick each child's parents by tournaments of two among the best of its species.

    `quotas` has each species' number of children.
    """
    place, fitness = jnp.arange(len(fitness), dtype=jnp.int32), merit(fitness)
    last_if_empty = jnp.where(membership == UNPLACED, len(place), membership)
    ranked = jnp.lexsort((-fitness, last_if_empty)).astype(jnp.int32)
    sizes = (membership == place[:, None]).sum(axis=1, dtype=jnp.int32)
    pools = multiply_add(rates["survival_fraction"], sizes, -SLACK)
    pools = jnp.maximum(jnp.ceil(pools), 1).astype(jnp.int32)

    ends = jnp.cumsum(quotas, dtype=jnp.int32)
    species = jnp.minimum((ends <= place[:, None]).sum(axis=1, dtype=jnp.int32), len(place) - 1)
    best = (jnp.cumsum(sizes, dtype=jnp.int32) - sizes)[species]
    random_words = draws.words(key, 5, len(place))
    drawn = ranked[best + draws.below(random_words[:4], pools[species])]
    mother, father = jnp.where(fitness[drawn[2:]] > fitness[drawn[:2]], drawn[2:], drawn[:2])

    elite = (place == (ends - quotas)[species]) & rates["copy_best"]
    mates = ~elite & (draws.unit(random_words[4]) < rates["crossover_rate"])
    mother = jnp.where(elite, ranked[best], mother)
    return Parents(mother, jnp.where(mates, father, mother), elite)


def pareto_standing(scores: Scores) -> Fitness:
    """A fitness that ranks by Pareto front over the part scores, and then by fitness."""
    ranks, fitness = non_dominated_ranks(objectives(scores)), merit(scores.fitness)
    on_one_front = ranks[:, None] == ranks
    is_behind = jnp.where(on_one_front, fitness[:, None] < fitness, ranks[:, None] > ranks)
    return -is_behind.sum(axis=1, dtype=jnp.int32).astype(jnp.float32)
