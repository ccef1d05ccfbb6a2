"""The `mtevo` command's arguments. Each command imports its work late, so `--help` is instant."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mtevo_jax import __version__
from mtevo_jax.inputs.errors import InputError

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
    study: Annotated[str, Argument(help="A preset (curriculum, single-tasks) or a TOML file.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The results folder.  [default: results/NAME]")
    ] = None,
    replicates: Annotated[int | None, Option(metavar="N", help="Runs of each condition.")] = None,
    generations: Annotated[int | None, Option(metavar="G", help="Generations a stage.")] = None,
    seed: Annotated[int | None, Option(metavar="S", help="The study's seed.")] = None,
    only: Annotated[
        list[str] | None, Option(metavar="CONDITION,...", help="Run just these conditions.")
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Processes.  [default: one for each core]")
    ] = None,
    device: Annotated[
        DeviceChoice, Option(case_sensitive=False, help="auto takes a GPU if there is one.")
    ] = DeviceChoice.auto,
) -> None:
    """Run a study, store its results, and print their summary."""
    from mtevo_jax.cli.run import run_command

    run_command(study, out, replicates, generations, seed, only, workers, device.value)


@app.command()
def evaluate(
    network: Annotated[Path, Argument(help="A network's JSON file.")],
    scenario: Annotated[Path, Argument(help="A scenario's JSON file.")],
    task: Annotated[TaskChoice, Option(case_sensitive=False, help="What to score it on.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every path.")] = False,
) -> None:
    """Score a saved network on a scenario."""
    from mtevo_jax.cli.evaluate import evaluate_command

    evaluate_command(network, scenario, task.value, as_json)


def main() -> None:
    try:
        app(prog_name="mtevo")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
