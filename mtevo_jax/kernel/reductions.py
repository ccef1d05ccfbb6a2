"""Operations that go along an axis: reductions, matrix products, running totals and sorting.

The order of their terms depends on the array's shape alone, so floats round alike everywhere. Only
a GPU's teams choose their own order, as XLA does.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from mtevo_jax.kernel.arrays import Array, Constant, Index, Lazy, Memory, Shape, indices, unravel
from mtevo_jax.kernel.code import I32, Code, Value, Variable
from mtevo_jax.kernel.graph import Operation, Tensor, Unsupported
from mtevo_jax.kernel.scalars import ELEMENTWISE, convert, minimum
from mtevo_jax.kernel.translator import Frame, apply

MAX_SERIAL = 64  # terms that one thread of a team takes in a row
# A long sum along memory is taken as several strands. Changing these would change results.
LONG_SUM, STRANDS, SMALL_MATRIX = 32, 4, 512
BLOCK = 4  # rows and terms that a large product takes at a time
LARGE_PRODUCT = 4096  # multiplications

Values = list[Value]
Terms = Callable[[Index, Index], Values]
Group = Callable[[Index], list[Index]]
Step = Callable[[Values, Index], Values]


def fold(code: Code, shape: Sequence[int], firsts: Values, varying: bool, step: Step) -> Values:
    """Carry values through `step` at every index."""
    if code.is_folding:  # a variable would hide the constants
        return reduce(step, indices(code, shape), firsts)
    totals = [Variable(code.splat(first) if varying else first) for first in firsts]
    for index in indices(code, shape):
        values = step([total.get() for total in totals], index)
        for total, value in zip(totals, values, strict=True):
            total.set(value)
    return [total.get() for total in totals]


def merged(axes: Sequence[int], along: Index, others: Index) -> Index:
    """An index with the entries `along` at those axes, and the `others` in order around them."""
    placed, rest = dict(zip(axes, along, strict=True)), iter(others)
    return [placed[a] if a in placed else next(rest) for a in range(len(along) + len(others))]


def reduction(frame: Frame, op: Operation) -> list[Array]:
    code, count, axes = frame.code, len(op.results), sorted(op.integers("dimensions"))
    arrays, firsts = frame.operands(op)[:count], [a.at(()) for a in frame.operands(op)[count:]]
    shape, sizes = op.results[0].shape, [arrays[0].shape[axis] for axis in axes]
    # A lazy result is read after this frame has moved on, so the region keeps what it needs.
    scope = frame.inner(op.regions[0])

    def folded(shape: Shape, sizes: list[int], terms: Terms, sources: list[Array]) -> list[Array]:
        def element(number: int, index: Index) -> Value:
            def step(totals: Values, along: Index) -> Values:
                return apply(scope, op.regions[0], totals + terms(index, along))

            return fold(code, sizes, firsts, op.results[0].varying, step)[number]

        sources = [*sources, *scope.arrays.values()]
        return [Lazy(code, shape, partial(element, n), *sources) for n in range(count)]

    def terms(index: Index, along: Index) -> Values:
        return [array.at(merged(axes, along, index)) for array in arrays]

    length = math.prod(sizes)
    if not code.team or length <= MAX_SERIAL or math.prod(shape) >= code.team.size:
        return folded(shape, sizes, terms, arrays)

    # A team first reduces pieces of the terms, with a thread for each.
    width = math.isqrt(length)
    pieces = math.ceil(length / width)

    def in_a_piece(index: Index, along: Index) -> Values:
        place = index[-1] * width + along[0]
        found = terms(index[:-1], unravel(minimum(place, length - 1), sizes))
        return list(map((place < length).select, found, firsts))

    pairs = zip(op.results, folded((*shape, pieces), [width], in_a_piece, []), strict=True)
    totals = [frame.copy(array, replace(like, shape=array.shape)) for like, array in pairs]
    return folded(shape, [pieces], lambda i, along: [t.at([*i, *along]) for t in totals], totals)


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
    columns: Array = Lazy(code, shape, lambda at: right.at([at[n] for n in places]), right)

    def add(index: Index, total: Value, along: Index) -> Value:
        along = [*index[:shared], *along[:summed]]
        a = convert(left.at(merged(left_axes, along, index[shared:split])), result.dtype)
        b = convert(columns.at([*along, *index[split:]]), result.dtype)
        return a.fma(b, total) if is_float else ELEMENTWISE["add"](a * b, total)

    def by_element(index: Index) -> Value:
        totals = [zero] * strands
        for loops, terms in _in_groups(lengths, strands):

            def step(totals: Values, at: Index, terms: Group = terms) -> Values:
                added = list(map(partial(add, index), totals, terms(at)))
                return added + totals[len(added) :]

            totals = fold(code, loops, totals, result.varying, step)
        return sum(totals[1:], totals[0])

    def one_strand(strand: int, target: Memory) -> Memory:
        """A block of rows takes a block of terms, so that whatever is loaded is used again."""
        target.fill(Lazy(code, result.shape, lambda index: zero))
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
        return [Lazy(code, result.shape, by_element, left, right)]
    if is_wide and order != sorted(order):
        columns = frame.allocate(replace(second, shape=shape)).fill(columns)
    target = one_strand(0, frame.allocate(result))
    spare = frame.allocate(replace(result)) if strands > 1 else target
    for strand in range(1, strands):
        one_strand(strand, spare)
        target.fill(Lazy(code, result.shape, lambda at: target.at(at) + spare.at(at)))
    return [target]


def count_products(op: Operation) -> int:
    axes = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    terms = math.prod(op.operands[0].shape[axis] for axis in axes.lhs_contracting_dimensions)
    return op.results[0].size * terms


def dot_rereads(op: Operation, n: int) -> bool:
    return count_products(op) > op.operands[n].size


def _in_groups(shape: Sequence[int], width: int) -> list[tuple[list[int], Group]]:
    """Loops that take that many indices at a time: their shapes, and each iteration's indices."""

    def group(first: int, count: int, at: Index) -> list[Index]:
        return [[*at[:-1], at[-1] * width + (first + k)] for k in range(count)]

    if not shape:
        return [([], lambda at: [at])]
    whole, spare = divmod(shape[-1], width)
    rest = [([*shape[:-1], 1], partial(group, shape[-1] - spare, spare))] if spare else []
    return [([*shape[:-1], whole], partial(group, 0, width)), *rest]


def _blocks(code: Code, shape: Sequence[int]) -> Iterator[list[Index]]:
    for loops, group in _in_groups(shape, BLOCK):
        yield from map(group, indices(code, loops, most=1))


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
    if target.is_shared:
        return [_by_doubling(frame, op, axis, -1 if padding[axis, 1] else 1, target)]

    def step(others: Index, totals: Values, along: Index) -> Values:
        index = merged([axis], [length - 1 - along[0]] if padding[axis, 1] else along, others)
        totals = apply(frame, op.regions[0], [*totals, source.at(index)])
        target.set(index, totals[0])
        return totals

    for others in indices(frame.code, np.delete(tensor.shape, axis).tolist()):
        fold(frame.code, [length], [first.at(())], tensor.varying, partial(step, others))
    return [target]


def _by_doubling(frame: Frame, op: Operation, axis: int, direction: int, totals: Memory) -> Memory:
    """Hillis and Steele's scan: each pass adds the total from twice as far back."""
    length, spare = totals.shape[axis], frame.allocate(replace(op.results[0]))
    totals.fill(frame.operands(op)[0])
    for power in range((length - 1).bit_length()):
        for index in spare.writing(totals.shape):
            place = index[axis] - direction * 2**power
            is_inside = place.unsigned() < length
            earlier = [is_inside.select(place, 0) if a == axis else i for a, i in enumerate(index)]
            own = totals.at(index)
            (total,) = apply(frame, op.regions[0], [totals.at(earlier), own])
            spare.set(index, is_inside.select(total, own))
        totals, spare = spare, totals
    return totals


def sort(frame: Frame, op: Operation) -> list[Array]:
    """Batcher's merge exchange, whose comparisons are the same in every lane. It is made stable."""
    code, shape = frame.code, op.results[0].shape
    axis = op.attributes["dimension"].value % len(shape)
    columns = [frame.claim(op, old, new) for old, new in zip(op.operands, op.results, strict=True)]
    if shape[axis] < 2 or not all(shape):
        return list(columns)
    places = frame.allocate(Tensor(shape, I32, op.results[0].varying))
    places.fill(Lazy(code, shape, lambda index: code.constant(index[axis])))
    passes = Constant(code, np.array(_merge_exchange(shape[axis]), np.int32))

    def precedes(first: Values, other: Values) -> Value:
        pairs = zip(first[:-1], other[:-1], strict=True)
        return apply(frame, op.regions[0], [value for pair in pairs for value in pair])[0]

    # A team divides the rows if they outnumber a row's elements, and else each pass's comparisons.
    rows: int = math.prod(shape) // shape[axis]
    divided: Any = code.divided if places.is_shared else code.count
    over_rows = divided if rows > shape[axis] else code.count
    with over_rows(rows) as row, code.count(passes.shape[0]) as number:
        others = unravel(row, np.delete(shape, axis).tolist())
        bit, wanted, distance = (passes.at([number, n]) for n in range(3))
        with divided(shape[axis] - distance) as low, code.when((low & bit).equals(wanted)):
            here, there = (merged([axis], [place], others) for place in (low, low + distance))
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
