"""Decide whether a study may use a folder, and what the folder then holds."""

import itertools
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.names import file_name
from mtevo_jax.study.settings import Study

S = TypeVar("S", bound=Study)


def combine(study: S, folder: ResultsFolder) -> S:
    """The study with the folder's own conditions and replicates added.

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
    stored = manifest.read_study(type(study), str(folder.manifest_path))
    old, new = ({c.name: c for c in one.conditions} for one in (stored, study))
    free = {"replicates": None}
    _refuse_differences(
        folder, dict(stored) | free | {"conditions": old}, dict(study) | free | {"conditions": new}
    )
    return stored.replaced(
        f"this study, added to {folder.path}",
        replicates=max(stored.replicates, study.replicates),
        conditions=list((old | new).values()),
    )


def default_folder(study: Study, parent: Path) -> ResultsFolder:
    """The first of NAME, NAME-2, NAME-3, ... that is free or already holds this study."""
    name = file_name(study.name)
    for number in itertools.count(1):
        folder = ResultsFolder(parent / (name if number == 1 else f"{name}-{number}"))
        try:
            combine(study, folder)
        except InputError:
            continue
        return folder
    raise AssertionError("unreachable")


def _refuse_differences(folder: ResultsFolder, stored: Any, asked: Any) -> None:
    for difference in _differences(stored, asked, ""):
        raise InputError(
            f"{folder.path} holds other results: {difference}. Nothing was changed. "
            "Choose another folder with --out."
        )


def _differences(stored: Any, asked: Any, place: str) -> Iterator[str]:
    if stored == asked:
        return
    if isinstance(stored, BaseModel) and isinstance(asked, BaseModel):
        yield from _differences(dict(stored), dict(asked), place)
    elif isinstance(stored, dict) and isinstance(asked, dict):
        for key in (key for key in stored if key in asked):
            yield from _differences(stored[key], asked[key], f"{place}.{key}".lstrip("."))
    elif isinstance(stored, list) and isinstance(asked, list) and len(stored) == len(asked):
        for index, pair in enumerate(zip(stored, asked, strict=True)):
            yield from _differences(*pair, f"{place}[{index}]")
    else:
        yield f"{place} is {reprlib.repr(stored)} there, and {reprlib.repr(asked)} here"
