"""One robot's 11 senses."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32

from mtevo_jax.core.angles import Direction, direction
from mtevo_jax.core.pytree import pytree
from mtevo_jax.worlds.foraging.settings import PROXIMITY_SENSORS
from mtevo_jax.worlds.foraging.state import NO_PUCK, Rules, World, turned

# The angles of the proximity sensors on a quarter of the rim. The others are quarter turns of them.
FIRST_SENSORS = np.arange(PROXIMITY_SENSORS // 4) * (2 * math.pi / PROXIMITY_SENSORS)


@pytree
class Sensors:
    """What stays the same through a trial. Directions are from the robot's heading."""

    rules: Rules
    axes: Direction  # of the first sensors
    rays: Direction  # of the first sensors, by sensor and ray
    edge_of_sight: Float32[Array, ""]  # the cosine of its angle

    def read(self, world: World, facing: Direction) -> Float32[Array, " senses"]:
        is_free = jnp.arange(self.rules.pucks) != world.carried
        pucks = self._squared_distance_if_seen(
            world.puck_x - world.x, world.puck_y - world.y, facing
        )
        nearest = jnp.where(is_free, pucks, jnp.inf).min()
        nest = self._squared_distance_if_seen(-world.x, -world.y, facing)
        sights = jnp.maximum(1 - jnp.sqrt(jnp.stack([nearest, nest])) / self.rules.sight_range, 0)
        carrying = (world.carried != NO_PUCK).astype(jnp.float32)
        return jnp.concatenate([self._proximity(world, facing), carrying[None], sights])

    def _proximity(self, world: World, facing: Direction) -> Float32[Array, " sensors"]:
        """Rays a quarter turn apart share their divisions, which are most of a ray's cost."""
        rules, axes, rays = self.rules, turned(facing, self.axes), turned(facing, self.rays)
        # A ray's length in ranges, for each metre that it goes east, and north. Never infinite.
        per_metre = tuple(1 / (part * rules.proximity_range + 1e-30) for part in rays)

        def to_wall(place: Array, axis: Array, per_metre: Array) -> Array:
            rim = place + rules.robot_radius * axis
            return rules.wall * jnp.abs(per_metre) - rim[:, None] * per_metre

        readings = []
        for _ in range(4):
            across, up = map(to_wall, (world.x, world.y), axes, per_metre)
            # Unlike `minimum`, a comparison need not pass NaN on, and is one instruction.
            length = jnp.where(across < up, across, up)
            clear = jnp.where(length < 1, length, 1).sum(axis=1)
            readings.append((rules.rays - clear) * (1 / rules.rays))
            axes, per_metre = (-axes[1], axes[0]), (-per_metre[1], per_metre[0])
        return jnp.concatenate(readings)

    def _squared_distance_if_seen(self, east: Array, north: Array, facing: Direction) -> Array:
        """Infinite outside the field of view. Signed squares compare as their roots would."""
        squared, ahead = east * east + north * north, east * facing[0] + north * facing[1]
        edge = self.edge_of_sight * jnp.abs(self.edge_of_sight)
        return jnp.where(ahead * jnp.abs(ahead) >= edge * squared, squared, jnp.inf)


def build_sensors(rules: Rules) -> Sensors:
    fan = np.linspace(-1, 1, rules.rays, dtype=np.float32) * (rules.rays > 1)
    axes = jnp.asarray(FIRST_SENSORS, jnp.float32)
    rays = direction(axes[:, None] + fan * jnp.asarray(rules.ray_spread))
    return Sensors(rules, direction(axes), rays, jnp.cos(rules.sight_spread))
