"""How rugged a fitness landscape is: the autocorrelation of quality along random walks."""

from collections.abc import Iterable, Sequence

import jax
import numpy as np
from jaxtyping import Array, Float, Key

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import program, take
from mtevo_jax.networks.threshold.network import ThresholdNetworks, mutate_one_gene
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.problem import GridProblem, problem_for, to_genomes
from mtevo_jax.worlds.grid.scenario import Scenario

Networks = ThresholdNetworks
BATCH = 128  # networks that are scored in one call

_score = program(GridProblem.score)


def score_batches(problem: GridProblem, batches: Iterable[Networks]) -> dict[str, np.ndarray]:
    """Quality and the part scores, end to end. Each batch holds `BATCH` networks."""
    scores = jax.device_get([_score(problem, batch) for batch in batches])
    named = [{"quality": batch.fitness, **batch.parts} for batch in scores]
    return {name: np.concatenate([batch[name] for batch in named]) for name in named[0]}


def walk_from(
    network: Network,
    scenario: Scenario,
    task: str = "both",
    walks: int = 10,
    steps: int = 10_000,
    seed: int = 0,
) -> Float[np.ndarray, "walks visits"]:
    """Sample the fitness landscape around a network, by random walks that start from it.

    Each step mutates one gene, whatever that does to the score. `autocorrelation` then measures how
    rugged the landscape is.

    Args:
        network: The network at which every walk starts.
        scenario: The scenario on which each network is scored.
        task: `"climb"`, `"avoid"` or `"both"`.
        walks: The number of walks.
        steps: The number of mutations in each walk.
        seed: The seed of the mutations.

    Returns:
        A row for each walk, of the quality at the start and after each step.
    """
    problem = problem_for(network, scenario, task)
    return random_walks([problem] * walks, to_genomes(*[network] * walks), steps, seed)


def random_walks(
    problems: Sequence[GridProblem], starts: Networks, steps: int = 10_000, seed: int = 0
) -> Float[np.ndarray, "walks visits"]:
    """Quality at the start and after each step; a step mutates one gene.

    Walk i starts from network i and is scored on problem i.
    """
    key, stretches = draws.named_key(seed, "walks"), []
    for _ in range(steps // BATCH + 1):
        key, starts, visited = _walk_on(key, starts)
        visited = jax.device_get(visited)
        batches = [take(visited, np.s_[:, walk]) for walk in range(len(problems))]
        stretches.append([np.asarray(scores.fitness) for scores in map(_score, problems, batches)])
    return np.concatenate(stretches, axis=1)[:, : steps + 1]


def autocorrelation(
    series: Float[np.ndarray, " time"], lags: int = 5
) -> Float[np.ndarray, " lags"] | None:
    """Measure how alike a series is to itself a few steps later.

    Along a random walk, values near 1 mean a smooth landscape, and values near 0 a rugged one.

    Args:
        series: A NumPy array of floats, such as one row of what `walk_from` gives.
        lags: The largest lag.

    Returns:
        The autocorrelation at each lag from 1 to `lags`, or None if the series never changes.

    Examples:
        >>> import numpy as np
        >>> from mtevo_jax import analysis
        >>> analysis.autocorrelation(np.array([0.0, 1.0, 0.0, 1.0]), lags=2).tolist()
        [-0.75, 0.5]
    """
    if np.ptp(series) == 0:
        return None
    centred = series.astype(float) - series.mean(dtype=float)
    products = [np.sum(centred[:-lag] * centred[lag:]) for lag in range(1, lags + 1)]
    return np.array(products) / np.sum(centred**2)


@program
def _walk_on(key: Key[Array, ""], networks: Networks) -> tuple[Key[Array, ""], Networks, Networks]:
    """Take `BATCH` steps. Gives the next key, where the walks end, and the networks on the way."""

    def step(networks: Networks, key: Array) -> tuple[Networks, Networks]:
        return mutate_one_gene(key, networks, rate=1.0), networks

    keys = draws.split(key, BATCH + 1)
    return keys[0], *jax.lax.scan(step, networks, keys[1:])
