"""What the engine asks of a problem and of an evolver. Both are pytrees with pure methods."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from jaxtyping import Array, Key

from mtevo_jax.core.population import Genomes, Population, Scores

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


@runtime_checkable
class Evolver(Protocol):
    """What breeds genomes. Write one as a class under `@pytree`, with these pure methods.

    It need not inherit from this class. Its state is any pytree, whose shapes and types stay the
    same from one generation to the next. `check_evolver` says what is wrong with one.

    Seven more methods are optional:

    - `adopt(state, population)` gives the state with that `Population`, in which migrants have
      replaced some of its own. Islands need it.
    - `recall(state)` gives the state with its survivors as its population, for an evolver that
      keeps them apart. It is called before they are scored again.
    - `refresh(state, scores)` is used instead of `rescore` within a stage, under noise. It is for
      an evolver whose `rescore` does more than take the scores.
    - `start_from(state, genomes)` gives a first state whose search starts from those genomes, and
      whose population holds them. An evolver that breeds from its population needs none.
    - `recommend(state)` gives the champion under noise, as a `Population` with no leading axis, in
      place of the population's best. An evolution strategy gives its mean.
    - `describe(state)` gives a dict of named scalars for the history.
    - `archived(state)` gives its archive, as a `Population` with descriptors. A place whose fitness
      is invalid is empty. A study stores each run's last archive.
    """

    def init(self, key: Key[Array, ""]) -> Any:
        """Start a run.

        Args:
            key: A JAX random key.

        Returns:
            A state that holds a first population, not yet scored.
        """

    def population(self, state: Any) -> Population:
        """Read the individuals that a state holds.

        Args:
            state: The evolver's state.

        Returns:
            Their genomes and scores, as a `Population`.
        """

    def rescore(self, state: Any, scores: Scores) -> Any:
        """Replace the population's scores. Every stage begins with this.

        Args:
            state: The evolver's state.
            scores: A new score for each member of its population.

        Returns:
            The state with those scores.
        """

    def ask(self, key: Key[Array, ""], state: Any) -> tuple[Genomes, Any]:
        """Propose the candidates to evaluate next.

        Args:
            key: A JAX random key.
            state: The evolver's state.

        Returns:
            The candidates' genomes, and the state to hand to `tell`.
        """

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


class IndexOperator(NamedTuple):
    """An operator that picks among `size` things. An evolver's `index_operators` lists its own."""

    operator: Callable[..., Array]
    size: int
    pick: Callable[[Key[Array, ""], Scores], Array]  # a pytree that calls it as the evolver does


def index_operators(evolver: Evolver) -> list[IndexOperator]:
    return evolver.index_operators() if hasattr(evolver, "index_operators") else []


def describe(evolver: Evolver, state: Any) -> dict[str, Array]:
    """Scalars for the history, from an evolver that has a `describe` method."""
    return evolver.describe(state) if hasattr(evolver, "describe") else {}


def archived(evolver: Evolver, state: Any) -> Population | None:
    """The archive of an evolver that keeps one."""
    return evolver.archived(state) if hasattr(evolver, "archived") else None


def recommend(evolver: Evolver, state: Any) -> Population | None:
    """The champion under noise, from an evolver that knows better than its population's best."""
    return evolver.recommend(state) if hasattr(evolver, "recommend") else None


def is_retested(evolver: Evolver) -> bool:
    """Whether it is `refresh`ed after `tell`, so that no score that it shows has won a place."""
    return getattr(evolver, "is_retested", False)


def recall(evolver: Evolver, state: T) -> T:
    """The state with its survivors as its population, so that they can be scored again.

    Only an evolver that keeps individuals outside its population has this method.
    """
    return evolver.recall(state) if hasattr(evolver, "recall") else state


def refresh(evolver: Evolver, state: T, scores: Scores) -> T:
    """The state with new scores for its population, from the same task.

    Only an evolver whose `rescore` also starts its search anew has this method.
    """
    return getattr(evolver, "refresh", evolver.rescore)(state, scores)


def make_room(evolver: Evolver, tree: T) -> tuple[T, int]:
    """Grow the evolver's arrays in `tree` if they are full.

    Also gives the number of generations that are then sure to fit. Only an evolver whose genomes
    grow has this method.
    """
    return evolver.make_room(tree) if hasattr(evolver, "make_room") else (tree, sys.maxsize)
