"""One network in a user's world: its scores on the trials of a seed, and a record of one."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mtevo_jax.core.compilation import program
from mtevo_jax.core.draws import from_words, named_key
from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes, Scores, with_part
from mtevo_jax.core.pytree import concatenate, take
from mtevo_jax.core.sums import ordered_mean
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.results.run import INVALID_TRIALS
from mtevo_jax.worlds.custom.problem import RobotProblem, trial_key, trial_words
from mtevo_jax.worlds.custom.robot import make_robot, run_trial
from mtevo_jax.worlds.custom.settings import CustomRules


def score_alone(problem: RobotProblem, network: Genomes) -> Scores:
    """The means over its valid trials, with the number of the others as one more part."""
    each = take(problem.each_trial(named_key(0), take(network, None))[0], 0)
    is_valid = jnp.isfinite(each["fitness"])
    count = is_valid.sum(dtype=jnp.int32)
    means = {name: ordered_mean(jnp.where(is_valid, one, 0), count) for name, one in each.items()}
    scores = Scores(means.pop("fitness"), means)
    return with_part(scores, INVALID_TRIALS, jnp.float32(problem.trials - count))


def named_scores(scores: Scores) -> dict[str, float]:
    """The invalid trials are named only if there were some."""
    every = {"fitness": scores.fitness, **scores.parts}
    return {name: shortest(one) for name, one in every.items() if one or name != INVALID_TRIALS}


def evaluate(network: NetworkFile, rules: CustomRules) -> dict[str, float]:
    scores = program(score_alone)(_problem(network, rules), network.genome())
    return named_scores(jax.device_get(scores))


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
