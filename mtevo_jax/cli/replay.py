"""`mtevo replay`."""

import io
from pathlib import Path
from typing import Any

from mtevo_jax.cli.networks import GridCase, load_case
from mtevo_jax.forage.network import Forager
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.writing import write_whole

SUFFIXES = (".gif", ".png", ".svg", ".pdf")


def replay_command(
    network_path: Path,
    scenario_path: Path | None,
    task: str | None,
    seed: int | None,
    outs: list[Path],
    overwrite: bool,
) -> None:
    case = load_case(network_path, scenario_path, task, {"--seed": seed})
    for out in outs:
        if out.suffix.lower() not in SUFFIXES:
            raise InputError(f"--out {out}: give a name that ends in {', '.join(SUFFIXES)}.")
        if out.exists() and not overwrite:
            raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")

    from mtevo_jax.report.style import new_figure  # bad input need not wait for this, or JAX

    replay, title = _on_the_grid(case) if isinstance(case, GridCase) else _foraging(case, seed or 0)
    print(title)
    for out in outs:
        if out.suffix.lower() == ".gif":
            content = replay.gif()
        else:
            with new_figure(*replay.size) as figure:
                replay.draw(figure)
                figure.suptitle(title)
                figure.savefig(file := io.BytesIO(), format=out.suffix[1:].lower())
            content = file.getvalue()
        try:
            write_whole(out, content)
        except OSError as error:
            raise InputError(f"{out}: cannot write there: {error.strerror}.") from None
        print(f"Wrote {out}")


def _on_the_grid(case: GridCase) -> tuple[Any, str]:
    from mtevo_jax.grid.evaluation import evaluate
    from mtevo_jax.presets.grid_report.replay import Replay

    result = evaluate(*case)
    replay, layouts = Replay(case.scenario, result.paths), len(case.scenario.layouts)
    title = f"{case.task}: quality {result.quality:.4f}"
    if replay.layouts < layouts:
        title += f" (the first {replay.layouts} of {layouts} layouts are drawn)"
    return replay, title


def _foraging(network: Forager, seed: int) -> tuple[Any, str]:
    from mtevo_jax.forage.evaluation import trace
    from mtevo_jax.presets.forage_report.replay import Replay

    return Replay(network.arena, trace(network, seed)), f"One fresh trial of {network.task}"
