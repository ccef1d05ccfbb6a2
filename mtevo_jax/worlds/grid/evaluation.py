"""Between network files and packed networks, and the score of one network."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from mtevo_jax.core.compilation import program
from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import take
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.validation import nearest
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.networks.threshold.genomes import Networks, pack
from mtevo_jax.worlds.grid.arena import build_arena
from mtevo_jax.worlds.grid.network import GridRules, Network
from mtevo_jax.worlds.grid.problem import GridProblem
from mtevo_jax.worlds.grid.rules import SENSES, STEPS
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.tasks import make_task


@dataclass(frozen=True)
class Evaluation:
    quality: float
    parts: dict[str, float]
    paths: Int[np.ndarray, "episodes visits 2"]  # row and column, from the start on


def evaluate(
    network: NetworkFile, scenario: Scenario, task: str, rules: GridRules | None = None
) -> Evaluation:
    """Score a network under the rules that it was evolved under. A `Network` holds its own."""
    problem = problem_for(network, scenario, task, rules)
    scores, cells = jax.device_get(_score_and_walk(problem, network.genome()))
    return Evaluation(
        quality=shortest(scores.fitness),
        parts={name: shortest(scores.parts[name]) for name in sorted(scores.parts, reverse=True)},
        paths=np.stack(np.divmod(cells.astype(int), problem.arena.shape[1]), axis=-1),
    )


def problem_for(
    network: NetworkFile, scenario: Scenario, task: str, rules: GridRules | None = None
) -> GridProblem:
    rules = rules or (network if isinstance(network, GridRules) else GridRules())
    if task not in STEPS:
        raise InputError(f"there is no task {task!r}. {nearest(task, list(STEPS))}")
    scenario.check_suits(task)
    # The senses of a user's own tasks are off, as they are in a stage of this task.
    arena = dataclasses.replace(build_arena(scenario), inputs=rules.inputs)
    return GridProblem(arena, make_task(task, rules.task_weights), network.updates)


def to_genomes(*networks: Network) -> Networks:
    return pack(
        np.array([network.weights for network in networks]),
        np.array([network.thresholds for network in networks]),
    )


def with_every_sense(data: dict[str, Any], senses: Sequence[int]) -> dict[str, Any]:
    """The file of a threshold network whose inputs are just `senses`. No other sense is linked."""
    own = np.array(data["weights"])
    weights = np.zeros((len(own), len(SENSES) + len(own)), int)
    weights[:, [*senses, *range(len(SENSES), weights.shape[1])]] = own
    return data | {"weights": weights.tolist()}


@program
def _score_and_walk(problem: GridProblem, network: Genomes) -> tuple[Scores, jax.Array]:
    summaries, cells = problem.observe(
        take(network, None), lambda task, arena, walk: (task.summarise(arena, walk), walk.cells)
    )
    return take(problem.task.score(summaries), 0), cells[0]
