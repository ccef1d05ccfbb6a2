"""What writing a program in C and in Python have in common."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from mtevo_jax.core.formatting import shortest
from mtevo_jax.export.program import Assignment, Call, Element, Expression, Loop, Variable

INDENT = "    "
WIDTH = 96
# How tightly an operator binds. Any other operator is bracketed wherever it is an operand.
RANKS = {"+": 2, "-": 2, "*": 3, "/": 3, "divide": 3}
LOOSEST, TIGHTEST = 1, 4
WRAPPING = {"plus": "+", "minus": "-", "times": "*"}  # of 32-bit integers, which may overflow
SHARED_HELPERS = ("maximum", "minimum", "quotient", "remainder")  # with JAX's meaning at the edges


class Language:
    """Writes statements, and notes the variables and helpers that they use."""

    operators: ClassVar[dict[str, str]]  # templates of those that are not written by their names
    functions: ClassVar[dict[str, str]]  # templates that bracket their own
    helpers: ClassVar[dict[str, str]]  # by name, the functions that its templates call
    non_finite: ClassVar[dict[str, str]]  # how it spells each such float
    comment: ClassVar[str]
    line_end: ClassVar[str]
    loop: ClassVar[tuple[str, ...]]  # a template of a loop's first line, and any that end it

    def __init__(self) -> None:
        self.read: set[Variable] = set()
        self.called: set[str] = set()

    def name(self, variable: Variable) -> str:
        raise NotImplementedError

    def real(self, number: float, in_table: bool) -> str:
        """A finite float32."""
        raise NotImplementedError

    def lines(self, statements: Sequence[Assignment | Loop | str], depth: int) -> Iterator[str]:
        indent = INDENT * depth
        for number, statement in enumerate(statements):
            match statement:
                case str():
                    yield from ([""] if number else []) + self.remark(statement, indent)
                case Assignment(target, value, operator):
                    place = f"{self.name(target.variable)}[{self.text(target.place)}]"
                    yield f"{indent}{place} {operator} {self.text(value)}{self.line_end}"
                case Loop(counter, start, stop, body):
                    yield indent + self.loop[0].format(counter, *self._operands("<", (start, stop)))
                    yield from self.lines(body, depth + 1)
                    yield from (indent + line for line in self.loop[1:])

    def used_helpers(self) -> list[str]:
        used = " ".join(self.functions[name] for name in self.called)
        used += " ".join(text for name, text in self.helpers.items() if f"{name}(" in used)
        return [text for name, text in self.helpers.items() if f"{name}(" in used]

    def element(self, variable: Variable, index: str) -> str:
        self.read.add(variable)
        return f"{self.name(variable)}[{index}]"

    def remark(self, text: str, indent: str = "") -> list[str]:
        """Wrap a comment. The text must not be a user's, which could end the comment."""
        margin = f"{indent}{self.comment} "
        return textwrap.wrap(text, WIDTH, initial_indent=margin, subsequent_indent=margin)

    def text(self, expression: Expression, in_table: bool = False) -> str:
        expression = self._plain(expression)
        match expression:
            case Element(variable, index):
                return self.element(variable, self.text(index))
            case Call(name=name, operands=operands) if name in self.functions:
                self.called.add(name)
                return self.functions[name].format(*map(self.text, operands))
            case Call(name=name, operands=operands):
                template = self.operators.get(name, f"{{}} {name} {{}}")
                return template.format(*self._operands(name, operands))
            case float():
                return self.non_finite.get(str(expression)) or self.real(expression, in_table)
        return str(expression)

    def table(self, constant: Variable) -> Iterator[str]:
        """The lines of a constant's numbers. Each row of a matrix begins a new one."""
        assert constant.values is not None
        values = np.atleast_1d(constant.values)
        for row in values.reshape(-1, values.shape[-1]) if values.size else np.zeros((1, 1), int):
            numbers = [f"{self.text(number, in_table=True)}," for number in row.tolist()]
            across = WIDTH // (max(map(len, numbers)) + 1)
            for first in range(0, len(numbers), across):
                yield INDENT + " ".join(numbers[first : first + across])

    def _plain(self, expression: Expression) -> Expression:
        """Drop a rounding to 32 bits, in a language whose floats have no more."""
        has_doubles = "single" in self.functions
        while not has_doubles and isinstance(expression, Call) and expression.name == "single":
            expression = expression.operands[0]
        return expression

    def _operands(self, operator: str, operands: Sequence[Expression]) -> Iterator[str]:
        for place, operand in enumerate(operands):
            rank, outer = self._rank(self._plain(operand)), RANKS.get(operator, LOOSEST)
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


def source_of(paragraphs: Sequence[Sequence[str]]) -> str:
    """Join groups of lines, with a blank line between groups."""
    return "\n\n".join(map("\n".join, paragraphs)) + "\n"
