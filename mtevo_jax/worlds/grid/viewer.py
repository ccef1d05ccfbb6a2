"""A saved network on a scenario, for `mtevo evaluate` and `mtevo replay`."""

from pathlib import Path
from typing import Any

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.worlds.grid import problem
from mtevo_jax.worlds.grid.network import STEPS, GridRules
from mtevo_jax.worlds.grid.scenario import Scenario


def evaluate(network: NetworkFile, rules: GridRules, **options: Any) -> dict[str, Any]:
    _, result = _walk(network, rules, **options)
    return {"quality": result.quality, **result.parts, "paths": result.paths.tolist()}


def replay(network: NetworkFile, rules: GridRules, **options: Any) -> Any:
    from mtevo_jax.worlds.grid.drawing import GridReplay  # `evaluate` does not need matplotlib

    scenario, result = _walk(network, rules, **options)
    return GridReplay(scenario, result.paths).replay(
        f"{options['task']}: quality {result.quality:.4f}"
    )


def _walk(
    network: NetworkFile, rules: GridRules, scenario: Path | None = None, task: str | None = None
) -> tuple[Scenario, problem.Evaluation]:
    if scenario is None or task not in STEPS:
        raise InputError(
            "this is a grid network. Give a scenario file after it, and --task climb, "
            "avoid or both."
        )
    loaded = Scenario.load(scenario)
    try:
        loaded.check_suits(task)
    except InputError as error:
        raise InputError(f"{scenario}: {error}.") from None
    return loaded, problem.evaluate(network, loaded, task, rules)
