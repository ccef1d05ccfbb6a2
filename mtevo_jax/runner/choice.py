"""`--device auto`: the cores or the card, whichever the forecast finds faster."""

import math

from mtevo_jax.core.formatting import clock
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.runner.devices import may_be_a_gpu
from mtevo_jax.runner.forecast import STARTING_SECONDS, forecast
from mtevo_jax.runner.machine import Machine
from mtevo_jax.study.study import Study


def faster_machine(
    study: Study, folder: ResultsFolder, workers: int | None, *, second_phase: bool
) -> tuple[Machine, str]:
    """The machine, and a sentence that says why. Where there can be no card, that is empty."""
    cores = Machine.find("cpu", workers)
    if not may_be_a_gpu("auto"):
        return cores, ""

    def seconds_on(machine: Machine) -> float:
        try:
            found = forecast(study, folder, machine, second_phase=second_phase)
        except InputError:  # if it is refused everywhere, running it says why
            return math.inf
        return found.seconds

    is_known, on_cores = not study.world_type.is_opaque, seconds_on(cores)
    if is_known and on_cores < STARTING_SECONDS["gpu"]:
        return cores, f"Using the CPU: about {clock(on_cores)}, less than a GPU takes to start."
    card = Machine.find("auto", workers)
    if card.device.platform != "gpu":
        return cores, "Using the CPU: JAX finds no GPU on which kernels work."
    if not is_known:
        return card, "Using the GPU: your own problems have no forecast. Try --device cpu too."
    on_card = seconds_on(card)
    machine, name, other = (card, "GPU", "CPU") if on_card < on_cores else (cores, "CPU", "GPU")
    shorter, longer = sorted((on_card, on_cores))
    if shorter == math.inf:
        return machine, ""
    if longer == math.inf:
        return machine, f"Using the {name}: the study does not fit on the {other}."
    times = f"about {clock(shorter)}, against {clock(longer)} on the {other}"
    return machine, f"Using the {name}: {times}."
