"""Programs in many styles, written with no thought for `fuse`, to find where it loses to `vmap`.

Each function takes one robot's arguments. `program` gives their shapes and the number of robots.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random

KEY = "key"


class Shared(tuple):
    """The shape of an argument that all the robots share."""


class Program(NamedTuple):
    episode: Callable[..., Any]
    robots: int
    shapes: tuple[Any, ...]

    @property
    def axes(self) -> tuple[int | None, ...]:
        return tuple(None if isinstance(shape, Shared) else 0 for shape in self.shapes)

    def arguments(self) -> list[jax.Array]:
        """Random keys, and normal floats."""
        rng = np.random.default_rng(0)

        def drawn(shape: Any, axis: int | None) -> jax.Array:
            if shape == KEY:
                return random.split(random.key(0), self.robots)
            rows = () if axis is None else (self.robots,)
            return jnp.asarray(rng.standard_normal((*rows, *shape), np.float32))

        return list(map(drawn, self.shapes, self.axes))


PROGRAMS: dict[str, Program] = {}


def program(robots: int, *shapes: Any) -> Callable[..., Any]:
    def register(episode: Callable[..., Any]) -> Callable[..., Any]:
        PROGRAMS[episode.__name__] = Program(episode, robots, shapes)
        return episode

    return register


def repeat(step, state, times):
    return lax.fori_loop(0, times, lambda _, state: step(state), state)


# Branches


@program(64, (8,))
def log_in_a_branch(push):
    def step(now, t):
        log, x = now
        x = x * 0.9 + push
        return (lax.cond(t % 10 == 0, lambda: log.at[t // 10].set(x), lambda: log), x), None

    return lax.scan(step, (jnp.zeros((500, 8)), push), jnp.arange(5000))[0][0].sum()


@program(32, (128, 128), (128, 128), (128,))
def layer_before_a_branch(first, second, x):
    def step(x):
        hidden = jnp.tanh(first @ x)
        return lax.cond(x[0] > -2, lambda: jnp.tanh(second @ hidden), lambda: x)

    return repeat(step, x, 50)


@program(256, KEY)
def switch_on_a_map(key):
    def step(now, key):
        grid, place = now
        actions = [
            lambda: (grid.at[place[0], place[1]].add(1.0), place),
            lambda: (grid, (place + jnp.array([1, 0])) % 40),
            lambda: (grid.at[place[0]].multiply(0.5), (place + jnp.array([0, 1])) % 40),
        ]
        return lax.switch(random.randint(key, (), 0, 3), actions), None

    start = jnp.zeros((40, 40)), jnp.zeros(2, jnp.int32)
    return lax.scan(step, start, random.split(key, 100))[0][0].sum()


@program(128, (6,))
def replay_buffer(x):
    def step(t, now):
        buffer, x = now
        x = jnp.sin(x * 1.1 + buffer[(t * 7) % 1000])
        buffer = lax.cond(t % 3 == 0, lambda b: b.at[t % 1000].set(x), lambda b: b, buffer)
        return lax.cond(t % 500 == 499, lambda b: b * 0.5, lambda b: b, buffer), x

    return lax.fori_loop(0, 2000, step, (jnp.zeros((1000, 6)), x))[1]


# Large arrays


@program(32, (200, 200), (200, 200))
def matrix_product(a, b):
    return a @ b


@program(64, (48, 48))
def game_of_life(noise):
    def step(alive):
        shifts = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
        near = sum(jnp.roll(alive, shift, (0, 1)) for shift in shifts)
        return ((near == 3) | (alive == 1) & (near == 2)).astype(jnp.int32)

    return repeat(step, (noise > 0).astype(jnp.int32), 50).sum()


@program(256, (256, 256), (2,))
def look_ups(heights, start):
    def step(place):
        row, column = jnp.abs(place * 100).astype(jnp.int32) % 256
        return place + heights[row, column]

    return repeat(step, start, 10)


@program(64, (64, 64))
def diffusion(field):
    def step(u):
        padded = jnp.pad(u, 1, mode="edge")
        around = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
        return u + 0.1 * (around - 4 * u)

    return repeat(step, field, 40).std()


@program(100, Shared((512, 32)), (32, 64), (64, 10))
def classifier(data, first, second):
    return jax.nn.log_softmax(jax.nn.relu(data @ first) @ second)[:, 0].mean()


@program(256, Shared((256, 256)), (256,))
def shared_reservoir(weights, x):
    return repeat(lambda x: jnp.tanh(weights @ x / 16), x, 50).sum()


@program(64, (32, 16), (3, 16, 16))
def attention(tokens, weights):
    def step(x):
        queries, keys, values = (x @ matrix / 4 for matrix in weights)
        x = x + jax.nn.softmax(queries @ keys.T / 4) @ values
        return (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)

    return repeat(step, tokens, 10).sum()


@program(128, (40, 128), (8,))
def lstm(weights, x):
    def step(now):
        h, c = now
        i, f, g, o = jnp.split(jnp.concatenate([x, h]) @ weights / 6, 4)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return jax.nn.sigmoid(o) * jnp.tanh(c), c

    return repeat(step, (jnp.zeros(32), jnp.zeros(32)), 100)[0]


@program(128, (48, 48), (48,))
def hebbian(weights, x):
    def step(now):
        weights, x = now
        y = jnp.tanh(weights @ x)
        return jnp.clip(weights + 0.01 * jnp.outer(y, x), -3, 3), y

    return repeat(step, (weights, x), 50)[1]


@program(32, (100, 3))
def n_bodies(places):
    def step(now):
        places, speeds = now
        gaps = places[None] - places[:, None]
        pulls = gaps / (jnp.sum(gaps**2, axis=-1, keepdims=True) + 0.1) ** 1.5
        return places + 0.01 * speeds, speeds + 0.01 * pulls.sum(axis=1)

    return repeat(step, (places, jnp.zeros_like(places)), 10)[0]


@program(1000, (1000,))
def rastrigin(genes):
    return jnp.sum(genes**2 - 10 * jnp.cos(2 * jnp.pi * genes))


@program(2000, (500,))
def sphere(genes):
    return jnp.sum(genes**2)


@program(512, (3,))
def trajectory(push):
    def step(x, _):
        x = x * 0.99 + push
        return x, x

    return lax.scan(step, push, length=2000)[1]


@program(64, (20, 20), (20,), Shared((64, 20)))
def learning_by_gradient(first, second, data):
    def loss(weights):
        return jnp.mean((jnp.tanh(data @ weights[0]) @ weights[1] - data[:, 0]) ** 2)

    def step(weights):
        return jax.tree.map(lambda w, g: w - 0.01 * g, weights, jax.grad(loss)(weights))

    return loss(repeat(step, (first, second), 20))


# Sorting, searching and counting


@program(64, (2000,))
def median(values):
    return jnp.median(values)


@program(128, (30, 2))
def nearest_neighbours(places):
    def step(places):
        distances = jnp.linalg.norm(places[:, None] - places, axis=-1)
        nearest = jnp.argsort(distances, axis=1)[:, 1:4]
        return places + 0.1 * (places[nearest].mean(axis=1) - places)

    return repeat(step, places, 5)


@program(256, (1000,))
def histogram(values):
    shares = jnp.histogram(values, 32, (-3, 3))[0] / 1000
    return -jnp.sum(jnp.where(shares > 0, shares * jnp.log(shares), 0))


@program(64, (24, 24))
def flood_fill(noise):
    def spread(now):
        seen = now[0]
        wide = jnp.pad(seen, 1)
        grown = seen | wide[:-2, 1:-1] | wide[2:, 1:-1] | wide[1:-1, :-2] | wide[1:-1, 2:]
        grown = seen | grown & (noise < 0.7)
        return grown, (grown != seen).any()

    start = jnp.zeros((24, 24), bool).at[12, 12].set(True), True
    return lax.while_loop(lambda now: now[1], spread, start)[0].sum()


@program(128, KEY)
def particle_filter(key):
    def step(particles, key):
        move, pick = random.split(key)
        particles += 0.1 * random.normal(move, particles.shape)
        weights = jax.nn.softmax(-(particles**2))
        return random.choice(pick, particles, particles.shape, p=weights), particles.mean()

    return lax.scan(step, jnp.linspace(-1, 1, 200), random.split(key, 10))[1]


@program(64, (200,), (1000,), (1000,))
def sparse_network(x, weights, ends):
    sources, targets = (jnp.abs(ends * n).astype(jnp.int32) % 200 for n in (977, 1931))
    return repeat(
        lambda x: jnp.tanh(jax.ops.segment_sum(weights * x[sources], targets, 200)), x, 20
    )


@program(200, Shared((100, 2)), (100,))
def tour_length(cities, priorities):
    route = cities[jnp.argsort(priorities)]
    return jnp.linalg.norm(route - jnp.roll(route, 1, axis=0), axis=1).sum()


@program(128, (4,))
def sliding_window(x):
    def step(window):
        newest = jnp.tanh(window.mean(axis=0) + x)
        return jnp.roll(window, -1, axis=0).at[-1].set(newest)

    return repeat(step, jnp.zeros((100, 4)), 200)[-1]


@program(32, (50, 50))
def value_iteration(rewards):
    def step(values):
        moves = jnp.stack([jnp.roll(values, by, axis) for by in (-1, 1) for axis in (0, 1)])
        return rewards + 0.9 * moves.max(axis=0)

    return repeat(step, rewards, 50).mean()


# Worlds and learners


@program(128, KEY, (4, 9))
def ant_trails(key, rules):
    def step(now, key):
        scent, ants = now
        patch = jax.vmap(lambda at: lax.dynamic_slice(scent, at, (3, 3)).ravel())(ants)
        moves = random.categorical(key, patch @ rules.T)
        ants = (ants + jnp.array([[0, 1], [1, 0], [0, -1], [-1, 0]])[moves]) % 30
        return (0.98 * scent.at[ants[:, 0], ants[:, 1]].add(1.0), ants), None

    start = jnp.zeros((32, 32)), jnp.full((10, 2), 15)
    return lax.scan(step, start, random.split(key, 50))[0][0].var()


@program(64, (100, 100), (100,))
def spiking_network(weights, drive):
    def step(now, _):
        voltage, spikes = now
        voltage = jnp.where(spikes, 0, 0.9 * voltage) + spikes @ weights / 10 + 0.2 * drive
        return (voltage, voltage > 1), (voltage > 1).sum()

    return lax.scan(step, (jnp.zeros(100), jnp.zeros(100, bool)), length=100)[1]


@program(64, (16, 16, 8), (24, 32), (32, 8))
def neural_automaton(cells, first, second):
    def step(cells):
        slopes = [jnp.roll(cells, 1, axis) - jnp.roll(cells, -1, axis) for axis in (0, 1)]
        seen = jnp.concatenate([cells, *slopes], axis=-1)
        return cells + 0.01 * jax.nn.relu(seen @ first) @ second

    return repeat(step, cells, 10).mean()


@program(256, (6, 6), (100, 6))
def kalman_filter(motion, readings):
    def step(now, reading):
        mean, spread = motion @ now[0] / 4, motion @ now[1] @ motion.T / 16 + jnp.eye(6)
        gain = spread / (jnp.diag(spread) + 1)
        return (mean + gain @ (reading - mean) / 6, spread - gain @ spread / 6), mean

    return lax.scan(step, (jnp.zeros(6), jnp.eye(6)), readings)[1]


@program(128, (60,), (60,))
def edit_distance(first, second):
    def row(above, letter):
        def cell(left, given):
            up, corner, other = given
            best = jnp.minimum(jnp.minimum(left, up) + 1, corner + ((letter > 0) != (other > 0)))
            return best, best

        later = lax.scan(cell, above[0] + 1, (above[1:], above[:-1], second))[1]
        return jnp.concatenate([above[:1] + 1, later]), None

    return lax.scan(row, jnp.arange(61), first)[0][-1]


@program(64, (300, 4))
def k_means(points):
    def step(centres):
        nearest = jnp.argmin(((points[:, None] - centres) ** 2).sum(axis=-1), axis=1)
        members = jax.nn.one_hot(nearest, 8)
        return members.T @ points / jnp.maximum(members.sum(axis=0), 1)[:, None]

    return repeat(step, points[:8], 10)


@program(32, (64, 64))
def shortest_paths(lengths):
    def through(node, known):
        return jnp.minimum(known, known[:, node, None] + known[node])

    return lax.fori_loop(0, 64, through, jnp.abs(lengths)).mean()


@program(200, (64, 3), Shared((128,)))
def register_machine(code, inputs):
    kinds, lefts, rights = (jnp.abs(code * 100).astype(jnp.int32) % jnp.array([4, 8, 8])).T

    def execute(registers, line):
        kind, left, right = line
        operations = [jnp.add, jnp.subtract, jnp.minimum, lambda a, b: jnp.tanh(a * b)]
        result = lax.switch(kind, operations, registers[left], registers[right])
        return registers.at[left].set(result), None

    registers = lax.scan(execute, jnp.tile(inputs, (8, 1)), (kinds, lefts, rights))[0]
    return jnp.mean((registers[0] - inputs**2) ** 2)


@program(64, (40, 2), (120,))
def soft_body(places, phases):
    ends = np.random.default_rng(0).integers(40, size=(2, 120))

    def step(now, t):
        places, speeds = now
        springs = places[ends[0]] - places[ends[1]]
        lengths = jnp.linalg.norm(springs + 1e-6, axis=1, keepdims=True)
        pulls = springs / lengths * (lengths - 1 - 0.1 * jnp.sin(t + phases)[:, None])
        forces = jnp.zeros_like(places).at[ends[0]].add(-pulls).at[ends[1]].add(pulls)
        return (places + 0.01 * speeds, 0.99 * speeds + 0.01 * forces), None

    return lax.scan(step, (places, jnp.zeros_like(places)), jnp.arange(100.0))[0][0].mean(axis=0)


@program(16, (784, 64), (64, 10), Shared((256, 784)))
def image_classifier(first, second, images):
    return jnp.mean(jnp.argmax(jnp.tanh(images @ first) @ second, axis=1) == 3)


# Controllers, games and estimators


@program(256, (12, 48), (16, 48), (200, 12))
def gru_on_a_recording(inputs, recurrent, readings):
    def step(h, given):
        (r, z, n), (hr, hz, hn) = jnp.split(given, 3), jnp.split(h @ recurrent / 4, 3)
        z = jax.nn.sigmoid(z + hz)
        h = z * h + (1 - z) * jnp.tanh(n + jax.nn.sigmoid(r + hr) * hn)
        return h, h[0]

    return jnp.mean(lax.scan(step, jnp.zeros(16), readings @ inputs / 3)[1] ** 2)


@program(64, KEY, (2,))
def sampling_planner(key, state):
    def cost(state, pushes):
        def step(state, push):
            speed = state[1] + 0.1 * (push - jnp.sin(state[0]))
            return jnp.array([state[0] + 0.1 * speed, speed]), jnp.cos(state[0])

        return lax.scan(step, state, pushes)[1].sum()

    def act(state, key):
        plans = random.normal(key, (64, 15))
        best = jax.nn.softmax(-jax.vmap(cost, (None, 0))(state, plans)) @ plans
        return state + jnp.array([state[1], best[0]]) * 0.1, best[0]

    return lax.scan(act, state, random.split(key, 10))[1]


@program(256, KEY, (8,))
def tetris_like(key, weights):
    def drop(board, key):
        heights = 20 - jnp.argmax(jnp.vstack([board, jnp.ones((1, 10), bool)]), axis=0)
        column = jnp.argmax(random.gumbel(key, (10,)) - jnp.abs(weights[0]) * heights)
        board = board.at[19 - heights[column], column].set(True)
        is_full = board.all(axis=1)
        board = (board & ~is_full[:, None])[jnp.argsort(~is_full, stable=True)]
        return board, is_full.sum()

    return lax.scan(drop, jnp.zeros((20, 10), bool), random.split(key, 100))[1].sum()


@program(64, (3,), Shared((64, 64)))
def occupancy_map(pose, world):
    angles, reach = jnp.linspace(0, 6.28, 32)[:, None], jnp.arange(1, 17)

    def step(now):
        belief, pose = now
        rows, columns = (
            (32 + 5 * pose[n] + reach * trig(angles + pose[2])).astype(jnp.int32) % 64
            for n, trig in enumerate((jnp.sin, jnp.cos))
        )
        is_hit = world[rows, columns] > 1
        is_seen = jnp.cumsum(is_hit, axis=1) - is_hit == 0
        return belief.at[rows, columns].add(is_seen * (2.0 * is_hit - 1)), pose + 0.05

    return jnp.abs(jnp.tanh(repeat(step, (jnp.zeros((64, 64)), pose), 30)[0])).mean()


@program(32, (4, 32), (32, 32), (32, 3))
def pattern_network(first, second, third):
    x, y = jnp.meshgrid(jnp.linspace(-1, 1, 64), jnp.linspace(-1, 1, 64))
    places = jnp.stack([x, y, jnp.hypot(x, y), jnp.ones_like(x)], axis=-1)
    return jax.nn.sigmoid(jnp.exp(-((jnp.sin(places @ first) @ second) ** 2)) @ third)


@program(128, (16, 16), (16, 8), Shared((300,)))
def hidden_markov_model(moves, emissions, signal):
    moves, emissions = jax.nn.log_softmax(moves), jax.nn.log_softmax(emissions)

    def step(belief, symbol):
        return jax.nn.logsumexp(belief[:, None] + moves, axis=0) + emissions[:, symbol], None

    symbols = jnp.abs(signal * 3).astype(jnp.int32) % 8
    return jax.nn.logsumexp(lax.scan(step, jnp.zeros(16), symbols)[0])


@program(64, (5, 5, 8), Shared((32, 32)))
def convolution_by_slices(filters, image):
    maps = sum(
        image[i : i + 28, j : j + 28, None] * filters[i, j] for i in range(5) for j in range(5)
    )
    return jax.nn.relu(maps).reshape(14, 2, 14, 2, 8).max(axis=(1, 3)).mean(axis=(0, 1))


@program(512, (20,), (20, 20))
def coupled_oscillators(phases, coupling):
    def slope(phases):
        return 1 + (coupling * jnp.sin(phases - phases[:, None])).mean(axis=1)

    def runge_kutta(y):
        a = slope(y)
        b = slope(y + 0.05 * a)
        c = slope(y + 0.05 * b)
        return y + (a + 2 * b + 2 * c + slope(y + 0.1 * c)) / 60

    return repeat(runge_kutta, phases, 10)


@program(128, (100,), (100,))
def knapsack(values, sizes):
    def consider(best, item):
        value, size = jnp.abs(item[0]), 1 + jnp.abs(item[1] * 20).astype(jnp.int32)
        with_it = jnp.where(jnp.arange(500) >= size, jnp.roll(best, size) + value, 0)
        return jnp.maximum(best, with_it), None

    return lax.scan(consider, jnp.zeros(500), (values, sizes))[0][-1]


@program(128, (7, 3), (3,))
def inverse_kinematics(links, goal):
    def miss(angles):
        frame = jnp.eye(4)
        for angle, link in zip(angles, links, strict=True):
            c, s = jnp.cos(angle), jnp.sin(angle)
            joint = jnp.eye(4).at[:3, :3].set(jnp.array([[c, 0, s], [s, 0, -c], [0, 1, 0]]))
            frame = frame @ joint.at[:3, 3].set(link)
        return jnp.sum((frame[:3, 3] - goal) ** 2)

    def goes_on(now):
        return (now[0] < 50) & (miss(now[1]) > 0.01)

    def descend(now):
        return now[0] + 1, now[1] - 0.02 * jax.grad(miss)(now[1])

    return lax.while_loop(goes_on, descend, (0, jnp.zeros(7)))
