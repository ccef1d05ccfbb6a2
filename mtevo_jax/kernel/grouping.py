"""On a GPU, gather a generation's many small operations into few kernels.

XLA gives nearly every operation a launch of its own, which takes longer than its work. So all that
lies between two rollouts becomes one kernel, with a block of threads for each run.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Literal

from mtevo_jax.kernel.cuda import MAX_FOR_A_TEAM, suits_a_team
from mtevo_jax.kernel.episode import CALLS, bodies
from mtevo_jax.kernel.fusing import as_one_kernel

R = TypeVar("R")
MIN_GROUP = 8  # operations. XLA joins fewer to their neighbours at no cost.


@dataclass(eq=False)
class Slot:
    """Holds a variable's value. Groups have even turns, and what lies between them odd ones."""

    value: Any = None
    turn: int = 0
    recipe: "Step | None" = None  # of a constant, which each group that reads it makes again

    @property
    def is_known(self) -> bool:
        """Whether it holds a number or an array before any step has run."""
        return self.value is not None and not isinstance(self.value, jax.core.Tracer)

    def read(self) -> Any:
        if self.recipe:
            self.recipe.run()
        return self.value


@dataclass(eq=False)
class Step:
    equation: Any
    operands: list[Slot]
    results: list[Slot]

    def run(self) -> None:
        primitive, values = self.equation.primitive, [slot.read() for slot in self.operands]
        parameters = primitive.get_bind_params(self.equation.params)
        if primitive is lax.top_k_p and suits_a_team([self.equation]):
            found = _top_k(values[0], parameters["k"], parameters["axis"])
        else:
            with self.equation.ctx.manager:
                found = primitive.bind(*values, **parameters)
        results = found if primitive.multiple_results else [found]
        for slot, value in zip(self.results, results, strict=True):
            slot.value = value


def has_a_gpu() -> bool:
    return jax.default_backend() == "gpu"


def grouped(function: Callable[..., R]) -> Callable[..., R]:
    """The same function of one run's arrays. On a GPU, its small operations share kernels."""

    def call(*arguments: Any) -> R:
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        if closed.effects:  # which must keep their order
            return function(*arguments)
        given, turns = list(map(Slot, jax.tree.leaves(arguments))), defaultdict(list)
        results = _flatten(closed, given, turns)
        last = max(turns, default=0)
        taken = {
            s for turn in turns for step in turns[turn] for s in step.operands if s.turn < turn
        }
        needed = {*taken, *results}
        for turn, steps in sorted(turns.items()):
            slots = [slot for step in steps for slot in step.results if slot in needed]
            # XLA would spend a launch on copying a carried array that is written before its last
            # reading. So the state enters by the first group, and leaves by the last.
            passing = [slot for slot in given if slot in taken and turn == 0]
            passing += [slot for slot in results if slot.turn < turn == last and slot not in given]
            _run(steps, slots, passing, is_a_group=turn % 2 == 0 and len(steps) >= MIN_GROUP)
        return jax.tree.unflatten(jax.tree.structure(shapes), [slot.read() for slot in results])

    return call if has_a_gpu() else function


def _flatten(function: Any, arguments: Sequence[Slot], turns: dict[int, list[Step]]) -> list[Slot]:
    """Put a jaxpr's steps in their earliest turns, with calls inlined. Gives its results."""
    jaxpr, constants = getattr(function, "jaxpr", function), getattr(function, "consts", ())
    slots = [*map(Slot, constants), *arguments]
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], slots, strict=True))

    def read(atoms: Sequence[Any]) -> list[Slot]:
        return [Slot(atom.val) if isinstance(atom, Literal) else known[atom] for atom in atoms]

    for equation in jaxpr.eqns:
        name, parameters = equation.primitive.name, equation.params
        if CALLS.get(name) in parameters:
            results = _flatten(parameters[CALLS[name]], read(equation.invars), turns)
        elif platforms := parameters.get("branches_platforms"):
            ours = next(n for n, names in enumerate(platforms) if not names or "cuda" in names)
            results = _flatten(parameters["branches"][ours], read(equation.invars[1:]), turns)
        else:
            results = [Slot() for _ in equation.outvars]
            step = Step(equation, read(equation.invars), results)
            variables = [slot for slot in step.operands if not slot.is_known]
            if len(variables) < 2 and all(v.recipe for v in variables) and not bodies(equation):
                for slot in results:
                    slot.recipe = step
            else:
                turn = max((slot.turn for slot in variables), default=0)
                turn += turn % 2 == suits_a_team([equation])
                turns[turn].append(step)
                for slot in results:
                    slot.turn = turn
        known.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _run(steps: list[Step], slots: list[Slot], passing: list[Slot], is_a_group: bool) -> None:
    """Run a turn's steps, and fill those slots. A group also copies the small `passing` ones."""
    if is_a_group:
        slots = slots + [s for s in passing if not s.recipe and jnp.size(s.value) <= MAX_FOR_A_TEAM]

    def group() -> list[Any]:
        for step in steps:
            step.run()
        return [jnp.asarray(slot.value) for slot in slots]

    for slot, value in zip(slots, as_one_kernel(group)() if is_a_group else group(), strict=True):
        slot.value = value


def _top_k(values: jax.Array, count: int, axis: int) -> list[jax.Array]:
    """`lax.top_k` by a stable sort, which a kernel can do. Floats are ordered by their bits."""
    keys = values
    if jnp.issubdtype(values.dtype, jnp.floating):
        bits = lax.bitcast_convert_type(values, f"int{8 * values.dtype.itemsize}")
        keys = jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)
    places = lax.broadcasted_iota(jnp.int32, values.shape, axis)
    _, *ordered = lax.sort((~keys, values, places), axis, num_keys=1)
    return [lax.slice_in_dim(array, 0, count, axis=axis) for array in ordered]
