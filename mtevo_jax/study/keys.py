"""A condition's settings under dotted keys, such as `ga.mutation_rate`."""

from functools import cache
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from mtevo_jax.inputs.attachments import Attachment
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import Model, plain_key, plain_keys
from mtevo_jax.inputs.validation import nearest

DEEPEST = 4


@cache
def setting_fields(model: type[BaseModel]) -> dict[str, FieldInfo]:
    fields: dict[str, FieldInfo] = {}
    for name, field in model.model_fields.items():
        table = field.annotation
        if (
            isinstance(table, type)
            and issubclass(table, Model)
            and not issubclass(table, Code | Attachment)
        ):
            fields |= {f"{name}.{key}": f for key, f in setting_fields(table).items()}
            if _takes_any_key(table):
                fields[name] = field
        else:
            fields[name] = field
    return fields


def matching_keys(given: str, model: type[BaseModel]) -> list[str]:
    """The settings that it could mean. The table may be left out."""
    key, fields = _plain_path(given), setting_fields(model)
    # A user's code has settings of its own, under the key that names it.
    if any(key.startswith(f"{k}.") and _is_open(field.annotation) for k, field in fields.items()):
        return [key]
    in_full = [k for k in fields if key in (k, k.replace(".", "_"))]
    found = in_full or [k for k in fields if k.endswith(f".{key}")]
    spare = getattr(model, "spare_tables", ())
    return [k for k in found if k.partition(".")[0] not in spare] or found


def full_key(given: str, model: type[BaseModel]) -> str:
    """The table may be left out where only one has that key."""
    key, keys, found = _plain_path(given), list(setting_fields(model)), matching_keys(given, model)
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


@cache
def declared_type(key: str, model: type[BaseModel]) -> Any:
    """Of a full key's value. None for a setting of a user's code, which takes it as written."""
    fields = setting_fields(model)
    home = next(k for k in fields if key == k or key.startswith(f"{k}."))
    annotation = fields[home].annotation
    for _ in range(key.count(".") - home.count(".")):
        if get_origin(annotation) is not dict:
            return None
        annotation = get_args(annotation)[1]
        if get_origin(annotation) is Annotated:
            annotation = get_args(annotation)[0]
    return annotation


def _plain_path(given: str) -> str:
    return ".".join(map(plain_key, given.split(".")))


def _is_open(annotation: Any) -> bool:
    choices = (annotation, *get_args(annotation))
    return any(map(_takes_any_key, choices)) or get_origin(annotation) is dict


def _takes_any_key(table: Any) -> bool:
    is_table = isinstance(table, type) and issubclass(table, Model)
    return is_table and table.model_config.get("extra") == "allow"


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
    for key, value in sorted(flat.items(), key=lambda item: item[0].count(".")):
        *homes, last = key.split(".")
        home = table
        for name in homes:
            inner = home.get(name, {})
            # Code and its settings may be given apart: `ga.select` and `ga.select.share`.
            home[name] = dict(inner) if isinstance(inner, dict) else {"code": inner}
            home = home[name]
        home[last] = value
    return table


def short_keys(keys: list[str]) -> dict[str, str]:
    """Each without its table, unless two would then be the same."""
    ends = [key.rpartition(".")[2] for key in keys]
    return {key: end if ends.count(end) == 1 else key for key, end in zip(keys, ends, strict=True)}
