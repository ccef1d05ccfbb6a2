"""`mtevo evaluate`."""

import json
from pathlib import Path

from mtevo_jax.grid.network import Network
from mtevo_jax.grid.scenario import Scenario
from mtevo_jax.inputs.errors import InputError


def load_inputs(network_path: Path, scenario_path: Path, task: str) -> tuple[Network, Scenario]:
    network, scenario = Network.load(network_path), Scenario.load(scenario_path)
    try:
        scenario.check_suits(task)
    except InputError as error:
        raise InputError(f"{scenario_path}: {error}.") from None
    return network, scenario


def evaluate_command(network_path: Path, scenario_path: Path, task: str, as_json: bool) -> None:
    network, scenario = load_inputs(network_path, scenario_path, task)

    from mtevo_jax.grid.evaluation import evaluate  # bad input need not wait for JAX

    result = evaluate(network, scenario, task)
    scores = {"quality": result.quality, **result.parts}
    if as_json:
        print(json.dumps({**scores, "paths": result.paths.tolist()}))
    else:
        for name, score in scores.items():
            print(f"{name:8}{score:.6f}")
