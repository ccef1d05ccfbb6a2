"""Loops and branches. Where lanes part ways, each runs under a mask until the last is done."""

from collections.abc import Sequence

from mtevo_jax.kernel.arrays import Array, Registers
from mtevo_jax.kernel.code import BOOL, Value, Variable
from mtevo_jax.kernel.graph import Block, Operation
from mtevo_jax.kernel.translator import Frame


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
    is_parting = {n: op.results[n].varying != body.arguments[n].varying for n in changing}
    carried = {
        n: frame.claim(op, op.operands[n], body.arguments[n] if is_parting[n] else op.results[n])
        for n in changing
    }
    state = [carried.get(n) or array for n, array in enumerate(frame.operands(op))]
    parting = {n: frame.allocate(op.results[n]).fill(state[n]) for n in changing if is_parting[n]}
    if diverges := test.results[0].varying:
        running = Variable(code.mask or code.splat(code.constant(1, BOOL)))

    with code.loop() as after:
        if diverges:
            code.mask = running.get()
        asking = frame.inner(test, state)
        goes_on = asking.run()[0].at(())
        asking.close()
        if diverges:
            goes_on = code.mask = goes_on & code.mask
            running.set(goes_on)
        code.branch(goes_on, after)

        turn = frame.inner(body, state, [memory.buffer for memory in carried.values()])
        results = turn.run()
        written = {n: carried[n] for n in changing if not carried[n].holds(results[n])}
        overwritten = {memory.buffer for memory in written.values()}
        for n in written:
            if results[n].reads & overwritten:
                results[n] = turn.copy(results[n], body.results[n])
        for n, memory in written.items():
            memory.fill(results[n])
        for n, memory in parting.items():
            memory.fill(carried[n])
        turn.close()
    return [parting.get(n) or array for n, array in enumerate(state)]


def case(frame: Frame, op: Operation) -> list[Array]:
    """An index out of range takes the last branch."""
    index, last = frame.operands(op)[0].at(()), len(op.regions) - 1
    results = [frame.allocate(tensor) for tensor in op.results]
    for number, region in enumerate(op.regions):
        with frame.code.when(index.equals(number) if number < last else index.unsigned() >= last):
            branch = frame.inner(region)
            for memory, array in zip(results, branch.run(), strict=True):
                memory.fill(array)
            branch.close()
    return list(results)
