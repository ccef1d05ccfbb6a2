"""A maze and its rules as data for a kernel, and a robot's pose in it."""

import math

import numpy as np
from jaxtyping import Array, ArrayLike, Float32

from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.worlds.maze.settings import SIGHT, MazeRules
from mtevo_jax.worlds.maze.walls import Walls


@pytree
class Pose:
    x: Float32[Array, "*moments"]
    y: Float32[Array, "*moments"]
    heading: Float32[Array, "*moments"]  # in radians, from -pi to pi


@pytree
class Scene:
    walls: Walls
    start: Float32[np.ndarray | Array, "3"]  # a pose
    goal: Float32[np.ndarray | Array, "2"]
    top_fitness: ArrayLike
    no_hit: ArrayLike
    rules: str = static()
    steps: int = static()
    updates: int = static(default=1)  # of the network, in each step
    is_disabled_by_walls: bool = static(default=False)


def scene_of(rules: MazeRules, updates: int = 1) -> Scene:
    maze = rules.maze
    heading = math.remainder(math.radians(rules.heading), math.tau)
    return Scene(
        Walls.of(maze.walls, SIGHT[rules.rules]),
        np.array([*maze.start, heading], np.float32),
        np.array(maze.goal or (0, 0), np.float32),
        np.float32(rules.top_fitness if rules.has_a_goal else 0),
        np.float32(rules.no_hit),
        rules.rules,
        rules.steps,
        updates,
        bool(maze.is_disabled_by_walls),
    )
