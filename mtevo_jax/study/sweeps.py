"""Turn a study's `sweep` table into conditions."""

import hashlib
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, create_model

from mtevo_jax.inputs.code import name_of
from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.inputs.model import Model, Whole, plain_key, plain_keys
from mtevo_jax.inputs.validation import validate
from mtevo_jax.study import designs
from mtevo_jax.study.designs import MAX_POINTS, Point
from mtevo_jax.study.keys import (
    declared_type,
    flattened,
    full_key,
    nested,
    setting_fields,
    short_keys,
)
from mtevo_jax.study.settings import LONGEST_NAME, CommonSettings, inherit
from mtevo_jax.study.settings_file import read_points

MAX_KEYS_IN_A_NAME = 4  # of a file's row; a grid's points are always named by their values


def _hyphenated(value: Any) -> Any:
    return plain_key(value).replace("_", "-") if isinstance(value, str) else value


class SweepOptions(Model):
    """A `[sweep]` table runs every condition at each of its points: see docs/sweeps.md.

    Its keys are the settings to vary, each with a list of values, and these options.
    """

    design: Annotated[
        Literal["grid", "latin-hypercube", "definitive-screening"], BeforeValidator(_hyphenated)
    ] = "grid"
    """How the points are chosen.

    `grid` takes every combination of the values. `latin-hypercube` puts one point in each of
    `points` equal stretches of every range, and takes `[low, high]` for a number and otherwise a
    list of choices. `definitive-screening` has about twice as many points as settings, and at least
    13; it takes `[low, high]` or `[low, middle, high]` for a number and otherwise two choices.
    """
    points: Annotated[Whole, Field(ge=2, le=MAX_POINTS)] | None = None
    """The number of points in a Latin hypercube, which needs it. No other design takes it."""
    design_seed: Annotated[Whole, Field(ge=0)] = 0
    """The seed of a Latin hypercube. A design does not depend on the study's `seed`."""
    log: list[str] = Field(default=[])
    """The swept settings that are spread on a logarithmic scale. The design `grid` takes none."""
    file: str | None = None
    """A CSV file with a header of settings and a row for each point, for the design `grid`.

    Its rows are crossed with any lists in the table. The path starts from the study file's folder.
    """


def swept_conditions(
    bases: list[Any], sweep: Any, model: type[CommonSettings], source: str, context: dict[str, Any]
) -> list[dict[str, Any]]:
    """Each of the `bases` at each point. A base with no name takes the point's alone."""
    try:
        if not isinstance(sweep, dict):
            raise ValueError("it should be one table, headed [sweep]")
        points = _named_points(plain_keys(sweep), model, f"{source}: sweep", context)
        if (count := len(bases) * len(points)) > MAX_POINTS:
            raise ValueError(f"{count:,} conditions pass the limit of {MAX_POINTS:,}; use fewer")
        swept = {key for _, point in points for key in point}
        for base in bases:
            if not isinstance(base, dict):
                raise ValueError("conditions should be tables, each headed [[conditions]]")
            if twice := swept.intersection(flattened(base)):
                raise ValueError(f"{min(twice)} is swept, but a condition sets it too; keep one")
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{source}: sweep: {sentence(error)}") from None
    return [
        inherit(base, nested(point)) | {"name": _fitted(f"{base.get('name', '')} {name}".strip())}
        for base in map(plain_keys, bases)
        for name, point in points
    ]


def _named_points(
    sweep: dict[str, Any], model: type[CommonSettings], place: str, context: dict[str, Any]
) -> list[tuple[str, Point]]:
    chosen = {key: sweep.pop(key) for key in SweepOptions.model_fields if key in sweep}
    options, values = validate(SweepOptions, chosen, place), {}
    for given, levels in flattened(sweep).items():
        if (key := full_key(given, model)) in values or key == "name":
            raise ValueError("name cannot be swept" if key == "name" else f"{key} is given twice")
        if not isinstance(levels, list) or not levels:
            raise ValueError(f"{key} should be a list of values, such as [{levels or '1, 2'}]")
        values[key] = _widened([_checked(model, key, level, place, context) for level in levels])
        _check_levels(key, values[key], options.design, model)
    # Sorted, so that reordering the file's lines changes no name, and so no run.
    values = dict(sorted(values.items()))
    log = [full_key(key, model) for key in options.log]
    _check_options(options, values, log)

    if options.design == "latin-hypercube":
        points = designs.latin_hypercube(values, log, options.points or 0, options.design_seed)
    elif options.design == "definitive-screening":
        points = designs.definitive_screening(values, log)
    else:
        grid = [(_by_values(point), point) for point in designs.full_grid(values)]
        if options.file is None:
            return grid
        rows = _file_points(options.file, model, context)
        if len(rows) * len(grid) > MAX_POINTS:
            raise ValueError(f"the file's rows at each point pass the limit of {MAX_POINTS:,}")
        if twice := {key for _, row in rows for key in row}.intersection(values):
            raise ValueError(f"{min(twice)} is swept, but {options.file} sets it too; keep one")
        return [(f"{a} {b}".strip(), row | point) for a, row in rows for b, point in grid]
    return [(f"point-{number:03d}", point) for number, point in enumerate(points, 1)]


def _widened(values: list[Any]) -> list[Any]:
    """One setting's values. Beside a float, `1` is a float too, so code sees one type."""
    if not any(isinstance(value, float) for value in values):
        return values
    return [float(value) if type(value) is int else value for value in values]


def _check_levels(key: str, levels: list[Any], design: str, model: type[CommonSettings]) -> None:
    # Python and JAX take true for 1, so the two would share a compiled program.
    distinct = {level if isinstance(level, int | float) else repr(level) for level in levels}
    if len(distinct) < len(levels):
        raise ValueError(f"{key} lists a value twice; keep one, and raise replicates")
    is_unit_range = design != "grid" and distinct == {0, 1} and set(map(type, levels)) == {int}
    if is_unit_range and declared_type(key, model) is None:
        raise ValueError(
            f"{key} = [0, 1] could be a range or a switch; write [0.0, 1.0] or [false, true]"
        )


def _check_options(options: SweepOptions, values: designs.Values, log: list[str]) -> None:
    if not values and options.file is None:
        raise ValueError("it has no settings; add some, such as generations = [100, 1000]")
    if options.design == "latin-hypercube" and options.points is None:
        raise ValueError("a Latin hypercube needs a size; add one, such as points = 50")
    allowed = {
        "grid": {"file"},
        "latin-hypercube": {"points", "design_seed", "log"},
        "definitive-screening": {"log"},
    }[options.design]
    if unused := options.model_fields_set - allowed - {"design"}:
        raise ValueError(
            f"the design {options.design!r} takes no {min(unused)}; remove it, or set design"
        )
    if unswept := set(log).difference(values):
        raise ValueError(f"log names {min(unswept)}, which is not swept; give its range")


def _file_points(
    file: str, model: type[CommonSettings], context: dict[str, Any]
) -> list[tuple[str, Point]]:
    rows = read_points(context["folder"] / file, model)
    keys = {key for _, row in rows for key in row}
    for key in keys:
        having = [row for _, row in rows if key in row]
        for row, value in zip(having, _widened([row[key] for row in having]), strict=True):
            row[key] = value
    few = len(keys) <= MAX_KEYS_IN_A_NAME
    has_names = any("name" in row for _, row in rows)
    points: dict[str, Point] = {}
    for number, (place, row) in enumerate(rows, 1):
        if has_names and "name" not in row:
            raise InputError(f"{place} has no name, though other rows do. Give it one.")
        point = {key: _checked(model, key, row[key], place, context) for key in sorted(row)}
        name = point.pop("name", None) or (_by_values(point) if few else f"point-{number:03d}")
        if points.setdefault(name, point) is not point:
            raise InputError(f"{place} repeats {name!r}. Remove it, or give each row its own name.")
    return list(points.items())


def _checked(model: type[CommonSettings], key: str, value: Any, place: str, context: Any) -> Any:
    """A plain value as the setting reads it, so that `1` and `1.0` are one."""
    if key not in setting_fields(model):  # it lies within one, as a mix's weight does
        is_float = declared_type(key, model) is float and designs.is_number(value)
        return float(value) if is_float else value
    if key == "stages":
        stages = model.prepare({key: value})[key]
        validate(_one_setting(model, key), {key: stages}, place, context)
        return [value] if isinstance(value, str) else value
    read = getattr(validate(_one_setting(model, key), {key: value}, place, context), key)
    return read if isinstance(read, int | float | str) else value


@cache
def _one_setting(model: type[CommonSettings], key: str) -> type[Model]:
    field = setting_fields(model)[key]
    fields: dict[str, Any] = {key: (field.annotation, field)}
    return create_model("Setting", __base__=Model, **fields)


def _by_values(point: Point) -> str:
    return " ".join(
        f"{short}={_label(point[key])}" for key, short in short_keys(list(point)).items()
    )


def _label(value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case float():
            return repr(value + 0.0).removesuffix(".0")
        case list():
            return "+".join(_label(entry).strip().lower() for entry in value) or "none"
        case dict() if "evosax" in value:
            settings = [f"{k}={_label(v)}" for k, v in sorted(value.items()) if k != "evosax"]
            return ":".join([_label(value["evosax"]), *settings])
        case dict():
            return ":".join(_label(entry) for _, entry in sorted(value.items(), reverse=True))
    return name_of(value) if callable(value) else str(value)


def _fitted(name: str) -> str:
    if len(name) <= LONGEST_NAME:
        return name
    return f"{name[: LONGEST_NAME - 13]} {hashlib.sha256(name.encode()).hexdigest()[:12]}"
