"""The arrays of a traced function while it is translated, and the loops that fill them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import Int

from mtevo_jax.export.program import Element, Expression, Program, Variable, call, plus

Shape = tuple[int, ...]
Index = Sequence[Expression]


@dataclass(frozen=True, eq=False)
class Known:
    """An array that is the same in every step. It is written out only if a statement reads it."""

    array: Any
    name: str | None = None

    @property
    def shape(self) -> Shape:
        return np.shape(self.array)


@dataclass(frozen=True)
class View:
    """Evenly spaced elements of a variable."""

    variable: Variable
    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def whole(cls, variable: Variable, shape: Shape) -> Self:
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(variable, shape, strides)

    @classmethod
    def of(cls, variable: Variable, places: Int[np.ndarray, "..."]) -> Self | None:
        """The elements at those places, or None if they are not evenly spaced."""
        if places.size == 0:
            return cls.whole(variable, places.shape)
        first = int(places.flat[0])
        strides = tuple(
            int(places.take(1, axis).flat[0]) - first if length > 1 else 0
            for axis, length in enumerate(places.shape)
        )
        view = cls(variable, places.shape, strides, first)
        return view if np.array_equal(view.places(), places) else None

    def places(self) -> Int[np.ndarray, "..."]:
        steps = zip(np.indices(self.shape, sparse=True), self.strides, strict=True)
        return np.asarray(self.offset + sum(index * stride for index, stride in steps))

    def at(self, index: Index) -> Element:
        place: Expression = self.offset
        for counter, stride in zip(index, self.strides, strict=True):
            if stride != 0 and counter != 0:
                place = plus(place, counter if stride == 1 else call("*", counter, stride))
        return self.variable[place]


@dataclass(frozen=True)
class Lookup:
    """The elements of a variable whose places a table lists."""

    variable: Variable
    table: Variable

    @property
    def shape(self) -> Shape:
        return (self.table.size,)

    def at(self, index: Index) -> Element:
        return self.variable[self.table[index[0]]]


@dataclass(frozen=True)
class Formula:
    """An array whose elements are worked out where they are used."""

    shape: Shape
    at: Callable[[Index], Expression]


Value = Known | View | Formula


@contextmanager
def loops(program: Program, shape: Shape, depth: int = 0) -> Iterator[list[Expression]]:
    """A loop over each axis, inside `depth` others. Gives their counters."""
    counters = ["ijk"[n] if n < 3 else f"i{n}" for n in range(depth, depth + len(shape))]
    with ExitStack() as stack:
        yield [stack.enter_context(loop) for loop in map(program.loop, counters, shape)]


def fill(program: Program, target: View | Lookup, source: View | Lookup | Formula) -> None:
    if math.prod(target.shape):
        with loops(program, target.shape) as index:
            program.assign(target.at(index), source.at(index))
