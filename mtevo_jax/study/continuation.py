"""Decide whether a study may use a folder, and what the folder then holds."""

import itertools
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.validation import validate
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

    asked = study.model_dump()
    _refuse_differences(
        folder, *({key: s.get(key) for key in ("name", "world")} for s in (manifest.study, asked))
    )
    # Validating fills in the settings that were added since the folder was written.
    stored = validate(type(study), manifest.study, str(folder.manifest_path)).model_dump()
    old, new = ({entry["name"]: entry for entry in s.pop("conditions")} for s in (stored, asked))
    asked["replicates"] = stored["replicates"] = max(stored["replicates"], study.replicates)
    _refuse_differences(folder, stored | {"conditions": old}, asked | {"conditions": new})
    return type(study).model_validate(stored | {"conditions": list((old | new).values())})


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
    if isinstance(stored, dict) and isinstance(asked, dict):
        for key in (key for key in stored if key in asked):
            yield from _differences(stored[key], asked[key], f"{place}.{key}".lstrip("."))
    elif isinstance(stored, list) and isinstance(asked, list) and len(stored) == len(asked):
        for index, pair in enumerate(zip(stored, asked, strict=True)):
            yield from _differences(*pair, f"{place}[{index}]")
    elif stored != asked:
        yield f"{place} is {reprlib.repr(stored)} there, and {reprlib.repr(asked)} here"
