"""Group runs of one structure into batches that share a compiled program."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from mtevo_jax.results.run import START, Position, RunName
from mtevo_jax.study.devices import Device
from mtevo_jax.study.settings import Condition

Run = tuple[Condition, int]  # and its replicate


@dataclass(frozen=True)
class Batch:
    """`width` may be above the number of runs, so that a group's batches all have one shape."""

    runs: Sequence[Run]
    width: int

    @property
    def names(self) -> list[RunName]:
        return [(condition.name, replicate) for condition, replicate in self.runs]

    @property
    def structure(self) -> Hashable:
        return programs_of(self.runs[0][0])

    @property
    def programs(self) -> set[Hashable]:
        return {(program, self.width) for program in programs_of(self.runs[0][0])}

    @property
    def bytes(self) -> int:
        return self.width * max(condition.bytes_per_run() for condition, _ in self.runs)

    def cost(self, since: Position = START) -> float:
        lanes = max(self.width, self.runs[0][0].runs_in_a_vector())
        return lanes * max(condition.cost(since) for condition, _ in self.runs)


def programs_of(condition: Condition) -> tuple[Hashable, ...]:
    return tuple(condition.structure(stage) for stage in condition.stages)


def make_batches(runs: Sequence[Run], device: Device, workers: int = 1) -> list[Batch]:
    """Longest first, so that no worker is left with a long one at the end.

    A structure's batches stay together, so that a worker needs few programs at a time.
    """
    groups: dict[Hashable, list[Run]] = {}
    for condition, replicate in sorted(runs, key=lambda run: -run[0].cost()):
        lengths = tuple(stage.generations for stage in condition.stages)
        alone = condition.name if condition.is_opaque else None
        groups.setdefault((programs_of(condition), lengths, alone), []).append(
            (condition, replicate)
        )

    by_structure: dict[Hashable, list[Batch]] = {}
    for group in groups.values():
        size = min(device.batch_size(condition) for condition, _ in group)
        # With few runs, narrower batches give every worker some.
        narrowest = group[0][0].runs_in_a_vector() if device.platform == "cpu" else 1
        batches = split(group, min(size, max(-(-len(runs) // workers), narrowest)))
        by_structure.setdefault(batches[0].structure, []).extend(batches)
    ordered = sorted(by_structure.values(), key=lambda batches: -batches[0].cost())
    # The workers start on different programs, and later find each other's in the cache.
    leaders = [batches.pop(0) for batches in ordered[:workers]]
    return leaders + [batch for batches in ordered for batch in batches]


def split(runs: Sequence[Run], widest: int) -> list[Batch]:
    """Into as few batches as can be, all of one width."""
    count = -(-len(runs) // widest)
    width = -(-len(runs) // count)
    return [Batch(runs[first : first + width], width) for first in range(0, len(runs), width)]
