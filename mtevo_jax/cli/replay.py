"""`mtevo replay`."""

import io
from pathlib import Path

from mtevo_jax.cli.evaluate import load_inputs
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.writing import write_whole

SUFFIXES = (".gif", ".png", ".svg", ".pdf")


def replay_command(
    network_path: Path, scenario_path: Path, task: str, outs: list[Path], overwrite: bool
) -> None:
    network, scenario = load_inputs(network_path, scenario_path, task)
    for out in outs:
        if out.suffix.lower() not in SUFFIXES:
            raise InputError(f"--out {out}: give a name that ends in {', '.join(SUFFIXES)}.")
        if out.exists() and not overwrite:
            raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")

    from mtevo_jax.grid.evaluation import evaluate  # bad input need not wait for these
    from mtevo_jax.presets.grid_report.replay import Replay
    from mtevo_jax.report.style import new_figure

    result = evaluate(network, scenario, task)
    replay = Replay(scenario, result.paths)
    title = f"{task}: quality {result.quality:.4f}"
    if replay.layouts < len(scenario.layouts):
        title += f" (the first {replay.layouts} of {len(scenario.layouts)} layouts are drawn)"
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
