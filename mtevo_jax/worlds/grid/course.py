"""One replicate in the grid: each stage's problem, and the champion's scores."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np

from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import take
from mtevo_jax.core.seeds import named_seed
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.run import Outcome
from mtevo_jax.study.course import Call, Conclusion, Course, Ending
from mtevo_jax.study.parts import Workload
from mtevo_jax.worlds.grid.arena import build_arena
from mtevo_jax.worlds.grid.evaluation import to_genomes, with_every_sense
from mtevo_jax.worlds.grid.fresh import FreshGrid
from mtevo_jax.worlds.grid.juxtaposition import SENSES_OF, juxtapose
from mtevo_jax.worlds.grid.network import GridRules, Network
from mtevo_jax.worlds.grid.own_tasks import GridTask, Mix, lay_out
from mtevo_jax.worlds.grid.problem import GridProblem
from mtevo_jax.worlds.grid.rules import (
    DESCRIPTORS,
    HEIGHT_SENSES,
    MAX_OWN_SENSES,
    SENSES,
    grid_ports,
)
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.settings import VALIDATION, GridSettings
from mtevo_jax.worlds.grid.suite import draw_suite
from mtevo_jax.worlds.grid.tasks import Task, make_task


class GridCourse(Course):
    def __init__(self, grid: GridSettings, workload: Workload, seed: int, replicate: int) -> None:
        self._grid, self._network, self._common = grid, workload.network, workload.common
        self._has_descriptor, self.descriptors = workload.needs_descriptors, DESCRIPTORS
        self._suite = draw_suite(grid.arena, seed, replicate)
        self._tasks = [stage.task for stage in workload.common.stages]
        self.problems = [
            [self._training_problem(task) for task in stage.tasks] for stage in self._common.stages
        ]
        # Under a seed of its own, so that it shares no draw with a scenario that is trained on.
        self._test_suite = grid.test_arena and draw_suite(
            grid.test_arena, named_seed(seed, "test arena"), replicate
        )

        own = _own_tasks(grid, self._suite.training("both"))[1]
        self._own_senses = {name: senses.shape[1] for name, senses in own.items() if senses.size}
        self.is_scored_by_a_user = bool(own or self._network.own_code)
        self.ports = {
            stage: grid_ports(len(self._senses(task)) + sum(self._own_senses.values()))
            for stage, task in enumerate(self._tasks if grid.is_juxtaposed else self._tasks[:1])
        }

    def file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        data = self._network.file_data(network)
        if self._grid.is_juxtaposed:
            data = with_every_sense(data, self._senses(self._tasks[stage]))
        rules = GridRules.model_construct(
            task_weights=self._grid.task_weights, own_senses=self._own_senses
        )
        return data | rules.rules_data()

    def conclude(self, ending: Ending) -> Conclusion:
        grid, suite, final = self._grid, self._suite, self._grid.final_task(self._common)
        genomes, files = take(ending.champions[-1].genomes, None), {}
        if grid.is_juxtaposed:
            halves = [
                Network(**self.file_data(best.genomes, stage))
                for stage, best in enumerate(ending.champions)
            ]
            joined = juxtapose(*halves)
            genomes = to_genomes(joined)
            files = {"champion": joined.to_json(), "stage_1_champion": halves[1].to_json()}

        tests = {"train": (suite.training(final), final)} | {
            name: (scenario, grid.validation_task(self._common))
            for name, scenario in zip(VALIDATION, suite.validation, strict=True)
        }
        if self._test_suite:
            task = grid.validation_task(self._common)
            tests["test"] = self._test_suite.training(task), task
        # Only a user's own flat map can lack the hill that `both` needs.
        calls = {
            name: Call(GridProblem.score, (self._problem_on(scenario, task), genomes))
            for name, (scenario, task) in tests.items()
            if not (scenario.is_flat and grid.needs_a_hill(task))
        }
        earlier = self._tasks if grid.is_juxtaposed else self._tasks[:-1]
        scenarios = {f"{name}_scenario": scenario for name, (scenario, _) in tests.items()} | {
            f"stage_{number}_scenario": suite.training(task) for number, task in enumerate(earlier)
        }

        def outcome(results: dict[str, Scores]) -> Outcome:
            texts = {column: scenario.to_json() for column, scenario in scenarios.items()}
            return Outcome(_columns(list(tests), grid.part_names, results), files, texts)

        return Conclusion(calls, outcome)

    def _problem_on(self, scenario: Scenario, task: str, senses: range = SENSES) -> GridProblem:
        """A sweep's conditions share it. The suite holds the scenario, so its id stays its own."""
        grid, updates, known = self._grid, self._network.updates, self._suite.tables
        if grid.has_own_tasks:
            return make_problem(grid, updates, scenario, task, senses, known)
        key = "problem", id(scenario), task, senses, updates, grid.task_weights
        if key not in known:
            known[key] = make_problem(grid, updates, scenario, task, senses, known)
        return known[key]

    def _senses(self, task: str) -> range:
        return SENSES_OF[task] if self._grid.is_juxtaposed else SENSES

    def _training_problem(self, task: str) -> Problem:
        arena, scenario = self._grid.arena, self._suite.training(task)
        problem = self._problem_on(scenario, task, self._senses(task))
        if self._has_descriptor:
            problem = dataclasses.replace(problem, has_descriptor=True)
        if not arena.is_fresh:
            return problem
        # Only the ground is kept, so that no drawn layout or start plays any part in training.
        ground = dataclasses.replace(problem, arena=problem.arena.ground())
        danger_share = 0.0 if task == "climb" else arena.danger_share
        return FreshGrid(ground, danger_share, arena.fresh_episodes)


def make_problem(
    grid: GridSettings,
    updates: int,
    scenario: Scenario,
    task: str,
    senses: range = SENSES,
    known: dict[Hashable, Any] | None = None,
) -> GridProblem:
    """The senses of a user's task are off unless it is being scored."""
    tasks, own = _own_tasks(grid, scenario)
    shares = grid.shares(task)
    members = [tasks.get(name) or make_task(name, grid.task_weights) for name in shares]
    mix = Mix(members, list(shares.values()), grid.weightless(task))
    sensed = [one & (name in shares) for name, one in own.items()]
    # Every run of `avoid` is on flat ground, where no height sense is ever on.
    is_flat = task == "avoid" and senses == SENSES and scenario.is_flat
    return GridProblem(
        build_arena(scenario, senses, np.concatenate(sensed, axis=1) if sensed else None, known),
        mix if task in grid.mixes else members[0],
        updates,
        silent_inputs=len(HEIGHT_SENSES) if is_flat else 0,
    )


def _own_tasks(
    grid: GridSettings, scenario: Scenario
) -> tuple[dict[str, Task], dict[str, np.ndarray]]:
    tasks: dict[str, Task] = {}
    senses = {}
    for name, code in sorted(grid.tasks.items()):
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


def _columns(
    tests: list[str], parts: list[str], results: dict[str, Scores]
) -> dict[str, float | None]:
    found = {name: one.fitness for name, one in results.items()} | {
        f"{name}_{part}": value
        for name, one in results.items()
        for part, value in one.parts.items()
    }
    columns = [*tests, *(f"{name}_{part}" for name in tests for part in parts)]
    return {column: shortest(found[column][0]) if column in found else None for column in columns}
