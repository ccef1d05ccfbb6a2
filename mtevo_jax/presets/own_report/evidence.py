"""What the folder of such a study holds."""

from mtevo_jax.presets.evidence import FolderEvidence
from mtevo_jax.presets.own_study import OwnStudy

MEASURES = {"training": ["train"], "validation": ["validation"]}


class Evidence(FolderEvidence):
    measures = MEASURES
    criterion = "training"
    study: OwnStudy

    @property
    def measured(self) -> list[str]:
        return [name for name in MEASURES if self.measure(name).notna().any(axis=None)]
