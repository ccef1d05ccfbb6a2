"""What a study's conditions have in common, and what sets them apart."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import Attachment, Model
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.keys import short_keys

MAX_SPELT = 5  # settings, in a sentence

Value = bool | int | float | str | None
Settings = dict[str, Value]


def settings_of(condition: Condition, defaults: Mapping[str, Settings] = {}) -> Settings:
    """A condition's settings by dotted key. `generations` is None if its stages differ.

    `defaults` has, by condition, the values that a world's code gives to keys that are not set.
    """
    lengths = {stage.generations for stage in condition.stages}
    even = len(lengths) == 1
    labels = [s.label + ("" if even else f" for {s.generations:,}") for s in condition.stages]
    ends = ["" if s.until is None else f" until {s.until:g}" for s in condition.stages]
    stages = ", then ".join(label + end for label, end in zip(labels, ends, strict=True))
    settings: dict[str, Any] = {"stages": stages, "generations": lengths.pop() if even else None}
    for key, value in condition.settings().items():
        if key not in ("name", "generations", "stages"):
            settings.update(plain_values(key, value))
    for key, value in defaults.get(condition.name, {}).items():
        if settings.get(key) is None:
            settings.update(plain_values(key, value))
    return settings


def varied_settings(
    conditions: Sequence[Condition], defaults: Mapping[str, Settings] = {}
) -> dict[str, Settings]:
    """The value in each condition, of each setting that has more than one.

    A setting of one evolver or kind of network does not vary just because others lack it.
    """
    every = {condition.name: settings_of(condition, defaults) for condition in conditions}
    parts = {c.name: c.kinds for c in conditions}
    keys = dict.fromkeys(key for settings in every.values() for key in settings)

    def values(key: str) -> set[Value]:
        owners = {parts[name] for name, settings in every.items() if key in settings}
        return {settings.get(key) for name, settings in every.items() if parts[name] in owners}

    varied = [key for key in keys if len(values(key)) > 1]
    return {key: {name: settings.get(key) for name, settings in every.items()} for key in varied}


def numbered_points(conditions: Sequence[Condition]) -> dict[str, str]:
    """The varied settings in words, for each point of a sweep whose name is only a number."""
    names = [c.name for c in conditions if re.search(r"\b(point|setting)-\d+$", c.name)]
    varied = varied_settings(conditions) if names else {}
    keys = short_keys([key for key in varied if key != "setting"])
    more = f" and {len(keys) - MAX_SPELT} more" if len(keys) > MAX_SPELT else ""
    spelt = list(keys.items())[:MAX_SPELT]
    return {n: ", ".join(f"{s} = {varied[k][n]}" for k, s in spelt) + more for n in names if keys}


def plain_values(key: str, value: Any) -> Iterator[tuple[str, Value]]:
    if isinstance(value, Attachment):
        value = getattr(value, "label", [value])
    elif isinstance(value, Code):
        yield key, value.code
        value = value.settings
    elif isinstance(value, Model):
        value = dict(value)
        if key in ("evolver", "breeder"):  # a library's table, whose first key names the evolver
            yield key, value.pop(next(iter(value)))
    if isinstance(value, dict):
        for name, entry in value.items():
            yield from plain_values(f"{key}.{name}", entry)
    elif isinstance(value, list) and value and isinstance(value[0], Attachment):
        yield key, "file " + " ".join(file.digest[:8] for file in value)
    else:
        yield key, str(value) if isinstance(value, list) else value
