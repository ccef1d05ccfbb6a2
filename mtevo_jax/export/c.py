"""A program as one file of C99."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from mtevo_jax.export.language import INDENT, Language, decimal, range_of
from mtevo_jax.export.program import Program, Role, Variable, identifier

OF_ONE_FLOAT = "tanh exp expm1 log log1p sqrt sin cos tan atan erf erfc floor ceil round rint fabs"


class C(Language):
    operators: ClassVar[dict[str, str]] = {
        "/": "{} / {}",
        "divide": "{} / {}",
        "quotient": "{} / {}",
        "remainder": "{} % {}",
        "and": "{} && {}",
        "or": "{} || {}",
        "if": "{} ? {} : {}",
    }
    functions: ClassVar[dict[str, str]] = {
        **{name: f"{name}f({{}})" for name in OF_ONE_FLOAT.split()},
        **{name: f"{name}f({{}}, {{}})" for name in ("pow", "atan2", "fmod", "fmin", "fmax")},
        "real": "(float)({})",
        "whole": "(int32_t)({})",
    }
    comment = "//"
    line_end = ";"
    loop_start = "for (int32_t {0} = {1}; {0} < {2}; {0}++) {{"
    loop_end = ("}",)
    infinity = "INFINITY"
    nan = "NAN"

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self.prefix = prefix

    def name(self, variable: Variable) -> str:
        if variable.role is Role.CONSTANT:
            return f"{self.prefix}_{variable.name}"
        return f"state->{variable.name}" if variable.role is Role.MEMORY else variable.name

    def real(self, number: float) -> str:
        return f"{decimal(number)}f"


def c_source(program: Program, stem: str) -> str:
    """Every name that other files can see begins with `stem`, made an identifier."""
    prefix = identifier(stem, "robot")
    c, macro = C(prefix), prefix.upper()
    reset, step = list(c.lines(program.reset, 1)), list(c.lines(program.step, 1))
    memory = [one for one in program.variables if one.role is Role.MEMORY]
    scratch = [one for one in program.variables if one.role is Role.SCRATCH]
    constants = [one for one in program.variables if one.role is Role.CONSTANT and one in c.read]

    # Compilers warn of what is never read, and a struct may not be empty.
    members = [f"{INDENT}{_type(one)} {one.name}[{one.size}];" for one in memory]
    members = members or [f"{INDENT}char unused; // this network remembers nothing"]
    no_state = [] if memory else [f"{INDENT}(void)state;"]
    unread = [one for one in (program.senses, *scratch) if one not in c.read]

    reset_head = f"void {prefix}_reset({prefix}_state *state)"
    step_head = f"void {prefix}_step({prefix}_state *state, const float *senses, float *actions)"
    lines = [
        *c.remark(program.summary),
        "//",
        *c.remark(
            f"Call {prefix}_reset before an episode, and {prefix}_step once in each of the robot's "
            f"steps. Link with -lm. To use this file as its own header, define {macro}_HEADER_ONLY "
            "before you include it."
        ),
        *_ports(program),
        "",
        "#include <math.h>",
        "#include <stdint.h>",
        "",
        f"#define {macro}_SENSES {program.ports.inputs}",
        f"#define {macro}_ACTIONS {program.ports.outputs}",
        "",
        "typedef struct {",
        *members,
        f"}} {prefix}_state;",
        "",
        f"{reset_head};",
        f"{step_head};",
        "",
        f"#ifndef {macro}_HEADER_ONLY",
        *(line for constant in constants for line in _constant(c, constant)),
        "",
        reset_head,
        "{",
        *no_state,
        *reset,
        "}",
        "",
        step_head,
        "{",
        *(f"{INDENT}{_type(one)} {one.name}[{max(one.size, 1)}] = {{0}};" for one in scratch),
        *(f"{INDENT}(void){one.name};" for one in unread),
        *no_state,
        "",
        *step,
        "}",
        "",
        "#endif",
    ]
    return "\n".join(lines) + "\n"


def _ports(program: Program) -> Iterator[str]:
    """Only a line's end can end such a comment, and `repr` escapes all that is not printable."""
    for role, ports in (("senses", program.ports.senses), ("actions", program.ports.actions)):
        yield "//"
        for number, port in enumerate(ports):
            yield f"// {role}[{number}] is {port.name!r}: {range_of(port)}"


def _constant(c: C, constant: Variable) -> Iterator[str]:
    shape = np.shape(constant.values)  # type: ignore[arg-type]
    size = " * ".join(map(str, shape)) if shape and constant.size else "1"
    yield ""
    yield f"static const {_type(constant)} {c.name(constant)}[{size}] = {{"
    yield from c.table(constant)
    yield "};"


def _type(variable: Variable) -> str:
    """A table of whole numbers takes the narrowest type, since a robot's memory may be small."""
    if variable.is_real:
        return "float"
    if variable.values is None:
        return "int32_t"
    largest = np.abs(variable.values.astype(np.int64)).max(initial=0)
    return next((f"int{bits}_t" for bits in (8, 16) if largest < 2 ** (bits - 1)), "int32_t")
