"""What writing a program in C and in Python have in common."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from mtevo_jax.core.formatting import shortest
from mtevo_jax.export.program import (
    Assignment,
    Call,
    Element,
    Expression,
    Loop,
    Remark,
    Statement,
    Variable,
)

INDENT = "    "
WIDTH = 96
# How tightly an operator binds. Any other operator is bracketed wherever it is an operand.
RANKS = {"+": 2, "-": 2, "*": 3, "/": 3, "divide": 3}
LOOSEST, TIGHTEST = 1, 4
WRAPPING = {"plus": "+", "minus": "-", "times": "*"}  # of 32-bit integers, which may overflow
SHARED_HELPERS = ("maximum", "minimum", "quotient", "remainder")  # with JAX's meaning at the edges
SHARED_OPERATORS = ("+", "-", "*", "<", "<=", ">", ">=", "==", "!=")


class Language:
    """Writes statements, and notes the variables and helpers that they use."""

    operators: ClassVar[dict[str, str]]  # templates whose operands may need brackets
    functions: ClassVar[dict[str, str]]  # templates that bracket their own
    comment: ClassVar[str]
    line_end: ClassVar[str]
    loop_start: ClassVar[str]
    loop_end: ClassVar[tuple[str, ...]]
    helpers: ClassVar[dict[str, str]]  # by name, the functions that its templates call
    infinity: ClassVar[str]
    nan: ClassVar[str]

    def __init__(self) -> None:
        self.read: set[Variable] = set()
        self.called: set[str] = set()

    def name(self, variable: Variable) -> str:
        raise NotImplementedError

    def real(self, number: float) -> str:
        """A finite float32."""
        raise NotImplementedError

    def lines(self, statements: Sequence[Statement], depth: int) -> Iterator[str]:
        indent = INDENT * depth
        for statement in statements:
            match statement:
                case Remark(text):
                    if statement is not statements[0]:
                        yield ""
                    yield from self.remark(text, indent)
                case Assignment(target, value, operator):
                    place = f"{self.name(target.variable)}[{self.text(target.index)}]"
                    yield f"{indent}{place} {operator} {self.text(value)}{self.line_end}"
                case Loop(counter, start, stop, body):
                    bounds = self._operands("<", (start, stop))
                    yield indent + self.loop_start.format(counter, *bounds)
                    yield from self.lines(body, depth + 1)
                    yield from (indent + line for line in self.loop_end)

    def used_helpers(self) -> list[str]:
        used = " ".join(self.functions[name] for name in self.called)
        used += " ".join(text for name, text in self.helpers.items() if f"{name}(" in used)
        return [f"\n{text.rstrip()}" for name, text in self.helpers.items() if f"{name}(" in used]

    def element(self, variable: Variable, index: str) -> str:
        self.read.add(variable)
        return f"{self.name(variable)}[{index}]"

    def remark(self, text: str, indent: str = "") -> list[str]:
        """Wrap a comment. The text must not be a user's, which could end the comment."""
        margin = f"{indent}{self.comment} "
        return textwrap.wrap(text, WIDTH, initial_indent=margin, subsequent_indent=margin)

    def plain(self, expression: Expression) -> Expression:
        """Drop any outer call that this language does not need."""
        return expression

    def text(self, expression: Expression) -> str:
        match expression := self.plain(expression):
            case Element(variable, index):
                return self.element(variable, self.text(index))
            case Call(name, operands) if name in self.functions:
                self.called.add(name)
                return self.functions[name].format(*map(self.text, operands))
            case Call(name, operands):
                template = f"{{}} {name} {{}}" if name in SHARED_OPERATORS else self.operators[name]
                return template.format(*self._operands(name, operands))
            case float():
                return self.number(expression)
        return str(expression)

    def number(self, number: float) -> str:
        if math.isnan(number):
            return self.nan
        if math.isinf(number):
            return self.infinity if number > 0 else f"-{self.infinity}"
        return self.real(number)

    def table(self, constant: Variable) -> Iterator[str]:
        """The lines of a constant's numbers. Each row of a matrix begins a new one."""
        assert constant.values is not None
        values = np.atleast_1d(constant.values)
        for row in values.reshape(-1, values.shape[-1]) if values.size else np.zeros((1, 1), int):
            numbers = [f"{self.entry(number)}," for number in row.tolist()]
            across = WIDTH // (max(map(len, numbers)) + 1)
            for first in range(0, len(numbers), across):
                yield INDENT + " ".join(numbers[first : first + across])

    def entry(self, number: int | float) -> str:
        return self.text(number)

    def _operands(self, operator: str, operands: Sequence[Expression]) -> Iterator[str]:
        for place, operand in enumerate(operands):
            rank, outer = self._rank(self.plain(operand)), RANKS.get(operator, LOOSEST)
            # Floats are not associative, so `a + (b + c)` keeps its brackets.
            is_clear = rank > outer or (rank == outer != LOOSEST and place == 0)
            yield self.text(operand) if is_clear else f"({self.text(operand)})"

    def _rank(self, expression: Expression) -> int:
        if isinstance(expression, Call) and expression.name not in self.functions:
            return RANKS.get(expression.name, LOOSEST)
        return TIGHTEST


def decimal(number: float) -> str:
    """The fewest digits that read back as the same float32."""
    return repr(shortest(np.float32(number)))
