"""`mtevo report`, which also ends `mtevo run`."""

import sys
from pkgutil import resolve_name

from mtevo_jax.cli.failures import plain_failures
from mtevo_jax.presets.catalogue import REPORTS, stored_study
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.study.analyses import run_analyses
from mtevo_jax.study.devices import Device


def report_command(
    folder: ResultsFolder, champions: int, device: Device, workers: int | None
) -> None:
    package = REPORTS[stored_study(folder).world]
    evidence = resolve_name(f"{package}.evidence:Evidence").read(folder)
    with plain_failures(folder), folder.locked():
        agenda = resolve_name(f"{package}.agenda:Agenda")(evidence, champions)
        if missing := [analysis for analysis in agenda.analyses if not analysis.is_stored()]:
            print(f"Analysing: {len(missing)} to do.", file=sys.stderr)
            run_analyses(missing, device, workers)

        print("Writing the report.", file=sys.stderr)
        # Plotting and statistics are slow to import, and a refusal should not wait for them.
        from mtevo_jax.report.page import write_report

        report = resolve_name(f"{package}.assembly:build_report")(evidence, agenda.gaps)
        write_report(report, folder.report_path)
    print(f"Report: {folder.report_path}")
