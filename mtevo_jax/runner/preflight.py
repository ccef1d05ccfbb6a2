"""Check a study on the workers before its folder is touched, so that a fault costs seconds.

A condition is one program. So a folder takes no more runs of it once the user's code has changed.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from mtevo_jax.inputs.errors import ConformanceError, InputError, OtherResults
from mtevo_jax.results.checkpoints import Checkpoint, Checkpoints, StoredRun
from mtevo_jax.results.files import file_name
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.manifest import Manifest, Program
from mtevo_jax.results.records import RunName
from mtevo_jax.runner.batches import RunShape
from mtevo_jax.runner.resuming import Begun, by_condition, check_format, combine, extended_by
from mtevo_jax.runner.workers import Backend, Task
from mtevo_jax.study.condition import Condition, ends_of
from mtevo_jax.study.reading import read_stored
from mtevo_jax.study.study import Study

MAX_CHECKED = 12  # programs whose parts get every check; the others are only traced
MAX_SAMPLED_RUNS = 16  # whose data go into the digests, besides each condition's first
MAX_IN_A_JOB = 500
INSPECTION = "mtevo_jax.runner.inspection"
Replay = tuple[Condition, int, StoredRun]  # with the study's seed


class Preflight:
    """What the workers have found out about a study's conditions, during one command."""

    def __init__(self, study: Study, backend: Backend) -> None:
        self.study, self.backend = study, backend
        self._shapes: dict[str, RunShape] = {}
        self._programs: dict[str, Program] = {}
        self._replayed: set[tuple[Path, str]] = set()

    def shapes(self, conditions: Sequence[Condition]) -> dict[str, RunShape]:
        """Find each condition's shape, and refuse one whose run cannot be built or held."""
        study, backend = self.study, self.backend
        if new := [condition for condition in conditions if condition.name not in self._shapes]:
            for condition in new:
                start = condition.common.start_from
                if start and start.origin and (found := len(start.networks)) < study.replicates:
                    cause = f"{condition.name} starts each run from a champion of {start.origin}"
                    remedy = f"Run more there, or give --replicates {found}."
                    raise InputError(f"{cause}, which has {found}. {remedy}")
            # The other workers start up meanwhile.
            backend.start(min(backend.workers(), len(new) * study.replicates))
            task = Task(f"{INSPECTION}:survey", (new, study.seed, study.replicates))
            ((_, shapes),) = backend.run([task], lambda task: task)
            self._shapes |= zip((condition.name for condition in new), shapes, strict=True)
        for condition in conditions:
            if (needed := self._shapes[condition.name].bytes) > (device := backend.device).memory:
                raise InputError(
                    f"one run of {condition.name} needs about {needed / 2**30:.1f} GB, but the "
                    f"device ({device.description}) has {device.memory / 2**30:.1f} GB. Lower its "
                    "population, network size, trials or generations, or allow it more memory."
                )
        return self._shapes

    def programs(self, conditions: Sequence[Condition]) -> dict[str, Program]:
        """Digest the conditions with foreign code. A fault in it raises a `ConformanceError`."""
        foreign = [condition for condition in conditions if condition.has_foreign_code]
        new = [condition for condition in foreign if condition.name not in self._programs]
        alike: dict[tuple[str, ...], list[Condition]] = {}
        shapes, seed = self.shapes(new), self.study.seed
        for condition in new:
            alike.setdefault(shapes[condition.name].programs, []).append(condition)
        sampled = min(self.study.replicates, 1 + MAX_SAMPLED_RUNS // max(len(new), 1))
        jobs = [
            (group[n : n + MAX_IN_A_JOB], seed, sampled, n == 0 and number < MAX_CHECKED)
            for number, group in enumerate(alike.values())
            for n in range(0, len(group), MAX_IN_A_JOB)
        ]
        for _, programs in self.backend.run(jobs, partial(Task, f"{INSPECTION}:trace_programs")):
            self._programs |= programs
        return {condition.name: self._programs[condition.name] for condition in foreign}

    def check_code(self, study: Study, folder: ResultsFolder) -> dict[str, Program]:
        """Raise `OtherResults` if other code made the folder's runs. The settings must agree.

        `study` is one phase of the whole. Returns the programs for the folder to record.
        """
        programs, manifest = self.programs(study.conditions), folder.manifest()
        if manifest is None or not (programs or manifest.has_foreign_code):
            return programs
        stored = read_stored(study.catalogue, manifest, str(folder.manifest_path))
        conditions = list(_with_todays_code(stored, study))
        begun = _runs_begun(folder, conditions)
        conditions = [condition for condition in conditions if condition.name in begun]
        try:
            # These conditions belong to this folder alone, so a separate preflight traces them.
            others = [condition for condition in conditions if condition.name not in programs]
            programs = programs | Preflight(self.study, self.backend).programs(others)
        except ConformanceError as error:
            cause = f"with the code as it is now, {error}".rstrip(".")
            raise OtherResults(folder.path, cause) from None

        replays = []
        for condition in conditions:
            name = condition.name
            old, new = manifest.programs.get(name), programs.get(name)
            if new is None:
                raise OtherResults(folder.path, f"{_origin(condition)} used your own code")
            # Before format 4, one invalid trial left a champion with no score.
            rows = folder.recorded_rows([name]) if manifest.format_version < 4 else []
            lacks_one = None in (row.get(c) for row in rows for c in condition.measures.headline)
            check_format(folder, manifest, name, 4 if lacks_one else new.since_format)
            if old and (difference := _difference(old, new, begun[name])):
                raise OtherResults(folder.path, f"{_origin(condition)} {difference}")
            is_proven = old and not new.calls_python and _agree(old, new, begun[name])
            is_in_doubt = not is_proven and (folder.path, name) not in self._replayed
            # A condition with no intact run needs no replay, since every run will be made again.
            if is_in_doubt and (run := _intact_run(condition, folder, begun[name])):
                replays.append((condition, self.study.seed, run))
        self._replay(replays, folder, manifest)
        return programs

    def _replay(self, jobs: list[Replay], folder: ResultsFolder, manifest: Manifest) -> None:
        """Raise `OtherResults` unless the start of each stored run comes out the same again."""
        versions = ", ".join(f"{n} {manifest.versions.get(n)}" for n in ("mtevo-jax", "jax"))
        replays = self.backend.run(jobs, partial(Task, f"{INSPECTION}:first_difference"))
        for (condition, *_), difference in replays:
            if difference:
                fault = f"{_origin(condition)} do not come out the same again; {difference}"
                cause = "The code, its data or 64-bit mode has changed, or it gave other results"
                raise OtherResults(folder.path, f"{fault}. {cause} under {versions}")
            self._replayed.add((folder.path, condition.name))

    def default_folder(self, parent: Path, say: Callable[[str], None] = print) -> ResultsFolder:
        """The first of NAME, NAME-2, NAME-3, ... that is free or already holds this study."""
        name = file_name(self.study.name)
        folders = (ResultsFolder(parent / (f"{name}-{n}" if n > 1 else name)) for n in count(1))
        return next(folder for folder in folders if self._may_use(folder, say))

    def _may_use(self, folder: ResultsFolder, say: Callable[[str], None]) -> bool:
        folder.check_manifest()  # runs whose manifest is damaged may be this study's
        try:
            if combine(self.study, folder) is self.study:
                return True
        except InputError:
            return False
        # Longer runs replace the shorter, so the user must name such a folder.
        if extended_by(self.study, folder.manifest()):
            say(f"{folder.path} has this study's shorter runs. To extend them, name it with --out.")
            return False
        try:
            self.check_code(self.study, folder)
        except OtherResults:
            return False
        return True


def _with_todays_code(stored: Study, study: Study) -> Iterator[Condition]:
    """The stored conditions with foreign code, where the study has that code.

    A condition that the study leaves out counts too, since the report compares its runs.
    """
    asked, library = study.by_name, study.code_library()
    for condition in stored.conditions:
        if today := asked.get(condition.name):
            if condition.has_foreign_code or today.has_foreign_code:
                yield today
        elif condition.has_foreign_code and all(c.code in library for c in condition.own_code):
            for code in condition.own_code:
                code.link_to(library[code.code])
            yield condition


def _runs_begun(folder: ResultsFolder, conditions: Sequence[Condition]) -> dict[str, Begun]:
    finished: dict[RunName, None] = dict.fromkeys(folder.runs_begun(c.name for c in conditions))
    saved = Checkpoints(folder.checkpoints_path, (), ends_of(conditions)).furthest()
    return by_condition(finished | saved)


def _difference(old: Program, new: Program, begun: Begun) -> str | None:
    """Say what the digests alone show to have changed."""
    if old.x64 != new.x64:
        was, now = ("on" if program.x64 else "off" for program in (old, new))
        return f"ran with JAX's 64-bit mode {was}, and it is now {now}"
    if old.traced_by == new.traced_by and not _agree(old, new, begun):
        return "computed something else: the code, a library or the data that it reads has changed"
    return None


def _agree(old: Program, new: Program, begun: Begun) -> bool:
    """Compare digests. A replicate that has not begun may change, as after a fix to the code."""
    pairs = enumerate(zip(old.digests, new.digests, strict=False))
    return all(was == now for n, (was, now) in pairs if n == 0 or n in begun)


def _origin(condition: Condition) -> str:
    names = ", ".join(dict.fromkeys(code.code for code in condition.own_code))
    return f"its runs of {condition.name}{f' ({names})' if names else ''}"


def _intact_run(condition: Condition, folder: ResultsFolder, begun: Begun) -> StoredRun | None:
    """Read a condition's first run that is not damaged. A finished one is preferred."""
    columns = [*(f"stage_{n}_champion" for n in range(len(condition.stages) - 1)), "champion"]
    for replicate in begun:
        if row := folder.finished_row(condition.name, replicate):
            with suppress(InputError):
                table = folder.history(condition.name, replicate)
                champions = [folder.file(row[column]).read_text("utf-8") for column in columns]
                history = {name: table[name].to_numpy() for name in table.column_names[2:]}
                return StoredRun(replicate, None, history, champions, row)
    for replicate, saved in begun.items():
        if saved and (checkpoint := Checkpoint.load(saved.path)):
            return StoredRun(replicate, checkpoint)
    return None
