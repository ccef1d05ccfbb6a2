"""The `mtevo` command's arguments. Each command imports its work late, so `--help` is instant."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mtevo_jax import __version__
from mtevo_jax.inputs.errors import InputError

CHAMPIONS_ANALYSED = 10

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


class TaskChoice(StrEnum):
    climb = "climb"
    avoid = "avoid"
    both = "both"
    deliver = "deliver"
    pick_up = "pick-up"


Workers = Annotated[
    int | None, Option(metavar="N", min=1, help="Processes.  [default: one for each core]")
]
Device = Annotated[
    DeviceChoice, Option(case_sensitive=False, help="auto takes a GPU if there is one.")
]
NetworkFile = Annotated[Path, Argument(help="A network's JSON file.")]
ScenarioFile = Annotated[Path | None, Argument(help="For a grid network: a scenario's JSON file.")]
Task = Annotated[
    TaskChoice | None,
    Option(case_sensitive=False, help="A grid network needs one; a NEAT network has its own."),
]
TrialSeed = Annotated[
    int | None, Option(metavar="S", min=0, help="For a NEAT network: the seed.  [default: 0]")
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
    study: Annotated[
        str,
        Argument(
            help="A TOML file, or curriculum, single-tasks, juxtaposed, screening, social-learning."
        ),
    ],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The results folder.  [default: results/NAME]")
    ] = None,
    replicates: Annotated[int | None, Option(metavar="N", help="Runs of each condition.")] = None,
    generations: Annotated[int | None, Option(metavar="G", help="Generations a stage.")] = None,
    seed: Annotated[int | None, Option(metavar="S", help="The study's seed.")] = None,
    only: Annotated[
        list[str] | None, Option(metavar="CONDITION,...", help="Run just these conditions.")
    ] = None,
    workers: Workers = None,
    device: Device = DeviceChoice.auto,
    no_report: Annotated[
        bool, Option("--no-report", help="Skip the analyses and the report.")
    ] = False,
) -> None:
    """Run a study, store its results, and write their report."""
    from mtevo_jax.cli.run import run_command

    folder, found = run_command(
        study, out, replicates, generations, seed, only, workers, device.value
    )
    if not no_report:
        from mtevo_jax.cli.report import report_command

        report_command(folder, CHAMPIONS_ANALYSED, found, workers)


@app.command()
def report(
    folder: Annotated[Path, Argument(help="A results folder.")],
    champions: Annotated[
        int, Option(metavar="N", min=1, help="Analyse the first N champions of each condition.")
    ] = CHAMPIONS_ANALYSED,
    workers: Workers = None,
    device: Device = DeviceChoice.auto,
) -> None:
    """Rebuild a folder's report, with any analyses that it lacks."""
    from mtevo_jax.cli.report import report_command
    from mtevo_jax.results.folder import ResultsFolder
    from mtevo_jax.study.devices import find_device

    report_command(ResultsFolder(folder), champions, find_device(device.value), workers)


@app.command()
def evaluate(
    network: NetworkFile,
    scenario: ScenarioFile = None,
    task: Task = None,
    seed: TrialSeed = None,
    trials: Annotated[
        int | None,
        Option(
            metavar="N", min=1, max=10**7, help="For a NEAT network: fresh trials.  [default: 1000]"
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Score a saved network, on a scenario or on fresh trials."""
    from mtevo_jax.cli.evaluate import evaluate_command

    evaluate_command(network, scenario, task and task.value, trials, seed, as_json)


@app.command()
def replay(
    network: NetworkFile,
    scenario: ScenarioFile = None,
    task: Task = None,
    seed: TrialSeed = None,
    out: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="A .gif is animated; .png, .svg and .pdf are still. May be repeated.  "
            "[default: replay.png, replay.gif]",
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that exist.")] = False,
) -> None:
    """Draw and animate what a saved network does."""
    from mtevo_jax.cli.replay import replay_command

    outs = out or [Path("replay.png"), Path("replay.gif")]
    replay_command(network, scenario, task and task.value, seed, outs, overwrite)


def main() -> None:
    try:
        app(prog_name="mtevo")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
