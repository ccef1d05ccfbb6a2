"""How the cost of a generation of `both` follows each size, and a study's time its cores."""

import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import contenders
import jax
import loky
from commands import run
from matplotlib.ticker import LogLocator
from timing import Loop, best_of

from mtevo_jax.report.figures import GREY, colour, new_figure, panels

SIZES = {
    "Population": ([10, 100, 1000, 10_000], lambda n: {"ga": {"population": n}}),
    "Arena side": ([10, 100, 1000], lambda n: {"arena": {"rows": n, "columns": n}}),
    "Hidden neurons": ([5, 22, 70, 220], lambda n: {"network": {"hidden": n}}),
}
BATCHES = [1, 10, 100, 1000, 10_000]  # on a GPU
STUDY = "curriculum", "--only", "joint"


def measure(arguments: Namespace) -> dict[str, Any]:
    def loop(runs: int = 1, **settings: Any) -> Loop:
        print(f"compiling: {runs} x {settings}", file=sys.stderr)
        return contenders.engine_loop("both", runs, arguments.seconds, **settings)

    def microseconds(loops: dict[int, Loop]) -> dict[int, float]:
        return {size: one.microseconds_per_generation for size, one in best_of(loops).items()}

    generation = {
        name: microseconds({size: loop(**settings(size)) for size in sizes})
        for name, (sizes, settings) in SIZES.items()
    }
    if jax.default_backend() != "cpu":
        shares = microseconds({runs: loop(runs) for runs in BATCHES})
        generation["Runs in a batch"] = {runs: runs * share for runs, share in shares.items()}

    with tempfile.TemporaryDirectory() as cache:

        def seconds(replicates: int, generations: int, workers: int = 1) -> float:
            options = "--replicates", replicates, "--generations", generations, "--workers", workers
            return run(*STUDY, *options, cache=cache).seconds

        seconds(1, 1)  # compiles
        cores = [n for n in (1, 2, 4, 8, 16) if n <= loky.cpu_count()]
        study = {
            "Runs": {n: seconds(n, 1000) for n in (10, 30, 100)},
            "Generations": {n: seconds(1, n) for n in (10_000, 30_000, 100_000)},
            "Cores": {n: seconds(16, 10_000, n) for n in cores},
        }
    figures = {"microseconds_per_generation": generation, "seconds": study}
    _plot(figures, arguments.plot)
    return {"scaling": figures}


def as_text(figures: dict[str, Any]) -> str:
    return "\n".join(
        f"{name}, {unit.replace('_', ' ')}: "
        + "; ".join(f"{n:,}: {v:,.1f}" for n, v in costs.items())
        for unit, curves in figures["scaling"].items()
        for name, costs in curves.items()
    )


def _plot(figures: dict[str, Any], path: Path) -> None:
    units = ["\N{MICRO SIGN}s a generation", "Seconds, with start-up"]
    curves = [
        (u, *c) for u, some in zip(units, figures.values(), strict=True) for c in some.items()
    ]
    with new_figure(0.4 + 2 * -(-len(curves) // 3)) as figure:
        for axes, (unit, name, costs) in zip(panels(figure, len(curves), 3), curves, strict=True):
            sizes, last = list(costs), max(costs)
            power = -1 if name == "Cores" else 1
            anchor = sizes[0] if name in ("Cores", "Arena side") else last
            power = 2 if name == "Hidden neurons" else power  # as the links do
            if name != "Arena side":
                even = [costs[anchor] * (size / anchor) ** power for size in sizes]
                axes.plot(sizes, even, ":", color=GREY)
            axes.loglog(sizes, list(costs.values()), "o-", color=colour(0), markersize=3)
            axes.set(
                xlabel=name, ylabel=unit, ylim=(min(costs.values()) / 3, 3 * max(costs.values()))
            )
            axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.yaxis.set_major_formatter("{x:,.0f}")
            axes.minorticks_off()
        figure.supxlabel("Dotted lines are in proportion to the work.", fontsize="medium")
        figure.savefig(path)
