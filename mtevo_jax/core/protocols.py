"""What the engine asks of a problem and of an evolver. Both are pytrees with pure methods."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Key

from mtevo_jax.core.population import Genomes, Population, Scores
from mtevo_jax.core.pytree import count_rows
from mtevo_jax.inputs.errors import InputError

T = TypeVar("T")


@runtime_checkable
class Problem(Protocol):
    """What scores genomes. Write one as a class under `@pytree`, with these pure methods.

    It need not inherit from this class. `check_problem` says what is wrong with one. If its
    scores have descriptors, an attribute `descriptors` may give each one's name and range, as in
    `{"x": (0, 1), "y": (0, 1)}`.
    """

    @property
    def deterministic(self) -> bool:
        """Whether a genome always gets the same score. A plain class attribute will do.

        If it does, a stage's champion is the best genome ever seen. Otherwise it is the last
        generation's best or what the evolver recommends, and survivors are scored again each time.
        """

    def init(self, key: Key[Array, ""]) -> Any:
        """Make the state that one evaluation hands to the next. Every stage begins with this.

        Args:
            key: A JAX random key.

        Returns:
            Any pytree, or None if the problem has no state.
        """

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: Any) -> tuple[Scores, Any]:
        """Score a whole population.

        Args:
            key: A JAX random key, from which every random draw must come.
            genomes: A pytree whose leaves have a row for each individual.
            state: What `init` or the last evaluation gave.

        Returns:
            The genomes' `Scores`, and the next state, with the shapes and types of the last.
        """


class IndexOperator(NamedTuple):
    """An operator that returns indices into `size` items."""

    operator: Callable[..., Array]
    size: int
    pick: Callable[[Key[Array, ""], Scores], Array]  # a pytree that calls it as the evolver does


class Evolver:
    """What breeds genomes. Write one as a subclass under `@pytree`, with pure methods.

    It needs `init`, `population`, `rescore`, `ask` and `tell`. The other methods have defaults. Its
    state is any pytree whose shapes and dtypes stay the same from one generation to the next.
    `check_evolver` says what is wrong with one.

    A class that has those five methods works without inheriting from this one.
    """

    def init(self, key: Key[Array, ""]) -> Any:
        """Start a run.

        Args:
            key: A JAX random key.

        Returns:
            A state that holds a first population, not yet scored.
        """
        raise NotImplementedError

    def population(self, state: Any) -> Population:
        """Read the individuals that a state holds.

        Args:
            state: The evolver's state.

        Returns:
            Their genomes and scores, as a `Population`.
        """
        raise NotImplementedError

    def rescore(self, state: Any, scores: Scores) -> Any:
        """Replace the population's scores. Every stage begins with this.

        Args:
            state: The evolver's state.
            scores: A new score for each member of its population.

        Returns:
            The state with those scores.
        """
        raise NotImplementedError

    def ask(self, key: Key[Array, ""], state: Any) -> tuple[Genomes, Any]:
        """Propose the candidates to evaluate next.

        Args:
            key: A JAX random key.
            state: The evolver's state.

        Returns:
            The candidates' genomes, and the state to hand to `tell`.
        """
        raise NotImplementedError

    def tell(self, key: Key[Array, ""], state: Any, candidates: Population) -> Any:
        """Take in the candidates, with their scores.

        Args:
            key: A JAX random key.
            state: The state that `ask` gave.
            candidates: The genomes that `ask` gave, with their scores, some of which may be
                invalid.

        Returns:
            The next generation's state.
        """
        raise NotImplementedError

    def adopt(self, state: Any, population: Population) -> Any:
        """Replace the population. Islands and the default `start_from` need this method.

        Args:
            state: The evolver's state.
            population: Its population, in which other individuals have replaced some members.

        Returns:
            The state with that population.
        """
        message = f"{self.name} has no method adopt(state, population), so it takes no migrants."
        raise InputError(message)

    def start_from(self, state: Any, genomes: Genomes) -> Any:
        """Start the search from known solutions. By default they are adopted.

        Args:
            state: The state that `init` gave.
            genomes: The solutions, with a row for each.

        Returns:
            A first state, whose population begins with them.
        """
        first = self.population(state)
        return self.adopt(state, Population(leading_with(genomes, first.genomes), first.scores))

    def has_survivors(self, state: Any) -> bool:
        """Say whether individuals compete with scores from an earlier generation.

        If so, they are scored again in each generation of a noisy problem. The default is True,
        which is safe. Return False to save those evaluations.

        Args:
            state: A state that has been scored.

        Returns:
            True or False. It cannot depend on traced values.
        """
        return True

    def keeps_descriptors(self, state: Any) -> bool:
        """Say whether survivors keep their descriptors, as novelty search needs.

        Args:
            state: A state that has been scored.

        Returns:
            True by default.
        """
        return True

    def recall(self, state: Any) -> Any:
        """Make the survivors the population, for an evolver that stores them separately.

        Args:
            state: The evolver's state.

        Returns:
            The state whose population is to be scored again. By default it is unchanged.
        """
        return state

    def refresh(self, state: Any, scores: Scores) -> Any:
        """Replace the survivors' noisy scores within a stage. By default this calls `rescore`.

        Args:
            state: The state that `recall` gave.
            scores: A new score for each member of its population.

        Returns:
            The state with those scores.
        """
        return self.rescore(state, scores)

    def recommend(self, state: Any) -> Population | None:
        """Name the champion of a noisy problem, such as an evolution strategy's mean.

        Args:
            state: The evolver's state.

        Returns:
            A `Population` with no leading axis. The default, None, means the population's best.
        """
        return None

    def describe(self, state: Any) -> dict[str, Array]:
        """Measure the search, for the history.

        Args:
            state: The evolver's state.

        Returns:
            Scalars by name. By default there are none.
        """
        return {}

    def archived(self, state: Any) -> Population | None:
        """Read the archive, which a study stores at the end of each run.

        Args:
            state: The evolver's state.

        Returns:
            A `Population` with descriptors, in which a place with an invalid fitness is empty. The
            default, None, means that there is no archive.
        """
        return None

    def make_room(self, tree: T) -> tuple[T, int]:
        """Enlarge the arrays of genomes that grow, if they are full.

        Args:
            tree: A pytree that holds one state, and any other genomes.

        Returns:
            That pytree, and the number of generations that are sure to fit in it.
        """
        return tree, sys.maxsize

    def index_operators(self) -> list[IndexOperator]:
        """List the operators that return indices, so that their range is checked before a run.

        Returns:
            Those operators. By default there are none.
        """
        return []

    @property
    def name(self) -> str:
        """What error messages call it."""
        return type(self).__name__

    @property
    def has_archive(self) -> bool:
        """Whether it overrides `archived`."""
        return type(self).archived is not Evolver.archived

    @property
    def can_grow(self) -> bool:
        """Whether it overrides `make_room`."""
        return type(self).make_room is not Evolver.make_room

    @property
    def is_retested(self) -> bool:
        """Whether survivors are scored again after `tell`, and not before `ask`."""
        return False


def leading_with(solutions: Genomes, genomes: Genomes) -> Genomes:
    """Replace the first genomes with the solutions."""
    count = check_room(solutions, count_rows(genomes))
    return jax.tree.map(lambda new, old: jnp.asarray(old).at[:count].set(new), solutions, genomes)


def check_room(solutions: Genomes, places: int) -> int:
    """Count the solutions, and refuse more than there are places for."""
    if (count := count_rows(solutions)) > places:
        room = f"a population, or an island of it, has room for {places}"
        raise InputError(f"there are {count} solutions to start from, but {room}.")
    return count
