"""Linear algebra on small matrices, and `top_k`, as loops that update an array in place.

Each element takes its terms in one order, whether or not the loops are unrolled.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from mtevo_jax.kernel.arrays import Array, Elements, Index, Lazy, Registers, Writable, indices
from mtevo_jax.kernel.code import Value
from mtevo_jax.kernel.graph import Operation, Tensor, Unsupported
from mtevo_jax.kernel.scalars import totally_ordered
from mtevo_jax.kernel.translator import Frame

MAX_ROWS = 64  # of a matrix, and of what `top_k` keeps. Larger ones are left to XLA.


@dataclass
class _Slice:
    """One vector or matrix of a batch, with its axes in either `order`."""

    array: Any
    batch: Index
    order: int = 1

    def __getitem__(self, index: tuple[Any, ...]) -> Value:
        return self.array.at([*self.batch, *index[:: self.order]])

    def __setitem__(self, index: tuple[Any, ...], value: Value) -> None:
        self.array.set([*self.batch, *index[:: self.order]], value)

    def swap(self, here: tuple[Any, ...], there: tuple[Any, ...], where: Value) -> None:
        first, other = self[here], self[there]
        self[here], self[there] = where.select(other, first), where.select(first, other)

    def between(self, start: Any, end: Any) -> Iterator[Any]:
        """A loop over indices, which is unrolled if the array is in registers."""
        code = self.array.code
        if isinstance(self.array, Registers):
            yield from range(start, end)
            return
        length = code.constant(end) - start
        with code.when(length > 0), code.count(length) as number:
            yield number + start


def _check_size(frame: Frame, op: Operation, rows: int) -> None:
    if rows > MAX_ROWS or frame.code.team:
        raise Unsupported(f"{op.name} of {rows:,} rows, past the limit of {MAX_ROWS}")


def _workspaces(frame: Frame, op: Operation, *firsts: tuple[Tensor, Elements]) -> list[Writable]:
    """Arrays to update, from their first elements. All are in registers, or else all in memory."""
    _check_size(frame, op, op.operands[0].shape[-2])
    arrays = [(Lazy(frame.code, like.shape, first), like) for like, first in firsts]
    if all(like.size <= frame.code.in_registers for _, like in arrays):
        return [frame.in_registers(array) for array, _ in arrays]
    return [frame.allocate(like).fill(array) for array, like in arrays]


def cholesky(frame: Frame, op: Operation) -> list[Array]:
    """JAX asks for the lower factor. It is NaN if the matrix is not positive definite."""
    shape, size = op.results[0].shape, op.results[0].shape[-1]
    (factor,) = _workspaces(frame, op, (op.results[0], frame.operands(op)[0].at))
    for batch in indices(frame.code, shape[:-2]):
        a = _Slice(factor, batch)
        for j in a.between(0, size):
            a[j, j] = root = (a[j, j] > 0).select(a[j, j].call("sqrt"), math.nan)
            for i in a.between(j + 1, size):
                a[i, j] = entry = a[i, j] * (root.like(1) / root)
                for k in a.between(j + 1, i + 1):
                    a[i, k] = (-entry).fma(a[k, j], a[i, k])

    def element(index: Index) -> Value:
        last = factor.at([*index[:-2], size - 1, size - 1])  # any earlier NaN has reached it
        return last.differs(last).select(last, factor.at(index))

    return [Lazy(frame.code, shape, element, factor)]


def triangular_solve(frame: Frame, op: Operation) -> list[Array]:
    """Every variant is forward substitution, on transposed or reversed matrices."""
    (matrix, given), shape = frame.operands(op), op.results[0].shape
    is_left, is_lower = op.attributes["left_side"].value, op.attributes["lower"].value
    is_transposed = ("NO_TRANSPOSE" in str(op.attributes["transpose_a"])) != is_left
    size, is_unit = matrix.shape[-1], op.attributes["unit_diagonal"].value
    (solution,) = _workspaces(frame, op, (op.results[0], given.at))

    def row(step: Any) -> Any:
        return step if is_lower != is_transposed else size - 1 - step

    for batch in indices(frame.code, shape[:-2]):
        a = _Slice(matrix, batch, -1 if is_transposed else 1)
        x = _Slice(solution, batch, 1 if is_left else -1)
        for step in x.between(0, size):
            j = row(step)
            scale = a[j, j].like(1) if is_unit else a[j, j].like(1) / a[j, j]
            for column in x.between(0, shape[-1 if is_left else -2]):
                x[j, column] = known = x[j, column] * scale
                for i in map(row, x.between(step + 1, size)):
                    x[i, column] = (-known).fma(a[i, j], x[i, column])
    return [solution]


def lu(frame: Frame, op: Operation) -> list[Array]:
    """Partial pivoting, as in LAPACK. Each lane has its own pivot, so rows swap by selection."""
    code, (*batches, rows, columns) = frame.code, op.results[0].shape
    sizes = replace(op.results[0], shape=op.results[1].shape)
    numbered = [(like, lambda index: code.constant(index[-1])) for like in op.results[1:]]
    firsts = (op.results[0], frame.operands(op)[0].at), *numbered
    arrays = _workspaces(frame, op, *firsts, (sizes, lambda _: code.constant(0, sizes.dtype)))
    for batch in indices(code, batches):
        a, pivots, order, largest = (_Slice(array, batch) for array in arrays)
        for j in a.between(0, min(rows, columns)):
            for i in a.between(j, rows):
                is_larger = abs(a[i, j]) > largest[j,]
                largest[j,] = is_larger.select(abs(a[i, j]), largest[j,])
                pivots[j,] = is_larger.select(code.constant(i), pivots[j,])
            for i in a.between(j + 1, rows):
                is_pivot = pivots[j,].equals(i)
                order.swap((j,), (i,), is_pivot)
                for k in a.between(0, columns):
                    a.swap((j, k), (i, k), is_pivot)
            for i in a.between(j + 1, rows):
                a[i, j] = ratio = a[j, j].equals(0).select(a[i, j], a[i, j] / a[j, j])
                for k in a.between(j + 1, columns):
                    a[i, k] = (-ratio).fma(a[j, k], a[i, k])
    return list(arrays[:3])


def top_k(frame: Frame, op: Operation) -> list[Array]:
    """Insertion sort, in a list with one spare slot. Of equal elements, the first comes first."""
    code, (source,), (*batches, kept) = frame.code, frame.operands(op), op.results[0].shape
    _check_size(frame, op, kept)
    zero = code.constant(0, op.results[0].dtype)
    lists = [frame.allocate(replace(like, shape=(*batches, kept + 1))) for like in op.results]
    lists[0].fill(Lazy(code, lists[0].shape, lambda index: zero))
    ranked = totally_ordered if zero.dtype.kind == "f" else lambda value: value
    for batch in indices(code, batches if kept else [0], most=1):
        values, places = (_Slice(memory, batch) for memory in lists)
        for number in values.between(0, source.shape[-1]):

            def rises(slot: Any, values: _Slice = values, number: Value = number) -> Value:
                return (number <= slot) | (ranked(values[slot + 1,]) > ranked(values[slot,]))

            values[kept,], places[kept,] = source.at([*batch, number]), number
            with code.when(rises(kept - 1)):
                for slot in (kept - 1 - step for step in values.between(0, kept)):
                    does_rise = rises(slot)
                    values.swap((slot,), (slot + 1,), does_rise)
                    places.swap((slot,), (slot + 1,), does_rise)
    return [Lazy(code, op.results[0].shape, memory.at, memory) for memory in lists]
