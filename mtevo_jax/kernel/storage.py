"""Where a kernel's arrays lie: on the stack while that has room, or else in scratch memory."""

import math
from dataclasses import dataclass

from mtevo_jax.kernel.arrays import Buffer, Memory, on_stack
from mtevo_jax.kernel.code import POINTER, Code, Value
from mtevo_jax.kernel.graph import Tensor, Unsupported

MAX_ELEMENTS = 2**31 - 1  # of one array over neighbouring robots, since indices have 32 bits


@dataclass
class Stretch:
    """Some scratch memory, which arrays with elements of one size use in turn."""

    element_bytes: int
    bytes: int = 0


class Storage:
    """No array on the stack is above `array_bytes`, nor all together above `stack_bytes`.

    Arrays of up to `in_registers` elements do not count, since they are meant for registers. In
    scratch memory, the elements of `threads` neighbouring threads are interleaved.
    """

    def __init__(
        self, code: Code, array_bytes: int, stack_bytes: int, in_registers: int, threads: int = 1
    ) -> None:
        self.code, self._array_bytes, self._stack_bytes = code, array_bytes, stack_bytes
        self.in_registers, self._threads = in_registers, threads
        self.scratch: dict[str, Stretch] = {}  # by the name of the parameter that points to it
        self.outputs: dict[Tensor, Memory] = {}  # the kernel's results, which can be made in place
        self._spare: list[str] = []

    def allocate(self, tensor: Tensor) -> Memory:
        lanes, size = self.code.lanes if tensor.varying else 1, tensor.dtype.itemsize
        needed = tensor.size * lanes * size
        if tensor.size <= self.in_registers or needed <= min(self._array_bytes, self._stack_bytes):
            self._stack_bytes -= needed * (tensor.size > self.in_registers)
            return on_stack(self.code, tensor.shape, tensor.dtype, tensor.varying)
        if tensor in self.outputs and self.outputs[tensor].varying == tensor.varying:
            return self.outputs.pop(tensor)
        fitting = [name for name in self._spare if self.scratch[name].element_bytes == size]
        name = fitting[-1] if fitting else f"%scratch{len(self.scratch)}"
        self._spare = [other for other in self._spare if other != name]
        stretch = self.scratch.setdefault(name, Stretch(size))
        stretch.bytes = max(stretch.bytes, 64 * math.ceil(needed / 64))
        return in_memory(self.code, name, tensor, lanes * self._threads)

    def release(self, buffer: Buffer) -> None:
        self._spare.append(buffer.pointer.text)


def in_memory(code: Code, pointer: str, tensor: Tensor, stride: int) -> Memory:
    if tensor.size * stride > MAX_ELEMENTS:
        raise Unsupported(f"an array of {tensor.size:,} elements for each robot")
    buffer = Buffer(Value(code, pointer, POINTER), code.mask)
    return Memory(buffer, tensor.shape, tensor.dtype, min(stride, code.lanes) > 1, stride)
