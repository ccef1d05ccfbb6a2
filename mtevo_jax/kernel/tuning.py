"""Choices that follow from a rough count of a function's work. None of them changes a result."""

import itertools
import math
from collections.abc import Iterator, Sequence

from jax.extend.mlir import ir

from mtevo_jax.kernel.arrays import MAX_UNROLLED
from mtevo_jax.kernel.graph import Block, Operation
from mtevo_jax.kernel.layout import Axis, Layout
from mtevo_jax.kernel.reductions import count_products
from mtevo_jax.kernel.scalars import ELEMENTARY, ELEMENTWISE

# Costs are counted in instructions.
ELEMENTARY_COST = 20  # of `exp`, `sin` and so on
WAKING_COST = 50_000  # of a thread
TRANSPOSING_COST, LARGE_OPERAND = 8, 1024  # of moving an element of a large operand to its lane
UNCACHED_COST, CACHE_BYTES = 6, 2**18  # of an element of an array that outgrows the cache
USUAL_ITERATIONS = 100  # of a loop whose end is not known
# LLVM compiles this many instructions in the time that XLA takes to start, and for an operation.
FREE_INSTRUCTIONS, INSTRUCTIONS_FOR_AN_OPERATION = 4000, 12
REGISTER_LIMITS = (32, 16, 8, 4, 2)  # elements of one array


def choose_layout(
    block: Block, axes: Sequence[Axis], lanes: int | None, vector_bytes: int, max_threads: int
) -> tuple[Layout, int]:
    """The fastest lane axis and tile on a CPU, and the number of threads that are worth waking.

    A function of bytes gets more lanes. A robot runs alone if it only dips into large arrays, or
    if its own arrays can fill the lanes and would not fit in the cache side by side.
    """
    work = list(_work(block))
    total = sum(count for _, count in work)
    in_bytes = sum(count for op, count in work if op.results[0].dtype.name in ("int8", "uint8"))
    # Two vectors of words keep the processor busy while one waits for a result.
    widest = lanes or (vector_bytes if 2 * in_bytes > total else vector_bytes // 2)

    def cost_of_a_tile(tile: int) -> float:
        if tile == 1:
            return sum(count / (vector_bytes / 8 if _vectorises(op) else 1) for op, count in work)
        uncached = sum(count for op, count in work if _written_bytes(op) * tile > CACHE_BYTES)
        return (total + UNCACHED_COST * uncached) * (tile + widest / 2) / (1 + widest / 2)

    tiles = {widest} if lanes else {1, widest // 2, widest}
    costs = {tile: 1 + cost_of_a_tile(tile) for tile in sorted(tiles)}

    def threads(layout: Layout) -> int:
        count = math.prod(layout.counts)
        return max(min(max_threads, count, int(count * costs[layout.tile] / WAKING_COST)), 1)

    def cost(layout: Layout) -> float:
        moved = sum(
            tensor.size * math.prod(axis.size for axis in axes if axis.has[n])
            for n, tensor in enumerate(block.arguments)
            if tensor.size > LARGE_OPERAND and layout.stride(n) > 1
        )
        rounds = math.ceil(math.prod(layout.counts) / threads(layout))
        return rounds * costs[layout.tile] + TRANSPOSING_COST * moved / threads(layout)

    # On a tie the innermost axis wins, since outer ones tend to carry what robots share.
    choices = itertools.product(reversed(range(len(axes))), costs)
    best = min((Layout(axes, axis, tile) for axis, tile in choices), key=cost)
    return best, threads(best)


def most_in_registers(block: Block) -> int:
    """The size up to which arrays are unrolled, so that compiling follows the program's length."""
    sizes = [(op.results[0].size, count) for op in block.walk() if (count := _instructions(op))]
    budget = FREE_INSTRUCTIONS + INSTRUCTIONS_FOR_AN_OPERATION * len(sizes)

    def fits(limit: int) -> bool:
        unrolled = (min(count, MAX_UNROLLED) for size, count in sizes if size <= limit)
        return sum(unrolled) <= budget

    return next(filter(fits, REGISTER_LIMITS), REGISTER_LIMITS[-1])


def _work(block: Block, times: int = 1) -> Iterator[tuple[Operation, int]]:
    """Each operation, with the instructions that it takes in all."""
    for op in block.operations:
        yield op, times * _instructions(op)
        for region in op.regions if op.name in ("while", "case", "call") else []:
            yield from _work(region, times * (_iterations(op) if op.name == "while" else 1))


def _instructions(op: Operation) -> int:
    size = op.results[0].size
    if op.name == "dot_general":
        return count_products(op)
    if op.name == "sort":
        return size * size.bit_length() ** 2
    if op.name in ("reduce", "reduce_window"):
        return op.operands[0].size
    return size * (ELEMENTARY_COST if op.name in ELEMENTARY else op.name in ELEMENTWISE)


def _vectorises(op: Operation) -> bool:
    """Whether LLVM can run it along the last axis of one robot's array."""
    shape = op.results[0].shape
    is_long = bool(shape) and shape[-1] >= 16
    if op.name == "dot_general":
        return is_long and len(shape) > 1
    return is_long and op.name in ELEMENTWISE and op.name not in ("sine", "cosine", "tan")


def _written_bytes(op: Operation) -> int:
    return op.results[0].size * op.results[0].dtype.itemsize


def _iterations(loop: Operation) -> int:
    """A scan's test compares its counter with a constant."""
    first, *_ = loop.regions[0].operations or [loop]
    if (
        first.name == "constant"
        and first.results[0].dtype.kind == "i"
        and not first.results[0].shape
    ):
        return max(int(ir.DenseIntElementsAttr(first.attributes["value"])[0]), 1)
    return USUAL_ITERATIONS
