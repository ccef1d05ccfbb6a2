"""A program as one file of C99."""

import re
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from mtevo_jax.export.language import INDENT, SHARED_HELPERS, WRAPPING, Language, decimal, source_of
from mtevo_jax.export.program import Program, Variable, identifier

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
OPERATORS = {"divide": "{} / {}", "and": "{} && {}", "or": "{} || {}", "if": "{} ? {} : {}"}
WRAPPED = "(int32_t)((uint32_t)({}) %s (uint32_t)({}))"
# An AVR, as in an Arduino Uno, would copy tables into its little RAM unless told otherwise.
FLASH = """#ifdef __AVR__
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
    operators = OPERATORS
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
    non_finite: ClassVar[dict[str, str]] = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}
    comment, line_end = "//", ";"
    loop = "for (int32_t {0} = {1}; {0} < {2}; {0}++) {{", "}"

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self.prefix = prefix

    def name(self, variable: Variable) -> str:
        owners = {"constant": f"{self.prefix}_", "memory": "state->"}
        return owners.get(variable.role, "") + variable.name

    def element(self, variable: Variable, index: str) -> str:
        entry, kind = super().element(variable, index), _type(variable)
        from_flash = f"{self.prefix.upper()}_READ({kind}, {SIZES[kind]}, {entry})"
        return from_flash if variable.role == "constant" else entry

    def real(self, number: float, in_table: bool) -> str:
        return f"{decimal(number)}f"


def c_source(program: Program, stem: str) -> str:
    """Every name that other files can see begins with `stem`, made an identifier."""
    prefix = identifier(stem, "robot")
    c, macro = C(prefix), prefix.upper()
    reset = list(c.lines(program.reset, 1))
    step = [line.replace("@", f"{prefix}_") for line in c.lines(program.step, 1)]
    memory, scratch = program.variables("memory"), program.variables("scratch")

    # Compilers warn of what is never read, and a struct may not be empty.
    members = [f"{INDENT}{_type(array)} {array.name}[{array.size}];" for array in memory]
    members = members or [f"{INDENT}char unused; // this network remembers nothing"]
    no_state = [] if memory else [f"{INDENT}(void)state;"]
    unread = [f"{INDENT}(void){x.name};" for x in (program.senses, *scratch) if x not in c.read]

    reset_head = f"void {prefix}_reset({prefix}_state *state)"
    step_head = f"void {prefix}_step({prefix}_state *state, const float *senses, float *actions)"
    usage = c.remark(
        f"Call {prefix}_reset before an episode, and {prefix}_step once in each of the robot's "
        f"steps. Link with -lm. To use this file as its own header, define {macro}_HEADER_ONLY "
        "before you include it."
    )
    sizes = {"SENSES": program.ports.inputs, "ACTIONS": program.ports.outputs}
    paragraphs = [
        [*c.remark(program.summary), "//", *usage, *_ports(program)],
        ["#include <math.h>", "#include <stdint.h>"],
        [f"#define {macro}_{name} {size}" for name, size in sizes.items()],
        ["typedef struct {", *members, f"}} {prefix}_state;"],
        [IN_CPP.format('extern "C" {'), f"{reset_head};", f"{step_head};", IN_CPP.format("}")],
        [f"#ifndef {macro}_HEADER_ONLY", "", FLASH.format(macro)],
        *([text.replace("@", f"{prefix}_")] for text in c.used_helpers()),
        *(_constant(c, table) for table in program.variables("constant") if table in c.read),
        [reset_head, "{", *no_state, *reset, "}"],
        [step_head, "{", *_working_memory(c, program, scratch), *unread, *no_state],
        [*step, "}", "", "#endif"],
    ]
    return source_of(paragraphs)


def _working_memory(c: C, program: Program, scratch: list[Variable]) -> Iterator[str]:
    """Arrays that are never in use at once share their places, since a robot's RAM may be small."""
    texts = [" ".join(c.lines([statement], 0)) for statement in program.step]
    uses = [set(re.findall(r"(\w+)\[", text)) for text in texts]
    taken: dict[str, list[tuple[int, int, int]]] = {}  # by type: first place, end, and last use
    pointers = []
    for array in scratch:
        life, first = [n for n, names in enumerate(uses) if array.name in names] or [0], 0
        kind = _type(array)
        others = taken.setdefault(kind, [])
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


def _constant(c: C, constant: Variable) -> list[str]:
    shape = np.shape(constant.values)  # type: ignore[arg-type]
    size = " * ".join(map(str, shape)) if shape and constant.size else "1"
    head = f"static const {_type(constant)} {c.name(constant)}[{size}] {c.prefix.upper()}_FLASH"
    return [head + " = {", *c.table(constant), "};"]


def _type(variable: Variable) -> str:
    """A table of whole numbers takes the narrowest type, since a robot's memory may be small."""
    if variable.is_real or variable.values is None:
        return "float" if variable.is_real else "int32_t"
    largest = np.abs(variable.values.astype(np.int64)).max(initial=0)
    return next((f"int{bits}_t" for bits in (8, 16) if largest < 2 ** (bits - 1)), "int32_t")
