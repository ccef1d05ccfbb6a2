"""The analyses of a grid study, as workers run them. Each gives plain data for the folder."""

from dataclasses import asdict
from typing import Any

import numpy as np

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.pytree import take
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.networks.threshold.network import RandomNetworks
from mtevo_jax.networks.threshold.settings import Threshold
from mtevo_jax.worlds.grid.analysis.landscape import (
    autocorrelation,
    random_batch,
    random_walks,
    score_batches,
)
from mtevo_jax.worlds.grid.analysis.lesions import lesion
from mtevo_jax.worlds.grid.analysis.relevance import (
    fresh_episodes,
    functional_modularity,
    record_states,
)
from mtevo_jax.worlds.grid.analysis.topology import topological_modularity
from mtevo_jax.worlds.grid.network import (
    MOTORS,
    SENSES,
    SENSES_OF,
    GridRules,
    Network,
    juxtapose,
    with_every_sense,
)
from mtevo_jax.worlds.grid.problem import evaluate, to_genomes
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.settings import GridWorld
from mtevo_jax.worlds.grid.setup import make_problem

RANDOM_BATCHES = 8
REMOVED_BEFORE = (0, 3, 5)


def baseline(grid: GridWorld, network: Threshold, scenarios: dict[str, Scenario], seed: int) -> Any:
    """Score new random networks on one replicate's scenarios, by column of `runs.csv`."""
    sample = _random(network)
    batches = [random_batch(named_key(seed, "baseline", n), sample) for n in range(RANDOM_BATCHES)]
    return {
        name if part == "quality" else f"{name}_{part}": {
            "networks": len(scores),
            "mean": float(scores.mean(dtype=float)),
            "sd": float(scores.std(dtype=float)),
        }
        for name, scenario in scenarios.items()
        if scenario.suits("both")
        for part, scores in score_batches(
            make_problem(grid, network.updates, scenario, "both"), batches
        ).items()
    }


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
        batch = random_batch(named_key(seed, "starts"), _random(network))
        genomes = take(batch, slice(len(scenarios)))
    problems = [make_problem(grid, network.updates, scenario, task) for scenario in scenarios]
    walks = random_walks(problems, genomes, seed=seed)
    correlations = [None if (r := autocorrelation(walk)) is None else r.tolist() for walk in walks]
    return {"steps": walks.shape[1] - 1, "walks": correlations}


def lesions(network: Network, scenario: Scenario, task: str, seed: int) -> Any:
    """Measure the losses from lesions, by the number of neurons removed beforehand."""
    return {
        str(before): {
            name: np.round(values, 7).tolist()
            for name, values in asdict(lesion(network, scenario, before, seed=seed)).items()
        }
        for before in REMOVED_BEFORE
        if before < network.hidden
    }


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
        batch = random_batch(named_key(seed, "unevolved", task), _random(network, senses))
        return Network(**with_every_sense(network.file_data(take(batch, 0)), senses))

    if grid.is_juxtaposed:
        return relevance(juxtapose(*map(draw, SENSES_OF, SENSES_OF.values())), scenario, task, seed)
    return relevance(draw(task, SENSES), scenario, task, seed)


def paths(network: NetworkFile, scenario: Scenario, task: str, rules: GridRules) -> Any:
    return evaluate(network, scenario, task, rules).paths.tolist()


def _random(network: Threshold, senses: range = SENSES) -> RandomNetworks:
    return RandomNetworks(len(senses), network.hidden + MOTORS, network.link_density)
