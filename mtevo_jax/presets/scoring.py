"""What a score depends on besides the controller. Only scores that agree in it are compared."""

from collections.abc import Hashable, Mapping, Sequence

from mtevo_jax.inputs.code import Code

TASK = "task"

# The task and the arena of one measure in one condition: a value under `TASK`, and others under
# the key of their setting or table in a study file.
Scoring = dict[str, Hashable]


def own_task(name: str, code: Code) -> Scoring:
    """What makes a task of the user's own: its code, and that code's settings."""
    settings = {f"tasks.{name}.{key}": value for key, value in code.settings.items()}
    return {f"tasks.{name}.code": code.code, **settings}


def group_alike(scorings: Mapping[str, Scoring]) -> list[list[str]]:
    """The conditions' names, in groups that are scored alike."""
    groups: dict[Hashable, list[str]] = {}
    for name, scoring in scorings.items():
        groups.setdefault(frozenset(scoring.items()), []).append(name)
    return list(groups.values())


def differing_keys(scorings: Sequence[Scoring]) -> list[str]:
    """The keys in which they are not all alike. Different tasks are just `[TASK]`."""
    keys = dict.fromkeys(key for scoring in scorings for key in scoring)
    differing = [key for key in keys if len({scoring.get(key) for scoring in scorings}) > 1]
    has_other_code = any(key.endswith(".code") for key in differing)
    return [TASK] if TASK in differing or has_other_code else differing


def is_within(key: str, table: str) -> bool:
    """Whether a dotted key is `table`, or lies in it."""
    return f"{key}.".startswith(f"{table}.")
