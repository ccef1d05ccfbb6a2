"""The grid's fixed numbers, a grid robot's network as its file holds it, and joining two."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, ValidationInfo, model_validator
from pydantic_core import to_json

from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.model import Model, Number, Whole, validate
from mtevo_jax.networks.files import SavedNetwork, WorldRules, ports_data
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.networks.threshold.settings import ThresholdFile

HEIGHT_SENSES = range(9)
DANGER_SENSES = range(9, 17)
SENSES = range(17)
MOTORS = 4
# The mean move in a step, over all of a network's episodes.
DESCRIPTORS = (Port("east", -1.0), Port("south", -1.0))
STEPS = {"climb": 20, "avoid": 100, "both": 20}

# The lowest and highest ground in Nicolay et al.
LOWEST, HIGHEST = 3.93, 9.98

MAX_OWN_SENSES = 14  # a reading has 32 bits
MAX_STEPS = 300
LONGEST_SIDE = 1024
MAX_LAYOUTS = 1000
MAX_EPISODES = 10_000
MAX_CELLS = 2**22  # over all the layouts of a scenario


@cache
def grid_ports(inputs: int = len(SENSES)) -> Ports:
    """A grid robot's senses and motors.

    With neither `east` motor on it steps west, with both east, and with one it keeps its column.
    The `south` motors do the same for its row.
    """
    names = [*(f"height {n}" for n in HEIGHT_SENSES), *(f"danger {n}" for n in range(8))]
    names += [f"own {n}" for n in range(inputs - len(names))]
    motors = "east 0", "east 1", "south 0", "south 1"
    return Ports(
        tuple(Port(name, is_switch=True) for name in names[:inputs]),
        tuple(Port(name, is_switch=True) for name in motors),
    )


class TaskWeights(Model):
    """The task `both` is a weighted mean of two parts. Only the ratio of `task_weights` matters."""

    climb: Annotated[Number, Field(ge=0, le=1e9)] = 0.5
    """The weight of climbing in `both`, in training and in validation."""
    avoid: Annotated[Number, Field(ge=0, le=1e9)] = 0.5
    """The weight of avoiding danger in `both`, in training and in validation."""

    @model_validator(mode="after")
    def _one_counts(self) -> Self:
        if self.climb + self.avoid == 0:
            raise ValueError("climb and avoid are both 0; make one of them positive")
        return self


class GridRules(WorldRules):
    viewer: ClassVar[str] = "mtevo_jax.worlds.grid.viewer"
    options: ClassVar[tuple[str, ...]] = ("scenario", "task")

    task_weights: TaskWeights = TaskWeights()
    own_senses: dict[str, Annotated[Whole, Field(ge=1)]] = Field(default={})  # by a user's task

    @property
    def inputs(self) -> int:
        return len(SENSES) + sum(self.own_senses.values())

    @property
    def ports(self) -> Ports:
        return grid_ports(self.inputs)

    @property
    def robot_name(self) -> str:
        """What error messages call the robot."""
        return "a grid robot"

    def rules_data(self) -> dict[str, Any]:
        """The keys of a file, without those that have their usual values."""
        fields = GridRules.model_fields.items()
        changed = {key for key, field in fields if getattr(self, key) != field.default}
        return ports_data(self.ports) | (self.model_dump(include=changed) if changed else {})

    @model_validator(mode="after")
    def _senses_fit_a_reading(self) -> Self:
        if self.inputs > len(SENSES) + MAX_OWN_SENSES:
            raise ValueError(f"own_senses may add up to {MAX_OWN_SENSES} at most")
        return self


class Network(GridRules, ThresholdFile):
    """A threshold network for the grid, with the rules that it was evolved under.

    Its fields are the keys of its file. Neurons are numbered from 0, the hidden ones first.

    Attributes:
        kind: Always `"threshold"`.
        weights: A row for each hidden neuron, then for the 4 outputs; and a column for each sense,
            then for each neuron. Each is -1, 0 or 1, and a neuron's own column is 0.
        thresholds: One for each neuron, from -1 to 1.
        updates_per_step: The number of updates of all the neurons between two moves.
        task_weights: The weights of `climb` and `avoid` in the task `both`.
        own_senses: How many senses each of your own tasks adds, after the usual 17.
    """

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a network's file, such as a champion's in a results folder.

        Args:
            path: A JSON file, in the format that docs/files.md gives.

        Returns:
            The network.

        Raises:
            InputError: The file cannot be read, or does not hold a threshold network for the grid.
        """
        return validate(cls, read_json(Path(path)), str(path))

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        """Check the keys that any network's file may have, and leave them out.

        Args:
            table: The keys of a file.

        Returns:
            Those that are its fields.
        """
        saved = SavedNetwork("it", table)
        saved.check_fits(saved.ports and grid_ports(saved.ports.inputs))
        return saved.own_keys if saved.word("world") in (None, "grid") else table

    def to_json(self) -> str:
        """Write the network in its file's format.

        Returns:
            JSON text, without the keys that have their default values.
        """
        data = self.model_dump(exclude_defaults=True) | ports_data(self.ports) | {"world": "grid"}
        return to_json(data).decode() + "\n"

    @property
    def hidden(self) -> int:
        """The number of hidden neurons."""
        return len(self.thresholds) - MOTORS

    def _ports_for(self, info: ValidationInfo) -> Ports:
        return grid_ports(min(self.inputs, len(SENSES) + MAX_OWN_SENSES))


SENSES_OF = {"climb": HEIGHT_SENSES, "avoid": DANGER_SENSES}  # of each task's network


def juxtapose(first: Network, second: Network) -> Network:
    """Join two networks at the motors, as in Remark 1 of Nicolay et al.

    Both run on unchanged, as hidden neurons. Each new motor has the links of the two outputs that
    it stands for, and the sum of their cut-offs. So it does what they do when they agree, and
    follows the wider margin when they differ. Feeding it from the two outputs would make the robot
    react a step late.
    """
    senses, sizes = len(SENSES), [len(first.thresholds), len(second.thresholds)]
    neurons = sum(sizes) + MOTORS
    weights = np.zeros((neurons, senses + neurons), int)
    cut_offs = np.zeros(MOTORS)
    for network, offset, size in zip((first, second), (0, sizes[0]), sizes, strict=True):
        own, placed = np.array(network.weights), weights[offset : offset + size]
        placed[:, :senses] = own[:, :senses]
        placed[:, senses + offset : senses + offset + size] = own[:, senses:]
        if (weights[-MOTORS:] * placed[-MOTORS:]).any():
            raise ValueError("both networks link the same sense to the same motor")
        weights[-MOTORS:] += placed[-MOTORS:]
        cut_offs += (np.array(network.thresholds) * np.abs(own).sum(axis=1))[-MOTORS:]

    motor_thresholds = cut_offs / np.maximum(np.abs(weights[-MOTORS:]).sum(axis=1), 1)
    return Network(
        kind="threshold",
        weights=weights.tolist(),
        thresholds=[*first.thresholds, *second.thresholds, *motor_thresholds.tolist()],
        updates_per_step=first.updates_per_step,
        task_weights=first.task_weights,
    )


def with_every_sense(data: dict[str, Any], senses: Sequence[int]) -> dict[str, Any]:
    """Widen the file of a network that has only those senses to all 17, unlinked."""
    own = np.array(data["weights"])
    weights = np.zeros((len(own), len(SENSES) + len(own)), int)
    weights[:, [*senses, *range(len(SENSES), weights.shape[1])]] = own
    return data | {"weights": weights.tolist()}
