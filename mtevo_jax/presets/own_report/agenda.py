"""Nothing can be simulated for this report: the folder holds no code."""

from mtevo_jax.presets.own_report.evidence import Evidence
from mtevo_jax.runner.analyses import Analysis


class Agenda:
    def __init__(self, evidence: Evidence, champions: int) -> None:
        self.analyses: list[Analysis] = []
        self.gaps: list[str] = []
