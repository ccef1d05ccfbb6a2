"""The foraging world in NumPy, for many robots at once: a baseline's simulator."""

from collections.abc import Callable

import numpy as np

from mtevo_jax.worlds.foraging.settings import PROXIMITY_SENSORS, SENSES, ForagingArena

W = ForagingArena()
RIM = np.exp(2j * np.pi * np.arange(PROXIMITY_SENSORS) / PROXIMITY_SENSORS).astype(np.complex64)
FAN = np.exp(1j * np.radians(W.ray_spread) * np.linspace(-1, 1, W.rays)).astype(np.complex64)


class Robots:
    """Each in an arena of its own. Places are complex numbers, and the nest is the last target."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self.rng = rng
        corner = rng.uniform(-W.start_within, W.start_within, (2, count))
        self.place = (corner[0] + 1j * corner[1]).astype(np.complex64)
        self.heading = rng.uniform(-np.pi, np.pi, count).astype(np.float32)
        self.targets = np.zeros((W.pucks + 1, count), np.complex64)
        self.targets[:-1] = self._puck_places((W.pucks, count))
        self.carried = np.full(count, -1)

    def trial(self, act: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`act` turns senses into outputs from 0 to 1, with a column for each robot."""
        noise = 1 + W.wheel_noise * self.rng.standard_normal((W.steps, 2, len(self.place)), "f")
        wheels, score = np.zeros(noise.shape[1:], np.float32), np.zeros(len(self.place), int)
        for luck in noise:
            facing = np.cos(self.heading) + 1j * np.sin(self.heading)
            outputs = act(self.sense(facing))
            score += self.move(facing, wheels)
            wheels = np.clip((2 * outputs - 1) * luck, -1, 1) * W.top_speed
        return score

    def sense(self, facing: np.ndarray) -> np.ndarray:
        senses = np.zeros((SENSES, len(facing)), np.float32)
        # Rays are cast only for the robots that could see a wall.
        out = np.maximum(np.abs(self.place.real), np.abs(self.place.imag))
        near = np.flatnonzero(out > W.wall - W.robot_radius - W.proximity_range)
        axes = RIM[:, None] * facing[near]
        rim, rays = self.place[near] + W.robot_radius * axes, FAN[:, None, None] * axes
        with np.errstate(divide="ignore"):
            east, north = np.ascontiguousarray(rays.real), np.ascontiguousarray(rays.imag)
            gaps = np.minimum(
                (np.copysign(W.wall, east) - rim.real) / east,
                (np.copysign(W.wall, north) - rim.imag) / north,
            )
        senses[:8, near] = np.maximum(1 - gaps / W.proximity_range, 0).mean(axis=0)

        offsets = (self.targets - self.place) * facing.conj()
        distance = np.abs(offsets)
        seen = offsets.real >= np.float32(np.cos(np.radians(W.sight_spread))) * distance
        seen &= np.arange(W.pucks + 1)[:, None] != self.carried
        sight = seen * np.maximum(1 - distance / W.sight_range, 0)
        senses[8], senses[9], senses[10] = self.carried >= 0, sight[:-1].max(axis=0), sight[-1]
        return senses

    def move(self, facing: np.ndarray, wheels: np.ndarray) -> np.ndarray:
        """Also says who delivers."""
        moved = self.place + W.step_seconds * (wheels[0] + wheels[1]) / 2 * facing
        clear = np.maximum(np.abs(moved.real), np.abs(moved.imag)) < W.wall - W.robot_radius
        self.place = np.where(clear, moved, self.place)
        self.heading += W.step_seconds / W.axis * (wheels[1] - wheels[0])
        distance = np.abs(self.targets - self.place)
        delivers = (self.carried >= 0) & (distance[-1] < W.nest_radius)
        self.carried[delivers] = -1
        picks = np.flatnonzero((self.carried < 0) & (distance[:-1].min(axis=0) < W.reach))
        if len(picks):
            self.carried[picks] = distance[:-1, picks].argmin(axis=0)
            self.targets[self.carried[picks], picks] = self._puck_places(picks.shape)
        return delivers

    def _puck_places(self, shape: tuple[int, ...]) -> np.ndarray:
        radius = self.rng.uniform(W.puck_nearest, W.puck_farthest, shape)
        return radius * np.exp(2j * np.pi * self.rng.random(shape))
