"""The code of the stored studies. Tests edit copies of it, to see that a folder notices."""

import jax
import jax.numpy as jnp
import numpy as np

import mtevo_jax as mt


@mt.pytree
class Bowl:
    centre: jax.Array
    depth: float
    deterministic = True

    def init(self, key):
        return None

    def evaluate(self, key, genomes, state):
        near, small = -((genomes - self.centre) ** 2).sum(axis=1), -abs(genomes).sum(axis=1)
        return mt.Scores(self.depth * near + small, {"near": near, "small": small}), state


def bowl(seed, depth=1.0):
    return Bowl(np.random.default_rng(seed).normal(size=3).astype(np.float32), depth)


def ledge():
    return Bowl(np.full(3, 1.5, np.float32), 2.0)


def pit():
    return Bowl(np.full(3, -0.5, np.float32), 3.0)


def test_bowl():
    return Bowl(np.full(3, 0.25, np.float32), 4.0)


def ga():
    return mt.vector_ga(3, population=8, mutation_sd=0.3)


def truncation(key, scores, count, share=0.5):
    ranking = jnp.argsort(-mt.merit(scores.fitness))
    return ranking[(jax.random.uniform(key, (count,)) * share * len(ranking)).astype(int)]


def rewire(key, networks):
    whether_key, value_key = jax.random.split(key)
    weights = networks.weights()
    values = jax.random.randint(value_key, weights.shape, -1, 2)
    redrawn = jnp.where(jax.random.bernoulli(whether_key, 0.05, weights.shape), values, weights)
    return mt.from_weights(redrawn, networks.thresholds)


def star(key, count):
    return jnp.zeros((count, 1), int).at[0].set(1)


def scatter_food(maps, rng):
    return {"food": rng.random(maps["danger"].shape) < 0.2}


def smell(maps):
    return mt.around(maps["food"])[[1, 3, 5, 7]]


def eaten(path):
    return (path["food"] * path["new"])[1:].mean()


eat = mt.GridTask(score=eaten, senses=smell, maps=scatter_food)
