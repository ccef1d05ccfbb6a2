"""A run in a world that is scored on trials, and a saved network's scores and replay there."""

import base64
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from mtevo_jax.core import draws
from mtevo_jax.core.population import Genomes
from mtevo_jax.core.pytree import program, take
from mtevo_jax.core.seeds import named_seed
from mtevo_jax.engine.perturbations import with_settings
from mtevo_jax.engine.rollout import Trials, WorldProblem, descriptors_of, ports_of, trial_words
from mtevo_jax.engine.teams import team_of, with_team_size
from mtevo_jax.inputs.errors import ConformanceError, blaming
from mtevo_jax.inputs.model import explained
from mtevo_jax.networks.files import NetworkFile, ports_data
from mtevo_jax.networks.team import TeamOf
from mtevo_jax.runner.plan import RunSetup, summary, try_alone
from mtevo_jax.worlds.common.settings import RobotRules, TeamSettings, rules_of

PRINT_DPI = 300
MAX_IN_A_LEGEND = 12


class RobotSetup(RunSetup):
    """All the conditions of a replicate meet the same fixed trials, and the same held-out ones."""

    def prepare(self) -> None:
        world, condition = self.world, self.condition
        evaluation, stages = world.evaluation, condition.stages
        first = _problem(rules_of(world, stages[0].tasks[0])).world
        self.ports, team = {0: ports_of(first)}, team_of(first)
        has_own_controllers = getattr(world, "team", TeamSettings()).controllers == "own"
        with explained(condition.name):
            if team:
                self.team_size = team.size
                condition.check_team(has_own_controllers)
            elif has_own_controllers:
                raise ValueError(f"team.controllers is set, but {type(first).__name__} has no team")
        if team and has_own_controllers:
            self.network = TeamOf(kind=condition.network, robots=team.size)

        def problem(task: str | None, name: str, trials: int) -> WorldProblem:
            made = _problem(rules_of(world, task), condition.network.updates)
            if ports_of(made.world).names != self.ports[0].names:
                fault = "has other senses or actions in a later stage or the test"
                raise ConformanceError(f"{type(made.world).__name__} {fault}. Keep them the same.")
            return replace(made, trials=Trials(trials), words=trial_words(self._seed_of(name)))

        def training(task: str) -> WorldProblem:
            fixed = problem(task, "train", evaluation.trials)
            words = fixed.words if evaluation.mode == "fixed" else None
            return replace(fixed, words=words, has_descriptor=condition.needs_descriptors)

        self.problems = [list(map(training, stage.tasks)) for stage in stages]
        if condition.needs_descriptors:
            self.descriptors = descriptors_of(self.problems[-1][0].world)
        counts = {"train": evaluation.trials, "validation": evaluation.validation_trials}
        self._tests = {name: problem(stages[-1].task, name, n) for name, n in counts.items()}
        if world.test_arena is not None:
            self._tests["test"] = problem(None, "test", evaluation.validation_trials)
            self.held_out = [self._tests["test"]]

    def tests(self) -> dict[str, Any]:
        return self._tests

    def file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        rules = rules_of(self.world, self.condition.stages[stage].task)
        world = rules.model_dump(exclude={"trials", "seed"}) | ports_data(_problem(rules).ports)
        validation = {"trials": rules.trials, "seed": self._seed_of("validation")}
        return self.network.file_data(network) | world | validation

    def world_settings(self) -> dict[str, Any]:
        """Only numbers are kept, since text in a user's code may be a path or a secret."""
        defaults = self.world.defaults
        rules = rules_of(self.world, defaults.task)
        return {
            f"{defaults.arena_table}.{key}": value
            for key, value in rules.used_by(rules.make()).items()
            if _is_numeric(value)
        }

    def _seed_of(self, test: str) -> int:
        return named_seed(self.seed, "scenario", test, self.replicate)


def _problem(rules: RobotRules, updates: int = 1) -> WorldProblem:
    world = with_team_size(rules.make(), rules.team.size)
    problem = WorldProblem(world, Trials(rules.trials), trial_words(rules.seed), updates)
    return problem.perturbed(rules.perturb)


def each_trial(network: NetworkFile, rules: RobotRules) -> dict[str, np.ndarray]:
    return jax.device_get(program(try_alone)(_problem(rules, network.updates), network.genome()))


def evaluate(network: NetworkFile, rules: RobotRules, **_: Any) -> dict[str, float]:
    return summary(each_trial(network, rules))


def replay(network: NetworkFile, rules: RobotRules, **_: Any) -> Any:
    """Replay the first trial, with the world's `draw` or else as one robot's senses and actions."""
    from mtevo_jax.report.animation import Replay, redrawn  # training does not need matplotlib

    problem = _problem(rules, network.updates)
    key = draws.from_words(trial_words(rules.seed))
    trace = jax.device_get(program(WorldProblem.record)(problem, key, 0, network.genome()))
    world = with_settings(problem.world, jax.tree.map(float, trace.settings))
    steps, (senses, actions) = int(trace.steps), problem.ports.names
    first_robot = (0,) if team_of(world) else ()

    def paint(figure: Any, step: int) -> None:
        if hasattr(world, "draw"):
            with blaming(f"{type(world).__name__}.draw"):
                world.draw(figure.subplots(), take(trace.states, slice(step + 1)))
            return
        upper, lower = figure.subplots(2, sharex=True)
        plot_signals(upper, senses, trace.senses[:step, *first_robot])
        plot_signals(lower, actions, trace.actions[:step, *first_robot])
        upper.set(ylabel="Senses", xlim=(0, max(steps, 1)))
        lower.set(ylabel="Actions", xlabel="Step")

    return Replay(f"The first trial of seed {rules.seed}", redrawn(paint, steps), steps)


def plot_signals(axes: Any, names: Sequence[str], values: np.ndarray) -> None:
    """Plot each column against time."""
    from mtevo_jax.report.figures import short

    axes.plot(values, label=[short(name, 28) for name in names])
    if len(names) <= MAX_IN_A_LEGEND:
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def pictures(
    network: NetworkFile,
    rules: RobotRules,
    size: tuple[float, float],
    font_size: float,
    vectors: Sequence[str],
    *_: Any,
) -> dict[str, str]:
    """A report's job. The folder keeps the pictures, since it never holds the code that draws."""
    from mtevo_jax.report.figures import new_figure, picture

    with blaming("the replay"):
        trial = replay(network, rules)
    with new_figure(*size, font_size=font_size) as figure:
        trial.draw(figure)
        figure.set_dpi(PRINT_DPI)
        files = {suffix: picture(figure, suffix) for suffix in ("png", *vectors)}
    files["gif"] = trial.gif()
    return {suffix: base64.b64encode(content).decode() for suffix, content in files.items()}


def _is_numeric(value: Any) -> bool:
    """Whether it is a finite number, or a few of them, such as a position."""
    numbers = value if isinstance(value, tuple | list) and len(value) <= 12 else [value]
    return all(isinstance(number, int | float) and math.isfinite(number) for number in numbers)
