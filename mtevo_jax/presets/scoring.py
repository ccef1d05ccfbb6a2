"""What a score depends on besides the controller. Only scores that agree in it are compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mtevo_jax.inputs.code import Code

TASK = "task"


@dataclass(frozen=True)
class Scoring:
    """The task and the arena of one measure in one condition."""

    # Hashable values, by the key of their setting or table in a study file, and by `TASK`.
    settings: Mapping[str, Any]
    code: Mapping[str, Code] = field(default_factory=dict)  # of the user's own tasks, by key

    @classmethod
    def of_tasks(cls, settings: Mapping[str, Any], tasks: Mapping[str, Code]) -> "Scoring":
        """With the code and the settings of these tasks of the user's own."""
        own = {
            f"tasks.{name}.{key}": value
            for name, code in tasks.items()
            for key, value in code.settings.items()
        }
        return cls({**settings, **own}, {f"tasks.{name}": code for name, code in tasks.items()})


def group_alike(scorings: Mapping[str, Scoring]) -> list[list[str]]:
    """The conditions' names, in groups that are scored alike."""
    # Looking the settings up first keeps a sweep of thousands from comparing every pair.
    by_settings: dict[frozenset[Any], list[list[str]]] = {}
    for name, scoring in scorings.items():
        groups = by_settings.setdefault(frozenset(scoring.settings.items()), [])
        if group := next((group for group in groups if scorings[group[0]] == scoring), None):
            group.append(name)
        else:
            groups.append([name])
    return [group for groups in by_settings.values() for group in groups]


def differing_keys(scorings: Sequence[Scoring]) -> list[str]:
    """The keys in which they are not all alike. Different tasks are just `[TASK]`."""
    keys = dict.fromkeys(key for one in scorings for key in one.settings)
    differing = [key for key in keys if len({one.settings.get(key) for one in scorings}) > 1]
    if TASK in differing:
        return [TASK]
    # Code also differs if only its settings do, and those are already named.
    return differing + [
        key
        for key, code in scorings[0].code.items()
        if any(one.code[key] != code for one in scorings)
        and not any(is_within(setting, key) for setting in differing)
    ]


def is_within(key: str, table: str) -> bool:
    """Whether a dotted key is `table`, or lies in it."""
    return f"{key}.".startswith(f"{table}.")
