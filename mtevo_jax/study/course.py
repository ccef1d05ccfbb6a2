"""What a world gives the runner for one run: its problems, and how its champion is judged.

Problems and populations are JAX's pytrees, which this package passes on without looking inside.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.results.run import Outcome


@dataclass(frozen=True)
class Ending:
    champions: list[Any]  # each stage's, as a `Population` of one network
    history: dict[str, np.ndarray]
    # These two are None where a champion is judged alone, without its run.
    last_population: Callable[[], Any] | None = None
    evaluations: Callable[[], np.ndarray] | None = None  # by the end of each row of the history


class Call(NamedTuple):
    """A pure function and its arguments. Like calls of a batch's runs are made as one."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Conclusion:
    """The calls that score a run's champion, and how their results make its outcome."""

    calls: Mapping[str, Call]
    outcome: Callable[[dict[str, Any]], Outcome]


class Course:
    """One replicate of one condition, as its world sees it. Its problems take networks."""

    problems: list[list[Any]]  # of each stage, one for each of its tasks
    # By each stage that starts with a new population, which the first always does.
    ports: dict[int, Ports]
    descriptors: tuple[Port, ...] = ()  # if they are needed, and have names and ranges
    qd_offset: float = 0.0  # that lifts any fitness above 0
    held_out: Sequence[Any] = ()  # a user's problems that `conclude` scores on
    is_scored_by_a_user: bool = False  # so that a stored champion can show a change of code

    def file_data(self, network: Any, stage: int) -> dict[str, Any]:
        """The keys of the file of one of that stage's networks, with the world's rules."""
        raise NotImplementedError

    def conclude(self, ending: Ending) -> Conclusion:
        """The runner adds the champions' files and any front to the outcome."""
        raise NotImplementedError
