"""`mtevo evaluate`."""

import json
from pathlib import Path
from typing import Any

from mtevo_jax.cli.networks import GridCase, load_case

USUAL_TRIALS = 1000


def evaluate_command(
    network_path: Path,
    scenario_path: Path | None,
    task: str | None,
    trials: int | None,
    seed: int | None,
    as_json: bool,
) -> None:
    case = load_case(network_path, scenario_path, task, {"--trials": trials, "--seed": seed})
    details: dict[str, Any] = {}
    if isinstance(case, GridCase):
        from mtevo_jax.worlds.grid.evaluation import evaluate  # bad input need not wait for JAX

        result = evaluate(*case)
        scores, details = (
            {"quality": result.quality, **result.parts},
            {"paths": result.paths.tolist()},
        )
    else:
        from mtevo_jax.worlds.foraging.evaluation import fresh_scores

        pucks = fresh_scores(case, trials or USUAL_TRIALS, seed or 0)
        scores = {"pucks": float(pucks.mean()), "sd": float(pucks.std(ddof=min(len(pucks) - 1, 1)))}

    if as_json:
        print(json.dumps(scores | details))
    else:
        for name, score in scores.items():
            print(f"{name:8}{score:.6f}")
