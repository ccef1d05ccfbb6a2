"""Turn a grid condition into an evolver, its stages, and a row of results."""

import dataclasses
import json
from functools import partial

import numpy as np

from mtevo_jax.core.population import Genomes
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.engine.curriculum import Stage
from mtevo_jax.ga.sampling import RandomNetworks
from mtevo_jax.grid.arena import build_arena
from mtevo_jax.grid.evaluation import evaluate_on, to_network
from mtevo_jax.grid.fresh import FreshGrid
from mtevo_jax.grid.juxtaposition import juxtapose
from mtevo_jax.grid.network import Network
from mtevo_jax.grid.own_tasks import GridTask, Mix, lay_out
from mtevo_jax.grid.problem import GridProblem
from mtevo_jax.grid.rules import DANGER_SENSES, HEIGHT_SENSES, MOST_OWN_SENSES, MOTORS, SENSES
from mtevo_jax.grid.scenario import Scenario
from mtevo_jax.grid.suite import Suite, draw_suite
from mtevo_jax.grid.tasks import Task, make_task
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.presets.grid_evolvers import make_ga
from mtevo_jax.presets.grid_study import GridCondition
from mtevo_jax.presets.parts import front_of
from mtevo_jax.results.run import Outcome
from mtevo_jax.study.plan import Ending, RunPlan

SENSES_OF = {"climb": HEIGHT_SENSES, "avoid": DANGER_SENSES}  # when juxtaposed


def plan_run(condition: GridCondition, seed: int, replicate: int) -> RunPlan:
    suite = draw_suite(condition.arena, seed, replicate)
    stages = [
        Stage(training_problem(condition, suite, stage.task), stage.generations, stage.until)
        for stage in condition.stages
    ]
    own = _own_tasks(condition, suite.training("both"))[1]
    counts = {name: senses.shape[1] for name, senses in own.items() if senses.size}

    def evolver(stage: int) -> Evolver:
        sample = random_networks(condition, condition.stages[stage].task, sum(counts.values()))
        noisy = condition.arena.is_fresh
        return make_ga(condition.ga, sample, condition.robots, condition.migration, noisy=noisy)

    restarts = {1: evolver(1)} if condition.method == "juxtaposed" else {}
    return RunPlan(evolver(0), stages, partial(_conclude, condition, suite, counts), restarts)


def training_problem(condition: GridCondition, suite: Suite, task: str) -> Problem:
    arena = condition.arena
    problem = make_problem(condition, suite.training(task), task, _senses(condition, task))
    if not arena.is_fresh:
        return problem
    # Only the ground is kept, so that no drawn layout or start plays any part in training.
    ground = dataclasses.replace(problem, arena=problem.arena.ground())
    return FreshGrid(ground, 0.0 if task == "climb" else arena.danger_share, arena.fresh_episodes)


def make_problem(
    condition: GridCondition, scenario: Scenario, task: str, senses: range = SENSES
) -> GridProblem:
    """The senses of a user's task are off unless it is being scored."""
    tasks, own = _own_tasks(condition, scenario)
    shares = condition.shares(task)
    members = [tasks.get(name) or make_task(name, condition.task_weights) for name in shares]
    sensed = [one & (name in shares) for name, one in own.items()]
    return GridProblem(
        build_arena(scenario, senses, np.concatenate(sensed, axis=1) if sensed else None),
        Mix(members, list(shares.values())) if task in condition.mixes else members[0],
        condition.network.updates_per_step,
    )


def random_networks(condition: GridCondition, task: str, own_senses: int = 0) -> RandomNetworks:
    inputs, network = len(_senses(condition, task)) + own_senses, condition.network
    return RandomNetworks(inputs, network.hidden + MOTORS, network.link_density)


def _senses(condition: GridCondition, task: str) -> range:
    return SENSES_OF.get(task, SENSES) if condition.method == "juxtaposed" else SENSES


def _own_tasks(
    condition: GridCondition, scenario: Scenario
) -> tuple[dict[str, Task], dict[str, np.ndarray]]:
    tasks: dict[str, Task] = {}
    senses = {}
    for name, code in sorted(condition.tasks.items()):
        task = code.load()
        if callable(task):
            task = GridTask(task)
        if not isinstance(task, GridTask):
            raise InputError(f"tasks.{name} should be a GridTask, not a {type(task).__name__}.")
        code.check_settings(*task.functions)
        tasks[name], senses[name] = lay_out(name, task, scenario, code.settings_for)
    if (count := sum(one.shape[1] for one in senses.values())) > MOST_OWN_SENSES:
        raise InputError(f"the tasks add {count} senses, past the limit of {MOST_OWN_SENSES}.")
    return tasks, senses


def _conclude(
    condition: GridCondition, suite: Suite, own_senses: dict[str, int], ending: Ending
) -> Outcome:
    def network_of(genome: Genomes, task: str) -> Network:
        return to_network(
            genome,
            _senses(condition, task),
            updates_per_step=condition.network.updates_per_step,
            task_weights=condition.task_weights,
            own_senses=own_senses,
        )

    earlier_tasks, final = [stage.task for stage in condition.stages], condition.final_task
    pairs = zip(ending.champions, earlier_tasks, strict=True)
    earlier = [network_of(best.genomes, task) for best, task in pairs]
    if condition.method == "juxtaposed":
        champion = juxtapose(*earlier)
    else:
        champion, earlier_tasks = earlier.pop(), earlier_tasks[:-1]

    tests = {"train": (suite.training(final), final)} | {
        f"validation_{number}": (scenario, condition.validation_task)
        for number, scenario in enumerate(suite.validation, 1)
    }
    # Only a user's own flat map can lack the hill that `both` needs.
    results = {
        name: evaluate_on(make_problem(condition, scenario, task), champion)
        for name, (scenario, task) in tests.items()
        if not (scenario.is_flat and condition.needs_a_hill(task))
    }
    scores = {name: results[name].quality if name in results else None for name in tests} | {
        f"{name}_{part}": results[name].parts.get(part) if name in results else None
        for name in tests
        for part in condition.parts
    }
    files = {"champion": champion.to_json()} | {
        f"stage_{number}_champion": network.to_json() for number, network in enumerate(earlier)
    }
    if condition.ga.select == "nsga-ii" and condition.method != "juxtaposed":
        population = ending.population()
        origin = {part: 0.0 for part in condition.parts if part in population.scores.parts}
        scores["hypervolume"], files["front"] = front_of(
            population, origin, lambda genome: json.loads(network_of(genome, final).to_json())
        )
    scenarios = {f"{name}_scenario": scenario for name, (scenario, _) in tests.items()} | {
        f"stage_{number}_scenario": suite.training(task)
        for number, task in enumerate(earlier_tasks)
    }
    return Outcome(scores, files, {column: one.to_json() for column, one in scenarios.items()})
