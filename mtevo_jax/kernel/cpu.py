"""A kernel on a CPU: one robot in each vector lane, called through XLA's FFI."""

import ctypes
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
from mtevo_jax.kernel.code import BYTE, Code
from mtevo_jax.kernel.compiler import LOCK, Kernel, cached_kernel, kernel_name, target_machine
from mtevo_jax.kernel.folding import FoldingCode
from mtevo_jax.kernel.graph import Block, Unsupported
from mtevo_jax.kernel.handler import handler, job_words, take_tiles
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
    job = jax.ShapeDtypeStruct((8 * job_words(block, layout),), BYTE)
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
    callers = handler(name, block, layout), take_tiles(block, layout, scratch)
    return Kernel(_machine_code(code, head, target, *callers), sum(scratch))


@lru_cache(maxsize=16)
def build_routine(routine: Routine, target: Processor) -> Kernel:
    """Compile a specialised step for one vector of robots, with one block of scratch memory."""

    def build() -> Kernel:
        block, lanes = routine.graph(), target.vector_bytes // 4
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
    write_robot(block, layout, storage := Storage(code, *STACK_BYTES))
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
