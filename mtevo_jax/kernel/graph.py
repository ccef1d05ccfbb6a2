"""A StableHLO module as plain Python objects, with most calls inlined."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, repeat
from typing import Any

import numpy as np
from jax.extend.mlir import ir

TYPES = {f"{sign}i{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
TYPES |= {"i1": "bool", "f32": "float32", "f64": "float64"}
# These only advise XLA, and give their operands back.
IDENTITIES = {"optimization_barrier", "sharding_constraint"}
LONG_FUNCTION, MAX_INLINED = 50, 1000  # operations
MAX_LAZY_DEPTH = 100  # so that Python's stack holds


class Unsupported(Exception):
    """The function holds an operation or a type that has no translation. The message names it."""


@dataclass(eq=False)
class Tensor:
    """One robot's array. It is `varying` if it may differ between the lanes of a vector."""

    shape: tuple[int, ...]
    dtype: np.dtype
    varying: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Operation:
    name: str
    operands: list[Tensor]
    results: list[Tensor]
    regions: list["Block"]
    attributes: Any
    rule: Any = None  # its entry in the table of `operations`, once it is to be translated

    @cached_property
    def inputs(self) -> list[Tensor]:
        """The operands, then the outer tensors that the regions use."""
        free = dict.fromkeys(tensor for block in self.regions for tensor in block.free)
        return [*self.operands, *free]

    def integers(self, name: str) -> list[int]:
        return [int(number) for number in self.attributes[name]]


@dataclass(eq=False)
class Block:
    arguments: list[Tensor]
    operations: list[Operation] = field(default_factory=list)
    results: list[Tensor] = field(default_factory=list)

    @cached_property
    def users(self) -> dict[Tensor, list[Operation | None]]:
        """Each tensor's uses, in order. None stands for the block's results."""
        users: dict[Tensor, list[Operation | None]] = {}
        for operation in (*self.operations, None):
            for tensor in operation.inputs if operation else self.results:
                users.setdefault(tensor, []).append(operation)
        return users

    @cached_property
    def free(self) -> list[Tensor]:
        own = {*self.arguments, *(tensor for op in self.operations for tensor in op.results)}
        return [tensor for tensor in self.users if tensor not in own]

    @cached_property
    def kept(self) -> set[Tensor]:
        """The results that are not left lazy, such as those that several loops would read."""
        kept: set[Tensor] = set()
        readers: dict[Tensor, set[Any]] = {}
        depths: dict[Tensor, int] = {}
        for place, tensor in enumerate(self.results):
            readers.setdefault(tensor, set()).add(place)
        for op in reversed(self.operations):
            kind, result = op.rule.kind, op.results[0]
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
                again = op.rule.rereads(op, place)
                readers.setdefault(tensor, set()).update({(op, 0), (op, 1)} if again else own)
                depths[tensor] = max(depths.get(tensor, 0), depth + 1)
        return kept

    def walk(self) -> Iterator[Operation]:
        for operation in self.operations:
            yield operation
            yield from chain.from_iterable(region.walk() for region in operation.regions)


def read_module(module: Any) -> Block:
    """The main function. The module must outlive it, since attributes are read on demand."""
    functions = {f.name.value: f for f in module.body.operations if hasattr(f, "entry_block")}
    makers: dict[Tensor, Operation] = {}
    inlined: dict[str, list[int]] = defaultdict(list)  # the length of each copy of a function

    # Sines and cosines are shared, since `sense` and `step` often take those of the same heading.
    sines: dict[tuple[Any, ...], list[Tensor]] = {}

    def inline(source: Any, into: Block, arguments: list[Tensor], known: Any) -> list[Tensor]:
        known.update(zip(source.arguments, arguments, strict=True))
        *steps, last = (op.operation for op in source.operations)
        for op in steps:
            name, results = op.name.partition(".")[2], [known[value] for value in op.operands]
            if name == "custom_call":
                name = op.attributes["call_target_name"].value
            sources = [region.blocks[0] for region in op.regions]
            if name in ("call", "composite"):
                callee = op.attributes["callee" if name == "call" else "decomposition"].value
                name, sources = "call", [functions[callee].entry_block]
            if name == "call" and not _stays_a_call(op, inlined[callee]):
                before = len(makers)
                results = inline(sources[0], into, results, {})
                inlined[callee].append(len(makers) - before)
            elif (key := (name, into, *results)) in sines:
                results = sines[key]
            elif name not in IDENTITIES:
                operands, results = results, [_tensor(value, name) for value in op.results]
                regions = [read(source, known) for source in sources]
                operation = Operation(name, operands, results, regions, op.attributes)
                makers.update(dict.fromkeys(results, operation))
                _restore_base(operation, makers)
                into.operations.append(operation)
                if name in ("sine", "cosine"):
                    sines[key] = results
            known.update(zip(op.results, results, strict=True))
        return [known[value] for value in last.operands]

    def read(source: Any, known: Any) -> Block:
        block = Block([_tensor(value, "an argument") for value in source.arguments])
        block.results = inline(source, block, block.arguments, known)
        return block

    return read(functions["main"].entry_block, {})


def _stays_a_call(op: Any, copies: list[int]) -> bool:
    """Stop inlining a long function after many copies, unless its results are costly to copy."""
    if sum(copies) < MAX_INLINED or copies[0] < LONG_FUNCTION:
        return False
    return sum(_tensor(value, "a call").size for value in op.results) <= 16 * copies[0]


def _restore_base(op: Operation, makers: dict[Tensor, Operation]) -> None:
    """JAX writes `exp2`, `log2` and `log10` in base e, which would miss their exact results."""

    def made_by(tensor: Tensor, name: str) -> list[Tensor]:
        return makers[tensor].operands if tensor in makers and makers[tensor].name == name else []

    def is_constant(tensor: Tensor, number: float) -> bool:
        for name, inner in (("broadcast_in_dim", number), ("log", math.exp(number))):
            if operands := made_by(tensor, name):
                return is_constant(operands[0], inner)
        value = makers[tensor].attributes if tensor in makers else {}
        is_one = "value" in value and value["value"].is_splat and tensor.dtype == np.float32
        return is_one and value["value"].get_splat_value().value == np.float32(number)

    if op.name == "exponential" and (factors := made_by(op.operands[0], "multiply")):
        if is_constant(factors[0], math.log(2)):
            op.name, op.operands = "exp2", factors[1:]
    elif op.name in ("multiply", "divide") and (argument := made_by(op.operands[0], "log")):
        for base in (2, 10):
            if is_constant(op.operands[-1], math.log(base) ** (1 if op.name == "divide" else -1)):
                op.name, op.operands = f"log{base}", argument
                return


def _tensor(value: Any, where: str) -> Tensor:
    element = str(getattr(value.type, "element_type", value.type))
    if element not in TYPES:
        raise Unsupported(f"the type {element}, in {where}")
    return Tensor(tuple(ir.RankedTensorType(value.type).shape), np.dtype(TYPES[element]))


def pruned(block: Block, wanted: Sequence[bool] | None = None) -> Block:
    """A copy with only the wanted results, and only the work that they need."""
    results = list(compress(block.results, wanted or repeat(True)))
    needed, operations = set(results), []
    for op in reversed(block.operations):
        if any(used := [result in needed for result in op.results]):
            operations.append(_pruned_operation(op, used))
            needed.update(operations[-1].inputs)
    return Block(block.arguments, operations[::-1], results)


def _pruned_operation(op: Operation, used: list[bool]) -> Operation:
    if op.name in ("case", "call"):
        branches = [pruned(region, used) for region in op.regions]
        return replace(op, results=list(compress(op.results, used)), regions=branches)
    if op.name != "while":
        return op
    # A loop also carries whatever its test or a needed value reads.
    test, before = pruned(op.regions[0]), None
    while used != before:
        body, before = pruned(op.regions[1], used), used
        triples = zip(used, test.arguments, body.arguments, strict=True)
        used = [is_used or a in test.users or b in body.users for is_used, a, b in triples]
    regions = [replace(b, arguments=list(compress(b.arguments, used))) for b in (test, body)]
    operands, results = (list(compress(tensors, used)) for tensors in (op.operands, op.results))
    return replace(op, operands=operands, results=results, regions=regions)


def mark_varying(block: Block) -> None:
    """Spread `varying` from the block's arguments to all that depends on them."""
    for op in block.operations:
        if op.name == "while":
            _mark_loop(op)
            continue
        varying = any(tensor.varying for tensor in op.inputs)
        for region in op.regions:
            for n, argument in enumerate(region.arguments):
                argument.varying = op.operands[n].varying if op.name == "call" else varying
            mark_varying(region)
        for n, result in enumerate(op.results):
            if op.name in ("case", "call"):
                index = op.operands[:1] if op.name == "case" else []
                varying = any(t.varying for t in (*index, *(r.results[n] for r in op.regions)))
            result.varying = varying


def _mark_loop(op: Operation) -> None:
    """Iterate to a fixed point. Even if lanes leave at different times, a counter stays shared."""
    test, body = op.regions
    flags, before = [tensor.varying for tensor in op.operands], None
    while flags != before:
        for region in op.regions:
            for argument, flag in zip(region.arguments, flags, strict=True):
                argument.varying = flag
            mark_varying(region)
        diverges, before = test.results[0].varying, flags
        flags = [
            old.varying or new.varying or (diverges and new is not old and new.shape != ())
            for old, new in zip(body.arguments, body.results, strict=True)
        ]
    for result, old, new in zip(op.results, body.arguments, body.results, strict=True):
        result.varying = old.varying or (diverges and new is not old)
