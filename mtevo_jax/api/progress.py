"""Progress on stderr: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from mtevo_jax.core.formatting import clock, counted

LOG_SECONDS = 10


class ProgressDisplay:
    def __init__(self, study: str, device: str) -> None:
        self._study, self._device = study, device
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._bar = Progress(
            BarColumn(), TextColumn("{task.description}"), console=self._console, transient=True
        )
        self._task = self._bar.add_task("compiling", total=1)
        self._runs = self._runs_done = 0
        self._cost = self._cost_done = 0.0
        self._worked = False
        self._started = self._begun = self._logged = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
        if self._worked and error is None:
            self.say(f"Finished in {clock(time.monotonic() - self._started)}.")

    def begin(self, *, runs: int, skipped: int, resumed: int, cost: float, workers: int) -> None:
        self._runs, self._cost, self._worked = runs, cost, self._worked or runs > 0
        self._runs_done, self._cost_done, self._begun = 0, 0.0, time.monotonic()
        if skipped:
            self.say(f"{self._study}: the folder already holds {counted(skipped, 'run')}.")
        if runs:
            where = f"{counted(workers, 'worker')} ({self._device})"
            saved = f", {resumed:,} of them from a checkpoint" if resumed else ""
            self.say(f"{self._study}: {counted(runs, 'run')} on {where}{saved}.")
            if self._console.is_terminal:
                self._bar.start()

    def advance(self, *, cost: float, runs: int) -> None:
        self._cost_done += cost
        self._runs_done += runs
        now, share = time.monotonic(), min(self._cost_done / (self._cost or 1), 1)
        status = f"{share:4.0%}, {self._runs_done:,} of {self._runs:,} runs done"
        working = now - self._begun
        # Early on, compiling would swamp the estimate.
        if share > 0.1 or (share > 0 and working > 60):
            status += f", about {clock(working * (1 - share) / share)} left"
        self._bar.update(self._task, completed=share, description=status)
        if not self._console.is_terminal and now - self._logged >= LOG_SECONDS:
            self._logged = now
            self.say(status)

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
