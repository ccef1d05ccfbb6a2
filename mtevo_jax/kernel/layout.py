"""How a batch of robots lies in a kernel's operands and results.

One mapped axis runs across a vector's lanes, or across a GPU's neighbouring threads. It is cut
into tiles and goes last, so that neighbouring robots read neighbouring words. An operand that
lacks an axis is shared along it, and never copied.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mtevo_jax.kernel.arrays import Storage, in_memory
from mtevo_jax.kernel.code import BYTE, Value
from mtevo_jax.kernel.graph import Block, Tensor, Unsupported, mark_varying
from mtevo_jax.kernel.operations import RULES
from mtevo_jax.kernel.routines import Routine
from mtevo_jax.kernel.translator import Frame


class Axis(NamedTuple):
    """One `vmap`: its size, and which of the operands have it."""

    size: int
    has: tuple[bool, ...]


class Launch(NamedTuple):
    """A call of a kernel. `lanes` and `costs` are as for `fuse`."""

    block: Block
    source: str  # that tells the block from any other
    axes: Sequence[Axis]
    operands: Sequence[jax.Array]
    lanes: int | None
    costs: jax.Array | None
    is_whole: bool  # a function of a whole population, and not of one robot
    routines: list[Routine]  # that it calls


class Layout(NamedTuple):
    axes: Sequence[Axis]  # outermost first
    lane_axis: int
    tile: int

    @property
    def counts(self) -> list[int]:
        """The size of each axis, with that of the lane axis in tiles."""
        sizes = [axis.size for axis in self.axes]
        return [math.ceil(n / self.tile) if a == self.lane_axis else n for a, n in enumerate(sizes)]

    def has(self, number: int) -> list[bool]:
        """Which axes a buffer has. The results follow the operands, and have them all."""
        return [number >= len(axis.has) or axis.has[number] for axis in self.axes]

    def stride(self, number: int) -> int:
        return self.tile if self.has(number)[self.lane_axis] else 1

    def mark_varying(self, block: Block, lanes: int) -> None:
        for number, tensor in enumerate(block.arguments):
            tensor.varying = min(self.stride(number), lanes) > 1
        mark_varying(block)

    def arrange(self, number: int, operand: jax.Array, order: jax.Array | None = None) -> jax.Array:
        """Spare lanes repeat the last robot, so that they hold nothing out of the ordinary."""
        if self.stride(number) == 1:
            return operand
        axis, tiles = sum(self.has(number)[: self.lane_axis]), self.counts[self.lane_axis]
        before, (size, *after) = operand.shape[:axis], operand.shape[axis:]
        if order is not None:
            operand = jnp.take(operand, order, axis, mode="clip")
        if spare := tiles * self.tile - size:
            last = jax.lax.slice_in_dim(operand, size - 1, size, axis=axis)
            filling = jnp.broadcast_to(last, (*before, spare, *after))
            operand = jnp.concatenate([operand, filling], axis)
        return jnp.moveaxis(operand.reshape(*before, tiles, self.tile, *after), axis + 1, -1)

    def result_type(self, tensor: Tensor) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((*self.counts, *tensor.shape, self.tile), tensor.dtype)

    def restore(self, result: jax.Array, order: jax.Array | None = None) -> jax.Array:
        axis, shape = self.lane_axis, list(result.shape[:-1])
        shape[axis] *= self.tile
        whole = jnp.moveaxis(result, -1, axis + 1).reshape(shape)
        if order is not None:
            return jnp.take(whole, jnp.argsort(order), axis, mode="clip")
        return jax.lax.slice_in_dim(whole, 0, self.axes[axis].size, axis=axis)

    def tile_starts(
        self, block: Block, buffers: Sequence[Value], tile: Value, counts: Sequence[Any]
    ) -> list[Value]:
        """Where that tile begins in each buffer. Tiles are numbered through all the axes."""
        places: list[Value] = []
        for count in reversed(counts):
            places.insert(0, tile % count)
            tile //= count
        starts = []
        for number, tensor in enumerate((*block.arguments, *block.results)):
            start = tile.like(0)
            for place, count, has in zip(places, counts, self.has(number), strict=True):
                start = start * count + place if has else start
            start *= tensor.size * self.stride(number) * tensor.dtype.itemsize
            starts.append(tile.code.offset(buffers[number], BYTE, start))
        return starts


def write_robot(block: Block, layout: Layout, storage: Storage) -> None:
    """Write the code that runs one tile, through the parameters that `parameters` names."""
    for op in block.walk():
        if op.name not in RULES:
            raise Unsupported(f"the operation {op.name}")
        op.rule = RULES[op.name]
    tensors = enumerate((*block.arguments, *block.results))
    memories = [in_memory(storage.code, f"%buffer{n}", t, layout.stride(n)) for n, t in tensors]
    arguments = dict(zip(block.arguments, memories, strict=False))
    outputs = memories[len(block.arguments) :]
    layout.mark_varying(block, storage.code.lanes)

    storage.outputs.update(zip(block.results, outputs, strict=True))
    results = Frame(storage, block, arguments).run()
    for memory, array in zip(outputs, results, strict=True):
        memory.fill(array)


def parameters(block: Block, scratch: int, is_shared: bool = False) -> str:
    """XLA gives each result a buffer of its own. Operands may share one, but are only read.

    LLVM would move accesses to `noalias` memory past a barrier, so what a team shares is not that.
    """
    count, written = len(block.arguments), "ptr" if is_shared else "ptr noalias"
    names = [f"ptr noalias readonly %buffer{n}" for n in range(count)]
    names += [f"{written} %buffer{count + n}" for n in range(len(block.results))]
    return ", ".join([*names, *(f"{written} %scratch{n}" for n in range(scratch))])
