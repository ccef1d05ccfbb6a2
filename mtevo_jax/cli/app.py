"""The `mtevo` command's arguments. Each command imports its work late, so `--help` is instant."""

import atexit
import gc
import os
import sys
import traceback
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer import Argument, Option

from mtevo_jax import __version__
from mtevo_jax.inputs.errors import ConformanceError, InputError

PRESETS = ", ".join(sorted(p.stem for p in Path(__file__).parents[1].glob("papers/*/*.toml")))

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)
app.pretty_exceptions_enable = False


DeviceChoice = StrEnum("DeviceChoice", ["auto", "cpu", "gpu"])


Workers = Annotated[int | None, Option(metavar="N", min=1, help="By default, one for each core.")]
Device = Annotated[DeviceChoice, Option(case_sensitive=False, help="auto takes the faster.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster.")]
Folder = Annotated[Path, Argument(help="A results folder.")]
Only = Annotated[list[str] | None, Option(metavar="CONDITION,...", help="Just these conditions.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that exist.")]
NetworkFile = Annotated[Path, Argument(help="A network's JSON file.")]
ScenarioFile = Annotated[Path | None, Argument(help="For a grid network: a scenario's JSON file.")]
Task = Annotated[str | None, Option(help="climb, avoid, both, deliver or pick-up.")]
TrialSeed = Annotated[int | None, Option(metavar="S", min=0, help="The seed of its trials.")]
WorldCode = Annotated[str | None, Option(metavar="FILE.py:NAME", help="Your own, or one of ours.")]
MazeChoice = Annotated[str | None, Option(help="kheperax, medium, hard, or a CSV file of walls.")]
KindCode = Annotated[str | None, Option(metavar="FILE.py:NAME", help="Your own kind of network.")]
Study = Annotated[str | None, Option(metavar="FILE", help="The study, if it has your own code.")]
Preset = Annotated[str, Argument(help=f"One of {PRESETS}.")]
StudyFile = Annotated[Path | None, Option(metavar="FILE", help="By default, PRESET.toml.")]


def files(kinds: str) -> Any:
    return Option("--out", metavar="FILE", help=f"{kinds} May be repeated.")


def command(module: str) -> Callable[[Callable[..., None]], object]:
    """Make a command from a function that only declares its arguments.

    `NAME_command` in that module of `cli` does the work. It is imported once it is called.
    """

    def register(declared: Callable[..., None]) -> object:
        work = f"mtevo_jax.cli.{module}:{declared.__name__}_command"
        return app.command()(wraps(declared)(lambda **given: resolve_name(work)(**given)))

    return register


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mtevo-jax {__version__}")
        raise typer.Exit


Version = Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")]


@app.callback()
def mtevo(version: Version = False) -> None:
    """Fast, exact evolutionary-robotics studies. Start with: mtevo run curriculum"""


@command("run")
def run(
    study: Annotated[str, Argument(help=f"A TOML file, or one of {PRESETS}.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, results/NAME.")] = None,
    replicates: Annotated[int | None, Option(metavar="N", help="Runs of each condition.")] = None,
    generations: Annotated[int | None, Option(metavar="G", help="Generations a stage.")] = None,
    seed: Annotated[int | None, Option(metavar="S", help="The study's seed.")] = None,
    only: Only = None,
    workers: Workers = None,
    device: Device = DeviceChoice.auto,
    scheduler: Scheduler = None,
    no_report: Annotated[bool, Option("--no-report", help="Skip the report.")] = False,
    drop_states: Annotated[bool, Option("--drop-states", help="Keep no last states.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only forecast time and memory.")] = False,
) -> None:
    """Run a study, store its results, and write their report. Run it again to resume."""


@command("files")
def init(preset: Preset = "curriculum", out: StudyFile = None) -> None:
    """Write a commented study file to start from."""


@command("run")
def report(
    folder: Folder,
    champions: Annotated[int | None, Option(metavar="N", min=1, help="Analyse N of each.")] = None,
    width: Annotated[float | None, Option(metavar="INCHES", help="Of the figures.")] = None,
    font_size: Annotated[float | None, Option(metavar="POINTS", help="In the figures.")] = None,
    generation_axis: Annotated[str | None, Option(help="linear, log or auto.")] = None,
    show: Only = None,
    workers: Workers = None,
    device: Device = DeviceChoice.auto,
    scheduler: Scheduler = None,
) -> None:
    """Write a folder's report, with any analyses that it lacks. The study may still be running."""


@command("run")
def retest(
    folder: Folder,
    vary: Annotated[list[str] | None, Option(metavar="KEY=V1,V2", help="May be repeated.")] = None,
    trials: Annotated[int | None, Option(metavar="N", help="Trials at each point.")] = None,
    like: Annotated[str | None, Option(metavar="CONDITION", help="Test all in its world.")] = None,
    only: Only = None,
    study: Study = None,
    as_json: AsJson = False,
    workers: Workers = None,
    device: Device = DeviceChoice.auto,
    scheduler: Scheduler = None,
    no_report: Annotated[bool, Option("--no-report", help="Leave the report as it is.")] = False,
) -> None:
    """Score a folder's champions under other settings, with no training. Run it again to resume.

    Each champion is tested in the world that it was trained in, with the varied settings changed.
    With --like, all are tested in one condition's world, so that they can be compared. If the world
    or the network is your own code, give the study's file with --study.
    """


@command("files")
def evaluate(
    network: NetworkFile,
    scenario: ScenarioFile = None,
    task: Task = None,
    seed: TrialSeed = None,
    trials: Annotated[int | None, Option(min=1, max=10**7, help="Outside the grid.")] = None,
    maze: MazeChoice = None,
    world: WorldCode = None,
    kind: KindCode = None,
    study: Study = None,
    as_json: AsJson = False,
) -> None:
    """Score a saved network, on a scenario, in a maze or on fresh trials."""


@command("files")
def replay(
    network: NetworkFile,
    scenario: ScenarioFile = None,
    task: Task = None,
    seed: TrialSeed = None,
    maze: MazeChoice = None,
    world: WorldCode = None,
    kind: KindCode = None,
    outs: Annotated[list[Path] | None, files("A .gif, or a still .png, .svg or .pdf.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw and animate what a saved network does. By default, as replay.png and replay.gif."""


@command("files")
def export(
    network: NetworkFile,
    outs: Annotated[list[Path], files("A .c or .py controller, or a .png, .svg or .pdf drawing.")],
    kind: KindCode = None,
    robot: Annotated[int | None, Option(metavar="N", min=0, help="One robot of a team.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a saved network as C or Python that needs nothing else, or draw it."""


@command("files")
def draw(
    source: Annotated[str | None, Argument(help="A scenario, maze, study or height map.")] = None,
    danger: Annotated[list[Path] | None, Option(metavar="FILE", help="A danger map.")] = None,
    outs: Annotated[list[Path] | None, files("A picture, scenario (.json) or maze (.csv).")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw an arena, to see that it was read right. By default, as arena.png."""


@command("doctor")
def doctor(study: Annotated[str | None, Argument(help="Check its kernels too.")] = None) -> None:
    """Check this machine: versions, devices, kernels and speed. Paste it into a bug report."""


def main() -> None:
    gc.set_threshold(100_000)  # a large study makes many objects, and little garbage
    atexit.register(gc.freeze)  # so that exiting does not go through them all
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="mtevo")
    except InputError as error:
        if os.environ.get("MTEVO_TRACEBACK"):
            traceback.print_exc()
        print(f"error: {error}", file=sys.stderr)
        if isinstance(error, ConformanceError) and "MTEVO_TRACEBACK" not in os.environ:
            print("For the traceback, set MTEVO_TRACEBACK=1.", file=sys.stderr)
        sys.exit(2)
