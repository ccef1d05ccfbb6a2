"""A stage as a study gives it, and the names of tasks."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from mtevo_jax.inputs.model import Model, Number, Whole, plain_key, plain_keys
from mtevo_jax.inputs.validation import nearest

MAX_GENERATIONS = 10_000_000
MAX_STAGES = 100

Generations = Annotated[Whole, Field(ge=0, le=MAX_GENERATIONS)]


def _task_key(name: str) -> str:
    """It names columns, and is a key in the study file."""
    if not re.fullmatch(r"[a-z]\w{0,39}", key := plain_key(name), re.ASCII):
        raise ValueError(
            f"a task's name is up to 40 letters, digits and hyphens, not {name[:50]!r}"
        )
    return key


def _by_plain_keys(table: Any) -> Any:
    return plain_keys(table) if isinstance(table, dict) else table


T = TypeVar("T")
TaskKey = Annotated[str, AfterValidator(_task_key)]
Named = Annotated[dict[TaskKey, T], BeforeValidator(_by_plain_keys)]


def check_task(task: str, known: Sequence[str]) -> None:
    if task not in known:
        raise ValueError(f"there is no task {task!r}. {nearest(task, known)}")


class StageSettings(Model):
    task: str
    generations: Generations
    until: Annotated[Number, Field(ge=-1e38, le=1e38)] | None = None


class NamedStage(StageSettings):
    task: TaskKey
