"""Novelty search (Lehman and Stanley, 2011) as a wrapper round any evolver."""

import dataclasses
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int32, Key

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import (
    Genomes,
    Population,
    Scores,
    descriptor_of,
    merit,
    unscored,
    with_part,
)
from mtevo_jax.core.protocols import (
    IndexOperator,
    describe,
    index_operators,
    make_room,
    recall,
    refresh,
)
from mtevo_jax.core.pytree import pytree, static, take
from mtevo_jax.core.sums import valid_mean
from mtevo_jax.engine.noise import survives
from mtevo_jax.engine.seeding import seeded
from mtevo_jax.evolvers.novelty.cargo import Cargo
from mtevo_jax.evolvers.novelty.measure import novelty_among

T = TypeVar("T")
NAME = "novelty search"


@pytree
class NoveltyState:
    evolver: Any
    archive: Population  # a ring, in which the oldest make way
    entered: Int32[Array, "*runs"]  # the next place in that ring
    cargo: Cargo = static()
    has_survivors: bool = static(default=False)


@pytree
class NoveltySearch:
    """An `Evolver` that has another breed for novel behaviour.

    An individual's novelty is the mean distance from its descriptor to the nearest ones among the
    population and the archive. The other evolver takes that for the fitness, while the history, the
    champion and `until` go by the problem's own. Survivors' novelty is measured anew in each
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

    def __post_init__(self) -> None:
        if self.neighbours < 1 or self.archive < 1 or not 0 <= self.additions <= self.archive:
            raise ValueError(
                "neighbours and archive must be 1 or more, and additions from 0 to archive"
            )
        if hasattr(self.evolver, "archived"):
            raise ValueError(f"{NAME} keeps a run's one archive, so its evolver can keep none")

    def init(self, key: Key[Array, ""]) -> NoveltyState:
        """Start the other evolver, with an empty archive.

        Args:
            key: A JAX random key.

        Returns:
            A state that holds a first population, not yet scored.
        """
        return self._unscored(self.evolver.init(key))

    def start_from(self, state: NoveltyState, genomes: Genomes) -> NoveltyState:
        """Start the other evolver from known solutions.

        Args:
            state: The state that `init` gave.
            genomes: The solutions, with a row for each.

        Returns:
            A first state, whose population begins with them.
        """
        return self._unscored(seeded(self.evolver, state.evolver, genomes))

    def population(self, state: NoveltyState) -> Population:
        """Read the other evolver's population.

        Args:
            state: The evolver's state.

        Returns:
            Its genomes, with the scores that the problem gave them.
        """
        held = self.evolver.population(state.evolver)
        if held.scores.descriptor is None:
            return Population(held.genomes, unscored(len(held.scores.fitness), self.dimensions))
        return Population(held.genomes, state.cargo.unpacked(held.scores.descriptor))

    def archived(self, state: NoveltyState) -> Population:
        """Read the archive.

        Args:
            state: The evolver's state.

        Returns:
            Its members, with NaN scores in any empty place. Their part `novelty` is that with which
            they entered.
        """
        return state.archive

    def rescore(self, state: NoveltyState, scores: Scores) -> NoveltyState:
        """Begin a stage, in which the archive starts empty.

        Args:
            state: The evolver's state.
            scores: A new score for each member of its population.

        Returns:
            The state with those scores.
        """
        descriptors, cargo = descriptor_of(scores, NAME), Cargo.of(scores)
        novel = novelty_among(descriptors, descriptors, self.neighbours, includes_them=True)
        members = Population(self.evolver.population(state.evolver).genomes, scores)
        inner = self.evolver.rescore(state.evolver, self._disguised(scores, novel, cargo))
        empty = self._emptied(members)
        begun = NoveltyState(inner, empty, jnp.int32(0), cargo, self._keeps_survivors(inner))
        return self._with_entrants(begun, members, novel)

    def recall(self, state: NoveltyState) -> NoveltyState:
        """Make the other evolver's survivors its population.

        Args:
            state: The evolver's state.

        Returns:
            The state whose population is to be scored again.
        """
        return dataclasses.replace(state, evolver=recall(self.evolver, state.evolver))

    def refresh(self, state: NoveltyState, scores: Scores) -> NoveltyState:
        """Replace the survivors' noisy scores, and keep the archive.

        Args:
            state: The state that `recall` gave.
            scores: A new score for each member of its population.

        Returns:
            The state with those scores.
        """
        (novel,) = self._novelty(state, scores)
        given = self._disguised(scores, novel, state.cargo)
        return dataclasses.replace(state, evolver=refresh(self.evolver, state.evolver, given))

    def has_survivors(self, state: NoveltyState) -> bool:
        """Say whether `evolve` must score the population again under noise.

        Args:
            state: A state that has been scored.

        Returns:
            Whether the other evolver's individuals outlive a generation.
        """
        return state.has_survivors

    def ask(self, key: Key[Array, ""], state: NoveltyState) -> tuple[Genomes, NoveltyState]:
        """Have the other evolver breed.

        Args:
            key: A JAX random key.
            state: The evolver's state.

        Returns:
            The candidates' genomes, and the state to hand to `tell`.
        """
        genomes, inner = self.evolver.ask(key, state.evolver)
        return genomes, dataclasses.replace(state, evolver=inner)

    def tell(
        self, key: Key[Array, ""], state: NoveltyState, candidates: Population
    ) -> NoveltyState:
        """Tell the other evolver the candidates' novelty, and archive the most novel.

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
            novel, anew = self._novelty(state, candidates.scores, survivors)
            given = self._disguised(survivors, anew, state.cargo)
            inner = refresh(self.evolver, state.evolver, given)
        else:
            (novel,) = self._novelty(state, candidates.scores)
        given = self._disguised(candidates.scores, novel, state.cargo)
        inner = self.evolver.tell(key, inner, Population(candidates.genomes, given))
        return self._with_entrants(dataclasses.replace(state, evolver=inner), candidates, novel)

    def describe(self, state: NoveltyState) -> dict[str, Array]:
        """Measure the search, for the history.

        Args:
            state: The evolver's state.

        Returns:
            What the other evolver says of itself, the population's mean `novelty`, and the number
            that are `archived`.
        """
        scores = self.evolver.population(state.evolver).scores
        novel = scores.parts["novelty"] if self.objective else scores.fitness
        count = jnp.isfinite(state.archive.scores.fitness).sum(dtype=jnp.int32)
        own = {"novelty": valid_mean(novel), "archived": count}
        inner = describe(self.evolver, state.evolver)
        if taken := own.keys() & inner.keys():
            raise ValueError(f"{NAME} has a column {min(taken)!r}; rename its evolver's")
        return inner | own

    def index_operators(self) -> list[IndexOperator]:
        """List the other evolver's operators that give indices, so that their range is checked.

        Returns:
            Those operators.
        """
        return index_operators(self.evolver)

    def make_room(self, tree: T) -> tuple[T, int]:
        """Grow the arrays of growing genomes, the archive's among them.

        Args:
            tree: A pytree that holds one state, and any other genomes.

        Returns:
            That pytree, and the number of generations that are sure to fit in it.
        """
        return make_room(self.evolver, tree)

    def _unscored(self, inner: Any) -> NoveltyState:
        genomes = self.evolver.population(inner).genomes
        scores = unscored(len(jax.tree.leaves(genomes)[0]), self.dimensions)
        empty = self._emptied(Population(genomes, scores))
        return NoveltyState(inner, empty, jnp.int32(0), Cargo.of(scores))

    def _emptied(self, like: Population) -> Population:
        rows = take(_marked(like, like.scores.fitness), jnp.zeros(self.archive, jnp.int32))
        unknown = jax.tree.map(lambda score: jnp.full_like(score, jnp.nan), rows.scores)
        return Population(rows.genomes, unknown)

    def _keeps_survivors(self, inner: Any) -> bool:
        key = named_key(0)
        has_descriptors = self.evolver.population(inner).scores.descriptor is not None
        has_survivors = has_descriptors and survives("fitness", key, self.evolver, inner)
        if not has_descriptors or (
            has_survivors and not survives("descriptor", key, self.evolver, inner)
        ):
            raise ValueError(
                f"{NAME} needs the descriptor of each member of the population, which this evolver "
                "does not keep. Use the GA, NEAT, a strategy that keeps only a distribution, or an "
                "evolver that keeps its Scores whole"
            )
        return has_survivors

    def _novelty(self, state: NoveltyState, *groups: Scores) -> list[Float[Array, " members"]]:
        """Of each group's members, among all the groups and the archive."""
        stored = descriptor_of(state.archive.scores, NAME)
        each = [descriptor_of(scores, NAME, stored.shape[1]) for scores in groups]
        members = jnp.concatenate(each)
        crowd = jnp.concatenate([members, stored])
        found = novelty_among(members, crowd, self.neighbours, includes_them=True)
        return jnp.split(found, [len(one) for one in each[:-1]])

    def _disguised(self, scores: Scores, novel: Array, cargo: Cargo) -> Scores:
        """What the other evolver is shown. The true scores travel as its descriptor."""
        if not self.objective:
            return Scores(novel, scores.parts, cargo.packed(scores))
        fitness = jnp.where(jnp.isnan(novel), jnp.nan, scores.fitness)
        return Scores(fitness, {"fitness": fitness, "novelty": novel}, cargo.packed(scores))

    def _with_entrants(
        self, state: NoveltyState, members: Population, novel: Array
    ) -> NoveltyState:
        """Of equally novel members, the first enters."""
        best, chosen = lax.top_k(merit(novel), min(self.additions, len(novel)))
        enters = jnp.isfinite(best)
        places = (state.entered + jnp.arange(len(chosen), dtype=jnp.int32)) % self.archive
        archive = jax.tree.map(
            lambda rows, new: rows.at[jnp.where(enters, places, self.archive)].set(
                new, mode="drop"
            ),
            state.archive,
            take(_marked(members, novel), chosen),
        )
        entered = (state.entered + enters.sum(dtype=jnp.int32)) % self.archive
        return dataclasses.replace(state, archive=archive, entered=entered)


def _marked(members: Population, novel: Array) -> Population:
    """With their novelty as one more part score."""
    scores = with_part(members.scores, "novelty", novel.astype(jnp.float32))
    return Population(members.genomes, scores)
