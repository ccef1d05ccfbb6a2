"""On a worker: identify a condition by the program that its runs trace, with all its data."""

import hashlib
import platform
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jax

from mtevo_jax.core import draws
from mtevo_jax.engine.noise import count_evaluations
from mtevo_jax.engine.one_by_one import unwrapped
from mtevo_jax.engine.seeding import seeded
from mtevo_jax.engine.stage import begin_stage, is_scored_at_the_end, step
from mtevo_jax.inputs.fingerprint import fingerprint
from mtevo_jax.kernel.compiler import source_digest
from mtevo_jax.kernel.digests import Digester, callbacks
from mtevo_jax.kernel.episode import equations
from mtevo_jax.results.manifest import Program
from mtevo_jax.runner.plan import RunPlan


def program_of(plans: Sequence[RunPlan], digester: Digester) -> Program:
    """`plans` are a condition's first replicates. They count until one needs a trace of its own."""
    key, digests = draws.named_key(0), []
    first = _outline.trace(key, _parts(plans[0]))
    # A part's name is a column's name, so it counts. The names inside a state do not.
    names = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(first.out_info[0])]
    python = [fingerprint(one) for one in callbacks(first.jaxpr)]
    settings = repr((names, jax.config.values["jax_threefry_partitionable"], python)).encode()
    for plan in plans:
        if _shape(plan) != _shape(plans[0]):
            break
        results = digester.results(first.jaxpr, jax.tree.leaves((key, _parts(plan))))
        # Each variable of a state counts by its values before and after a generation, in no order.
        values = results[len(names) :]
        states = sorted(map(bytes.__add__, values[: len(values) // 2], values[len(values) // 2 :]))
        digest = hashlib.sha256(b"".join([settings, *results[: len(names)], *states]))
        digests.append(digest.hexdigest()[:16])
    return Program(
        digests=digests,
        traced_by=_tracer(platform.python_version() if python else ""),
        x64=jax.config.values["jax_enable_x64"],
        calls_python=bool(python),
        evaluations=[
            count_evaluations(evolver, stage.problem)
            for evolver, stage in zip(plans[0].evolvers, plans[0].stages, strict=True)
        ],
        since_format=4 if _changed_in_format_4(plans[0], first) else 1,
        state_bytes=sum(
            leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(first.out_info[2][-1])
        ),
    )


def _changed_in_format_4(plan: RunPlan, outline: Any) -> bool:
    """It chose champions and scored archives otherwise under noise, and made powers exact."""
    kernels = [one.params["episode"] for one in equations(outline.jaxpr) if "episode" in one.params]
    used = {one.params.get("name", one.primitive.name) for k in kernels for one in equations(k)}
    stages = zip(plan.evolvers, plan.stages, outline.out_info[2], strict=True)
    return not used.isdisjoint(["pow", "exp2", "log2", "log10"]) or any(
        is_scored_at_the_end(evolver, stage.problem, end.evolver) for evolver, stage, end in stages
    )


def _parts(plan: RunPlan) -> dict[str, Any]:
    return {
        "evolvers": {stage: unwrapped(one.evolver) for stage, one in plan.breeders.items()},
        "problems": [stage.problem for stage in plan.stages],
        "held_out": list(plan.held_out),
        "seeds": plan.seeds,
    }


def _shape(plan: RunPlan) -> Any:
    leaves, structure = jax.tree.flatten(_parts(plan))
    return structure, [jax.typeof(leaf) for leaf in leaves]


@jax.jit
def _outline(key: Any, parts: dict[str, Any]) -> tuple[list[Any], ...]:
    """The beginning and one generation of each stage, and the last scores: all that a run does."""
    records, begun, states = [], [], []
    for number, problem in enumerate(parts["problems"]):
        if number in parts["evolvers"]:
            evolver = parts["evolvers"][number]
            evolver_state = evolver.init(key)
            if parts["seeds"] is not None:
                evolver_state = seeded(evolver, evolver_state, parts["seeds"])
        state, first = _begin_stage(key, evolver, problem, evolver_state)
        begun.append(state)
        state, later = _step(key, evolver, problem, state)
        records += [first, later]
        states.append(state)
        evolver_state = state.evolver
    alone = jax.tree.map(lambda leaf: leaf[None], state.champion.genomes)
    records += [one.evaluate(key, alone, one.init(key))[0] for one in parts["held_out"]]
    return records, begun, states


# As in a run, where a Python number in a state becomes an array before the next call sees it.
_begin_stage, _step = jax.jit(begin_stage), jax.jit(step)


@cache
def _tracer(python: str) -> str:
    """A callback's fingerprint depends on Python's version too."""
    package = source_digest(Path(__file__).parents[1])
    return hashlib.sha256(f"{jax.__version__} {package} {python}".encode()).hexdigest()[:16]
