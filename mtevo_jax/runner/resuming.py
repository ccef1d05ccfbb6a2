"""Decide whether a study may add to a folder, and find which of its runs are left to do."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from pydantic import BaseModel

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError, OtherResults
from mtevo_jax.results.checkpoints import Checkpoints, LastStates, Saved
from mtevo_jax.results.folder import ResultsFolder, Row, stopped_runs
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.results.records import RunName
from mtevo_jax.runner.batches import Runs
from mtevo_jax.study.condition import Condition, ends_of
from mtevo_jax.study.reading import read_stored
from mtevo_jax.study.settings import StartingNetworks
from mtevo_jax.study.study import Study

Begun = dict[int, Saved | None]  # by replicate, a run's checkpoint, or None if it is finished
ABSENT = object()
# A condition's tables that may gain and lose entries, since its stages name those that it uses.
CATALOGUES = {"tasks", "mixes"}


def combine(study: Study, folder: ResultsFolder, *, extended: bool = True) -> Study:
    """Add the folder's own conditions and replicates to a study, or raise `OtherResults`.

    A study may add runs to a folder, and extend the last stages of its runs. It may not stand in
    for runs that were made another way. Without `extended`, the result keeps the folder's lengths.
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
    for condition in stored.conditions:
        check_format(folder, manifest, condition.name, condition.measures.since_format)
    old, new = stored.by_name, study.by_name
    shorter = {n: old[n] for n in new if n in old and new[n].last_length > old[n].last_length}
    if shorter and (obstacle := _obstacle_to_extending(folder, manifest, study, shorter)):
        raise InputError(f"{folder.path} {obstacle}, or choose another folder with --out.")
    # A condition's stages say how long it is, whatever the default that they were given.
    free = ["replicates", "report", "retest", *(["generations"] if old.keys() & new.keys() else [])]
    # A table that only one of them has, or has for another kind of network, is no difference.
    alike = [k for k, own in stored.defaults.items() if type(study.defaults.get(k)) is type(own)]

    def compared(side: Study) -> dict[str, Any]:
        return {key: side.defaults[key] for key in alike} | dict(side) | dict.fromkeys(free)

    there, here = compared(stored), compared(study)
    as_long = new | {name: new[name].with_last_length(old[name].last_length) for name in shorter}
    there["conditions"], here["conditions"] = _in_both(old, as_long)
    _refuse_differences(folder, there, here)
    return stored.replaced(
        f"this study, added to {folder.path}",
        replicates=max(stored.replicates, study.replicates),
        report=study.report,
        retest=study.retest,
        generations=(study if shorter and extended else stored).generations,
        conditions=list((old | new | ({} if extended else shorter)).values()),
    ).read_with(study.catalogue, study.defaults | stored.defaults)


def extended_by(study: Study, manifest: Manifest | None) -> dict[str, int]:
    """The folder's conditions that the study extends, each with its new length."""
    stored = manifest.lengths if manifest else {}
    asked = {condition.name: condition.last_length for condition in study.conditions}
    return {name: length for name, length in asked.items() if length > stored.get(name, length)}


def _obstacle_to_extending(
    folder: ResultsFolder, manifest: Manifest, study: Study, shorter: dict[str, Condition]
) -> str | None:
    """Say why an extension would not give the longer study's results, and the remedy."""
    asked = study.by_name
    for name, stored in shorter.items():
        pairs = zip(stored.stages[:-1], asked[name].stages[:-1], strict=False)
        for number, (there, here) in enumerate(pairs):
            if there.generations != here.generations:
                return (
                    f"cannot be extended: stage {number} of {name} had {there.generations:,} "
                    f"generations, and would have {here.generations:,}. Only a last stage can be "
                    "extended. Set each stage's length in a study file, without --generations"
                )
    if manifest.chosen:
        cause = "its runs chose a second phase, and longer ones might choose otherwise"
        return f"cannot be extended: {cause}. Keep their length"
    needed = 1 + max((replicate for _, replicate in folder.runs_begun(shorter)), default=0)
    if needed > study.replicates:
        return f"has {needed} replicates, which are extended together. Give --replicates {needed}"
    return None


def _refuse_differences(folder: ResultsFolder, stored: Any, asked: Any) -> None:
    if difference := next(_differences(stored, asked, ""), None):
        raise OtherResults(folder.path, difference)


def _differences(stored: Any, asked: Any, place: str) -> Iterator[str]:
    if stored == asked:
        return
    if isinstance(stored, Code) and isinstance(asked, Code):
        # Its name may change. The preflight compares what it computes.
        yield from _differences(stored.settings, asked.settings, place)
    elif isinstance(stored, StartingNetworks) and isinstance(asked, StartingNetworks):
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
    elif isinstance(stored, BaseModel | dict) and isinstance(asked, BaseModel | dict):
        there, here = dict(stored), dict(asked)
        for key in there | here:
            pair = there.get(key, ABSENT), here.get(key, ABSENT)
            yield from _differences(*pair, f"{place}.{key}".lstrip("."))
    elif isinstance(stored, list) and isinstance(asked, list) and len(stored) == len(asked):
        for index, pair in enumerate(zip(stored, asked, strict=True)):
            yield from _differences(*pair, f"{place}[{index}]")
    else:
        yield f"{place} is {_shown(stored)} there, and {_shown(asked)} here"


def _in_both(first: dict[str, Any], other: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    names = [name for name in first if name in other]
    return {name: first[name] for name in names}, {name: other[name] for name in names}


def _shown(value: Any) -> str:
    if isinstance(value, StartingNetworks | Code):
        return value.code if isinstance(value, Code) else value.label
    return "not set" if value is ABSENT else reprlib.repr(value)


def check_format(folder: ResultsFolder, manifest: Manifest, name: str, since: int) -> None:
    """Refuse to add to a folder from before a fix that changed that condition's results."""
    if manifest.format_version < since:
        cause = f"its runs of {name} are from before a fix that changes them (see the changelog)"
        raise OtherResults(folder.path, f"{cause}. It still opens and reports")


def finished_rows(study: Study, folder: ResultsFolder) -> dict[RunName, Row]:
    begun = folder.runs_begun([condition.name for condition in study.conditions])
    rows = {run: folder.finished_row(*run) for run in begun if run[1] < study.replicates}
    # A record without a checksum may have lost a score's name.
    needed = {c.name: set(c.measures.headline) for c in study.conditions if rows}
    return {run: row for run, row in rows.items() if row and row.keys() >= needed[run[0]]}


def by_condition(runs: Mapping[RunName, Saved | None]) -> dict[str, Begun]:
    grouped: dict[str, Begun] = {}
    for (name, replicate), saved in runs.items():
        grouped.setdefault(name, {})[replicate] = saved
    return grouped


class FolderProgress:
    """Which of a study's runs a folder has: finished, too short, or under way."""

    def __init__(self, study: Study, whole: Study, folder: ResultsFolder) -> None:
        """`whole` has the study's conditions, and any others whose rows are wanted."""
        self._study, manifest = study, folder.manifest()
        self.rows = finished_rows(whole, folder)
        self.extended = extended_by(study, manifest)
        self.stopped = stopped_runs(folder, manifest, self.extended) if manifest else {}
        self._done = self.rows.keys() - self.stopped.keys()
        ends = ends_of(whole.conditions)
        self.checkpoints = Checkpoints(folder.checkpoints_path, self._done, ends)
        whole_ones = {run: length for run, length in self.stopped.items() if run in self.rows}
        self.states = LastStates(folder, whole_ones, bool(manifest and manifest.first_lengths))

    def missing(self) -> dict[Saved | None, list[Runs]]:
        """The runs to do, by the checkpoint that they resume from. New ones are under None."""
        study, furthest = self._study, dict(self.states.of_run)
        for run, checkpoint in self.checkpoints.furthest().items():
            if run not in furthest or checkpoint.position > furthest[run].position:
                furthest[run] = checkpoint
        known = by_condition(furthest | dict.fromkeys(self._done))
        under_way: dict[Saved | None, list[Runs]] = {}
        new, every = [], range(study.replicates)
        for condition in study.conditions:
            own = known.get(condition.name, {})
            if replicates := [n for n in every if n not in own] if own else every:
                new.append(Runs(condition, replicates))
            for saved in dict.fromkeys(saved for n, saved in own.items() if saved and n in every):
                replicates = sorted(n for n in own if own[n] == saved and n in every)
                under_way.setdefault(saved, []).append(Runs(condition, replicates))
        return under_way | ({None: new} if new else {})

    def notes(self, missing: Mapping[Saved | None, Sequence[Runs]]) -> list[str]:
        """Say which runs will be extended, and which must start again."""

        def count(some: Iterable[Runs]) -> int:
            runs = ((condition.name, n) for condition, replicates in some for n in replicates)
            return sum(run in self.stopped for run in runs) if self.stopped else 0

        restarted, sentences = count(missing.get(None, ())), []
        if extended := count(chain(*missing.values())) - restarted:
            sentences.append(f"Extending {counted(extended, 'shorter run')}.")
        if restarted:
            cause = f"No last state was kept of {counted(restarted, 'shorter run')}"
            sentences.append(f"{cause}. Each is run again from the start, and only then replaced.")
        return sentences
