"""A program as one Python module that needs no package."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from mtevo_jax.export.language import INDENT, SHARED_HELPERS, WRAPPING, Language, decimal
from mtevo_jax.export.program import Program, Role, Variable

NEVER_RAISE = ("tanh", "atan", "erf", "erfc")
MAY_RAISE = ("exp", "expm1", "sqrt", "sin", "cos", "tan")
# Python's numbers neither overflow nor wrap as 32 bits do, and it raises where they give an
# infinity or NaN. Each of these is written only if it is used.
HELPERS = {
    "quietly": """
def quietly(function, *values):
    try:
        return function(*values)
    except (OverflowError, ValueError) as error:
        return math.inf if isinstance(error, OverflowError) else math.nan
""",
    "power": """
def power(x, y):
    size = math.inf if x == 0 and y < 0 else quietly(math.pow, x, y)
    return math.copysign(size, x) if y % 2 == 1 else size
""",
} | {
    head.partition("(")[0]: f"\ndef {head}:\n{INDENT}return {result}"
    for head, result in {
        "single(x)": 'array("f", [x])[0]',
        "divide(a, b)": "a / b if b else a * math.copysign(math.inf, b)",
        "log(x)": "math.log(x) if x > 0 else -math.inf if x == 0 else math.nan",
        "log1p(x)": "math.log1p(x) if x > -1 else -math.inf if x == -1 else math.nan",
        "maximum(a, b)": "a if a >= b or a != a else b",
        "minimum(a, b)": "a if a <= b or a != a else b",
        "floor(x)": "x // 1 if math.isfinite(x) else x",
        "whole(x)": "int(min(max(x, -(2**31)), 2**31 - 1)) if x == x else 0",
        "wrap(n)": "(n + 2**31) % 2**32 - 2**31",
        "quotient(a, b)": "wrap(int(a / b)) if b else -1",
        "remainder(a, b)": "int(math.fmod(a, b)) if b else a",
    }.items()
}


class Python(Language):
    operators: ClassVar[dict[str, str]] = {
        "/": "{} / {}",
        "and": "{} and {}",
        "or": "{} or {}",
        "if": "{1} if {0} else {2}",
    }
    functions: ClassVar[dict[str, str]] = {
        **{name: f"math.{name}({{}})" for name in NEVER_RAISE},
        **{name: f"quietly(math.{name}, {{}})" for name in MAY_RAISE},
        **{name: f"{name}({{}})" for name in ("single", "log", "log1p", "floor", "whole")},
        **{name: f"{name}({{}}, {{}})" for name in ("divide", *SHARED_HELPERS)},
        **{name: f"wrap(({{}}) {sign} ({{}}))" for name, sign in WRAPPING.items()},
        "fmod": "quietly(math.fmod, {}, {})",
        "pow": "power({}, {})",
        "atan2": "math.atan2({}, {})",
        "fabs": "abs({})",
        "ceil": "(-floor(-({})))",
        "rint": "round({}, 0)",
        "round": "math.copysign(floor(abs({0}) + 0.5), {0})",
        "real": "float({})",
    }
    helpers = HELPERS
    comment = "#"
    line_end = ""
    loop_start = "for {0} in range({1}, {2}):"
    loop_end = ()
    infinity = "math.inf"
    nan = "math.nan"

    def name(self, variable: Variable) -> str:
        if variable.role is Role.CONSTANT:
            return variable.name.upper()
        return f"self.{variable.name}" if variable.role is Role.MEMORY else variable.name

    def real(self, number: float) -> str:
        """Write every digit, since Python would not round a shorter decimal to a float32."""
        return repr(float(np.float32(number)))

    def entry(self, number: int | float) -> str:
        """An array rounds its entries, so they need no more digits than in C."""
        is_finite_real = isinstance(number, float) and np.isfinite(number)
        return decimal(number) if is_finite_real else self.text(number)


def python_source(program: Program) -> str:
    python, inner = Python(), 2 * INDENT
    reset, step = list(python.lines(program.reset, 2)), list(python.lines(program.step, 2))

    def zeros(variable: Variable) -> str:
        return f"{inner}{python.name(variable)} = array({_code(variable)}, [0] * {variable.size})"

    def of_role(role: Role) -> list[Variable]:
        return [variable for variable in program.variables if variable.role is role]

    constants = [table for table in of_role(Role.CONSTANT) if table in python.read]
    lines = [
        *python.remark(program.summary),
        "#",
        *python.remark(
            "Make a Robot, call its step once in each of the robot's steps, and call its reset "
            "before another episode. Arrays of the type 'f' round as 32-bit floats do."
        ),
        "",
        "import math",
        "from array import array",
        *_ports(program),
        *(line for constant in constants for line in _constant(python, constant)),
        *python.used_helpers(),
        "",
        "",
        "class Robot:",
        f"{INDENT}def __init__(self):",
        f"{inner}self.reset()",
        "",
        f"{INDENT}def reset(self):",
        f'{inner}"""Forget all earlier steps."""',
        *map(zeros, of_role(Role.MEMORY)),
        *reset,
        "",
        f"{INDENT}def step(self, senses):",
        f'{inner}"""Take a number for each of SENSES, and give one for each of ACTIONS."""',
        f'{inner}senses = array("f", list(senses))',
        f"{inner}if len(senses) != len(SENSES):",
        f'{inner}{INDENT}raise ValueError("step takes a number for each of SENSES")',
        *map(zeros, [program.actions, *of_role(Role.SCRATCH)]),
        "",
        *step,
        f"{inner}return list(actions)",
    ]
    return "\n".join(lines) + "\n"


def _ports(program: Program) -> Iterator[str]:
    for role, ports in (("SENSES", program.ports.senses), ("ACTIONS", program.ports.actions)):
        yield ""
        yield f"{role} = ("
        yield from (f"{INDENT}{port.name!r},  # {port.span}" for port in ports)
        yield ")"


def _constant(python: Python, constant: Variable) -> Iterator[str]:
    yield ""
    yield f"{python.name(constant)} = array({_code(constant)}, ["
    yield from python.table(constant)
    yield "])"


def _code(variable: Variable) -> str:
    return '"f"' if variable.is_real else '"l"'
