"""One replicate of foraging: each stage's problem, and the champion's retest."""

from typing import Any

from jaxtyping import Array

from mtevo_jax.core.draws import from_words
from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import take
from mtevo_jax.core.seeds import named_words
from mtevo_jax.results.run import Outcome
from mtevo_jax.study.course import Call, Conclusion, Course, Ending
from mtevo_jax.study.parts import Workload
from mtevo_jax.worlds.foraging.problem import FreshForaging, OnlineForaging
from mtevo_jax.worlds.foraging.settings import PORTS, ForagingRules, ForagingSettings
from mtevo_jax.worlds.foraging.state import Rules, rules_of


class ForagingCourse(Course):
    def __init__(
        self, settings: ForagingSettings, workload: Workload, seed: int, replicate: int
    ) -> None:
        self._settings, self._workload, self._common = settings, workload, workload.common
        self._retest_words = named_words(seed, "retest", workload.common.name, replicate)[:2]
        self.problems = [self._problem(stage) for stage in range(len(self._common.stages))]
        self.ports = {0: PORTS}

    def file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        task: Any = self._common.stages[stage].task
        rules = ForagingRules(task=task, arena=self._settings.arena)
        return self._workload.network.file_data(network) | rules.model_dump(exclude_defaults=True)

    def conclude(self, ending: Ending) -> Conclusion:
        problem = FreshForaging(self._rules(-1), self._settings.evaluation.retest_trials)
        retest = Call(_retest, (self._retest_words, problem, ending.champions[-1].genomes))

        def outcome(results: dict[str, Any]) -> Outcome:
            scores = {
                "setting": self._settings.setting,
                "robots": self._common.island_count,
                "best": shortest(ending.history["best"][-1]),
                "mean": shortest(ending.history["mean"][-1]),
                "retest": float(results["retest"].mean()),
            }
            return Outcome(scores, {}, {})

        return Conclusion({"retest": retest}, outcome)

    def _rules(self, stage: int) -> Rules:
        task = self._common.stages[stage].task
        return rules_of(self._settings.arena, task, self._workload.network.updates)

    def _problem(self, stage: int) -> Problem:
        rules, has_parts = self._rules(stage), self._workload.has_front
        if self._settings.is_on_line:
            return OnlineForaging(rules, self._common.island_count, has_parts)
        return FreshForaging(rules, self._settings.evaluation.trials, has_parts)


def _retest(key_words: Array, problem: FreshForaging, genome: Genomes) -> Array:
    return problem.each_trial(from_words(key_words), take(genome, None))
