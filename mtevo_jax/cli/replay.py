"""`mtevo replay`."""

from pathlib import Path
from typing import Any

from mtevo_jax.cli.networks import GridCase, load_case
from mtevo_jax.cli.outputs import STILLS, check_outs, still, write_out
from mtevo_jax.worlds.foraging.network import Forager


def replay_command(
    network_path: Path,
    scenario_path: Path | None,
    task: str | None,
    seed: int | None,
    outs: list[Path],
    overwrite: bool,
) -> None:
    case = load_case(network_path, scenario_path, task, {"--seed": seed})
    check_outs(outs, (".gif", *STILLS), overwrite)
    replay, title = _on_the_grid(case) if isinstance(case, GridCase) else _foraging(case, seed or 0)
    print(title)

    def draw(figure: Any) -> None:
        replay.draw(figure)
        figure.suptitle(title)

    for out in outs:
        suffix = out.suffix.lower()
        write_out(out, replay.gif() if suffix == ".gif" else still(draw, replay.size, suffix))


def _on_the_grid(case: GridCase) -> tuple[Any, str]:
    from mtevo_jax.presets.grid_report.replay import Replay
    from mtevo_jax.worlds.grid.evaluation import evaluate

    result = evaluate(*case)
    replay, layouts = Replay(case.scenario, result.paths), len(case.scenario.layouts)
    title = f"{case.task}: quality {result.quality:.4f}"
    if replay.layouts < layouts:
        title += f" (the first {replay.layouts} of {layouts} layouts are drawn)"
    return replay, title


def _foraging(network: Forager, seed: int) -> tuple[Any, str]:
    from mtevo_jax.presets.forage_report.replay import Replay
    from mtevo_jax.worlds.foraging.evaluation import trace

    return Replay(network.arena, trace(network, seed)), f"One fresh trial of {network.task}"
