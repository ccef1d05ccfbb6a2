"""On a GPU, gather a generation's many small operations into few kernels.

XLA gives nearly every operation a launch of its own, which takes longer than its work. So all that
lies between two rollouts becomes one kernel, with a block of threads for each run.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from mtevo_jax.kernel.cuda import MAX_FOR_A_TEAM, suits_a_team
from mtevo_jax.kernel.episode import bodies, interpret
from mtevo_jax.kernel.fusing import as_one_kernel

R = TypeVar("R")
MIN_GROUP = 8  # operations. XLA joins fewer to their neighbours at no cost.


@dataclass(eq=False)
class Slot:
    """A variable's value. Even phases become kernels, and odd ones are left to XLA."""

    value: Any = None
    phase: int = 0
    recipe: "Step | None" = None  # of a constant, which each group that reads it makes again

    def read(self) -> Any:
        if self.recipe:
            self.recipe.run()
        return self.value


class Step(NamedTuple):
    equation: Any
    operands: list[Slot]
    results: list[Slot]

    def run(self) -> None:
        primitive, values = self.equation.primitive, [slot.read() for slot in self.operands]
        is_sorted = primitive is lax.top_k_p and suits_a_team(self.equation)
        bind = _top_k if is_sorted else primitive.bind
        with self.equation.ctx.manager:
            found = bind(*values, **primitive.get_bind_params(self.equation.params))
        for slot, value in zip(self.results, jax.tree.leaves(found), strict=True):
            slot.value = value


def has_a_gpu() -> bool:
    return jax.default_backend() == "gpu"


def grouped(function: Callable[..., R]) -> Callable[..., R]:
    """The same function of one run's arrays. On a GPU, its small operations share kernels."""

    def call(*arguments: Any) -> R:
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        if closed.effects:  # which must keep their order
            return function(*arguments)
        phases: dict[int, list[Step]] = defaultdict(list)
        given = list(map(Slot, jax.tree.leaves(arguments)))
        results = _flatten(closed, given, phases)
        needed = {s for n in phases for step in phases[n] for s in step.operands if s.phase < n}
        for phase, steps in sorted(phases.items()):
            slots = [s for step in steps for s in step.results if s in needed or s in results]
            if phase % 2 or len(steps) < MIN_GROUP:
                _run(steps, slots)
                continue
            # XLA would spend a launch on copying a carried array that is written before its last
            # reading. So the state enters by the first group, and leaves by the last.
            passing = [slot for slot in given if slot in needed and phase == 0]
            passing += [s for s in results if s.phase < phase == max(phases) and s not in given]
            slots += [s for s in passing if not s.recipe and jnp.size(s.value) <= MAX_FOR_A_TEAM]
            values = as_one_kernel(partial(_run, steps, slots))()
            for slot, value in zip(slots, values, strict=True):
                slot.value = value
        return jax.tree.unflatten(jax.tree.structure(shapes), [slot.read() for slot in results])

    return call if has_a_gpu() else function


def _flatten(function: Any, arguments: list[Slot], phases: dict[int, list[Step]]) -> list[Slot]:
    """Put a jaxpr's steps in their earliest phases, with `jit` inlined. Gives its results."""

    def add(equation: Any, operands: list[Slot]) -> list[Slot]:
        if equation.primitive.name == "jit":
            return _flatten(equation.params["jaxpr"], operands, phases)
        if platforms := equation.params.get("branches_platforms"):
            ours = next(n for n, names in enumerate(platforms) if not names or "cuda" in names)
            return _flatten(equation.params["branches"][ours], operands[1:], phases)
        results: list[Slot] = []
        step = Step(equation, operands, results)
        unknown = [s for s in operands if isinstance(s.value, jax.core.Tracer | None)]
        if len(unknown) < 2 and all(slot.recipe for slot in unknown) and not bodies(equation):
            results += [Slot(recipe=step) for _ in equation.outvars]
        else:
            phase = max((slot.phase for slot in unknown), default=0)
            if (phase % 2 == 0) != suits_a_team(equation):
                phase += 1
            results += [Slot(phase=phase) for _ in equation.outvars]
            phases[phase].append(step)
        return results

    given = [*map(Slot, function.consts), *arguments]
    return interpret(function.jaxpr, given, lambda literal: Slot(literal.val), add)


def _run(steps: list[Step], slots: list[Slot]) -> list[jax.Array]:
    for step in steps:
        step.run()
    return [jnp.asarray(slot.value) for slot in slots]


def _top_k(values: jax.Array, k: int, axis: int, **_: Any) -> list[jax.Array]:
    """`lax.top_k` by a stable sort, which a kernel can do. Floats are ordered by their bits."""
    keys = values
    if jnp.issubdtype(values.dtype, jnp.floating):
        bits = lax.bitcast_convert_type(values, f"int{8 * values.dtype.itemsize}")
        keys = jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)
    places = lax.broadcasted_iota(jnp.int32, values.shape, axis)
    ordered = lax.sort((~keys, values, places), axis, num_keys=1)[1:]
    return [lax.slice_in_dim(array, 0, k, axis=axis) for array in ordered]
