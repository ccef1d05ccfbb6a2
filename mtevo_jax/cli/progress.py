"""Progress on stderr: a bar in a terminal, and a line now and then in a log."""

import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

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
        self._started = self._logged = time.monotonic()
        self._first_work: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
        if self._worked and error is None:
            self._say(f"Finished in {_clock(time.monotonic() - self._started)}.")

    def begin(self, *, runs: int, skipped: int, cost: float, workers: int) -> None:
        self._runs, self._cost, self._worked = runs, cost, self._worked or runs > 0
        self._runs_done, self._cost_done, self._first_work = 0, 0.0, None
        if skipped:
            self._say(f"{self._study}: the folder already holds {_count(skipped, 'run')}.")
        if runs:
            where = f"{_count(workers, 'worker')} ({self._device})"
            self._say(f"{self._study}: {_count(runs, 'run')} on {where}.")
            if self._console.is_terminal:
                self._bar.start()

    def work_done(self, cost: float) -> None:
        self._first_work = self._first_work or time.monotonic()
        self._cost_done += cost
        self._show()

    def run_done(self) -> None:
        self._runs_done += 1
        self._show()

    def _show(self) -> None:
        now, share = time.monotonic(), min(self._cost_done / self._cost, 1)
        status = f"{share:4.0%}, {self._runs_done} of {self._runs} runs done"
        working = now - (self._first_work or now)
        # Early on, compiling would swamp the estimate.
        if share > 0.02 or working > 60:
            status += f", about {_clock(working * (1 - share) / share)} left"
        self._bar.update(self._task, completed=share, description=status)
        if not self._console.is_terminal and now - self._logged >= LOG_SECONDS:
            self._logged = now
            self._say(status)

    def _say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
