"""A controller as loops over flat arrays, which reads the same in C and in Python."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Self

import numpy as np
from jaxtyping import Int, Shaped

from mtevo_jax.networks.ports import Ports

# What the written code has other uses for. With a prefix, `t` could make C's `float_t`.
RESERVED = {"robot", "state", "reset", "step", "senses", "actions", "header_only", "t"}

Shape = tuple[int, ...]
Index = Sequence["Expression"]


RESERVED |= {"all_float", "all_int32_t", "maximum", "minimum", "quotient", "remainder", "whole"}


class Role(Enum):
    ARGUMENT = auto()
    CONSTANT = auto()
    MEMORY = auto()  # kept from one step to the next
    SCRATCH = auto()


@dataclass(frozen=True, eq=False)
class Variable:
    """A flat array of 32-bit floats if it `is_real`, and else of whole numbers or truth values."""

    name: str
    role: Role
    size: int
    is_real: bool = True
    values: Shaped[np.ndarray, "..."] | None = None  # a constant's, in the shape that they had

    def __getitem__(self, index: "Expression") -> "Element":
        return Element(self, index)


@dataclass(frozen=True)
class Element:
    variable: Variable
    index: "Expression"


@dataclass(frozen=True)
class Call:
    """An operator or a function, by its key in each language's table."""

    name: str
    operands: tuple["Expression", ...]


Expression = Element | Call | str | int | float  # a string is a loop's counter


def call(name: str, *operands: Expression) -> Call:
    return Call(name, operands)


def plus(index: Expression, offset: Expression) -> Expression:
    """The sum of two indices, with no term of 0."""
    if index == 0 or offset == 0:
        return offset if index == 0 else index
    return call("+", index, offset)


@dataclass(frozen=True)
class Assignment:
    target: Element
    value: Expression
    operator: str = "="


@dataclass(frozen=True)
class Loop:
    counter: str
    start: Expression
    stop: Expression
    body: list["Statement"]


@dataclass(frozen=True)
class Remark:
    text: str


Statement = Assignment | Loop | Remark


@dataclass
class Program:
    """What a reset and a step do. Statements are added to the step, or to its open loop."""

    ports: Ports
    summary: str
    variables: list[Variable] = field(default_factory=list)
    reset: list[Statement] = field(default_factory=list)
    step: list[Statement] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.senses = Variable("senses", Role.ARGUMENT, self.ports.inputs)
        self.actions = Variable("actions", Role.ARGUMENT, self.ports.outputs)
        self._open = self.step
        self._taken = set(RESERVED)

    def constant(self, name: str, values: Shaped[np.ndarray, "..."]) -> Variable:
        is_real = values.dtype.kind == "f"
        values = values.astype(np.float32 if is_real else np.int32)
        return self._declare(name, Role.CONSTANT, values.size, is_real, values)

    def scratch(self, name: str, size: int, is_real: bool = True) -> Variable:
        return self._declare(name, Role.SCRATCH, size, is_real)

    def memory(self, name: str, start: Shaped[np.ndarray, "..."]) -> Variable:
        """An array that a reset gives those values."""
        memory = self._declare(name, Role.MEMORY, start.size, start.dtype.kind == "f")
        first = self.constant(f"{name}_at_rest", start)["i"] if start.any() else 0
        self.reset.append(Loop("i", 0, start.size, [Assignment(memory["i"], first)]))
        return memory

    def assign(self, target: Element, value: Expression, operator: str = "=") -> None:
        self._open.append(Assignment(target, value, operator))

    def remark(self, text: str) -> None:
        self._open.append(Remark(text))

    @contextmanager
    def loop(self, counter: str, stop: Expression, start: Expression = 0) -> Iterator[Expression]:
        """Gives the counter. A single iteration needs no loop."""
        if (start, stop) == (0, 1):
            yield 0
            return
        outer, loop = self._open, Loop(counter, start, stop, [])
        outer.append(loop)
        self._open = loop.body
        yield counter
        self._open = outer

    def _declare(
        self, name: str, role: Role, size: int, is_real: bool, values: np.ndarray | None = None
    ) -> Variable:
        stem = unique = identifier(name, "array")
        number = 1
        while unique in self._taken:
            number += 1
            unique = f"{stem}_{number}"
        self._taken.add(unique)
        self.variables.append(Variable(unique, role, size, is_real, values))
        return self.variables[-1]


def identifier(text: str, fallback: str) -> str:
    """A name in lower-case ASCII that begins with a letter. Other letters are spelt by number."""
    spelt = "".join(f"u{ord(c):x}" if c.isalnum() and not c.isascii() else c for c in text)
    words = re.findall("[a-z0-9]+", spelt.lower())
    return "_".join(words if words and words[0][0].isalpha() else [fallback, *words])


# The arrays of a traced function while it is translated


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
