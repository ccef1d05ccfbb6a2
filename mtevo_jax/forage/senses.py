"""The robot's 11 senses, for many robots at once."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32

from mtevo_jax.core.fusion import apart
from mtevo_jax.core.pytree import pytree
from mtevo_jax.forage.angles import direction
from mtevo_jax.forage.settings import PROXIMITY_SENSORS
from mtevo_jax.forage.world import NO_PUCK, Rules, World

Direction = tuple[Array, ...]  # its cosine and sine

_ROUND_THE_RIM = np.arange(PROXIMITY_SENSORS)[:, None] * 2 * math.pi / PROXIMITY_SENSORS
RIM = np.cos(_ROUND_THE_RIM).astype(np.float32), np.sin(_ROUND_THE_RIM).astype(np.float32)


@pytree
class Sensors:
    """What stays the same through a trial."""

    rules: Rules
    rays: Direction  # from their sensor's axis, with an axis of rays
    edge_of_sight: Float32[Array, " robots"]  # the cosine of its angle

    def read(self, world: World, facing: Direction) -> Float32[Array, "senses robots"]:
        near, *others = apart(self._read_each, world, facing)
        return jnp.concatenate([near, jnp.stack(others)])

    def _read_each(self, world: World, facing: Direction) -> tuple[Array, ...]:
        puck = jnp.zeros_like(world.x)
        for number in range(self.rules.pucks):
            seen = self._sight(
                world.puck_x[number] - world.x, world.puck_y[number] - world.y, facing
            )
            puck = jnp.where((world.carried != number) & (seen > puck), seen, puck)
        carrying = (world.carried != NO_PUCK).astype(jnp.float32)
        nest = self._sight(-world.x, -world.y, facing)
        return self._proximity(world, facing), carrying, puck, nest

    def _proximity(self, world: World, facing: Direction) -> Float32[Array, "sensors robots"]:
        rules, axis = self.rules, _turned(facing, RIM)
        x, y = world.x + rules.robot_radius * axis[0], world.y + rules.robot_radius * axis[1]
        total = jnp.zeros_like(x)
        for ray in range(rules.rays):
            east, north = _turned(axis, (self.rays[0][ray], self.rays[1][ray]))
            across, up = (
                rules.wall - jnp.where(east > 0, x, -x),
                rules.wall - jnp.where(north > 0, y, -y),
            )
            east, north = jnp.abs(east), jnp.abs(north)
            # Which wall comes first is settled without dividing, which leaves one division.
            side_first = across * north < up * east
            gap, pace = jnp.where(side_first, across, up), jnp.where(side_first, east, north)
            reading = 1 - gap / (pace * rules.proximity_range)
            total += jnp.where(reading > 0, reading, 0)
        return total * (1 / rules.rays)

    def _sight(self, east: Array, north: Array, facing: Direction) -> Array:
        distance = jnp.sqrt(east * east + north * north)
        ahead = east * facing[0] + north * facing[1] >= self.edge_of_sight * distance
        reading = 1 - distance / self.rules.sight_range
        return jnp.where(ahead & (reading > 0), reading, 0)


def build_sensors(rules: Rules) -> Sensors:
    """`rules` has an axis of robots."""
    fan = np.linspace(-1, 1, rules.rays, dtype=np.float32) * (rules.rays > 1)
    rays = direction(jnp.asarray(fan[:, None] * rules.ray_spread))
    return Sensors(rules, rays, direction(jnp.asarray(rules.sight_spread))[0])


def _turned(one: tuple[Array, ...], by: tuple[Array | np.ndarray, ...]) -> Direction:
    return one[0] * by[0] - one[1] * by[1], one[1] * by[0] + one[0] * by[1]
