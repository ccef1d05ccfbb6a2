"""The one thing that a foraging report needs simulated: a trial of its best champion."""

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.presets.evidence import champion_of
from mtevo_jax.presets.forage_report.evidence import Evidence
from mtevo_jax.runner.analyses import Analysis
from mtevo_jax.worlds.foraging.network import Forager


class Agenda:
    def __init__(self, evidence: Evidence, champions: int) -> None:
        self.analyses: list[Analysis] = []
        self.gaps: list[str] = []
        if not len(evidence.runs):
            return
        run = evidence.star()
        try:
            arguments = evidence.load(Forager, run, "champion"), evidence.study.seed
        except InputError as error:
            self.gaps.append(evidence.unreadable(champion_of(run), error))
        else:
            path = evidence.folder.analysis_path("trial", run.condition, run.replicate)
            self.analyses.append(
                Analysis(path, "mtevo_jax.worlds.foraging.evaluation:trace", arguments)
            )
