"""A run in the grid: each stage's problem, and the scenarios that its champion is scored on."""

import dataclasses
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.seeds import named_seed
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.records import Outcome
from mtevo_jax.runner.plan import FinalState, RunSetup
from mtevo_jax.worlds.grid.network import (
    DESCRIPTORS,
    HEIGHT_SENSES,
    MAX_OWN_SENSES,
    SENSES,
    SENSES_OF,
    GridRules,
    Network,
    grid_ports,
    juxtapose,
    with_every_sense,
)
from mtevo_jax.worlds.grid.problem import FreshGrid, GridProblem
from mtevo_jax.worlds.grid.robot import build_arena
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.settings import VALIDATION, GridWorld
from mtevo_jax.worlds.grid.suite import Suite, draw_suite
from mtevo_jax.worlds.grid.tasks import GridTask, Mix, Task, lay_out, make_task


class GridSetup(RunSetup):
    def prepare(self) -> None:
        grid, condition = self.world, self.condition
        self._suite = suite = draw_suite(grid.arena, self.seed, self.replicate)
        self._tasks = [stage.task for stage in condition.stages]
        options = condition.network.updates, condition.needs_descriptors
        self.problems = [
            [training_problem(grid, suite, task, *options) for task in stage.tasks]
            for stage in condition.stages
        ]
        own = _own_tasks(grid, suite.training("both"))[1]
        self._own_senses = {name: senses.shape[1] for name, senses in own.items() if senses.size}
        self.descriptors = DESCRIPTORS
        self.ports = {
            stage: grid_ports(len(_senses(grid, task)) + sum(self._own_senses.values()))
            for stage, task in enumerate(self._tasks if grid.is_juxtaposed else self._tasks[:1])
        }

    @cached_property
    def _scenarios(self) -> dict[str, tuple[Scenario, str]]:
        """Each test's scenario and task."""
        grid, suite, common = self.world, self._suite, self.condition.common
        final, task = grid.final_task(common), grid.validation_task(common)
        scenarios = {"train": (suite.training(final), final)}
        scenarios |= {name: (s, task) for name, s in zip(VALIDATION, suite.validation, strict=True)}
        if grid.test_arena:
            # It has a seed of its own, so that it shares no draw with a training scenario.
            seed = named_seed(self.seed, "test arena")
            self._test_suite = draw_suite(grid.test_arena, seed, self.replicate)
            scenarios["test"] = self._test_suite.training(task), task
        return scenarios

    def tests(self) -> dict[str, Any]:
        """The tests that can be scored. A user's flat map lacks the hill that most tasks need."""
        return {
            name: _shared_problem(self.world, self._suite, self.condition.network.updates, s, task)
            for name, (s, task) in self._scenarios.items()
            if not (s.is_flat and self.world.needs_a_hill(task))
        }

    def file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        data, weights = self.condition.network.file_data(network), self.world.task_weights
        if self.world.is_juxtaposed:
            data = with_every_sense(data, SENSES_OF[self._tasks[stage]])
        rules = GridRules.model_construct(task_weights=weights, own_senses=self._own_senses)
        return data | rules.rules_data()

    def champion(self, networks: list[Genomes]) -> Genomes:
        return (
            juxtapose(*self._halves(networks)).genome()
            if self.world.is_juxtaposed
            else networks[-1]
        )

    def scores(self, results: dict[str, dict[str, np.ndarray]]) -> dict[str, Any]:
        """Every test has a column for every part, so that all of a study's rows are alike."""
        parts = [(test, part) for test in self._scenarios for part in self.world.part_names]
        columns = {test: (test, "fitness") for test in self._scenarios}
        columns |= {f"{test}_{part}": (test, part) for test, part in parts}
        found = {
            column: results.get(test, {}).get(part) for column, (test, part) in columns.items()
        }
        return {column: None if v is None else shortest(v[0]) for column, v in found.items()}

    def outcome(self, scores: dict[str, Any], final: FinalState) -> Outcome:
        files, earlier = {}, self._tasks[:-1]
        if self.world.is_juxtaposed:
            halves, earlier = self._halves([best.genomes for best in final.champions]), self._tasks
            files = {
                "champion": juxtapose(*halves).to_json(),
                "stage_1_champion": halves[1].to_json(),
            }
        scenarios = {f"{name}_scenario": s for name, (s, _) in self._scenarios.items()}
        scenarios |= {f"stage_{n}_scenario": self._suite.training(t) for n, t in enumerate(earlier)}
        return Outcome(scores, files, {column: s.to_json() for column, s in scenarios.items()})

    def _halves(self, networks: list[Genomes]) -> list[Network]:
        return [Network(**self.file_data(network, stage)) for stage, network in enumerate(networks)]


def training_problem(
    grid: GridWorld, suite: Suite, task: str, updates: int, has_descriptor: bool
) -> Problem:
    problem = _shared_problem(grid, suite, updates, suite.training(task), task, _senses(grid, task))
    if has_descriptor:
        problem = dataclasses.replace(problem, has_descriptor=True)
    if not grid.arena.is_fresh:
        return problem
    # Only the ground is kept, so that no drawn layout or start plays any part in training.
    ground = dataclasses.replace(problem, arena=problem.arena.ground())
    danger_share = 0.0 if task == "climb" else grid.arena.danger_share
    return FreshGrid(ground, danger_share, grid.arena.fresh_episodes)


def _senses(grid: GridWorld, task: str) -> range:
    return SENSES_OF[task] if grid.is_juxtaposed else SENSES


def _shared_problem(
    grid: GridWorld,
    suite: Suite,
    updates: int,
    scenario: Scenario,
    task: str,
    senses: range = SENSES,
) -> GridProblem:
    """Make a problem once for all of a sweep's conditions."""
    known = suite.tables
    if grid.has_own_tasks:
        return make_problem(grid, updates, scenario, task, senses, known)
    key = "problem", id(scenario), task, senses, updates, grid.task_weights
    if key not in known:  # the scenario is kept, so that no other takes its id
        known[key] = make_problem(grid, updates, scenario, task, senses, known), scenario
    return known[key][0]


def make_problem(
    grid: GridWorld,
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
    sensed = [maps & (name in shares) for name, maps in own.items()]
    # Every run of `avoid` is on flat ground, where no height sense is ever on.
    is_flat = task == "avoid" and senses == SENSES and scenario.is_flat
    return GridProblem(
        build_arena(scenario, senses, np.concatenate(sensed, axis=1) if sensed else None, known),
        mix if task in grid.mixes else members[0],
        updates,
        silent_inputs=len(HEIGHT_SENSES) if is_flat else 0,
    )


def _own_tasks(
    grid: GridWorld, scenario: Scenario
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
    if (count := sum(maps.shape[1] for maps in senses.values())) > MAX_OWN_SENSES:
        raise InputError(f"the tasks add {count} senses, past the limit of {MAX_OWN_SENSES}.")
    return tasks, senses
