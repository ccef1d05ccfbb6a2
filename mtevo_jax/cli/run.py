"""`mtevo run`, `report` and `retest`, with the tables that they print and a dry run's forecast."""

import json
import math
import shlex
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from mtevo_jax.api.loading import load_study, stored_study
from mtevo_jax.api.reporting import report_on
from mtevo_jax.api.results import Results
from mtevo_jax.api.studies import on_the_faster_device, prepared, write_report
from mtevo_jax.core.formatting import clock, counted, formatted
from mtevo_jax.inputs.errors import InputError, notices_on_stderr, sentence
from mtevo_jax.results.archives import ADDED, with_shared_offset
from mtevo_jax.results.files import WriteError
from mtevo_jax.results.folder import ResultsFolder, Row
from mtevo_jax.runner.cluster import connected
from mtevo_jax.runner.devices import WorkError, keep_off_the_gpu
from mtevo_jax.runner.forecast import Remaining, forecast
from mtevo_jax.runner.preflight import Preflight
from mtevo_jax.runner.running import run_study
from mtevo_jax.study.retests import read_options
from mtevo_jax.study.study import Study, columns_of
from mtevo_jax.study.variation import numbered_points

Names = list[str] | None  # of an option that may be repeated


def run_command(study: str, out: Path | None, only: Names, dry_run: bool, **options: Any) -> None:
    keep_off_the_gpu()
    with notices_on_stderr():
        loaded = load_study(study)
        changes = {key: options[key] for key in ("replicates", "generations", "seed")}
        loaded = loaded.adjusted(**changes, only=_names(only, loaded))
    keep_states = not options["drop_states"]
    with _working(options) as where, prepared(loaded, out, **where) as (preflight, folder):
        if remaining := dry_run and Remaining(loaded, folder, not only):
            _print_counts(remaining, folder)
        is_free = where["device"] == "auto" and not where["client"]
        with on_the_faster_device(preflight, folder, is_free, not only):
            if remaining:
                return _print_forecast(remaining, preflight, keep_states)
            rows = run_study(preflight, folder, not only, keep_states)
        print(f"{summary_table(rows, loaded, folder)}\n\nResults: {folder.path}", flush=True)
        if not options["no_report"]:
            print(f"Report: {report_on(folder, preflight.backend, given=loaded)}")


def report_command(folder: Path, show: Names, **options: Any) -> None:
    with _working(options) as where:
        names = show and _names(show, stored_study(ResultsFolder(folder)))
        print(f"Report: {write_report(folder, show=names or None, **options, **where)}")


def retest_command(folder: Path, vary: Names, only: Names, as_json: bool, **options: Any) -> None:
    keep_off_the_gpu()
    grid, options["report"] = read_options(vary or []), not options.pop("no_report")
    names = only and _names(only, stored_study(ResultsFolder(folder)))
    with _working(options) as where:
        table = Results(folder).retest(grid, only=names or [], **options, **where)
    if as_json:
        print(json.dumps(table.astype(object).where(table.notna(), None).to_dict("records")))
        return
    points = table.groupby(["condition", *table.loc[:, :"fitness"].columns[2:-1]], sort=False)
    cells = points.fitness.agg(lambda scores: _cell([None if s != s else s for s in scores]))
    print(f"Mean (standard deviation) over runs\n{cells.reset_index().to_string(index=False)}")


def _names(given: Names, study: Study) -> Names:
    """Conditions' names, from options that may each list several."""
    known = study.by_name  # a name may hold a comma
    lists = ([text] if text in known else text.split(",") for text in given or [])
    return [name for names in lists for name in names] or None


@contextmanager
def _working(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Take out the options that say where to work, as the API's keywords.

    A failure inside the block ends the command, with a plain message.
    """
    where = {"device": str(options.pop("device")), "workers": options.pop("workers")}
    address = options.pop("scheduler")
    resume = f"The work so far is kept. To resume: {shlex.join(['mtevo', *sys.argv[1:]])}"
    try:
        with connected(address) if address else nullcontext() as client:
            yield where | {"client": client}
    except KeyboardInterrupt:
        print(f"Stopped. {resume}", file=sys.stderr)
        sys.exit(130)
    except WorkError as error:
        sys.exit(f"error: {error} {resume}")
    except BrokenPipeError:  # whoever read our output has stopped, which typer deals with
        raise
    except WriteError as error:
        sys.exit(f"error: cannot write to {error.filename}: {error.strerror}. {resume}")
    except MemoryError:
        sys.exit(f"error: out of memory. Free some, or use fewer --workers. {resume}")
    except OSError as error:
        sys.exit(f"error: the work stopped: {sentence(error)} {resume}")


MAX_LINES = 200


def summary_table(rows: Sequence[Row], study: Study, folder: ResultsFolder) -> str:
    """Each condition's scores, and then a sentence on each that has runs with no valid score."""
    by_condition = defaultdict(list)
    rows = with_shared_offset(folder, rows)
    for row in rows:
        by_condition[row["condition"]].append(row)
    conditions = study.by_name

    filled = {column for condition in study.conditions for column in condition.measures.headline}
    headline = [column for column in study.columns if column in filled]
    lines, failures = [["condition", "runs", *headline, ""]], []
    measure = study.report.primary or headline[0]
    ranked_by = columns_of(study.conditions, measure)

    def merit(name: str) -> tuple[float, float]:
        """As in the report, the share of runs with a valid score counts first."""
        runs = [[run.get(column) for column in ranked_by] for run in by_condition[name]]
        scores: list[Any] = [score for run in runs if None not in run for score in run]
        return len(scores) / len(runs), statistics.mean(scores or [0])

    points = numbered_points(study.conditions)
    for name in sorted(by_condition, key=merit, reverse=True):
        runs = by_condition[name]
        # A second phase's conditions are not among the study's, and have every score.
        scored = conditions[name].measures.headline if name in conditions else headline
        if failed := [run for run in runs if any(run.get(column) is None for column in scored)]:
            failures.append((name, failed, len(runs)))
        if len(lines) <= MAX_LINES:
            cells = [_cell([run.get(c) for run in runs]) if c in scored else "-" for c in headline]
            lines.append([name, str(len(runs)), *cells, points.get(name, "")])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    if len(by_condition) > MAX_LINES:
        table.append(f"and {len(by_condition) - MAX_LINES:,} more conditions, in runs.csv")

    notes = [_describe_failures(*failure, folder) for failure in failures[:MAX_LINES]]
    if len(failures) > MAX_LINES:
        notes.append(f"So do runs of {len(failures) - MAX_LINES:,} more conditions.")
    title = "Mean (standard deviation) over " + ("the runs with a valid score" if notes else "runs")
    if len(by_condition) > 1:
        title += f", from the highest {measure}"
    if added := max((row.get(ADDED, 0) for row in rows), default=0):
        notes.append(f"So that no elite lowers a QD score, qd_offset is raised by {added:.4g}.")
    return "\n".join([title, *table, *([""] if notes else []), *notes])


def _cell(scores: list[float | None]) -> str:
    values = [score for score in scores if score is not None]
    if not values:
        return "invalid"
    if len(values) == 1:
        text = formatted(values)[0]
    else:
        # Halved, since the spread of scores near the largest float would overflow.
        sd = min(2 * statistics.stdev(value / 2 for value in values), sys.float_info.max)
        text = "{} ({})".format(*formatted([statistics.mean(values), sd], sd))
    return text if len(values) == len(scores) else f"{text} of {len(values)}"


def _describe_failures(name: str, failed: list[Row], runs: int, folder: ResultsFolder) -> str:
    verb = "has" if len(failed) == 1 else "have"
    text = f"{name}: {len(failed):,} of {counted(runs, 'run')} {verb} no valid score."
    never_valid = 0
    for run in failed:
        with suppress(InputError):
            history = folder.history(name, run["replicate"], ["best"]).to_pandas()
            last = history.best[history.stage == history.stage.max()]
            never_valid += not last.map(math.isfinite).any()
    if never_valid:
        stage = " of the last stage" if history.stage.any() else ""
        text += f" In {never_valid:,}, every evaluation{stage} was invalid (NaN or infinite)."
    if later := len(failed) - never_valid:
        text += f" In {later:,}, the champion's own score was NaN or infinite."
    return text


def _print_forecast(remaining: Remaining, preflight: Preflight, keep_states: bool) -> None:
    found, device = forecast(remaining, preflight), preflight.backend.device
    early = ", and less if runs reach their `until`" if remaining.may_end_early else ""
    _line("Compilations", f"{found.compilations:,}")
    _line("Workers", f"{found.workers:,} ({device.description})")
    _line("Memory", f"about {found.bytes / 2**30:.1f} GB")
    _line("Time", f"about {clock(found.seconds)}, without the report{early}")
    size = found.state_bytes
    amount = f"{size / 2**30:.1f} GB" if size >= 2**30 else f"{max(size / 2**20, 0.1):.1f} MB"
    kept = f"about {amount} before compression; --drop-states keeps none"
    _line("Last states", (kept if size else "none to keep") if keep_states else "not kept")
    for note in remaining.notes:
        print(note)


def _print_counts(remaining: Remaining, folder: ResultsFolder) -> None:
    later = f"; {remaining.later_runs:,} of them in a second phase" if remaining.later_runs else ""
    _line("Folder", folder.path)
    _line("Runs", f"{remaining.runs:,}, of {counted(remaining.conditions, 'condition')}{later}")
    _line("To do", f"{remaining.to_do:,}")


def _line(name: str, value: object) -> None:
    print(f"{name + ':':14}{value}", flush=True)
