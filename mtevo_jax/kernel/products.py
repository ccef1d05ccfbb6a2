"""Matrix products. How their floats round depends on the shapes alone, and not on the loops."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from jax.extend.mlir.dialects import stablehlo

from mtevo_jax.kernel.arrays import Array, Index, Lazy, Memory, indices
from mtevo_jax.kernel.code import Code, Value
from mtevo_jax.kernel.graph import Operation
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
    first, second = op.operands
    larger, its_axes = (first, left_axes) if first.size > second.size else (second, right_axes)
    is_along_memory = len(larger.shape) - 1 in its_axes[shared:] or larger.size <= SMALL_MATRIX
    strands = STRANDS if is_float and is_along_memory and lengths[-1] > LONG_SUM else 1
    zero = code.constant(0, result.dtype)

    # The right operand by the axes that it shares, those that are summed, and its own.
    order = [*right_axes, *(axis for axis in range(len(right.shape)) if axis not in right_axes)]
    shape, places = tuple(right.shape[axis] for axis in order), np.argsort(order)
    columns: Array = Lazy(code, shape, lambda at: right.at([at[n] for n in places]), [right])

    def add(index: Index, total: Value, along: Index) -> Value:
        along = [*index[:shared], *along[:summed]]
        a = convert(left.at(merged(left_axes, along, index[shared:split])), result.dtype)
        b = convert(columns.at([*along, *index[split:]]), result.dtype)
        return a.fma(b, total) if is_float else ELEMENTWISE["add"](a * b, total)

    def by_element(index: Index) -> Value:
        totals = [zero] * strands
        for turns, terms in _in_groups(lengths, strands):

            def step(totals: list[Value], turn: Index, terms: Any = terms) -> list[Value]:
                added = list(map(partial(add, index), totals, terms(turn)))
                return added + totals[len(added) :]

            totals = fold(code, turns, totals, result.varying, step)
        return sum(totals[1:], totals[0])

    def one_strand(strand: int, target: Memory) -> Memory:
        """A block of rows takes a block of terms, so that whatever is loaded is used again."""
        target.fill(Lazy(code, result.shape, lambda index: zero, []))
        for rows in _blocks(code, result.shape[:-1]):
            for block in _blocks(code, [*lengths[:-1], len(range(strand, lengths[-1], strands))]):
                terms = [[*outer, last * strands + strand] for *outer, last in block]
                for column in indices(code, result.shape[-1:], most=BLOCK):
                    ats = [[*row, *column] for row in rows]
                    sums = [reduce(partial(add, at), terms, target.at(at)) for at in ats]
                    for at, total in zip(ats, sums, strict=True):
                        target.set(at, total)
        return target

    is_wide = min(math.prod(result.shape[shared:split]), math.prod(result.shape[split:])) >= BLOCK
    is_large = is_wide and summed == 1 and count_products(op) > LARGE_PRODUCT
    if code.team or code.is_folding or (is_along_memory and not is_large):
        return [Lazy(code, result.shape, by_element, [left, right])]
    if is_wide and order != sorted(order):
        columns = frame.allocate(replace(second, shape=shape)).fill(columns)
    target = one_strand(0, frame.allocate(result))
    spare = frame.allocate(replace(result)) if strands > 1 else target
    for strand in range(1, strands):
        one_strand(strand, spare)
        target.fill(Lazy(code, result.shape, lambda at: target.at(at) + spare.at(at), []))
    return [target]


def count_products(op: Operation) -> int:
    axes = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    terms = math.prod(op.operands[0].shape[axis] for axis in axes.lhs_contracting_dimensions)
    return op.results[0].size * terms


def rereads(op: Operation, n: int) -> bool:
    return count_products(op) > op.operands[n].size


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
