"""A kernel on an NVIDIA GPU: a robot in each thread, or a whole population in each block.

It is launched by a custom call that XLA tests but does not document, so `fusing` checks it first.
"""

import math
import re
from typing import Any

import jax
import numpy as np

from mtevo_jax.kernel.arrays import MAX_SELECTED, Storage
from mtevo_jax.kernel.code import BYTE, I32, I64, POINTER, Code, Team, Value, listed
from mtevo_jax.kernel.compiler import Kernel, cached_kernel, kernel_name, optimised, target_machine
from mtevo_jax.kernel.episode import LINEAR_ALGEBRA, bodies, equations
from mtevo_jax.kernel.graph import Block, Unsupported
from mtevo_jax.kernel.layout import Launch, Layout, parameters, write_robot
from mtevo_jax.kernel.tuning import most_in_registers

PLATFORM = "cuda"
CALL = "__gpu$xla.gpu.ptx"
TARGET = "nvptx64-nvidia-cuda", "sm_70", "+ptx81"  # a V100; later GPUs run this too
MAX_BUFFERS = 1024  # that XLA passes to one kernel; PTX 8.1 would take 4,095
# For one array, and for all. The driver reserves a stack for every thread that a GPU can hold.
STACK_BYTES = 256, 2048
MAX_STACK_BYTES = 3072  # with the small arrays that did not go into registers after all
WARP = 32
# The threads that share a population's work, and the largest array that each holds a copy of.
TEAM, MAX_COPIED = 512, 4
MAX_FOR_A_TEAM = 2**17  # elements of an array. XLA spreads a larger one over the whole GPU.
LEFT_TO_XLA = LINEAR_ALGEBRA | {"dot_general", "conv_general_dilated", "fft"}
# Below this many robots, blocks of one warp spread the work over more multiprocessors.
ROBOTS_FOR_LARGE_BLOCKS = 2**15


def suits_a_team(step: Any, copies: int = 1) -> bool:
    """Whether one block of threads is enough for an equation, and for all within it."""
    if step.primitive.name in LEFT_TO_XLA or copies * _largest(step) > MAX_FOR_A_TEAM:
        return False
    if episode := step.params.get("episode"):
        copies *= math.prod(axis.size for axis in step.params["axes"])
        # A robot keeps a kernel of its own, unless it is a formula of single numbers.
        inner = [] if step.params["is_whole"] else equations(episode)
        if any(each.primitive.name in ("scan", "while") or _largest(each) > 1 for each in inner):
            return False
    within = (each for body in bodies(step) for each in getattr(body, "jaxpr", body).eqns)
    return all(suits_a_team(each, copies) for each in within)


def _largest(step: Any) -> int:
    return max((atom.aval.size for atom in (*step.invars, *step.outvars)), default=0)


def launch(call: Launch) -> list[jax.Array]:
    """The costs are ignored, since sorting is expected to cost a GPU more than it saves."""
    block, source, axes, operands, lanes, _, is_whole, _ = call
    if (count := len(operands) + len(block.results) + 1) > MAX_BUFFERS:
        raise Unsupported(f"its {count:,} arrays, past a GPU's limit of {MAX_BUFFERS:,}")
    sizes = [axis.size for axis in axes]
    wide = [number for number, size in enumerate(sizes) if size >= 8]
    lane_axis = wide[-1] if wide else int(np.argmax(sizes))
    layout = Layout(axes, lane_axis, 1 if lanes == 1 else sizes[lane_axis])
    robots = math.prod(sizes)
    threads, team = WARP if robots < ROBOTS_FOR_LARGE_BLOCKS else 4 * WARP, 1
    if is_whole:
        largest = max((op.results[0].size for op in block.walk()), default=0)
        threads = team = min(TEAM, WARP * (1 + largest // WARP))
    name = kernel_name(source, TARGET, layout, threads, team)
    kernel = cached_kernel(name, lambda: build(block, layout, threads, team))

    blocks = math.ceil(robots * team / threads)
    scratch = jax.ShapeDtypeStruct((max(blocks * threads // team * kernel.scratch_bytes, 1),), BYTE)
    types = [*map(layout.result_type, block.results), scratch]
    escaped = kernel.code.decode().translate({ord(c): f"\\{ord(c):02X}" for c in '"\\\n\t'})
    outputs = list(range(len(operands), len(operands) + len(types)))
    text = (
        f'{{name = "episode", kernel_type = "ptx", kernel_data = "{escaped}", '
        f"grid_x = {blocks}, grid_y = 1, grid_z = 1, block_x = {threads}, block_y = 1, "
        f"block_z = 1, shared_mem_bytes = 0, output_indices = {outputs}}}"
    )
    run = jax.ffi.ffi_call(CALL, types, custom_call_api_version=2, legacy_backend_config=text)
    *results, _ = run(*(layout.arrange(n, operand) for n, operand in enumerate(operands)))
    return [layout.restore(result) for result in results]


def build(block: Block, layout: Layout, threads: int, team: int) -> Kernel:
    """Compile to PTX. If that leaves too much on the stack, try again with more in scratch."""
    machine = target_machine(*TARGET)
    most = MAX_COPIED if team > 1 else most_in_registers(block)
    for in_registers in dict.fromkeys([most, min(most, MAX_SELECTED)]):
        text, scratch_bytes = _module(block, layout, threads, team, in_registers)
        ptx = machine.emit_assembly(optimised(text, machine))
        if sum(map(int, re.findall(r"__local_depot\d+\[(\d+)\]", ptx))) <= MAX_STACK_BYTES:
            return Kernel(ptx.encode(), scratch_bytes)
    raise Unsupported(f"a stack of over {MAX_STACK_BYTES:,} bytes for each of a GPU's threads")


def _module(block: Block, layout: Layout, threads: int, team: int, most: int) -> tuple[str, int]:
    """The LLVM IR of the kernel, and the bytes of scratch memory that each robot or team needs."""
    robot, stack, interleaved = Code(1, in_registers=most), STACK_BYTES, WARP
    if team > 1:
        robot.team, stack, interleaved = Team(team, _register(robot, "tid")), (0, 0), 1
    storage = Storage(robot, *stack, interleaved)
    write_robot(block, layout, storage)
    code, tensors = robot.subroutine(), [*block.arguments, *block.results]
    thread, group = (_register(code, n).cast("zext", I64).unsigned() for n in ("tid", "ctaid"))
    number = group if team > 1 else group * threads + thread
    total = sum(storage.scratch.values())
    with code.when(number < math.prod(layout.counts) * layout.tile):
        buffers = [Value(code, f"%buffer{n}", POINTER) for n in range(len(tensors))]
        starts = layout.tile_starts(block, buffers, number // layout.tile, layout.counts)
        pointers = [
            code.offset(start, BYTE, number % layout.stride(n) * tensor.dtype.itemsize)
            for n, (start, tensor) in enumerate(zip(starts, tensors, strict=True))
        ]
        # Each warp has a part of the scratch memory, in which its robots' elements alternate.
        first = number // interleaved * (interleaved * total)
        for name, size in storage.scratch.items():
            own = first + number % interleaved * storage.element_bytes[name]
            pointers.append(code.offset(Value(code, "%scratch0", POINTER), BYTE, own))
            first += interleaved * size
        code.lines.append(f"call void @robot({listed(pointers)})")
    taken, given = (parameters(block, count, team > 1) for count in (len(storage.scratch), 1))
    inner = f"internal void @robot({taken}) alwaysinline convergent"
    outer = f'ptx_kernel void @episode({given}) convergent "nvvm.maxntid"="{threads}"'
    return robot.module(robot.function(inner), code.function(outer)), total


def _register(code: Code, name: str) -> Value:
    return code.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", I32, False)
