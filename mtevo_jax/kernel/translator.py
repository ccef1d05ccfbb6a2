"""Go through a block's operations, and decide where each result is kept.

A result that is read once stays lazy. Any other (see `Block.kept`) is computed into registers if it
is small, and into memory if not. Memory that nothing else will read is updated in place, and later
used again.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from mtevo_jax.kernel.arrays import Array, Buffer, Lazy, Memory, Registers, Storage, every_index
from mtevo_jax.kernel.code import BOOL, Value, Variable
from mtevo_jax.kernel.graph import Block, Operation, Tensor


class Frame:
    """One block, as it is being translated. It may write to buffers that it made or was lent."""

    def __init__(self, storage: Storage, block: Block, arrays: Mapping[Tensor, Array]) -> None:
        self.storage, self.code, self.block = storage, storage.code, block
        self.arrays = {tensor: array for tensor, array in arrays.items() if tensor in block.users}
        self._lent: set[Buffer] = set()
        self._owned: dict[Buffer, None] = {}

    def run(self) -> list[Array]:
        """The block's results. Call `release` once they have been read."""
        users, kept = self.block.users, self.block.kept
        for op in self.block.operations:
            results = op.rule.translate(self, op)
            for tensor, array in zip(op.results, results, strict=True):
                if tensor in users:
                    is_due = tensor in kept and isinstance(array, Lazy)
                    self.arrays[tensor] = self.copy(array, tensor) if is_due else array
            for tensor in op.inputs:
                if users[tensor][-1] is op:
                    self.arrays.pop(tensor, None)
            self.release(keep=list(self.arrays.values()) if self._owned else [])
        return [self.arrays[tensor] for tensor in self.block.results]

    def run_into(self, targets: Mapping[int, Memory], lent: Iterable[Memory] = ()) -> None:
        """Run the block, and write its results of those numbers to memory that they may read.

        Meanwhile it may overwrite the memory that is `lent`.
        """
        self._lent.update(memory.buffer for memory in lent)
        results = self.run()
        written = {n: memory for n, memory in targets.items() if not memory.holds(results[n])}
        overwritten = {memory.buffer for memory in written.values()}
        for n in written:
            if results[n].reads & overwritten:
                results[n] = self.copy(results[n], self.block.results[n])
        for n, memory in written.items():
            memory.fill(results[n])
        self.release()

    def scalars(self) -> list[Value]:
        """Run a block whose results are single numbers."""
        results = [array.at(()) for array in self.run()]
        self.release()
        return results

    def inner(self, block: Block, arguments: Sequence[Array] = ()) -> "Frame":
        """A frame for an operation's region."""
        known = {tensor: self.arrays[tensor] for tensor in block.free}
        known.update(zip(block.arguments, arguments, strict=False))
        return Frame(self.storage, block, known)

    def operands(self, op: Operation) -> list[Array]:
        return [self.arrays[tensor] for tensor in op.operands]

    def allocate(self, tensor: Tensor) -> Memory:
        memory = self.storage.allocate(tensor)
        if memory.buffer.pointer.text in self.storage.scratch:
            self._owned[memory.buffer] = None
        elif memory.buffer.is_local:
            self._lent.add(memory.buffer)  # nothing has to be given back
        return memory

    def copy(self, array: Array, like: Tensor) -> Array:
        if like.size > self.code.in_registers:
            return self.allocate(like).fill(array)
        return self.in_registers(array)

    def in_registers(self, array: Array) -> Registers:
        values = [array.at(index) for index in every_index(self.code, array.shape)]
        return Registers(self.code, array.shape, values)

    def may_overwrite(self, op: Operation, operand: Tensor, like: Tensor) -> bool:
        """Whether this is the operand's last use, and `op` may write `like` over its memory."""
        array = self.arrays[operand]
        return (
            isinstance(array, Memory)
            and (array.buffer in self._owned or array.buffer in self._lent)
            and array.varying == like.varying
            and self.block.users[operand][-1] is op
            and op.inputs.count(operand) == 1
        )

    def claim(self, op: Operation, operand: Tensor, like: Tensor) -> Memory:
        """Memory that holds the operand, for `op` to write to. Fetch other operands after this."""
        array: Any = self.arrays[operand]
        if not self.may_overwrite(op, operand, like):
            return self.allocate(like).fill(array)
        for other, held in self.arrays.items():
            if other is not operand and array.buffer in held.reads:
                self.arrays[other] = self.copy(held, other)
        return array

    def release(self, keep: Sequence[Array] = ()) -> None:
        """Give back its scratch memory, except what those arrays read."""
        needed = set().union(*(array.reads for array in keep))
        for buffer in [buffer for buffer in self._owned if buffer not in needed]:
            del self._owned[buffer]
            self.storage.spare.append(buffer.pointer.text)


# Loops and branches. Where lanes diverge, each runs under a mask until the last is done.


def apply(frame: Frame, block: Block, values: Sequence[Value]) -> list[Value]:
    """Apply a region that takes and gives scalars, such as a reduction's."""
    return frame.inner(block, [Registers(frame.code, (), [value]) for value in values]).scalars()


def while_loop(frame: Frame, op: Operation) -> list[Array]:
    code, (test, body) = frame.code, op.regions
    changing = [n for n, old in enumerate(body.arguments) if body.results[n] is not old]
    # What the running lanes share, such as a counter, differs between lanes once they have left.
    differs_after = {n: op.results[n].varying != body.arguments[n].varying for n in changing}
    likes = {n: body.arguments[n] if differs_after[n] else op.results[n] for n in changing}
    carried = {n: frame.claim(op, op.operands[n], like) for n, like in likes.items()}
    state = [carried.get(n) or array for n, array in enumerate(frame.operands(op))]
    final = {n: frame.allocate(op.results[n]).fill(state[n]) for n in changing if differs_after[n]}
    if diverges := test.results[0].varying:
        running = Variable(code.mask or code.splat(code.constant(1, BOOL)))

    # An integrator's stages each have the same solver loop, and can then share its code.
    with code.outlined() if diverges and code.is_folding else nullcontext(), code.loop() as after:
        if diverges:
            code.mask = running.get()
        (continues,) = frame.inner(test, state).scalars()
        if diverges:
            continues = code.mask = continues & code.mask
            running.set(continues)
        code.branch(continues, after)

        frame.inner(body, state).run_into(carried, lent=carried.values())
        for n, memory in final.items():
            memory.fill(carried[n])
    return [final.get(n) or array for n, array in enumerate(state)]


def case(frame: Frame, op: Operation) -> list[Array]:
    """An index out of range takes the last branch.

    A result that some branch makes by updating an outer array takes over that array's memory.
    """
    index, last = frame.operands(op)[0].at(()), len(op.regions) - 1
    updated: dict[Tensor, Memory] = {}

    def place_of(number: int, result: Tensor) -> Memory:
        for region in op.regions if result.size > 1 else []:
            origin = _origin(region, region.results[number])
            is_outer = origin in region.free and origin not in updated
            if is_outer and frame.may_overwrite(op, origin, result):
                return updated.setdefault(origin, frame.claim(op, origin, result))
        return frame.allocate(result)

    results = {number: place_of(number, result) for number, result in enumerate(op.results)}
    for number, region in enumerate(op.regions):
        with frame.code.when(index.equals(number) if number < last else index.unsigned() >= last):
            frame.inner(region).run_into(results, lent=updated.values())
    return list(results.values())


def call(frame: Frame, op: Operation) -> list[Array]:
    """A function that is called often. Equal calls share their machine code."""
    if frame.code.is_folding:  # memory would hide its constants
        return frame.inner(op.regions[0], frame.operands(op)).run()
    arguments = [
        array if isinstance(array, Memory) else frame.allocate(tensor).fill(array)
        for tensor, array in zip(op.operands, frame.operands(op), strict=True)
    ]
    results = list(map(frame.allocate, op.results))
    with frame.code.outlined():
        frame.inner(op.regions[0], arguments).run_into(dict(enumerate(results)))
    return list(results)


def _origin(block: Block, tensor: Tensor) -> Tensor:
    """Follow a chain of updates back to the array that it began with."""
    for op in reversed(block.operations):
        if tensor in op.results:
            number = op.results.index(tensor)
            if op.name in ("dynamic_update_slice", "scatter", "while", "sort"):
                tensor = op.operands[number]
            elif op.name == "case":
                origins = [_origin(region, region.results[number]) for region in op.regions]
                tensor = next((origin for origin in origins if origin in op.inputs), tensor)
    return tensor
