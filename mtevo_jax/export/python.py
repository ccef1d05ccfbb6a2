"""A program as one Python module that needs no package."""

from typing import ClassVar

import numpy as np

from mtevo_jax.export.language import INDENT, SHARED_HELPERS, WRAPPING, Language, decimal, source_of
from mtevo_jax.export.program import Program, Variable
from mtevo_jax.networks.ports import Port

NEVER_RAISE = ("tanh", "atan", "erf", "erfc")
MAY_RAISE = ("exp", "expm1", "sqrt", "sin", "cos", "tan")
# Python's numbers neither overflow nor wrap as 32 bits do, and it raises where they give an
# infinity or NaN. Each of these is written only if it is used.
QUIETLY = """def quietly(function, *values):
    try:
        return function(*values)
    except (OverflowError, ValueError) as error:
        return math.inf if isinstance(error, OverflowError) else math.nan"""
POWER = """def power(x, y):
    size = math.inf if x == 0 and y < 0 else quietly(math.pow, x, y)
    return math.copysign(size, x) if y % 2 == 1 else size"""
HELPERS = {"quietly": QUIETLY, "power": POWER} | {
    head.partition("(")[0]: f"def {head}:\n{INDENT}return {result}"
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
RESET_HEAD = '''    def reset(self):
        """Forget all earlier steps."""'''
STEP_HEAD = '''    def step(self, senses):
        """Take a number for each of SENSES, and give one for each of ACTIONS."""
        senses = array("f", list(senses))
        if len(senses) != len(SENSES):
            raise ValueError("step takes a number for each of SENSES")'''


class Python(Language):
    operators: ClassVar[dict[str, str]] = {"if": "{1} if {0} else {2}"}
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
    non_finite: ClassVar = {"nan": "math.nan", "inf": "math.inf", "-inf": "-math.inf"}
    comment, line_end = "#", ""
    loop = ("for {0} in range({1}, {2}):",)

    def name(self, variable: Variable) -> str:
        names = {"constant": variable.name.upper(), "memory": f"self.{variable.name}"}
        return names.get(variable.role, variable.name)

    def real(self, number: float, in_table: bool) -> str:
        """An array rounds its entries to float32. Anywhere else a number needs all its digits."""
        return decimal(number) if in_table else repr(float(np.float32(number)))


def python_source(program: Program) -> str:
    python, inner = Python(), 2 * INDENT
    reset, step = list(python.lines(program.reset, 2)), list(python.lines(program.step, 2))

    def array_start(variable: Variable) -> str:
        return f'''{python.name(variable)} = array("{"f" if variable.is_real else "l"}", ['''

    def zeros(variables: list[Variable]) -> list[str]:
        return [f"{inner}{array_start(variable)}0] * {variable.size})" for variable in variables]

    def listing(role: str, ports: tuple[Port, ...]) -> list[str]:
        return [f"{role} = (", *(f"{INDENT}{port.name!r},  # {port.span}" for port in ports), ")"]

    usage = python.remark(
        "Make a Robot, call its step once in each of the robot's steps, and call its reset "
        "before another episode. Arrays of the type 'f' round as 32-bit floats do."
    )
    tables = [table for table in program.variables("constant") if table in python.read]
    paragraphs = [
        [*python.remark(program.summary), "#", *usage],
        ["import math", "from array import array"],
        listing("SENSES", program.ports.senses),
        listing("ACTIONS", program.ports.actions),
        *([array_start(table), *python.table(table), "])"] for table in tables),
        *(["", text] for text in python.used_helpers()),
        ["", "class Robot:", f"{INDENT}def __init__(self):", f"{inner}self.reset()"],
        [RESET_HEAD, *zeros(program.variables("memory")), *reset],
        [STEP_HEAD, *zeros([program.actions, *program.variables("scratch")])],
        [*step, f"{inner}return list(actions)"],
    ]
    return source_of(paragraphs)
