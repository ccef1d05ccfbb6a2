"""Decide whether a study may use a folder, and what the folder then holds."""

import itertools
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError, OtherResults
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.names import file_name
from mtevo_jax.runner.identity import check_code
from mtevo_jax.runner.machine import Machine
from mtevo_jax.runner.workers import Backend
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.reading import read_stored
from mtevo_jax.study.study import Study

ABSENT = object()
# A condition's tables that may gain and lose entries, since its stages name those that it uses.
CATALOGUES = {"tasks", "mixes"}


def combine(study: Study, folder: ResultsFolder) -> Study:
    """The study with the folder's own conditions and replicates added; for a new folder, itself.

    It may add runs to a folder, but never stand in for runs that were made another way.
    """
    try:
        manifest = folder.manifest()
    except InputError as error:
        raise InputError(f"{error} Choose another folder with --out.") from None
    if manifest is None:
        return study

    names = {"name": study.name, "world": study.world}
    _refuse_differences(folder, {key: manifest.study.get(key) for key in names}, names)
    stored = read_stored(study.catalogue, manifest, str(folder.manifest_path))
    old, new = ({c.name: c for c in one.conditions} for one in (stored, study))
    free = {"replicates": None}
    there, here = (dict(one) | free for one in (stored, study))
    there["conditions"], here["conditions"] = _in_both(old, new)
    # A table that only one of them has, or has for another kind of network, is no difference.
    alike = [
        key
        for key, table in stored.defaults.items()
        if type(study.defaults.get(key)) is type(table)
    ]
    there, here = (
        {k: one.defaults[k] for k in alike} | rest for one, rest in ((stored, there), (study, here))
    )
    _refuse_differences(folder, there, here)
    return stored.replaced(
        f"this study, added to {folder.path}",
        replicates=max(stored.replicates, study.replicates),
        conditions=list((old | new).values()),
    ).read_with(study.catalogue, study.defaults | stored.defaults)


def default_folder(study: Study, parent: Path, backend: Backend | None = None) -> ResultsFolder:
    """The first of NAME, NAME-2, NAME-3, ... that is free or already holds this study."""
    name = file_name(study.name)
    for number in itertools.count(1):
        folder = ResultsFolder(parent / (name if number == 1 else f"{name}-{number}"))
        folder.check_manifest()  # runs whose manifest is damaged may be this study's
        if _may_use(study, folder, backend or Machine.find("cpu")):
            return folder
    raise AssertionError("unreachable")


def _may_use(study: Study, folder: ResultsFolder, backend: Backend) -> bool:
    try:
        combine(study, folder)
    except InputError:
        return False
    try:
        if folder.manifest_path.exists():
            check_code(study, folder, backend)
    except OtherResults:
        return False
    return True


def _refuse_differences(folder: ResultsFolder, stored: Any, asked: Any) -> None:
    if difference := next(_differences(stored, asked, ""), None):
        raise OtherResults(folder.path, difference)


def _differences(stored: Any, asked: Any, place: str) -> Iterator[str]:
    if stored == asked:
        return
    if isinstance(stored, Code) and isinstance(asked, Code):
        # Its name may change. What it computes is compared apart.
        yield from _differences(stored.settings, asked.settings, place)
    elif isinstance(stored, Condition) and isinstance(asked, Condition):
        there, here = stored.settings(), asked.settings()
        for key in there.keys() & CATALOGUES:
            there[key], here[key] = _in_both(there[key], here[key])
        # First, since the other settings of another evolver or network differ too.
        yield from _differences(there["evolver"], here["evolver"], f"{place}.evolver")
        yield from _differences(there, here, place)
    elif isinstance(stored, BaseModel) and isinstance(asked, BaseModel):
        yield from _differences(dict(stored), dict(asked), place)
    elif isinstance(stored, dict) and isinstance(asked, dict):
        for key in stored | asked:
            pair = stored.get(key, ABSENT), asked.get(key, ABSENT)
            yield from _differences(*pair, f"{place}.{key}".lstrip("."))
    elif isinstance(stored, list) and isinstance(asked, list) and len(stored) == len(asked):
        for index, pair in enumerate(zip(stored, asked, strict=True)):
            yield from _differences(*pair, f"{place}[{index}]")
    else:
        yield f"{place} is {_shown(stored)} there, and {_shown(asked)} here"


def _in_both(one: dict[str, Any], other: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    names = [name for name in one if name in other]
    return {name: one[name] for name in names}, {name: other[name] for name in names}


def _shown(value: Any) -> str:
    if value is ABSENT:
        return "not set"
    return value.code if isinstance(value, Code) else reprlib.repr(value)
