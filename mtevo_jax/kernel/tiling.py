"""How many robots a CPU runs side by side, and along which axis. It never changes a result."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

from jax.extend.mlir import ir

from mtevo_jax.kernel.graph import Block, Operation
from mtevo_jax.kernel.layout import Axis, Layout
from mtevo_jax.kernel.scalars import ELEMENTWISE

# Moving an element of a large operand into its lane takes as long as this many operations.
TRANSPOSING_COST, LARGE_OPERAND = 8, 1024
USUAL_TURNS = 100  # of a loop whose end is not known


def choose_layout(
    block: Block, axes: Sequence[Axis], lanes: int | None, vector_bytes: int
) -> Layout:
    """The lane axis and the tile that waste least.

    A function of bytes gets more lanes. One that only dips into large arrays of its own gets one.
    """
    work = _work(block)
    # Two vectors of words keep the processor busy while one waits for a result.
    widest = lanes or (vector_bytes if 2 * work["bytes"] > work.total() else vector_bytes // 2)
    tiles = {widest} if lanes else {1, widest // 2, widest}

    def cost(layout: Layout) -> float:
        moved = sum(
            tensor.size * math.prod(axis.size for axis in axes if axis.has[n])
            for n, tensor in enumerate(block.arguments)
            if tensor.size > LARGE_OPERAND and layout.stride(n) > 1
        )
        slowness = (layout.tile + widest / 2) / (1 + widest / 2)  # of a tile, over a lone robot
        return math.prod(layout.counts) * (1 + work.total()) * slowness + TRANSPOSING_COST * moved

    # On a tie the innermost axis wins, since outer ones tend to carry what robots share.
    choices = itertools.product(reversed(range(len(axes))), sorted(tiles))
    return min((Layout(axes, axis, tile) for axis, tile in choices), key=cost)


def _work(block: Block) -> Counter[str]:
    """Roughly how many elements it computes: of `bytes`, and of `others`."""
    work: Counter[str] = Counter()
    for op in block.operations:
        result = op.results[0]
        if op.name in ELEMENTWISE or op.name in ("reduce", "dot_general"):
            is_bytes = result.dtype.itemsize == 1 and result.dtype.kind != "b"
            work["bytes" if is_bytes else "others"] += max(
                one.size for one in (result, *op.operands)
            )
        elif op.name in ("while", "case"):
            inner = sum(map(_work, op.regions), Counter[str]())
            work.update(
                {kind: n * (_turns(op) if op.name == "while" else 1) for kind, n in inner.items()}
            )
    return work


def _turns(loop: Operation) -> int:
    """A scan's test compares its counter with a constant."""
    first, *_ = loop.regions[0].operations or [loop]
    if (
        first.name == "constant"
        and first.results[0].dtype.kind == "i"
        and not first.results[0].shape
    ):
        return max(int(ir.DenseIntElementsAttr(first.attributes["value"])[0]), 1)
    return USUAL_TURNS
