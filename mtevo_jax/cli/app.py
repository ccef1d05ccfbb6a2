"""The `mtevo` command's arguments. Each command imports its work late, so `--help` is instant."""

import atexit
import gc
import os
import sys
import traceback
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mtevo_jax import __version__
from mtevo_jax.inputs.errors import ConformanceError, InputError

PRESETS = ", ".join(sorted(p.stem for p in Path(__file__).parents[1].glob("papers/*/*.toml")))

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class DeviceChoice(StrEnum):
    auto = "auto"
    cpu = "cpu"
    gpu = "gpu"


Workers = Annotated[
    int | None, Option(metavar="N", min=1, help="Processes.  [default: one for each core]")
]
Device = Annotated[
    DeviceChoice, Option(case_sensitive=False, help="auto takes the faster, by a short timing.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Do the work on this Dask scheduler's cluster.")
]
Only = Annotated[list[str] | None, Option(metavar="CONDITION,...", help="Just these conditions.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that exist.")]
NetworkFile = Annotated[Path, Argument(help="A network's JSON file.")]
ScenarioFile = Annotated[Path | None, Argument(help="For a grid network: a scenario's JSON file.")]
Task = Annotated[
    str | None,
    Option(
        parser=lambda text: text.strip().lower(),
        metavar="TEXT",
        help="In the grid, climb, avoid or both. A forager has its own: deliver or pick-up.",
    ),
]
TrialSeed = Annotated[
    int | None, Option(metavar="S", min=0, help="The seed of its trials, outside the grid.")
]
WorldCode = Annotated[
    str | None,
    Option("--world", metavar="FILE.py:NAME", help="Your own world, or one of ours by name."),
]
MazeChoice = Annotated[
    str | None,
    Option("--maze", metavar="MAZE", help="kheperax, medium, hard, or a CSV file of walls."),
]
KindCode = Annotated[
    str | None, Option("--kind", metavar="FILE.py:NAME", help="Your own kind of network.")
]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mtevo-jax {__version__}")
        raise typer.Exit


@app.callback()
def mtevo(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fast, exact evolutionary-robotics studies. Start with: mtevo run curriculum"""


@app.command()
def run(
    study: Annotated[str, Argument(help=f"A TOML file, or one of {PRESETS}.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The results folder.  [default: results/NAME]")
    ] = None,
    replicates: Annotated[int | None, Option(metavar="N", help="Runs of each condition.")] = None,
    generations: Annotated[int | None, Option(metavar="G", help="Generations a stage.")] = None,
    seed: Annotated[int | None, Option(metavar="S", help="The study's seed.")] = None,
    only: Only = None,
    workers: Workers = None,
    device: Device = DeviceChoice.auto,
    scheduler: Scheduler = None,
    no_report: Annotated[
        bool, Option("--no-report", help="Skip the analyses and the report.")
    ] = False,
    drop_states: Annotated[
        bool, Option("--drop-states", help="Keep no last states, and delete the folder's.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only say what it would take: runs, memory and time.")
    ] = False,
) -> None:
    """Run a study, store its results, and write their report. Run it again to resume."""
    from mtevo_jax.cli.run import Where, run_command

    changes = {"replicates": replicates, "generations": generations, "seed": seed}
    where = Where(device.value, workers, scheduler)
    run_command(
        study,
        out,
        changes,
        only,
        where,
        report=not no_report,
        dry_run=dry_run,
        keep_states=not drop_states,
    )


@app.command()
def init(
    preset: Annotated[str, Argument(help=f"One of {PRESETS}.")] = "curriculum",
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The study file.  [default: PRESET.toml]")
    ] = None,
) -> None:
    """Write a commented study file to start from."""
    from mtevo_jax.cli.files import init_command

    init_command(preset, out)


@app.command()
def report(
    folder: Annotated[Path, Argument(help="A results folder.")],
    champions: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Analyse the first N champions of each condition."),
    ] = None,
    width: Annotated[
        float | None, Option(metavar="INCHES", help="The figures' width. A column is about 3.4.")
    ] = None,
    font_size: Annotated[
        float | None, Option(metavar="POINTS", help="The size of the figures' text.")
    ] = None,
    generation_axis: Annotated[
        str | None, Option(metavar="linear|log", help="By default, linear up to 1,000 generations.")
    ] = None,
    show: Annotated[
        list[str] | None, Option(metavar="CONDITION,...", help="Draw just these conditions.")
    ] = None,
    workers: Workers = None,
    device: Device = DeviceChoice.auto,
    scheduler: Scheduler = None,
) -> None:
    """Write a folder's report, with any analyses that it lacks. The study may still be running."""
    from mtevo_jax.cli.run import Where, report_command

    look = {"width": width, "font_size": font_size, "generation_axis": generation_axis}
    options = {"champions": champions, **look}
    report_command(folder, options, show, Where(device.value, workers, scheduler))


@app.command()
def retest(
    folder: Annotated[Path, Argument(help="A results folder.")],
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=V1,V2", help="A setting of the world, and its values. Repeatable."),
    ] = None,
    trials: Annotated[
        int | None, Option(metavar="N", help="Trials at each point.  [default: as in validation]")
    ] = None,
    like: Annotated[str | None, Option(metavar="CONDITION", help="Test all in its world.")] = None,
    only: Only = None,
    study: Annotated[str | None, Option(metavar="FILE", help="A study with your code.")] = None,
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
    from mtevo_jax.cli.run import Where, retest_command

    options = {
        "trials": trials,
        "like": like,
        "only": only,
        "study": study,
        "report": not no_report,
    }
    retest_command(folder, vary or [], options, Where(device.value, workers, scheduler), as_json)


@app.command()
def evaluate(
    network: NetworkFile,
    scenario: ScenarioFile = None,
    task: Task = None,
    seed: TrialSeed = None,
    trials: Annotated[
        int | None,
        Option(
            metavar="N", min=1, max=10**7, help="Outside the grid.  [default: 1000 in foraging]"
        ),
    ] = None,
    maze: MazeChoice = None,
    world: WorldCode = None,
    kind: KindCode = None,
    study: Annotated[
        str | None,
        Option(metavar="FILE", help="Score a run's champion as its study did, with its code."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a saved network, on a scenario, in a maze or on fresh trials."""
    from mtevo_jax.cli.files import evaluate_command

    options = {"scenario": scenario, "task": task, "seed": seed, "maze": maze, "world": world}
    evaluate_command(network, kind, options | {"trials": trials}, study, as_json)


@app.command()
def replay(
    network: NetworkFile,
    scenario: ScenarioFile = None,
    task: Task = None,
    seed: TrialSeed = None,
    maze: MazeChoice = None,
    world: WorldCode = None,
    kind: KindCode = None,
    out: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="A .gif is animated; .png, .svg and .pdf are still. May be repeated.  "
            "[default: replay.png, replay.gif]",
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw and animate what a saved network does."""
    from mtevo_jax.cli.files import replay_command

    outs = out or [Path("replay.png"), Path("replay.gif")]
    options = {"scenario": scenario, "task": task, "seed": seed, "maze": maze, "world": world}
    replay_command(network, kind, options, outs, overwrite)


@app.command()
def export(
    network: NetworkFile,
    out: Annotated[
        list[Path],
        Option(
            metavar="FILE",
            help="A .c or .py is a controller; .png, .svg and .pdf are drawings. May be repeated.",
        ),
    ],
    kind: KindCode = None,
    robot: Annotated[
        int | None, Option(metavar="N", min=0, help="One robot of a team with own controllers.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a saved network as C or Python that needs nothing else, or draw it."""
    from mtevo_jax.cli.files import export_command

    export_command(network, kind, robot, out, overwrite)


@app.command()
def draw(
    source: Annotated[
        str | None,
        Argument(
            help="A scenario's JSON file, a maze, a study, or a height map (CSV, .npy or PNG)."
        ),
    ] = None,
    danger: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A danger map. May be repeated.")
    ] = None,
    out: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="A .png, .svg or .pdf; a scenario's .json; a maze's .csv.  [default: arena.png]",
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw an arena, to see that it was read right."""
    from mtevo_jax.cli.files import draw_command

    draw_command(source, danger or [], out or [Path("arena.png")], overwrite)


@app.command()
def doctor(
    study: Annotated[
        str | None, Argument(help="A study: also say what in it cannot run as a kernel.")
    ] = None,
) -> None:
    """Check this machine: versions, devices, kernels and speed. Paste it into a bug report."""
    from mtevo_jax.cli.doctor import doctor_command

    doctor_command(study)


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
