"""The table of StableHLO's operations, and those that compute or move single elements."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from mtevo_jax.kernel import algebra, arrays, reductions, routines, scalars, translator
from mtevo_jax.kernel.arrays import Array, Index, Lazy, Memory, Move, Registers, ravel
from mtevo_jax.kernel.code import BOOL, I32, Code, Value
from mtevo_jax.kernel.graph import Operation, Unsupported
from mtevo_jax.kernel.scalars import ELEMENTWISE, convert, maximum, minimum, totally_ordered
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
    compare = scalars.COMPARISONS[direction]
    if "compare_type" in op.attributes and "TOTALORDER" in str(op.attributes["compare_type"]):
        return lambda a, b: compare(totally_ordered(a), totally_ordered(b))
    return compare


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
    inner = Lazy(code, shape, lambda index: source.at(_shifted(firsts, index)), source)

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


# Reading and writing at computed indices. As in XLA, none of them can leave its array.


def _clamped(start: Value, highest: int) -> Any:
    if highest == 0:
        return 0
    start = convert(minimum(maximum(start, 0), min(highest, np.iinfo(start.dtype).max)), I32)
    return start if start.number is None else int(start.number)


def _shifted(starts: Index, offsets: Index) -> Index:
    return [a if b == 0 else b if a == 0 else a + b for a, b in zip(starts, offsets, strict=True)]


def _window(starts: list[Array], whole: Array, shape: arrays.Shape) -> Move:
    """From an index into a window of that shape to one into the whole array."""
    axes = zip(starts, whole.shape, shape, strict=True)
    return partial(_shifted, [_clamped(start.at(()), size - width) for start, size, width in axes])


def _dynamic_slice(frame: Frame, op: Operation) -> list[Array]:
    (source, *given), shape = frame.operands(op), op.results[0].shape
    place = _window(given, source, shape)
    return [Lazy(frame.code, shape, lambda index: source.at(place(index)), source)]


def _target(frame: Frame, op: Operation, places: list[Array]) -> arrays.Writable:
    """The array to update. It stays in registers if the places are known, and so do its zeros."""
    given = (value for array in places for value in frame.in_registers(array).values)
    if frame.code.is_folding and all(value.number is not None for value in given):
        return frame.in_registers(frame.operands(op)[0])
    return frame.claim(op, op.operands[0], op.results[0])


def _dynamic_update_slice(frame: Frame, op: Operation) -> list[Array]:
    target = _target(frame, op, frame.operands(op)[2:])
    _, update, *given = frame.operands(op)
    return [target.fill(update, _window(given, target, update.shape))]


class _Windows:
    """The dimension numbers that a gather and a scatter share, under a gather's names."""

    def __init__(self, numbers: Any, rank: int, *lists: list[int]) -> None:
        self.vector_axis, self.rank = numbers.index_vector_dim, rank
        self.offset_axes, collapsed, self.batching, self.index_batching, self.indexed = lists
        self.window_axes = [a for a in range(rank) if a not in (*collapsed, *self.batching)]

    def locate(self, index: Index, table: Array) -> tuple[dict[int, Value], Index]:
        """A window's start along each indexed axis, and the element's offset from it."""
        batch = [entry for axis, entry in enumerate(index) if axis not in self.offset_axes]

        def entry(component: int) -> Index:
            vector = [component] if self.vector_axis < len(table.shape) else []
            return [*batch[: self.vector_axis], *vector, *batch[self.vector_axis :]]

        offsets = {a: index[b] for a, b in zip(self.window_axes, self.offset_axes, strict=True)}
        offsets |= {a: entry(0)[b] for a, b in zip(self.batching, self.index_batching, strict=True)}
        starts = {axis: table.at(entry(n)) for n, axis in enumerate(self.indexed)}
        return starts, [offsets.get(axis, 0) for axis in range(self.rank)]


def _gather(frame: Frame, op: Operation) -> list[Array]:
    """A window that would stick out is moved inside."""
    (source, table), widths = frame.operands(op), op.integers("slice_sizes")
    n = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    window = n.offset_dims, n.collapsed_slice_dims
    batching = n.operand_batching_dims, n.start_indices_batching_dims
    windows = _Windows(n, len(widths), *window, *batching, n.start_index_map)

    def element(index: Index) -> Value:
        given, offsets = windows.locate(index, table)
        starts = {a: _clamped(start, source.shape[a] - widths[a]) for a, start in given.items()}
        return source.at(_shifted([starts.get(a, 0) for a in range(len(widths))], offsets))

    return [Lazy(frame.code, op.results[0].shape, element, source, table)]


def _gather_rereads(op: Operation, n: int) -> bool:
    return op.results[0].size > op.operands[n].size or max(op.integers("slice_sizes")) > 1


def _scatter(frame: Frame, op: Operation) -> list[Array]:
    """Updates apply in order, or in any order in a team, as in XLA's on a GPU.

    A window that would stick out is left out whole.
    """
    if len(op.results) > 1:
        raise Unsupported("scatter into several arrays")
    target = _target(frame, op, frame.operands(op)[1:2])
    _, table, updates = frame.operands(op)
    n = stablehlo.ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"])
    window = n.update_window_dims, n.inserted_window_dims
    batching = n.input_batching_dims, n.scatter_indices_batching_dims
    windows = _Windows(n, len(target.shape), *window, *batching, n.scattered_dims_to_operand_dims)
    widths = {a: updates.shape[b] for a, b in zip(windows.window_axes, window[0], strict=True)}

    for index in target.writing(updates.shape):
        given, offsets = windows.locate(index, table)
        starts, fits = [0] * len(target.shape), None
        for axis, start in given.items():
            highest = target.shape[axis] - widths.get(axis, 1)
            starts[axis] = _clamped(start, highest)
            inside = (start >= 0) & (start <= min(highest, np.iinfo(start.dtype).max))
            fits = inside & fits if fits else inside
        place = _shifted(starts, offsets)

        def combined(old: Value, index: Index = index) -> Value:
            return translator.apply(frame, op.regions[0], [old, updates.at(index)])[0]

        if isinstance(target, Memory) and target.is_shared:
            with frame.code.when(fits or frame.code.constant(True, BOOL)):
                target.update_atomically(place, combined)
        else:
            target.set(place, combined(target.at(place)), fits)
    return [target]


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
    "dynamic_slice": Rule(_dynamic_slice, "lazy"),
    "dynamic_update_slice": Rule(_dynamic_update_slice, "eager"),
    "gather": Rule(_gather, "lazy", _gather_rereads),
    "scatter": Rule(_scatter, "eager", lambda op, n: n == 1),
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
