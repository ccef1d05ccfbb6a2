"""`mtevo run` and `mtevo report`."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtevo_jax.api.loading import load_study, stored_study
from mtevo_jax.api.reports import report_on
from mtevo_jax.api.studies import find_backend, folder_for, train, training_backend
from mtevo_jax.cli.summary import forecast_lines, summary_table
from mtevo_jax.inputs.errors import sentence
from mtevo_jax.inputs.notices import notices_on_stderr
from mtevo_jax.results.access import reading
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.writing import WriteError
from mtevo_jax.runner.cluster import connected
from mtevo_jax.runner.devices import WorkError, keep_off_the_gpu
from mtevo_jax.runner.forecast import forecast, measure_states
from mtevo_jax.runner.seeds import check_seeds
from mtevo_jax.study.study import Study


@dataclass(frozen=True)
class Where:
    device: str
    workers: int | None
    scheduler: str | None

    def connection(self) -> AbstractContextManager[Any]:
        """A client of the cluster, or None."""
        return connected(self.scheduler) if self.scheduler else nullcontext()


def run_command(
    name_or_path: str,
    out: Path | None,
    changes: dict[str, int | None],
    only: list[str] | None,
    where: Where,
    *,
    report: bool,
    dry_run: bool,
    keep_states: bool,
) -> None:
    keep_off_the_gpu()
    with notices_on_stderr():
        study = load_study(name_or_path)
        study = study.adjusted(**changes, only=_names(only, study))
    folder = folder_for(study, out)

    with plain_failures(folder), where.connection() as client:
        backend = training_backend(
            study, folder, where.device, where.workers, client, second_phase=not only
        )
        if dry_run:
            check_seeds(study, backend)
            measure_states(study, backend)
            found = forecast(study, folder, backend, second_phase=not only)
            print(forecast_lines(found, folder, backend.device, keep_states))
            return
        rows = train(study, folder, backend, second_phase=not only, keep_states=keep_states)
        print(summary_table(rows, study, folder))
        print(f"\nResults: {folder.path}", flush=True)
        if report:
            backend = find_backend(where.device, where.workers, client)
            print(f"Report: {report_on(folder, backend, given=study)}")


def report_command(
    path: Path, options: dict[str, float | None], show: list[str] | None, where: Where
) -> None:
    with plain_failures(folder := ResultsFolder(path)), where.connection() as client:
        with reading(path):
            names = _names(show, stored_study(folder)) if show else None
        backend = find_backend(where.device, where.workers, client)
        print(f"Report: {report_on(folder, backend, {**options, 'show': names})}")


def _names(given: list[str] | None, study: Study) -> list[str] | None:
    """Conditions' names, from options that may each list several."""
    if not given:
        return None
    known = {condition.name for condition in study.conditions}  # a name may hold a comma
    return [one for text in given for one in ([text] if text in known else text.split(","))]


@contextmanager
def plain_failures(folder: ResultsFolder) -> Iterator[None]:
    carry_on = f"The work so far is kept. To carry on: {shlex.join(['mtevo', *sys.argv[1:]])}"
    try:
        yield
    except KeyboardInterrupt:
        print(f"Stopped. {carry_on}", file=sys.stderr)
        sys.exit(130)
    except WorkError as error:
        sys.exit(f"error: {error} {carry_on}")
    except BrokenPipeError:  # whoever read our output has stopped, which typer deals with
        raise
    except WriteError as error:
        sys.exit(f"error: cannot write to {error.filename}: {error.strerror}. {carry_on}")
    except MemoryError:
        sys.exit(f"error: out of memory. Free some, or use fewer --workers. {carry_on}")
    except OSError as error:
        sys.exit(f"error: the work on {folder.path} stopped: {sentence(error)} {carry_on}")
