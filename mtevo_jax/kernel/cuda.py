"""A kernel on an NVIDIA GPU: one robot in each thread.

It is launched by a custom call that XLA tests but does not document, so `fusing` checks it first.
"""

import itertools
import math
import re
from collections.abc import Sequence

import jax
import numpy as np

from mtevo_jax.kernel.arrays import MAX_SELECTED, Storage
from mtevo_jax.kernel.code import BYTE, I32, I64, POINTER, Code, Value, listed
from mtevo_jax.kernel.compiler import Kernel, cached_kernel, kernel_name, optimised, target_machine
from mtevo_jax.kernel.graph import Block, Unsupported
from mtevo_jax.kernel.layout import Axis, Layout, parameters, write_robot
from mtevo_jax.kernel.tuning import most_in_registers

PLATFORM = "cuda"
CALL = "__gpu$xla.gpu.ptx"
TARGET = "nvptx64-nvidia-cuda", "sm_70", "+ptx81"  # a V100; later GPUs run this too
MAX_BUFFERS = 1024  # that XLA passes to one kernel; PTX 8.1 would take 4,095
# For one array, and for all. The driver reserves a stack for every thread that a GPU can hold.
STACK_BYTES = 256, 2048
MAX_STACK_BYTES = 3072  # with the small arrays that did not go into registers after all
WARP = 32
# Below this many robots, blocks of one warp spread the work over more multiprocessors.
ROBOTS_FOR_LARGE_BLOCKS = 2**15


def launch(
    block: Block,
    source: str,
    axes: Sequence[Axis],
    operands: Sequence[jax.Array],
    lanes: int | None,
    costs: jax.Array | None,
) -> list[jax.Array]:
    """Compile and launch a kernel.

    `costs` is ignored, since sorting is expected to cost a GPU more than it saves.
    """
    if (count := len(operands) + len(block.results) + 1) > MAX_BUFFERS:
        raise Unsupported(f"its {count:,} arrays, past a GPU's limit of {MAX_BUFFERS:,}")
    sizes = [axis.size for axis in axes]
    wide = [number for number, size in enumerate(sizes) if size >= 8]
    lane_axis = wide[-1] if wide else int(np.argmax(sizes))
    layout = Layout(axes, lane_axis, 1 if lanes == 1 else sizes[lane_axis])
    robots = math.prod(sizes)
    threads = WARP if robots < ROBOTS_FOR_LARGE_BLOCKS else 4 * WARP
    kernel = cached_kernel(
        kernel_name(source, TARGET, layout, threads), lambda: build(block, layout, threads)
    )

    blocks = math.ceil(robots / threads)
    scratch = jax.ShapeDtypeStruct((max(blocks * threads * kernel.scratch_bytes, 1),), BYTE)
    types = [*map(layout.result_type, block.results), scratch]
    escaped = kernel.code.decode().translate({ord(c): f"\\{ord(c):02X}" for c in '"\\\n\t'})
    config = {
        "name": '"episode"',
        "kernel_type": '"ptx"',
        "kernel_data": f'"{escaped}"',
        **{"grid_x": blocks, "grid_y": 1, "grid_z": 1},
        **{"block_x": threads, "block_y": 1, "block_z": 1, "shared_mem_bytes": 0},
        "output_indices": list(range(len(operands), len(operands) + len(types))),
    }
    text = "{" + ", ".join(f"{key} = {value}" for key, value in config.items()) + "}"
    call = jax.ffi.ffi_call(CALL, types, custom_call_api_version=2, legacy_backend_config=text)
    *results, _ = call(*itertools.starmap(layout.arrange, enumerate(operands)))
    return [layout.restore(result) for result in results]


def build(block: Block, layout: Layout, threads: int) -> Kernel:
    """Compile to PTX. If that leaves too much on the stack, try again with more in scratch."""
    machine = target_machine(*TARGET)
    for in_registers in (most := most_in_registers(block), min(most, MAX_SELECTED)):
        text, scratch_bytes = module_text(block, layout, threads, in_registers)
        ptx = machine.emit_assembly(optimised(text, machine))
        if sum(map(int, re.findall(r"__local_depot\d+\[(\d+)\]", ptx))) <= MAX_STACK_BYTES:
            return Kernel(ptx.encode(), scratch_bytes)
    raise Unsupported(f"a stack of over {MAX_STACK_BYTES:,} bytes for each of a GPU's threads")


def module_text(block: Block, layout: Layout, threads: int, in_registers: int) -> tuple[str, int]:
    """The LLVM IR of the kernel, and the bytes of scratch memory that each thread needs."""
    robot = Code(1, in_registers)
    write_robot(block, layout, storage := Storage(robot, *STACK_BYTES, WARP))
    code, tensors = robot.subroutine(), [*block.arguments, *block.results]
    thread, group = (
        code.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", I32, False).cast("zext", I64).unsigned()
        for name in ("tid", "ctaid")
    )
    number = group * threads + thread
    with code.when(number < math.prod(layout.counts) * layout.tile):
        buffers = [Value(code, f"%buffer{n}", POINTER) for n in range(len(tensors))]
        starts = layout.tile_starts(block, buffers, number // layout.tile, layout.counts)
        pointers = [
            code.offset(start, BYTE, number % layout.stride(n) * tensor.dtype.itemsize)
            for n, (start, tensor) in enumerate(zip(starts, tensors, strict=True))
        ]
        # Each warp has a part of the scratch memory, in which its threads' elements alternate.
        total = sum(region.bytes for region in storage.scratch.values())
        first = number // WARP * (WARP * total)
        for region in storage.scratch.values():
            own = first + number % WARP * region.element_bytes
            pointers.append(code.offset(Value(code, "%scratch0", POINTER), BYTE, own))
            first += WARP * region.bytes
        code.lines.append(f"call void @robot({listed(pointers)})")
    inner = f"internal void @robot({parameters(block, len(storage.scratch))}) alwaysinline"
    outer = f'ptx_kernel void @episode({parameters(block, 1)}) "nvvm.maxntid"="{threads}"'
    return robot.module(robot.function(inner), code.function(outer)), total
