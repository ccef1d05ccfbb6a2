"""Which analyses a grid study's report needs, and what each is made from."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from mtevo_jax.core.seeds import named_seed
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.presets.evidence import champion_of
from mtevo_jax.presets.grid_report.evidence import VALIDATION, Evidence
from mtevo_jax.presets.grid_report.schemes import WALKS, Scheme, schemes_of, walk_starts
from mtevo_jax.presets.grid_study import GridCondition
from mtevo_jax.runner.analyses import Analysis

MAX_HIDDEN_FOR_TOPOLOGY = 100
MAX_CONDITIONS_REPLAYED = 6


class Agenda:
    """`gaps` says which analyses cannot be made, for want of a file."""

    def __init__(self, evidence: Evidence, champions: int) -> None:
        self._evidence = evidence = evidence.featured
        self.analyses: list[Analysis] = []
        self.gaps: list[str] = []
        if len(evidence.replayable) < len(evidence.conditions):
            self.gaps.append(
                "The paths, landscapes, lesions and dynamics of conditions with tasks of their "
                "own: a report never runs a study's code."
            )
        for scheme in schemes_of(evidence):
            self._add_landscape(scheme)
        for condition in evidence.conditions:
            for _, run in evidence.by_condition[condition.name].head(champions).iterrows():
                self._add_champion(condition, run)
        if reference := baseline_condition(evidence):
            for _, run in evidence.by_condition[reference.name].head(champions).iterrows():
                with self._noting(f"Random networks on replicate {run.replicate}"):
                    scenarios = {name: evidence.scenario(run, name) for name in VALIDATION}
                    self._add("baseline", run, reference, scenarios, self._seed(run.replicate))
        for condition in evidence.replayable[:MAX_CONDITIONS_REPLAYED]:
            for run in evidence.showcase(condition.name).values():
                with self._noting(champion_of(run)):
                    files = evidence.network(run), evidence.scenario(run)
                    self._add("paths", run, *files, condition.final_task)

    def _add_landscape(self, scheme: Scheme) -> None:
        starts, gaps = walk_starts(self._evidence, scheme)
        self.gaps += gaps
        if walks := list(itertools.islice(itertools.cycle(starts.values()), WALKS)):
            scenarios = [scenario for scenario, _ in walks]
            networks = [network for _, network in walks if network]
            arguments = scheme.condition, scheme.task, scenarios, networks, self._seed(scheme.name)
            path = self._evidence.folder.analysis_path("landscape", scheme.name)
            self.analyses.append(Analysis(path, _function("landscape"), arguments))

    def _add_champion(self, condition: GridCondition, run: pd.Series) -> None:
        seed = self._seed(condition.name, run.replicate)
        with self._noting(champion_of(run)):
            network = self._evidence.network(run)
            if network.hidden <= MAX_HIDDEN_FOR_TOPOLOGY:
                self._add("topology", run, network, seed)
            if condition.has_own_tasks:
                return
            scenario = self._evidence.scenario(run)
            scenario.check_suits(condition.final_task)
            self._add("relevance", run, network, scenario, condition.final_task, seed)
            self._add("unevolved", run, condition, scenario, seed)
            if condition.final_task == "both" and network.hidden:
                self._add("lesions", run, network, scenario, seed)

    def _add(self, kind: str, run: pd.Series, *arguments: Any) -> None:
        path = self._evidence.folder.analysis_path(kind, run.condition, run.replicate)
        self.analyses.append(Analysis(path, _function(kind), arguments))

    def _seed(self, *names: Any) -> int:
        return named_seed(self._evidence.study.seed, "analysis", *map(str, names))

    @contextmanager
    def _noting(self, subject: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.gaps.append(self._evidence.unreadable(subject, error))


def baseline_condition(evidence: Evidence) -> GridCondition | None:
    """Random networks are drawn, and scored, as in the first condition that has all the senses."""
    return next((c for c in evidence.replayable if c.method == "curriculum"), None)


def _function(kind: str) -> str:
    return f"mtevo_jax.presets.grid_analyses:{kind}"
