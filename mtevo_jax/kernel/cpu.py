"""A kernel on a CPU: one robot in each vector lane, called through XLA's FFI."""

import ctypes
import math
import os
import sys
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
import loky
import numpy as np

from mtevo_jax.kernel import compiler
from mtevo_jax.kernel.arrays import MAX_SELECTED, Storage
from mtevo_jax.kernel.code import BYTE, I32, I64, POINTER, Code, Value, listed
from mtevo_jax.kernel.compiler import LOCK, Kernel, cached_kernel, kernel_name, target_machine
from mtevo_jax.kernel.folding import FoldingCode
from mtevo_jax.kernel.graph import Block, Unsupported
from mtevo_jax.kernel.layout import Axis, Launch, Layout, parameters, write_robot
from mtevo_jax.kernel.routines import Routine, called_by
from mtevo_jax.kernel.tuning import REGISTER_LIMITS, can_unroll, choose_layout, most_in_registers

PLATFORM = "cpu"
STACK_BYTES = 4096, 2**17  # for one array, and for all
SEPARATOR = b"\0the next object file of a kernel of mtevo-jax\0"

Routines = list[Routine]

LOADED: dict[str, bytes] = {}  # each kernel's machine code
_linked: set[bytes] = set()
_scratch_bytes: dict[str, int] = {}  # of each kernel that has been launched


class Processor(NamedTuple):
    triple: str
    name: str
    features: str

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512bw" in features else 32 if "+avx2" in features else 16


@cache
def processor() -> Processor:
    """Describe this machine's CPU. MTEVO_CPU_FEATURES changes its features, as in `-avx512f`."""
    features = llvm.get_host_cpu_features().flatten().split(",")
    changes = [name for name in os.environ.get("MTEVO_CPU_FEATURES", "").split(",") if name]
    if "-avx512f" in changes:
        features = [name for name in features if not name.startswith(("+avx512", "+avx10"))]
    features += changes
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), ",".join(features))


@cache
def max_threads() -> int:
    """The size of XLA's pool, which PJRT_NPROC sets, or else the cores that may be used."""
    return int(os.environ.get("PJRT_NPROC") or loky.cpu_count())


def launch(call: Launch) -> list[jax.Array]:
    if sys.platform == "win32":  # LLVM probes the stack there through a library that is not linked
        raise Unsupported("Windows")
    host, (block, source, axes, operands, lanes, costs, _, routines) = processor(), call
    layout, threads = choose_layout(block, axes, lanes, host.vector_bytes, max_threads())
    # The sizes of the axes are read when it runs, so one kernel serves batches of any size.
    name = kernel_name(source, host, [axis.has for axis in axes], layout.lane_axis, layout.tile)
    with LOCK:
        if name not in _scratch_bytes:
            kernel = cached_kernel(name, lambda: build(name, block, layout, host, routines))
            load(name, kernel.code)
            _scratch_bytes[name] = kernel.scratch_bytes
    scratch = jax.ShapeDtypeStruct((threads, _scratch_bytes[name]), BYTE)
    job = jax.ShapeDtypeStruct((8 * _job_words(block, layout),), BYTE)
    types = [*map(layout.result_type, block.results), scratch, job]
    axis, order = layout.lane_axis, None
    if costs is not None and costs.shape[axis] > layout.tile > 1:
        by_lane = jnp.moveaxis(costs, axis, 0).reshape(costs.shape[axis], -1).max(axis=1)
        order = jnp.argsort(by_lane, descending=True)
    arranged = [layout.arrange(n, operand, order) for n, operand in enumerate(operands)]
    *results, _, _ = jax.ffi.ffi_call(name, types)(*arranged)
    return [layout.restore(result, order) for result in results]


def build(name: str, block: Block, layout: Layout, target: Processor, routines: Routines) -> Kernel:
    in_registers = most_in_registers(block)
    is_long = in_registers < REGISTER_LIMITS[0] or any(op.name == "call" for op in block.walk())
    code = Code(layout.tile, in_registers, outlines=layout.tile == 1 or is_long)
    scratch = _write(code, block, layout, target, routines)
    head = f"internal void @robot({parameters(block, len(scratch))})"
    callers = _handler(name, block, layout), _take_tiles(block, layout, scratch)
    return Kernel(_machine_code(code, head, target, *callers), sum(scratch))


@lru_cache(maxsize=16)
def build_routine(routine: Routine, target: Processor) -> Kernel:
    """Compile a specialised step for one vector of robots, with one block of scratch memory."""

    def build() -> Kernel:
        block = routine.episode.graph([True] * len(routine.result_types))
        lanes = target.vector_bytes // 4
        code = FoldingCode(lanes) if can_unroll(block) else Code(lanes, MAX_SELECTED, True)
        layout = Layout([Axis(lanes, (True,) * len(block.arguments))], 0, lanes)
        with np.errstate(all="ignore"):
            scratch = _write(code, block, layout, target, called_by(routine.episode))
        for number, first in enumerate(accumulate(scratch, initial=0)):
            code.entry.append(f"%scratch{number} = getelementptr i8, ptr %scratch, i64 {first}")
        head = f"void @{routine.name}({parameters(block, 0)}, ptr noalias %scratch)"
        return Kernel(_machine_code(code, head, target), sum(scratch))

    return cached_kernel(kernel_name(routine.name, target), build)


def _write(code: Code, block: Block, layout: Layout, cpu: Processor, called: Routines) -> list[int]:
    """Write one tile's code. Returns the bytes of each region of its scratch memory."""
    code.routines = {r.name: (cpu.vector_bytes // 4, build_routine(r, cpu)) for r in called}
    storage = Storage(code, *STACK_BYTES)
    write_robot(block, layout, storage)
    return list(storage.scratch.values())


def _machine_code(code: Code, head: str, target: Processor, *callers: str) -> bytes:
    """The object files of the routines that it calls, and then its own."""
    widths = f'"min-legal-vector-width"="{8 * target.vector_bytes}" "probe-stack"="inline-asm"'
    text = code.module(code.function(f"{head} noinline {widths}"), *callers)
    machine = target_machine(*target, jit=True)
    # A lone robot leaves the lanes to its own arrays.
    own = machine.emit_object(compiler.optimised(text, machine, code.lanes == 1))
    return SEPARATOR.join([*(kernel.code for _, kernel in code.routines.values()), own])


@cache
def _engine() -> Any:
    """The JIT engine, which owns the code of every kernel that this process has loaded."""
    machine = target_machine(*processor(), jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


def load(name: str, code: bytes) -> None:
    """Make a kernel's machine code known to XLA, unless it already is."""
    with LOCK:
        if name not in LOADED:
            for part in code.split(SEPARATOR):
                if part not in _linked:  # kernels share their routines
                    _engine().add_object_file(llvm.ObjectFileRef.from_data(part))
                    _linked.add(part)
            _engine().finalize_object()
            signature = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
            function = signature(_engine().get_function_address(name))
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(function), platform=PLATFORM)
            LOADED[name] = code


# The function that XLA calls, which shares a kernel's tiles among XLA's threads.
#
# No thread waits for another. Each takes tiles until none is left, and the last to finish completes
# a future, on which XLA resumes the program. So a busy pool cannot deadlock.

# Offsets in bytes, from xla/ffi/api/c_api.h, and that API's version.
OFFSETS = {
    "CallFrame": {"extension_start": 8, "api": 16, "ctx": 24, "future": 168}
    | {"args.args": 72, "rets.rets": 112},
    "Metadata_Extension": {"extension_base.type": 8, "metadata": 24},
    "Metadata": {"api_version.major_version": 24, "api_version.minor_version": 28, "traits": 32},
    "Buffer": {"data": 24, "dims": 40},
    "Api": {"XLA_FFI_ThreadPool_Schedule": 136}
    | {"XLA_FFI_Future_Create": 152, "XLA_FFI_Future_SetAvailable": 160},
}
API_VERSION = {"api_version.major_version": 0, "api_version.minor_version": 3}
METADATA_EXTENSION = 1
SHARES_FOR_A_THREAD = 16  # more would contend for the counter, and fewer would balance worse

# The threads share a job: these words, then each axis's count and each buffer's address.
TAKEN, STARTED, FINISHED, THREADS, API, FUTURE, HEADER = range(7)


def _job_words(block: Block, layout: Layout) -> int:
    return HEADER + len(layout.axes) + len(block.arguments) + len(block.results) + 1


def _handler(symbol: str, block: Block, layout: Layout) -> str:
    """XLA calls it once to ask for its API version, and then with the buffers.

    The last two results are the scratch memory, with a row for each thread, and the job.
    """
    code = Code()
    frame, null = Value(code, "%frame", POINTER), Value(code, "null", POINTER)
    extension = _field(frame, "CallFrame.extension_start")
    with code.when(extension.differs(null)):
        kind = code.load(_place(extension, "Metadata_Extension.extension_base.type"), I32)
        with code.when(kind.equals(METADATA_EXTENSION)):
            metadata = _field(extension, "Metadata_Extension.metadata")
            for name, number in (API_VERSION | {"traits": 0}).items():
                code.store(_place(metadata, f"Metadata.{name}"), code.constant(number, I32))
            code.leave(null)

    operands = _words(_field(frame, "CallFrame.args.args"), len(block.arguments), POINTER)
    results = _words(_field(frame, "CallFrame.rets.rets"), len(block.results) + 2, POINTER)
    *data, job = (_field(buffer, "Buffer.data") for buffer in (*operands, *results))
    counts = _words(_field(results[0], "Buffer.dims"), len(layout.axes), I64)
    (threads,) = _words(_field(results[-2], "Buffer.dims"), 1, I64)
    api, zero = _field(frame, "CallFrame.api"), threads.like(0)
    # The frame ends with this call, while the other threads may run on.
    _store(job, [zero, zero, zero, threads, api, null, *counts, *data])
    with code.when(threads > 1):
        (future,) = _call_api(api, "Future_Create", null)[1:]
        for place in (code.offset(job, I64, FUTURE), _place(frame, "CallFrame.future")):
            code.store(place, future)
        task = _field(frame, "CallFrame.ctx"), Value(code, "@take_tiles", POINTER), job
        with code.count(threads - 1, I64):
            error, *_ = _call_api(api, "ThreadPool_Schedule", *task)
            with code.when(error.differs(null)):  # there is no pool, so no task was scheduled
                code.leave(error)
    code.lines.append(f"call void @take_tiles({job})")
    return code.function(f"ptr @{symbol}(ptr %frame)", str(null))


def _take_tiles(block: Block, layout: Layout, scratch: list[int]) -> str:
    """Each thread's function. `scratch` has the bytes of each region of its scratch memory."""
    code = Code()
    job, end = Value(code, "%job", POINTER), HEADER + len(layout.axes)

    def word(number: int, dtype: np.dtype = I64) -> Value:
        return code.load(code.offset(job, I64, number), dtype)

    def add(number: int, amount: Value | int) -> Value:
        place, amount = code.offset(job, I64, number), code.constant(amount, I64)
        return code.emit(f"atomicrmw add {place}, {amount} acq_rel", I64, pure=False)

    threads, counts = word(THREADS), [word(n) for n in range(HEADER, end)]
    *data, spare = (word(n, POINTER) for n in range(end, _job_words(block, layout)))
    firsts = accumulate(scratch[:-1], initial=add(STARTED, 1) * sum(scratch))
    regions = [code.offset(spare, BYTE, first) for first in firsts][: len(scratch)]
    tiles = math.prod(counts[1:], start=counts[0])
    share = threads.equals(1).select(tiles, tiles // (threads * SHARES_FOR_A_THREAD) + 1)
    with code.loop() as after:
        first = add(TAKEN, share)
        code.branch(first < tiles, after)
        with code.count(share.call("smin", tiles - first), I64) as number:
            pointers = layout.tile_starts(block, data, first + number, counts) + regions
            code.lines.append(f"call void @robot({listed(pointers)})")
    # Once a thread has counted itself, only the last one may still read the job.
    with code.when(add(FINISHED, 1).equals(threads - 1) & (threads > 1)):
        _call_api(word(API, POINTER), "Future_SetAvailable", word(FUTURE, POINTER))
    return code.function("internal void @take_tiles(ptr %job) noinline")


def _call_api(api: Value, name: str, *fields: Value) -> list[Value]:
    """Call one of XLA's functions. Returns its error, and its struct's fields afterwards."""
    code, words = api.code, 2 + len(fields)
    struct = code.allocate(I64, words)
    _store(struct, [code.constant(8 * words, I64), code.constant(0, I64), *fields])
    function = _field(api, f"Api.XLA_FFI_{name}")
    error = code.emit(f"call ptr {function.text}({struct})", POINTER, pure=False)
    return [error, *_words(struct, words, POINTER)[2:]]


def _place(struct: Value, field: str) -> Value:
    kind, _, member = field.partition(".")
    return struct.code.offset(struct, BYTE, OFFSETS[kind][member])


def _field(struct: Value, field: str) -> Value:
    return struct.code.load(_place(struct, field), POINTER)


def _words(array: Value, count: int, dtype: np.dtype) -> list[Value]:
    return [array.code.load(array.code.offset(array, I64, n), dtype) for n in range(count)]


def _store(array: Value, words: list[Value]) -> None:
    for number, word in enumerate(words):
        array.code.store(array.code.offset(array, I64, number), word)
