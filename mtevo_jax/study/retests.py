"""A retest: a grid of other settings of the world, under which champions are scored again."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import Model, Whole, explained, nearest, plain_keys, validate
from mtevo_jax.inputs.tables import read_number
from mtevo_jax.study.condition import Condition, WorldSettings
from mtevo_jax.study.keys import Keys, flattened, nested, setting_fields
from mtevo_jax.study.settings import MAX_TRIALS, Name
from mtevo_jax.study.sweep_files import BOOLEANS
from mtevo_jax.study.sweeps import full_grid
from mtevo_jax.study.variation import Value, plain_values

MAX_POINTS = 1000
# A world's keys that say how champions were made or tested, and not what they meet.
FIXED = r"(tasks|mixes|method|setting|evaluation|test_arena|team\.controllers|.*\.code)(\..*)?"


class Retest(Model):
    """A `[[retest]]` table asks for what `mtevo retest` does: see docs/robustness.md.

    Its keys are the settings of the world to vary, each with a list of values, and these options.
    """

    trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] | None = None
    """The trials at each point. By default there are as many as in a champion's validation."""
    like: Name | None = None
    """A condition in whose world every champion is tested. By default each is in its own."""
    only: Annotated[tuple[Name, ...], BeforeValidator(lambda v: [v] if type(v) is str else v)] = ()
    """The conditions to retest. By default all are."""
    vary: dict[str, list[Any]] = Field(default={})
    """The settings to vary, which may also stand in the table itself."""

    @cached_property
    def labels(self) -> list[dict[str, Value]]:
        """Its points, with a name in place of a map or a maze."""
        named = {k: [next(plain_values(k, v))[1] for v in some] for k, some in self.vary.items()}
        return full_grid(named)

    @cached_property
    def name(self) -> str:
        """The name of its files."""
        words = re.sub(r"[^a-z0-9]+", "-", " ".join(["retest", *self.vary]))[:60].strip("-")
        text = self.model_dump_json(exclude_defaults=True)
        return f"{words}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"

    def start(self, conditions: Mapping[str, Condition], name: str) -> Condition:
        """The condition whose world it changes for that one's champions, with their network."""
        own = replace(conditions[self.like or name], network=conditions[name].network)
        return own.changed(start_from=None)  # which is large, and plays no part

    def at_each_point(self, start: Condition) -> list[Condition]:
        return [replace(start, world=start.world.retested(nested(p))) for p in full_grid(self.vary)]

    def check(self, conditions: Mapping[str, Condition], source: str) -> list[Any]:
        """Refuse a point that is not valid. Returns a condition of each world, with its start."""
        with explained(source):
            if name := min({self.like or "", *self.only} - {"", *conditions}, default=None):
                raise ValueError(f"there is no condition {name!r}. {nearest(name, [*conditions])}")
            tested = (conditions[name] for name in self.only or conditions)
            kinds = {(c.world.model_dump_json(), c.stages[-1].task): c for c in tested}
            pairs = [(c, self.start(conditions, c.name)) for c in kinds.values()]
            for condition in (point for _, start in pairs for point in self.at_each_point(start)):
                condition.world.check(condition)
        return pairs


def read_retest(table: Any, world: type[WorldSettings], source: str, context: Any) -> Retest:
    """Read a study's `retest` table, with each key in full and each value checked by itself."""
    keys, vary = Keys(setting_fields(world), context=context), {}
    with explained(source):
        if world.rules is None or not isinstance(table, dict):
            raise ValueError("a retest is a table of keys, and needs a world with a robot")
        table = plain_keys(table)
        options = {key: table.pop(key) for key in Retest.model_fields if key in table}
        for given, values in flattened(options.pop("vary", {}) | table).items():
            key, values = keys.full(given), values if isinstance(values, list) else [values]
            if re.fullmatch(FIXED, key) or key == "world":
                raise ValueError(f"a retest changes what a robot meets, and cannot change {key}")
            if key in keys.fields:
                values = [keys.read(key, value, source) for value in values]
            if key in vary or not values or len(set(map(repr, values))) < len(values):
                raise ValueError(f"give {key} once, with one or more values that differ")
            vary[key] = values
        if (count := math.prod(map(len, vary.values()))) > MAX_POINTS:
            raise ValueError(f"it has {count:,} points, past the limit of {MAX_POINTS:,}")
    return validate(Retest, options | {"vary": dict(sorted(vary.items()))}, source)


def read_options(options: Sequence[str]) -> dict[str, list[Any]]:
    """Read options of the form `KEY=V1,V2`. A value in brackets is a list, such as a range."""

    def value(text: str) -> Any:
        if (text := text.strip()).startswith("["):
            return [value(part) for part in text.strip("[]").split(",")]
        return BOOLEANS.get(text.lower(), text) if (n := read_number(text, ".")) is None else n

    vary = {}
    for option in options:
        key, _, text = option.partition("=")
        if key in vary or not all(map(str.strip, values := re.split(r",(?![^\[]*\])", text))):
            raise InputError(f"--vary {option}: give each key once, as in perturb.delay=0,1,2.")
        vary[key] = list(map(value, values))
    return vary
