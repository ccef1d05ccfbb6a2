"""Group runs of one structure into batches that share a compiled program."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from mtevo_jax.study.devices import Device
from mtevo_jax.study.settings import Condition

Run = tuple[Condition, int]  # and its replicate


@dataclass(frozen=True)
class Batch:
    """`width` may be above the number of runs, so that a group's batches all have one shape."""

    runs: Sequence[Run]
    width: int

    def cost(self) -> float:
        return sum(condition.cost() for condition, _ in self.runs)


def make_batches(runs: Sequence[Run], device: Device) -> list[Batch]:
    """Longest first, so that no worker is left with a long one at the end."""
    groups: dict[Hashable, list[Run]] = {}
    for run in sorted(runs, key=lambda run: -run[0].cost()):
        groups.setdefault(run[0].structure(), []).append(run)

    batches = []
    for group in groups.values():
        count = -(-len(group) // device.batch_size(group[0][0]))
        width = -(-len(group) // count)
        batches += [
            Batch(group[first : first + width], width) for first in range(0, len(group), width)
        ]
    return sorted(batches, key=lambda batch: -batch.cost())
