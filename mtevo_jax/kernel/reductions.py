"""Operations that go along an axis: reductions, running totals and sorting.

The order of their terms depends on the array's shape alone, so floats round alike everywhere.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from jax.extend.mlir import ir

from mtevo_jax.kernel.arrays import (
    Array,
    Constant,
    Index,
    Lazy,
    indices,
)
from mtevo_jax.kernel.code import I32, Code, Value, Variable
from mtevo_jax.kernel.graph import Operation, Tensor, Unsupported
from mtevo_jax.kernel.translator import Frame, apply

Step = Callable[[list[Value], Index], list[Value]]


def fold(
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


def merged(axes: Sequence[int], along: Index, others: Index) -> Index:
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
            terms = [array.at(merged(axes, along, index)) for array in arrays]
            return apply(scope, op.regions[0], totals + terms)

        sizes = [arrays[0].shape[axis] for axis in axes]
        return fold(code, sizes, firsts, op.results[0].varying, step)[number]

    sources = [*arrays, *scope.arrays.values()]
    return [Lazy(code, op.results[0].shape, partial(element, n), sources) for n in range(count)]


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
        index = merged([axis], [length - 1 - along[0]] if padding[axis, 1] else along, others)
        totals = apply(frame, op.regions[0], [*totals, source.at(index)])
        target.set(index, totals[0])
        return totals

    for others in indices(frame.code, np.delete(tensor.shape, axis).tolist()):
        fold(frame.code, [length], [first.at(())], tensor.varying, partial(step, others))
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
