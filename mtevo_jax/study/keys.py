"""Settings under dotted keys, such as `ga.mutation_rate`, for sweeps and the API's keywords."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic.fields import FieldInfo

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import Attachment, Model, explained, nearest, plain_key, plain_keys


@dataclass(frozen=True)
class Keys:
    """The keys that may be set, each with its field."""

    fields: dict[str, FieldInfo]
    unused_tables: Collection[str] = ()  # a key without its table is looked up in these last
    context: Any = None  # for validation

    def matching(self, given: str) -> list[str]:
        """The full keys that a key could mean. Its table may be left out."""
        key, fields = _plain_path(given), self.fields
        # A user's code has settings of its own, under the key that names it.
        if any(key.startswith(f"{k}.") and _is_open(f.annotation) for k, f in fields.items()):
            return [key]
        in_full = [k for k in fields if key in (k, k.replace(".", "_"))]
        found = in_full or [k for k in fields if k.endswith(f".{key}")]
        return [k for k in found if k.partition(".")[0] not in self.unused_tables] or found

    def full(self, given: str) -> str:
        """The one full key that a key means, or else a `ValueError`."""
        key, found = _plain_path(given), self.matching(given)
        if len(found) > 1:
            raise ValueError(f"{given!r} could be {' or '.join(found)}; write it in full")
        if found:
            return found[0]
        if key in ("seed", "seeds", "replicate", "replicates"):
            remedy = "Each replicate has its own seed, so set replicates at the top of the study"
            raise ValueError(f"{given!r} is not a setting of a condition. {remedy}")
        choices = [k if "." in key else k.rpartition(".")[2] for k in self.fields]
        hint = nearest(key, choices)
        if "world" in self.fields and "." not in key:
            hint = f"For a setting of your world, write world.{key[:60]}. {hint}"
        raise ValueError(f"there is no setting {given[:60]!r}. {hint}")

    def declared_type(self, key: str) -> Any:
        """The type of a full key's value, or None for a setting of a user's code."""
        home = next(k for k in self.fields if key == k or key.startswith(f"{k}."))
        annotation = self.fields[home].annotation
        for _ in range(key.count(".") - home.count(".")):
            if get_origin(annotation) is not dict:
                return None
            annotation = get_args(annotation)[1]
            if get_origin(annotation) is Annotated:
                annotation = get_args(annotation)[0]
        return annotation

    def read(self, key: str, value: Any, source: str) -> Any:
        """Validate one field's value by itself."""
        with explained(source):
            read = _adapter(self.fields[key]).validate_python({key: value}, context=self.context)
        return read[key]


@cache
def _adapter(field: FieldInfo) -> TypeAdapter[Any]:
    """Make a validator for one field. It takes a dict, so that an error names the key."""
    table: Any = dict[str, field.rebuild_annotation()]  # type: ignore[misc]
    return TypeAdapter(table, config=ConfigDict(allow_inf_nan=False))


@cache
def setting_fields(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """A model's fields by dotted key, with those of its tables."""
    fields: dict[str, FieldInfo] = {}
    for name, field in model.model_fields.items():
        table: Any = field.annotation
        if is_table := _is_model(table) and not issubclass(table, Code | Attachment):
            fields |= {f"{name}.{key}": f for key, f in setting_fields(table).items()}
        if not is_table or takes_any_key(table):
            fields[name] = field
    return fields


def _plain_path(given: str) -> str:
    return ".".join(map(plain_key, given.split(".")))


def _is_open(annotation: Any) -> bool:
    choices = (annotation, *get_args(annotation))
    return any(map(takes_any_key, choices)) or get_origin(annotation) is dict


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Model)


def takes_any_key(table: Any) -> bool:
    return _is_model(table) and table.model_config.get("extra") == "allow"


def flattened(table: dict[str, Any], depth: int = 4) -> dict[str, Any]:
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
            # Code and its settings may have separate keys: `ga.select` and `ga.select.share`.
            home[name] = dict(inner) if isinstance(inner, dict) else {"code": inner}
            home = home[name]
        home[last] = value
    return table


def short_keys(keys: list[str]) -> dict[str, str]:
    """Drop each key's table, unless two keys would then be the same."""
    ends = [key.rpartition(".")[2] for key in keys]
    return {key: end if ends.count(end) == 1 else key for key, end in zip(keys, ends, strict=True)}
