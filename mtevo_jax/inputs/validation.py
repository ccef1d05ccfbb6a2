"""Validate data against a model, and put what is wrong in the user's own terms."""

import difflib
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from mtevo_jax.inputs.errors import InputError, sentence

M = TypeVar("M", bound=BaseModel)

MAX_PROBLEMS_SHOWN = 5
MAX_CHOICES_SHOWN = 25


def validate(
    model: type[M],
    data: Any,
    source: str,
    context: Any = None,
    *,
    keys: type[BaseModel] | None = None,
) -> M:
    """`source` is the file, or whatever else the message should blame.

    `keys` is a model with the keys to suggest for an unknown one, if they are not `model`'s own.
    """
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        problems = sorted(error.errors(include_url=False), key=lambda problem: len(problem["loc"]))
    # A table that many entries inherit fails alike in each of them; say it once.
    lines: dict[tuple[str, ...], str] = {}
    for problem in problems:
        cause = (str(problem["loc"][-1:]), problem["msg"], reprlib.repr(problem["input"]))
        if cause not in lines and len(lines) == MAX_PROBLEMS_SHOWN:
            lines[()] = f"{source}: there are more problems than these."
            break
        lines.setdefault(cause, f"{source}: {_describe(keys or model, problem)}")
    raise InputError("\n".join(lines.values()))


def nearest(word: str, choices: Sequence[str]) -> str:
    """A sentence that offers the likeliest choice, or else all of them."""
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    if close:
        return f"Did you mean {close[0]!r}?"
    more = f", and {rest:,} more" if (rest := len(choices) - MAX_CHOICES_SHOWN) > 0 else ""
    return f"Choose from: {', '.join(choices[:MAX_CHOICES_SHOWN])}{more}."


def _describe(model: type[BaseModel], problem: Any) -> str:
    place = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in problem["loc"]).lstrip(".")
    value = reprlib.repr(problem["input"])
    match problem["type"]:
        case "extra_forbidden":
            return f"unknown key {place!r}. {_suggest_key(model, problem['loc'])}"
        case "missing":
            return f"{place} is missing. Add it."
        case "value_error":
            return f"{place}{': ' if place else ''}{sentence(problem['ctx']['error'])}"
        case "model_type" | "dict_type":
            return f"{place or 'the file'} should be a table of keys and values, not {value}."
        case "too_long" | "too_short":
            context = problem["ctx"]
            most = "max_length" in context
            bound = f"most {context['max_length']}" if most else f"least {context['min_length']}"
            return f"{place} has {context['actual_length']} entries, but should have at {bound}."
        case _:
            demand = problem["msg"].removeprefix("Input ")
            return f"{place} is {value}, but {demand[0].lower()}{demand[1:]}."


def _suggest_key(model: type[BaseModel], location: Sequence[str | int]) -> str:
    *table, key = (step for step in location if isinstance(step, str))
    paths = sorted(_key_paths(model), key=len)
    here = [path[-1] for path in paths if list(path[:-1]) == table]
    exact = [path for path in paths if path[-1] == key]
    if not exact and difflib.get_close_matches(key, here):
        return nearest(key, here)
    for name in difflib.get_close_matches(key, [path[-1] for path in paths], n=1):
        homes = [path for path in paths if path[-1] == name]
        home = next((path for path in homes if list(path[: len(table)]) == table), homes[0])
        where = f"under {'.'.join(home[:-1])!r}" if home[:-1] else "at the top, before any table"
        return f"The key {name!r} belongs {where}."
    return nearest(key, here)


def _key_paths(annotation: Any) -> Iterator[tuple[str, ...]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for field_name, field in annotation.model_fields.items():
            name = field.alias or field_name
            yield (name,)
            yield from ((name, *rest) for rest in _key_paths(field.annotation))
    for argument in get_args(annotation):
        yield from _key_paths(argument)
