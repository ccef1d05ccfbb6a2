"""The base of every validated input, and validation errors in plain words."""

import difflib
import hashlib
import re
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, get_args

import pydantic
from pydantic import BaseModel, BeforeValidator, Field, ValidationInfo, model_validator

from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.inputs.files import without_repeats

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")
KeyPath = tuple[str, ...]
KnownKeys = type[BaseModel] | Sequence[KeyPath]

MAX_PROBLEMS_SHOWN = 5
MAX_CHOICES_SHOWN = 25


@lru_cache(maxsize=1024)
def plain_key(key: str) -> str:
    """Normalise a key, so that `Mutation-Rate` means `mutation_rate`."""
    return re.sub(r"[-\s]+", "_", key.strip().lower())


def plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    return without_repeats([(plain_key(str(key)), value) for key, value in table.items()])


class Model(BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _read_table(cls, data: Any) -> Any:
        return cls.prepare(plain_keys(data)) if isinstance(data, dict) else data

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        """Fill in what depends on other keys, before anything is checked."""
        return table

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """A copy with those settings changed."""
        return self.model_validate(dict(self) | dict(settings)) if settings else self

    def without_settings(self) -> Self:
        return type(self)()


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Whole = Annotated[int, BeforeValidator(_no_truth_value)]
Number = Annotated[float, BeforeValidator(_no_truth_value)]
Probability = Annotated[Number, Field(ge=0, le=1)]


# Errors


def validate(model: type[M], data: Any, source: str, context: Any = None) -> M:
    """Validate data against a model.

    An error message begins with `source`, such as a file's name.
    """
    with explained(source, keys=model):
        return model.model_validate(data, context=context)


def validate_part(model: type[M], table: dict[str, Any], source: str, context: Any = None) -> M:
    """Validate those keys of a table that the model has, and ignore the others."""
    own = {key: value for key, value in table.items() if key in model.model_fields}
    return validate(model, own, source, context)


@contextmanager
def explained(source: str, at: KeyPath = (), keys: KnownKeys = ()) -> Iterator[None]:
    """Turn a `ValueError` or pydantic's errors into an `InputError` that says where the fault is.

    `at` is the place in `source` that is being read. `keys` are those to suggest for an unknown
    key: a model's, or a list of paths.
    """
    try:
        yield
    except InputError:
        raise
    except pydantic.ValidationError as error:
        paths = list(key_paths(keys)) if isinstance(keys, type) else keys
        problems = sorted(error.errors(include_url=False), key=lambda problem: len(problem["loc"]))
        lines = [f"{source}: {_describe(at, paths, p)}" for p in problems[:MAX_PROBLEMS_SHOWN]]
        if len(problems) > MAX_PROBLEMS_SHOWN:
            lines.append(f"{source}: there are more problems than these.")
        raise InputError("\n".join(lines)) from None
    except ValueError as error:
        raise InputError(": ".join(filter(None, [source, ".".join(at), sentence(error)]))) from None


def nearest(word: str, choices: Sequence[str]) -> str:
    """A sentence that offers the likeliest choice, or else all of them."""
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {close[0]!r}?"
    more = f", and {rest:,} more" if (rest := len(choices) - MAX_CHOICES_SHOWN) > 0 else ""
    return f"Choose from: {', '.join(choices[:MAX_CHOICES_SHOWN])}{more}."


def _describe(at: KeyPath, paths: Sequence[KeyPath], problem: Any) -> str:
    location = (*at, *problem["loc"])
    place = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in location).lstrip(".")
    value = reprlib.repr(problem["input"])
    match problem["type"]:
        case "extra_forbidden":
            return f"unknown key {place!r}. {_suggest_key(paths, location)}"
        case "missing":
            return f"{place} is missing. Add it."
        case "value_error":
            return f"{place}{': ' if place else ''}{sentence(problem['ctx']['error'])}"
        case "model_type" | "dict_type":
            return f"{place or 'the file'} should be a table of keys and values, not {value}."
        case "too_long" | "too_short":
            sizes, most = problem["ctx"], problem["ctx"].get("max_length")
            bound = f"least {sizes['min_length']}" if most is None else f"most {most}"
            return f"{place} has {sizes['actual_length']} entries, but should have at {bound}."
    demand = problem["msg"].removeprefix("Input ")
    return f"{place} is {value}, but {demand[0].lower()}{demand[1:]}."


def _suggest_key(known: Sequence[KeyPath], location: Sequence[str | int]) -> str:
    *table, key = (step.partition("[")[0] for step in location if isinstance(step, str))
    paths = sorted(known, key=len)
    here = [path[-1] for path in paths if list(path[:-1]) == table]
    names = [path[-1] for path in paths]
    close = difflib.get_close_matches(key, names, n=1)
    if not close or (key not in names and difflib.get_close_matches(key, here)):
        return nearest(key, here)
    homes = [list(path[:-1]) for path in paths if path[-1] == close[0]]
    home = next((home for home in homes if [*home, *close][: len(table)] == table), homes[0])
    where = f"under {'.'.join(home)!r}" if home else "at the top, before any table"
    return f"The key {close[0]!r} belongs {where}."


def key_paths(annotation: Any) -> Iterator[tuple[str, ...]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for field_name, field in annotation.model_fields.items():
            name = field.alias or field_name
            yield (name,)
            yield from ((name, *rest) for rest in key_paths(field.annotation))
    for argument in get_args(annotation):
        yield from key_paths(argument)


# Large inputs, such as maps, which a stored study holds once however many conditions use them


class Attachment(Model):
    """A large input that is stored once.

    Given a context with `attachments`, it is written there, and referred to by its digest.
    """

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    @pydantic.model_serializer(mode="wrap")
    def _refer(self, dump: Callable[[Self], Any], info: pydantic.SerializationInfo) -> Any:
        if not info.context:
            return dump(self)
        if self.digest not in info.context["attachments"]:
            info.context["attachments"][self.digest] = dump(self)
        return {"attachment": self.digest}

    @model_validator(mode="wrap")
    @classmethod
    def _look_up(cls, data: Any, read: Callable[[Any], Self], info: ValidationInfo) -> Any:
        if not (isinstance(data, dict) and data.keys() == {"attachment"}):
            return read(data)
        attachments, digest = (info.context or {}).get("attachments", {}), str(data["attachment"])
        if digest not in attachments:
            raise ValueError(f"there is no attachment {digest[:40]!r}")
        if not isinstance(attachments[digest], cls):
            attachments[digest] = read(attachments[digest])
        return attachments[digest]


def read_named(name: str, info: ValidationInfo, read: Callable[..., T], *arguments: Any) -> T:
    """Call `read(path, *arguments)` once for a file that a study names, relative to its folder."""
    context = {} if info.context is None else info.context
    if (key := (name, read, *arguments)) not in (files := context.setdefault("files", {})):
        files[key] = read(context.get("folder", Path()) / name, *arguments)
    return files[key]
