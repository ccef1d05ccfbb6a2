"""The table of StableHLO's operations, and those that compute or move single elements."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from mtevo_jax.kernel import algebra, arrays, indexing, reductions, routines, translator
from mtevo_jax.kernel.arrays import Array, Index, Lazy, Memory, Move, Registers, ravel
from mtevo_jax.kernel.code import Code, Value
from mtevo_jax.kernel.graph import Operation, Unsupported
from mtevo_jax.kernel.scalars import COMPARISONS, ELEMENTWISE, convert, totally_ordered
from mtevo_jax.kernel.translator import Frame


class Rule(NamedTuple):
    """How one operation is translated, and what the translator may assume of it.

    A result is computed from the same index of each operand (`elementwise`), only moves elements
    (`view`), is computed from other indices (`lazy`), or is written out at once (`eager`).
    `rereads(op, n)` says whether an element of input n may be read more than once.
    """

    translate: Callable[[Frame, Operation], list[Array]]
    kind: Literal["elementwise", "view", "lazy", "eager"]
    rereads: Callable[[Operation, int], bool] = lambda op, n: False


def _elementwise(function_for: Callable[[Operation], Callable[..., Value]]) -> Rule:
    def translate(frame: Frame, op: Operation) -> list[Array]:
        operands, function = frame.operands(op), function_for(op)

        def element(index: Index) -> Value:
            return function(*[array.at(index if array.shape else ()) for array in operands])

        return [Lazy(frame.code, op.results[0].shape, element, *operands)]

    return Rule(translate, "elementwise")


def _comparison(op: Operation) -> Callable[..., Value]:
    direction = stablehlo.ComparisonDirectionAttr(op.attributes["comparison_direction"]).value
    if "compare_type" in op.attributes and "TOTALORDER" in str(op.attributes["compare_type"]):
        return lambda a, b: COMPARISONS[direction](totally_ordered(a), totally_ordered(b))
    return COMPARISONS[direction]


def _bitcast(op: Operation) -> Callable[..., Value]:
    if op.operands[0].shape != op.results[0].shape:
        raise Unsupported("bitcast_convert between widths")
    return lambda a: a.view(op.results[0].dtype)


def _view(source_index: Callable[[Operation], Move]) -> Rule:
    def translate(frame: Frame, op: Operation) -> list[Array]:
        (source,), shape, moved = frame.operands(op), op.results[0].shape, source_index(op)
        if op.name == "reshape" and isinstance(source, Memory):
            return [Memory(source.buffer, op.results[0], source.stride)]
        return [Lazy(frame.code, shape, lambda index: source.at(moved(index)), source)]

    return Rule(translate, "view", lambda op, n: op.results[0].size > op.operands[0].size)


def _broadcast(op: Operation) -> Move:
    pairs = list(zip(op.integers("broadcast_dimensions"), op.operands[0].shape, strict=True))
    return lambda index: [0 if size == 1 else index[axis] for axis, size in pairs]


def _transpose(op: Operation) -> Move:
    order = np.argsort(op.integers("permutation"))
    return lambda index: [index[axis] for axis in order]


def _reverse(op: Operation) -> Move:
    axes, shape = op.integers("dimensions"), op.results[0].shape
    return lambda index: [shape[a] - 1 - i if a in axes else i for a, i in enumerate(index)]


def _slice(op: Operation) -> Move:
    starts, strides = op.integers("start_indices"), op.integers("strides")
    return lambda index: [i * b + a for i, a, b in zip(index, starts, strides, strict=True)]


def _reshape(op: Operation) -> Move:
    """Axes are matched in runs of equal size, so that only a run that is split needs dividing."""
    old, new = op.operands[0].shape, op.results[0].shape

    def moved(index: Index) -> Index:
        pending = [(entry, size) for entry, size in zip(index, new, strict=True) if size != 1]
        result: list[Any] = []
        place, span = 0, 1  # a place among `span` elements, of the axes that are not yet matched
        for size in reversed(old):
            while span % size:
                entry, outer = pending.pop()
                place = entry if span == 1 else ravel([entry, place], [outer, span])
                span *= outer
            if size == 1:
                result.append(0)
            elif size == span:
                result.append(place)
                place, span = 0, 1
            else:
                result.append(place % size)
                place, span = place // size, span // size
        return result[::-1]

    return moved


def _constant(frame: Frame, op: Operation) -> list[Array]:
    dense, tensor = ir.DenseElementsAttr(op.attributes["value"]), op.results[0]
    if dense.is_splat:
        splat: Any = dense.get_splat_value()
        value = frame.code.constant(np.array(splat.value).astype(tensor.dtype), tensor.dtype)
        return [Lazy(frame.code, tensor.shape, lambda index: value)]
    numbers = np.array(dense if tensor.size else [], tensor.dtype)
    return [arrays.Constant(frame.code, numbers.reshape(tensor.shape))]


def _empty(frame: Frame, op: Operation) -> list[Array]:
    zero = frame.code.constant(0, op.results[0].dtype)
    return [arrays.Unspecified(frame.code, op.results[0].shape, lambda index: zero)]


def _iota(frame: Frame, op: Operation) -> list[Array]:
    code, axis, tensor = frame.code, op.attributes["iota_dimension"].value, op.results[0]
    return [Lazy(code, tensor.shape, lambda i: convert(code.constant(i[axis]), tensor.dtype))]


def _concatenate(frame: Frame, op: Operation) -> list[Array]:
    code, axis, tensor = frame.code, op.attributes["dimension"].value, op.results[0]
    if _fits_in_registers(code, op):
        parts = map(frame.in_registers, frame.operands(op))
        whole = np.concatenate([np.reshape(np.array(p.values), p.shape) for p in parts], axis)
        return [Registers(code, tensor.shape, list(whole.flat))]
    joined = arrays.Joined(code, tensor, frame.operands(op), axis)
    # Branches would keep LLVM from vectorising a lone robot's loops.
    is_lazy = code.lanes > 1 and len(op.operands) <= arrays.MAX_SELECTED
    return [joined if is_lazy else frame.allocate(tensor).fill(joined)]


def _pad(frame: Frame, op: Operation) -> list[Array]:
    code, (source, padding), tensor = frame.code, frame.operands(op), op.results[0]
    lows, steps = op.integers("edge_padding_low"), [n + 1 for n in op.integers("interior_padding")]
    # Negative padding cuts elements off.
    kept = [
        range(max(-(low // step), 0), min(-((low - size) // step), length))
        for low, step, size, length in zip(lows, steps, tensor.shape, source.shape, strict=True)
    ]
    firsts, value = [axis.start for axis in kept], padding.at(())
    shape, padded = tuple(map(len, kept)), Lazy(code, tensor.shape, lambda index: value)
    inner = Lazy(code, shape, lambda index: source.at(indexing.moved(firsts, index)), source)

    def place(index: Index) -> Index:
        axes = zip(index, firsts, steps, lows, strict=True)
        return [(entry + first) * step + low for entry, first, step, low in axes]

    if _fits_in_registers(code, op):
        return [frame.in_registers(padded).fill(inner, place)]
    return [frame.allocate(tensor).fill(padded).fill(inner, place)]


def _fits_in_registers(code: Code, op: Operation) -> bool:
    """Small arrays stay there when they are joined, up to twice the usual size."""
    largest = max(tensor.size for tensor in op.operands)
    return largest <= code.in_registers and op.results[0].size <= 2 * code.in_registers


RULES: dict[str, Rule] = {
    **{name: _elementwise(lambda op: ELEMENTWISE[op.name]) for name in ELEMENTWISE},
    "compare": _elementwise(_comparison),
    "convert": _elementwise(lambda op: lambda a: convert(a, op.results[0].dtype)),
    "bitcast_convert": _elementwise(_bitcast),
    "constant": Rule(_constant, "view"),
    "AllocateBuffer": Rule(_empty, "view"),
    "iota": Rule(_iota, "view"),
    "broadcast_in_dim": _view(_broadcast),
    "reshape": _view(_reshape),
    "reverse": _view(_reverse),
    "slice": _view(_slice),
    "transpose": _view(_transpose),
    "concatenate": Rule(_concatenate, "lazy"),
    "pad": Rule(_pad, "eager"),
    "dynamic_slice": Rule(indexing.dynamic_slice, "lazy"),
    "dynamic_update_slice": Rule(indexing.dynamic_update_slice, "eager"),
    "gather": Rule(indexing.gather, "lazy", indexing.gather_rereads),
    "scatter": Rule(indexing.scatter, "eager", lambda op, n: n == 1),
    "reduce": Rule(reductions.reduction, "lazy"),
    "reduce_window": Rule(reductions.cumulate, "eager"),
    "dot_general": Rule(reductions.dot, "lazy", reductions.dot_rereads),
    "sort": Rule(reductions.sort, "eager"),
    "top_k": Rule(algebra.top_k, "eager"),
    "cholesky": Rule(algebra.cholesky, "eager"),
    "triangular_solve": Rule(algebra.triangular_solve, "eager", lambda op, n: n == 0),
    "LuDecomposition": Rule(algebra.lu, "eager"),
    routines.CALL: Rule(routines.call, "eager"),
    "while": Rule(translator.while_loop, "eager", lambda op, n: True),
    "case": Rule(translator.case, "eager", lambda op, n: True),
    "call": Rule(translator.call, "eager"),
}
