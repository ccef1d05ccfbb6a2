"""Turn a study's `sweep` table into conditions."""

import hashlib
import itertools
import math
from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from mtevo_jax.inputs.code import name_of
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import Model, Whole, explained, plain_key, plain_keys, validate
from mtevo_jax.study.keys import Keys, flattened, nested, short_keys
from mtevo_jax.study.schema import Schema, Table
from mtevo_jax.study.settings import LONGEST_NAME, CommonSettings, inherit
from mtevo_jax.study.sweep_files import MAX_POINTS, Point, read_points

Values = dict[str, list[Any]]
NamedPoints = list[tuple[str, Point]]

DIGITS = 6  # significant ones, so that every machine makes the same design


def full_grid(values: Values) -> list[Point]:
    if (count := math.prod(map(len, values.values()))) > MAX_POINTS:
        cause = f"the grid has {count:,} points, past the limit of {MAX_POINTS:,}"
        raise ValueError(f"{cause}; use fewer values, or design = 'latin-hypercube'")
    return [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]


def latin_hypercube(values: Values, log: Collection[str], points: int, seed: int) -> list[Point]:
    """Numbers are a range, `[low, high]`. Other values are choices, each as often as the next.

    A key's numbers are all whole or all floats, as `_as_floats_if_any` leaves them.
    """
    from scipy.stats import qmc

    def value(key: str, share: float) -> Any:
        if not _are_numbers(given := values[key]):
            return given[int(share * len(given))]
        if len(given) != 2:
            raise ValueError(f"{key} should be a range, [low, high], in a Latin hypercube")
        low, high = sorted(given)
        if isinstance(low, int):  # each whole number gets its share, the ends too
            return min(int(_between(low, high + 1, share, key in log)), high)
        return min(max(_between(low, high, share, key in log), low), high)

    shares = qmc.LatinHypercube(len(values), rng=seed).random(points).tolist()
    return [{key: value(key, s) for key, s in zip(values, row, strict=True)} for row in shares]


def definitive_screening(values: Values, log: Collection[str]) -> list[Point]:
    """Numbers have three levels, of which the middle may be left out. Other values have two."""
    from pydoe import definitive_screening_design

    numbers, choices = {}, {}
    for key, given in values.items():
        if _are_numbers(given) and len(given) in (2, 3):
            low, *middle, high = sorted(given)
            halfway = _between(low, high, 0.5, key in log)
            usual = round(halfway) if isinstance(low, int) else halfway
            numbers[key] = [low, *(middle or [usual]), high]
        elif len(given) == 2:
            choices[key] = [given[0], None, given[1]]
        else:
            forms = "[low, high], [low, middle, high] or two choices"
            raise ValueError(f"{key} has {len(given)} values, but this design takes {forms}")
    levels = numbers | choices
    design = definitive_screening_design(len(numbers), len(choices), min_13=True)
    rows = (zip(levels, row, strict=True) for row in design)  # each level is coded -1, 0 or 1
    return [{key: levels[key][int(code) + 1] for key, code in row} for row in rows]


def _are_numbers(values: list[Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def _between(low: float, high: float, share: float, log: bool) -> float:
    if log and low <= 0:
        raise ValueError(f"a range in log cannot include {low}; start it above 0")
    if not math.isfinite(high - low):
        raise ValueError(f"the range [{low}, {high}] is not finite; narrow it")
    value = low * (high / low) ** share if log else low + (high - low) * share
    # A range that is narrow for its size needs more digits, or its points would fall together.
    shared_digits = math.ceil(math.log10(max(abs(low), abs(high)) / (high - low)))
    return float(f"{value:.{max(DIGITS, shared_digits + DIGITS // 2)}g}")


Design = Literal["grid", "latin-hypercube", "definitive-screening"]
MAX_KEYS_IN_A_NAME = 4  # of a file's row; a grid's points are always named by their values


def _hyphenated(value: Any) -> Any:
    return plain_key(value).replace("_", "-") if isinstance(value, str) else value


class SweepOptions(Model):
    """A `[sweep]` table runs every condition at each of its points: see docs/sweeps.md.

    Its keys are the settings to vary, each with a list of values, and these options.
    """

    design: Annotated[Design, BeforeValidator(_hyphenated)] = "grid"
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


def swept_conditions(bases: list[Any], sweep: Any, keys: Keys, schema: Schema) -> list[Table]:
    """Cross the conditions `bases` with the sweep's points, and name each result."""
    with explained(schema.source, ("sweep",)):
        if not isinstance(sweep, dict):
            raise ValueError("it should be one table, headed [sweep]")
        points = _named_points(plain_keys(sweep), keys, f"{schema.source}: sweep")
        if (count := len(bases) * len(points)) > MAX_POINTS:
            raise ValueError(f"{count:,} conditions pass the limit of {MAX_POINTS:,}; use fewer")
        swept = {key for _, point in points for key in point}
        for base in bases:
            if not isinstance(base, dict):
                raise ValueError("conditions should be tables, each headed [[conditions]]")
            if twice := swept.intersection(flattened(base)):
                raise ValueError(f"{min(twice)} is swept, but a condition sets it too; keep one")
            schema.check_evolver_settings(plain_keys(base), nested(dict.fromkeys(swept)))

    def condition(base: Table, name: str, point: Point) -> Table:
        name = f"{base.get('name', '')} {name}".strip()
        if len(name) > LONGEST_NAME:
            name = f"{name[: LONGEST_NAME - 13]} {hashlib.sha256(name.encode()).hexdigest()[:12]}"
        return inherit(base, nested(point)) | {"name": name}

    return [condition(base, *point) for base in map(plain_keys, bases) for point in points]


def _named_points(sweep: Table, keys: Keys, place: str) -> NamedPoints:
    chosen = {key: sweep.pop(key) for key in SweepOptions.model_fields if key in sweep}
    options, values = validate(SweepOptions, chosen, place), {}
    for given, levels in flattened(sweep).items():
        if (key := keys.full(given)) in values or key == "name":
            raise ValueError("name cannot be swept" if key == "name" else f"{key} is given twice")
        if not isinstance(levels, list) or not levels:
            raise ValueError(f"{key} should be a list of values, such as [{levels or '1, 2'}]")
        values[key] = _as_floats_if_any([_checked(keys, key, level, place) for level in levels])
        _check_levels(key, values[key], options.design, keys)
    # Sorted, so that reordering the file's lines changes no name, and so no run.
    values = dict(sorted(values.items()))
    log = [keys.full(key) for key in options.log]
    _check_options(options, values, log)

    if options.design == "latin-hypercube":
        points = latin_hypercube(values, log, options.points or 0, options.design_seed)
    elif options.design == "definitive-screening":
        points = definitive_screening(values, log)
    else:
        grid = [(_by_values(point), point) for point in full_grid(values)]
        if options.file is None:
            return grid
        rows = _file_points(options.file, keys)
        if len(rows) * len(grid) > MAX_POINTS:
            raise ValueError(f"the file's rows at each point pass the limit of {MAX_POINTS:,}")
        if twice := {key for _, row in rows for key in row}.intersection(values):
            raise ValueError(f"{min(twice)} is swept, but {options.file} sets it too; keep one")
        return [(f"{a} {b}".strip(), row | point) for a, row in rows for b, point in grid]
    return [(f"point-{number:03d}", point) for number, point in enumerate(points, 1)]


def _as_floats_if_any(values: list[Any]) -> list[Any]:
    """Make whole numbers floats if another value is, so that code sees one type."""
    has_a_float = any(isinstance(value, float) for value in values)
    return [float(value) if has_a_float and type(value) is int else value for value in values]


def _check_levels(key: str, levels: list[Any], design: str, keys: Keys) -> None:
    # Python and JAX take true for 1, so the two would share a compiled program.
    distinct = {level if isinstance(level, int | float) else repr(level) for level in levels}
    if len(distinct) < len(levels):
        raise ValueError(f"{key} lists a value twice; keep one, and raise replicates")
    is_unit_range = design != "grid" and distinct == {0, 1} and set(map(type, levels)) == {int}
    if is_unit_range and keys.declared_type(key) is None:
        raise ValueError(f"{key} = [0, 1] is ambiguous; write [0.0, 1.0] or [false, true]")


def _check_options(options: SweepOptions, values: Values, log: list[str]) -> None:
    if not values and options.file is None:
        raise ValueError("it has no settings; add some, such as generations = [100, 1000]")
    if options.design == "latin-hypercube" and options.points is None:
        raise ValueError("a Latin hypercube needs a size; add one, such as points = 50")
    of_a_hypercube = {"points", "design_seed", "log"}
    allowed = {"grid": {"file"}, "latin-hypercube": of_a_hypercube, "definitive-screening": {"log"}}
    if unused := options.model_fields_set - allowed[options.design] - {"design"}:
        raise ValueError(f"the design {options.design!r} takes no {min(unused)}; remove it")
    if unswept := set(log).difference(values):
        raise ValueError(f"log names {min(unswept)}, which is not swept; give its range")


def _file_points(file: str, keys: Keys) -> NamedPoints:
    rows = read_points(keys.context["folder"] / file, keys)
    columns = {key for _, row in rows for key in row}
    for key in columns:
        having = [row for _, row in rows if key in row]
        for row, value in zip(having, _as_floats_if_any([row[key] for row in having]), strict=True):
            row[key] = value
    few, has_names = len(columns) <= MAX_KEYS_IN_A_NAME, "name" in columns
    points: dict[str, Point] = {}
    for number, (place, row) in enumerate(rows, 1):
        if has_names and "name" not in row:
            raise InputError(f"{place} has no name, though other rows do. Give it one.")
        point = {key: _checked(keys, key, row[key], place) for key in sorted(row)}
        name = point.pop("name", None) or (_by_values(point) if few else f"point-{number:03d}")
        if points.setdefault(name, point) is not point:
            raise InputError(f"{place} repeats {name!r}. Remove it, or give each row its own name.")
    return list(points.items())


def _checked(keys: Keys, key: str, value: Any, place: str) -> Any:
    """Validate one value. A number is converted as its field would, so `1` equals `1.0`."""
    if key not in keys.fields:  # it lies within a field, as a mix's weight does
        return float(value) if keys.declared_type(key) is float and type(value) is int else value
    if key == "stages":
        keys.read(key, CommonSettings.prepare({key: value, "generations": 0})[key], place)
        return [value] if isinstance(value, str) else value
    read = keys.read(key, value, place)
    return read if isinstance(read, int | float | str) else value


def _by_values(point: Point) -> str:
    names = short_keys(list(point))
    return " ".join(f"{names[key]}={_label(value)}" for key, value in point.items())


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
