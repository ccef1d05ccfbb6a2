"""Watch a study: a live display in a terminal, or else lines in a log, and a user's callback."""

import time
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from itertools import islice, pairwise
from typing import Any

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar

from mtevo_jax.core.formatting import clock, counted
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.records import SKIPPED, START, Stretch
from mtevo_jax.runner.batches import JobResult, TrainingJob
from mtevo_jax.study.study import Study

Callback = Callable[[str, int, Any], object]

PLAIN_TEXT: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False}
LOG_SECONDS, LIVE_SECONDS = 10, 0.5
MAX_CONDITIONS = 8  # that are shown: those which were trained last


class ProgressDisplay(AbstractContextManager["ProgressDisplay"]):
    def __init__(self, study: Study, device: str, callback: Callback | None = None) -> None:
        if callback is not None and not callable(callback):
            raise InputError("callback should be a function of a condition, a replicate and rows.")
        self._study, self._device, self._callback = study.name, device, callback
        self._console = Console(stderr=True, force_jupyter=False, **PLAIN_TEXT)
        self._live = Live("Compiling", console=self._console, transient=True, auto_refresh=False)
        # By condition and replicate: the last stage, generation, best fitness and mean fitness.
        self._latest: dict[str, dict[int, tuple[float, ...]]] = {}
        self._has_worked, self._started = False, time.monotonic()

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._live.stop()
        if self._has_worked and error is None:
            self.say(f"Finished in {clock(time.monotonic() - self._started)}.")

    def begin(self, jobs: Collection[TrainingJob], asked: int, workers: int) -> None:
        """Say what the jobs have left to do, of that many runs."""
        runs, work = sum(len(job.batch.runs) for job in jobs), sum(job.work for job in jobs)
        resumed = sum(len(job.batch.runs) for job in jobs if job.position != START)
        self._runs, self._work, self._has_worked = runs, work, self._has_worked or runs > 0
        self._runs_done, self._work_done = 0, 0.0
        self._begun = self._shown = time.monotonic()
        if skipped := asked - runs:
            self.say(f"{self._study}: the folder already holds {counted(skipped, 'run')}.")
        if runs:
            where = f"{counted(workers, 'worker')} ({self._device})"
            saved = f", {resumed:,} of them from a checkpoint" if resumed else ""
            self.say(f"{self._study}: {counted(runs, 'run')} on {where}{saved}.")
            if self._console.is_terminal:
                self._live.start(refresh=True)

    def advance(self, work: int, result: JobResult) -> None:
        self._work_done += work
        self._runs_done += len(result.finished)
        for stretch in result.stretches:
            self._note(stretch)
        now, is_live = time.monotonic(), self._console.is_terminal
        if now - self._shown < (LIVE_SECONDS if is_live else LOG_SECONDS):
            return
        self._shown, share = now, min(self._work_done / (self._work or 1), 1)
        status = f"{share:4.0%}, {self._runs_done:,} of {self._runs:,} runs done"
        # Early on, compiling would swamp the estimate.
        if share > 0.1 or (share > 0 and now - self._begun > 60):
            status += f", about {clock((now - self._begun) * (1 - share) / share)} left"
        names = sorted(islice(reversed(self._latest), MAX_CONDITIONS))
        text = "\n".join([status, *map(self._fitness_of, names)])
        if is_live:
            self._live.update(Group(ProgressBar(1, share, 40), "", text), refresh=True)
        else:
            self.say(text)

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def _note(self, stretch: Stretch) -> None:
        """Keep each run's last generation, and give its new ones to the callback."""
        ran = stretch.columns["stage"] != SKIPPED
        counts = ran.sum(axis=1)
        last = np.arange(len(ran)), ran.shape[1] - 1 - ran[:, ::-1].argmax(axis=1)
        values = [stretch.columns[key][last] for key in ("stage", "generation", "best", "mean")]
        table: Any = self._callback and stretch.table()
        rows = zip(stretch.runs, pairwise([0, *counts.cumsum()]), *values, strict=True)
        for (name, replicate), (start, end), *own in rows:
            if end > start:  # or else its stage had ended early
                self._latest[name] = self._latest.pop(name, {})
                self._latest[name][replicate] = tuple(own)
                if self._callback:
                    self._callback(name, replicate, table.iloc[start:end])

    def _fitness_of(self, name: str) -> str:
        """Average over the runs in the furthest stage, since other stages have other tasks."""
        runs = np.array([*self._latest[name].values()], float)
        runs = runs[runs[:, 0] == runs[:, 0].max()]
        if not len(valid := runs[np.isfinite(runs).all(axis=1)]):
            return f"      {name}: no valid score"
        stage, generation, best, mean = (valid / len(valid)).sum(axis=0)
        place = (f"stage {stage:.0f}, " if stage else "") + f"generation {generation:,.0f}"
        count = counted(len(valid), "run")
        return f"      {name}: best {best:.4g}, mean {mean:.4g} ({count}, {place})"
