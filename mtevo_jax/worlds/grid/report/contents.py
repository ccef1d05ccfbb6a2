"""The grid's sections, in their order on the page."""

from mtevo_jax.report.contents import WorldReport, WorldSection
from mtevo_jax.worlds.grid.report.data import GridData
from mtevo_jax.worlds.grid.report.functional_modularity import (
    add_relevance_jobs,
    functional_modularity_section,
)
from mtevo_jax.worlds.grid.report.gallery import add_path_jobs, arenas_section, paths_section
from mtevo_jax.worlds.grid.report.landscape import add_landscape_jobs, landscape_section
from mtevo_jax.worlds.grid.report.lesions import add_lesion_jobs, lesions_section
from mtevo_jax.worlds.grid.report.single_tasks import single_tasks_section
from mtevo_jax.worlds.grid.report.topology import add_topology_jobs, topology_section
from mtevo_jax.worlds.grid.report.validation import add_baseline_jobs, validation_section

REPORT = WorldReport(
    GridData,
    [
        WorldSection(single_tasks_section),
        WorldSection(validation_section, add_baseline_jobs, is_for_all=True),
        WorldSection(arenas_section),
        WorldSection(paths_section, add_path_jobs),
        WorldSection(landscape_section, add_landscape_jobs),
        WorldSection(lesions_section, add_lesion_jobs),
        WorldSection(topology_section, add_topology_jobs),
        WorldSection(functional_modularity_section, add_relevance_jobs),
    ],
)
