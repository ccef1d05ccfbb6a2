"""Hold a fused function equal to plain `vmap`, on the CPU and on a simulated GPU."""

import ctypes
import math
import re
from contextlib import contextmanager
from unittest import mock

import jax
import llvmlite.binding as llvm
import numpy as np

import mtevo_jax as mt
from mtevo_jax.kernel import compiler, cpu, cuda


def kernel_calls(lowered):
    return len(re.findall(r"custom_call @\"?(mtevo_|__gpu\$xla)", lowered.as_text()))


def run_fused(function, arguments, axes=0, **options):
    """It fails unless the whole function became one kernel."""
    lowered = jax.jit(jax.vmap(mt.fuse(function, **options), axes)).lower(*arguments)
    if not isinstance(cpu.launch, mock.Mock):
        assert kernel_calls(lowered) == 1
        assert "stablehlo.while" not in lowered.as_text()
    return lowered.compile()(*arguments)


def assert_like_vmap(function, *arguments, axes=0, tolerance=0.0, **options):
    expected = jax.jit(jax.vmap(function, axes))(*arguments)
    found = run_fused(function, arguments, axes, **options)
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
def simulated_gpu():
    """Kernels are written and laid out as for a GPU, and each thread is run in turn on the CPU."""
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
        run = _on_this_processor(texts[-1], grid, threads, types)
        return lambda *operands: jax.pure_callback(run, types, *operands)

    with (
        mock.patch.object(cpu, "launch", side_effect=cuda.launch) as launch,
        mock.patch.object(cuda, "cached_kernel", build),
        mock.patch.object(jax.ffi, "ffi_call", call),
    ):
        yield
    assert launch.called
    assert len(texts) == launch.call_count  # none fell back


def _on_this_processor(text, grid, threads, types):
    text = re.sub(r"declare i32 @llvm.nvvm.read.ptx.sreg.(\w+).x\(\)", r"@\1 = global i32 0", text)
    text = re.sub(r"call i32 @llvm.nvvm.read.ptx.sreg.(\w+).x\(\)", r"load i32, ptr @\1", text)
    machine = compiler.target_machine(*cpu.processor(), jit=True)
    module = compiler.optimised(text.replace("ptx_kernel ", ""), machine)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()

    def run(*operands):
        results = [np.empty(one.shape, one.dtype) for one in types]
        buffers = [*(np.array(one, order="C") for one in operands), *results]
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(buffers))
        thread = signature(engine.get_function_address("episode"))
        tid, ctaid = (
            ctypes.c_int32.from_address(engine.get_global_value_address(name))
            for name in ("tid", "ctaid")
        )
        for number in reversed(range(math.prod((grid, threads)))):
            ctaid.value, tid.value = divmod(number, threads)
            thread(*(buffer.ctypes.data for buffer in buffers))
        return results

    return run
