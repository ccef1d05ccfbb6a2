"""Turn LLVM IR into machine code, and keep that on disk for later processes."""

import hashlib
import io
import json
import threading
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from mtevo_jax.kernel.caches import cache_folder, store_whole

LOCK = threading.RLock()  # LLVM's context is shared by all threads


@dataclass(frozen=True)
class Kernel:
    code: bytes  # an object file, or PTX
    scratch_bytes: int  # for each tile that runs at once


def target_machine(triple: str, processor: str, features: str, **options: Any) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple).create_target_machine(processor, features, **options)


def optimised(text: str, machine: Any, vectorise: bool = False) -> Any:
    """No pass may reorder or fuse float operations, since none is marked as allowing it."""
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.slp_vectorization = tuning.loop_interleaving = False
    tuning.loop_vectorization = vectorise
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module


def kernel_name(*description: object) -> str:
    """A digest of the description, of this package's source and of LLVM's version."""
    text = repr((_source(), llvmlite.__version__, llvm.llvm_version_info, description))
    return "mtevo_" + hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def _source() -> str:
    files = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def cached(name: str, build: Callable[[], Kernel]) -> Kernel:
    """The kernel of that name. One that is missing or damaged is built, and stored if it can be."""
    folder = cache_folder("kernels")
    if folder:
        # zipfile answers damage with errors of many kinds.
        with suppress(Exception), zipfile.ZipFile(folder / f"{name}.zip") as archive:
            return Kernel(archive.read("code"), json.loads(archive.read("scratch_bytes")))
    with LOCK:
        kernel = build()
    if folder:
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            archive.writestr("code", kernel.code)
            archive.writestr("scratch_bytes", json.dumps(kernel.scratch_bytes))
        store_whole(folder / f"{name}.zip", content.getvalue())
    return kernel
