"""What the report says of a user's own problems. It can simulate nothing."""

from typing import Any

from mtevo_jax.report.contents import WorldReport, WorldSection
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Section
from mtevo_jax.study.parts import TASK, Scoring, scoring_of_code


class OwnData(ReportData):
    introduction = (
        "A champion is chosen on the last stage's task alone. It is then scored afresh there, for "
        "its training fitness, and on the validation task if there is one."
    )
    scoring_method = (
        "A run's champion was scored afresh on the last stage's task (training), and on any "
        "validation task."
    )
    champion_column = "best"

    def scoring(self, condition: Any, measure: str) -> Scoring:
        # A task's name is part of it, since its seed derives from the name.
        own = condition.world
        task = own.validation if measure == "validation" else condition.stages[-1].task
        return {TASK: task, **(scoring_of_code(f"tasks.{task}", own.tasks[task]) if task else {})}

    @property
    def validation_repeats_training(self) -> bool:
        """Whether every validation task is its last stage's task, and so gives the same score."""
        validated = [condition for condition in self.conditions if condition.world.validation]
        return bool(validated) and all(c.world.validation == c.stages[-1].task for c in validated)

    @property
    def informative(self) -> list[str]:
        has_validation = any(condition.world.validation for condition in self.conditions)
        is_held_out = has_validation and not self.validation_repeats_training
        return list(self.measures) if is_held_out else ["training"]


def validation_section(data: OwnData) -> Section:
    section = Section("Validation")
    if data.validation_repeats_training:
        section.gaps.append(
            "How the champions do on a task that they were not trained on: validation names the "
            "last stage's task, with the same seed, so it only repeats the training fitness."
        )
    return section


REPORT = WorldReport(OwnData, [WorldSection(validation_section, is_for_all=True)])
