"""All that the runner needs to know about one run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from mtevo_jax.core.population import Population
from mtevo_jax.core.protocols import Evolver
from mtevo_jax.engine.curriculum import Stage
from mtevo_jax.results.run import Outcome


@dataclass(frozen=True)
class RunPlan:
    evolver: Evolver
    stages: list[Stage]
    # Given each stage's champion, and the history's columns.
    conclude: Callable[[list[Population], dict[str, np.ndarray]], Outcome]
    # By stage: an evolver that starts a new population there, instead of taking the last one's.
    restarts: Mapping[int, Evolver] = field(default_factory=dict)
