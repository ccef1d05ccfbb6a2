"""A foraging generation with neat-python, over the NumPy world, batched across runs as ours is."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from neat_python import make_config
from numpy_world import Robots
from timing import Timing

from mtevo_jax.evolvers.neat.settings import NEATSettings
from mtevo_jax.worlds.foraging.settings import SENSES, WHEELS

NEAT = NEATSettings()
BRED = 8  # runs, whose breeding is timed
TRIALS = 2  # of each run's 60, which are all alike

Actor = Callable[[np.ndarray], np.ndarray]


def time_neat_python(runs: int, hidden: int) -> dict[str, Timing]:
    """Each run's share of a generation: with its own networks, and with them made matrices."""
    import neat

    config = make_config(
        NEAT.population,
        num_inputs=SENSES,
        num_outputs=WHEELS,
        feed_forward=False,
        initial_connection="full_direct",
        conn_add_prob=NEAT.add_link_rate,
        node_add_prob=NEAT.add_node_rate,
        conn_delete_prob=0,
        node_delete_prob=0,
        weight_mutate_rate=NEAT.mutation_rate,
    )
    rng = np.random.default_rng(0)

    def score(genomes: Any, _: Any) -> None:
        for _, genome in genomes:
            genome.fitness = rng.random()

    breeding, genomes = 0.0, []
    for _ in range(BRED):
        population = neat.Population(config, seed=0)
        for genome in list(population.population.values()) * hidden:
            genome.mutate_add_node(config.genome_config)
        genomes += population.population.values()
        started = time.perf_counter()
        population.run(score, 1)
        breeding += (time.perf_counter() - started) / BRED

    def own_networks(controllers: list[Any]) -> Actor:
        networks = [neat.nn.RecurrentNetwork.create(genome, config) for genome in controllers]
        return lambda senses: (
            np.array(
                [
                    n.activate(row)
                    for n, row in zip(networks, (2 * senses.T - 1).tolist(), strict=True)
                ],
                np.float32,
            ).T
        )

    timings = {}
    for name, build in {"neat-python": own_networks, "neat-python, as matrices": _matrices}.items():
        robots, seconds = Robots(runs, rng), []
        for _ in range(TRIALS):
            started = time.perf_counter()
            robots.trial(build([genomes[n] for n in rng.integers(len(genomes), size=runs)]))
            seconds.append(time.perf_counter() - started)
        timings[name] = Timing(1e6 * (breeding + NEAT.population * min(seconds) / runs), None)
    return timings


def _matrices(controllers: list[Any]) -> Actor:
    """All the robots' networks in one product, with neat-python's own sigmoid."""
    nodes = max(len(genome.nodes) for genome in controllers)
    weights = np.zeros((nodes, SENSES + nodes, len(controllers)), np.float32)
    bias = np.zeros((nodes, len(controllers)), np.float32)
    for lane, genome in enumerate(controllers):
        row = {key: number for number, key in enumerate(sorted(genome.nodes))}
        bias[: len(row), lane] = [genome.nodes[key].bias for key in row]
        for (source, target), link in genome.connections.items():
            column = -1 - source if source < 0 else SENSES + row[source]
            weights[row[target], column, lane] = link.weight * link.enabled
    values = np.zeros(weights.shape[1:], np.float32)

    def act(senses: np.ndarray) -> np.ndarray:
        values[:SENSES] = 2 * senses - 1
        values[SENSES:] = 0.5 + 0.5 * np.tanh(
            2.5 * (bias + np.einsum("nsl,sl->nl", weights, values))
        )
        return values[SENSES : SENSES + WHEELS]

    return act
