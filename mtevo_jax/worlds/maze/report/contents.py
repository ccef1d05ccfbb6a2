"""The maze's sections, in their order on the page."""

from mtevo_jax.report.contents import WorldReport, WorldSection
from mtevo_jax.worlds.maze.report.data import MazeData
from mtevo_jax.worlds.maze.report.places import add_path_jobs, places_section
from mtevo_jax.worlds.maze.report.solving import solving_section

REPORT = WorldReport(
    MazeData,
    [
        WorldSection(solving_section, is_for_all=True),
        WorldSection(places_section, add_path_jobs),
    ],
)
