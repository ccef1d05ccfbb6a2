"""A controller as loops over flat arrays, which reads the same in C and in Python."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Int, Shaped

from mtevo_jax.networks.ports import Ports

# What the written code has other uses for. With a prefix, `t` could make C's `float_t`.
RESERVED = {"robot", "state", "reset", "step", "senses", "actions", "header_only", "t"}
RESERVED |= {"all_float", "all_int32_t", "maximum", "minimum", "quotient", "remainder", "whole"}

Shape = tuple[int, ...]
Index = Sequence["Expression"]
Role = Literal["argument", "constant", "memory", "scratch"]  # memory lasts from step to step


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

    def view(self, shape: Shape) -> "View":
        """All its elements, in that shape."""
        return View(self, shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


class Element(NamedTuple):
    variable: Variable
    place: "Expression"


class Call:
    """An operator or a function, by its key in each language's table."""

    def __init__(self, name: str, *operands: "Expression") -> None:
        self.name, self.operands = name, operands


Expression = Element | Call | str | int | float  # a string is a loop's counter


def plus(index: Expression, offset: Expression) -> Expression:
    """The sum of two indices, with no term of 0."""
    return offset if index == 0 else index if offset == 0 else Call("+", index, offset)


class Assignment(NamedTuple):
    target: Element
    value: Expression
    operator: str = "="


class Loop(NamedTuple):
    counter: str
    start: Expression
    stop: Expression
    body: list["Statement"]


Statement = Assignment | Loop | str  # a string is a comment


class Program:
    """What a reset and a step do. Statements are added to the step, or to its open loop."""

    def __init__(self, ports: Ports, summary: str) -> None:
        self.ports, self.summary = ports, summary
        self.senses = Variable("senses", "argument", ports.inputs)
        self.actions = Variable("actions", "argument", ports.outputs)
        self.reset: list[Statement] = []
        self.step: list[Statement] = []
        self._open = self.step
        self._variables: dict[str, Variable] = {}

    def variables(self, role: Role) -> list[Variable]:
        return [variable for variable in self._variables.values() if variable.role == role]

    def constant(self, name: str, values: Shaped[np.ndarray, "..."]) -> Variable:
        is_real = values.dtype.kind == "f"
        values = values.astype(np.float32 if is_real else np.int32)
        return self._declare(name, "constant", values.size, is_real, values)

    def scratch(self, name: str, size: int, is_real: bool = True) -> Variable:
        return self._declare(name, "scratch", size, is_real)

    def memory(self, name: str, start: Shaped[np.ndarray, "..."]) -> Variable:
        """An array that a reset gives those values."""
        memory = self._declare(name, "memory", start.size, start.dtype.kind == "f")
        first = self.constant(f"{name}_at_rest", start)["i"] if start.any() else 0
        self.reset.append(Loop("i", 0, start.size, [Assignment(memory["i"], first)]))
        return memory

    def assign(self, target: Expression, value: Expression, operator: str = "=") -> None:
        assert isinstance(target, Element)
        self._open.append(Assignment(target, value, operator))

    def remark(self, text: str) -> None:
        self._open.append(text)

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

    @contextmanager
    def loops(self, shape: Sequence[int], depth: int = 0) -> Iterator[list[Expression]]:
        """A loop over each axis, inside `depth` others. Gives their counters."""
        counters = ["ijk"[n] if n < 3 else f"i{n}" for n in range(depth, depth + len(shape))]
        with ExitStack() as stack:
            yield [stack.enter_context(loop) for loop in map(self.loop, counters, shape)]

    def _declare(self, name: str, role: Role, *details: Any) -> Variable:
        """Add a variable, with a number after its name if that is taken."""
        stem = identifier(name, "array")
        names = (stem if number == 1 else f"{stem}_{number}" for number in itertools.count(1))
        free = next(name for name in names if name not in RESERVED and name not in self._variables)
        return self._variables.setdefault(free, Variable(free, role, *details))


def identifier(text: str, fallback: str) -> str:
    """A name in lower-case ASCII that begins with a letter. Other letters are spelt by number."""
    spelt = "".join(f"u{ord(c):x}" if c.isalnum() and not c.isascii() else c for c in text)
    words = re.findall("[a-z0-9]+", spelt.lower())
    return "_".join(words if words and words[0][0].isalpha() else [fallback, *words])


class View(NamedTuple):
    """Evenly spaced elements of a variable."""

    variable: Variable
    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def of(cls, variable: Variable, places: Int[np.ndarray, "..."]) -> "View | None":
        """The elements at those places, or None if they are not evenly spaced."""
        if places.size == 0:
            return variable.view(places.shape)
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
                place = plus(place, counter if stride == 1 else Call("*", counter, stride))
        return self.variable[place]
