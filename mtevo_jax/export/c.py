"""A program as one file of C99."""

import re
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from mtevo_jax.export.language import INDENT, SHARED_HELPERS, WRAPPING, Language, decimal
from mtevo_jax.export.program import Call, Expression, Program, Role, Variable, identifier

OF_ONE_FLOAT = "tanh exp expm1 log log1p sqrt sin cos tan atan erf erfc floor ceil round rint fabs"


# `@` stands for the file's prefix. C's own operations would drop a NaN, or be undefined.
HELPERS = {
    "float @maximum(float a, float b)": "a >= b || a != a ? a : b",
    "float @minimum(float a, float b)": "a <= b || a != a ? a : b",
    "int32_t @whole(float x)": (
        "x != x ? 0 : x >= 2147483648.0f ? INT32_MAX : x < INT32_MIN ? INT32_MIN : (int32_t)x"
    ),
    "int32_t @quotient(int32_t a, int32_t b)": "b == -1 ? (int32_t)-(uint32_t)a : b ? a / b : -1",
    "int32_t @remainder(int32_t a, int32_t b)": "b == -1 ? 0 : b ? a % b : a",
}
WRAPPED = "(int32_t)((uint32_t)({}) %s (uint32_t)({}))"
# An AVR, as in an Arduino Uno, would copy tables into its little RAM unless told otherwise.
FLASH = """
#ifdef __AVR__
#include <avr/pgmspace.h>
#define {0}_FLASH PROGMEM
#define {0}_READ(type, size, entry) ((type)pgm_read_##size(&(entry)))
#else
#define {0}_FLASH
#define {0}_READ(type, size, entry) (entry)
#endif"""
SIZES = {"float": "float", "int8_t": "byte", "int16_t": "word", "int32_t": "dword"}
ELEMENT_BY_ELEMENT = re.compile(r"for [^{]*\{([^[;]|\[i\])*; \}")  # a loop of one assignment
IN_CPP = "#ifdef __cplusplus\n{}\n#endif"


class C(Language):
    operators: ClassVar[dict[str, str]] = {
        "/": "{} / {}",
        "divide": "{} / {}",
        "and": "{} && {}",
        "or": "{} || {}",
        "if": "{} ? {} : {}",
    }
    functions: ClassVar[dict[str, str]] = {
        **{name: f"{name}f({{}})" for name in OF_ONE_FLOAT.split()},
        **{name: f"{name}f({{}}, {{}})" for name in ("pow", "atan2", "fmod")},
        **{name: f"@{name}({{}}, {{}})" for name in SHARED_HELPERS},
        **{name: WRAPPED % sign for name, sign in WRAPPING.items()},
        "real": "(float)({})",
        "whole": "@whole({})",
    }
    helpers: ClassVar[dict[str, str]] = {
        re.split("[@(]", head)[1]: f"static {head}\n{{\n{INDENT}return {result};\n}}"
        for head, result in HELPERS.items()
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

    def element(self, variable: Variable, index: str) -> str:
        entry, kind = super().element(variable, index), _type(variable)
        if variable.role is not Role.CONSTANT:
            return entry
        return f"{self.prefix.upper()}_READ({kind}, {SIZES[kind]}, {entry})"

    def plain(self, expression: Expression) -> Expression:
        """C rounds every float to 32 bits as it is."""
        is_single = isinstance(expression, Call) and expression.name == "single"
        return self.plain(expression.operands[0]) if is_single else expression  # type: ignore[union-attr]

    def real(self, number: float) -> str:
        return f"{decimal(number)}f"


def c_source(program: Program, stem: str) -> str:
    """Every name that other files can see begins with `stem`, made an identifier."""
    prefix = identifier(stem, "robot")
    c, macro = C(prefix), prefix.upper()
    reset, step = list(c.lines(program.reset, 1)), list(c.lines(program.step, 1))
    step = [line.replace("@", f"{prefix}_") for line in step]
    memory = [array for array in program.variables if array.role is Role.MEMORY]
    scratch = [array for array in program.variables if array.role is Role.SCRATCH]
    constants = [
        array for array in program.variables if array.role is Role.CONSTANT and array in c.read
    ]

    # Compilers warn of what is never read, and a struct may not be empty.
    members = [f"{INDENT}{_type(array)} {array.name}[{array.size}];" for array in memory]
    members = members or [f"{INDENT}char unused; // this network remembers nothing"]
    no_state = [] if memory else [f"{INDENT}(void)state;"]
    unread = [array for array in (program.senses, *scratch) if array not in c.read]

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
        IN_CPP.format('extern "C" {'),
        f"{reset_head};",
        f"{step_head};",
        IN_CPP.format("}"),
        "",
        f"#ifndef {macro}_HEADER_ONLY",
        FLASH.format(macro),
        *(text.replace("@", f"{prefix}_") for text in c.used_helpers()),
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
        *_working_memory(c, program, scratch),
        *(f"{INDENT}(void){array.name};" for array in unread),
        *no_state,
        "",
        *step,
        "}",
        "",
        "#endif",
    ]
    return "\n".join(lines) + "\n"


def _working_memory(c: C, program: Program, scratch: list[Variable]) -> Iterator[str]:
    """Arrays that are never in use at once share their places, since a robot's RAM may be small."""
    texts = [" ".join(c.lines([statement], 0)) for statement in program.step]
    uses = [set(re.findall(r"(\w+)\[", text)) for text in texts]
    taken: dict[str, list[tuple[int, int, int]]] = {}  # by type: first place, end, and last use
    pointers = []
    for array in scratch:
        life, first = [n for n, names in enumerate(uses) if array.name in names] or [0], 0
        others = taken.setdefault(kind := _type(array), [])
        # A loop that goes element by element may overwrite an array that it is the last to read.
        birth = life[0] + bool(ELEMENT_BY_ELEMENT.fullmatch(texts[life[0]]))
        for start, end, last in sorted(others):
            first = max(first, end) if last >= birth and start < first + array.size else first
        others.append((first, first + max(array.size, 1), life[-1]))
        pointers.append(f"{INDENT}{kind} *const {array.name} = all_{kind} + {first};")
    for kind, others in taken.items():
        yield f"{INDENT}{kind} all_{kind}[{max(end for _, end, _ in others)}] = {{0}};"
    yield from pointers


def _ports(program: Program) -> Iterator[str]:
    """Write a comment for each sense and action. `repr` keeps a user's name on one line."""
    for role, ports in (("senses", program.ports.senses), ("actions", program.ports.actions)):
        yield "//"
        for number, port in enumerate(ports):
            yield f"// {role}[{number}] is {port.name!r}: {port.span}"


def _constant(c: C, constant: Variable) -> Iterator[str]:
    shape = np.shape(constant.values)  # type: ignore[arg-type]
    size = " * ".join(map(str, shape)) if shape and constant.size else "1"
    yield ""
    yield f"static const {_type(constant)} {c.name(constant)}[{size}] {c.prefix.upper()}_FLASH = {{"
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
