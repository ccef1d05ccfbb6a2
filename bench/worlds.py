"""Small worlds as users write them: one robot each, in plain JAX, with no thought for `fuse`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(7))]
COSINE = [(-1) ** n / math.factorial(2 * n) for n in reversed(range(7))]


def _wrapped(angle: Array) -> Array:
    return angle - 2 * math.pi * jnp.floor(angle * (0.5 / math.pi) + 0.5)


def _direction(angle: Array) -> tuple[Array, Array]:
    """Polynomials, since under `vmap` XLA would call the C library once for each robot."""
    half = angle / 2
    sine, cosine = jnp.zeros_like(half), jnp.zeros_like(half)
    for of_sine, of_cosine in zip(SINE, COSINE, strict=True):
        sine, cosine = sine * (half * half) + of_sine, cosine * (half * half) + of_cosine
    sine *= half
    return cosine * cosine - sine * sine, 2 * sine * cosine


def _tanh(x: Array) -> Array:
    x = jnp.clip(x, -4.97, 4.97)
    s = x * x
    return x * (135135 + s * (17325 + s * (378 + s))) / (135135 + s * (62370 + s * (3150 + 28 * s)))


def maze(walls: Array, first: Array, second: Array) -> Array:
    """Three range finders among ten walls, and a 5-8-2 network."""
    start, along = walls[:, :2], walls[:, 2:] - walls[:, :2]

    def step(robot: Any, _: None) -> Any:
        place, heading, bumped = robot
        angles = _wrapped(heading + np.float32([-math.pi / 4, 0, math.pi / 4]))
        east, north = (part[:, None] for part in _direction(angles))
        gap, cross = start - place, east * along[:, 1] - north * along[:, 0]
        reach = (gap[:, 0] * along[:, 1] - gap[:, 1] * along[:, 0]) / cross
        share = (gap[:, 0] * north - gap[:, 1] * east) / cross
        meets = (reach > 0) & (share >= 0) & (share <= 1)
        ranges = jnp.where(meets, jnp.minimum(reach, 0.2), 0.2).min(1)
        senses = jnp.concatenate([5 * ranges, jnp.stack([bumped, 1.0])])
        wheels = 0.025 * _tanh(jnp.maximum(senses @ first, 0) @ second)
        moved = place + wheels.mean() * jnp.stack([east[1, 0], north[1, 0]])
        nearest = jnp.clip(((moved - start) * along).sum(1) / (along * along).sum(1), 0, 1)
        hits = (((start + nearest[:, None] * along - moved) ** 2).sum(1) < 0.015**2).any()
        heading = _wrapped(heading + (wheels[1] - wheels[0]) / 0.03)
        return (jnp.where(hits, place, moved), heading, hits * 1.0), None

    robot = jnp.float32([0.15, 0.15]), jnp.float32(1.57), jnp.float32(0)
    return lax.scan(step, robot, length=250)[0][0]


def cart_pole(first: Array, second: Array) -> Array:
    """A 4-16-2 network pushes a cart, until the pole falls."""

    def step(now: Any) -> Any:
        time, state = now
        _, speed, angle, spin = state
        force = 20.0 * jnp.argmax(jnp.tanh(state @ first) @ second) - 10
        push = (force + 0.05 * spin**2 * jnp.sin(angle)) / 1.1
        inertia = 0.5 * (4 / 3 - jnp.cos(angle) ** 2 / 11)
        turn = (9.8 * jnp.sin(angle) - jnp.cos(angle) * push) / inertia
        change = jnp.stack([speed, push - 0.05 * turn * jnp.cos(angle) / 1.1, spin, turn])
        return time + 1, state + 0.02 * change

    def stands(now: Any) -> Array:
        return (now[0] < 500) & (jnp.abs(now[1][0]) < 2.4) & (jnp.abs(now[1][2]) < 0.21)

    return lax.while_loop(stands, step, (0, jnp.float32([0, 0, 0.03, 0])))[0]


def light_seeker(key: Array, weights: Array, rates: Array) -> Array:
    """A noisy continuous-time network of 12 neurons drives towards a light. It keeps its path."""

    def step(robot: Any, key: Array) -> Any:
        place, heading, potentials = robot
        bearing = jnp.arctan2(-place[1], -place[0]) - heading
        light = jnp.cos(bearing + jnp.array([0.6, -0.6])) * jnp.exp(-jnp.linalg.norm(place))
        sensed = jnp.zeros(12).at[:2].set(light + 0.05 * jax.random.normal(key, (2,)))
        drive = weights @ jax.nn.sigmoid(potentials) + sensed
        potentials += 0.1 * jnp.abs(rates) * (drive - potentials)
        left, right = jnp.tanh(potentials[-2:])
        place += 0.02 * (left + right) * jnp.stack([jnp.cos(heading), jnp.sin(heading)])
        return (place, (heading + 0.2 * (right - left)) % (2 * math.pi), potentials), place

    return lax.scan(step, (jnp.ones(2), 0.0, jnp.zeros(12)), jax.random.split(key, 200))[1]


def swarm(places: Array, gains: Array) -> Array:
    """Twenty robots that each feel all the others."""

    def step(now: Any, _: None) -> Any:
        places, speeds = now
        gaps = places[None] - places[:, None]
        squared = (gaps**2).sum(axis=2, keepdims=True) + 0.01
        pull = (gaps * (gains[0] - gains[1] / squared) * (squared < 1)).mean(axis=1)
        speeds = jnp.clip(speeds + 0.1 * pull + 0.1 * gains[2] * (speeds.mean(0) - speeds), -1, 1)
        return (places + 0.05 * speeds, speeds), None

    return lax.scan(step, (places, jnp.zeros_like(places)), length=50)[0][0].std()


def learner(key: Array, food: Array) -> Array:
    """Q-learning on a 32 x 32 map whose food it eats. Both tables are its own."""
    moves = jnp.array([[0, 1], [1, 0], [0, -1], [-1, 0]])

    def step(time: Array, now: Any) -> Any:
        place, food, values, eaten = now
        chance, word = jax.random.uniform(jax.random.fold_in(key, time), (2,))
        best = jnp.argmax(values[*place])
        action = lax.cond(chance < 0.2, lambda: (4 * word).astype(int), lambda: best)
        there = (place + moves[action]) % 32
        reward = food[*there]
        error = reward + 0.9 * values[*there].max() - values[*place, action]
        values = values.at[*place, action].add(0.3 * error)
        return there, food.at[*there].set(0), values, eaten + reward

    return lax.fori_loop(0, 500, step, (jnp.array([16, 16]), food, jnp.zeros((32, 32, 4)), 0.0))[3]


def arm(first: Array, second: Array, third: Array, goal: Array) -> Array:
    """A 14-64-64-6 network moves six joints to a goal."""

    def tip(angles: Array) -> Array:
        turned = jnp.cumsum(angles)
        return jnp.stack([jnp.cos(turned).mean(), jnp.sin(turned).mean()])

    def step(now: Any, _: None) -> Any:
        angles, speeds = now
        senses = jnp.concatenate([angles, speeds, goal - tip(angles)])
        torques = jnp.tanh(jax.nn.relu(jax.nn.relu(senses @ first) @ second / 8) @ third / 8)
        speeds = 0.9 * speeds + 0.1 * torques
        return (angles + 0.1 * speeds, speeds), jnp.linalg.norm(senses[-2:])

    return lax.scan(step, (jnp.zeros(6), jnp.zeros(6)), length=100)[1].mean()


class World(NamedTuple):
    episode: Callable[..., Any]
    arguments: tuple[Any, ...]
    axes: Any = 0


def worlds(robots: int) -> dict[str, World]:
    rng, keys = np.random.default_rng(0), jax.random.split(jax.random.key(0), robots)

    def each(*shapes: tuple[int, ...]) -> list[np.ndarray]:
        return [rng.standard_normal((robots, *shape), np.float32) for shape in shapes]

    walls = np.float32(
        [[0, 0, 1, 0], [1, 0, 1, 1], [1, 1, 0, 1], [0, 1, 0, 0], *rng.random((6, 4))]
    )
    *layers, goals = each((14, 64), (64, 64), (64, 6), (2,))
    return {
        "maze": World(maze, (walls, *each((5, 8), (8, 2))), (None, 0, 0)),
        "cart-pole": World(cart_pole, (*each((4, 16), (16, 2)),)),
        "light seeker": World(light_seeker, (keys, *each((12, 12), (12,)))),
        "swarm": World(swarm, (*each((20, 2), (3,)),)),
        "Q-learner": World(learner, (keys, np.float32(rng.random((32, 32)) < 0.2)), (0, None)),
        "arm": World(arm, (*layers, goals)),
        "arm, one network": World(arm, (*(one[0] for one in layers), goals), (None, None, None, 0)),
    }
