"""All that the runner needs to know about one run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mtevo_jax.core.population import Population
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.engine.curriculum import Stage
from mtevo_jax.results.run import Outcome


@dataclass(frozen=True)
class Ending:
    champions: list[Population]  # of each stage
    history: dict[str, np.ndarray]
    population: Callable[[], Population]  # the last one


@dataclass(frozen=True)
class RunPlan:
    evolver: Evolver
    stages: list[Stage]
    conclude: Callable[[Ending], Outcome]
    # By stage: an evolver that starts a new population there, instead of taking the last one's.
    restarts: Mapping[int, Evolver] = field(default_factory=dict)
    held_out: Sequence[Problem] = ()  # for a rehearsal, of a user's own that `conclude` scores on
