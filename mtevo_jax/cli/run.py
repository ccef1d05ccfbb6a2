"""`mtevo run` and `mtevo report`."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtevo_jax.api.studies import find_site, folder_for, report_on, train, training_site
from mtevo_jax.cli.failures import plain_failures
from mtevo_jax.cli.summary import forecast_lines, summary_table
from mtevo_jax.inputs.notices import notices_on_stderr
from mtevo_jax.presets.catalogue import load_study
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.study.cluster import connected
from mtevo_jax.study.forecast import forecast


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
) -> None:
    with notices_on_stderr():
        study = load_study(name_or_path)
        if only:
            names = {condition.name for condition in study.conditions}  # a name may hold a comma
            only = [one for text in only for one in ([text] if text in names else text.split(","))]
        study = study.adjusted(**changes, only=only or None)
    folder = folder_for(study, out)

    with plain_failures(folder), where.connection() as client:
        site = training_site(
            study, folder, where.device, where.workers, client, second_phase=not only
        )
        if dry_run:
            found = forecast(study, folder, site, second_phase=not only)
            print(forecast_lines(found, folder, site.device))
            return
        print(summary_table(train(study, folder, site, second_phase=not only), study, folder))
        print(f"\nResults: {folder.path}", flush=True)
        if report:
            print(f"Report: {report_on(folder, find_site(where.device, where.workers, client))}")


def report_command(path: Path, champions: int, where: Where) -> None:
    with plain_failures(folder := ResultsFolder(path)), where.connection() as client:
        site = find_site(where.device, where.workers, client)
        print(f"Report: {report_on(folder, site, champions)}")
