"""A selection, a mutation and a topology. `own-operators.toml` names them."""

import jax
import jax.numpy as jnp

import mtevo_jax as mt


def truncation(key, scores, count, share=0.25):
    """Parents come from the best `share` of the population."""
    ranking = jnp.argsort(-mt.merit(scores.fitness))
    places = jax.random.uniform(key, (count,)) * share * len(ranking)
    return ranking[places.astype(int)]


def rewire(key, networks, rate=0.01):
    """Each weight is redrawn with probability `rate`, most often as no link."""
    whether_key, value_key = jax.random.split(key)
    weights = networks.weights()
    values = jax.random.choice(value_key, jnp.array([-1, 0, 0, 0, 1]), weights.shape)
    redrawn = jnp.where(jax.random.bernoulli(whether_key, rate, weights.shape), values, weights)
    return mt.from_weights(redrawn, networks.thresholds)


def star(key, count):
    """Every island hears from island 0, which hears from a random one."""
    senders = jnp.zeros((count, 1), int)
    return senders.at[0].set(jax.random.randint(key, (), 1, count))
