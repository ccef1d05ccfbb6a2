"""Which scores a condition's runs are given. In those columns, an empty cell is a failed run."""

from collections.abc import Sequence

from mtevo_jax.presets.grid_study import GridCondition
from mtevo_jax.presets.own_study import OwnCondition
from mtevo_jax.study.settings import Condition


def scored_columns(condition: Condition, columns: Sequence[str]) -> list[str]:
    """Those of the study's headline columns that its runs fill."""
    unscored = None
    if isinstance(condition, OwnCondition) and condition.validation is None:
        unscored = "validation"
    if isinstance(condition, GridCondition) and condition.arena.is_flat:
        # The first validation set keeps the user's own ground, which has no hill to climb.
        unscored = "validation_1" if condition.needs_a_hill(condition.validation_task) else None
    return [column for column in columns if column != unscored]
