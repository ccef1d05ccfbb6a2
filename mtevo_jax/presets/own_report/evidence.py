"""What the folder of such a study holds."""

from mtevo_jax.presets.evidence import FolderEvidence
from mtevo_jax.presets.own_study import OwnCondition, OwnStudy
from mtevo_jax.presets.scoring import TASK, Scoring, own_task

MEASURES = {"training": ["train"], "validation": ["validation"]}


class Evidence(FolderEvidence):
    measures = MEASURES
    criterion = "training"
    champion_column = "best"
    study: OwnStudy

    def scoring(self, condition: OwnCondition, measure: str) -> Scoring:
        # A task's name is part of it, since its seed derives from the name.
        task = condition.validation if measure == "validation" else condition.stages[-1].task
        return {TASK: task, **(own_task(task, condition.tasks[task]) if task else {})}

    @property
    def validation_repeats_training(self) -> bool:
        """Whether every validation task is its last stage's task, and so gives the same score."""
        validated = [condition for condition in self.conditions if condition.validation]
        return bool(validated) and all(c.validation == c.stages[-1].task for c in validated)

    @property
    def measured(self) -> list[str]:
        """The measures that say something of their own."""
        has_validation = any(condition.validation for condition in self.conditions)
        is_held_out = has_validation and not self.validation_repeats_training
        return list(MEASURES) if is_held_out else ["training"]
