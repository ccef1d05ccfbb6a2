"""A controller as loops over flat arrays, which reads the same in C and in Python."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
from jaxtyping import Shaped

from mtevo_jax.networks.ports import Ports

# What the written code has other uses for. With a prefix, `t` could make C's `float_t`.
RESERVED = {"robot", "state", "reset", "step", "senses", "actions", "header_only", "t"}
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
        """Gives the counter. A single turn needs no loop."""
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
