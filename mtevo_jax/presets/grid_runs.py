"""Turn a grid condition into an evolver, its stages, and a row of results."""

import dataclasses
import json
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.core.pytree import take
from mtevo_jax.engine.curriculum import Stage
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.threshold.sampling import RandomNetworks
from mtevo_jax.presets.grid_evolvers import make_ga
from mtevo_jax.presets.grid_study import GridCondition
from mtevo_jax.presets.parts import front_of
from mtevo_jax.results.run import Outcome
from mtevo_jax.study.plan import Call, Conclusion, Ending, RunPlan
from mtevo_jax.worlds.grid.arena import build_arena
from mtevo_jax.worlds.grid.evaluation import to_file_data, to_genomes
from mtevo_jax.worlds.grid.fresh import FreshGrid
from mtevo_jax.worlds.grid.juxtaposition import juxtapose
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.own_tasks import GridTask, Mix, lay_out
from mtevo_jax.worlds.grid.problem import GridProblem
from mtevo_jax.worlds.grid.rules import DANGER_SENSES, HEIGHT_SENSES, MAX_OWN_SENSES, MOTORS, SENSES
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.suite import Suite, draw_suite
from mtevo_jax.worlds.grid.tasks import Task, make_task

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
    conclude, read = partial(_conclude, condition, suite, counts), _genome if own else None
    return RunPlan(evolver(0), stages, conclude, restarts, read_champion=read)


def training_problem(condition: GridCondition, suite: Suite, task: str) -> Problem:
    arena = condition.arena
    problem = make_problem(
        condition, suite.training(task), task, _senses(condition, task), suite.tables
    )
    if not arena.is_fresh:
        return problem
    # Only the ground is kept, so that no drawn layout or start plays any part in training.
    ground = dataclasses.replace(problem, arena=problem.arena.ground())
    return FreshGrid(ground, 0.0 if task == "climb" else arena.danger_share, arena.fresh_episodes)


def make_problem(
    condition: GridCondition,
    scenario: Scenario,
    task: str,
    senses: range = SENSES,
    known: dict[Hashable, Any] | None = None,
) -> GridProblem:
    """The senses of a user's task are off unless it is being scored."""
    tasks, own = _own_tasks(condition, scenario)
    shares = condition.shares(task)
    members = [tasks.get(name) or make_task(name, condition.task_weights) for name in shares]
    mix = Mix(members, list(shares.values()), condition.weightless(task))
    sensed = [one & (name in shares) for name, one in own.items()]
    # Every run of `avoid` is on flat ground, where no height sense is ever on.
    is_flat = task == "avoid" and senses == SENSES and scenario.is_flat
    return GridProblem(
        build_arena(scenario, senses, np.concatenate(sensed, axis=1) if sensed else None, known),
        mix if task in condition.mixes else members[0],
        condition.network.updates_per_step,
        silent_inputs=len(HEIGHT_SENSES) if is_flat else 0,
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
    if (count := sum(one.shape[1] for one in senses.values())) > MAX_OWN_SENSES:
        raise InputError(f"the tasks add {count} senses, past the limit of {MAX_OWN_SENSES}.")
    return tasks, senses


def _conclude(
    condition: GridCondition, suite: Suite, own_senses: dict[str, int], ending: Ending
) -> Conclusion:
    def network_of(genome: Genomes, task: str) -> Network:
        # The GA's own networks are sound, and checking one takes as long as a short run.
        build = Network if isinstance(condition.ga.mutate, Code) else Network.model_construct
        return build(
            **to_file_data(genome, _senses(condition, task)),
            updates_per_step=condition.network.updates_per_step,
            task_weights=condition.task_weights,
            own_senses=own_senses,
        )

    pairs = zip(ending.champions, condition.stages, strict=True)
    networks = [network_of(best.genomes, stage.task) for best, stage in pairs]
    genomes = take(ending.champions[-1].genomes, None)
    if condition.method == "juxtaposed":
        networks.append(juxtapose(*networks))
        genomes = to_genomes(networks[-1])
    # Only a user's own flat map can lack the hill that `both` needs.
    calls = {
        name: Call(
            GridProblem.score,
            (make_problem(condition, scenario, task, known=suite.tables), genomes),
        )
        for name, (scenario, task) in _tests(condition, suite).items()
        if not (scenario.is_flat and condition.needs_a_hill(task))
    }
    return Conclusion(calls, partial(_outcome, condition, suite, ending, networks, network_of))


def _tests(condition: GridCondition, suite: Suite) -> dict[str, tuple[Scenario, str]]:
    """The scenario and the task of each of the champion's scores."""
    return {"train": (suite.training(condition.final_task), condition.final_task)} | {
        f"validation_{number}": (scenario, condition.validation_task)
        for number, scenario in enumerate(suite.validation, 1)
    }


def _outcome(
    condition: GridCondition,
    suite: Suite,
    ending: Ending,
    networks: list[Network],
    network_of: Callable[[Genomes, str], Network],
    results: dict[str, Scores],
) -> Outcome:
    (*earlier, champion), tests, final = networks, _tests(condition, suite), condition.final_task
    found = {name: one.fitness for name, one in results.items()} | {
        f"{name}_{part}": value
        for name, one in results.items()
        for part, value in one.parts.items()
    }
    columns = [*tests, *(f"{name}_{part}" for name in tests for part in condition.parts)]
    scores = {column: shortest(found[column][0]) if column in found else None for column in columns}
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
        f"stage_{number}_scenario": suite.training(stage.task)
        for number, stage in enumerate(condition.stages[: len(earlier)])
    }
    return Outcome(scores, files, {column: one.to_json() for column, one in scenarios.items()})


def _genome(text: str, like: Genomes) -> Genomes:
    return take(to_genomes(Network.model_validate_json(text)), 0)
