"""Operations that go along an axis: reductions, products, running totals and sorting.

The order of their terms depends on the array's shape alone, so floats round alike everywhere.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from mtevo_jax.kernel.arrays import (
    MAX_UNROLLED,
    Array,
    Constant,
    Index,
    Lazy,
    indices,
)
from mtevo_jax.kernel.code import I32, Code, Value, Variable
from mtevo_jax.kernel.graph import Operation, Tensor, Unsupported
from mtevo_jax.kernel.scalars import ELEMENTWISE, convert
from mtevo_jax.kernel.translator import Frame, apply

# A product of over this many terms is summed in strands. These decide how its floats round.
LONG_SUM, STRANDS = 32, 4
Step = Callable[[list[Value], Index], list[Value]]


def _fold(
    code: Code, shape: Sequence[int], firsts: list[Value], varying: bool, step: Step
) -> list[Value]:
    """Carry values through `step` at every index."""
    totals = [Variable(code.splat(first) if varying else first) for first in firsts]
    for index in indices(code, shape):
        for total, value in zip(
            totals, step([total.get() for total in totals], index), strict=True
        ):
            total.set(value)
    return [total.get() for total in totals]


def _merged(axes: Sequence[int], along: Index, others: Index) -> Index:
    """An index with the entries `along` at those axes, and the `others` in order around them."""
    placed, rest = dict(zip(axes, along, strict=True)), iter(others)
    return [placed[a] if a in placed else next(rest) for a in range(len(along) + len(others))]


def reduce(frame: Frame, op: Operation) -> list[Array]:
    code, count, axes = frame.code, len(op.results), sorted(op.integers("dimensions"))
    arrays, firsts = frame.operands(op)[:count], [a.at(()) for a in frame.operands(op)[count:]]
    # A lazy result is read after this frame has moved on, so the region keeps what it needs.
    scope = frame.inner(op.regions[0])

    def element(number: int, index: Index) -> Value:
        def step(totals: list[Value], along: Index) -> list[Value]:
            terms = [array.at(_merged(axes, along, index)) for array in arrays]
            return apply(scope, op.regions[0], totals + terms)

        sizes = [arrays[0].shape[axis] for axis in axes]
        return _fold(code, sizes, firsts, op.results[0].varying, step)[number]

    sources = [*arrays, *scope.arrays.values()]
    return [Lazy(code, op.results[0].shape, partial(element, n), sources) for n in range(count)]


def dot(frame: Frame, op: Operation) -> list[Array]:
    """The loops follow the larger operand through memory. Floats use fused multiply-adds."""
    code, (left, right), result = frame.code, frame.operands(op), op.results[0]
    n = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    left_axes = [*n.lhs_batching_dimensions, *n.lhs_contracting_dimensions]
    right_axes = [*n.rhs_batching_dimensions, *n.rhs_contracting_dimensions]
    lengths = [left.shape[axis] for axis in n.lhs_contracting_dimensions] or [1]
    shared, summed = len(n.lhs_batching_dimensions), len(n.lhs_contracting_dimensions)
    split, zero = len(left.shape) - summed, code.constant(0, result.dtype)

    def add(index: Index, total: Value, along: Index) -> Value:
        along = [*index[:shared], *along[:summed]]
        a = convert(left.at(_merged(left_axes, along, index[shared:split])), result.dtype)
        b = convert(right.at(_merged(right_axes, along, index[split:])), result.dtype)
        return a.fma(b, total) if result.dtype.kind == "f" else ELEMENTWISE["add"](a * b, total)

    def by_element(index: Index) -> Value:
        totals = [zero] * (STRANDS if result.dtype.kind == "f" and lengths[-1] > LONG_SUM else 1)
        for turns, terms in _in_groups(lengths, len(totals)):

            def step(totals: list[Value], turn: Index, terms: Any = terms) -> list[Value]:
                added = list(map(partial(add, index), totals, terms(turn)))
                return added + totals[len(added) :]

            totals = _fold(code, turns, totals, result.varying, step)
        return sum(totals[1:], totals[0])

    larger, its_axes = max(
        (right, right_axes), (left, left_axes), key=lambda pair: math.prod(pair[0].shape)
    )
    if len(larger.shape) - 1 in its_axes[shared:] or math.prod(larger.shape) <= MAX_UNROLLED:
        return [Lazy(code, result.shape, by_element, [left, right])]
    target = frame.allocate(result).fill(Lazy(code, result.shape, lambda index: zero, []))
    # A few rows take a few terms at a time, so that each element that is loaded is used again.
    for rows in _groups(code, result.shape[:-1]):
        for terms in _groups(code, lengths):
            for column in indices(code, result.shape[-1:], most=STRANDS):
                places = [[*row, *column] for row in rows]
                sums = [functools.reduce(partial(add, at), terms, target.at(at)) for at in places]
                for place, total in zip(places, sums, strict=True):
                    target.set(place, total)
    return [target]


def _in_groups(shape: Sequence[int], width: int) -> list[tuple[list[int], Callable[..., Any]]]:
    """Loops that take that many indices at a time: their shapes, and each iteration's indices."""

    def group(first: int, count: int, turn: Index) -> list[Index]:
        return [[*turn[:-1], turn[-1] * width + (first + k)] for k in range(count)]

    if not shape:
        return [([], lambda turn: [turn])]
    whole, spare = divmod(shape[-1], width)
    rest = [([*shape[:-1], 1], partial(group, shape[-1] - spare, spare))] if spare else []
    return [([*shape[:-1], whole], partial(group, 0, width)), *rest]


def _groups(code: Code, shape: Sequence[int]) -> Iterator[list[Index]]:
    for turns, group in _in_groups(shape, STRANDS):
        yield from map(group, indices(code, turns, most=1))


def count_products(op: Operation) -> int:
    axes = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    terms = math.prod(op.operands[0].shape[axis] for axis in axes.lhs_contracting_dimensions)
    return op.results[0].size * terms


def dot_rereads(op: Operation, n: int) -> bool:
    return count_products(op) > op.operands[n].size


def cumulate(frame: Frame, op: Operation) -> list[Array]:
    """The windows of `cumsum` and similar, which reach from one end of one axis to each element."""
    tensor, widths = op.results[0], op.integers("window_dimensions")
    axis = int(np.argmax(widths))
    length, padding = tensor.shape[axis], np.array(ir.DenseElementsAttr(op.attributes["padding"]))
    padding = np.broadcast_to(padding, (len(widths), 2))
    spacing = ("window_strides", "base_dilations", "window_dilations")
    if (
        len(op.results) > 1
        or {step for name in spacing for step in op.integers(name)} != {1}
        or (tensor.shape, math.prod(widths)) != (op.operands[0].shape, length)
        or sorted(padding[axis]) != [0, length - 1]
        or np.delete(padding, axis, 0).any()
    ):
        raise Unsupported("reduce_window")
    (source, first), target = frame.operands(op), frame.allocate(tensor)

    def step(others: Index, totals: list[Value], along: Index) -> list[Value]:
        index = _merged([axis], [length - 1 - along[0]] if padding[axis, 1] else along, others)
        totals = apply(frame, op.regions[0], [*totals, source.at(index)])
        target.set(index, totals[0])
        return totals

    for others in indices(frame.code, np.delete(tensor.shape, axis).tolist()):
        _fold(frame.code, [length], [first.at(())], tensor.varying, partial(step, others))
    return [target]


def sort(frame: Frame, op: Operation) -> list[Array]:
    """Batcher's merge exchange, whose comparisons are the same in every lane. It is made stable."""
    code, shape = frame.code, op.results[0].shape
    axis = op.attributes["dimension"].value % len(shape)
    columns = [frame.claim(op, old, new) for old, new in zip(op.operands, op.results, strict=True)]
    if shape[axis] < 2 or not all(shape):
        return list(columns)
    places = frame.allocate(Tensor(shape, I32, op.results[0].varying))
    places.fill(Lazy(code, shape, lambda index: code.constant(index[axis]), []))
    passes = Constant(code, np.array(_merge_exchange(shape[axis]), np.int32))

    def precedes(first: list[Value], other: list[Value]) -> Value:
        pairs = zip(first[:-1], other[:-1], strict=True)
        return apply(frame, op.regions[0], [value for pair in pairs for value in pair])[0]

    with code.count(math.prod(shape) // shape[axis]) as row, code.count(passes.shape[0]) as number:
        sizes = np.delete(shape, axis).tolist()
        others = [row // math.prod(sizes[n + 1 :]) % size for n, size in enumerate(sizes)]
        bit, wanted, distance = (passes.at([number, n]) for n in range(3))
        with code.count(shape[axis] - distance) as low, code.when((low & bit).equals(wanted)):
            here, there = (_merged([axis], [place], others) for place in (low, low + distance))
            a, b = ([column.at(index) for column in (*columns, places)] for index in (here, there))
            swaps = precedes(b, a) | (~precedes(a, b) & (b[-1] < a[-1]))
            for column, first, other in zip((*columns, places), a, b, strict=True):
                column.set(here, swaps.select(other, first))
                column.set(there, swaps.select(first, other))
    return list(columns)


def _merge_exchange(length: int) -> list[tuple[int, int, int]]:
    """Passes (p, r, d), each of which orders i and i + d wherever i & p is r (Knuth, 5.2.2 M)."""
    powers = [2**n for n in reversed(range((length - 1).bit_length()))]
    return [each for p in powers for each in [(p, 0, p), *((p, p, q - p) for q in powers if q > p)]]
