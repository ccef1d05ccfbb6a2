"""Reading and writing at computed indices. As in XLA, none of them can leave its array."""

from functools import partial
from typing import Any

import numpy as np
from jax.extend.mlir.dialects import stablehlo

from mtevo_jax.kernel.arrays import Array, Index, Lazy, Memory, Move, Shape, Writable
from mtevo_jax.kernel.code import BOOL, I32, Value
from mtevo_jax.kernel.graph import Operation, Unsupported
from mtevo_jax.kernel.scalars import convert, maximum, minimum
from mtevo_jax.kernel.translator import Frame, apply


def _clamped(start: Value, highest: int) -> Any:
    if highest == 0:
        return 0
    start = convert(minimum(maximum(start, 0), min(highest, np.iinfo(start.dtype).max)), I32)
    return start if start.number is None else int(start.number)


def moved(starts: Index, offsets: Index) -> Index:
    return [a if b == 0 else b if a == 0 else a + b for a, b in zip(starts, offsets, strict=True)]


def _window(starts: list[Array], whole: Array, shape: Shape) -> Move:
    """From an index into a window of that shape to one into the whole array."""
    axes = zip(starts, whole.shape, shape, strict=True)
    return partial(moved, [_clamped(start.at(()), size - width) for start, size, width in axes])


def dynamic_slice(frame: Frame, op: Operation) -> list[Array]:
    (source, *given), shape = frame.operands(op), op.results[0].shape
    place = _window(given, source, shape)
    return [Lazy(frame.code, shape, lambda index: source.at(place(index)), source)]


def _target(frame: Frame, op: Operation, places: list[Array]) -> Writable:
    """The array to update. It stays in registers if the places are known, and so do its zeros."""
    given = (value for array in places for value in frame.in_registers(array).values)
    if frame.code.is_folding and all(value.number is not None for value in given):
        return frame.in_registers(frame.operands(op)[0])
    return frame.claim(op, op.operands[0], op.results[0])


def dynamic_update_slice(frame: Frame, op: Operation) -> list[Array]:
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


def gather(frame: Frame, op: Operation) -> list[Array]:
    """A window that would stick out is moved inside."""
    (source, table), widths = frame.operands(op), op.integers("slice_sizes")
    n = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    window = n.offset_dims, n.collapsed_slice_dims
    batching = n.operand_batching_dims, n.start_indices_batching_dims
    windows = _Windows(n, len(widths), *window, *batching, n.start_index_map)

    def element(index: Index) -> Value:
        given, offsets = windows.locate(index, table)
        starts = {a: _clamped(start, source.shape[a] - widths[a]) for a, start in given.items()}
        return source.at(moved([starts.get(a, 0) for a in range(len(widths))], offsets))

    return [Lazy(frame.code, op.results[0].shape, element, source, table)]


def gather_rereads(op: Operation, n: int) -> bool:
    return op.results[0].size > op.operands[n].size or max(op.integers("slice_sizes")) > 1


def scatter(frame: Frame, op: Operation) -> list[Array]:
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
        place = moved(starts, offsets)

        def combined(old: Value, index: Index = index) -> Value:
            return apply(frame, op.regions[0], [old, updates.at(index)])[0]

        if isinstance(target, Memory) and target.is_shared:
            with frame.code.when(fits or frame.code.constant(True, BOOL)):
                target.update_atomically(place, combined)
        else:
            target.set(place, combined(target.at(place)), fits)
    return [target]
