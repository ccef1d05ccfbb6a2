"""The programs that are compared. Each evaluates 110 networks a generation, on 15 episodes."""

import dataclasses
import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from dense import dense_fitness
from timing import MAX_GENERATIONS, ROUNDS, Loop, Timing

from mtevo_jax.api.loading import load_study
from mtevo_jax.core.draws import named_key
from mtevo_jax.core.pytree import take
from mtevo_jax.engine.stage import advance, begin_stage
from mtevo_jax.runner.plan import RunPlan
from mtevo_jax.study.condition import Condition
from mtevo_jax.worlds.grid.network import SENSES

YARDSTICK_SECONDS = 45


class Skipped(Exception):
    """A baseline cannot run here; the message says why."""


def default_condition(task: str, **settings: Any) -> Condition:
    return load_study({"name": task, "stages": [task]} | settings).conditions[0]


def engine_loop(task: str, runs: int, seconds: float, fused: bool = True, **settings: Any) -> Loop:
    plan = RunPlan.of(default_condition(task, **settings), seed=0, replicate=0)
    problem = dataclasses.replace(plan.stages[0].problem, fused=fused)

    def start(key: jax.Array) -> Any:
        evolver = plan.evolvers[0]
        return key, evolver, problem, begin_stage(key, evolver, problem, evolver.init(key))[0]

    def loop(run: Any, generations: Any) -> Any:
        *parts, state = run[0]
        state, history = advance(*parts, state, generations, MAX_GENERATIONS)
        return (*parts, state), history  # returned, so that keeping it is timed too

    def with_history(key: jax.Array) -> Any:
        run = start(key)
        shapes = jax.eval_shape(loop, (run, None), 1)[1]
        return run, jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)

    return Loop(
        loop, _start_runs(with_history, named_key(0, "bench"), runs), runs, seconds / ROUNDS
    )


def evosax_loop(task: str, runs: int, seconds: float) -> Loop:
    """Its documented ask, evaluate and tell loop, compiled whole, over real-valued genes."""
    try:
        from evosax.algorithms import SimpleGA
    except ImportError:
        raise Skipped("evosax is not installed; pip install '.[bench]'") from None

    condition = default_condition(task)
    plan = RunPlan.of(condition, seed=0, replicate=0)
    problem, neurons = plan.stages[0].problem, plan.evolvers[0].sample.neurons
    size, inputs = condition.evaluations.later, len(SENSES)
    no_self_loops = 1 - jnp.eye(neurons, inputs + neurons, k=inputs)
    solution = {"weights": jnp.zeros(no_self_loops.shape), "thresholds": jnp.zeros(neurons)}
    strategy = SimpleGA(population_size=size, solution=solution)
    params = strategy.default_params.replace(crossover_rate=0.5)

    def loss(genes: dict[str, jax.Array]) -> jax.Array:
        weights = jnp.clip(jnp.round(genes["weights"]), -1, 1) * no_self_loops
        thresholds = jnp.clip(genes["thresholds"], -1, 1)
        return -dense_fitness(problem, weights, thresholds)

    def start(key: jax.Array) -> Any:
        genes = jax.tree.map(lambda leaf: jax.random.normal(key, (size, *leaf.shape)), solution)
        return key, strategy.init(key, genes, loss(genes), params)

    def generation(_: Any, run: Any) -> Any:
        key, ask_key, tell_key = jax.random.split(run[0], 3)
        genes, state = strategy.ask(ask_key, run[1], params)
        return key, strategy.tell(tell_key, genes, loss(genes), state, params)[0]

    def loop(run: Any, generations: Any) -> Any:
        return jax.lax.fori_loop(0, generations, generation, run)

    # It gets the faster generator too, so that the ratio is not owed to that.
    return Loop(loop, _start_runs(start, named_key(0, "bench"), runs), runs, seconds / ROUNDS)


def time_yardstick(name: str = "native_ga") -> dict[str, Timing]:
    """One of the two programs in hand-vectorised C, on one core of the host."""
    compiler = shutil.which("cc")
    if compiler is None:
        raise Skipped("there is no C compiler named cc")
    source = Path(__file__).with_name(f"{name}.c")
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, name)
        build = [compiler, "-O3", "-march=native", str(source), "-o", str(binary), "-lm"]
        try:
            subprocess.run(build, check=True, capture_output=True)
            ran = subprocess.run(
                [binary], check=True, capture_output=True, timeout=YARDSTICK_SECONDS
            )
        except subprocess.CalledProcessError as error:
            raise Skipped(f"it failed: {error.stderr.decode().strip()[:200]}") from None
        except subprocess.TimeoutExpired:
            raise Skipped(f"it needs more than {YARDSTICK_SECONDS} s on this processor") from None
    figures = json.loads(ran.stdout)
    return {task: Timing(figures[f"{task}_us"], None) for task in ("avoid", "both")}


def _start_runs(start: Callable[[jax.Array], Any], key: jax.Array, runs: int) -> Any:
    states = jax.jit(jax.vmap(start))(jax.random.split(key, runs))
    return take(states, 0) if runs == 1 else states
