"""What the report says of a user's own problems. It can simulate nothing."""

from typing import Any

from mtevo_jax.report.data import WorldReport
from mtevo_jax.study.condition import TASK, Scoring, scoring_of_code


def scoring(condition: Any, measure: str) -> Scoring:
    """A task's name is part of it, since its seed derives from the name."""
    own = condition.world
    task = own.validation if measure == "validation" else condition.stages[-1].task
    return {TASK: task, **(scoring_of_code(f"tasks.{task}", own.tasks[task]) if task else {})}


REPORT = WorldReport(
    "A run's champion was chosen on the last stage's task alone. It was then scored afresh there "
    "(training), and on any validation task.",
    scoring,
)
