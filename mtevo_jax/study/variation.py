"""What a study's conditions have in common, and what sets them apart."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from mtevo_jax.inputs.attachments import Attachment
from mtevo_jax.study.keys import setting_fields
from mtevo_jax.study.settings import Condition

Value = bool | int | float | str | None


def settings_of(condition: Condition) -> dict[str, Value]:
    """By dotted key. `generations` is there if all the stages have the same."""
    lengths = {stage.generations for stage in condition.stages}
    even = len(lengths) == 1
    stages = ", then ".join(
        stage.task if even else f"{stage.task} for {stage.generations:,}"
        for stage in condition.stages
    )
    keys = (
        k for k in setting_fields(type(condition)) if k not in ("name", "generations", "stages")
    )
    return {"stages": stages, "generations": lengths.pop() if even else None} | {
        key: _plain(reduce(getattr, key.split("."), condition)) for key in keys
    }


def varied_settings(conditions: Sequence[Condition]) -> dict[str, dict[str, Value]]:
    """The value in each condition, of each setting that has more than one."""
    every = {condition.name: settings_of(condition) for condition in conditions}
    keys = dict.fromkeys(key for settings in every.values() for key in settings)
    return {
        key: {name: settings.get(key) for name, settings in every.items()}
        for key in keys
        if len({settings.get(key) for settings in every.values()}) > 1
    }


def _plain(value: Any) -> Value:
    return f"file {value.digest[:8]}" if isinstance(value, Attachment) else value
