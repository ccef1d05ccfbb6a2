"""JAX's operations on single elements, as expressions. Add one to a table here."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from jax import lax

from mtevo_jax.export.program import Expression, call

Rule = Callable[..., Expression]

COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
FUNCTIONS = "tanh exp expm1 log log1p sqrt sin cos tan atan atan2 erf erfc floor ceil pow"


def _calls(names: dict[str, str]) -> dict[str, Rule]:
    return {primitive: partial(call, name) for primitive, name in names.items()}


def _add(a: Expression, b: Expression) -> Expression:
    return _subtract(a, -b) if isinstance(b, int | float) and b <= 0 else call("+", a, b)


def _subtract(a: Expression, b: Expression) -> Expression:
    return a if b == 0 else call("-", a, b)


def _multiply(a: Expression, b: Expression) -> Expression:
    return a if b == 1 else call("*", a, b)


def _divide(a: Expression, b: Expression) -> Expression:
    """Python needs a helper for a divisor that may be 0."""
    return call("/" if isinstance(b, float) and b != 0 else "divide", a, b)


def select(which: Expression, *cases: Expression) -> Expression:
    """The case of that number, from 0."""
    if len(cases) == 2:
        return call("if", which, cases[1], cases[0])
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = call("if", call("==", which, number), case, chosen)
    return chosen


def _larger(a: Expression, b: Expression) -> Expression:
    return call("if", call(">", a, b), a, b)


def _smaller(a: Expression, b: Expression) -> Expression:
    return call("if", call("<", a, b), a, b)


# By the kind of the last operand's type: floats, signed integers or truth values.
RULES: dict[str, dict[str, Rule]] = {
    "f": {
        **{"add": _add, "add_any": _add, "sub": _subtract, "mul": _multiply},
        **_calls(COMPARISONS | {name: name for name in FUNCTIONS.split()}),
        **_calls({"abs": "fabs", "max": "maximum", "min": "minimum", "rem": "fmod"}),
        "div": _divide,
        "neg": lambda x: call("*", -1.0, x),
        "square": lambda x: call("*", x, x),
        "exp2": lambda x: call("pow", 2.0, x),
        "rsqrt": lambda x: _divide(1.0, call("sqrt", x)),
        "logistic": lambda x: call("+", 0.5, call("*", 0.5, call("tanh", call("*", 0.5, x)))),
        "sign": lambda x: select(call(">", x, 0.0), select(call("<", x, 0.0), x, -1.0), 1.0),
        "clamp": lambda low, x, high: call("minimum", call("maximum", x, low), high),
        "is_finite": lambda x: call("<", call("fabs", x), math.inf),
    },
    "i": {
        **_calls(COMPARISONS | {"add": "plus", "add_any": "plus", "sub": "minus", "mul": "times"}),
        "max": _larger,
        "min": _smaller,
        "div": partial(call, "quotient"),
        "rem": partial(call, "remainder"),
        "neg": partial(call, "minus", 0),
        "abs": lambda x: _larger(x, call("minus", 0, x)),
        "sign": lambda x: call("-", call(">", x, 0), call("<", x, 0)),
        "clamp": lambda low, x, high: _smaller(_larger(x, low), high),
    },
    "b": {
        **_calls({"and": "and", "or": "or", "min": "and", "max": "or"}),
        **_calls({"xor": "!=", "ne": "!=", "eq": "=="}),
        "not": lambda x: call("==", x, 0),
    },
}


def rule_for(name: str, kind: str, params: dict[str, Any]) -> Rule | None:
    """What a primitive makes of one element of each operand, or None if it has no such rule."""
    match name:
        case "select_n":
            return select
        case "convert_element_type":
            return partial(converted, old=kind, new=np.dtype(params["new_dtype"]).kind)
        case "integer_pow" if kind == "f":
            return lambda x: call("pow", x, float(params["y"]))
        case "integer_pow":
            return lambda x: reduce(partial(call, "times"), [x] * params["y"] or [1])
        case "round":
            to_even = params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
            return partial(call, "rint" if to_even else "round")
    return RULES[kind].get(name)


def converted(value: Expression, old: str, new: str) -> Expression:
    if old == new:
        return value
    if new == "b":
        return call("!=", value, 0)
    return call("real" if new == "f" else "whole", value) if "f" in (old, new) else value
