"""One condition, one program: refuse to add to runs that other code made."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from mtevo_jax.inputs.blame import blaming
from mtevo_jax.inputs.errors import ConformanceError, InputError, OtherResults
from mtevo_jax.results.checkpoints import Checkpoint, Checkpoints, Saved, StoredRun
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.manifest import Manifest, Program
from mtevo_jax.results.run import RunName
from mtevo_jax.runner.devices import own_device
from mtevo_jax.runner.preflight import preflight
from mtevo_jax.runner.seeds import check_seeds
from mtevo_jax.runner.workers import Backend, do_all
from mtevo_jax.study.condition import Condition, ends_of
from mtevo_jax.study.reading import read_stored
from mtevo_jax.study.study import Study


@dataclass(frozen=True)
class Replay:
    """A job that gives how a stored run of the condition now comes out otherwise, if it does."""

    condition: Condition
    seed: int
    folder: ResultsFolder
    begun: Mapping[int, Saved | None]
    brief: bool = False

    def task(self, platform: str) -> Callable[[], str | None]:
        stored = next(_stored_runs(self.condition, self.folder, self.begun), None)
        return partial(_replay, self.condition, self.seed, stored, platform)


def programs_of_study(study: Study, backend: Backend) -> dict[str, Program]:
    """What its conditions with foreign code compute. A fault raises a `ConformanceError`."""
    check_seeds(study, backend)
    known = study.code_memo.programs
    own = [condition for condition in study.conditions if condition.has_foreign_code]
    known |= preflight([one for one in own if one.name not in known], study, backend)
    return {condition.name: known[condition.name] for condition in own}


def check_code(study: Study, folder: ResultsFolder, backend: Backend) -> dict[str, Program]:
    """Raise `OtherResults` if the folder's runs came from other code than the study has.

    The settings of the two are known to agree. Gives the programs for the folder to record.
    """
    programs, manifest = programs_of_study(study, backend), folder.manifest()
    if manifest is None or not (programs or manifest.has_foreign_code):
        return programs
    stored = read_stored(study.catalogue, manifest, str(folder.manifest_path))
    conditions = list(_with_todays_code(stored, study))
    begun = _runs_begun(folder, conditions)
    conditions = [condition for condition in conditions if condition.name in begun]
    try:
        others = [condition for condition in conditions if condition.name not in programs]
        programs = programs | preflight(others, study, backend)
    except ConformanceError as error:
        raise OtherResults(
            folder.path, f"with the code as it is now, {error}".rstrip(".")
        ) from None

    replays = []
    for condition in conditions:
        name = condition.name
        old, new = manifest.programs.get(name), programs[name]
        # Before format 4, one invalid trial left a champion with no score.
        rows = folder.recorded_rows([name]) if manifest.format_version < 4 else []
        lacks_one = None in (row.get(score) for row in rows for score in condition.scored_columns)
        check_format(folder, manifest, name, 4 if lacks_one else new.since_format)
        if difference := _difference(old, new, begun[name]):
            raise OtherResults(folder.path, f"{_origin(condition)} {difference}")
        is_proven = old and not new.calls_python and _agree(old, new, begun[name])
        if not is_proven and (folder.path, name) not in study.code_memo.replayed:
            replays.append(Replay(condition, study.seed, folder, begun[name]))
    if replays:
        do_all(backend, replays, partial(_judge, manifest))
        study.code_memo.replayed.update((folder.path, job.condition.name) for job in replays)
    return programs


def check_format(folder: ResultsFolder, manifest: Manifest, name: str, since: int) -> None:
    """Refuse to add to a folder from before a fix that changed that condition's results."""
    if manifest.format_version < since:
        raise OtherResults(
            folder.path,
            f"its runs of {name} are from before a fix that changes them, which the changelog "
            "lists. It still opens and reports",
        )


def _with_todays_code(stored: Study, study: Study) -> Iterator[Condition]:
    """The stored conditions that had or have a user's code, as far as the study can run them.

    One that the study leaves out counts too, since the report will compare its runs with new ones.
    """
    asked, library = {one.name: one for one in study.conditions}, study.code_library()
    for condition in stored.conditions:
        if condition.name in asked:
            if condition.has_foreign_code or asked[condition.name].has_foreign_code:
                yield asked[condition.name]
        elif condition.has_foreign_code and all(
            code.code in library for code in condition.own_code
        ):
            for code in condition.own_code:
                code.link_to(library[code.code])
            yield condition


def _runs_begun(
    folder: ResultsFolder, conditions: Sequence[Condition]
) -> dict[str, dict[int, Saved | None]]:
    """By condition and replicate: None for a run that has a folder, or else its checkpoint."""
    finished: dict[RunName, None] = dict.fromkeys(folder.runs_begun(c.name for c in conditions))
    begun: dict[str, dict[int, Saved | None]] = {}
    saved = Checkpoints(folder.checkpoints_path, (), ends_of(conditions)).furthest()
    for (name, replicate), checkpoint in (finished | saved).items():
        begun.setdefault(name, {})[replicate] = checkpoint
    return begun


def _difference(old: Program | None, new: Program, replicates: Container[int]) -> str | None:
    """What the digests alone show to differ."""
    if old is None:
        return None
    if old.x64 != new.x64:
        was, now = ("on" if program.x64 else "off" for program in (old, new))
        return f"ran with JAX's 64-bit mode {was}, and it is now {now}"
    if old.traced_by == new.traced_by and not _agree(old, new, replicates):
        return "computed something else: the code, a library or the data that it reads has changed"
    return None


def _agree(old: Program, new: Program, replicates: Container[int]) -> bool:
    """A replicate that has not begun may change, as when the fault that stopped it is mended."""
    pairs = enumerate(zip(old.digests, new.digests, strict=False))
    return all(one == other for n, (one, other) in pairs if n == 0 or n in replicates)


def _origin(condition: Condition) -> str:
    names = ", ".join(dict.fromkeys(code.code for code in condition.own_code))
    return f"its runs of {condition.name}{f' ({names})' if names else ''}"


def _stored_runs(
    condition: Condition, folder: ResultsFolder, begun: Mapping[int, Saved | None]
) -> Iterator[StoredRun]:
    """Finished ones first. One with a damaged file is passed over."""
    columns = [*(f"stage_{n}_champion" for n in range(len(condition.stages) - 1)), "champion"]
    for replicate in begun:
        if row := folder.finished_row(condition.name, replicate):
            try:
                table = folder.history(condition.name, replicate)
                champions = [folder.file(row[column]).read_text("utf-8") for column in columns]
            except InputError:
                continue
            history = {name: table[name].to_numpy() for name in table.column_names[2:]}
            yield StoredRun(replicate, None, history, champions, row)
    for replicate, saved in begun.items():
        if saved and (checkpoint := Checkpoint.load(saved.path)):
            yield StoredRun(replicate, checkpoint)


def _replay(condition: Condition, seed: int, stored: StoredRun | None, platform: str) -> str | None:
    if stored is None:  # nothing whole is left, so every run will be made anew
        return None
    device = own_device(platform)
    import jax

    from mtevo_jax.runner.replaying import first_difference

    with jax.default_device(device), blaming(f"the condition {condition.name}"):
        difference = first_difference(condition, seed, stored)
    return difference and f"in replicate {stored.replicate}, {difference}"


def _judge(manifest: Manifest, job: Replay, difference: str | None) -> None:
    if difference:
        versions = ", ".join(
            f"{name} {manifest.versions.get(name)}" for name in ("mtevo-jax", "jax")
        )
        raise OtherResults(
            job.folder.path,
            f"{_origin(job.condition)} do not come out the same again; {difference}. The code, its "
            f"data or 64-bit mode has changed, or it computed otherwise under {versions}",
        )
