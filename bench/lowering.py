"""What XLA's GPU compiler and NVIDIA's assembler make of each preset. Neither needs a GPU.

The compiler is in `jax-cuda13-plugin`, whose version must be JAX's. It parses our kernels'
launches, assigns their buffers and schedules them. It does not load or run them.
"""

import math
import re
import subprocess
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import distributions, files
from pathlib import Path
from typing import Any
from unittest import mock

import jax
from jax.experimental import topologies

from mtevo_jax.api.loading import load_study
from mtevo_jax.core.draws import named_key
from mtevo_jax.engine.evolving import first_state, problem_of
from mtevo_jax.engine.stage import advance, begin_stage, step
from mtevo_jax.kernel import grouping
from mtevo_jax.registry import PRESETS
from mtevo_jax.runner.plan import RunPlan
from mtevo_jax.runner.training import structure_of
from mtevo_jax.study.study import Study

RUNS = 30
GENERATIONS = 97  # by this length, the loop over generations is told from any other
H100 = """
gpu_device_info {
  threads_per_block_limit: 1024  threads_per_warp: 32  threads_per_core_limit: 2048
  shared_memory_per_block: 49152  shared_memory_per_core: 233472
  shared_memory_per_block_optin: 232448
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000  l2_cache_size: 52428800  device_memory_size: 84942979072
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  cuda_compute_capability { major: 9 }
}
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
"""


@dataclass(frozen=True)
class Assembly:
    registers: int
    stack_bytes: int
    spilled_bytes: int


@dataclass(frozen=True)
class Compiled:
    """A batch of runs. Launches and loops are those of a generation, with each loop's once."""

    launches: int
    kernels: int  # of the launches, those that are ours
    loops: int  # and branches, at each of which a GPU waits for the host
    moved_megabytes: float  # of the arrays that the launches take and give, less scratch memory
    megabytes: float
    registers: int  # the most of any of our kernels, as is the stack
    stack_bytes: int


def programs(study: Study) -> Iterator[tuple[Any, str, Any, Any]]:
    """For each that the study compiles, last first: its key, a name, its evolver and problem."""
    seen = set()
    for condition in study.every_condition()[::-1]:
        plan = RunPlan.of(condition, 0, 0)
        for settings, evolver, stage in zip(
            condition.stages, plan.evolvers, plan.stages, strict=True
        ):
            if (key := structure_of((evolver, stage.problem))) not in seen:
                seen.add(key)
                yield key, f"{condition.name}: {settings.task}", evolver, problem_of(stage)


def as_on_a_gpu() -> Any:
    """A generation is traced for the default device, which here is a CPU."""
    return mock.patch.object(grouping, "has_a_gpu", lambda: True)


def compile_for_an_h100(evolver: Any, problem: Any) -> Compiled:
    """The loop over generations, as a study runs it."""

    def train(key: jax.Array, evolver: Any, problem: Any, state: Any) -> Any:
        return advance(key, evolver, problem, state, GENERATIONS, GENERATIONS)

    topology = topologies.get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1")
    mesh = topologies.make_mesh(topology, (1,), ("gpu",))
    on_it = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    one = named_key(0), evolver, problem, _first(evolver, problem)[0]
    batch = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=on_it), _batch(one)
    )
    with as_on_a_gpu():
        lowered = jax.jit(jax.vmap(train)).lower(*batch)
    compiled = lowered.compile()
    sizes, counts = compiled.memory_analysis(), _in_a_generation(compiled.as_text())
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes
    kernels = [assemble(ptx) for ptx in kernels_in(lowered.as_text())]
    return Compiled(
        counts["launches"],
        counts["kernels"],
        counts["loops"],
        round(counts["bytes"] / 2**20, 1),
        round(held / 2**20, 1),
        max(kernel.registers for kernel in kernels),
        max(kernel.stack_bytes for kernel in kernels),
    )


def _in_a_generation(hlo: str) -> Counter[str]:
    bodies = dict(re.findall(r"^%([\w.-]+) \((.*?)^\}", hlo, re.MULTILINE | re.DOTALL))

    def count(name: str) -> Counter[str]:
        counts: Counter[str] = Counter()
        types = dict(re.findall(r"%([\w.-]+) = (.*?) [\w-]+\(", bodies[name]))
        for line in bodies[name].splitlines():
            head = line.partition("backend_config")[0]
            if found := re.search(r" = (.*?) (?:fusion|custom-call|copy|sort)\((.*?)\)", head):
                is_ours = "xla.gpu.ptx" in head
                results = _sizes(found[1])[: -1 if is_ours else None]
                operands = "".join(types[each] for each in re.findall(r"%([\w.-]+)", found[2]))
                counts.update(launches=1, kernels=is_ours, bytes=sum(results + _sizes(operands)))
            elif found := re.search(r" (while|conditional|call)\([^)]*\)(.*)", head):
                counts["loops"] += found[1] != "call"
                for inner in set(re.findall(r"%([\w.-]+)", found[2])) & bodies.keys():
                    counts.update(count(inner))
        return counts

    loop = rf' while\(.*body=%([\w.-]+).*"known_trip_count":\{{"n":"{GENERATIONS}"'
    return count(re.findall(loop, hlo)[0])


def _sizes(types: str) -> list[int]:
    """The bytes of each array in types such as `(f32[30,2], pred[])`."""
    arrays = re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", types)
    return [int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", n))) for bits, n in arrays]


def _first(evolver: Any, problem: Any) -> tuple[Any, Any]:
    """The shapes of a stage's first state, and of a generation's candidates."""

    def start(key: jax.Array, evolver: Any, problem: Any) -> Any:
        state = begin_stage(key, evolver, problem, first_state(key, evolver))[0]
        return state, evolver.ask(key, state.evolver)[0]

    return jax.eval_shape(start, named_key(0), evolver, problem)


def _batch(arguments: Any) -> Any:
    return jax.eval_shape(lambda one: jax.vmap(lambda _: one)(jax.numpy.zeros(RUNS)), arguments)


def lowered_for_cuda(function: Any, *arguments: Any) -> str:
    """Its StableHLO for a batch of runs, each with arguments of its own."""
    traced = jax.jit(jax.vmap(function)).trace(*_batch(arguments))
    return traced.lower(lowering_platforms=("cuda",)).as_text()


def texts(evolver: Any, problem: Any) -> tuple[str, str]:
    """The StableHLO of a rollout and of a generation. They need no plug-in."""

    def evaluate(key: jax.Array, problem: Any, *rest: Any) -> Any:
        return problem.evaluate(key, *rest)

    key, (state, genomes) = named_key(0), _first(evolver, problem)
    with as_on_a_gpu():
        generation = grouping.grouped(step)
    return (
        lowered_for_cuda(evaluate, key, problem, genomes, state.problem),
        lowered_for_cuda(generation, key, evolver, problem, state),
    )


def kernels_in(text: str) -> list[str]:
    """The PTX of each. It is a string inside a string, so it is unescaped twice."""

    def unescaped(text: str) -> str:
        return re.sub(
            r"\\(\\|[0-9A-F]{2})", lambda m: m[1] if m[1] == "\\" else chr(int(m[1], 16)), text
        )

    configs = re.findall(r'@"?__gpu\$xla.gpu.ptx"?\(.*?backend_config = "([^"]*)"', text)
    return [unescaped(re.findall(r'kernel_data = "([^"]*)"', unescaped(one))[0]) for one in configs]


@cache
def assemble(ptx: str, gpu: str = "sm_90") -> Assembly:
    """With the `ptxas` of NVIDIA's wheel. The default GPU is an H100."""
    ptxas = next(file for file in files("nvidia-cuda-nvcc") or [] if file.stem == "ptxas").locate()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [str(ptxas), "-v", f"-arch={gpu}", "kernel.ptx"]
        said = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True
        ).stderr
    patterns = r"Used (\d+) registers", r"(\d+) bytes stack frame", r"(\d+) bytes spill stores"
    return Assembly(*(max(map(int, re.findall(pattern, said))) for pattern in patterns))


def measure(arguments: Namespace) -> dict[str, Any]:
    if not any(distributions(name="jax-cuda13-plugin")):
        return {"lowering": []}
    rows, known = [], {}
    for preset in [name for name in PRESETS if name != "locomotion"]:  # no kernel on a GPU
        for key, name, evolver, problem in programs(load_study(preset)):
            if key not in known:  # the presets share many
                known[key] = compile_for_an_h100(evolver, problem)
            rows.append({"program": f"{preset}, {name}", **asdict(known[key])})
    return {"lowering": rows}


def as_text(figures: dict[str, Any]) -> str:
    if not figures["lowering"]:
        return f"lowering is skipped: pip install jax-cuda13-plugin=={jax.__version__}"
    layout = "{:58} {:>21} {:>5} {:>6} {:>9} {:>8} {:>10} {:>12}"
    headings = f"{RUNS} runs on an H100", "launches a generation", "ours", "loops", "MB moved"
    rows = [
        (*headings, "MB", "registers", "stack bytes"),
        *(r.values() for r in figures["lowering"]),
    ]
    return "\n".join(layout.format(*row) for row in rows)
