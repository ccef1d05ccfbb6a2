"""One replicate of foraging: each stage's problem, and the champion's retest."""

from typing import Any

from jaxtyping import Array

from mtevo_jax.core.draws import from_words
from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import take
from mtevo_jax.core.seeds import named_words
from mtevo_jax.networks.files import ports_data
from mtevo_jax.results.run import Outcome
from mtevo_jax.study.course import Call, Conclusion, Course, Ending
from mtevo_jax.study.parts import Workload
from mtevo_jax.worlds.foraging.problem import FreshForaging, OnlineForaging, Wanted
from mtevo_jax.worlds.foraging.settings import (
    DESCRIPTORS,
    PORTS,
    ForagingRules,
    ForagingSettings,
    WorldSettings,
)
from mtevo_jax.worlds.foraging.state import Rules, rules_of


class ForagingCourse(Course):
    def __init__(
        self, settings: ForagingSettings, workload: Workload, seed: int, replicate: int
    ) -> None:
        self._settings, self._workload, self._common = settings, workload, workload.common
        self._retest_words = named_words(seed, "retest", workload.common.name, replicate)[:2]
        self._test_words = named_words(seed, "test arena", replicate)[:2]
        self.problems = [list(map(self._problem, stage.tasks)) for stage in self._common.stages]
        self.ports, self.descriptors = {0: PORTS}, DESCRIPTORS

    def file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        task: Any = self._common.stages[stage].task
        rules = ForagingRules(task=task, arena=self._settings.arena)
        data = self._workload.network.file_data(network) | ports_data(PORTS)
        return data | rules.model_dump(exclude_defaults=True)

    def conclude(self, ending: Ending) -> Conclusion:
        settings, task = self._settings, self._common.stages[-1].task

        def fresh_trials(key_words: Any, arena: WorldSettings) -> Call:
            problem = FreshForaging(self._rules(arena, task), settings.evaluation.retest_trials)
            return Call(_retest, (key_words, problem, ending.champions[-1].genomes))

        calls = {"retest": fresh_trials(self._retest_words, settings.arena)}
        if settings.test_arena:
            calls["test"] = fresh_trials(self._test_words, settings.test_arena)

        def outcome(results: dict[str, Any]) -> Outcome:
            scores = {
                "setting": self._settings.setting,
                "robots": self._common.island_count,
                "best": shortest(ending.history["best"][-1]),
                "mean": shortest(ending.history["mean"][-1]),
                **{name: float(pucks.mean()) for name, pucks in results.items()},
            }
            return Outcome(scores, {}, {})

        return Conclusion(calls, outcome)

    def _rules(self, arena: WorldSettings, task: str) -> Rules:
        return rules_of(arena, task, self._workload.network.updates)

    def _problem(self, task: str) -> Problem:
        rules = self._rules(self._settings.arena, task)
        wanted = Wanted(self._workload.has_front, self._workload.needs_descriptors)
        if self._settings.is_on_line:
            return OnlineForaging(rules, self._common.island_count, wanted)
        return FreshForaging(rules, self._settings.evaluation.trials, wanted)


def _retest(key_words: Array, problem: FreshForaging, genome: Genomes) -> Array:
    return problem.each_trial(from_words(key_words), take(genome, None))
