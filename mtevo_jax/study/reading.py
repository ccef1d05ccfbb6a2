"""Read a study as its author wrote it, or as a results folder holds it."""

import ast
import inspect
import json
import textwrap
from itertools import pairwise, product
from pathlib import Path
from typing import Any

from mtevo_jax.inputs.model import Model, explained, key_paths, plain_keys
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.keys import Keys, flattened, setting_fields, takes_any_key
from mtevo_jax.study.retests import read_retest
from mtevo_jax.study.schema import Catalogue, Schema, Table, names_code, network_keys, takes_key
from mtevo_jax.study.settings import inherit
from mtevo_jax.study.study import Study
from mtevo_jax.study.sweeps import swept_conditions

OPENING = """\
# Each setting below shows its default. To change one for all conditions, remove the # before it and
# before its [table]. Or set it under one condition, as in {example} = 50.
"""
CLOSING = """\
# A sweep runs every condition at every combination of its values, which replace those above.
# [sweep]
# {example} = [25, 50, 100]
"""
WIDTH = 100


def read_study(catalogue: Catalogue, table: Table, source: str, folder: Path) -> Study:
    """Read a study that the user runs. It may import code, and its paths start from `folder`."""
    study = _read(catalogue, table, source, {"folder": folder, "may_import": True})
    # A stored study is not checked so, since `--only` may have left a named condition out.
    with explained(source):
        study.report.check(study.conditions)
    for retest in study.retest:
        retest.check(study.by_name, f"{source}: retest")
    return study


def read_stored(catalogue: Catalogue, manifest: Manifest, source: str) -> Study:
    """Read a folder's study. It runs no code, and settings added since get their defaults."""
    return _read(catalogue, manifest.study, source, {"attachments": dict(manifest.attachments)})


def _read(catalogue: Catalogue, table: Table, source: str, context: Any) -> Study:
    with explained(source):
        table = plain_keys(table)
        code = table.pop("world", None)
        world = catalogue.world(code)
        if code is None and (named := [w.name for w in catalogue.worlds if w.name in table]):
            raise ValueError(f"{named[0]} is set, but the world is not; add world = {named[0]!r}")
        schema, defaults = Schema(catalogue, world, source, context), world.defaults
        outer = [*key_paths(Study), ("sweep",), *(("conditions", *path) for path in schema.paths)]
        schema.paths = list(dict.fromkeys(schema.paths + outer))
        catalogue.refuse_other_worlds_keys(world, table)
        retests = given if isinstance(given := table.get("retest", []), list) else [given]
        table["retest"] = [read_retest(own, world, f"{source}: retest", context) for own in retests]

        keys = {key.partition(".")[0] for key in schema.fields} - Study.model_fields.keys()
        shared = {key: table.pop(key) for key in list(table) if key in keys}
        if code is not None and names_code(code):
            shared["world"] = code
        arena = shared.get(defaults.arena_table or "")
        if "test_arena" in shared and isinstance(arena, dict):
            basis = {k: v for k, v in plain_keys(arena).items() if k not in defaults.not_for_tests}
            shared["test_arena"] = inherit(basis, shared["test_arena"])
        sweep = table.pop("sweep", None)
        if "conditions" not in table and (shared or code or sweep is not None):
            table["conditions"] = [{"name": table["name"]} if sweep is None else {}]
            shared = {"stages": [defaults.task]} | shared

        sizes = {"replicates": defaults.replicates, "generations": defaults.generations}
        with explained(source, keys=schema.paths):
            study = Study.model_validate(sizes | table | {"world": world.name})
        entries: list[Any] = study.conditions
        if sweep is not None:
            known = _sweep_keys(schema, shared, entries, sweep)
            entries = swept_conditions(entries, sweep, known, schema)
        shared["generations"] = study.generations
        tables = [schema.merged(shared, entry) for entry in entries]
        top_tables = _top_tables(schema, shared, [t for t in tables if isinstance(t, dict)])
        # A swept condition's number is nowhere in the file.
        labels = range(len(tables)) if sweep is None else (repr(t["name"]) for t in tables)
        conditions = list(map(schema.condition, tables, map("conditions[{}]".format, labels)))
        swept = flattened(sweep or {})
        if conditions and str(swept.get("design", "grid")).strip().lower() != "grid":
            _check_ranges(swept, conditions[0])
    return study.read_with(catalogue, top_tables).replaced(source, conditions=conditions)


def _check_ranges(sweep: Table, condition: Condition) -> None:
    """A design takes only whole values from a range of integers, which would not suit a float."""
    for key, code in product(sweep, condition.own_code):
        name = key.rpartition(".")[2]
        if "." in key and type(code.settings.get(name)) is int and code.takes_a_float(name):
            raise ValueError(f"{key} is a float, but its range is of integers; write 2.0 for 2")


def _sweep_keys(schema: Schema, shared: Table, entries: list[Any], sweep: Any) -> Keys:
    """The keys that a sweep may set. One without its table belongs to an evolver that is in use."""
    swept = plain_keys(sweep) if isinstance(sweep, dict) else {}
    tables = [inherit(shared, entry) for entry in entries if isinstance(entry, dict)]
    for key in ("evolver", "breeder"):
        if isinstance(values := swept.get(key), list):
            tables = [table | {key: value} for table in tables for value in values]
    has_one = [table for table in tables if "evolver" in table or schema.world.defaults.evolver]
    in_use = {evolver for table in has_one for evolver in schema.evolvers_of(table)}
    used = {key.partition(".")[0] for e in in_use for key in setting_fields(e) if "." in key}
    return Keys(schema.fields, {"evolver", "perturb", *schema.owners} - used, schema.context)


def _top_tables(schema: Schema, shared: Table, tables: list[Table]) -> dict[str, Model]:
    """Validate the tables at the top of a study, such as `ga`, and fill in their defaults."""
    evolvers = tuple(dict.fromkeys(e for table in tables for e in schema.evolvers_of(table)))
    kinds, network = list(dict.fromkeys(map(schema.network_of, tables))), network_keys(shared)
    # A folder that `--only` made keeps the tables of the conditions that were left out.
    if is_strict := bool(tables) and schema.context.get("may_import"):
        schema.refuse_unused_tables(shared, evolvers, "no condition has that evolver")
        schema.refuse_other_kinds_keys(network, kinds)

    read: dict[str, Model] = {}

    def add(key: str, model: type[Model], table: Any) -> None:
        with explained(schema.source, (key,), schema.paths):
            read.setdefault(key, model.model_validate(table, context=schema.context))

    for key, field in (f for part in (schema.world, *evolvers) for f in part.model_fields.items()):
        if isinstance(field.default, Model):
            add(key, type(field.default), shared.get(key, {}))
    if not any(map(takes_any_key, kinds)):  # a user's kind checks its own keys
        unknown = {k for k in network if is_strict and not any(takes_key(n, k) for n in kinds)}
        for kind in kinds:
            own = {k: v for k, v in network.items() if k in kind.model_fields or k in unknown}
            add("network", kind, schema.with_defaults(own | {"kind": kind.name}))
    return read


# The commented settings of a starter file


def commented_settings(study: Study) -> str:
    tables = dict(study.defaults)
    if len({type(condition.network) for condition in study.conditions}) > 1:
        del tables["network"]  # a key of one kind may mean something else to another
    example = study.conditions[0].evolver.population_key
    blocks = [_commented(name, table) for name, table in tables.items()]
    return "\n".join([OPENING.format(example=example), *blocks, CLOSING.format(example=example)])


def _commented(name: str, table: Model) -> str:
    lines, meanings = [f"# [{name}]"], _meanings(type(table))
    for key, value in table:
        meaning = ("" if value is not None else f"{key} is unset. ") + meanings.get(key, "")
        lines += textwrap.wrap(meaning, WIDTH, initial_indent="# # ", subsequent_indent="# # ")
        if value is not None:
            lines.append(f"# {key} = {json.dumps(value)}")
    return "\n".join(lines) + "\n"


def _meanings(model: type[Model]) -> dict[str, str]:
    """The docstring under each field. Python keeps none, so they are read from the source."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    inherited = {} if model is Model else _meanings(model.__mro__[1])
    return inherited | {
        ast.unparse(field.target): " ".join(ast.literal_eval(below.value).split())
        for field, below in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }
