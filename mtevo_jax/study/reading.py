"""From a study as its author wrote it, or as a folder holds it, to one that is spelt out."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import RootModel, create_model

from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.inputs.model import Model, plain_keys
from mtevo_jax.inputs.validation import validate
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.study.catalogue import Catalogue, names_code
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.parts import Algorithm
from mtevo_jax.study.report_settings import ReportSettings
from mtevo_jax.study.schema import Schema, table_model, takes_key
from mtevo_jax.study.settings import inherit
from mtevo_jax.study.study import ConditionTable, SecondPhase, Study
from mtevo_jax.study.sweeps import swept_conditions
from mtevo_jax.study.wrapping import Wrapper


def read_study(catalogue: Catalogue, table: dict[str, Any], source: str, folder: Path) -> Study:
    """Its paths start from `folder`. With a sweep, or stages at its top, it needs no conditions."""
    study = _read(catalogue, table, source, {"folder": folder, "may_import": True})
    # Not for a stored study, since `--only` may have left a condition that it names out of that.
    with _explained(source):
        study.report.check(study.conditions)
    return study


def read_stored(catalogue: Catalogue, manifest: Manifest, source: str) -> Study:
    """It runs no code. Settings that were added since it was written take their defaults."""
    return _read(catalogue, manifest.study, source, {"attachments": dict(manifest.attachments)})


def read_condition(schema: Schema, table: dict[str, Any], source: str) -> Condition:
    """One condition by itself. It may name the user's code."""
    model: Any = RootModel[ConditionTable]
    context = {"schema": schema, "may_import": True}
    return validate(model, table, source, context, keys=schema.flat_model()).root


def _read(catalogue: Catalogue, table: dict[str, Any], source: str, context: Any) -> Study:
    with _explained(source):
        table = plain_keys(table)
        given = table.pop("world", None)
        schema = context["schema"] = Schema(catalogue, catalogue.world(given))
        world, keys = schema.world, schema.flat_model().model_fields
        if given is None and (named := [one.name for one in catalogue.worlds if one.name in table]):
            raise ValueError(f"{named[0]} is set, but the world is not; add world = {named[0]!r}")
        table = {
            "world": world.name,
            "replicates": world.usual_replicates,
            "generations": world.usual_generations,
        } | table
        shared = {k: table.pop(k) for k in keys if k in table and k not in Study.model_fields}
        if given is not None and names_code(given):
            shared["world"] = given
        if "test_arena" in shared:
            basis = world.basis_of_the_test_arena(shared)
            shared["test_arena"] = inherit(basis, shared["test_arena"])
        sweep = table.pop("sweep", None)
        if "conditions" not in table and (shared or sweep is not None):
            table["conditions"] = [{"name": table["name"]} if sweep is None else {}]
            shared = {"stages": [world.usual_task]} | shared

        defaults: dict[str, Model] = {}
        model = _suggestions(schema.flat_model())
        if isinstance(entries := table.get("conditions"), list):
            if sweep is not None:
                flat = schema.flat_model(_evolvers_named(schema, shared, entries, sweep))
                entries = swept_conditions(entries, sweep, flat, source, context)
            usual = shared | {"generations": table["generations"]}
            table["conditions"] = entries = [schema.with_defaults(usual, one) for one in entries]
            for key, kind, value in _default_tables(schema, shared, entries, context):
                read = validate(table_model(key, kind), {key: value}, source, context, keys=model)
                defaults.setdefault(key, getattr(read, key))
    try:
        return validate(Study, table, source, context, keys=model).read_with(catalogue, defaults)
    except InputError as error:
        if sweep is None or not isinstance(entries, list):
            raise
        # A swept condition's number is nowhere in the file.
        names = [repr(entry["name"]) for entry in entries]
        text = re.sub(r"(?<=conditions\[)\d+", lambda found: names[int(found[0])], str(error))
        raise InputError(text) from None


def _evolvers_named(
    schema: Schema, shared: dict[str, Any], entries: list[Any], sweep: Any
) -> set[type[Algorithm]]:
    swept = plain_keys(sweep) if isinstance(sweep, dict) else {}
    tables = [inherit(shared, entry) for entry in entries if isinstance(entry, dict)]
    for key in ("evolver", "breeder"):
        if isinstance(values := swept.get(key), list):
            tables = [table | {key: value} for table in tables for value in values]
    has_one = [one for one in tables if "evolver" in one or schema.world.usual_evolver]
    return {algorithm for table in has_one for algorithm in schema.algorithms_of(table)}


def _default_tables(
    schema: Schema, shared: dict[str, Any], entries: list[Any], context: Any
) -> Iterator[tuple[str, type[Model], Any]]:
    """Each table that may stand at the top: its key, its model and what the study gives it.

    One that no condition has a use for is refused, since it would change nothing.
    """
    choices = {
        tuple(id(entry.get(key)) for key in ("evolver", "breeder", "network")): entry
        for entry in entries
        if isinstance(entry, dict)
    }
    tables = list(choices.values())
    algorithms = list(dict.fromkeys(one for table in tables for one in schema.algorithms_of(table)))
    # A folder that `--only` made keeps the tables of the conditions that were left out.
    is_checked = bool(tables) and context.get("may_import")
    for key, owner in schema.evolver_tables.items():
        if is_checked and key in shared and owner not in algorithms:
            homes = [w.name for w in schema.catalogue.worlds if w.usual_evolver == owner.name]
            other = f"Add world = {homes[0]!r} or" if len(homes) == 1 else "Add"
            is_wrapped = any(issubclass(one, Wrapper) for one in algorithms)
            role = "breeder" if is_wrapped and not owner.needs_descriptors else "evolver"
            raise ValueError(
                f"{key} is set, but no condition has that evolver. {other} {role} = "
                f"{owner.name!r} at the top"
            )
    for part in (schema.world, *algorithms):
        for key, field in part.model_fields.items():
            if isinstance(field.default, Model):
                yield key, type(field.default), shared.get(key, {})

    network = shared.get("network", {})
    if not isinstance(network, dict):
        raise ValueError(f"network should be a table, such as network.kind = {network!r}")
    network = plain_keys(network)
    kinds = list(dict.fromkeys(map(schema.encoding_of, tables)))
    if is_checked:
        schema.refuse_other_kinds_keys(network, kinds)
    if not any(takes_key(kind, "") for kind in kinds):  # a user's kind is checked by its own code
        taken = {key for kind in kinds for key in kind.model_fields}
        unknown = network.keys() - taken if is_checked else set()
        for kind in kinds:
            own = {k: v for k, v in network.items() if k in kind.model_fields or k in unknown}
            yield "network", kind, own | {"kind": kind.name}


@cache
def _suggestions(condition: type[Model]) -> type[Model]:
    """A model with each key in every place where it may stand, for the message on a wrong one."""
    fields: dict[str, Any] = dict.fromkeys([*Study.model_fields, "sweep"], (Any, None))
    fields |= {"conditions": (list[condition], None), "second_phase": (SecondPhase, None)}  # type: ignore[valid-type]
    fields["report"] = ReportSettings, None
    return create_model("Study", __base__=condition, **fields)


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{source}: {sentence(error)}") from None
