"""One robot under the rules of Lehman and Stanley (2011)."""

import math

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float32

from mtevo_jax.core.angles import direction, wrapped
from mtevo_jax.core.pytree import choose, pytree
from mtevo_jax.worlds.maze.scene import Pose, Scene
from mtevo_jax.worlds.maze.settings import GOAL_RADIUS, LEHMAN, RADIUS, SIGHT
from mtevo_jax.worlds.maze.walls import SLACK, survey

ANGLES = (-90, -45, 0, 45, 90, 180)
RANGE = SIGHT[LEHMAN]
TOP_RATE = 3  # in a step: degrees of turn, and units of length
LEAST_FITNESS = 0.1


@pytree
class Robot:
    pose: Pose
    rates: Float32[Array, "*moments 2"]  # of its turn, and its speed
    is_disabled: Bool[Array, "*moments"]


def start(scene: Scene) -> Robot:
    return Robot(Pose(*jnp.asarray(scene.start)), jnp.zeros(2, jnp.float32), jnp.array(False))


def sense(scene: Scene, robot: Robot) -> Float32[Array, "10"]:
    pose = robot.pose
    cos, sin = direction(pose.heading)
    distances = jnp.stack(survey(scene.walls, (pose.x, pose.y), (cos, sin), ANGLES)[0])
    east, north = _to_the_goal(scene, pose)
    ahead, left = east * cos + north * sin, north * cos - east * sin
    # Each quarter has the bearing at which it begins, and not that at which it ends. A goal on
    # a border is turned a little past it, so that rounding cannot put it in the wrong one.
    ahead, left = ahead - SLACK * left, left + SLACK * ahead
    quarters = [
        (left >= -ahead) & (left < ahead),
        (left >= ahead) & (left > -ahead),
        (left <= -ahead) & (left > ahead),
        (left <= ahead) & (left < -ahead),
    ]
    readings = jnp.where(distances < RANGE, distances * (1 / RANGE), 1)
    return jnp.concatenate([readings, jnp.stack(quarters).astype(jnp.float32)])


def step(scene: Scene, robot: Robot, actions: Float32[Array, "2"]) -> Robot:
    """A move into a wall is dropped, and the turn is kept. At the goal the robot stops."""
    pose, (cos, sin) = robot.pose, direction(robot.pose.heading)
    turn, speed = rates = jnp.clip(robot.rates + (actions - 0.5), -TOP_RATE, TOP_RATE)
    place = pose.x + speed * cos, pose.y + speed * sin
    _, squared_clearance = survey(scene.walls, place, (cos, sin))
    is_held = (squared_clearance < RADIUS[LEHMAN] ** 2) | robot.is_disabled
    x, y = choose(is_held, (pose.x, pose.y), place)
    moved = Pose(x, y, wrapped(pose.heading + turn * (math.pi / 180)))
    later = Robot(moved, rates, is_held & scene.is_disabled_by_walls)
    return choose(_squared_distance(scene, pose) < GOAL_RADIUS**2, robot, later)


def outcome(scene: Scene, robot: Robot) -> tuple[Float32[Array, ""], Float32[Array, "2"]]:
    """The fitness and the descriptor."""
    fitness = scene.top_fitness - jnp.sqrt(_squared_distance(scene, robot.pose))
    return jnp.maximum(fitness, LEAST_FITNESS), jnp.stack([robot.pose.x, robot.pose.y])


def _to_the_goal(scene: Scene, pose: Pose) -> tuple[Array, Array]:
    x, y = jnp.asarray(scene.goal)
    return x - pose.x, y - pose.y


def _squared_distance(scene: Scene, pose: Pose) -> Array:
    east, north = _to_the_goal(scene, pose)
    return east * east + north * north
