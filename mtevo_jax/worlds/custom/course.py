"""One replicate in a user's world: each stage's problem, and the champion's validation."""

from dataclasses import replace
from typing import Any

from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.seeds import named_seed
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import ConformanceError
from mtevo_jax.networks.files import ports_data
from mtevo_jax.networks.ports import Ports
from mtevo_jax.results.run import Outcome
from mtevo_jax.study.course import Call, Conclusion, Course, Ending
from mtevo_jax.study.parts import Workload
from mtevo_jax.worlds.custom.evaluation import named_scores, score_alone
from mtevo_jax.worlds.custom.problem import RobotProblem, trial_words
from mtevo_jax.worlds.custom.robot import descriptors_of, make_robot, ports_of
from mtevo_jax.worlds.custom.settings import CustomSettings


class CustomCourse(Course):
    """All the conditions of a replicate meet the same fixed trials, and the same held-out ones."""

    is_scored_by_a_user = True

    def __init__(
        self, settings: CustomSettings, workload: Workload, seed: int, replicate: int
    ) -> None:
        self._network, self._evaluation = workload.network, settings.evaluation
        stages, trials = workload.common.stages, settings.evaluation.trials
        self._codes = [settings.code_for(stage.task) for stage in stages]
        self._seeds = {
            name: named_seed(seed, "scenario", name, replicate)
            for name in ("train", "validation", "test")
        }
        self.ports = {0: ports_of(make_robot(settings.code_for(stages[0].tasks[0])))}

        def problem(code: Code, name: str, trials: int, is_fixed: bool = True) -> RobotProblem:
            robot, words = make_robot(code), trial_words(self._seeds[name])
            if _names(ports_of(robot)) != _names(self.ports[0]):
                raise ConformanceError(
                    f"{settings.world.code} has other senses or actions in a later stage or the "
                    "test, but the networks stay the same. Give every task the same, in one order."
                )
            return RobotProblem(robot, words, trials, self._network.updates, is_fixed)

        is_fixed, held_out = self._evaluation.mode == "fixed", self._evaluation.validation_trials
        self.problems = [
            [problem(settings.code_for(task), "train", trials, is_fixed) for task in stage.tasks]
            for stage in stages
        ]
        if workload.needs_descriptors:
            self.descriptors = descriptors_of(self.problems[-1][0].robot)
            self.problems = [
                [replace(one, has_descriptor=True) for one in some] for some in self.problems
            ]
        self._tests = {
            "train": problem(self._codes[-1], "train", trials),
            "validation": problem(self._codes[-1], "validation", held_out),
        }
        if settings.test_arena is not None:
            code = settings.world.without_settings().with_settings(settings.test_arena)
            self._tests["test"] = problem(code, "test", held_out)
            self.held_out = [self._tests["test"]]

    def file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        return self._network.file_data(network) | {
            "robot": self._codes[stage].model_dump(),
            **ports_data(ports_of(make_robot(self._codes[stage]))),
            "trials": self._evaluation.validation_trials,
            "seed": self._seeds["validation"],
        }

    def conclude(self, ending: Ending) -> Conclusion:
        champion = ending.champions[-1].genomes
        calls = {name: Call(score_alone, (one, champion)) for name, one in self._tests.items()}
        return Conclusion(calls, _outcome)


def _names(ports: Ports) -> list[list[str]]:
    return [[port.name for port in some] for some in (ports.senses, ports.actions)]


def _outcome(results: dict[str, Scores]) -> Outcome:
    named = {name: named_scores(one) for name, one in results.items()}
    fitness: dict[str, Any] = {name: parts.pop("fitness") for name, parts in named.items()}
    parts = {f"{name}_{part}": one for name, some in named.items() for part, one in some.items()}
    return Outcome(fitness | parts, {}, {})
