"""A condition's settings under dotted keys, such as `ga.mutation_rate`."""

from functools import cache
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import Model, plain_key, plain_keys
from mtevo_jax.inputs.validation import nearest

DEEPEST = 4


@cache
def setting_fields(model: type[BaseModel]) -> dict[str, FieldInfo]:
    fields: dict[str, FieldInfo] = {}
    for name, field in model.model_fields.items():
        table = field.annotation
        if isinstance(table, type) and issubclass(table, Model) and table is not Code:
            fields |= {f"{name}.{key}": f for key, f in setting_fields(table).items()}
        else:
            fields[name] = field
    return fields


def full_key(given: str, model: type[BaseModel]) -> str:
    """The table may be left out where only one has that key."""
    key, keys = ".".join(map(plain_key, given.split("."))), list(setting_fields(model))
    # A user's code has settings of its own, under the key that names it.
    if any(
        key.startswith(f"{k}.") and _is_open(f.annotation) for k, f in setting_fields(model).items()
    ):
        return key
    found = [k for k in keys if key in (k, k.replace(".", "_"))] or [
        k for k in keys if k.endswith(f".{key}")
    ]
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(f"{given!r} could be {' or '.join(found)}; write it in full")
    if key in ("seed", "seeds", "replicate", "replicates"):
        raise ValueError(
            f"{given!r} is not a setting of a condition. Each replicate has a seed of its own, so "
            "set replicates at the top of the study"
        )
    choices = keys if "." in key else [k.rpartition(".")[2] for k in keys]
    raise ValueError(f"there is no setting {given[:60]!r}. {nearest(key, choices)}")


def _is_open(annotation: Any) -> bool:
    return Code in (annotation, *get_args(annotation)) or get_origin(annotation) is dict


def flattened(table: dict[str, Any], depth: int = DEEPEST) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in plain_keys(table).items():
        if isinstance(value, dict) and depth:
            flat |= {f"{key}.{k}": v for k, v in flattened(value, depth - 1).items()}
        else:
            flat[key] = value
    return flat


def nested(flat: dict[str, Any]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in flat.items():
        *homes, last = key.split(".")
        home = table
        for name in homes:
            home = home.setdefault(name, {})
        home[last] = value
    return table


def short_keys(keys: list[str]) -> dict[str, str]:
    """Each without its table, unless two would then be the same."""
    ends = [key.rpartition(".")[2] for key in keys]
    return {key: end if ends.count(end) == 1 else key for key, end in zip(keys, ends, strict=True)}
