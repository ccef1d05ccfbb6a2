"""Kheperax's MAP-Elites example with QDax, and pyribs, for `mazes.py`.

It runs in an environment of its own, which has `kheperax` and `ribs` and lacks this package. It
reads one request as JSON, and prints the answer.
"""

import functools
import json
import sys
import time
from typing import Any

import jax
import numpy as np

# Kheperax 0.2.0 calls this by a name that JAX has dropped.
jax.tree_leaves = jax.tree_util.tree_leaves

BATCH, GRID, STEPS = 2048, (50, 50), 250


@functools.cache
def task() -> tuple[Any, Any]:
    """The policy network, and the scoring function in the form that QDax 0.5 takes."""
    from kheperax.tasks.config import KheperaxConfig
    from kheperax.tasks.main import KheperaxTask

    config = KheperaxConfig.get_default()
    config.episode_length = STEPS
    config.robot = config.robot.replace(lasers_return_minus_one_if_out_of_range=True)
    _, policy, scoring = KheperaxTask.create_default_task(config, jax.random.key(0))
    return policy, lambda genotypes, key: scoring(genotypes, key)[:3]


def random_controllers(key: jax.Array, count: int) -> Any:
    return jax.vmap(task()[0].init)(jax.random.split(key, count), np.zeros((count, 5)))


def episodes(count: int) -> dict[str, Any]:
    """Its own random controllers, as vectors in our order, with their scores."""
    key = jax.random.key(0)
    controllers = random_controllers(key, count)
    fitness, descriptors, _ = jax.jit(task()[1])(controllers, key)
    arrays = [
        layer[name].reshape(count, -1)
        for _, layer in sorted(controllers["params"].items())
        for name in ("kernel", "bias")
    ]
    return {
        "vectors": np.hstack(arrays).tolist(),
        "fitness": fitness.tolist(),
        "descriptors": descriptors.tolist(),
    }


def search(seeds: int, batches: int) -> dict[str, Any]:
    """Each seed's last coverage and QD score, and the seconds of each batch."""
    from qdax.core.containers.mapelites_repertoire import compute_euclidean_centroids
    from qdax.core.emitters.mutation_operators import isoline_variation
    from qdax.core.emitters.standard_emitters import MixingEmitter
    from qdax.core.map_elites import MAPElites
    from qdax.utils.metrics import default_qd_metrics

    variation = functools.partial(isoline_variation, iso_sigma=0.2, line_sigma=0.0)
    emitter = MixingEmitter(lambda genotypes, _: genotypes, variation, 1.0, BATCH)
    metrics = functools.partial(default_qd_metrics, qd_offset=0.5)
    map_elites = MAPElites(task()[1], emitter, metrics)
    centres = compute_euclidean_centroids(GRID, 0.0, 1.0)
    start, update = jax.jit(map_elites.init), jax.jit(map_elites.update, donate_argnums=0)
    found: dict[str, list[float]] = {"coverage": [], "qd_score": [], "seconds": []}
    for seed in range(seeds):
        sample_key, start_key, *keys = jax.random.split(jax.random.key(seed), 2 + batches)
        repertoire, state, last = start(random_controllers(sample_key, BATCH), centres, start_key)
        for key in jax.block_until_ready((keys, last))[0]:
            started = time.perf_counter()
            repertoire, state, last = jax.block_until_ready(update(repertoire, state, key))
            found["seconds"].append(time.perf_counter() - started)
        found["coverage"].append(float(last["coverage"]) / 100)
        found["qd_score"].append(float(last["qd_score"]))
    return found


def archives(
    fitness: list[float], descriptors: list[list[float]], batch: int, centres: list[list[float]]
) -> dict[str, Any]:
    """Which candidate holds each cell of a grid, and of a CVT; and the first batch's novelty."""
    from ribs.archives import CVTArchive, GridArchive, ProximityArchive

    numbers, points = np.arange(len(fitness), dtype=float)[:, None], np.array(descriptors)
    ranges, found = [(0, 1), (0, 1)], {}
    kinds = {
        "grid": GridArchive(solution_dim=1, dims=GRID, ranges=ranges),
        "cvt": CVTArchive(solution_dim=1, centroids=np.array(centres), ranges=ranges),
    }
    for name, archive in kinds.items():
        for first in range(0, len(fitness), batch):
            rows = slice(first, first + batch)
            archive.add(numbers[rows], fitness[rows], points[rows])
        data = archive.data()
        found[name] = sorted(zip(data["index"].tolist(), data["solution"][:, 0], strict=True))
    crowd = ProximityArchive(solution_dim=1, measure_dim=2, k_neighbors=15, novelty_threshold=0)
    crowd.add(numbers[batch:], None, points[batch:])
    return found | {"novelty": crowd.compute_novelty(points[:batch]).tolist()}


if __name__ == "__main__":
    request = json.load(sys.stdin)
    answer = {"episodes": episodes, "search": search, "archives": archives}[request.pop("job")]
    print(json.dumps(answer(**request)))
