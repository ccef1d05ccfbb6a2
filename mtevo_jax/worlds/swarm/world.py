"""E-pucks that must aggregate, as in Gauci et al. (2014). Lengths are in centimetres."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Float32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.engine.teams import Team
from mtevo_jax.inputs.model import validate
from mtevo_jax.worlds.common import geometry
from mtevo_jax.worlds.swarm.settings import SwarmArena, SwarmRules

State = dict[str, Any]
Places = geometry.Places

RADIUS = 3.7
PHYSICS_STEPS, SECONDS = 10, 0.01  # in a control step, and the time that each lasts
JOINED = 4 * RADIUS  # centres this close are in one cluster

# Each infrared sensor's x, y and angle in degrees, counterclockwise round a robot that faces x.
LEFT_SENSORS = [(3.35, 1.05, 18), (2.3, 2.6, 45), (0, 3.3, 90), (-3, 1.8, 142)]
SENSORS = np.array([*LEFT_SENSORS, *((x, -y, -a) for x, y, a in LEFT_SENSORS[::-1])], np.float32)
RAY_SPREAD, RAY_RANGE = math.radians(15), 12
RAY_ANGLES = np.float32(np.radians(SENSORS[:, 2]) + RAY_SPREAD * np.array([[-1], [0], [1]]))
TOP_READING, PEAK_DISTANCE, FALL_OFF = 3731, 0.3, 0.7  # of a ray's response

UNIT_SQUARE = geometry.Walls.of([(-1, -1, 1, -1), (1, -1, 1, 1), (1, 1, -1, 1), (-1, 1, -1, -1)])


@pytree
class Swarm:
    """A world in which e-pucks must gather in one place. Give it to `world_problem`.

    For another task, subclass it and replace `step` or `score`. docs/swarms.md gives the rules, and
    says what a state holds. Lengths are in centimetres.

    Attributes:
        team: The number of robots, as a `Team`.
        sensors: `"line-of-sight"`, `"infrared"` or `"both"`.
        steps: The control steps of a trial. Each lasts 0.1 s.
        cost: `"time-weighted"`, `"mean"` or `"final"`: how the steps' dispersions make the cost.
        area_per_robot: The robots start in a square with this area for each.
        walls: Whether that square has walls.
        top_speed: A wheel's top speed, in centimetres a second.
        axle: The distance between the wheels.
        wheel_noise: A wheel's speed is multiplied by a factor within this distance of 1.
        infrared_noise: The standard deviation of the noise in an infrared reading.
    """

    team: Team = static(default=Team(10))
    sensors: str = static(default="line-of-sight")
    steps: int = static(default=1800)
    cost: str = static(default="time-weighted")
    area_per_robot: float = 10_000.0
    walls: bool = static(default=False)
    top_speed: float = 12.8
    axle: float = 5.1
    wheel_noise: float = 0.05
    infrared_noise: float = 10.0

    actions = {"left": (-1, 1), "right": (-1, 1)}  # noqa: RUF012
    descriptors = {"largest cluster": (0, 1), "speed": (0, 1)}  # noqa: RUF012

    def __post_init__(self) -> None:
        own = vars(self)
        given = {k: own[k] for k in SwarmArena.model_fields if not isinstance(own[k], jax.Array)}
        rules = validate(SwarmRules, {"robot": given, "sensors": self.sensors}, type(self).__name__)
        own.update({key: getattr(rules.robot, key) for key in given}, sensors=rules.sensors)

    @property
    def senses(self) -> dict[str, Any]:
        """The line of sight, and then the infrared sensors by their angles, if it has them."""
        sight = {} if self.sensors == "infrared" else {"line of sight": bool}
        ring = [] if self.sensors == "line-of-sight" else list(SENSORS[:, 2])
        return sight | {f"infrared {angle:g}°": (0, TOP_READING) for angle in ring}

    def start(self, key: Key[Array, ""]) -> State:
        """Scatter the robots over the square.

        Args:
            key: A JAX random key.

        Returns:
            The first state.
        """
        place_key, noise_key = jax.random.split(key)
        side = 2 * (self._half_side - RADIUS * self.walls)
        x, y, heading = geometry.scatter(place_key, self.team.size, side, RADIUS)
        totals = dict.fromkeys(("time", "cost", "travel"), jnp.float32(0))
        noise = jax.random.bits(noise_key, (2,), jnp.uint32)
        return totals | {"x": x, "y": y, "heading": heading, "turn": 0 * heading, "noise": noise}

    def sense(self, state: State) -> Float32[Array, "robots senses"]:
        """Read each robot's sensors.

        Args:
            state: The world's state.

        Returns:
            A row for each robot.
        """
        poses, columns = (state["x"], state["y"], state["heading"]), []
        if self.sensors != "infrared":
            columns.append(geometry.line_of_sight(poses, RADIUS)[:, None].astype(jnp.float32))
        if self.sensors != "line-of-sight":
            readings = lax.map(partial(self._infrared, poses[:2]), poses)
            readings += self.infrared_noise * draws.block_of_normals(state["noise"], readings.shape)
            columns.append(jnp.clip(readings, 0, TOP_READING))
        return jnp.concatenate(columns, axis=1)

    def step(self, key: Key[Array, ""], state: State, actions: Float[Array, "robots 2"]) -> State:
        """Simulate one control step, in ten steps of the physics.

        Args:
            key: A JAX random key, for the noise.
            state: The world's state.
            actions: Each robot's left and right wheels, as shares of the top speed.

        Returns:
            The next state.
        """
        wheel_stream, noise = jax.random.bits(key, (2, 2), jnp.uint32)
        slip = draws.signed_unit(draws.block_of_words(wheel_stream, actions.shape))
        left, right = jnp.clip(actions * (1 + self.wheel_noise * slip), -1, 1).T * self.top_speed
        turn, limit = SECONDS * (right - left) / self.axle, self._half_side - RADIUS

        drive = partial(geometry.differential_drive, axle=self.axle, seconds=SECONDS)

        def physics_step(_: Any, now: tuple[Array, Array, Array, Array]) -> tuple[Array, ...]:
            """It moves along the heading plus half of the previous step's turn, as Enki does."""
            x, y, heading = drive(now[:3], (left, right), lead=now[3] / 2)
            x, y = geometry.push_apart(x, y, RADIUS)
            if self.walls:
                x, y = jnp.clip(x, -limit, limit), jnp.clip(y, -limit, limit)
            return x, y, heading, turn

        moving = "x", "y", "heading", "turn"
        later = lax.fori_loop(0, PHYSICS_STEPS, physics_step, tuple(map(state.get, moving)))
        weight = state["time"] if self.cost == "time-weighted" else 1 / self.steps
        cost = state["cost"] + weight * dispersion(state)
        travel = state["travel"] + jnp.abs(left + right).mean() / (2 * self.top_speed)
        totals = {"time": state["time"] + 1, "cost": cost, "travel": travel, "noise": noise}
        return state | dict(zip(moving, later, strict=True)) | totals

    def score(self, state: State) -> dict[str, Array]:
        """Give minus the cost as fitness, and say how the robots ended.

        Args:
            state: The trial's last state.

        Returns:
            A dict of `fitness`, `minus_dispersion`, the share of robots in the `largest_cluster`,
            and `one_cluster`, which is 1 if that holds them all.
        """
        spread, largest = dispersion(state), largest_cluster(state["x"], state["y"])
        return {
            "fitness": -(spread if self.cost == "final" else state["cost"]),
            "minus_dispersion": -spread,
            "largest_cluster": largest / self.team.size,
            "one_cluster": jnp.float32(largest == self.team.size),
        }

    def describe(self, state: State) -> tuple[Array, Array]:
        """Give the share of robots in the largest cluster, and their mean share of the top speed.

        Args:
            state: The trial's last state.

        Returns:
            A number for each of `descriptors`.
        """
        return self.score(state)["largest_cluster"], state["travel"] / self.steps

    def draw(self, axes: Any, states: State) -> None:
        """Draw the robots as they are in the last of the states so far, with their paths.

        Args:
            axes: Matplotlib axes.
            states: The states, with a leading axis of steps.
        """
        from matplotlib.collections import EllipseCollection  # training does not need matplotlib

        x, y, half = states["x"], states["y"], float(self._half_side)
        every = 1 + x.size // 100_000  # of the steps that are drawn
        axes.plot(x[::every], y[::every], color="0.75", linewidth=0.4, zorder=0)
        last = {"offsets": np.c_[x[-1], y[-1]], "offset_transform": axes.transData}
        axes.add_collection(EllipseCollection(2 * RADIUS, 2 * RADIUS, 0, units="xy", **last))
        edge = half if self.walls else max(1.15 * half, abs(x).max(), abs(y).max())
        axes.set(xlim=(-edge, edge), ylim=(-edge, edge), aspect="equal", xlabel="cm")
        axes.spines[:].set_visible(self.walls)

    @property
    def _half_side(self) -> Float[Array, ""]:
        return jnp.sqrt(jnp.float32(self.area_per_robot) * self.team.size) / 2

    def _infrared(self, centres: tuple[Places, Places], pose: geometry.Pose) -> Float[Array, "8"]:
        """One robot's readings, before their noise. Each sensor casts three rays."""
        east, north = geometry.turned(geometry.direction(pose[2]), list(SENSORS.T[:2]))
        x, y, angle = pose[0] + east, pose[1] + north, pose[2] + RAY_ANGLES
        distances = geometry.rays_to_discs(centres, RADIUS, (x, y, angle), RAY_RANGE)
        if self.walls:
            half = self._half_side
            to_walls = half * geometry.rays_to_walls(UNIT_SQUARE, (x / half, y / half, angle))
            distances = jnp.minimum(distances, to_walls)
        return _response(distances).sum(axis=0) - 2 * _response(distances[1] / math.cos(RAY_SPREAD))


def _response(distance: Float[Array, "*rays"]) -> Float[Array, "*rays"]:
    rest = FALL_OFF - PEAK_DISTANCE**2
    response = TOP_READING * rest / (jnp.square(jnp.maximum(distance - PEAK_DISTANCE, 0)) + rest)
    return jnp.where(distance <= RAY_RANGE, response, 0)


def dispersion(state: State) -> Float[Array, ""]:
    """The sum of squared distances to the centroid, over that of a robot's diameter."""
    return (state["x"].var() + state["y"].var()) * (len(state["x"]) / (2 * RADIUS) ** 2)


def largest_cluster(x: Places, y: Places) -> Array:
    """Count the robots in the largest cluster. Each in turn merges the clusters that it joins."""

    def merge(i: Array, labels: Array) -> Array:
        is_near = jnp.square(x - x[i]) + jnp.square(y - y[i]) <= JOINED**2
        is_joined = jnp.zeros(len(x), jnp.int32).at[labels].max(jnp.int32(is_near))
        return jnp.where(is_joined[labels] > 0, labels[i], labels)

    labels = lax.fori_loop(0, len(x), merge, jnp.arange(len(x), dtype=jnp.int32))
    return jnp.zeros(len(x), jnp.float32).at[labels].add(1).max()
