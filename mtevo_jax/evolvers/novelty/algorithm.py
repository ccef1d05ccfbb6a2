"""Novelty search (Lehman and Stanley, 2011), as a wrapper around any evolver."""

import math
from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int32, Key, UInt32

from mtevo_jax.core import population
from mtevo_jax.core.arithmetic import at_least_32_bits, valid_mean
from mtevo_jax.core.population import Genomes, Population, Scores, descriptor_of, merit, unscored
from mtevo_jax.core.protocols import Evolver
from mtevo_jax.core.pytree import count_rows, pytree, static, take
from mtevo_jax.engine.wrappers import Wrapper, as_evolver
from mtevo_jax.evolvers.novelty.settings import Novelty
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.study.condition import BuiltEvolver, EvolverContext

MIN_BLOCK = 16

Points = Float[Array, "points dimensions"]
Crowd = Float[Array, "crowd dimensions"]
Distances = Float[Array, " points"]
Box = tuple[Array, Array]  # the lowest and the highest value in each dimension


# The measure of novelty


def novelty(
    descriptors: ArrayLike, others: ArrayLike | None = None, neighbours: int = 15
) -> Distances:
    """Measure how far each descriptor lies from its nearest neighbours.

    It has the same bits on every device. In a few dimensions, most pairs are never compared.

    Args:
        descriptors: A row for each point.
        others: The points among which to seek the neighbours. By default they are the other rows
            of `descriptors`. A row with a NaN or an infinity is no neighbour.
        neighbours: How many to take. If there are fewer, it takes them all.

    Returns:
        Each point's mean Euclidean distance to those. It is 0 for a point with no neighbour, and
        NaN for one with a NaN or an infinity.

    Examples:
        >>> import mtevo_jax as mt
        >>> mt.novelty([[0, 0], [3, 4], [3, 5]], neighbours=1).tolist()
        [5.0, 1.0, 1.0]
    """
    points = at_least_32_bits(jnp.asarray(descriptors))
    crowd = points if others is None else at_least_32_bits(jnp.asarray(others))
    if points.ndim != 2 or crowd.shape[1:] != points.shape[1:] or neighbours < 1:
        given = f"the shapes {points.shape} and {crowd.shape}, and {neighbours}"
        raise ValueError(f"novelty takes rows of one length, and 1 neighbour or more; not {given}")
    return novelty_among(points, crowd, neighbours, includes_them=others is None)


def novelty_among(points: Points, crowd: Crowd, neighbours: int, includes_them: bool) -> Distances:
    """Measure each point's novelty among a crowd.

    With `includes_them`, the points are in the crowd, and none is its own neighbour.
    """
    dtype = jnp.promote_types(points.dtype, crowd.dtype)
    # Halved, which rounds nothing, so that no difference overflows.
    halves, crowd = points.astype(dtype) / 2, crowd.astype(dtype) / 2
    kept, size = neighbours + includes_them, max(math.isqrt(len(crowd)) // 2, MIN_BLOCK)
    spare = -len(crowd) % size if len(crowd) else size
    crowd = jnp.pad(crowd, [(0, spare), (0, 0)], constant_values=jnp.nan)
    crowd = jnp.where(jnp.isfinite(crowd).all(axis=1, keepdims=True), crowd, jnp.nan)

    # Sorted along a curve, the crowd falls into compact blocks, most of which a search can skip.
    box, bits = _box(crowd), max(len(points), len(crowd)).bit_length()
    places, order = _along_a_curve(halves, box, bits)
    crowds_places, crowds_order = _along_a_curve(crowd, box, bits)
    blocks = crowd[crowds_order].reshape(-1, size, crowd.shape[1])
    valid = (~jnp.isnan(crowd[:, 0])).sum(dtype=jnp.int32)
    each = jax.vmap(fuse(_mean_distance), (0, None, None, None, 0, None, None))
    boxed = blocks, jax.vmap(_box)(blocks)
    found = each(halves[order], valid, kept, includes_them, places, crowds_places, boxed)
    found = 2 * jnp.zeros_like(found).at[order].set(found)
    return jnp.where(jnp.isfinite(points).all(axis=1), found, jnp.nan)


def _box(points: Points) -> Box:
    """The bounding box of the valid points."""
    is_valid = ~jnp.isnan(points)
    low = jnp.where(is_valid, points, jnp.inf).min(axis=0)
    return low, jnp.where(is_valid, points, -jnp.inf).max(axis=0)


def _along_a_curve(
    points: Points, box: Box, index_bits: int
) -> tuple[UInt32[Array, " points"], Int32[Array, " points"]]:
    """Sort points along Morton's curve, NaN last. Returns their places and indices.

    Each index is the low bits of its place, since one array sorts much faster than a pair.
    """
    bits, (low, high) = max(31 - index_bits, 0), box
    dimensions = max(min(points.shape[1], bits), 1)
    levels = bits // dimensions
    shares = jnp.nan_to_num((points - low) / (high - low))[:, :dimensions]
    steps = jnp.clip(shares * 2**levels, 0, 2**levels - 1).astype(jnp.uint32)
    is_invalid = jnp.isnan(points[:, 0]).astype(jnp.uint32)
    places = jnp.arange(len(points), dtype=jnp.uint32) | is_invalid << 31
    for bit in range(levels * dimensions):
        places |= (steps[:, bit % dimensions] >> bit // dimensions & 1) << index_bits + bit
    places = jnp.sort(places)
    return places, (places & 2**index_bits - 1).astype(jnp.int32)


def _mean_distance(point: Array, valid: Array, kept: int, includes_it: bool, *crowd: Any) -> Array:
    """Search once, and again at another scale if the squares overflowed or vanished."""
    count, bits = jnp.minimum(valid, kept), jnp.finfo(point.dtype).maxexp

    def search(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        scale = state[1]
        nearest = _nearest(point, scale, valid, kept, *crowd)
        nearest = jnp.where(jnp.arange(kept) < count, nearest, 0)
        mean = jnp.sqrt(nearest).sum() / jnp.maximum(count - includes_it, 1).astype(point.dtype)
        other = jnp.where(mean < jnp.inf, 2.0 ** (bits * 5 // 8), 2.0 ** -(bits // 2 + 6))
        is_reliable = (scale != 1) | ((mean > 2.0 ** -(bits // 4)) & (mean < jnp.inf))
        return is_reliable, other.astype(point.dtype), mean / scale

    unit = jnp.ones((), point.dtype)
    return lax.while_loop(lambda state: ~state[0], search, (jnp.array(False), unit, unit))[2]


def _nearest(
    point: Array, scale: Array, valid: Array, kept: int, place: Array, places: Array, blocks: Any
) -> Float[Array, " kept"]:
    """The squares of the distances times `scale`, in ascending order."""

    def squared_distance(other: Array) -> Array:
        return jnp.square((point - other) * scale).sum()

    # Any `kept` members of the crowd bound the distance to the last neighbour.
    crowd = blocks[0].reshape(-1, len(point))
    middle = jnp.searchsorted(places, place, method="scan").astype(jnp.int32)
    first = jnp.maximum(jnp.minimum(middle - kept // 2, valid - kept), 0)

    def widen(number: Array, bound: Array) -> Array:
        member = crowd[jnp.minimum(first + number, len(crowd) - 1)]
        return jnp.maximum(bound, squared_distance(member))

    bound = lax.fori_loop(0, kept, widen, jnp.zeros((), point.dtype))
    bound = jnp.where(valid < kept, jnp.inf, bound)

    def enter(nearest: Array, other: Array) -> tuple[Array, None]:
        """Insert into the sorted list. Unlike `minimum`, a comparison does not propagate NaN."""
        squared = squared_distance(other)
        before = jnp.concatenate([jnp.zeros(1, nearest.dtype), nearest[:-1]])
        pushed = jnp.where(before > squared, before, squared)
        return jnp.where(pushed < nearest, pushed, nearest), None

    def visit(nearest: Array, block: tuple[Array, Box]) -> tuple[Array, None]:
        members, (low, high) = block
        least = squared_distance(jnp.clip(point, low, high))
        matters = (least <= bound) & (least < nearest[-1])
        nearer = lax.cond(matters, lambda: lax.scan(enter, nearest, members)[0], lambda: nearest)
        return nearer, None

    return lax.scan(visit, jnp.full(kept, jnp.inf, point.dtype), blocks)[0]


# The search


@pytree
class PackedScores:
    """Packs true scores into columns, which the inner evolver carries as its descriptor."""

    parts: tuple[str, ...] = static()
    types: tuple[str, ...] = static()  # of the fitness, each part, and the descriptor

    @classmethod
    def of(cls, scores: Scores) -> Self:
        types = tuple(leaf.dtype.name for leaf in jax.tree.leaves(scores))
        return cls(tuple(sorted(scores.parts)), types)

    def packed(self, scores: Scores) -> Float[Array, "individuals columns"]:
        return jnp.column_stack(jax.tree.leaves(scores))

    def unpacked(self, columns: Float[Array, "individuals columns"]) -> Scores:
        count = 1 + len(self.parts)
        arrays = zip([*columns.T[:count], columns[:, count:]], self.types, strict=True)
        fitness, *parts, descriptor = (array.astype(dtype) for array, dtype in arrays)
        return Scores(fitness, dict(zip(self.parts, parts, strict=True)), descriptor)


NAME = "novelty search"


@pytree
class State:
    evolver: Any
    archive: Population  # a ring buffer
    entered: Int32[Array, "*runs"]  # the next place in that ring
    packing: PackedScores
    has_survivors: bool = static(default=False)


@pytree
class NoveltySearch(Wrapper):
    """An `Evolver` that wraps another, and rewards novel behaviour.

    An individual's novelty is the mean distance from its descriptor to the nearest ones among the
    population and the archive. The inner evolver takes that for the fitness, while the history, the
    champion and `until` go by the problem's own. Survivors' novelty is measured again in each
    generation.

    Attributes:
        evolver: The `Evolver` that breeds. It must keep its population's `Scores` whole.
        neighbours: The number of nearest descriptors.
        archive: The most individuals that the archive holds. Then the oldest make way.
        additions: How many of each generation's candidates, the most novel, enter the archive.
        objective: If true, the evolver is given the true fitness, and the two part scores `fitness`
            and `novelty`. It should then select on those, as NSGA-II and
            `neat_evolver(objective=True)` do.
        dimensions: The length of a descriptor. Only `init` without a problem needs it.

    Examples:
        >>> import mtevo_jax as mt
        >>> search = mt.NoveltySearch(mt.neat_evolver(10, 2, population=250), archive=250)
    """

    evolver: Any
    neighbours: int = static(default=15)
    archive: int = static(default=1000)
    additions: int = static(default=5)
    objective: bool = static(default=False)
    dimensions: int = static(default=2)

    has_archive = True
    # The inner evolver's versions would see novelty in place of fitness.
    adopt, recommend = Evolver.adopt, Evolver.recommend

    def __post_init__(self) -> None:
        if self.neighbours < 1 or self.archive < 1 or not 0 <= self.additions <= self.archive:
            raise ValueError("neighbours and archive must be 1 or more, and additions 0 to archive")
        object.__setattr__(self, "evolver", as_evolver(self.evolver))
        if self.evolver.has_archive:
            raise ValueError(f"{NAME} keeps a run's one archive, so its evolver can keep none")

    def init(self, key: Key[Array, ""]) -> State:
        """Start the inner evolver, with an empty archive.

        Args:
            key: A JAX random key.

        Returns:
            A state that holds a first population, not yet scored.
        """
        return self._unscored(self.evolver.init(key))

    def start_from(self, state: State, genomes: Genomes) -> State:
        """Start the inner evolver from known solutions.

        Args:
            state: The state that `init` gave.
            genomes: The solutions, with a row for each.

        Returns:
            A first state, whose population begins with them.
        """
        return self._unscored(self.evolver.start_from(state.evolver, genomes))

    def population(self, state: State) -> Population:
        """Read the inner evolver's population.

        Args:
            state: The evolver's state.

        Returns:
            Its genomes, with the scores that the problem gave them.
        """
        held = self.evolver.population(state.evolver)
        if held.scores.descriptor is None:
            return Population(held.genomes, unscored(len(held.scores.fitness), self.dimensions))
        return Population(held.genomes, state.packing.unpacked(held.scores.descriptor))

    def archived(self, state: State) -> Population:
        """Read the archive.

        Args:
            state: The evolver's state.

        Returns:
            Its members, with NaN scores in any empty place. Their part `novelty` is that with which
            they entered.
        """
        return state.archive

    def rescore(self, state: State, scores: Scores) -> State:
        """Begin a stage, in which the archive starts empty.

        Args:
            state: The evolver's state.
            scores: A new score for each member of its population.

        Returns:
            The state with those scores.
        """
        descriptors, packing = descriptor_of(scores, NAME), PackedScores.of(scores)
        novel = novelty_among(descriptors, descriptors, self.neighbours, includes_them=True)
        members = Population(self.evolver.population(state.evolver).genomes, scores)
        inner = self.evolver.rescore(state.evolver, self._inner_scores(scores, novel, packing))
        has_descriptors = self.evolver.population(inner).scores.descriptor is not None
        if not has_descriptors or not self.evolver.keeps_descriptors(inner):
            raise ValueError(
                f"{NAME} needs the descriptor of each member of the population, which this evolver "
                "does not keep. Use the GA, NEAT, a strategy that keeps only a distribution, or an "
                "evolver that keeps its Scores whole"
            )
        empty, has_survivors = self._emptied(members), self.evolver.has_survivors(inner)
        begun = State(inner, empty, jnp.int32(0), packing, has_survivors)
        return self._with_entrants(begun, members, novel)

    def recall(self, state: State) -> State:
        """Make the inner evolver's survivors its population.

        Args:
            state: The evolver's state.

        Returns:
            The state whose population is to be scored again.
        """
        return replace(state, evolver=self.evolver.recall(state.evolver))

    def refresh(self, state: State, scores: Scores) -> State:
        """Replace the survivors' noisy scores, and keep the archive.

        Args:
            state: The state that `recall` gave.
            scores: A new score for each member of its population.

        Returns:
            The state with those scores.
        """
        (novel,) = self._novelty(state, scores)
        given = self._inner_scores(scores, novel, state.packing)
        return replace(state, evolver=self.evolver.refresh(state.evolver, given))

    def has_survivors(self, state: State) -> bool:
        """Say whether `evolve` must score the population again under noise.

        Args:
            state: A state that has been scored.

        Returns:
            Whether the inner evolver's individuals outlive a generation.
        """
        return state.has_survivors

    def ask(self, key: Key[Array, ""], state: State) -> tuple[Genomes, State]:
        """Have the inner evolver breed.

        Args:
            key: A JAX random key.
            state: The evolver's state.

        Returns:
            The candidates' genomes, and the state to hand to `tell`.
        """
        genomes, inner = self.evolver.ask(key, state.evolver)
        return genomes, replace(state, evolver=inner)

    def tell(self, key: Key[Array, ""], state: State, candidates: Population) -> State:
        """Tell the inner evolver the candidates' novelty, and archive the most novel.

        Args:
            key: A JAX random key.
            state: The state that `ask` gave.
            candidates: The genomes that `ask` gave, with their scores and descriptors.

        Returns:
            The next generation's state.
        """
        inner = state.evolver
        if state.has_survivors:
            state = self.recall(state)
            survivors = self.population(state).scores
            novel, updated = self._novelty(state, candidates.scores, survivors)
            given = self._inner_scores(survivors, updated, state.packing)
            inner = self.evolver.refresh(state.evolver, given)
        else:
            (novel,) = self._novelty(state, candidates.scores)
        given = self._inner_scores(candidates.scores, novel, state.packing)
        inner = self.evolver.tell(key, inner, Population(candidates.genomes, given))
        return self._with_entrants(replace(state, evolver=inner), candidates, novel)

    def describe(self, state: State) -> dict[str, Array]:
        """Measure the search, for the history.

        Args:
            state: The evolver's state.

        Returns:
            What the inner evolver says of itself, the population's mean `novelty`, and the number
            that are `archived`.
        """
        scores = self.evolver.population(state.evolver).scores
        novel = scores.parts["novelty"] if self.objective else scores.fitness
        count = jnp.isfinite(state.archive.scores.fitness).sum(dtype=jnp.int32)
        own = {"novelty": valid_mean(novel), "archived": count}
        inner = self.evolver.describe(state.evolver)
        if taken := own.keys() & inner.keys():
            raise ValueError(f"{NAME} has a column {min(taken)!r}; rename its evolver's")
        return inner | own

    def _unscored(self, inner: Any) -> State:
        genomes = self.evolver.population(inner).genomes
        scores = unscored(count_rows(genomes), self.dimensions)
        empty = self._emptied(Population(genomes, scores))
        return State(inner, empty, jnp.int32(0), PackedScores.of(scores))

    def _emptied(self, like: Population) -> Population:
        rows = take(_marked(like, like.scores.fitness), jnp.zeros(self.archive, jnp.int32))
        return Population(rows.genomes, population.invalid_like(rows.scores))

    def _novelty(self, state: State, *groups: Scores) -> list[Float[Array, " members"]]:
        """The novelty of each group's members, among all the groups and the archive."""
        stored = descriptor_of(state.archive.scores, NAME)
        each = [descriptor_of(scores, NAME, stored.shape[1]) for scores in groups]
        members = jnp.concatenate(each)
        crowd = jnp.concatenate([members, stored])
        found = novelty_among(members, crowd, self.neighbours, includes_them=True)
        return jnp.split(found, [len(group) for group in each[:-1]])

    def _inner_scores(self, scores: Scores, novel: Array, packing: PackedScores) -> Scores:
        """The scores that the inner evolver is told. The true ones travel as its descriptor."""
        if not self.objective:
            return Scores(novel, scores.parts, packing.packed(scores))
        fitness = jnp.where(jnp.isnan(novel), jnp.nan, scores.fitness)
        return Scores(fitness, {"fitness": fitness, "novelty": novel}, packing.packed(scores))

    def _with_entrants(self, state: State, members: Population, novel: Array) -> State:
        """Add the most novel members to the archive. On a tie the first enters."""
        best, chosen = lax.top_k(merit(novel), min(self.additions, len(novel)))
        enters = jnp.isfinite(best)
        places = (state.entered + jnp.arange(len(chosen), dtype=jnp.int32)) % self.archive
        places = jnp.where(enters, places, self.archive)  # past the end, where it changes nothing
        old, new = state.archive, take(_marked(members, novel), chosen)
        archive = jax.tree.map(lambda rows, own: rows.at[places].set(own, mode="drop"), old, new)
        entered = (state.entered + enters.sum(dtype=jnp.int32)) % self.archive
        return replace(state, archive=archive, entered=entered)


def _marked(members: Population, novel: Array) -> Population:
    """Add novelty as a part score."""
    scores = population.with_part(members.scores, "novelty", novel.astype(jnp.float32))
    return Population(members.genomes, scores)


def build_novelty(settings: Novelty, context: EvolverContext) -> BuiltEvolver:
    by_fronts = settings.novelty.objective
    inner = settings.breeding.build(replace(context, by_fronts=by_fronts))
    return BuiltEvolver(NoveltySearch(inner.evolver, **dict(settings.novelty)), inner.decode)
