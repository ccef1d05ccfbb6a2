"""What a study's conditions have in common, and what sets them apart."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from mtevo_jax.inputs.attachments import Attachment
from mtevo_jax.inputs.code import Code
from mtevo_jax.study.keys import setting_fields
from mtevo_jax.study.settings import Condition

Value = bool | int | float | str | None


def settings_of(condition: Condition) -> dict[str, Value]:
    """By dotted key. `generations` is there if all the stages have the same."""
    lengths = {stage.generations for stage in condition.stages}
    even = len(lengths) == 1
    stages = ", then ".join(
        stage.task
        + ("" if even else f" for {stage.generations:,}")
        + ("" if stage.until is None else f" until {stage.until:g}")
        for stage in condition.stages
    )
    settings: dict[str, Any] = {"stages": stages, "generations": lengths.pop() if even else None}
    for key in setting_fields(type(condition)):
        if key not in ("name", "generations", "stages"):
            settings.update(_plain(key, reduce(getattr, key.split("."), condition)))
    return settings


def varied_settings(conditions: Sequence[Condition]) -> dict[str, dict[str, Value]]:
    """The value in each condition, of each setting that has more than one."""
    every = {condition.name: settings_of(condition) for condition in conditions}
    keys = dict.fromkeys(key for settings in every.values() for key in settings)
    return {
        key: {name: settings.get(key) for name, settings in every.items()}
        for key in keys
        if len({settings.get(key) for settings in every.values()}) > 1
    }


def _plain(key: str, value: Any) -> Iterator[tuple[str, Value]]:
    if isinstance(value, Code):
        yield key, value.code
        value = value.settings
    if isinstance(value, dict):
        for name, entry in value.items():
            yield from _plain(f"{key}.{name}", entry)
    elif isinstance(value, Attachment | list):
        files = value if isinstance(value, list) else [value]
        yield key, "file " + " ".join(one.digest[:8] for one in files)
    else:
        yield key, value
