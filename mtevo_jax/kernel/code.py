"""Write LLVM IR for single values. On a CPU a value may be a vector, with a robot in each lane."""

import hashlib
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partialmethod
from typing import Any, NamedTuple

import numpy as np

BOOL, I32, I64, F32, F64 = map(np.dtype, ("bool", "int32", "int64", "float32", "float64"))
BYTE, POINTER = np.dtype("uint8"), np.dtype(object)
MAX_INLINED = 32  # elementary functions at one depth, since LLVM's time grows with their square
# XLA's CPU runtime reads and writes subnormal floats as 0, so a GPU is told to as well.
ATTRIBUTES = '"denormal-fp-math"="preserve-sign" "denormal-fp-math-f32"="preserve-sign"'


@dataclass(eq=False, slots=True)
class Value:
    """A register or a constant. Its operators are LLVM's own, with no guard at their edges."""

    code: "Code"
    text: str
    dtype: np.dtype
    varying: bool = False
    number: Any = None  # a constant's value, in code that folds constants

    def __str__(self) -> str:
        return f"{self.code.type(self.dtype, self.varying)} {self.text}"

    def binary(self, instructions: str, other: Any, dtype: np.dtype | None = None) -> "Value":
        """Emit an operation. `instructions` names it for floats, signed and unsigned integers."""
        a, b = self.code.alike(self, other)
        instruction = instructions.split(",")[{"f": 0, "i": 1}.get(a.dtype.kind, 2)]
        simpler, dtype = self.code.simplify(instruction, a, b), dtype or a.dtype
        return simpler or self.code.emit(f"{instruction} {a}, {b.text}", dtype, a.varying)

    __add__ = __radd__ = partialmethod(binary, "fadd,add,add")
    __sub__ = partialmethod(binary, "fsub,sub,sub")
    __mul__ = __rmul__ = partialmethod(binary, "fmul,mul,mul")
    __truediv__ = __floordiv__ = partialmethod(binary, "fdiv,sdiv,udiv")
    __mod__ = partialmethod(binary, ",srem,urem")
    __and__ = partialmethod(binary, ",and,and")
    __or__ = partialmethod(binary, ",or,or")
    __xor__ = partialmethod(binary, ",xor,xor")
    __lshift__ = partialmethod(binary, ",shl,shl")
    __rshift__ = partialmethod(binary, ",ashr,lshr")
    __lt__ = partialmethod(binary, "fcmp olt,icmp slt,icmp ult", dtype=BOOL)
    __le__ = partialmethod(binary, "fcmp ole,icmp sle,icmp ule", dtype=BOOL)
    __gt__ = partialmethod(binary, "fcmp ogt,icmp sgt,icmp ugt", dtype=BOOL)
    __ge__ = partialmethod(binary, "fcmp oge,icmp sge,icmp uge", dtype=BOOL)
    equals = partialmethod(binary, "fcmp oeq,icmp eq,icmp eq", dtype=BOOL)
    differs = partialmethod(binary, "fcmp une,icmp ne,icmp ne", dtype=BOOL)

    def __rsub__(self, other: float) -> "Value":
        return self.like(other) - self

    def __neg__(self) -> "Value":
        if self.dtype.kind != "f":
            return 0 - self
        simpler = self.code.simplify("fneg", self)
        return simpler or self.code.emit(f"fneg {self}", self.dtype, self.varying)

    def __invert__(self) -> "Value":
        return self ^ (1 if self.dtype == BOOL else -1)

    def __abs__(self) -> "Value":
        return self.call("fabs") if self.dtype.kind == "f" else (self < 0).select(-self, self)

    def like(self, number: "float | Value") -> "Value":
        return self.code.constant(number, self.dtype)

    def select(self, yes: Any, no: Any) -> "Value":
        yes, no = self.code.alike(yes, no, varying=self.varying)
        simpler = self.code.simplify("select", self, yes, no)
        return simpler or self.code.emit(f"select {self}, {yes}, {no}", yes.dtype, yes.varying)

    def call(self, intrinsic: str, *others: Any) -> "Value":
        """One of LLVM's intrinsics whose operands and result all have one type."""
        a, *rest = self.code.alike(self, *others)
        simpler, name = self.code.simplify(intrinsic, a, *rest), f"llvm.{intrinsic}.{a.suffix}"
        return simpler or self.code.call(name, a.dtype, a.varying, a, *rest)

    def fma(self, factor: Any, term: Any) -> "Value":
        return self.call("fma", factor, term)

    def cast(self, instruction: str, dtype: np.dtype) -> "Value":
        if self.number is not None:
            return self.code.constant(self.number.astype(dtype), dtype)
        target = self.code.type(dtype, self.varying)
        return self.code.emit(f"{instruction} {self} to {target}", dtype, self.varying)

    def view(self, dtype: np.dtype) -> "Value":
        """The same bits as another type."""
        if self.number is not None:
            return self.code.constant(self.number.view(dtype), dtype)
        if self.code.type(dtype) == self.code.type(self.dtype):
            return Value(self.code, self.text, dtype, self.varying)
        return self.cast("bitcast", dtype)

    def unsigned(self) -> "Value":
        return self.view(np.dtype(f"u{self.dtype.itemsize}"))

    def signed(self) -> "Value":
        return self.view(np.dtype(f"i{self.dtype.itemsize}"))

    def any(self) -> "Value":
        """Whether it is true in any lane."""
        if not self.varying:
            return self
        return self.code.call(f"llvm.vector.reduce.or.{self.suffix}", BOOL, False, self)

    @property
    def suffix(self) -> str:
        """How an intrinsic's name spells this type."""
        scalar = {F32: "f32", F64: "f64"}.get(self.dtype) or self.code.type(self.dtype)
        return f"v{self.code.lanes}{scalar}" if self.varying else scalar


def listed(values: Iterable[Value]) -> str:
    return ", ".join(map(str, values))


class Variable:
    """A value that a loop or a branch may replace. It is set in all lanes, whatever the mask."""

    def __init__(self, first: Value) -> None:
        self._first, self.pointer = first, first.code.allocate(first.dtype, 1, first.varying)
        self.set(first)

    def get(self) -> Value:
        return self._first.code.load(self.pointer, self._first.dtype, self._first.varying)

    def set(self, value: Value) -> None:
        self._first.code.store(self.pointer, self._first.code.alike(value, self._first)[0])


class Team(NamedTuple):
    """A GPU's block of threads that run one function together.

    Each computes every small array for itself, so all take the same branches. They divide the
    elements of larger arrays, which lie in memory that they share.
    """

    size: int
    member: Value  # this thread's number


class Code:
    """The body of one function, as it is being written."""

    max_unrolled = 512  # copies of one line, over all the loops around it
    is_folding = False  # whether it unrolls every array, and works out the constants

    def __init__(self, lanes: int = 1, in_registers: int = 1, outlines: bool = False) -> None:
        self.lanes, self.outlines = lanes, outlines
        self.in_registers = in_registers  # arrays of up to this size are unrolled
        self.globals: dict[str, None] = {}  # declarations and constants, in order
        self.functions: dict[str, str] = {}  # that it calls, by name
        self.routines: dict[str, tuple[int, Any]] = {}  # that it calls: their lanes and kernels
        self.entry: list[str] = []  # the allocations, which go first
        self.lines: list[Any] = []  # text, and lists that are filled in later
        self.mask: Value | None = None  # the lanes that run the current branch or loop, if not all
        self.team: Team | None = None  # unless its threads have divided the current loop
        self.unrolled = 1  # how many times the current line is being written
        # For each open branch or loop, its values, by the text that computes them.
        self.scopes: list[dict[Any, Value]] = [{}]
        self._names = 0
        self._inlined: list[int] = []  # the depth of each elementary function that is written out
        self._types: dict[str, str] = {}  # of the registers

    def type(self, dtype: np.dtype, varying: bool = False) -> str:
        names = {BOOL: "i1", F32: "float", F64: "double", POINTER: "ptr"}
        scalar = names.get(dtype) or f"i{8 * dtype.itemsize}"
        return f"<{self.lanes} x {scalar}>" if varying else scalar

    def name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def constant(self, number: Any, dtype: np.dtype = I32) -> Value:
        if isinstance(number, Value):
            return number
        if dtype.kind == "f":  # LLVM spells every float as a double's bits
            return Value(self, "0x" + struct.pack(">d", float(dtype.type(number))).hex(), dtype)
        return Value(self, str(int(number)), dtype)

    def simplify(self, instruction: str, *operands: Value) -> Value | None:
        """A cheaper value for that instruction, if this kind of code knows one."""
        return None

    def recall(self, key: Any) -> Value | None:
        for scope in self.scopes:
            if key in scope:
                return scope[key]
        return None

    def remember(self, key: Any, value: Value) -> Value:
        self.scopes[-1][key] = value
        return value

    def emit(self, text: str, dtype: np.dtype, varying: bool = False, pure: bool = True) -> Value:
        """A `pure` instruction is written only once in a scope."""
        if not (pure and (value := self.recall(text))):
            value = self.remember(text, Value(self, f"%{self.name()}", dtype, varying))
            self.lines.append(f"{value.text} = {text}")
            self._types[value.text] = self.type(dtype, varying)
        return Value(self, value.text, dtype, varying)

    def call(self, name: str, dtype: np.dtype, varying: bool, *arguments: Value) -> Value:
        result = self.type(dtype, varying)
        types = [self.type(value.dtype, value.varying) for value in arguments]
        self.globals[f"declare {result} @{name}({', '.join(types)})"] = None
        return self.emit(f"call {result} @{name}({listed(arguments)})", dtype, varying)

    def alike(self, *operands: Any, varying: bool = False) -> list[Value]:
        """Turn numbers into constants of the values' type, and splat all if any is a vector."""
        given = [operand for operand in operands if isinstance(operand, Value)]
        values = [self.constant(operand, given[0].dtype) for operand in operands]
        varying = varying or any(value.varying for value in given)
        return list(map(self.splat, values)) if varying else values

    def splat(self, value: Value) -> Value:
        if value.varying:
            return value
        if not value.text.startswith("%"):
            return Value(self, f"splat ({value})", value.dtype, True, value.number)
        blank = f"{self.type(value.dtype, True)} poison"
        first = self.emit(f"insertelement {blank}, {value}, i32 0", value.dtype, True)
        zeros = f"{self.type(I32, True)} zeroinitializer"
        return self.emit(f"shufflevector {first}, {blank}, {zeros}", value.dtype, True)

    def offset(self, pointer: Value, dtype: np.dtype, index: Any) -> Value:
        index = self.constant(index)
        text = f"getelementptr inbounds {self.type(dtype)}, {pointer}, {index}"
        return self.emit(text, POINTER, index.varying)

    def load(self, pointer: Value, dtype: np.dtype, varying: bool = False) -> Value:
        text = f"load {self.type(dtype, varying)}, {pointer}, align {dtype.itemsize}"
        return self.emit(text, dtype, varying, pure=False)

    def store(self, pointer: Value, value: Value) -> None:
        self.lines.append(f"store {value}, {pointer}, align {value.dtype.itemsize}")

    def allocate(self, dtype: np.dtype, count: int = 1, varying: bool = False) -> Value:
        """Allocate on the stack. LLVM uses registers if the array is only indexed by constants."""
        pointer = Value(self, f"%{self.name()}", POINTER)
        self.entry.append(f"{pointer.text} = alloca [{count} x {self.type(dtype, varying)}]")
        return pointer

    def branch(self, condition: Value, otherwise: str) -> None:
        onward = self.name()
        self.lines += [f"br {condition.any()}, label %{onward}, label %{otherwise}", f"{onward}:"]

    def leave(self, result: Value) -> None:
        """Return from the function."""
        self.lines += [f"ret {result}", f"{self.name()}:"]

    @contextmanager
    def using(self, **attributes: Any) -> Iterator[None]:
        """Replace some of its attributes inside the block, and then restore them."""
        saved = {name: getattr(self, name) for name in attributes}
        vars(self).update(attributes)
        yield
        vars(self).update(saved)

    def scope(self) -> AbstractContextManager[None]:
        """A branch or a loop, whose values and mask do not outlast it."""
        return self.using(scopes=[*self.scopes, {}], mask=self.mask)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """Code that is skipped unless the condition holds in some lane. The others are masked."""
        after = self.name()
        with self.scope():
            if condition.varying:
                self.mask = condition = condition & self.mask if self.mask else condition
            self.branch(condition, after)
            yield
        self.lines += [f"br label %{after}", f"{after}:"]

    @contextmanager
    def loop(self) -> Iterator[str]:
        """An endless loop. Gives the label that `branch` may leave it by."""
        head, after = self.name(), self.name()
        self.lines += [f"br label %{head}", f"{head}:"]
        with self.scope():
            yield after
        self.lines += [f"br label %{head}", f"{after}:"]

    @contextmanager
    def count(self, end: Any, dtype: np.dtype = I32) -> Iterator[Value]:
        """A loop from 0 up to `end`, which is at least 1 and the same in all lanes."""
        counter = Variable(self.constant(0, dtype))
        with self.loop() as after:
            index = counter.get()
            yield index
            following = index.binary(",add nuw nsw", 1)
            counter.set(following)
            self.branch(following.differs(end), after)

    @contextmanager
    def divided(self, end: Any) -> Iterator[Value]:
        """Like `count`, but a team divides the iterations, with a barrier before and after."""
        if not (team := self.team):
            with self.count(end) as index:
                yield index
            return
        self.globals["declare void @llvm.nvvm.barrier0()"] = None
        barrier = "call void @llvm.nvvm.barrier0()"
        self.lines.append(barrier)
        counter = Variable(team.member)
        with self.using(team=None), self.loop() as after:
            index = counter.get()
            self.branch(index < end, after)
            yield index
            counter.set(index + team.size)
        self.lines.append(barrier)

    def bookmark(self) -> dict[str, Any]:
        """The attributes for `using`, with which straight-line code is added here later on."""
        place = list[str]()
        self.lines.append(place)
        return {"entry": self.entry, "lines": place, "scopes": [{}], "mask": None}

    @contextmanager
    def outlined(self) -> Iterator[None]:
        """Loops that only write memory, as a function of their own, which equal loops share.

        LLVM's time grows with the square of the number of loops in one function.
        """
        if not self.outlines:
            yield
            return
        # A call of an elementary function would keep LLVM from vectorising a lone robot's loop.
        room: dict[str, Any] = {"_inlined": []} if self.lanes == 1 else {}
        # Addresses are worked out again inside, so that no two parameters point into one buffer.
        with self.using(entry=[], lines=[], scopes=[{}], outlines=False, **room):
            yield
            body = self._body()
        own = set(re.findall(r"^%?(\w+)(?: =|:)", body, re.MULTILINE))
        names = {name: f"n{n}" for n, name in enumerate(dict.fromkeys(re.findall(r"%(\w+)", body)))}
        outer = [f"%{name}" for name in names if name not in own]
        passed = ", ".join(f"{self._types.get(name, 'ptr noalias')} {name}" for name in outer)
        text = f"({passed}) noinline {ATTRIBUTES} {{\n{body}\nret void\n}}"
        text = re.sub(r"(?m)(?<=%)\w+|^\w+(?=:)", lambda match: names[match[0]], text)
        name = "loops_" + hashlib.sha256(text.encode()).hexdigest()[:16]
        self.functions[name] = f"define internal void @{name}{text}"
        self.lines.append(f"call void @{name}({passed})")

    def inline_or_call(self, name: str, function: Callable[..., Value], *values: Value) -> Value:
        """Write out an elementary function while there is room, and then call one copy of it.

        Each depth of nesting has room of its own, or a trial's start could leave none to its steps.
        """
        if self._inlined.count(len(self.scopes)) < MAX_INLINED:
            self._inlined.append(len(self.scopes))
            return function(*values)
        first, *_ = arguments = self.alike(*values)
        head = f"{self.type(first.dtype, first.varying)} @{name}_{first.suffix}"
        if head not in self.functions:
            code = self.subroutine()
            taken = [Value(code, f"%x{n}", first.dtype, first.varying) for n in range(len(values))]
            result, signature = function(*taken), f"internal {head}({listed(taken)}) noinline"
            self.functions[head] = code.function(signature, str(result))
        return self.emit(f"call {head}({listed(arguments)})", first.dtype, first.varying)

    def subroutine(self) -> "Code":
        """The code of another function in the same module."""
        other = Code(self.lanes)
        other.globals, other.functions = self.globals, self.functions
        return other

    def function(self, head: str, result: str = "void") -> str:
        return f"define {head} {ATTRIBUTES} {{\n{self._body()}\nret {result}\n}}"

    def _body(self) -> str:
        lines = [text for line in self.lines for text in ([line] if type(line) is str else line)]
        return "\n".join([*self.entry, *lines])

    def module(self, *functions: str) -> str:
        return "\n".join([*self.globals, *self.functions.values(), *functions])
