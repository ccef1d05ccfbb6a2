"""The analyses of a grid study, as workers run them. Each gives plain data for the folder."""

from dataclasses import asdict
from typing import Any

import numpy as np

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.pytree import program, take
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.networks.threshold.network import RandomNetworks, ThresholdNetworks
from mtevo_jax.networks.threshold.settings import Threshold
from mtevo_jax.worlds.grid.analysis import landscape as landscapes
from mtevo_jax.worlds.grid.analysis.lesions import lesion
from mtevo_jax.worlds.grid.analysis.relevance import fresh_episodes, functional_modularity
from mtevo_jax.worlds.grid.analysis.topology import topological_modularity
from mtevo_jax.worlds.grid.network import MOTORS, SENSES, SENSES_OF, GridRules, Network
from mtevo_jax.worlds.grid.problem import record_states, score_saved, to_genomes
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.settings import GridWorld
from mtevo_jax.worlds.grid.setup import juxtapose, make_problem, with_every_sense

RANDOM_BATCHES = 8
REMOVED_BEFORE = (0, 3, 5)


def baseline(grid: GridWorld, network: Threshold, scenarios: dict[str, Scenario], seed: int) -> Any:
    """Score new random networks on one replicate's scenarios, by column of `runs.csv`."""
    batches = [_random(network, SENSES, seed, "baseline", n) for n in range(RANDOM_BATCHES)]
    found = {}
    for name, scenario in scenarios.items():
        if scenario.suits("both"):
            problem = make_problem(grid, network.updates, scenario, "both", SENSES, {})
            for part, scores in landscapes.score_batches(problem, batches).items():
                mean, sd = float(scores.mean(dtype=float)), float(scores.std(dtype=float))
                column = name if part == "quality" else f"{name}_{part}"
                found[column] = {"networks": len(scores), "mean": mean, "sd": sd}
    return found


def landscape(
    grid: GridWorld,
    network: Threshold,
    task: str,
    scenarios: list[Scenario],
    starts: list[Network],
    seed: int,
) -> Any:
    """Each walk's autocorrelation. With no `starts`, the walks start from random networks."""
    if starts:
        genomes = to_genomes(*starts)
    else:
        genomes = take(_random(network, SENSES, seed, "starts"), slice(len(scenarios)))
    problems = [make_problem(grid, network.updates, own, task, SENSES, {}) for own in scenarios]
    walks = landscapes.random_walks(problems, genomes, seed=seed)
    correlations = [r if r is None else r.tolist() for r in map(landscapes.autocorrelation, walks)]
    return {"steps": walks.shape[1] - 1, "walks": correlations}


def lesions(network: Network, scenario: Scenario, task: str, seed: int) -> Any:
    """Measure the losses from lesions, by the number of neurons removed beforehand."""
    found = {}
    for before in (count for count in REMOVED_BEFORE if count < network.hidden):
        losses = asdict(lesion(network, scenario, before, seed=seed))
        found[str(before)] = {name: np.round(values, 7).tolist() for name, values in losses.items()}
    return found


def topology(network: Network, seed: int) -> Any:
    result = topological_modularity(network, seed=seed)
    return {"refused": "it has no links"} if result is None else asdict(result)


def relevance(network: Network, scenario: Scenario, task: str, seed: int) -> Any:
    states = record_states(network, fresh_episodes(scenario, seed=seed), task)
    try:
        return asdict(functional_modularity(states, seed=seed))
    except InputError as error:
        return {"refused": str(error)}


def unevolved(grid: GridWorld, network: Threshold, scenario: Scenario, task: str, seed: int) -> Any:
    """Find the modules of a random network, drawn as the GA's first generation is."""

    def draw(task: str, senses: range) -> Network:
        batch = _random(network, senses, seed, "unevolved", task)
        return Network(**with_every_sense(network.file_data(take(batch, 0)), senses))

    if grid.is_juxtaposed:
        return relevance(juxtapose(*map(draw, SENSES_OF, SENSES_OF.values())), scenario, task, seed)
    return relevance(draw(task, SENSES), scenario, task, seed)


def paths(network: NetworkFile, scenario: Scenario, task: str, rules: GridRules) -> Any:
    return score_saved(network, scenario, task, rules)["paths"]


def _random(network: Threshold, senses: range, seed: int, *names: str | int) -> ThresholdNetworks:
    """Draw a batch of random networks, with the key of that seed and those names."""
    sample = RandomNetworks(len(senses), network.hidden + MOTORS, network.link_density)
    return _draw_batch(named_key(seed, *names), sample)


_draw_batch = program(lambda key, sample: sample(key, landscapes.BATCH))
