"""What a card would be given, found with no card: the kernels, and what `ptxas` makes of them."""

import re
import subprocess
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib.metadata import files
from pathlib import Path
from typing import Any

import jax

from mtevo_jax.api.loading import load_study
from mtevo_jax.core.draws import named_key
from mtevo_jax.engine.curriculum import first_state
from mtevo_jax.engine.stage import begin_stage, step
from mtevo_jax.registry import PRESETS
from mtevo_jax.runner.plan import RunPlan
from mtevo_jax.runner.preflight import each_program

RUNS = 30
_lowered: dict[Any, tuple[str, str]] = {}  # by program, since the presets share many


@dataclass(frozen=True)
class Assembly:
    registers: int
    stack_bytes: int
    spilled_bytes: int


def lowered_for_cuda(function: Any, *arguments: Any) -> str:
    """Its StableHLO for a batch of runs, each with arguments of its own."""
    batch = jax.eval_shape(jax.vmap(lambda _: arguments), jax.numpy.zeros(RUNS))
    traced = jax.jit(jax.vmap(function)).trace(*batch)
    return traced.lower(lowering_platforms=("cuda",)).as_text()


def generations(preset: str) -> Iterator[tuple[str, str, str]]:
    """For each program, last first: a name, and the text of a rollout and of a generation."""
    seen = set()
    for condition in each_program(load_study(preset).every_condition()[::-1]):
        plan = RunPlan.of(condition, 0, 0)
        for program, settings, evolver, stage in zip(
            condition.programs, condition.stages, plan.evolvers, plan.stages, strict=True
        ):
            if program not in seen:
                seen.add(program)
                if program not in _lowered:
                    _lowered[program] = _texts(evolver, stage.problem)
                yield f"{condition.name}: {settings.task}", *_lowered[program]


def _texts(evolver: Any, problem: Any) -> tuple[str, str]:
    def start(key: jax.Array, evolver: Any, problem: Any) -> Any:
        state = begin_stage(key, evolver, problem, first_state(key, evolver))[0]
        return state, evolver.ask(key, state.evolver)[0]

    def evaluate(key: jax.Array, problem: Any, *rest: Any) -> Any:
        return problem.evaluate(key, *rest)

    key = named_key(0)
    shapes = jax.eval_shape(start, key, evolver, problem)
    state, genomes = jax.tree.map(lambda leaf: jax.numpy.zeros(leaf.shape, leaf.dtype), shapes)
    return (
        lowered_for_cuda(evaluate, key, problem, genomes, state.problem),
        lowered_for_cuda(step, key, evolver, problem, state),
    )


def kernels_in(text: str) -> list[str]:
    """The PTX of each. It is a string inside a string, so it is unescaped twice."""

    def unescaped(text: str) -> str:
        return re.sub(
            r"\\(\\|[0-9A-F]{2})", lambda m: m[1] if m[1] == "\\" else chr(int(m[1], 16)), text
        )

    configs = re.findall(r'@"?__gpu\$xla.gpu.ptx"?\(.*?backend_config = "([^"]*)"', text)
    return [unescaped(re.findall(r'kernel_data = "([^"]*)"', unescaped(one))[0]) for one in configs]


def assemble(ptx: str, card: str = "sm_90") -> Assembly:
    """With the `ptxas` of NVIDIA's wheel. The default card is an H100."""
    ptxas = next(file for file in files("nvidia-cuda-nvcc") or [] if file.stem == "ptxas").locate()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [str(ptxas), "-v", f"-arch={card}", "kernel.ptx"]
        said = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True
        ).stderr
    patterns = r"Used (\d+) registers", r"(\d+) bytes stack frame", r"(\d+) bytes spill stores"
    return Assembly(*(max(map(int, re.findall(pattern, said))) for pattern in patterns))


def measure(arguments: Namespace) -> dict[str, Any]:
    rows = []
    for preset in PRESETS:
        for name, rollout, generation in generations(preset):
            longest = max(kernels_in(rollout), key=len)
            counts = {
                "kernels": len(kernels_in(generation)),
                "loops": generation.count("stablehlo.while"),
            }
            rows.append({"program": f"{preset}, {name}", **asdict(assemble(longest)), **counts})
    return {"lowering": rows}


def as_text(figures: dict[str, Any]) -> str:
    layout = "{:62} {:>9} {:>11} {:>13} {:>21} {:>13}"
    headings = (
        "rollout of",
        "registers",
        "stack bytes",
        "spilled bytes",
        "a generation's kernels",
        "loops in XLA",
    )
    return "\n".join(
        layout.format(*row) for row in [headings, *(r.values() for r in figures["lowering"])]
    )
