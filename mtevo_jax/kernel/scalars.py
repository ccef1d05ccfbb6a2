"""The table of elementwise operations, with XLA's meaning at their edges."""

import math
import operator
from collections.abc import Callable

import numpy as np

from mtevo_jax.kernel import elementary
from mtevo_jax.kernel.code import BOOL, F32, Value
from mtevo_jax.kernel.graph import Unsupported

COMPARISONS: dict[str, Callable[..., Value]] = {"EQ": Value.equals, "NE": Value.differs}
COMPARISONS |= {"LT": operator.lt, "LE": operator.le, "GT": operator.gt, "GE": operator.ge}


def convert(a: Value, dtype: np.dtype) -> Value:
    """A float that is out of an integer's range saturates, and NaN becomes 0."""
    if a.dtype == dtype:
        return a
    if dtype == BOOL:
        return a.differs(0)
    narrows, signed = dtype.itemsize < a.dtype.itemsize, a.dtype.kind == "i"
    if dtype.kind == "f":
        if a.dtype.kind == "f":
            return a.cast("fptrunc" if narrows else "fpext", dtype)
        return a.cast("sitofp" if signed else "uitofp", dtype)
    if a.dtype.kind == "f":
        limits = np.iinfo(dtype)
        whole = a.cast("fptosi" if dtype.kind == "i" else "fptoui", dtype)
        whole = (a > limits.min).select(whole, limits.min)
        return a.differs(a).select(0, (a >= limits.max + 1.0).select(limits.max, whole))
    if a.dtype != BOOL and dtype.itemsize == a.dtype.itemsize:
        return a.view(dtype)
    return a.cast("trunc" if narrows else "sext" if signed else "zext", dtype)


def totally_ordered(a: Value) -> Value:
    """A float's bits as an integer in the same order, with -0.0 before 0.0 and NaN at the ends."""
    bits = a.signed()
    return (bits < 0).select(bits ^ np.iinfo(bits.dtype).max, bits)


def maximum(a: Value, b: Value | int) -> Value:
    """The maximum, where NaN wins and 0.0 is above -0.0. LLVM's own is twice as slow on x86."""
    if a.dtype.kind != "f":
        return a.call("smax" if a.dtype.kind == "i" else "umax", b)
    a, b = _constant_last(a, a.like(b))
    if _is_plain_constant(b):
        return (a <= b).select(b, a) if b.text == a.like(0).text else (b > a).select(b, a)
    either = (a > b).select(a, b).signed() & (b > a).select(b, a).signed()
    return a.binary("fcmp uno", b, BOOL).select(math.nan, either.view(a.dtype))


def minimum(a: Value, b: Value | int) -> Value:
    if a.dtype.kind != "f":
        return a.call("smin" if a.dtype.kind == "i" else "umin", b)
    a, b = _constant_last(a, a.like(b))
    if _is_plain_constant(b):
        return (b < a).select(b, a)
    # The two differ only at NaN and at zeros, and then joining their bits gives the right result.
    return ((a < b).select(a, b).signed() | (b < a).select(b, a).signed()).view(a.dtype)


def _is_plain_constant(a: Value) -> bool:
    """Whether it is a float constant other than NaN and -0.0."""
    is_nan = a.text.lower().startswith(("0x7ff8", "0xfff8"))
    return a.text.startswith("0x") and a.text != a.like(-0.0).text and not is_nan


def _constant_last(a: Value, b: Value) -> tuple[Value, Value]:
    return (b, a) if _is_plain_constant(a) else (a, b)


def _safe_divisor(a: Value, b: Value) -> Value:
    """1 in place of a divisor that would trap. The lowest integer over -1 is then itself."""
    traps = b.equals(0)
    if a.dtype.kind == "i":
        traps |= a.equals(np.iinfo(a.dtype).min) & b.equals(-1)
    return traps.select(1, b)


def _divide(a: Value, b: Value) -> Value:
    return a / b if a.dtype.kind == "f" else b.equals(0).select(-1, a // _safe_divisor(a, b))


def _remainder(a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        return _of_float32("remainder", elementary.remainder)(a, b)
    return b.equals(0).select(a, a % _safe_divisor(a, b))


def _fits(by: Value) -> Value:
    """Whether a shift is by less than the width."""
    return by.unsigned() < 8 * by.dtype.itemsize


def _shift_right_arithmetic(a: Value, by: Value) -> Value:
    return (a.signed() >> minimum(by.unsigned(), 8 * a.dtype.itemsize - 1)).view(a.dtype)


def _high_half_of_product(a: Value, b: Value) -> Value:
    if a.dtype.itemsize == 8:
        raise Unsupported("mulhi of 64-bit integers")
    wide = np.dtype(f"{a.dtype.kind}{2 * a.dtype.itemsize}")
    return convert(convert(a, wide) * convert(b, wide) >> 8 * a.dtype.itemsize, a.dtype)


def _leading_zeros(a: Value) -> Value:
    return a.code.call(f"llvm.ctlz.{a.suffix}", a.dtype, a.varying, a, a.code.constant(0, BOOL))


def _sign(a: Value) -> Value:
    return (a > 0).select(1, (a < 0).select(-1, a))


def _round_half_away(a: Value) -> Value:
    whole = a.call("trunc")
    return (abs(a - whole) >= 0.5).select(whole + _sign(a), whole)


def _of_float32(name: str, function: Callable[..., Value]) -> Callable[..., Value]:
    def checked(*values: Value) -> Value:
        if values[0].dtype != F32:
            raise Unsupported(f"{name} of {values[0].dtype}")
        return values[0].code.inline_or_call(name, function, *values)

    return checked


def _other_leg(a: Value) -> Value:
    return ((1 - a) * (a + 1)).call("sqrt")


ELEMENTARY: dict[str, Callable[..., Value]] = {
    **{name: getattr(elementary, name) for name in ("log", "power", "tanh", "sine", "atan2")},
    "erf_inv": elementary.erf_inv,
    "exponential": elementary.exp,
    "exponential_minus_one": elementary.expm1,
    "log_plus_one": elementary.log1p,
    "exp2": lambda a: elementary.power(a.like(2), a),
    "log2": lambda a: elementary.log_to_base(2, a),
    "log10": lambda a: elementary.log_to_base(10, a),
    "logistic": lambda a: a.like(1) / (elementary.exp(-a) + 1),
    "cosine": lambda a: elementary.sine(a, 1),
    "tan": lambda a: elementary.sine(a) / elementary.sine(a, 1),
    "atan": lambda a: elementary.atan2(a, a.like(1)),
    "asin": lambda a: elementary.atan2(a, _other_leg(a)),
    "acos": lambda a: elementary.atan2(_other_leg(a), a),
}

ELEMENTWISE: dict[str, Callable[..., Value]] = {
    "add": lambda a, b: a | b if a.dtype == BOOL else a + b,
    **{"subtract": operator.sub, "multiply": operator.mul, "negate": operator.neg, "abs": abs},
    "divide": _divide,
    "remainder": _remainder,
    "mulhi": _high_half_of_product,
    "sign": _sign,
    "square": lambda a: a * a,
    "maximum": maximum,
    "minimum": minimum,
    "clamp": lambda lowest, a, highest: minimum(maximum(a, lowest), highest),
    "select": Value.select,
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": operator.invert},
    "shift_left": lambda a, by: _fits(by).select(a << by, 0),
    "shift_right_logical": lambda a, by: _fits(by).select(a.unsigned() >> by, 0).view(a.dtype),
    "shift_right_arithmetic": _shift_right_arithmetic,
    "popcnt": lambda a: a.call("ctpop"),
    "count_leading_zeros": _leading_zeros,
    "round_nearest_even": lambda a: a.call("rint"),
    "round_nearest_afz": _round_half_away,
    "is_finite": lambda a: abs(a) < math.inf,
    **{name: operator.methodcaller("call", name) for name in ("floor", "ceil", "sqrt")},
    "rsqrt": lambda a: a.like(1) / a.call("sqrt"),
    **{name: _of_float32(name, function) for name, function in ELEMENTARY.items()},
}
