"""One forager in its own arena: at each step it senses, drives and handles pucks."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float32, Key, UInt32

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.engine.perturbations import with_fields
from mtevo_jax.networks.ports import Port, ranges_of
from mtevo_jax.worlds.common.geometry import Direction, differential_drive, direction, turned
from mtevo_jax.worlds.foraging.settings import PORTS, PROXIMITY_SENSORS, WHEELS, ForagingArena

State = dict[str, Any]
Wheels = Float32[Array, "2"]  # left and right
NO_PUCK = -1
ANGLES = ("ray_spread", "sight_spread")
# A robot's place and load, and its pucks. On-line, these carry over from one trial to the next.
PLACE = ("x", "y", "heading", "carried", "puck_x", "puck_y")

# Means over a trial: the speed, and the distance from the centre in x or y, as shares of the most.
DESCRIPTORS = (Port("speed"), Port("range"))

# The angles of the proximity sensors on a quarter of the rim. The others are quarter turns of them.
FIRST_SENSORS = np.arange(PROXIMITY_SENSORS // 4) * (2 * math.pi / PROXIMITY_SENSORS)


@pytree
class Forager:
    """The world of Heinerman et al. Its fields are the `arena`'s, with angles in radians."""

    wall: ArrayLike
    nest_radius: ArrayLike
    puck_nearest: ArrayLike
    puck_farthest: ArrayLike
    reach: ArrayLike
    start_within: ArrayLike
    restart_beyond: ArrayLike
    robot_radius: ArrayLike
    axis: ArrayLike
    top_speed: ArrayLike
    wheel_noise: ArrayLike
    step_seconds: ArrayLike
    ray_spread: ArrayLike
    proximity_range: ArrayLike
    sight_range: ArrayLike
    sight_spread: ArrayLike
    pucks: int = static()
    steps: int = static()
    rays: int = static()
    task: str = static()
    has_parts: bool = static(default=False)  # whether it also scores `pucks` and `thrift`

    senses, actions, descriptors = PORTS.senses, PORTS.actions, ranges_of(DESCRIPTORS)

    @classmethod
    def of(cls, arena: ForagingArena, task: str, has_parts: bool = False) -> "Forager":
        values = arena.model_dump()
        counts = {name: values.pop(name) for name in ("pucks", "steps", "rays")}
        values |= {name: math.radians(values[name]) for name in ANGLES}
        traced: dict[str, Any] = {name: np.float32(value) for name, value in values.items()}
        return cls(**traced, **counts, task=task, has_parts=has_parts)

    def with_settings(self, values: Mapping[str, Any]) -> "Forager":
        angles = {name: jnp.radians(values[name]) for name in values.keys() & ANGLES}
        return with_fields(self, {**values, **angles})

    def start(self, key: Key[Array, ""]) -> State:
        place_key, trial_key = jax.random.split(key)
        return self.start_at(trial_key, self.fresh_place(place_key))

    def fresh_place(self, key: Key[Array, ""]) -> State:
        random_words = jax.random.bits(key, (3 + self.pucks,), jnp.uint32)
        x, y, turn = draws.signed_unit(random_words[:3])
        pose = x * self.start_within, y * self.start_within, turn * math.pi
        values = *pose, jnp.int32(NO_PUCK), *self._puck_place(random_words[3:])
        return dict(zip(PLACE, values, strict=True))

    def start_at(self, key: Key[Array, ""], place: State) -> State:
        """A trial draws from a stream of its own, since a key for each step would cost more."""
        fan = np.linspace(-1, 1, self.rays, dtype=np.float32) * (self.rays > 1)
        axes = jnp.asarray(FIRST_SENSORS, jnp.float32)
        return place | {
            "stream": jax.random.bits(key, (2,), jnp.uint32),
            "time": jnp.int32(0),
            "wheels": jnp.zeros(WHEELS, jnp.float32),
            "score": jnp.int32(0),
            # Sums over the trial, of the wheels' speeds, the robot's speed and its range.
            **dict.fromkeys(("effort", "speed", "range"), jnp.float32(0)),
            # The first sensors' directions from the heading, which stay the same.
            "axes": direction(axes),
            "rays": direction(axes[:, None] + fan * jnp.asarray(self.ray_spread)),
            "edge_of_sight": jnp.cos(self.sight_spread),
        }

    def sense(self, state: State) -> Float32[Array, "11"]:
        facing, edge = direction(state["heading"]), state["edge_of_sight"]

        def squared_distance_if_seen(east: Array, north: Array) -> Array:
            """Infinite outside the field of view. Signed squares compare as their roots would."""
            squared, ahead = east * east + north * north, east * facing[0] + north * facing[1]
            is_seen = ahead * jnp.abs(ahead) >= edge * jnp.abs(edge) * squared
            return jnp.where(is_seen, squared, jnp.inf)

        pucks = squared_distance_if_seen(state["puck_x"] - state["x"], state["puck_y"] - state["y"])
        nearest = jnp.where(jnp.arange(self.pucks) != state["carried"], pucks, jnp.inf).min()
        nest = squared_distance_if_seen(-state["x"], -state["y"])
        sights = jnp.maximum(1 - jnp.sqrt(jnp.stack([nearest, nest])) / self.sight_range, 0)
        carrying = (state["carried"] != NO_PUCK).astype(jnp.float32)
        return jnp.concatenate([self._proximity(state, facing), carrying[None], sights])

    def step(self, key: Any, state: State, actions: Wheels) -> State:
        """The wheels take on the actions one step late."""
        random_word, (left, right) = draws.nth_word(state["stream"], state["time"]), state["wheels"]
        return self.handle_pucks(state | self._driven(state), random_word) | {
            "time": state["time"] + 1,
            "wheels": self.wheel_speeds(actions, random_word),
            "effort": state["effort"] + jnp.abs(left) + jnp.abs(right),
            "speed": state["speed"] + jnp.abs(left + right),
            "range": state["range"] + jnp.maximum(jnp.abs(state["x"]), jnp.abs(state["y"])),
        }

    def score(self, state: State) -> dict[str, Array]:
        thrift = 1 - state["effort"] / (WHEELS * self.steps) / self.top_speed
        parts = {"pucks": state["score"], "thrift": thrift} if self.has_parts else {}
        return {"fitness": state["score"]} | parts

    def describe(self, state: State) -> tuple[Array, Array]:
        speed = state["speed"] / self.steps / (2 * jnp.asarray(self.top_speed))
        return speed, state["range"] / self.steps / self.wall

    def handle_pucks(self, state: State, random_word: UInt32[Array, ""]) -> State:
        """Deliver, and then pick up. A carried puck is hidden, at its next place."""
        x, y, pucks = state["x"], state["y"], (state["puck_x"], state["puck_y"])
        delivers = (state["carried"] != NO_PUCK) & (x * x + y * y < jnp.square(self.nest_radius))
        carried = jnp.where(delivers, NO_PUCK, state["carried"])
        squared = jnp.square(pucks[0] - x) + jnp.square(pucks[1] - y)
        picks_up = (carried == NO_PUCK) & (squared < jnp.square(self.reach)).any()

        def pick_up() -> tuple[Array, ...]:
            nearest = lax.argmin(squared, 0, jnp.int32)
            places = zip(pucks, self._puck_place(draws.scrambled(random_word)), strict=True)
            moved = (old.at[nearest].set(new) for old, new in places)
            return nearest if self.task == "deliver" else carried, *moved

        load, puck_x, puck_y = lax.cond(picks_up, pick_up, lambda: (carried, *pucks))
        score = state["score"] + (delivers if self.task == "deliver" else picks_up)
        return state | {"carried": load, "puck_x": puck_x, "puck_y": puck_y, "score": score}

    def wheel_speeds(self, actions: Wheels, random_word: UInt32[Array, ""]) -> Wheels:
        """Each wheel's noise is normal. One word gives both."""
        normal = draws.normal_pair(random_word)
        return jnp.clip(actions * (1 + self.wheel_noise * normal), -1, 1) * self.top_speed

    def _driven(self, state: State) -> State:
        """Move along the old heading, and then turn. A wall stops the move, but not the turn."""
        pose, wheels = (state["x"], state["y"], state["heading"]), state["wheels"]
        x, y, heading = differential_drive(pose, wheels, axle=self.axis, seconds=self.step_seconds)
        limit = jnp.asarray(self.wall) - self.robot_radius
        clear = (jnp.abs(x) < limit) & (jnp.abs(y) < limit)
        x, y = jnp.where(clear, x, state["x"]), jnp.where(clear, y, state["y"])
        return {"x": x, "y": y, "heading": heading}

    def _proximity(self, state: State, facing: Direction) -> Float32[Array, "8"]:
        """Rays a quarter turn apart share their divisions, which are most of a ray's cost."""
        axes, rays = turned(facing, state["axes"]), turned(facing, state["rays"])
        # A ray's length in ranges, for each metre that it goes east, and north. Never infinite.
        per_metre = tuple(1 / (part * self.proximity_range + 1e-30) for part in rays)

        def to_wall(place: Array, axis: Array, per_metre: Array) -> Array:
            rim = place + self.robot_radius * axis
            return self.wall * jnp.abs(per_metre) - rim[:, None] * per_metre

        readings = []
        for _ in range(4):
            across, up = map(to_wall, (state["x"], state["y"]), axes, per_metre)
            # Unlike `minimum`, a comparison need not propagate NaN, and is one instruction.
            length = jnp.where(across < up, across, up)
            clear = jnp.where(length < 1, length, 1).sum(axis=1)
            readings.append((self.rays - clear) * (1 / self.rays))
            axes, per_metre = (-axes[1], axes[0]), (-per_metre[1], per_metre[0])
        return jnp.concatenate(readings)

    def _puck_place(self, random_words: UInt32[Array, "..."]) -> tuple[Array, Array]:
        """A place at a uniform radius and a uniform angle."""
        out, around = draws.halves(random_words)
        radius = self.puck_nearest + out * (jnp.asarray(self.puck_farthest) - self.puck_nearest)
        east, north = direction((around - 0.5) * (2 * math.pi))
        return radius * east, radius * north
