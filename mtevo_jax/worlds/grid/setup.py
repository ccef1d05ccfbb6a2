"""A run in the grid: each stage's problem, and the scenarios that its champion is scored on."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.seeds import named_seed
from mtevo_jax.results.records import Outcome
from mtevo_jax.runner.plan import FinalState, RunSetup
from mtevo_jax.worlds.grid.network import MOTORS, SENSES, SENSES_OF, GridRules, Network
from mtevo_jax.worlds.grid.problem import DESCRIPTORS, FreshGrid, GridProblem
from mtevo_jax.worlds.grid.robot import Cache, build_arena
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.settings import VALIDATION, GridWorld
from mtevo_jax.worlds.grid.suite import Suite, draw_suite
from mtevo_jax.worlds.grid.tasks import Mix, make_task, own_tasks


class GridSetup(RunSetup):
    descriptors = DESCRIPTORS

    def prepare(self) -> None:
        grid, condition, stages = self.world, self.condition, self.condition.stages
        self._suite = suite = draw_suite(grid.arena, self.seed, self.replicate)
        self._tasks = [stage.task for stage in stages]
        needs = condition.network.updates, condition.needs_descriptors
        self.problems = [
            [training_problem(grid, suite, task, *needs) for task in stage.tasks]
            for stage in stages
        ]
        own = own_tasks(grid.tasks, suite.training("both"))
        self._own_senses = {name: len(senses) for name, (_, senses) in own.items() if senses}
        new_populations = self.problems if grid.is_juxtaposed else self.problems[:1]
        self.ports = {stage: problems[0].ports for stage, problems in enumerate(new_populations)}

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
        grid, updates = self.world, self.condition.network.updates
        return {
            name: make_problem(grid, updates, scenario, task, SENSES, self._suite.tables)
            for name, (scenario, task) in self._scenarios.items()
            if not (scenario.is_flat and grid.needs_a_hill(task))
        }

    def file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        data, weights = self.condition.network.file_data(network), self.world.task_weights
        if self.world.is_juxtaposed:
            data = with_every_sense(data, SENSES_OF[self._tasks[stage]])
        rules = GridRules.model_construct(task_weights=weights, own_senses=self._own_senses)
        return data | rules.rules_data()

    def champion(self, networks: list[Genomes]) -> Genomes:
        is_joined = self.world.is_juxtaposed
        return juxtapose(*self._halves(networks)).genome() if is_joined else networks[-1]

    def scores(self, results: dict[str, dict[str, np.ndarray]]) -> dict[str, Any]:
        """Every test has a column for every part, so that all of a study's rows are alike."""
        parts = [(test, part) for test in self._scenarios for part in self.world.part_names]
        columns = {test: (test, "fitness") for test in self._scenarios}
        columns |= {f"{test}_{part}": (test, part) for test, part in parts}
        found = {name: results.get(test, {}).get(part) for name, (test, part) in columns.items()}
        return {name: None if v is None else shortest(v[0]) for name, v in found.items()}

    def outcome(self, scores: dict[str, Any], final: FinalState) -> Outcome:
        files, earlier = {}, self._tasks[:-1]
        if self.world.is_juxtaposed:
            halves, earlier = self._halves([best.genomes for best in final.champions]), self._tasks
            files["champion"] = juxtapose(*halves).to_json()
            files["stage_1_champion"] = halves[1].to_json()
        scenarios = {f"{name}_scenario": s for name, (s, _) in self._scenarios.items()}
        scenarios |= {f"stage_{n}_scenario": self._suite.training(t) for n, t in enumerate(earlier)}
        return Outcome(scores, files, {column: s.to_json() for column, s in scenarios.items()})

    def _halves(self, networks: list[Genomes]) -> list[Network]:
        return [Network(**self.file_data(network, stage)) for stage, network in enumerate(networks)]


def training_problem(
    grid: GridWorld, suite: Suite, task: str, updates: int, has_descriptor: bool
) -> Problem:
    senses = SENSES_OF[task] if grid.is_juxtaposed else SENSES
    problem = make_problem(grid, updates, suite.training(task), task, senses, suite.tables)
    if has_descriptor:
        problem = replace(problem, has_descriptor=True)
    if not grid.arena.is_fresh:
        return problem
    # Only the ground is kept, so that no drawn layout or start plays any part in training.
    ground = replace(problem, arena=problem.arena.ground())
    danger_share = 0.0 if task == "climb" else grid.arena.danger_share
    return FreshGrid(ground, danger_share, grid.arena.fresh_episodes)


def make_problem(
    grid: GridWorld, updates: int, scenario: Scenario, task: str, senses: range, known: Cache
) -> GridProblem:
    """Make a task's problem. The senses of a user's task are off unless it is being scored.

    `known` caches the problems of our own tasks, so that a sweep's conditions share them.
    """
    key = id(scenario), task, senses, updates, grid.task_weights
    if key in known and not grid.has_own_tasks:
        return known[key][0]
    own, shares = own_tasks(grid.tasks, scenario), grid.shares(task)
    members = [own[n][0] if n in own else make_task(n, grid.task_weights) for n in shares]
    weightless = tuple(number for number, share in enumerate(shares.values()) if share == 0)
    scored = Mix(members, list(shares.values()), weightless) if task in grid.mixes else members[0]
    sensed = [sense & (name in shares) for name, (_, maps) in own.items() for sense in maps]
    # Every run of `avoid` is on flat ground, where no height sense is ever on.
    is_flat = task == "avoid" and senses == SENSES and scenario.is_flat
    silent = len(SENSES_OF["climb"]) if is_flat else 0
    arena = build_arena(scenario, senses, sensed, known)
    problem = GridProblem(arena, scored, updates, silent_inputs=silent)
    if not grid.has_own_tasks:
        known[key] = problem, scenario  # the scenario is kept, so that no other takes its id
    return problem


# Juxtaposition


def juxtapose(first: Network, second: Network) -> Network:
    """Join two networks at the motors, as in Remark 1 of Nicolay et al.

    Both run on unchanged, as hidden neurons. Each new motor has the links of the two outputs that
    it stands for, and the sum of their cut-offs. So it does what they do when they agree, and
    follows the wider margin when they differ. Feeding it from the two outputs would make the robot
    react a step late.
    """
    senses, sizes = len(SENSES), [len(first.thresholds), len(second.thresholds)]
    neurons = sum(sizes) + MOTORS
    weights = np.zeros((neurons, senses + neurons), int)
    cut_offs = np.zeros(MOTORS)
    for network, offset, size in zip((first, second), (0, sizes[0]), sizes, strict=True):
        own, placed = np.array(network.weights), weights[offset : offset + size]
        placed[:, :senses] = own[:, :senses]
        placed[:, senses + offset : senses + offset + size] = own[:, senses:]
        if (weights[-MOTORS:] * placed[-MOTORS:]).any():
            raise ValueError("both networks link the same sense to the same motor")
        weights[-MOTORS:] += placed[-MOTORS:]
        cut_offs += (np.array(network.thresholds) * np.abs(own).sum(axis=1))[-MOTORS:]

    motor_thresholds = cut_offs / np.maximum(np.abs(weights[-MOTORS:]).sum(axis=1), 1)
    thresholds = [*first.thresholds, *second.thresholds, *motor_thresholds.tolist()]
    return first.with_settings({"weights": weights.tolist(), "thresholds": thresholds})


def with_every_sense(data: dict[str, Any], senses: range) -> dict[str, Any]:
    """Widen the file of a network that has only `senses` to all 17. The others get no links."""
    own = np.array(data["weights"])
    weights = np.zeros((len(own), len(SENSES) + len(own)), int)
    weights[:, [*senses, *range(len(SENSES), weights.shape[1])]] = own
    return data | {"weights": weights.tolist()}
