"""The grid's fixed numbers, and a grid robot's network as its file holds it."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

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
SENSES_OF = {"climb": HEIGHT_SENSES, "avoid": DANGER_SENSES}  # of each juxtaposed network
MOTORS = 4
STEPS = {"climb": 20, "avoid": 100, "both": 20}

# The lowest and highest ground in Nicolay et al.
LOWEST, HIGHEST = 3.93, 9.98

MAX_OWN_SENSES = 14  # a reading has 32 bits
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
    senses = tuple(Port(name, is_switch=True) for name in names[:inputs])
    motors = "east 0", "east 1", "south 0", "south 1"
    return Ports(senses, tuple(Port(name, is_switch=True) for name in motors))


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
    viewer: ClassVar[str] = "mtevo_jax.worlds.grid.problem"
    options: ClassVar[tuple[str, ...]] = ("scenario", "task")
    robot_name: ClassVar[str] = "a grid robot"

    task_weights: TaskWeights = TaskWeights()
    own_senses: dict[str, Annotated[Whole, Field(ge=1)]] = Field(default={})  # by a user's task

    @property
    def inputs(self) -> int:
        return len(SENSES) + sum(self.own_senses.values())

    @property
    def ports(self) -> Ports:
        return grid_ports(self.inputs)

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
