"""Gymnasium's five locomotion tasks: our speed beside MuJoCo's, and our agreement with Gymnasium.

The controllers are a generation of a real search, so that many robots fall early. Only the steps of
robots that are still running count.
"""

import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import numpy as np

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.engine.rollout import Trials, ports_of, rollout
from mtevo_jax.networks.control import Driver
from mtevo_jax.runner.plan import RunPlan
from mtevo_jax.worlds.mujoco.models import TASKS, without_warnings

GENERATIONS = 10  # of the search
STATES = 1000  # that are compared with Gymnasium's
C_STEPS = 10_000  # at least, in whole trials
VMAP_STEPS = 20  # of each trial. Few robots fall so early, which favours vmap.
ROUNDS = 3


def measure(arguments: Namespace) -> dict[str, Any]:
    if find_spec("mujoco") is None:
        return {"bodies": {}}
    with without_warnings():
        return {"bodies": {name: measure_model(name) for name in TASKS}}


def measure_model(name: str) -> dict[str, Any]:
    print(f"measuring: {name}", file=sys.stderr)
    figures = command_seconds(name)
    world, networks = searched(name)
    trials = in_gymnasium(name, world, networks)
    programs = {
        "ours": in_jax(world, networks, mt.fuse),
        "c": in_c(world.body.model, world.body.frame_skip, trials),
        "c_as_given": in_c(gymnasium_env(name).model, world.body.frame_skip, trials),
        "vmap": in_jax(replace(world, steps=VMAP_STEPS), networks, lambda trial: trial),
    }
    figures["mean_steps"] = programs["ours"]() / len(jax.tree.leaves(networks)[0])
    programs["vmap"]()  # to compile it
    rounds = [{key: steps_a_second(run) for key, run in programs.items()} for _ in range(ROUNDS)]
    figures |= {key: max(each[key] for each in rounds) for key in programs}
    return figures | {"errors": errors(world, [step for trial in trials for step in trial])}


def command_seconds(name: str) -> dict[str, float]:
    """The time of a command that does next to no work, with nothing compiled and then again."""
    with tempfile.TemporaryDirectory() as folder:
        study, seconds = Path(folder, "study.toml"), {}
        study.write_text(f'world = "mujoco"\nmodel = "{name}"\nbody.steps = 1')
        cache = {"JAX_ENABLE_COMPILATION_CACHE": "true", "XDG_CACHE_HOME": folder}
        for key in ("first_seconds", "later_seconds"):
            command = [sys.executable, "-m", "mtevo_jax", "run", study, "--no-report"]
            command += ["--out", Path(folder, key), "--replicates", "1", "--generations", "1"]
            started = time.perf_counter()
            subprocess.run(command, env=os.environ | cache, check=True, capture_output=True)
            seconds[key] = time.perf_counter() - started
    return seconds


def searched(name: str) -> tuple[Any, Any]:
    """The world, and the networks of a generation of its default evolver."""
    (condition,) = load_study({"world": "mujoco", "model": name}).conditions
    plan = RunPlan.of(condition, 0, 0)
    (evolver, decode, _), problem = plan.built[0], plan.stages[0].problem
    (stage,) = mt.evolve(mt.key(0), evolver, [mt.Stage(problem, GENERATIONS)])
    return plan.setup.tests()["validation"].world, decode(stage.population.genomes)


def in_jax(world: Any, networks: Any, wrap: Callable[..., Any]) -> Callable[[], float]:
    def trial(network: Any, key: jax.Array) -> jax.Array:
        start_key, key_at = Trials().keys(key, 0)
        driver = Driver.of(network, ports_of(world))
        return rollout(world, driver, world.start(start_key), key_at)[0]["steps"]

    run = jax.jit(jax.vmap(wrap(trial), (0, None)))
    return lambda: float(np.nansum(run(networks, mt.key(1))))


def gymnasium_env(name: str) -> Any:
    import gymnasium

    return gymnasium.make(name).unwrapped


def in_gymnasium(name: str, world: Any, networks: Any) -> list[list[dict[str, Any]]]:
    """Run the first networks in Gymnasium. Each step has its first state, and what came of it."""
    env, trials = gymnasium_env(name), []

    @jax.jit
    def act(network: Any, senses: jax.Array) -> jax.Array:
        driver = Driver.of(network, ports_of(world))
        return driver.act(senses, driver.at_rest())[0]

    for number in range(len(jax.tree.leaves(networks)[0])):
        network, senses, trial = mt.take(networks, number), env.reset(seed=number)[0], []
        while len(trial) < world.steps and not (trial and trial[-1]["end"]):
            state, actions = world.body.state_of(env.data), np.asarray(act(network, senses))
            if not world.body.task.contact_cost:  # the others are paid by their joints
                state["x"] = state["qpos"][0]
            senses, reward, end, *_ = env.step(actions)
            outcome = {"senses": senses, "reward": reward, "end": end}
            trial.append({"state": state, "actions": actions} | outcome)
        trials.append(trial)
        if sum(map(len, trials)) >= C_STEPS:
            break
    return trials


def in_c(model: Any, frame_skip: int, trials: list[list[dict[str, Any]]]) -> Callable[[], float]:
    """`mujoco.rollout` replays the actions, so it has no controller and no Python in its loop."""
    import mujoco
    from mujoco import rollout as c_library

    data, given = mujoco.MjData(model), []
    for trial in trials:
        first, actions = trial[0]["state"], [step["actions"] for step in trial]
        start = np.concatenate([[0], first["qpos"], first["qvel"]], dtype=float)
        given.append((start, np.repeat(np.array(actions, float), frame_skip, axis=0)[None]))

    def run() -> float:
        for start, controls in given:
            c_library.rollout(model, data, start, controls)
        return sum(map(len, trials))

    return run


def steps_a_second(run: Callable[[], float]) -> float:
    started = time.perf_counter()
    return run() / (time.perf_counter() - started)


def errors(world: Any, steps: list[dict[str, Any]]) -> dict[str, Any]:
    """Take one step from states that Gymnasium visited. Every last state is among them."""
    order = np.random.default_rng(0).permutation(len(steps))
    chosen = sorted((steps[n] for n in order), key=lambda step: not step["end"])[:STATES]
    theirs = jax.tree.map(lambda *leaves: np.array(leaves), *chosen)

    def one_step(state: Any, actions: jax.Array) -> tuple[jax.Array, ...]:
        later = world.step(mt.key(0), world.start(mt.key(0)) | state, actions)
        return world.sense(later), later["return"], world.done(later)

    senses, rewards, ends = jax.jit(jax.vmap(mt.fuse(one_step)))(theirs["state"], theirs["actions"])
    distances = abs(senses - theirs["senses"]).max(axis=1), abs(rewards - theirs["reward"])
    found = [np.percentile(distance, [50, 99, 100]).tolist() for distance in distances]
    wrong = int((ends != theirs["end"]).sum())
    return {"senses": found[0], "reward": found[1], "ends": [wrong, int(theirs["end"].sum())]}


def as_text(figures: dict[str, Any]) -> str:
    if not (rows := figures["bodies"]):
        return "Bodies: skipped, since the extra 'mujoco' is not installed."
    lines = [
        f"{'steps a second':15}{'ours':>9}{'C':>8}{'vmap':>7}{'over C':>8}{'over vmap':>11}"
        f"{'C, as given':>13}{'a trial':>9}{'first, s':>10}{'later, s':>10}"
    ]
    for name, row in rows.items():
        lines.append(
            f"{name:15}{row['ours']:9,.0f}{row['c']:8,.0f}{row['vmap']:7,.0f}"
            f"{row['ours'] / row['c']:8.1f}{row['ours'] / row['vmap']:11.0f}"
            f"{row['c_as_given']:13,.0f}{row['mean_steps']:9.0f}"
            f"{row['first_seconds']:10.1f}{row['later_seconds']:10.1f}"
        )
    ratios = [row["ours"] / row["c"] for row in rows.values()]
    lines += [f"The geometric mean over C is {np.exp(np.log(ratios).mean()):.1f}.", ""]
    lines.append("One step's distance from Gymnasium's: the median, 99th percentile and largest")
    for name, found in ((name, row["errors"]) for name, row in rows.items()):
        senses, reward = (" ".join(f"{n:.0e}" for n in found[key]) for key in ("senses", "reward"))
        wrong, ends = found["ends"]
        lines.append(f"{name:15}senses {senses}; reward {reward}; {wrong} ends differ, of {ends}")
    return "\n".join(lines)
