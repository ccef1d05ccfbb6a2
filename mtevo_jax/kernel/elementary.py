"""Elementary functions of a float32, built from IEEE operations so that all devices agree.

The polynomials are minimax fits, highest power first, unless another source is named.
"""

import math
from collections.abc import Sequence

from mtevo_jax.kernel.code import F32, F64, I32, I64, POINTER, Code, Value, Variable

EXP = (0.0013882518, 0.008366538, 0.0416672, 0.16666543, 0.49999997)  # (e^r - 1 - r) / r^2
LOG = (-0.07621856, 0.12904494, -0.13242985, 0.14181814, -0.16609082, 0.20001975, -0.25001583,
       0.33333325, -0.49999988)  # (log(1 + f) - f) / f^2  # fmt: skip
SINE = (-0.00019510448, 0.008332129, -0.16666654)  # (sin(r) / r - 1) / r^2, in r^2
COSINE = (2.4381756e-05, -0.0013886673, 0.04166662, -0.5, 1)  # in r^2
ARCTAN = (0.002974589, -0.016581178, 0.04355353, -0.075805776, 0.1067894, -0.14214209,
          0.19994137, -0.33333167)  # (atan(t) / t - 1) / t^2, in t^2  # fmt: skip
# From M. Giles, "Approximating the erfinv function" (2011), which XLA follows too.
ERF_INV_CENTRE = (2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
                  -0.00125372503, -0.00417768164, 0.246640727, 1.50140941)  # fmt: skip
ERF_INV_TAIL = (-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773,
                -0.0076224613, 0.00943887047, 1.00167406, 2.83297682)  # fmt: skip

EXP2 = [math.log(2) ** k / math.factorial(k) for k in range(9, -1, -1)]  # Taylor's series of 2^r
LN2 = (0.693145751953125, math.log(2) - 0.693145751953125)
HALF_PI = (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15)
TWO_OVER_PI = 0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE5163AB  # times 2^224
# Adding this rounds a float to a whole number, which its lowest bits then hold.
ROUNDER, WIDE_ROUNDER = 1.5 * 2**23, 1.5 * 2**52


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total.fma(x, coefficient)
    return total


def _clipped(x: Value, lowest: float, highest: float) -> Value:
    """Clip to a range. NaN stays NaN."""
    x = (x < lowest).select(lowest, x)
    return (x > highest).select(highest, x)


def _power_of_two(exponent: Value) -> Value:
    return ((exponent + 127) << 23).view(F32)


def _split_exp(x: Value) -> tuple[Value, Value]:
    """A whole n and a small p, such that e^x = 2^n (1 + p)."""
    rounded = x.fma(1 / math.log(2), ROUNDER)
    n = rounded - ROUNDER
    r = n.fma(-LN2[1], n.fma(-LN2[0], x))
    return rounded.view(I32) - x.like(ROUNDER).view(I32), polynomial(r, EXP).fma(r * r, r)


def exp(x: Value) -> Value:
    n, p = _split_exp(_clipped(x, -104, 89))
    return (p + 1) * _power_of_two(n >> 1) * _power_of_two(n - (n >> 1))


def _moderate_expm1(x: Value) -> Value:
    n, p = _split_exp(x)
    scale = _power_of_two(n)
    return scale.fma(p, scale - 1)


def expm1(x: Value) -> Value:
    return (x > 20).select(exp(x), _moderate_expm1(_clipped(x, -20, 20)).call("copysign", x))


def tanh(x: Value) -> Value:
    twice = abs(x + x)
    grown = _moderate_expm1((twice > 20).select(20, twice))
    return (grown / (grown + 2)).call("copysign", x)


def _split_log(x: Value) -> tuple[Value, Value]:
    """A whole n and an m from sqrt(1/2) to sqrt(2), such that x = 2^n m."""
    n = (x.view(I32) - x.like(math.sqrt(0.5)).view(I32)) >> 23
    return n.cast("sitofp", F32), (x.view(I32) - (n << 23)).view(F32)


def _log_at_edges(x: Value, usual: Value) -> Value:
    edge = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    edge = edge.cast("fpext", F64) if usual.dtype == F64 else edge
    return ((x > 0) & (x < math.inf)).select(usual, edge)


def log(x: Value) -> Value:
    n, m = _split_log(x)
    f = m - 1
    return _log_at_edges(x, n.fma(math.log(2), polynomial(f, LOG).fma(f * f, f)))


def log1p(x: Value) -> Value:
    rounded = x + 1
    corrected = log(rounded) + (x - (rounded - 1)) / rounded
    return _log_at_edges(rounded, corrected.call("copysign", x))


def _wide_log2(x: Value) -> Value:
    """The logarithm to base 2 in float64, accurate to about 40 bits."""
    n, m = (part.cast("fpext", F64) for part in _split_log(x))
    s = (m - 1) / (m + 1)
    series = polynomial(s * s, [2 / k / math.log(2) for k in range(13, 0, -2)])
    return _log_at_edges(x, s.fma(series, n))


def log_to_base(base: float, x: Value) -> Value:
    return (_wide_log2(x) * (1 / math.log2(base))).cast("fptrunc", F32)


def power(x: Value, y: Value) -> Value:
    """`x ** y`, computed in float64 and rounded once. A result that a float32 holds is exact."""
    exponent = _clipped(_wide_log2(abs(x)) * y.cast("fpext", F64), -200, 200)
    rounded = exponent + WIDE_ROUNDER
    fraction = polynomial(exponent - (rounded - WIDE_ROUNDER), EXP2)
    size = (fraction * ((rounded.view(I64) + 1023) << 52).view(F64)).cast("fptrunc", F32)
    whole = y.equals(y.call("trunc"))
    odd = whole & (y * 0.5).differs((y * 0.5).call("trunc"))
    result = odd.select(size.call("copysign", x), size)
    result = ((x < 0) & (x > -math.inf) & ~whole).select(math.nan, result)
    is_one = y.equals(0) | x.equals(1) | (x.equals(-1) & abs(y).equals(math.inf))
    return is_one.select(1, result)


def _quarter_turns(x: Value) -> list[Value]:
    """A whole n and an r of at most pi / 4 either way, such that x = n pi / 2 + r."""
    code = x.code
    keys = [(x.text, "turns"), (x.text, "rest")]
    # The sine and the cosine of one angle share this work.
    if known := list(filter(None, map(code.recall, keys))):
        return known
    rounded = x.fma(2 / math.pi, ROUNDER)
    n, r = rounded - ROUNDER, x
    for part in HALF_PI:
        r = n.fma(-part, r)
    usual = rounded.view(I32), x.equals(0).select(x, r)
    slots = [Variable(value) for value in usual]
    huge = abs(x) > 1e5
    with code.when(huge):
        exact = Variable(usual[0]), Variable(x)
        name = _define_many_turns(code, x.varying)
        code.lines.append(f"call void @{name}({exact[0].pointer}, {exact[1].pointer})")
        for slot, precise, other in zip(slots, exact, usual, strict=True):
            slot.set(huge.select(precise.get(), other))
    return [code.remember(key, slot.get()) for key, slot in zip(keys, slots, strict=True)]


def _define_many_turns(caller: Code, varying: bool) -> str:
    """Define `_quarter_turns` for huge x. A product with 28 bits of 2 / pi is exact in float64."""
    name = f"many_turns_{caller.lanes if varying else 1}"
    if name not in caller.functions:
        code = caller.subroutine()
        turns_out, x_in_out = (Value(code, pointer, POINTER) for pointer in ("%turns", "%x"))
        x = code.load(x_in_out, F32, varying).cast("fpext", F64)
        turns = rest = x * 0
        for k in range(1, 9):
            term = x * ((TWO_OVER_PI >> 224 - 28 * k & 2**28 - 1) * 2.0 ** (-28 * k))
            rest += term - (term * 0.25).call("rint") * 4
            turns, rest = turns + rest.call("rint"), rest - rest.call("rint")
        code.store(turns_out, (turns + WIDE_ROUNDER).view(I64).cast("trunc", I32))
        code.store(x_in_out, (rest * (math.pi / 2)).cast("fptrunc", F32))
        head = f"internal void @{name}(ptr %turns, ptr %x) cold noinline"
        caller.functions[name] = code.function(head)
    return name


def sine(x: Value, quarters_ahead: int = 0) -> Value:
    n, r = _quarter_turns(x)
    n, square = n + quarters_ahead, r * r
    near_zero = (polynomial(square, SINE) * square).fma(r, r).call("copysign", r)
    size = (n & 1).equals(0).select(near_zero, polynomial(square, COSINE))
    return (size.view(I32) ^ ((n & 2) << 30)).view(F32)


def atan2(y: Value, x: Value) -> Value:
    steep = abs(y) > abs(x)
    t = steep.select(abs(x), abs(y)) / steep.select(abs(y), abs(x))
    t = abs(y).equals(abs(x)).select(y.equals(0).select(y.like(0), 1), t)
    angle = (polynomial(t * t, ARCTAN) * (t * t)).fma(t, t)
    angle = steep.select(math.pi / 2 - angle, angle)
    return (x.view(I32) < 0).select(math.pi - angle, angle).call("copysign", y)


def erf_inv(x: Value) -> Value:
    w = -log1p(x * -x)
    tail = polynomial(w.call("sqrt") - 3, ERF_INV_TAIL)
    factor = (w < 5).select(polynomial(w - 2.5, ERF_INV_CENTRE), tail)
    return abs(x).equals(1).select(math.inf, factor) * x


def remainder(x: Value, y: Value) -> Value:
    """The exact remainder of `x / y`. Each iteration subtracts a quotient of at most 22 bits."""
    x, y = x.code.alike(x, y)
    code, divisor = x.code, abs(y)
    valid = (abs(x) < math.inf) & (divisor > 0)
    left = Variable(valid.select(abs(x), math.nan))
    with code.loop() as after:
        rest = left.get()
        code.branch(rest >= divisor, after)
        spare = ((rest.view(I32) - divisor.view(I32) >> 23) - 21).call("smax", 0)
        step = (divisor.view(I32) + (spare << 23)).view(F32)
        less = (-(rest / step).call("trunc")).fma(step, rest)
        left.set((rest >= divisor).select((less < 0).select(less + step, less), rest))
    return left.get().call("copysign", x)
