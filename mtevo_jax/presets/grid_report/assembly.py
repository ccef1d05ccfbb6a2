"""Put a grid study's report together."""

from collections.abc import Callable
from functools import partial

from mtevo_jax.presets.frame import frame_report
from mtevo_jax.presets.front_section import front_section
from mtevo_jax.presets.grid_report.damage import damage_section
from mtevo_jax.presets.grid_report.differences import differences_section
from mtevo_jax.presets.grid_report.dynamics import dynamics_section
from mtevo_jax.presets.grid_report.evidence import MEASURES, Evidence
from mtevo_jax.presets.grid_report.gallery import paths_section, setting_section
from mtevo_jax.presets.grid_report.learning import learning_section
from mtevo_jax.presets.grid_report.quality import quality_section
from mtevo_jax.presets.grid_report.ruggedness import ruggedness_section
from mtevo_jax.presets.grid_report.verdict import verdict
from mtevo_jax.presets.grid_report.wiring import wiring_section
from mtevo_jax.presets.sweep_section import sweep_section
from mtevo_jax.report.document import Report, Section


def _of_the_featured(build: Callable[[Evidence], Section]) -> Callable[[Evidence], Section]:
    return lambda evidence: build(evidence.featured)


SECTIONS: list[Callable[[Evidence], Section]] = [
    quality_section,
    partial(sweep_section, measures=list(MEASURES), unit="quality"),
    differences_section,
    front_section,
    *map(
        _of_the_featured,
        [
            learning_section,
            setting_section,
            paths_section,
            ruggedness_section,
            damage_section,
            wiring_section,
            dynamics_section,
        ],
    ),
]


def build_report(evidence: Evidence, unread: list[str]) -> Report:
    return frame_report(evidence, SECTIONS, verdict, unread)
