"""Choices that follow from a rough count of a function's work. None of them changes a result."""

import math
from collections.abc import Iterator, Sequence

from jax.extend.mlir import ir

from mtevo_jax.kernel import routines
from mtevo_jax.kernel.code import Code
from mtevo_jax.kernel.graph import Block, Operation
from mtevo_jax.kernel.layout import Axis, Layout
from mtevo_jax.kernel.reductions import count_products
from mtevo_jax.kernel.scalars import ELEMENTARY, ELEMENTWISE

# Costs are counted in instructions.
ELEMENTARY_COST = 20  # of `exp`, `sin` and so on
ROUTINE_COST = 20_000  # of a specialised step, which is not traced to count it
WAKING_COST = 50_000  # of a thread
TRANSPOSING_COST, LARGE_OPERAND = 8, 1024  # of moving an element of a large operand to its lane
UNCACHED_COST, CACHE_BYTES = 2, 2**18  # of an element of an array that outgrows the cache
USUAL_ITERATIONS = 100  # of a loop whose end is not known
# LLVM compiles this many instructions in the time that XLA takes to start, and for an operation.
FREE_INSTRUCTIONS, INSTRUCTIONS_FOR_AN_OPERATION = 4000, 12
REGISTER_LIMITS = (32, 16, 8, 4, 2)  # elements of one array
# Past these, unrolling a specialised step takes minutes, and its code is no faster than loops.
MAX_FOLDED_WORK, MAX_FOLDED_ARRAY = 800_000, 2500
INDEXING = ("dynamic_slice", "dynamic_update_slice", "gather", "scatter")
# The operand whose elements an operation visits, if those are not its result's.
GOES_OVER = {"reduce": 0, "reduce_window": 0, "top_k": 0, "dynamic_update_slice": 1, "scatter": 2}


def choose_layout(
    block: Block, axes: Sequence[Axis], lanes: int | None, vector_bytes: int, max_threads: int
) -> tuple[Layout, int]:
    """The fastest lane axis and tile on a CPU, and the number of threads that are worth waking.

    A function of bytes gets more lanes. A robot runs alone if it only dips into large arrays, or
    if its own arrays can fill the lanes and would not fit in the cache side by side.
    """
    work = list(_work(block))
    in_bytes = sum(count for op, count in work if op.results[0].dtype.name in ("int8", "uint8"))
    is_of_bytes = 2 * in_bytes > sum(count for _, count in work)
    # Two vectors of words keep the processor busy while one waits for a result.
    widest = lanes or (vector_bytes if is_of_bytes else vector_bytes // 2)

    def slowness(op: Operation, tile: int) -> float:
        """The time that a tile takes for one of its instructions."""
        result = op.results[0]
        if op.name == routines.CALL:  # a wider tile has more running robots to fill vectors with
            return math.ceil(4 * tile / vector_bytes) ** 0.9
        if tile == 1:
            return 8 / vector_bytes if _vectorises(op) else 1
        if op.name in INDEXING and any(x.varying and x.dtype.kind == "i" for x in op.operands[1:]):
            return tile  # each lane has an address of its own
        is_cached = not result.varying or result.size * result.dtype.itemsize * tile <= CACHE_BYTES
        return (tile + widest / 2) / (1 + widest / 2) * (1 if is_cached else UNCACHED_COST)

    def rated(layout: Layout) -> tuple[float, Layout, int]:
        layout.mark_varying(block, layout.tile)
        tiles, each = math.prod(layout.counts), sum(n * slowness(op, layout.tile) for op, n in work)
        threads = max(min(max_threads, tiles, int(tiles * each / WAKING_COST)), 1)
        moved = sum(
            tensor.size * math.prod(axis.size for axis in axes if axis.has[n])
            for n, tensor in enumerate(block.arguments)
            if tensor.size > LARGE_OPERAND and tensor.varying
        )
        cost = math.ceil(tiles / threads) * (1 + each) + TRANSPOSING_COST * moved / threads
        return cost, layout, threads

    # On a tie the innermost axis wins, since outer ones tend to carry what robots share.
    tiles = [widest] if lanes else sorted({1, widest // 2, widest})
    if not lanes and any(op.name == routines.CALL for op, _ in work):
        tiles = [1, 4, 8, 16, 32, 64]
    choices = [Layout(axes, axis, tile) for axis in reversed(range(len(axes))) for tile in tiles]
    return min(map(rated, choices), key=lambda rating: rating[0])[1:]


def most_in_registers(block: Block) -> int:
    """The size up to which arrays are unrolled, so that compiling follows the program's length."""
    sizes = [(op.results[0].size, count) for op in block.walk() if (count := _instructions(op))]
    budget = FREE_INSTRUCTIONS + INSTRUCTIONS_FOR_AN_OPERATION * len(sizes)
    for limit in REGISTER_LIMITS:
        if sum(min(n, Code.max_unrolled) for size, n in sizes if size <= limit) <= budget:
            break
    return limit


def can_unroll(block: Block) -> bool:
    """Whether a specialised step is small enough to be written out element by element."""
    largest = max((op.results[0].size for op in block.walk()), default=0)
    return largest <= MAX_FOLDED_ARRAY and sum(map(_instructions, block.walk())) <= MAX_FOLDED_WORK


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
    if op.name == routines.CALL:
        return ROUTINE_COST
    if op.name in ("cholesky", "triangular_solve", "LuDecomposition"):
        return size * op.operands[0].shape[-1]
    if op.name == "sort":
        return size * size.bit_length() ** 2
    if op.name in GOES_OVER:
        return op.operands[GOES_OVER[op.name]].size
    if op.name in ELEMENTARY:
        return size * ELEMENTARY_COST
    return size if op.name in ELEMENTWISE or op.name in INDEXING else 0


def _vectorises(op: Operation) -> bool:
    """Whether LLVM can run it along the last axis of one robot's array."""
    shape = op.results[0].shape
    is_long = bool(shape) and shape[-1] >= 16
    if op.name == "dot_general":
        return is_long and len(shape) > 1
    return is_long and op.name not in ("sine", "cosine", "tan", "gather", "sort", "reduce", "top_k")


def _iterations(loop: Operation) -> int:
    """A scan's test compares its counter with a constant."""
    first, *_ = loop.regions[0].operations or [loop]
    limit = first.results[0]
    if first.name == "constant" and limit.dtype.kind == "i" and not limit.shape:
        return max(int(ir.DenseIntElementsAttr(first.attributes["value"])[0]), 1)
    return USUAL_ITERATIONS
