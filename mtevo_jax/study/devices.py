"""Choose the device, and how work is spread over it."""

import platform
from dataclasses import dataclass

import loky

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.study.settings import Condition

BATCH_BYTES = 2**31


@dataclass(frozen=True)
class Device:
    platform: str  # "cpu" or "gpu"
    description: str

    def workers(self, asked: int | None) -> int:
        """A card is driven by one process, so that none fight over its memory."""
        return 1 if self.platform == "gpu" else asked or loky.cpu_count()

    def batch_size(self, condition: Condition) -> int:
        """A core is fastest with what fits in its cache; a card, with many runs at once."""
        fitting = max(1, BATCH_BYTES // condition.bytes_per_run())
        return fitting if self.platform == "gpu" else min(fitting, condition.runs_on_a_core())

    def worker_environment(self) -> dict[str, str]:
        if self.platform == "gpu":
            return {}
        # A generation's kernels are too small to share out, so each worker gets one thread.
        return {"JAX_PLATFORMS": "cpu", "PJRT_NPROC": "1", "OMP_NUM_THREADS": "1"}


def find_device(wanted: str) -> Device:
    """`wanted` is auto, cpu or gpu."""
    if wanted != "cpu":
        import jax

        try:
            return Device("gpu", f"gpu: {jax.devices('gpu')[0].device_kind}")
        except RuntimeError:
            if wanted == "gpu":
                raise InputError(
                    "--device gpu: JAX finds no GPU. Install its CUDA build "
                    "(pip install 'jax[cuda13]'), or use --device cpu."
                ) from None
    return Device("cpu", f"cpu: {platform.machine()}")
