"""One saved forager, on fresh trials."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from mtevo_jax.core.compilation import program
from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Genomes
from mtevo_jax.core.pytree import concatenate, take
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.worlds.foraging.problem import FreshForaging
from mtevo_jax.worlds.foraging.settings import ForagingRules
from mtevo_jax.worlds.foraging.state import Rules, rules_of
from mtevo_jax.worlds.foraging.trial import Moment, fresh_trial

BATCH = 112


def fresh_scores(
    network: NetworkFile, rules: ForagingRules, trials: int, seed: int
) -> Int[np.ndarray, " trials"]:
    """More trials with the same seed begin with the same ones."""
    problem = FreshForaging(rules_of(rules.arena, rules.task, network.updates), BATCH)
    genome = network.genome()
    batches = [
        _batch(named_key(seed, "trials", n), problem, genome) for n in range(0, trials, BATCH)
    ]
    return np.concatenate(jax.device_get(batches))[:trials]


def trace(network: NetworkFile, rules: ForagingRules, seed: int) -> dict[str, Any]:
    """One fresh trial, as lists with an entry for each moment."""
    world = rules_of(rules.arena, rules.task, network.updates)
    moments = jax.device_get(_trace(named_key(seed, "replay"), world, network.genome()))
    columns = vars(moments.world) | {"score": moments.score}
    return {
        name: np.round(v.astype(float), 3).tolist() if v.dtype.kind == "f" else v.tolist()
        for name, v in columns.items()
    }


@program
def _batch(key: jax.Array, problem: FreshForaging, genome: Genomes) -> jax.Array:
    return problem.each_trial(key, take(genome, None))[0]


@program
def _trace(key: jax.Array, rules: Rules, genome: Genomes) -> Moment:
    end, before = fuse(fresh_trial)(key, rules, genome)
    return concatenate(before, take(end, None))
