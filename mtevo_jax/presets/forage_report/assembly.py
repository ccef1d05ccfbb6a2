"""Put a foraging study's report together."""

from mtevo_jax.presets.forage_report import paper
from mtevo_jax.presets.forage_report.champion import champion_section
from mtevo_jax.presets.forage_report.evidence import MEASURES, Evidence
from mtevo_jax.presets.forage_report.learning import learning_section
from mtevo_jax.presets.forage_report.ranking import ranking_section
from mtevo_jax.presets.forage_report.social import social_section, verdict
from mtevo_jax.presets.frame import frame_report
from mtevo_jax.presets.sweep_section import Published, sweep_section
from mtevo_jax.report.document import Report, Section


def parameters_section(evidence: Evidence) -> Section:
    published = Published("best", paper.DIRECTIONS) if evidence.has_paper else None
    return sweep_section(evidence, MEASURES, "pucks", published)


SECTIONS = [ranking_section, parameters_section, social_section, learning_section, champion_section]


def build_report(evidence: Evidence, unread: list[str]) -> Report:
    return frame_report(evidence, SECTIONS, verdict, unread)
