"""Foraging's sections, in their order on the page."""

from mtevo_jax.report.contents import WorldReport, WorldSection
from mtevo_jax.worlds.foraging.report.champion import add_trial_job, champion_section
from mtevo_jax.worlds.foraging.report.data import ForagingData
from mtevo_jax.worlds.foraging.report.learning_speed import learning_speed_section
from mtevo_jax.worlds.foraging.report.social import social_section

REPORT = WorldReport(
    ForagingData,
    [
        WorldSection(social_section, is_for_all=True),
        WorldSection(learning_speed_section, is_for_all=True),
        WorldSection(champion_section, add_trial_job, is_for_all=True),
    ],
)
