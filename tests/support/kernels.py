"""Hold a fused function equal to plain `vmap`, on the CPU and on a simulated GPU."""

import ctypes
import itertools
import re
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from unittest import mock

import greenlet
import jax
import llvmlite.binding as llvm
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

import mtevo_jax as mt
from mtevo_jax.kernel import compiler, cpu, cuda, fusing, grouping


def kernel_calls(lowered):
    return len(re.findall(r"custom_call @\"?(mtevo_|__gpu\$xla)", lowered.as_text()))


def _keeping(kept, function):
    """The caller drops the function's other results."""
    if kept is None:
        return function
    return lambda *arguments: itemgetter(*kept)(function(*arguments))


def run_fused(function, arguments, axes=0, kept=None, **options):
    """It fails unless the whole function became one kernel."""
    mapped = jax.vmap(mt.fuse(function, **options), axes)
    lowered = jax.jit(_keeping(kept, mapped)).lower(*arguments)
    if not isinstance(cpu.launch, mock.Mock):
        assert kernel_calls(lowered) == 1
        assert "stablehlo.while" not in lowered.as_text()
    return lowered.compile()(*arguments)


def assert_like_vmap(function, *arguments, axes=0, tolerance=0.0, kept=None, **options):
    expected = jax.jit(_keeping(kept, jax.vmap(function, axes)))(*arguments)
    found = run_fused(function, arguments, axes, kept, **options)
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for (path, one), other in zip(
        jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True
    ):
        assert (one.shape, one.dtype) == (other.shape, other.dtype), path
        if one.dtype.kind == "f":
            np.testing.assert_allclose(one, other, tolerance, tolerance, err_msg=str(path))
        else:
            np.testing.assert_array_equal(one, other, str(path))
    return found


@contextmanager
def simulated_gpu(team=3):
    """Kernels are written, grouped and laid out as for a GPU, and their threads run on the CPU."""
    texts = []

    def build(_, make):
        with mock.patch.object(
            cuda,
            "optimised",
            lambda text, machine: texts.append(text) or compiler.optimised(text, machine),
        ):
            return make()

    def call(name, types, **options):
        config = options["legacy_backend_config"]
        grid, threads = (
            int(re.search(rf"{key} = (\d+)", config)[1]) for key in ("grid_x", "block_x")
        )
        # `pure_callback` copies large operands on XLA's pool, and deadlocks if that has one thread.
        return buffer_callback(_on_this_processor(texts[-1], grid, threads), types)

    with (
        mock.patch.object(fusing, "launch_fault", return_value=None),
        mock.patch.object(cpu, "launch", side_effect=cuda.launch) as launch,
        mock.patch.object(cuda, "cached_kernel", build),
        mock.patch.object(cuda, "TEAM", team),
        mock.patch.object(grouping, "has_a_gpu", lambda: True),
        mock.patch.object(jax.ffi, "ffi_call", call),
    ):
        yield
    assert launch.called
    assert len(texts) == launch.call_count  # none fell back


def _on_this_processor(text, grid, threads):
    text = re.sub(r"declare i32 @llvm.nvvm.read.ptx.sreg.(\w+).x\(\)", r"@\1 = global i32 0", text)
    text = re.sub(r"call i32 @llvm.nvvm.read.ptx.sreg.(\w+).x\(\)", r"load i32, ptr @\1", text)
    # Each barrier calls back with its own number.
    places, has_barriers = itertools.count(), "barrier0" in text
    text = text.replace("declare void @llvm.nvvm.barrier0()", "")
    text = re.sub(
        r"call void @llvm.nvvm.barrier0\(\)",
        lambda _: f"%wait{(n := next(places))} = load ptr, ptr @wait\ncall void %wait{n}(i32 {n})",
        text,
    )
    text = text.replace("ptx_kernel ", "") + "\n@wait = global ptr null"
    machine = compiler.target_machine(*cpu.processor(), jit=True)
    engine = llvm.create_mcjit_compiler(compiler.optimised(text, machine), machine)
    engine.finalize_object()

    def variable(kind, name):
        return kind.from_address(engine.get_global_value_address(name))

    def run(context, results, *operands):
        buffers = [np.asarray(buffer) for buffer in (*operands, *results)]
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(buffers))
        kernel = signature(engine.get_function_address("episode"))

        def thread(block, number):
            variable(ctypes.c_int32, "ctaid").value = block
            variable(ctypes.c_int32, "tid").value = number
            kernel(*(buffer.ctypes.data for buffer in buffers))

        for block in reversed(range(grid)):
            team = [partial(thread, block, number) for number in reversed(range(threads))]
            if has_barriers:
                _in_lockstep(team, variable(ctypes.c_void_p, "wait"))
            else:
                for member in team:
                    member()

    return run


def _in_lockstep(team, wait):
    """Each thread runs alone up to its next barrier, so that a missing barrier always shows."""
    scheduler, order = greenlet.getcurrent(), np.random.default_rng(0)
    callback = ctypes.CFUNCTYPE(None, ctypes.c_int32)(scheduler.switch)
    wait.value = ctypes.cast(callback, ctypes.c_void_p).value
    threads = [greenlet.greenlet(lambda member=member: member()) for member in team]
    while not threads[0].dead:
        order.shuffle(threads)
        assert len({thread.switch() for thread in threads}) == 1, "they wait at different barriers"
