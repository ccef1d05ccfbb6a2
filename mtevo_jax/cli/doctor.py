"""`mtevo doctor`: what this machine has, and whether kernels work on it."""

import os
import platform
from typing import Any

import typer

from mtevo_jax.api.loading import load_study
from mtevo_jax.core.formatting import counted
from mtevo_jax.kernel.caches import use_program_cache
from mtevo_jax.results.manifest import current_versions
from mtevo_jax.runner.devices import ENVIRONMENTS, usable_cores, usable_memory

VECTOR_FEATURES = "sse4.2", "avx2", "fma", "avx512f", "avx512bw", "avx512bitalg", "neon", "sve"
# Batches that keep each kind of device busy, in units of a core's.
SCALES = {"cpu": 1, "gpu": 64}


def doctor_command(study: str | None) -> None:
    """Print the checks.

    It prints no path and no user's name, so that it can be pasted in public.
    """
    loaded = load_study(study) if study else None
    # One thread, as a study's workers have. JAX reads these when it is imported.
    for name, value in {"PJRT_NPROC": "1", **ENVIRONMENTS["gpu"]}.items():
        os.environ.setdefault(name, value)
    use_program_cache()
    import jax
    import llvmlite.binding as llvm

    from mtevo_jax.api.checkup import fallbacks_of
    from mtevo_jax.inputs.errors import blaming
    from mtevo_jax.kernel.cpu import processor

    versions = current_versions("llvmlite") | {"LLVM": ".".join(map(str, llvm.llvm_version_info))}
    features = processor().features.split(",")
    gpus = [device for device in jax.local_devices() if device.platform != "cpu"]
    _line("Versions", ", ".join(f"{name} {number}" for name, number in versions.items()))
    _line("System", f"{platform.system()} {platform.release()}, {platform.machine()}")
    _line("Memory", f"{usable_memory() / 2**30:.1f} GB usable")
    _line("CPU", f"{processor().name}, {counted(usable_cores(), 'usable core')}")
    _line("Vectors", ", ".join(n for n in VECTOR_FEATURES if f"+{n}" in features) or "none")
    _line("GPU", ", ".join(gpu.device_kind for gpu in gpus) or "none that JAX finds")

    sound = [_check(device) for device in (jax.local_devices(backend="cpu")[0], *gpus[:1])]
    if loaded:
        with blaming(f"the study {loaded.name}"):
            causes = fallbacks_of(loaded)
        print()
        for text in causes or ["Nothing that is fused falls back to plain vmap."]:
            _line("Study", text)
    if not all(sound):
        raise typer.Exit(1)


def _check(device: Any) -> bool:
    import jax

    from mtevo_jax.api.checkup import CHECKS
    from mtevo_jax.kernel.fusing import check_launch

    print(f"\nKernels on {'one core' if device.platform == 'cpu' else device.device_kind}")
    fault = check_launch(device)
    _line("Launch", f"FAILS: {fault}" if fault else "works")
    if fault and device.platform == "cpu":
        return False
    sound = not fault
    for name, check in CHECKS.items():
        with jax.default_device(device):
            found = check(SCALES.get(device.platform, 1))
        speed = f"{found.steps_a_second / 1e6:,.1f} million steps a second"
        ratio = found.steps_a_second / found.plain_steps_a_second
        agreement = "agrees with" if found.agrees else "DIFFERS from"
        text = f"compiles, and {agreement} vmap; {speed}, {ratio:.1f} times as many as vmap"
        _line(name, f"{' '.join(found.fallbacks)} {speed}." if found.fallbacks else text)
        sound &= found.agrees and not found.fallbacks
    return sound


def _line(name: str, text: str) -> None:
    print(f"{name + ':':11}{text}", flush=True)
