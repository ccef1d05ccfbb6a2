"""Read a network file of either kind, and check the arguments that go with it."""

from pathlib import Path
from typing import NamedTuple

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.validation import validate
from mtevo_jax.worlds.foraging.network import Forager
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.rules import STEPS
from mtevo_jax.worlds.grid.scenario import Scenario


class GridCase(NamedTuple):
    network: Network
    scenario: Scenario
    task: str


def load_case(
    path: Path, scenario_path: Path | None, task: str | None, for_neat: dict[str, int | None]
) -> GridCase | Forager:
    """`for_neat` holds the options that only a NEAT network takes."""
    data = read_json(path)
    entries = data.items() if isinstance(data, dict) else ()
    kind = next((str(v).strip().lower() for k, v in entries if k.strip().lower() == "kind"), None)
    if kind not in (None, "neat", "threshold"):
        raise InputError(f"{path}: kind is {kind[:40]!r}, but should be 'threshold' or 'neat'.")

    if kind == "neat":
        forager = validate(Forager, data, str(path))
        if scenario_path or task in STEPS:
            raise InputError(
                f"{path} is a NEAT network, which forages in fresh trials. Leave out the scenario, "
                "and give no task but deliver or pick-up."
            )
        return forager.model_copy(update={"task": task or forager.task})

    network = validate(Network, data, str(path))
    if scenario_path is None or task not in STEPS:
        raise InputError(
            f"{path} is a grid network. Give a scenario file after it, and --task climb, avoid or "
            "both."
        )
    for option in (name for name, value in for_neat.items() if value is not None):
        raise InputError(
            f"{path} is a grid network, which has no random trials. Leave out {option}."
        )
    scenario = Scenario.load(scenario_path)
    try:
        scenario.check_suits(task)
    except InputError as error:
        raise InputError(f"{scenario_path}: {error}.") from None
    return GridCase(network, scenario, task)
