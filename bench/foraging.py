"""A generation of the foraging study: NEAT's breeding, and every controller's on-line trial."""

import dataclasses
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import REPEATS, Timing

from mtevo_jax.api.loading import load_study
from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Scores
from mtevo_jax.core.pytree import program
from mtevo_jax.engine.stage import StageState, step
from mtevo_jax.runner.plan import RunPlan

CONDITION = load_study({"name": "middle levels", "world": "foraging", "robots": 1}).conditions[0]
STEPS = CONDITION.evolver.neat.population * CONDITION.world.arena.steps
# Cost grows with the networks, so they are first grown to their size halfway through a run.
GROWTH_GENERATIONS = 6


def time_foraging(runs: int) -> tuple[Timing, float]:
    """Each run's share of a generation, and the mean number of hidden nodes that it had."""
    plan = RunPlan.of(CONDITION, seed=0, replicate=0)
    evolver, problem = plan.evolvers[0], plan.stages[0].problem
    growing = evolver.evolver.rates | {"add_node_rate": np.float32(1)}
    grower = dataclasses.replace(
        evolver, evolver=dataclasses.replace(evolver.evolver, rates=growing)
    )

    def start(key: jax.Array) -> StageState:
        unscored = Scores(jnp.zeros(CONDITION.evolver.neat.population, jnp.float32), {})
        state = evolver.rescore(evolver.init(key), unscored)
        return StageState(state, problem.init(key), state.population.best(), jnp.int32(0))

    keys = jax.random.split(named_key(0, "bench"), runs)
    state: Any = jax.jit(jax.vmap(start))(keys)
    started = time.perf_counter()
    mapped = program(jax.vmap(step, in_axes=(0, None, None, 0)))
    generation = mapped.lower(keys, evolver, problem, state).compile()
    compile_seconds = time.perf_counter() - started

    seconds = []
    for breeder in [grower] * GROWTH_GENERATIONS + [evolver] * REPEATS:
        started = time.perf_counter()
        state, record = jax.block_until_ready(generation(keys, breeder, problem, state))
        seconds.append(time.perf_counter() - started)
    timing = Timing(min(seconds[-REPEATS:]) * 1e6 / runs, compile_seconds)
    return timing, float(record.evolver["hidden_nodes"].mean())
