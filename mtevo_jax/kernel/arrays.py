"""The ways that a kernel holds one robot's array, and the loops that go over one.

Every array gives its element `at` an index, whose entries are constants or computed values and are
always in range. So an operation is written once, whether its loop is unrolled or real.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mtevo_jax.kernel.code import BOOL, BYTE, I32, POINTER, Code, Value, Variable
from mtevo_jax.kernel.graph import Tensor, Unsupported
from mtevo_jax.kernel.scalars import convert

MAX_SELECTED = 8  # elements that are chosen among by comparing, rather than by address

Shape = tuple[int, ...]
Index = Sequence[Any]
Elements = Callable[[Index], Value]  # gives an array's element at each index
Move = Callable[[Index], Index]

MAX_ELEMENTS = 2**31 - 1  # of one array over neighbouring robots, since indices have 32 bits


def indices(code: Code, shape: Sequence[int], most: float = math.inf) -> Iterator[Index]:
    """Loop over every index, in order. Small inner axes are unrolled, up to `most` indices."""
    if not all(shape):
        return
    room = min(most, code.in_registers, code.max_unrolled // code.unrolled)
    looped = next((n for n in range(len(shape)) if math.prod(shape[n:]) <= room), len(shape))
    if looped and math.prod(shape[looped:]) > MAX_SELECTED:
        looped = len(shape)
    with ExitStack() as loops:
        outer = [loops.enter_context(code.count(n)) if n != 1 else 0 for n in shape[:looped]]
        yield from ((*outer, *inner) for inner in every_index(code, shape[looped:]))


def every_index(code: Code, shape: Sequence[int]) -> Iterator[Index]:
    """Yield every index as constants. Loops inside then get less room to unroll."""
    before, code.unrolled = code.unrolled, code.unrolled * math.prod(shape)
    yield from itertools.product(*map(range, shape))
    code.unrolled = before


def unravel(place: Any, shape: Sequence[int]) -> Index:
    return [0 if n == 1 else place // math.prod(shape[a + 1 :]) % n for a, n in enumerate(shape)]


def ravel(index: Index, shape: Sequence[int]) -> Any:
    fixed, computed, stride = 0, None, 1
    for entry, size in zip(reversed(index), reversed(shape), strict=True):
        if isinstance(entry, Value):
            term = entry if stride == 1 else entry.binary(",mul nsw", stride)
            computed = term if computed is None else computed.binary(",add nsw", term)
        else:
            fixed += entry * stride
        stride *= size
    return fixed if computed is None else computed.binary(",add nsw", fixed) if fixed else computed


class Array:
    shape: Shape
    reads: frozenset["Buffer"] = frozenset()  # the memory that `at` may load from

    def at(self, index: Index) -> Value:
        raise NotImplementedError


class Lazy(Array):
    """Elements are computed where they are used, so a chain of operations makes one loop."""

    def __init__(self, code: Code, shape: Shape, element: Elements, *sources: Array) -> None:
        self.code, self.shape, self.element = code, shape, element
        self.reads = frozenset().union(*(source.reads for source in sources))

    def at(self, index: Index) -> Value:
        key = self, *(getattr(entry, "text", entry) for entry in index)
        return self.code.recall(key) or self.code.remember(key, self.element(index))


class Unspecified(Lazy):
    """What `lax.empty` gives: any values will do, so copying it costs nothing."""


class Joined(Lazy):
    """Arrays that lie end to end along an axis. A computed index branches to its part."""

    def __init__(self, code: Code, like: Tensor, parts: Sequence[Array], axis: int) -> None:
        super().__init__(code, like.shape, self._element, *parts)
        firsts = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
        self.parts = [pair for pair in zip(firsts, parts, strict=False) if pair[1].shape[axis]]
        self.axis, self._like = axis, like

    def shifted(self, index: Index, by: int) -> Index:
        return [entry + by if axis == self.axis else entry for axis, entry in enumerate(index)]

    def _element(self, index: Index) -> Value:
        code, entry = self.code, index[self.axis]
        if not isinstance(entry, Value):
            first, part = next(pair for pair in reversed(self.parts) if pair[0] <= entry)
            return part.at(self.shifted(index, -first))
        zero = code.constant(0, self._like.dtype)
        varying = self._like.varying or any(getattr(each, "varying", False) for each in index)
        chosen = Variable(code.splat(zero) if varying else zero)
        for first, part in self.parts:
            own = list(self.shifted(index, -first))
            is_inside = own[self.axis].unsigned() < part.shape[self.axis]
            with code.when(is_inside):
                own[self.axis] = is_inside.select(own[self.axis], 0)
                chosen.set(is_inside.select(part.at(own), chosen.get()))
        return chosen.get()


class Registers(Array):
    """A small array with a register for each element."""

    def __init__(self, code: Code, shape: Shape, values: Sequence[Value]) -> None:
        self.code, self.shape, self.values, self._defined = code, shape, [*values], code.bookmark()

    def at(self, index: Index) -> Value:
        place = ravel(index, self.shape)
        return self._on_stack.at(index) if isinstance(place, Value) else self.values[place]

    def fill(self, source: Array, place: Move) -> "Registers":
        for index in self.writing(source.shape):
            self.set(place(index), source.at(index))
        return self

    def writing(self, shape: Shape) -> Iterator[Index]:
        return every_index(self.code, shape)

    def set(self, index: Index, value: Value, where: Value | None = None) -> None:
        """Replace an element at a constant index, before anything reads at a computed one."""
        place = ravel(index, self.shape)
        self.values[place] = where.select(value, self.values[place]) if where else value
        self._defined = self.code.bookmark()

    @cached_property
    def _on_stack(self) -> "Memory":
        """A copy in memory, for computed indices. It is made outside any loop that reads it."""
        varying = any(value.varying for value in self.values)
        with self.code.using(**self._defined):
            memory = on_stack(self.code, Tensor(self.shape, self.values[0].dtype, varying))
            for index, value in zip(np.ndindex(self.shape), self.values, strict=True):
                memory.set(index, value)
        return memory


class Constant(Array):
    def __init__(self, code: Code, numbers: np.ndarray) -> None:
        self.code, self.shape, self.numbers = code, numbers.shape, numbers

    def at(self, index: Index) -> Value:
        if any(isinstance(entry, Value) for entry in index):
            return self._in_memory.at(index)
        return self.code.constant(self.numbers[tuple(index)], self.numbers.dtype)

    @cached_property
    def _in_memory(self) -> "Memory":
        pointer, numbers = Value(self.code, f"@{self.code.name()}", POINTER), self.numbers
        escaped = numbers.tobytes().hex("\\")
        kind = f"private constant [{numbers.nbytes} x i8]"
        self.code.globals[f'{pointer.text} = {kind} c"\\{escaped}", align 8'] = None
        return Memory(Buffer(pointer), Tensor(self.shape, numbers.dtype))


@dataclass(eq=False)
class Buffer:
    pointer: Value
    mask: Value | None = None  # the lanes that were running when it was made
    is_local: bool = False  # small, and on the stack


class Memory(Array):
    """Elements lie `stride` apart. If the array is varying, each lane's follows the one before."""

    def __init__(self, buffer: Buffer, like: Tensor, stride: int = 1) -> None:
        self.buffer, self.stride, self.code = buffer, stride, buffer.pointer.code
        self.shape, self.dtype, self.stored = like.shape, like.dtype, _stored(like.dtype)
        self.varying, self.reads = min(stride, self.code.lanes) > 1, frozenset([buffer])

    def at(self, index: Index) -> Value:
        if choices := self._choices(index):
            chosen = self.at(choices[0][0])
            for place, is_there in choices[1:]:
                chosen = is_there.select(self.at(place), chosen)
            return chosen
        code, address, stored = self.code, self._address(index), self.stored
        if not address.varying:
            return convert(code.load(address, stored, self.varying), self.dtype)
        blank = Value(code, "poison", stored, True)
        text = self._by_lane("gather", blank, address, code.type(stored, True))
        return convert(code.emit(text, stored, True, pure=False), self.dtype)

    def set(self, index: Index, value: Value, where: Value | None = None) -> None:
        """Lanes that are masked off, or where `where` is false, keep what they had."""
        code = self.code
        if choices := self._choices(index):
            for place, is_there in choices:
                self.set(place, value, is_there & where if where else is_there)
            return
        if self.varying and code.mask is not self.buffer.mask and code.mask:
            where = where & code.mask if where else code.mask
        value = convert(where.select(value, self.at(index)) if where else value, self.stored)
        value, address = code.splat(value) if self.varying else value, self._address(index)
        if address.varying:
            code.lines.append(self._by_lane("scatter", value, address, "void"))
        else:
            code.store(address, value)

    def holds(self, array: Array) -> bool:
        return isinstance(array, Memory) and array.buffer is self.buffer

    def fill(self, source: Array, place: Move = tuple) -> "Memory":
        """Copy each element of the source to its `place` here."""
        if isinstance(source, Joined):
            for first, part in source.parts:
                self.fill(part, lambda index: place(source.shifted(index, first)))  # noqa: B023
        elif not (self.holds(source) or isinstance(source, Unspecified)):
            is_loop = math.prod(source.shape) > self.code.in_registers
            with self.code.outlined() if is_loop else nullcontext():
                for index in self.writing(source.shape):
                    self.set(place(index), source.at(index))
        return self

    @property
    def is_shared(self) -> bool:
        return self.code.team is not None and not self.buffer.is_local

    def writing(self, shape: Shape) -> Iterator[Index]:
        """The indices of a loop that writes here. A team that shares this memory divides them."""
        if not self.is_shared or not all(shape):
            yield from indices(self.code, shape)
            return
        with self.code.divided(math.prod(shape)) as place:
            yield [entry and entry.signed() for entry in unravel(place.unsigned(), shape)]

    def update_atomically(self, index: Index, change: Callable[[Value], Value]) -> None:
        """Change an element by a compare-and-swap loop, since other threads may change it too."""
        code, address, stored = self.code, self._address(index), self.stored
        word = np.dtype(f"u{stored.itemsize}")
        seen = Variable(code.load(address, word))
        with code.loop() as after:
            old = seen.get()
            new = convert(change(convert(old.view(stored), self.dtype)), stored).view(word)
            text = f'cmpxchg {address}, {old}, {new} syncscope("block") monotonic monotonic'
            pair = f"{{{code.type(word)}, i1}} {code.emit(text, word, pure=False).text}"
            found = code.emit(f"extractvalue {pair}, 0", word)
            seen.set(found)
            code.branch(found.differs(old), after)

    def _choices(self, index: Index) -> list[tuple[Index, Value]]:
        """Each value of a computed index, with its test. Empty if an address would be faster."""
        computed = {axis: entry for axis, entry in enumerate(index) if isinstance(entry, Value)}
        sizes = [self.shape[axis] for axis in computed]
        could_be_registers = self.buffer.is_local and math.prod(self.shape) <= 2 * MAX_SELECTED
        pays = could_be_registers or any(entry.varying for entry in computed.values())
        if not (computed and pays and math.prod(sizes) <= MAX_SELECTED):
            return []
        number = ravel(list(computed.values()), sizes)
        ranges = [range(n) if a in computed else [index[a]] for a, n in enumerate(self.shape)]
        return [(place, number.equals(n)) for n, place in enumerate(itertools.product(*ranges))]

    def _address(self, index: Index) -> Value:
        place = ravel([*index, 0], [*self.shape, self.stride])
        if self.varying and isinstance(place, Value) and place.varying:
            lanes = ", ".join(f"i32 {lane}" for lane in range(self.code.lanes))
            place += Value(self.code, f"<{lanes}>", I32, True)
        return self.code.offset(self.buffer.pointer, self.stored, place)

    def _by_lane(self, kind: str, data: Value, address: Value, result: str) -> str:
        """The call of a gather or a scatter, in which each lane has an address of its own."""
        code, everywhere = self.code, self.code.splat(self.code.constant(1, BOOL))
        arguments = [address, everywhere, data] if kind == "gather" else [data, address, everywhere]
        name = f"{result} @llvm.masked.{kind}.{data.suffix}.v{code.lanes}p0"
        types = ", ".join(code.type(value.dtype, True) for value in arguments)
        code.globals[f"declare {name}({types})"] = None
        aligned = f"{code.type(POINTER, True)} align {data.dtype.itemsize} {address.text}"
        listed = ", ".join(aligned if value is address else str(value) for value in arguments)
        return f"call {name}({listed})"


Writable = Registers | Memory


def on_stack(code: Code, tensor: Tensor) -> Memory:
    pointer = code.allocate(_stored(tensor.dtype), tensor.size, tensor.varying)
    return Memory(Buffer(pointer, code.mask, True), tensor, code.lanes if tensor.varying else 1)


def _stored(dtype: np.dtype) -> np.dtype:
    """A boolean takes a byte in memory, as it does in XLA's."""
    return BYTE if dtype == BOOL else dtype


# Where arrays lie: on the stack while that has room, or else in scratch memory


class Storage:
    """Decides whether each array lies on the stack or in scratch memory.

    No array on the stack is above `array_bytes`, nor all together above `stack_bytes`.

    Arrays that are meant for registers do not count. In scratch memory, the elements of `threads`
    neighbouring threads are interleaved.
    """

    def __init__(self, code: Code, array_bytes: int, stack_bytes: int, threads: int = 1) -> None:
        self.code, self._array_bytes, self._stack_bytes = code, array_bytes, stack_bytes
        self._threads = threads
        # The blocks of scratch memory, by the parameters that point to them. A spare block is used
        # again by an array whose elements have the same size.
        self.scratch: dict[str, int] = {}  # in bytes
        self.element_bytes: dict[str, int] = {}
        self.spare: list[str] = []
        self.outputs: dict[Tensor, Memory] = {}  # the kernel's results, which can be made in place

    def allocate(self, tensor: Tensor) -> Memory:
        lanes, size = self.code.lanes if tensor.varying else 1, tensor.dtype.itemsize
        needed = tensor.size * lanes * size
        is_small = tensor.size <= self.code.in_registers
        if is_small or needed <= min(self._array_bytes, self._stack_bytes):
            self._stack_bytes -= 0 if is_small else needed
            return on_stack(self.code, tensor)
        if tensor in self.outputs and self.outputs[tensor].varying == tensor.varying:
            return self.outputs.pop(tensor)
        fitting = [name for name in self.spare if self.element_bytes[name] == size]
        name = fitting[-1] if fitting else f"%scratch{len(self.scratch)}"
        self.spare = [other for other in self.spare if other != name]
        self.scratch[name] = max(self.scratch.get(name, 0), 64 * math.ceil(needed / 64))
        self.element_bytes[name] = size
        return in_memory(self.code, name, tensor, lanes * self._threads)


def in_memory(code: Code, pointer: str, tensor: Tensor, stride: int) -> Memory:
    if tensor.size * stride > MAX_ELEMENTS:
        raise Unsupported(f"an array of {tensor.size:,} elements for each robot")
    return Memory(Buffer(Value(code, pointer, POINTER), code.mask), tensor, stride)
