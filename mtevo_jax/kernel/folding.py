"""Code that works out constants as it is written, and drops products with zero.

A simulator's step is general, but one model uses little of it: a planar body's third dimension is
all zeros, and so is most of a Jacobian. LLVM must keep `0 * x`, since x might be NaN.
"""

import operator
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from mtevo_jax.kernel.code import I32, Code, Value

# By the last word of each instruction. LLVM works out the others, but too late to drop any zeros.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f + name: getattr(operator, name) for name in ("add", "sub", "mul") for f in ("", "f")},
    **{kind + n: getattr(operator, n) for n in ("lt", "le", "gt", "ge") for kind in "osu"},
    **{"eq": operator.eq, "oeq": operator.eq, "ne": operator.ne, "une": operator.ne},
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor},
    **{"smax": np.maximum, "umax": np.maximum, "smin": np.minimum, "umin": np.minimum},
    **{"fdiv": np.divide, "fneg": np.negative, "fabs": np.abs, "sqrt": np.sqrt, "floor": np.floor},
    **{"srem": np.fmod, "urem": np.fmod, "sdiv": lambda a, b: (a - np.fmod(a, b)) // b},
    "uno": lambda a, b: np.isnan(a) | np.isnan(b),
    "fma": lambda a, b, c: (np.float64(a) * b + c).astype(a.dtype),
}


class FoldingCode(Code):
    """Its floats follow the algebra of real numbers, in the same way on every processor."""

    max_unrolled, is_folding = 2**62, True

    def __init__(self, lanes: int) -> None:
        super().__init__(lanes, in_registers=self.max_unrolled, outlines=True)
        self._factors: dict[str, tuple[Value, Value]] = {}  # of each product

    def constant(self, number: Any, dtype: np.dtype = I32) -> Value:
        value = super().constant(number, dtype)
        if value is not number:
            value.number = np.asarray(number).astype(dtype)[()]
        return value

    def simplify(self, instruction: str, *operands: Value) -> Value | None:
        name, numbers = instruction.rpartition(" ")[2], [value.number for value in operands]
        if name in FUNCTIONS and not any(number is None for number in numbers):
            result = FUNCTIONS[name](*numbers)
            return self.constant(result, result.dtype)
        if name in ("fadd", "fmul", "fma") and numbers[0] is not None:
            operands = operands[1], operands[0], *operands[2:]
        match name, operands:
            case "select", (condition, yes, no) if numbers[0] is not None or yes.text == no.text:
                return (yes if condition.number else no).view(yes.dtype)  # a constant as a scalar
            case "fmul", (a, b) if b.number in (0, 1, -1):
                return b if b.number == 0 else a if b.number == 1 else -a
            case "fma", (a, b, c) if b.number in (0, 1, -1) or c.number == 0:
                return a * b + c
            case "fadd" | "fsub", (a, b) if b.number == 0:
                return a
            case "fdiv", (a, b) if a.number == 0 or b.number == 1:
                return a
            case "fmul", (a, b):
                product = self.emit(f"fmul {a}, {b.text}", a.dtype, a.varying)
                self._factors[product.text] = a, b
                return product
            case "fadd" | "fsub", (a, b) if b.text in self._factors:
                left, right = self._factors[b.text]
                return (left if name == "fadd" else -left).fma(right, a)
            case "fadd" | "fsub", (a, b) if a.text in self._factors:
                left, right = self._factors[a.text]
                return left.fma(right, b if name == "fadd" else -b)
        return None

    def inline_or_call(self, name: str, function: Callable[..., Value], *values: Value) -> Value:
        if name == "power" and values[1].number in (1, 2):
            return values[0] if values[1].number == 1 else values[0] * values[0]
        return super().inline_or_call(name, function, *values)

    def _body(self) -> str:
        """Reorder each run of instructions that lies between two branches or stores."""
        runs = groupby(super()._body().split("\n"), lambda line: line.startswith("%"))
        return "\n".join("\n".join(_ordered([*run]) if is_pure else run) for is_pure, run in runs)


def _ordered(lines: list[str]) -> Iterator[str]:
    """Yield each instruction as soon as it has its operands, while those are in registers.

    The sums over a matrix's rows then advance together, and no longer wait for one another.
    """
    users: dict[str, list[str]] = {}
    waiting: dict[str, int] = {}  # the operands that each line lacks
    for line in lines:
        name, *operands = re.findall(r"%\w+", line)
        known = users.keys() & operands
        waiting[line] = len(known)
        for operand in known:
            users[operand].append(line)
        users[name] = []
    ready = [line for line in reversed(lines) if not waiting[line]]
    while ready:
        line = ready.pop()
        yield line
        for user in reversed(users[line.partition(" ")[0]]):
            waiting[user] -= 1
            if not waiting[user]:
                ready.append(user)
