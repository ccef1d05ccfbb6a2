"""Go through a block's operations, and decide where each result is kept.

A result that is read once stays lazy. Any other is computed into registers if it is small, and
into memory if not. Memory that nothing else will read is updated in place, and later used again.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from mtevo_jax.kernel.arrays import (
    MAX_IN_REGISTERS,
    Array,
    Buffer,
    Lazy,
    Memory,
    Registers,
    indices,
    on_stack,
)
from mtevo_jax.kernel.code import POINTER, Code, Value
from mtevo_jax.kernel.graph import Block, Operation, Tensor, Unsupported

MAX_LAZY_DEPTH = 100  # so that Python's stack holds
MAX_ELEMENTS = 2**31 - 1  # of one array over a vector's lanes, since indices have 32 bits


class Translator:
    """What all the blocks of one kernel share.

    Arrays of up to `stack_bytes` lie on the stack. Each larger one has a stretch of scratch
    memory, whose sizes `scratch` lists, unless it can be made in its place among the `outputs`.
    """

    def __init__(
        self, code: Code, rules: Mapping[str, Any], stack_bytes: int, outputs: dict[Tensor, Memory]
    ) -> None:
        self.outputs = outputs
        self.code, self.rules, self.stack_bytes = code, rules, stack_bytes
        self.scratch: dict[str, int] = {}
        self.spare: list[str] = []
        self.kept = cache(self._kept)

    def allocate(self, tensor: Tensor) -> Memory:
        lanes = self.code.lanes if tensor.varying else 1
        if tensor.size * lanes > MAX_ELEMENTS:
            raise Unsupported(f"an array of {tensor.size:,} elements")
        needed = tensor.size * lanes * tensor.dtype.itemsize
        if needed <= self.stack_bytes or tensor.size <= MAX_IN_REGISTERS:
            return on_stack(self.code, tensor.shape, tensor.dtype, tensor.varying)
        if tensor in self.outputs and self.outputs[tensor].varying == tensor.varying:
            return self.outputs.pop(tensor)
        name = self.spare.pop() if self.spare else f"%scratch{len(self.scratch)}"
        self.scratch[name] = max(self.scratch.get(name, 0), 64 * math.ceil(needed / 64))
        buffer = Buffer(Value(self.code, name, POINTER), self.code.mask)
        return Memory(buffer, tensor.shape, tensor.dtype, tensor.varying, lanes)

    def _kept(self, block: Block) -> set[Tensor]:
        """The results that are computed where they stand: those that several loops would read."""
        kept: set[Tensor] = set()
        readers: dict[Tensor, set[Any]] = {}
        depths: dict[Tensor, int] = {}
        for place, tensor in enumerate(block.results):
            readers.setdefault(tensor, set()).add(place)
        for op in reversed(block.operations):
            kind, result = self.rules[op.name].kind, op.results[0]
            own, depth = readers.get(result, set()), depths.get(result, 0)
            costly = len(own) > 1 or depth > MAX_LAZY_DEPTH or result.size == 1
            if kind == "eager" or len(op.results) > 1 or (costly and kind != "view"):
                kept.update(op.results)
                own, depth = {op}, 0
            elif depth > 2 * MAX_LAZY_DEPTH:
                kept.add(result)
                own, depth = {op}, 0
            if kind != "elementwise":  # it reads at other indices than its own readers do
                own = {(op, n) for n in range(len(own))}
            for place, tensor in enumerate(op.inputs):
                again = self.rules[op.name].rereads(op, place)
                readers.setdefault(tensor, set()).update({(op, 0), (op, 1)} if again else own)
                depths[tensor] = max(
                    depths.get(tensor, 0), depth + (1 if kind == "elementwise" else 2)
                )
        return kept


class Frame:
    """One block, as it is being translated. It may write to the buffers that it `owns`."""

    def __init__(
        self,
        translator: Translator,
        block: Block,
        arrays: Mapping[Tensor, Array],
        lent: Sequence[Buffer] = (),
    ) -> None:
        self.translator, self.code, self.block = translator, translator.code, block
        self.arrays = {tensor: array for tensor, array in arrays.items() if tensor in block.users}
        self._lent = set(lent)
        self._owned: dict[Buffer, None] = {}

    def run(self) -> list[Array]:
        """The block's results. Call `close` once they have been read."""
        users, kept = self.block.users, self.translator.kept(self.block)
        for op in self.block.operations:
            results = self.translator.rules[op.name].translate(self, op)
            for tensor, array in zip(op.results, results, strict=True):
                if tensor in users:
                    is_due = tensor in kept and isinstance(array, Lazy)
                    self.arrays[tensor] = self.copy(array, tensor) if is_due else array
            for tensor in op.inputs:
                if users[tensor][-1] is op:
                    self.arrays.pop(tensor, None)
            self._release(keep=list(self.arrays.values()) if self._owned else [])
        return [self.arrays[tensor] for tensor in self.block.results]

    def close(self) -> None:
        self._release(keep=[])

    def inner(
        self, block: Block, arguments: Sequence[Array] = (), lent: Sequence[Buffer] = ()
    ) -> "Frame":
        """A frame for one of an operation's regions. It may write to the buffers that are `lent`."""
        known = {tensor: self.arrays[tensor] for tensor in block.free}
        known.update(zip(block.arguments, arguments, strict=False))
        return Frame(self.translator, block, known, lent)

    def operands(self, op: Operation) -> list[Array]:
        return [self.arrays[tensor] for tensor in op.operands]

    def allocate(self, tensor: Tensor) -> Memory:
        memory = self.translator.allocate(tensor)
        if memory.buffer.pointer.text in self.translator.scratch:
            self._owned[memory.buffer] = None
        elif memory.buffer.is_local:
            self._lent.add(memory.buffer)  # nothing has to be given back
        return memory

    def copy(self, array: Array, like: Tensor) -> Array:
        if like.size > MAX_IN_REGISTERS:
            return self.allocate(like).fill(array)
        values = [array.at(index) for index in indices(self.code, like.shape, unroll=True)]
        return Registers(self.code, like.shape, values)

    def claim(self, op: Operation, operand: Tensor, like: Tensor) -> Memory:
        """Memory that holds the operand, for `op` to write to. Fetch other operands after this."""
        array = self.arrays[operand]
        is_last = self.block.users[operand][-1] is op and op.inputs.count(operand) == 1
        if not (
            isinstance(array, Memory)
            and (array.buffer in self._owned or array.buffer in self._lent)
            and array.varying == like.varying
            and is_last
        ):
            return self.allocate(like).fill(array)
        for other, held in self.arrays.items():
            if other is not operand and array.buffer in held.reads:
                self.arrays[other] = self.copy(held, other)
        return array

    def _release(self, keep: Sequence[Array]) -> None:
        needed = set().union(*(array.reads for array in keep))
        for buffer in [buffer for buffer in self._owned if buffer not in needed]:
            del self._owned[buffer]
            self.translator.spare.append(buffer.pointer.text)
