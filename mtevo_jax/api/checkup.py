"""Check that kernels compile here and agree with plain `vmap`, and time them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from timeit import timeit
from typing import Any

import jax
import numpy as np

from mtevo_jax.api.parts import grid_ga, grid_problem
from mtevo_jax.core.draws import named_key
from mtevo_jax.engine.evolving import first_state
from mtevo_jax.engine.rollout import rollout
from mtevo_jax.engine.stage import begin_stage
from mtevo_jax.inputs.errors import captured
from mtevo_jax.kernel.fusing import fuse, logger
from mtevo_jax.networks.control import Driver
from mtevo_jax.networks.graph.growth import first_genomes
from mtevo_jax.runner.plan import RunPlan
from mtevo_jax.runner.preflight import MAX_CHECKED
from mtevo_jax.runner.training import structure_of
from mtevo_jax.study.study import Study
from mtevo_jax.worlds.foraging.forager import Forager
from mtevo_jax.worlds.foraging.settings import PORTS, SENSES, WHEELS, ForagingArena
from mtevo_jax.worlds.grid.problem import GridProblem

TIMING_SECONDS = 0.5
# Rounding soon makes whole trials diverge, so those that are compared are short.
FORAGING_STEPS = 30


@dataclass(frozen=True)
class Checkup:
    fallbacks: list[str]  # why it did not run as a kernel, if it did not
    agrees: bool
    steps_a_second: float
    plain_steps_a_second: float


def check_grid(scale: int) -> Checkup:
    """Score `scale` populations on `avoid`. The kernel's scores must equal plain `vmap`'s."""
    problem: Any = grid_problem("avoid")
    networks = grid_ga(population=128 * scale).init(named_key(0)).genomes

    def run(fused: bool, problem: GridProblem, networks: Any) -> Any:
        return replace(problem, fused=fused).score(networks).fitness

    steps = len(networks.thresholds) * len(problem.arena.start_cells) * problem.task.steps
    return _compare(run, (problem, networks), steps, np.array_equal)


def check_foraging(scale: int) -> Checkup:
    """Random networks on short trials. The robots must end in the same places."""
    robots, world = 1024 * scale, Forager.of(ForagingArena(steps=FORAGING_STEPS), "deliver")
    keys = jax.random.split(named_key(0), robots)
    genomes = first_genomes(keys[0], robots, SENSES, WHEELS)

    def place(key: Any, genome: Any) -> Any:
        return rollout(world, Driver.of(genome, PORTS), world.start(key), lambda time: key)[0]["x"]

    def agree(fused: Any, plain: Any) -> bool:
        """A robot that just sees a puck in one may just miss it in the other."""
        return bool(np.isclose(fused, plain, atol=1e-4).mean() > 0.98)

    def run(fused: bool, *robots: Any) -> Any:
        return jax.vmap(fuse(place) if fused else place)(*robots)

    return _compare(run, (keys, genomes), robots * FORAGING_STEPS, agree)


CHECKS = {"Grid": check_grid, "Foraging": check_foraging}


def fallbacks_of(study: Study) -> list[str]:
    """Why any fused function that scores the study's populations runs as plain `vmap`."""
    plans = (RunPlan.of(condition, study.seed, 0) for condition in study.conditions)
    with captured(logger, logging.WARNING) as warnings:
        programs = {structure_of(pair): pair for plan in plans for pair in plan.pairs}
        for evolver, problem in islice(programs.values(), MAX_CHECKED):
            # A new function is traced again. A cached trace would report no fallback.
            jax.jit(partial(_begin)).lower(named_key(0), evolver, problem)
    return _distinct(warnings)


def _begin(key: Any, evolver: Any, problem: Any) -> Any:
    return begin_stage(key, evolver, problem, first_state(key, evolver))


def _compare(run: Callable[..., Any], data: Any, steps: int, agree: Callable[..., bool]) -> Checkup:
    """Call `run(fused, *data)` with and without kernels, and compare results and speeds."""

    def timed(fused: bool) -> tuple[Any, float]:
        call, arguments = jax.jit(partial(run, fused)), jax.device_put(data)
        result, seconds = np.asarray(call(*arguments)), list[float]()
        while sum(seconds) < TIMING_SECONDS:
            seconds.append(timeit(lambda: call(*arguments).block_until_ready(), number=1))
        return result, steps / min(seconds)

    with captured(logger, logging.WARNING) as warnings:
        fused, speed = timed(True)
    plain, plain_speed = timed(False)
    return Checkup(_distinct(warnings), agree(fused, plain), speed, plain_speed)


def _distinct(records: list[logging.LogRecord]) -> list[str]:
    return list(dict.fromkeys(record.getMessage() for record in records))
