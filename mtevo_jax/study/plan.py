"""All that the runner needs to know about one run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mtevo_jax.core.population import Genomes, Population
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.engine.curriculum import Stage
from mtevo_jax.results.run import Outcome


@dataclass(frozen=True)
class Ending:
    champions: list[Population]  # of each stage
    history: dict[str, np.ndarray]
    population: Callable[[], Population]  # the last one


class Call(NamedTuple):
    """A pure function and its arguments. Like calls of a batch's runs are made as one."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Conclusion:
    """The calls that score a run's champion, and how their results make its outcome."""

    calls: Mapping[str, Call]
    outcome: Callable[[dict[str, Any]], Outcome]


@dataclass(frozen=True)
class RunPlan:
    evolver: Evolver
    stages: list[Stage]
    conclude: Callable[[Ending], Conclusion]
    # By stage: an evolver that starts a new population there, instead of taking the last one's.
    restarts: Mapping[int, Evolver] = field(default_factory=dict)
    held_out: Sequence[Problem] = ()  # for a preflight, of a user's own that `conclude` scores on
    # From a champion's file and a genome like it, where a user's own code scores champions.
    read_champion: Callable[[str, Genomes], Genomes] | None = None

    @property
    def evolvers(self) -> list[Evolver]:
        """That of each stage."""
        evolvers = [self.evolver]
        for number in range(1, len(self.stages)):
            evolvers.append(self.restarts.get(number, evolvers[-1]))
        return evolvers
