"""Matrix products. How their floats round depends on the shapes alone, and not on the loops."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from jax.extend.mlir.dialects import stablehlo

from mtevo_jax.kernel.arrays import Array, Index, Lazy, Memory, indices
from mtevo_jax.kernel.code import Code, Value
from mtevo_jax.kernel.graph import Operation, Tensor
from mtevo_jax.kernel.reductions import fold, merged
from mtevo_jax.kernel.scalars import ELEMENTWISE, convert
from mtevo_jax.kernel.translator import Frame

# A long sum along memory is taken as several strands. Changing these would change results.
LONG_SUM, STRANDS, SMALL_MATRIX = 32, 4, 512
BLOCK = 4  # rows and terms that a large product takes at a time
LARGE_PRODUCT = 4096  # multiplications


def dot(frame: Frame, op: Operation) -> list[Array]:
    """Floats use fused multiply-adds. Strand s sums every fourth term from term s on."""
    code, (left, right), result = frame.code, frame.operands(op), op.results[0]
    n = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    left_axes = [*n.lhs_batching_dimensions, *n.lhs_contracting_dimensions]
    right_axes = [*n.rhs_batching_dimensions, *n.rhs_contracting_dimensions]
    lengths = [left.shape[axis] for axis in n.lhs_contracting_dimensions] or [1]
    shared, summed = len(n.lhs_batching_dimensions), len(n.lhs_contracting_dimensions)
    split, is_float = len(left.shape) - summed, result.dtype.kind == "f"
    larger, its_axes = max((right, right_axes), (left, left_axes), key=lambda x: _size(x[0]))
    is_along_memory = len(larger.shape) - 1 in its_axes[shared:] or _size(larger) <= SMALL_MATRIX
    strands = STRANDS if is_float and is_along_memory and lengths[-1] > LONG_SUM else 1
    zero = code.constant(0, result.dtype)

    def of_right(index: Index) -> Value:
        """By the axes that it shares, those that are summed, and its own."""
        return right.at(merged(right_axes, index[: len(right_axes)], index[len(right_axes) :]))

    order = [*right_axes, *(axis for axis in range(len(right.shape)) if axis not in right_axes)]
    columns: Array = Lazy(code, tuple(right.shape[axis] for axis in order), of_right, [right])

    def add(index: Index, total: Value, along: Index) -> Value:
        along = [*index[:shared], *along[:summed]]
        a = convert(left.at(merged(left_axes, along, index[shared:split])), result.dtype)
        b = convert(columns.at([*along, *index[split:]]), result.dtype)
        return a.fma(b, total) if is_float else ELEMENTWISE["add"](a * b, total)

    def by_element(index: Index) -> Value:
        totals = [zero] * strands
        for turns, terms in _in_groups(lengths, strands):

            def step(totals: list[Value], turn: Index, terms: Callable = terms) -> list[Value]:
                added = list(map(partial(add, index), totals, terms(turn)))
                return added + totals[len(added) :]

            totals = fold(code, turns, totals, result.varying, step)
        return sum(totals[1:], totals[0])

    def add_strand(target: Memory, shape: Sequence[int], term: Callable[[Index], Index]) -> None:
        """A block of rows takes a block of terms, so that whatever is loaded is used again."""
        for rows in _blocks(code, result.shape[:-1]):
            for terms in _blocks(code, shape):
                for column in indices(code, result.shape[-1:], most=BLOCK):
                    places = [[*row, *column] for row in rows]
                    sums = [
                        functools.reduce(partial(add, at), map(term, terms), target.at(at))
                        for at in places
                    ]
                    for place, total in zip(places, sums, strict=True):
                        target.set(place, total)

    sides = math.prod(result.shape[shared:split]), math.prod(result.shape[split:])
    is_small = min(sides) < BLOCK or count_products(op) <= LARGE_PRODUCT
    if code.team or (is_along_memory and is_small):
        return [Lazy(code, result.shape, by_element, [left, right])]
    if order != sorted(order) and min(sides) >= BLOCK:
        like = Tensor(columns.shape, op.operands[1].dtype, op.operands[1].varying)
        columns = frame.allocate(like).fill(columns)
    zeros = Lazy(code, result.shape, lambda index: zero, [])
    if strands == 1:
        add_strand(target := frame.allocate(result).fill(zeros), lengths, list)
        return [target]
    # Adding to -0.0 changes no float, not even -0.0.
    target = frame.allocate(result).fill(Lazy(code, result.shape, lambda index: -zero, []))
    partial_sums = frame.allocate(Tensor(result.shape, result.dtype, result.varying))
    (*outer, length), whole = lengths, lengths[-1] // strands
    with code.count(strands) as strand:
        partial_sums.fill(zeros)
        add_strand(partial_sums, [*outer, whole], lambda at: [*at[:-1], strand + at[-1] * strands])
        if length % strands:
            with code.when(strand < length % strands):
                add_strand(
                    partial_sums, [*outer, 1], lambda at: [*at[:-1], strand + whole * strands]
                )
        target.fill(Lazy(code, result.shape, lambda at: target.at(at) + partial_sums.at(at), []))
    return [target]


def count_products(op: Operation) -> int:
    axes = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    terms = math.prod(op.operands[0].shape[axis] for axis in axes.lhs_contracting_dimensions)
    return op.results[0].size * terms


def rereads(op: Operation, n: int) -> bool:
    return count_products(op) > op.operands[n].size


def _size(array: Array) -> int:
    return math.prod(array.shape)


def _in_groups(
    shape: Sequence[int], width: int
) -> list[tuple[list[int], Callable[[Index], list[Index]]]]:
    """Loops that take that many indices at a time: their shapes, and each iteration's indices."""

    def group(first: int, count: int, turn: Index) -> list[Index]:
        return [[*turn[:-1], turn[-1] * width + (first + k)] for k in range(count)]

    if not shape:
        return [([], lambda turn: [turn])]
    whole, spare = divmod(shape[-1], width)
    rest = [([*shape[:-1], 1], partial(group, shape[-1] - spare, spare))] if spare else []
    return [([*shape[:-1], whole], partial(group, 0, width)), *rest]


def _blocks(code: Code, shape: Sequence[int]) -> Iterator[list[Index]]:
    for turns, group in _in_groups(shape, BLOCK):
        yield from map(group, indices(code, turns, most=1))
