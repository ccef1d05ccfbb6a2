"""One network in a user's world: its scores on the trials of a seed, and a record of one."""

from typing import Any

import jax
import numpy as np

from mtevo_jax.core.compilation import program
from mtevo_jax.core.draws import from_words, named_key
from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import concatenate, take
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.worlds.custom.problem import RobotProblem, trial_key, trial_words
from mtevo_jax.worlds.custom.robot import make_robot, run_trial
from mtevo_jax.worlds.custom.settings import CustomRules


def score_alone(problem: RobotProblem, network: Genomes) -> Scores:
    return take(problem.evaluate(named_key(0), take(network, None), None)[0], 0)


def evaluate(network: NetworkFile, rules: CustomRules) -> dict[str, float]:
    problem = _problem(network, rules)
    scores = jax.device_get(program(score_alone)(problem, network.genome()))
    return {
        name: shortest(one) for name, one in {"fitness": scores.fitness, **scores.parts}.items()
    }


def record(network: NetworkFile, rules: CustomRules) -> tuple[Any, Any, np.ndarray, np.ndarray]:
    """The robot, and its first trial: the states from the start on, the senses and the actions."""
    problem = _problem(network, rules)
    return problem.robot, *jax.device_get(_first_trial(problem, network.genome()))


def _problem(network: NetworkFile, rules: CustomRules) -> RobotProblem:
    robot = make_robot(rules.robot)
    return RobotProblem(robot, trial_words(rules.seed), rules.trials, network.updates)


@program
def _first_trial(problem: RobotProblem, network: Genomes) -> tuple[Any, Any, Any]:
    key = trial_key(from_words(problem.words), 0)
    end, (states, senses, actions) = fuse(run_trial)(problem.robot, problem.updates, key, network)
    return concatenate(states, take(end, None)), senses, actions
