"""Turn LLVM IR into machine code, and keep that on disk for later processes."""

import hashlib
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jax
import llvmlite
import llvmlite.binding as llvm

from mtevo_jax.kernel.caches import Entry, stored, usual_folder

KERNEL_NAME = r"mtevo_[0-9a-f]{32}"
LOCK = threading.RLock()  # LLVM's context is shared by all threads


class Kernel(NamedTuple):
    code: bytes  # an object file, or PTX
    scratch_bytes: int  # for each tile that runs at once


def target_machine(triple: str, processor: str, features: str, **options: Any) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple).create_target_machine(processor, features, **options)


def optimised(text: str, machine: Any, vectorise: bool = False) -> Any:
    """Run LLVM's optimiser. No operation has a fast-math flag, so none is reordered or fused."""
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
    """A digest of the description, of the translator's source and of LLVM's version."""
    text = repr((source_digest(Path(__file__).parent), llvmlite.__version__, description))
    return "mtevo_" + hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def source_digest(folder: Path) -> str:
    files = sorted(folder.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


LEAST_STORED = "jax_persistent_cache_min_compile_time_secs"


@contextmanager
def without_storing_programs() -> Iterator[None]:
    """Inside the block, the cache is read but not written."""
    least = jax.config.values[LEAST_STORED]
    jax.config.update(LEAST_STORED, math.inf)
    try:
        yield
    finally:
        jax.config.update(LEAST_STORED, least)


def cached(name: str, make: Callable[[], Entry]) -> Entry:
    """Load or make an entry of the cache. It lies beside JAX's, and follows JAX's settings."""
    if not jax.config.values["jax_enable_compilation_cache"]:
        return make()
    chosen = jax.config.values["jax_compilation_cache_dir"]
    folder = Path(chosen) if chosen and "://" not in chosen else usual_folder()
    may_write = jax.config.values[LEAST_STORED] < math.inf
    return stored(folder / f"{name}.zip", make, may_write) if folder else make()


def cached_kernel(name: str, build: Callable[[], Kernel]) -> Kernel:
    def make() -> Entry:
        with LOCK:
            kernel = build()
        return {"code": kernel.code, "scratch_bytes": b"%d" % kernel.scratch_bytes}

    parts = cached(name, make)
    return Kernel(parts["code"], int(parts["scratch_bytes"]))
