"""The source of the performance page: each world beside its peers, and how the cost scales."""

import argparse
import json
import os
import platform
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

# Each is a module with `measure(arguments)` and `as_text(figures)`.
PARTS = {
    "generation": "one generation, beside the peers",
    "pairs": "each world with each evolver and kind of network",
    "episodes": "users' worlds, under fuse and under vmap",
    "mazes": "Kheperax's MAP-Elites example, beside Kheperax with QDax, and pyribs",
    "host": "the host's time for a run, and a dry run's",
    "cores": "all the cores beside one, from Python and in a study",
    "cliffs": "programs in many styles: time, memory and compiling beside vmap's",
    "bodies": "MuJoCo's robots, beside its C library, MJX under vmap and Gymnasium",
    "swarms": "e-pucks' speed, cost and infrared readings, beside Enki",
    "cycles": "tasks that alternate, beside the same tasks alone",
    "states": "what keeping last states adds to a sweep",
    "watching": "what a callback adds to a study",
    "lowering": "each preset compiled for an H100: launches, memory, registers and stack",
    "archives": "cost against the cells, the batch and the walls",
    "commands": "whole commands: waiting, cores and memory",
    "scaling": "cost against size, with a plot",
    "screening": "the whole screening preset, on one worker",
}


def main() -> None:
    parts = "; ".join(f"{name}: {what}" for name, what in PARTS.items())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{parts}; all (default: the first five)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.add_argument(
        "--runs", type=int, help="runs in one batch (default: what suits the device)"
    )
    parser.add_argument("--seconds", type=float, default=1.5, help="time spent on each figure")
    parser.add_argument("--plot", type=Path, default=Path("scaling.png"), help="the plot's file")
    parser.add_argument("--peer", type=Path, help="a Python that has kheperax and ribs, for mazes")
    parser.add_argument("--seeds", type=int, default=2, help="searches that each side makes there")
    parser.add_argument("--batches", type=int, default=5, help="batches in each of those searches")
    parser.add_argument("--threads", type=int, default=1, help="that XLA and the kernels may use")
    arguments = parser.parse_args()
    sizes = arguments.runs, arguments.seconds, arguments.threads
    if not all(size is None or size > 0 for size in sizes):
        parser.error("--runs, --seconds and --threads must be positive")
    if unknown := set(arguments.parts) - {*PARTS, "all"}:
        parser.error(f"there is no part {unknown.pop()!r}")

    # By default one thread, as each worker of a study has, and as the peers have.
    os.environ.update(PJRT_NPROC=str(arguments.threads), OMP_NUM_THREADS="1")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # so that compiling is timed
    report = {"device": device(), "jax": version("jax")}
    if not arguments.json:
        print("{device}; JAX {jax}".format(**report))
    for name in PARTS if "all" in arguments.parts else arguments.parts or list(PARTS)[:5]:
        part = import_module(name)
        report |= (figures := part.measure(arguments))
        if not arguments.json:
            print(f"\n{part.as_text(figures)}", flush=True)
    if arguments.json:
        print(json.dumps(report, indent=1))


def device() -> str:
    import jax

    from mtevo_jax.kernel.cpu import max_threads, processor

    if (first := jax.devices()[0]).platform != "cpu":
        return first.device_kind
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    vectors = f"{8 * processor().vector_bytes}-bit vectors"
    return f"{names[0] if names else platform.machine()}, {vectors}, {max_threads()} thread(s)"


if __name__ == "__main__":
    main()
