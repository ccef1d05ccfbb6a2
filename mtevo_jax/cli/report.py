"""`mtevo report`, which also ends `mtevo run`."""

import sys

from mtevo_jax.cli.failures import plain_failures
from mtevo_jax.presets.grid_report.agenda import Agenda
from mtevo_jax.presets.grid_report.evidence import Evidence
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.study.analyses import run_analyses
from mtevo_jax.study.devices import Device


def report_command(
    folder: ResultsFolder, champions: int, device: Device, workers: int | None
) -> None:
    evidence = Evidence.read(folder)
    with plain_failures(folder), folder.locked():
        agenda = Agenda(evidence, champions)
        if missing := [analysis for analysis in agenda.analyses if not analysis.is_stored()]:
            print(f"Analysing: {len(missing)} to do.", file=sys.stderr)
            run_analyses(missing, device, workers)

        print("Writing the report.", file=sys.stderr)
        # Plotting and statistics are slow to import, and a refusal should not wait for them.
        from mtevo_jax.presets.grid_report.assembly import build_report
        from mtevo_jax.report.page import write_report

        write_report(build_report(evidence, agenda.gaps), folder.report_path)
    print(f"Report: {folder.report_path}")
