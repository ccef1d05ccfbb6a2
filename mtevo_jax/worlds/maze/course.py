"""One replicate in a maze: each stage's problem, and whether and when it was solved."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.networks.ports import Port
from mtevo_jax.results.run import Outcome
from mtevo_jax.study.course import Call, Conclusion, Course, Ending
from mtevo_jax.study.parts import Workload
from mtevo_jax.worlds.maze.problem import MazeProblem, score_alone
from mtevo_jax.worlds.maze.settings import QD_OFFSET_A_STEP, MazeRules

MAX_ENDS = 5000  # that a run stores, of a larger population


class MazeCourse(Course):
    """Nothing in a maze is random, so all its replicates have the same course."""

    def __init__(
        self,
        tasks: Mapping[str, MazeRules],
        test: MazeRules | None,
        descriptors: tuple[Port, ...],
        workload: Workload,
    ) -> None:
        self._network, stages = workload.network, workload.common.stages
        self._rules = [tasks[stage.task] for stage in stages]
        last, updates = self._rules[-1], self._network.updates
        self.problems = [[MazeProblem.of(tasks[t], updates) for t in one.tasks] for one in stages]
        self.ports, self.descriptors = {0: last.ports}, descriptors
        self.qd_offset = 0.0 if last.has_a_goal else QD_OFFSET_A_STEP * last.steps
        tests = {"train": last} | ({"test": test} if test else {})
        self._tests = {name: MazeProblem.of(rules, updates) for name, rules in tests.items()}
        self._last_stage = stages[-1]
        self.is_scored_by_a_user = bool(self._network.own_code)

    def file_data(self, network: Genomes, stage: int) -> dict[str, Any]:
        return self._network.file_data(network) | self._rules[stage].rules_data()

    def conclude(self, ending: Ending) -> Conclusion:
        champion, rules = ending.champions[-1].genomes, self._rules[-1]

        def outcome(results: dict[str, Scores]) -> Outcome:
            scores: dict[str, Any] = {name: shortest(one.fitness) for name, one in results.items()}
            if ending.evaluations is None or ending.last_population is None:
                return Outcome(scores, {}, {})
            spent = ending.evaluations()
            scores["evaluations"] = int(spent[-1])
            if rules.has_a_goal:
                scores["solved"] = int(results["train"].fitness >= rules.solving_fitness)
                if scores["solved"]:
                    scores["evaluations"] = int(spent[self._first_solving_row(ending.history)])
            return Outcome(scores, _ends(ending.last_population().scores), {})

        calls = {name: Call(score_alone, (one, champion)) for name, one in self._tests.items()}
        return Conclusion(calls, outcome)

    def _first_solving_row(self, history: dict[str, np.ndarray]) -> int:
        """Of the last stage, and in a cycle of the turns in the maze on which it ends."""
        stage = self._last_stage
        turns = stage.switches_by(history["generation"]) % len(stage.tasks)
        counts = (history["stage"] == history["stage"][-1]) & (
            np.array(stage.tasks)[turns] == stage.task
        )
        return int(np.argmax(counts & (history["best_so_far"] >= self._rules[-1].solving_fitness)))


def _ends(scores: Scores) -> dict[str, str]:
    """The file of the places where the last population's robots ended, if its evolver kept them."""
    if scores.descriptor is None:
        return {}
    places = np.asarray(scores.descriptor)
    places = places[np.isfinite(places).all(axis=1)]
    kept = places[:: max(-(-len(places) // MAX_ENDS), 1)].astype(str).astype(float)
    return {"ends": json.dumps({"places": kept.tolist()}, separators=(",", ":")) + "\n"}
