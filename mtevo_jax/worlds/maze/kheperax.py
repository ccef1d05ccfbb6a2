"""One robot under the rules of Kheperax (Grillotti and Cully, 2023)."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float32

from mtevo_jax.core.angles import direction, wrapped
from mtevo_jax.core.pytree import choose, pytree
from mtevo_jax.worlds.maze.scene import Pose, Scene
from mtevo_jax.worlds.maze.settings import KHEPERAX, RADIUS, SIGHT
from mtevo_jax.worlds.maze.walls import SLACK, bumpers, survey

ANGLES = (-45, 0, 45)
RANGE = SIGHT[KHEPERAX]
TOP_TRAVEL = 0.025  # of a wheel in a step
AXLE = 2 * RADIUS[KHEPERAX]


@pytree
class Robot:
    pose: Pose
    ranges: Float32[Array, "*moments 3"]
    is_touching: Bool[Array, "*moments"]
    last_place: Float32[Array, "*moments 2"]  # before the last step
    is_stuck: Bool[Array, "*moments"]  # it has felt a wall, and so never moves again
    bumpers: Float32[Array, "*moments 2"]
    energy: Float32[Array, "*moments"]


def start(scene: Scene) -> Robot:
    """A maze whose start touches a wall is refused, so no bumper is pressed."""
    pose, released = Pose(*jnp.asarray(scene.start)), jnp.full(2, -1, jnp.float32)
    place = jnp.stack([pose.x, pose.y])
    return Robot(pose, *_look(scene, pose), place, jnp.array(False), released, jnp.float32(0))


def sense(scene: Scene, robot: Robot) -> Float32[Array, "5"]:
    return jnp.concatenate([robot.ranges, robot.bumpers])


def step(scene: Scene, robot: Robot, actions: Float32[Array, "2"]) -> Robot:
    """Walls are felt at the old pose, so a robot may end a move inside one."""
    pose, radius = robot.pose, RADIUS[KHEPERAX]
    place = pose.x, pose.y
    is_stuck = robot.is_touching

    def feel() -> Array:
        pressed = bumpers(scene.walls, place, direction(pose.heading), radius)
        return jnp.where(jnp.stack(pressed), jnp.float32(1), -1)

    # Its bumpers change only once, which spares the other steps a look at every wall.
    pressed = lax.cond(is_stuck & ~robot.is_stuck, feel, lambda: robot.bumpers)
    left, right = actions * TOP_TRAVEL
    energy = robot.energy + (left * left + right * right)
    moved = choose(is_stuck, pose, _along_an_arc(pose, left, right))
    return Robot(moved, *_look(scene, moved), jnp.stack(place), is_stuck, pressed, energy)


def outcome(scene: Scene, robot: Robot) -> tuple[Float32[Array, ""], Float32[Array, "2"]]:
    """The fitness, which is never -0.0, and the descriptor."""
    return 0 - robot.energy, robot.last_place


def _look(scene: Scene, pose: Pose) -> tuple[Float32[Array, "3"], Bool[Array, ""]]:
    """What its rays read, and whether it touches a wall. One pass over the walls gives both."""
    distances, squared = survey(scene.walls, (pose.x, pose.y), direction(pose.heading), ANGLES)
    # A step can end right on a wall, which every ray then meets at once.
    slack = 2 * SLACK * (jnp.abs(pose.x) + jnp.abs(pose.y) + RANGE)
    rays = jnp.where(squared <= slack * slack, 0, jnp.stack(distances))
    return jnp.where(rays <= RANGE, rays, scene.no_hit), squared < RADIUS[KHEPERAX] ** 2


def _along_an_arc(pose: Pose, left: Array, right: Array) -> Pose:
    half_turn = (right - left) * (0.5 / AXLE)
    # sin(a) / a by its series, which is good to a float32's last bit for any turn of one step.
    squared, chord = half_turn * half_turn, jnp.float32(1)
    for divisor in (72, 42, 20, 6):
        chord = 1 - squared * (1 / divisor) * chord
    travel, (east, north) = (left + right) * 0.5 * chord, direction(pose.heading + half_turn)
    return Pose(
        pose.x + travel * east, pose.y + travel * north, wrapped(pose.heading + 2 * half_turn)
    )
