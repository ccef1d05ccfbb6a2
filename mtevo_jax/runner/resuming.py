"""Decide whether a study may add to a folder, and find which of its runs are left to do."""

import reprlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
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
    longer = [name for name in new if name in old and new[name].last_length > old[name].last_length]
    if longer:
        _check_can_extend(folder, manifest, study, {name: old[name] for name in longer})
    # A condition's stages say how long it is, whatever the default that they were given.
    free = dict.fromkeys(
        ["replicates", "report", "retest", *(["generations"] if old.keys() & new.keys() else [])]
    )
    there, here = dict(stored) | free, dict(study) | free
    as_long = new | {name: new[name].with_last_length(old[name].last_length) for name in longer}
    there["conditions"], here["conditions"] = _in_both(old, as_long)
    # A table that only one of them has, or has for another kind of network, is no difference.
    alike = [
        key
        for key, table in stored.defaults.items()
        if type(study.defaults.get(key)) is type(table)
    ]
    there, here = (
        {k: side.defaults[k] for k in alike} | rest
        for side, rest in ((stored, there), (study, here))
    )
    _refuse_differences(folder, there, here)
    conditions = old | new | ({} if extended else {name: old[name] for name in longer})
    return stored.replaced(
        f"this study, added to {folder.path}",
        replicates=max(stored.replicates, study.replicates),
        report=study.report,
        retest=study.retest,
        generations=(study if longer and extended else stored).generations,
        conditions=list(conditions.values()),
    ).read_with(study.catalogue, study.defaults | stored.defaults)


def extended_by(study: Study, manifest: Manifest | None) -> dict[str, int]:
    """The folder's conditions that the study extends, each with its new length."""
    stored = manifest.lengths if manifest else {}
    asked = {condition.name: condition.last_length for condition in study.conditions}
    return {name: length for name, length in asked.items() if length > stored.get(name, length)}


def _check_can_extend(
    folder: ResultsFolder, manifest: Manifest, study: Study, shorter: dict[str, Condition]
) -> None:
    """Refuse an extension that would not give the longer study's results."""
    asked = study.by_name
    for name, stored in shorter.items():
        pairs = zip(stored.stages[:-1], asked[name].stages[:-1], strict=False)
        for number, (there, here) in enumerate(pairs):
            if there.generations != here.generations:
                raise InputError(
                    f"{folder.path} cannot be extended: stage {number} of {name} had "
                    f"{there.generations:,} generations, and would have {here.generations:,}, so "
                    "every later generation would differ. Only a last stage can be extended. "
                    "Give each stage its generations in a study file and leave out --generations, "
                    "which sets them all; or choose another folder with --out."
                )
    if manifest.chosen:
        raise InputError(
            f"{folder.path} cannot be extended: its second phase was chosen from the shorter "
            "runs, and longer ones might choose otherwise. Choose another folder with --out."
        )
    needed = 1 + max((replicate for _, replicate in folder.runs_begun(shorter)), default=0)
    if needed > study.replicates:
        raise InputError(
            f"{folder.path} has {needed} replicates, and they are extended together so that they "
            f"stay comparable. Give --replicates {needed}, or choose another folder with --out."
        )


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


def _in_both(first: dict[str, Any], other: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    names = [name for name in first if name in other]
    return {name: first[name] for name in names}, {name: other[name] for name in names}


def _shown(value: Any) -> str:
    if value is ABSENT:
        return "not set"
    if isinstance(value, StartingNetworks):
        return value.label
    return value.code if isinstance(value, Code) else reprlib.repr(value)


def check_format(folder: ResultsFolder, manifest: Manifest, name: str, since: int) -> None:
    """Refuse to add to a folder from before a fix that changed that condition's results."""
    if manifest.format_version < since:
        raise OtherResults(
            folder.path,
            f"its runs of {name} are from before a fix that changes them, which the changelog "
            "lists. It still opens and reports",
        )


def finished_rows(study: Study, folder: ResultsFolder) -> dict[RunName, Row]:
    begun = folder.runs_begun([condition.name for condition in study.conditions])
    rows = {run: folder.finished_row(*run) for run in begun if run[1] < study.replicates}
    # A record without a checksum may have lost a score's name.
    needed = {c.name: set(c.measures.headline) for c in study.conditions if rows}
    return {run: row for run, row in rows.items() if row and row.keys() >= needed[run[0]]}


class FolderProgress:
    """Which of a study's runs a folder has: finished, too short, or under way."""

    def __init__(self, study: Study, whole: Study, folder: ResultsFolder) -> None:
        """`whole` has the study's conditions, and any others whose rows are wanted."""
        manifest = folder.manifest()
        self._study = study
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
        known: dict[str, dict[int, Saved | None]] = {}  # a finished run has None
        for (name, replicate), saved in (furthest | dict.fromkeys(self._done)).items():
            if replicate < study.replicates:
                known.setdefault(name, {})[replicate] = saved
        under_way: dict[Saved | None, list[Runs]] = {}
        afresh, every = [], range(study.replicates)
        for condition in study.conditions:
            own = known.get(condition.name, {})
            afresh.append(Runs(condition, [n for n in every if n not in own] if own else every))
            for saved in dict.fromkeys(filter(None, own.values())):
                replicates = sorted(n for n in own if own[n] == saved)
                under_way.setdefault(saved, []).append(Runs(condition, replicates))
        new = [runs for runs in afresh if runs.replicates]
        return under_way | ({None: new} if new else {})

    def notes(self, missing: Mapping[Saved | None, Sequence[Runs]]) -> list[str]:
        """Say which runs will be extended, and which must start again."""
        counts: Counter[bool] = Counter()
        for saved, every in missing.items() if self.stopped else ():
            for condition, replicates in every:
                counts[saved is None] += sum(
                    (condition.name, n) in self.stopped for n in replicates
                )
        sentences = []
        if counts[False]:
            sentences.append(f"Extending {counted(counts[False], 'shorter run')}.")
        if counts[True]:
            sentences.append(
                f"No last state was kept of {counted(counts[True], 'shorter run')}. Each is run "
                "again from the start, and is replaced only when its longer one is finished."
            )
        return sentences
