"""A kernel on a CPU: one robot in each vector lane, called through XLA's FFI."""

import ctypes
import os
import sys
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
import loky

from mtevo_jax.kernel.arrays import Storage
from mtevo_jax.kernel.code import BYTE, Code
from mtevo_jax.kernel.compiler import (
    LOCK,
    Kernel,
    cached_kernel,
    kernel_name,
    optimised,
    target_machine,
)
from mtevo_jax.kernel.graph import Block, Unsupported
from mtevo_jax.kernel.handler import handler, job_words, take_tiles
from mtevo_jax.kernel.layout import Launch, Layout, parameters, write_robot
from mtevo_jax.kernel.tuning import REGISTER_LIMITS, choose_layout, most_in_registers

PLATFORM = "cpu"
STACK_BYTES = 4096, 2**17  # for one array, and for all

LOADED: dict[str, bytes] = {}  # each kernel's machine code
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
    return Processor(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), ",".join(features + changes)
    )


@cache
def max_threads() -> int:
    """The size of XLA's pool, which PJRT_NPROC sets, or else the cores that may be used."""
    return int(os.environ.get("PJRT_NPROC") or loky.cpu_count())


def launch(call: Launch) -> list[jax.Array]:
    if sys.platform == "win32":  # LLVM probes the stack there through a library that is not linked
        raise Unsupported("Windows")
    host, (block, source, axes, operands, lanes, costs, _) = processor(), call
    layout, threads = choose_layout(block, axes, lanes, host.vector_bytes, max_threads())
    # The sizes of the axes are read when it runs, so one kernel serves batches of any size.
    name = kernel_name(source, host, [axis.has for axis in axes], layout.lane_axis, layout.tile)
    with LOCK:
        if name not in _scratch_bytes:
            kernel = cached_kernel(name, lambda: build(name, block, layout, host))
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


def build(name: str, block: Block, layout: Layout, target: Processor) -> Kernel:
    in_registers = most_in_registers(block)
    is_long = in_registers < REGISTER_LIMITS[0] or any(op.name == "call" for op in block.walk())
    code = Code(layout.tile, in_registers, outlines=layout.tile == 1 or is_long)
    write_robot(block, layout, storage := Storage(code, *STACK_BYTES))
    scratch = [region.bytes for region in storage.scratch.values()]
    widths = f'"min-legal-vector-width"="{8 * target.vector_bytes}" "probe-stack"="inline-asm"'
    robot = f"internal void @robot({parameters(block, len(scratch))}) noinline {widths}"
    callers = handler(name, block, layout), take_tiles(block, layout, scratch)
    text = code.module(code.function(robot), *callers)
    machine = target_machine(*target, jit=True)
    # A lone robot leaves the lanes to its own arrays.
    return Kernel(machine.emit_object(optimised(text, machine, layout.tile == 1)), sum(scratch))


@cache
def _engine() -> Any:
    """The JIT engine, which owns the code of every kernel that this process has loaded."""
    return llvm.create_mcjit_compiler(
        llvm.parse_assembly(""), target_machine(*processor(), jit=True)
    )


def load(name: str, code: bytes) -> None:
    """Make a kernel's machine code known to XLA, unless it already is."""
    with LOCK:
        if name not in LOADED:
            _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            signature = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
            function = signature(_engine().get_function_address(name))
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(function), platform=PLATFORM)
            LOADED[name] = code
