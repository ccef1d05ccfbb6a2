"""A problem and an evolver with nothing of the grid in them."""

import dataclasses
from types import SimpleNamespace
from typing import ClassVar

import jax
import jax.numpy as jnp

import mtevo_jax as mt
from mtevo_jax.core.population import Population, Scores
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.evolvers.ga.algorithm import GeneticAlgorithm


@pytree
class Near:
    """Be near `target`. Its state counts the evaluations."""

    target: float
    noise: float = 0.0
    deterministic: bool = static(default=True)

    def init(self, key):
        return jnp.int32(0)

    def evaluate(self, key, genomes, state):
        distance = jnp.abs(genomes - self.target)
        luck = self.noise * jax.random.normal(key, genomes.shape, jnp.float32)
        return Scores(luck - distance, {"distance": distance}), state + 1


@pytree
class Scripted:
    """Its population is row g of `script` in generation g, whatever the scores."""

    script: jax.Array

    def init(self, key):
        return jnp.int32(0), Population(self.script[0], Scores(self.script[0], {}))

    def population(self, state):
        return state[1]

    def rescore(self, state, scores):
        return state[0], Population(state[1].genomes, scores)

    def adopt(self, state, population):
        return state[0], population

    def ask(self, key, state):
        return self.script[state[0] + 1], state

    def tell(self, key, state, candidates):
        return state[0] + 1, candidates


def sample(key, count):
    return jax.random.uniform(key, (count,), jnp.float32)


def swap(key, mothers, fathers):
    return fathers, mothers


def jitter(key, genomes):
    return genomes + (sample(key, len(genomes)) - 0.5) / 4


def real_ga(size=20, newcomers=2, **operators):
    parts = {"sample": sample, "crossover": swap, "mutate": jitter} | operators
    return GeneticAlgorithm(**parts, size=size, newcomers=newcomers)


@mt.pytree
class Arm:
    """A planar arm, whose genes are its joints' angles. The smoother it bends, the fitter it is."""

    bonus: float = 0.0
    noise: float = 0.0
    deterministic: bool = mt.static(default=True)
    descriptors: ClassVar = {"x": (-1, 1), "y": (-1, 1)}

    def init(self, key):
        return None

    def evaluate(self, key, genomes, state):
        angles = jnp.cumsum(genomes, axis=1)
        hand = jnp.stack([jnp.cos(angles), jnp.sin(angles)], axis=2).mean(axis=1)
        fitness = (
            self.bonus - genomes.std(axis=1) + self.noise * jax.random.normal(key, hand.shape[:1])
        )
        return mt.Scores(fitness, {"reach": hand[:, 0]}, hand), None


@dataclasses.dataclass(frozen=True, eq=False)
class Lever:
    """An environment like gymnax's. Its reward is minus its first action."""

    OBSERVATION = (0.5, -1.5)
    space: object = dataclasses.field(
        default_factory=lambda: SimpleNamespace(low=-2.0, high=2.0, shape=(1,))
    )

    def action_space(self, params):
        return self.space

    def reset(self, key, params):
        return jnp.array(self.OBSERVATION), {"time": 0}

    def step(self, key, state, action, params):
        state["time"] += 1  # in place, as Brax's environments do
        return jnp.array(self.OBSERVATION), state, -1.0 * action.ravel()[0], False, {}


@mt.pytree
class Luck:
    """Every genome is worth 0, and its score is standard normal noise."""

    deterministic = False
    descriptors: ClassVar = {"x": (-1, 1), "y": (-1, 1)}

    def init(self, key):
        return None

    def evaluate(self, key, genomes, state):
        luck = jax.random.normal(key, (len(genomes),))
        return mt.Scores(luck, descriptor=jnp.tanh(genomes[:, :2])), None
