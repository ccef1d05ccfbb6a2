"""One saved network in a maze: its scores, and its path."""

from typing import Any

import jax
import numpy as np

from mtevo_jax.core.compilation import program
from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes
from mtevo_jax.core.pytree import concatenate, take
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.worlds.maze.problem import RULES, episode
from mtevo_jax.worlds.maze.scene import Scene, scene_of
from mtevo_jax.worlds.maze.settings import MazeRules


def trace(network: NetworkFile, rules: MazeRules) -> dict[str, Any]:
    """Its `fitness` and `descriptor`, and its `path`: x, y and heading from the start on."""
    scene = scene_of(rules, network.updates)
    fitness, descriptor, poses = jax.device_get(_trace(scene, network.genome()))
    path = np.column_stack([poses.x, poses.y, poses.heading])
    return {
        "fitness": shortest(fitness),
        "descriptor": list(map(shortest, descriptor)),
        "path": path.astype(str).astype(float).tolist(),
    }


@program
@fuse
def _trace(scene: Scene, network: Genomes) -> tuple[Any, ...]:
    end, (robots, _, _) = episode(scene, network)
    return *RULES[scene.rules].outcome(scene, end), concatenate(robots.pose, take(end.pose, None))
