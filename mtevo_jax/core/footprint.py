"""What a part of a condition takes to compile and to run."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Footprint:
    """Estimates that order the runs, size their batches and forecast their time.

    A world's or an evolver's is that of one generation of one run. A network's is that of one
    update of one network.
    """

    # Parts with equal structures differ only in traced data, and so share a compiled program.
    structure: Hashable = ()
    seconds: float = 0  # on one core
    card_seconds: float = 0  # on a card, for the smallest batch
    card_seconds_per_run: float = 0  # that each run adds to that
    bytes: int = 0
    compiling_seconds: float = 0
    concluding_seconds: float = 0  # to set a run up, and to score and store its champion

    @classmethod
    def in_turns(cls, parts: Sequence["Footprint"], factor: float) -> "Footprint":
        """Of parts that take equal turns, and then take that many times as long."""
        total, share = sum(parts[1:], parts[0]), factor / len(parts)
        return cls(
            total.structure,
            share * total.seconds,
            share * total.card_seconds,
            share * total.card_seconds_per_run,
            max(part.bytes for part in parts),
            total.compiling_seconds,
            max(part.concluding_seconds for part in parts),
        )

    def __add__(self, other: "Footprint") -> "Footprint":
        return Footprint(
            (self.structure, other.structure),
            self.seconds + other.seconds,
            self.card_seconds + other.card_seconds,
            self.card_seconds_per_run + other.card_seconds_per_run,
            self.bytes + other.bytes,
            self.compiling_seconds + other.compiling_seconds,
            self.concluding_seconds + other.concluding_seconds,
        )
