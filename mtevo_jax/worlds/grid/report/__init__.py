"""The grid's own sections of a report."""

from mtevo_jax.report.data import WorldReport
from mtevo_jax.worlds.grid.report import gallery, landscape, lesions, modularity, scores

REPORT = WorldReport(
    "A run's champion was the best of its last population, chosen on training quality alone. We "
    "took its quality on the training scenario (training), and its mean quality on three held-out "
    "sets (validation): set 1 has new danger layouts and starts, set 2 a new hill, and set 3 all "
    "of those new. Validation is on the task both, unless the run ends on a task of the study's "
    "own. Runs of one replicate shared their scenarios.",
    scores.scoring,
    [
        scores.single_tasks_section,
        scores.validation_section,
        gallery.arenas_section,
        gallery.paths_section,
        landscape.landscape_section,
        lesions.lesions_section,
        modularity.topology_section,
        modularity.functional_section,
    ],
    score_name="quality",
    unit="quality",
    is_share=scores.is_share,
)
