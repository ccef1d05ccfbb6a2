"""Group runs of one structure into batches that share a compiled program."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mtevo_jax.results.run import START, Position, RunName
from mtevo_jax.runner.devices import Device
from mtevo_jax.study.condition import Condition

Run = tuple[Condition, int]  # and its replicate


class Runs(NamedTuple):
    """Some of one condition's runs."""

    condition: Condition
    replicates: Sequence[int]


@dataclass(frozen=True)
class Batch:
    """`width` may be above the number of runs, so that a group's batches all have one shape."""

    runs: Sequence[Run]
    width: int

    @cached_property
    def conditions(self) -> list[Condition]:
        return list({condition.name: condition for condition, _ in self.runs}.values())

    @cached_property
    def parts(self) -> list["Batch"]:
        """Its runs by structure. Only a card's batch may have several, and each is then mapped."""
        structures = {condition.name: condition.programs for condition in self.conditions}
        parts = [
            list(runs)
            for _, runs in itertools.groupby(self.runs, lambda run: structures[run[0].name])
        ]
        return [self] if len(parts) == 1 else [Batch(runs, max(len(runs), 2)) for runs in parts]

    @property
    def names(self) -> list[RunName]:
        return [(condition.name, replicate) for condition, replicate in self.runs]

    @cached_property
    def structure(self) -> tuple[Hashable, ...]:
        return self.runs[0][0].programs

    @property
    def programs(self) -> set[Hashable]:
        return {(program, self.width) for program in self.structure}

    @property
    def bytes(self) -> int:
        return self.width * max(condition.bytes_per_run() for condition in self.conditions)

    def cost(self, since: Position = START) -> float:
        lanes = max(self.width, self.runs[0][0].runs_in_a_vector())
        return lanes * max(condition.cost(since) for condition in self.conditions)


@dataclass(frozen=True)
class Group:
    """Runs that may share a batch, costliest first. A forecast needs no more than this."""

    members: Sequence[tuple[float, Runs]]  # with the cost of one
    structure: tuple[Hashable, ...]
    width: int

    @property
    def first(self) -> Condition:
        return self.members[0][1].condition

    @cached_property
    def size(self) -> int:
        return sum(len(runs.replicates) for _, runs in self.members)

    def batches(self) -> list[Batch]:
        """Runs of equal cost go replicate by replicate, so that a batch needs few scenarios."""
        ordered: list[Run] = []
        for _, equals in itertools.groupby(
            self.members, lambda member: (member[0], member[1].condition.programs)
        ):
            runs = [(condition, n) for _, (condition, numbers) in equals for n in numbers]
            ordered += sorted(runs, key=lambda run: run[1])
        return split(ordered, self.width)


def make_groups(wanted: Sequence[Runs], device: Device, workers: int = 1) -> list[Group]:
    alike: dict[tuple[tuple[Hashable, ...], Hashable], list[tuple[float, Runs]]] = {}
    costed = [(runs.condition.cost(), runs) for runs in wanted if runs.replicates]
    for cost, runs in sorted(costed, key=lambda member: -member[0]):
        lengths = tuple(stage.generations for stage in runs.condition.stages)
        alone = runs.condition.name if runs.condition.is_opaque else None
        pauses = runs.condition.common.validate_every
        alike.setdefault((runs.condition.programs, (lengths, pauses, alone)), []).append(
            (cost, runs)
        )

    # With few runs, narrower batches give every worker some.
    share, groups = -(-sum(len(runs.replicates) for runs in wanted) // workers), []
    for (structure, _), members in alike.items():
        conditions = [runs.condition for _, runs in members]
        size = sum(len(runs.replicates) for _, runs in members)
        narrowest = conditions[0].runs_in_a_vector() if device.platform == "cpu" else 1
        widest = min(*(device.batch_size(one, size) for one in conditions), max(share, narrowest))
        groups.append(Group(members, structure, even_width(size, widest)))
    return _joined(groups, device) if device.platform == "gpu" and workers == 1 else groups


def _joined(groups: list[Group], device: Device) -> list[Group]:
    """Groups that can share a kernel become one, if together they still make a single batch."""
    kin: dict[Hashable, list[Group]] = {}
    for number, group in enumerate(groups):
        kin.setdefault(group.first.shared_kernel() or number, []).append(group)
    joined = []
    for related in kin.values():
        size = sum(group.size for group in related)
        members = [member for group in related for member in group.members]
        fits = (size <= device.batch_size(runs.condition, size) for _, runs in members)
        if len(related) > 1 and all(fits):
            related = [Group(members, sum((group.structure for group in related), ()), size)]
        joined += related
    return joined


def make_batches(wanted: Sequence[Runs], device: Device, workers: int = 1) -> list[Batch]:
    """Longest first, so that no worker is left with a long one at the end.

    A structure's batches stay together, so that a worker needs few programs at a time.
    """
    by_structure: dict[Hashable, list[Batch]] = {}
    for group in make_groups(wanted, device, workers):
        by_structure.setdefault(group.structure, []).extend(group.batches())
    ordered = sorted(by_structure.values(), key=lambda batches: -batches[0].cost())
    # The workers start on different programs, and later find each other's in the cache.
    leaders = [batches.pop(0) for batches in ordered[:workers]]
    return leaders + [batch for batches in ordered for batch in batches]


def even_width(runs: int, widest: int) -> int:
    """The width at which they make as few batches as can be, all about as full."""
    return -(-runs // -(-runs // widest))


def split(runs: Sequence[Run], widest: int) -> list[Batch]:
    width = even_width(len(runs), widest)
    return [Batch(runs[first : first + width], width) for first in range(0, len(runs), width)]
