"""Decide whether a study may use a folder, and what the folder then holds."""

import itertools
import reprlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError, OtherResults
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.results.names import file_name
from mtevo_jax.runner.identity import check_code, check_format
from mtevo_jax.runner.machine import Machine
from mtevo_jax.runner.workers import Backend
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.reading import read_stored
from mtevo_jax.study.seeds import Seeds
from mtevo_jax.study.study import Study

ABSENT = object()
# A condition's tables that may gain and lose entries, since its stages name those that it uses.
CATALOGUES = {"tasks", "mixes"}


def combine(study: Study, folder: ResultsFolder, *, lengthened: bool = True) -> Study:
    """The study with the folder's own conditions and replicates added; for a new folder, itself.

    It may add runs to a folder, but never stand in for runs that were made another way. It may
    lengthen their last stages, which gives what a longer study would have given from the start.
    Unless it is `lengthened`, the result keeps the folder's lengths.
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
    for one in stored.conditions:
        since = max(one.world.since_format, one.algorithm.since_format(one.world.is_noisy))
        check_format(folder, manifest, one.name, since)
    old, new = ({c.name: c for c in one.conditions} for one in (stored, study))
    longer = [name for name in new if name in old and new[name].last_length > old[name].last_length]
    if longer:
        _check_can_carry_on(folder, manifest, study, {name: old[name] for name in longer})
    # A condition's stages say how long it is, whatever the default that they were given.
    free = dict.fromkeys(
        ["replicates", "report", *(["generations"] if old.keys() & new.keys() else [])]
    )
    there, here = (dict(one) | free for one in (stored, study))
    as_long = new | {name: new[name].with_last_length(old[name].last_length) for name in longer}
    there["conditions"], here["conditions"] = _in_both(old, as_long)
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
    conditions = old | new | ({} if lengthened else {name: old[name] for name in longer})
    return stored.replaced(
        f"this study, added to {folder.path}",
        replicates=max(stored.replicates, study.replicates),
        report=study.report,
        generations=(study if longer and lengthened else stored).generations,
        conditions=list(conditions.values()),
    ).read_with(study.catalogue, study.defaults | stored.defaults)


def lengthened_by(study: Study, manifest: Manifest | None) -> dict[str, int]:
    """The folder's conditions that the study lengthens, each with its new length."""
    stored = manifest.lengths if manifest else {}
    asked = {condition.name: condition.last_length for condition in study.conditions}
    return {name: length for name, length in asked.items() if length > stored.get(name, length)}


def _check_can_carry_on(
    folder: ResultsFolder, manifest: Manifest, study: Study, shorter: dict[str, Condition]
) -> None:
    """`shorter` are the folder's conditions that the study would lengthen."""
    asked = {condition.name: condition for condition in study.conditions}
    for name, stored in shorter.items():
        pairs = zip(stored.stages[:-1], asked[name].stages[:-1], strict=False)
        for number, (there, here) in enumerate(pairs):
            if there.generations != here.generations:
                raise InputError(
                    f"{folder.path} cannot be carried on: stage {number} of {name} had "
                    f"{there.generations:,} generations, and would have {here.generations:,}, so "
                    "every later generation would differ. Only a last stage can be lengthened. "
                    "Give each stage its generations in a study file and leave out --generations, "
                    "which sets them all; or choose another folder with --out."
                )
    if manifest.chosen:
        raise InputError(
            f"{folder.path} cannot be carried on: its second phase was chosen from the shorter "
            "runs, and longer ones might choose otherwise. Choose another folder with --out."
        )
    needed = 1 + max((replicate for _, replicate in folder.runs_begun(shorter)), default=0)
    if needed > study.replicates:
        raise InputError(
            f"{folder.path} has {needed} replicates, and they are carried on together so that they "
            f"stay comparable. Give --replicates {needed}, or choose another folder with --out."
        )


def default_folder(
    study: Study, parent: Path, backend: Backend | None = None, say: Callable[[str], None] = print
) -> ResultsFolder:
    """The first of NAME, NAME-2, NAME-3, ... that is free or already holds this study."""
    name = file_name(study.name)
    for number in itertools.count(1):
        folder = ResultsFolder(parent / (name if number == 1 else f"{name}-{number}"))
        folder.check_manifest()  # runs whose manifest is damaged may be this study's
        if _may_use(study, folder, backend or Machine.find("cpu"), say):
            return folder
    raise AssertionError("unreachable")


def _may_use(
    study: Study, folder: ResultsFolder, backend: Backend, say: Callable[[str], None]
) -> bool:
    try:
        whole = combine(study, folder)
    except InputError:
        return False
    # Longer runs replace the shorter, which only a folder that is named may have done to it.
    if whole is not study and lengthened_by(study, Manifest.load(folder.manifest_path)):
        say(f"{folder.path} has shorter runs of this study. To carry those on, name it with --out.")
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
    elif isinstance(stored, Seeds) and isinstance(asked, Seeds):
        if not asked.gives_the_same_as(stored):
            yield f"{place} had other networks there"
    elif isinstance(stored, Condition) and isinstance(asked, Condition):
        there, here = stored.settings(), asked.settings()
        there["generations"] = here["generations"]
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
    if isinstance(value, Seeds):
        return value.label
    return value.code if isinstance(value, Code) else reprlib.repr(value)
