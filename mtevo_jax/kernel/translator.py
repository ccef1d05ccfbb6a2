"""Go through a block's operations, and decide where each result is kept.

A result that is read once stays lazy. Any other is computed into registers if it is small, and
into memory if not. Memory that nothing else will read is updated in place, and later used again.
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import cache
from typing import Any

from mtevo_jax.kernel.arrays import Array, Buffer, Lazy, Memory, Registers, Storage, every_index
from mtevo_jax.kernel.code import BOOL, Value, Variable
from mtevo_jax.kernel.graph import Block, Operation, Tensor

MAX_LAZY_DEPTH = 100  # so that Python's stack holds


class Translator:
    """What all the blocks of one kernel share."""

    def __init__(self, storage: Storage, rules: Mapping[str, Any]) -> None:
        self.storage, self.rules, self.kept = storage, rules, cache(self._kept)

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
            costly = kind != "view" and (len(own) > 1 or result.size == 1)
            # A broadcast is never written out, since it may be far larger than what it repeats.
            too_deep = depth > MAX_LAZY_DEPTH and op.name != "broadcast_in_dim"
            if kind == "eager" or len(op.results) > 1 or costly or too_deep:
                kept.update(op.results)
                own, depth = {op}, 0
            if kind != "elementwise":  # it reads at other indices than its own readers do
                own = {(op, n) for n in range(len(own))}
            for place, tensor in enumerate(op.inputs):
                again = self.rules[op.name].rereads(op, place)
                readers.setdefault(tensor, set()).update({(op, 0), (op, 1)} if again else own)
                depths[tensor] = max(depths.get(tensor, 0), depth + 1)
        return kept


class Frame:
    """One block, as it is being translated. It may write to buffers that it made or was lent."""

    def __init__(
        self,
        translator: Translator,
        block: Block,
        arrays: Mapping[Tensor, Array],
        lent: Sequence[Buffer] = (),
    ) -> None:
        self.translator, self.code, self.block = translator, translator.storage.code, block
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

    def run_into(self, targets: Mapping[int, Memory]) -> None:
        """Run the block, and write its results of those numbers to memory that they may read."""
        results = self.run()
        written = {n: memory for n, memory in targets.items() if not memory.holds(results[n])}
        overwritten = {memory.buffer for memory in written.values()}
        for n in written:
            if results[n].reads & overwritten:
                results[n] = self.copy(results[n], self.block.results[n])
        for n, memory in written.items():
            memory.fill(results[n])
        self.close()

    def close(self) -> None:
        self._release(keep=[])

    def inner(
        self, block: Block, arguments: Sequence[Array] = (), lent: Sequence[Buffer] = ()
    ) -> "Frame":
        """A frame for an operation's region. It may write to the buffers that are `lent`."""
        known = {tensor: self.arrays[tensor] for tensor in block.free}
        known.update(zip(block.arguments, arguments, strict=False))
        return Frame(self.translator, block, known, lent)

    def operands(self, op: Operation) -> list[Array]:
        return [self.arrays[tensor] for tensor in op.operands]

    def allocate(self, tensor: Tensor) -> Memory:
        memory = self.translator.storage.allocate(tensor)
        if memory.buffer.pointer.text in self.translator.storage.scratch:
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
        """Whether the operand lies in memory of this frame's that suits `like`, and ends here."""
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

    def _release(self, keep: Sequence[Array]) -> None:
        needed = set().union(*(array.reads for array in keep))
        for buffer in [buffer for buffer in self._owned if buffer not in needed]:
            del self._owned[buffer]
            self.translator.storage.release(buffer)


# Loops and branches. Where lanes diverge, each runs under a mask until the last is done.


def apply(frame: Frame, block: Block, values: Sequence[Value]) -> list[Value]:
    """A region of scalars, such as a reduction's."""
    inner = frame.inner(block, [Registers(frame.code, (), [value]) for value in values])
    results = [array.at(()) for array in inner.run()]
    inner.close()
    return results


def while_loop(frame: Frame, op: Operation) -> list[Array]:
    code, (test, body) = frame.code, op.regions
    changing = [n for n, old in enumerate(body.arguments) if body.results[n] is not old]
    # What the running lanes share, such as a counter, differs between lanes once they have left.
    differs_after = {n: op.results[n].varying != body.arguments[n].varying for n in changing}
    carried = {
        n: frame.claim(op, op.operands[n], body.arguments[n] if differs_after[n] else op.results[n])
        for n in changing
    }
    state = [carried.get(n) or array for n, array in enumerate(frame.operands(op))]
    final = {n: frame.allocate(op.results[n]).fill(state[n]) for n in changing if differs_after[n]}
    if diverges := test.results[0].varying:
        running = Variable(code.mask or code.splat(code.constant(1, BOOL)))

    # An integrator's stages each have the same solver loop, and can then share its code.
    with code.outlined() if diverges and code.is_folding else nullcontext(), code.loop() as after:
        if diverges:
            code.mask = running.get()
        condition = frame.inner(test, state)
        continues = condition.run()[0].at(())
        condition.close()
        if diverges:
            continues = code.mask = continues & code.mask
            running.set(continues)
        code.branch(continues, after)

        frame.inner(body, state, [memory.buffer for memory in carried.values()]).run_into(carried)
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
            frame.inner(region, lent=[each.buffer for each in updated.values()]).run_into(results)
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
