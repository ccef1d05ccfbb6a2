"""`specialise`: a simulator's step as a routine, which is compiled once and called by any kernel.

A call packs the robots that are still running into whole vectors, so those that have finished cost
almost nothing.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from mtevo_jax.kernel.arrays import Array, Memory, indices, on_stack
from mtevo_jax.kernel.code import BOOL, BYTE, I32, Variable, listed
from mtevo_jax.kernel.compiler import kernel_name
from mtevo_jax.kernel.episode import Episode, equations, is_nested, key_type, to_key, to_words
from mtevo_jax.kernel.graph import Operation, Tensor
from mtevo_jax.kernel.scalars import minimum
from mtevo_jax.kernel.translator import Frame

S = TypeVar("S")

CALL = "mtevo_routine"
routine_p = Primitive("specialised_step")
routine_p.multiple_results = True


def specialise(step: Callable[..., S]) -> Callable[..., S]:
    """Have `fuse` compile a simulator's step for the constants that it closes over.

    On a CPU, the step's arrays are unrolled, its constants are worked out, and its products with a
    constant zero are dropped. So `0 * nan` may give 0, and floats round differently than under
    `vmap`, though alike on every CPU and in any batch. Anywhere else it is the plain function, and
    on a GPU a `fuse` around it is plain `vmap`. docs/kernels.md says when it pays.

    Args:
        step: `step(state, ...)` gives the next state, with the same shapes and dtypes. Its
            arguments are pytrees of arrays. It may close over arrays, but not traced ones.

    Returns:
        A function with the same meaning.

    Examples:
        >>> import jax
        >>> import mtevo_jax as mt
        >>> springs = jax.numpy.array([[0.5, 0.0], [0.0, 2.0]])
        >>> step = mt.specialise(lambda place: springs @ place)
        >>> jax.jit(jax.vmap(mt.fuse(step)))(jax.numpy.ones((1, 2))).tolist()
        [[0.5, 2.0]]
    """
    return as_routine(step, None)


def as_routine(step: Callable[..., S], identity: str | None) -> Callable[..., S]:
    """`specialise`, with no tracing in later processes if `identity` determines the step."""
    routine = functools.cache(functools.partial(Routine, step, identity))

    def specialised(state: S, *arguments: Any, **named: Any) -> S:
        leaves, tree = jax.tree.flatten((state, arguments, named))
        words, kinds = [jnp.asarray(to_words(leaf)) for leaf in leaves], [*map(key_type, leaves)]
        types = tuple(jax.ShapeDtypeStruct(word.shape, word.dtype) for word in words)
        results = routine_p.bind(*words, routine=routine(tree, types, tuple(kinds)))
        return jax.tree.unflatten(jax.tree.structure(state), map(to_key, results, kinds))

    return specialised


@dataclass(frozen=True, eq=False, repr=False)
class Routine:
    step: Callable[..., Any]
    identity: str | None
    tree: Any  # of the state, the other arguments and the keywords
    types: tuple[jax.ShapeDtypeStruct, ...]
    key_types: tuple[Any, ...]

    @property
    def result_types(self) -> tuple[jax.ShapeDtypeStruct, ...]:
        return self.types[: self.tree.children()[0].num_leaves]

    @functools.cached_property
    def episode(self) -> Episode:
        def flat(*words: jax.Array) -> list[jax.Array]:
            state, arguments, named = self.tree.unflatten(map(to_key, words, self.key_types))
            later = self.tree.children()[0].flatten_up_to(self.step(state, *arguments, **named))
            return [jnp.asarray(to_words(leaf)) for leaf in later]

        closed, taken = jax.make_jaxpr(flat)(*self.types), self.types
        found = tuple(jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in closed.out_avals)
        if found != self.result_types:
            raise TypeError(f"a specialised step takes {self.result_types}, but gives {found}")
        if any(isinstance(constant, jax.core.Tracer) for constant in closed.consts):
            raise TypeError("a specialised step closes over a traced array; make it an argument")
        return Episode("step", closed.jaxpr, closed.consts, taken, [None] * len(taken), None)

    @functools.cached_property
    def name(self) -> str:
        known = self.identity and (self.identity, jax.__version__, self.tree, self.types)
        return kernel_name(known or self.episode.source).replace("_", "_step_")

    def __repr__(self) -> str:
        return self.name


def called_by(episode: Episode) -> list[Routine]:
    return [step.params["routine"] for step in equations(episode) if step.primitive is routine_p]


def call(frame: Frame, op: Operation) -> list[Array]:
    """Copy each vector of running lanes to the routine's operands, and its results back."""
    code, name, varying = frame.code, op.attributes["backend_config"].value, op.results[0].varying
    (width, compiled), lanes = code.routines[name], code.lanes if varying else 1

    # The results begin as the state, which is what a lane that is masked off keeps.
    pairs = zip(op.operands, frame.operands(op), strict=True)
    own = [frame.allocate(replace(like, varying=varying)).fill(array) for like, array in pairs]
    packed = [frame.allocate(Tensor((t.size, width), t.dtype)) for t in op.operands + op.results]
    scratch = frame.allocate(Tensor((compiled.scratch_bytes + 1,), BYTE))

    mask = code.splat(code.mask if varying and code.mask else code.constant(True, BOOL))
    running, found = on_stack(code, Tensor((lanes,), I32)), Variable(code.constant(0))
    with code.count(lanes) as lane:
        running.set([found.get()], lane)
        found.set(found.get() + code.emit(f"extractelement {mask}, {lane}", BOOL).cast("zext", I32))

    def each_element(memories: list[Memory], vector: Any) -> Any:
        """Spare slots repeat the last robot, so that they take no longer than it does."""
        with code.count(width) as slot:
            lane = running.at([minimum(vector * width + slot, found.get() - 1)])
            for memory, other in zip(memories, own, strict=False):
                by_lane = Memory(other.buffer, Tensor((memory.shape[0], lanes), other.dtype))
                for (place,) in indices(code, memory.shape[:1], most=32):
                    yield memory, [place, slot], by_lane, [place, lane]

    pointers = [memory.buffer.pointer for memory in (*packed, scratch)]
    code.globals[f"declare void @{name}({', '.join(['ptr'] * len(pointers))})"] = None
    with code.count((found.get() + (width - 1)) // width) as vector:
        for memory, index, other, place in each_element(packed[: len(own)], vector):
            memory.set(index, other.at(place))
        code.lines.append(f"call void @{name}({listed(pointers)})")
        for memory, index, other, place in each_element(packed[len(own) :], vector):
            other.set(place, memory.at(index))
    return list(own[: len(op.results)])


def _lower(*operands: jax.Array, routine: Routine) -> Any:
    if not is_nested.get():
        return routine.episode(*operands)
    options: Any = {"custom_call_api_version": 2, "legacy_backend_config": routine.name}
    return jax.ffi.ffi_call(CALL, routine.result_types, **options)(*operands)


def _batch(operands: Any, places: Any, *, routine: Routine) -> Any:
    results = jax.vmap(routine.episode, tuple(places))(*operands)
    return results, [0] * len(results)


def _differentiate(operands: Any, tangents: Any, *, routine: Routine) -> Any:
    return jax.jvp(routine.episode, operands, tuple(map(ad.instantiate_zeros, tangents)))


routine_p.def_impl(lambda *operands, routine: routine.episode(*operands))
routine_p.def_abstract_eval(
    lambda *_, routine: [jax.core.ShapedArray(t.shape, t.dtype) for t in routine.result_types]
)
batching.primitive_batchers[routine_p] = _batch
ad.primitive_jvps[routine_p] = _differentiate
mlir.register_lowering(routine_p, mlir.lower_fun(_lower))
