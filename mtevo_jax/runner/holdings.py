"""What a folder already has of a study's runs, and where the others go on from."""

from collections import Counter
from collections.abc import Mapping, Sequence

from mtevo_jax.core.formatting import counted
from mtevo_jax.results.checkpoints import Checkpoints, Saved
from mtevo_jax.results.folder import ResultsFolder, Row
from mtevo_jax.results.last_states import LastStates
from mtevo_jax.results.lengths import stopped_runs
from mtevo_jax.results.run import RunName
from mtevo_jax.runner.batches import Runs
from mtevo_jax.runner.continuation import lengthened_by
from mtevo_jax.study.condition import ends_of
from mtevo_jax.study.study import Study


def finished_rows(study: Study, folder: ResultsFolder) -> dict[RunName, Row]:
    begun = folder.runs_begun([condition.name for condition in study.conditions])
    rows = {run: folder.finished_row(*run) for run in begun if run[1] < study.replicates}
    if not rows:  # as in a second phase that has no conditions
        return {}
    # A record without a checksum may have lost a score's name.
    needed = {*study.world_type.headline} & {*study.world_type.scores}
    return {run: row for run, row in rows.items() if row and row.keys() >= needed}


class Holdings:
    """What a folder has of a study's runs: finished, still to be carried on, or under way."""

    def __init__(self, study: Study, whole: Study, folder: ResultsFolder) -> None:
        """`whole` has the study's conditions, and any others whose rows are wanted."""
        manifest = folder.manifest()
        self._study = study
        self.rows = finished_rows(whole, folder)
        self.lengthened = lengthened_by(study, manifest)
        self.stopped = stopped_runs(folder, manifest, self.lengthened) if manifest else {}
        self._done = self.rows.keys() - self.stopped.keys()
        ends = ends_of(whole.conditions)
        self.checkpoints = Checkpoints(folder.checkpoints_path, self._done, ends)
        whole_ones = {run: length for run, length in self.stopped.items() if run in self.rows}
        self.states = LastStates(folder, whole_ones, bool(manifest and manifest.first_lengths))

    def missing(self) -> dict[Saved | None, list[Runs]]:
        """By what they go on from. Those under None, which come last, start afresh."""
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
        return under_way | {None: afresh}

    def carrying_on(self, missing: Mapping[Saved | None, Sequence[Runs]]) -> list[str]:
        """Sentences on the runs that will be lengthened, and on those that must start again."""
        counts: Counter[bool] = Counter()
        for saved, every in missing.items() if self.stopped else ():
            for condition, replicates in every:
                counts[saved is None] += sum(
                    (condition.name, n) in self.stopped for n in replicates
                )
        sentences = []
        if counts[False]:
            sentences.append(f"Carrying on {counted(counts[False], 'shorter run')}.")
        if counts[True]:
            sentences.append(
                f"No last state was kept of {counted(counts[True], 'shorter run')}. Each is run "
                "again from the start, and is replaced only when its longer one is finished."
            )
        return sentences
