"""A function traced for one robot, as a flat function of plain arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal
from jax.extend.mlir import ir
from jax.interpreters import mlir

from mtevo_jax.kernel.compiler import cached, kernel_name, source_digest
from mtevo_jax.kernel.graph import Block, Unsupported, pruned, read_module

# A closed-over array of up to this size is compiled into the kernel, where LLVM can fold it.
MAX_FOLDED = 64
SETTINGS = ("jax_enable_x64", "jax_threefry_partitionable")  # that change what is lowered
# JAX has another algorithm for each of these on each platform.
LINEAR_ALGEBRA = {value.name for name, value in vars(jax.lax.linalg).items() if name.endswith("_p")}
COMPILED = {"cholesky", "triangular_solve", "lu", "lu_pivots_to_permutation"}  # of those, by ours
PLATFORMS = {"cpu", "cuda", "gpu", "tpu"}  # that a kernel runs on, or is lowered for
# Primitives that only call a function, by the parameter that holds it.
CALLS = dict.fromkeys(["closed_call", "custom_jvp_call", "custom_vjp_call"], "call_jaxpr")
CALLS |= {"jit": "jaxpr", "remat2": "jaxpr"}
T = TypeVar("T")
is_nested = ContextVar("is_nested", default=False)  # while an episode is being lowered


@dataclass(frozen=True, eq=False)
class Episode:
    name: str
    jaxpr: Any
    constants: Sequence[Any]  # the jaxpr's, with None for each that is an operand
    operand_types: Sequence[jax.ShapeDtypeStruct]
    key_types: Sequence[Any]  # of each operand that is a key, which travels as its words
    identity: str | None  # all that its StableHLO depends on, if that is known without lowering it

    @classmethod
    def trace(
        cls, function: Callable[..., Any], call: tuple[Any, Any], is_ours: bool
    ) -> tuple[Self, list[jax.Array], Callable[[Sequence[jax.Array]], Any]]:
        """The episode, its operands, and the function that makes its results a pytree again.

        Only arrays are traced. Any other leaf, such as a number or a name, passes as it is. A
        function that `is_ours` closes over nothing, and calls only code of this package.
        """
        leaves, tree = jax.tree.flatten(call)
        returned: list[Any] = []

        def flat(*arrays: jax.Array) -> list[jax.Array]:
            arguments, named = jax.tree.unflatten(tree, _with_arrays(leaves, arrays))
            results, structure = jax.tree.flatten(function(*arguments, **named))
            returned.extend([results, structure])
            return [to_words(leaf) for leaf in results if _is_array(leaf)]

        def rebuild(arrays: Sequence[jax.Array]) -> Any:
            results, structure = returned
            types = [key_type(leaf) for leaf in results if _is_array(leaf)]
            return structure.unflatten(_with_arrays(results, list(map(to_key, arrays, types))))

        arrays = [leaf for leaf in leaves if _is_array(leaf)]
        closed = jax.make_jaxpr(flat)(*arrays)
        folded = [const if _is_small_constant(const) else None for const in closed.consts]
        arrays = [const for const in closed.consts if not _is_small_constant(const)] + arrays
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        operands = list(map(to_words, arrays))
        types = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in map(jax.typeof, operands)]
        key_types, identity = list(map(key_type, arrays)), None
        if is_ours:
            signature = tree, [leaf for leaf in leaves if not _is_array(leaf)], closed.in_avals
            identity = repr((function.__module__, function.__qualname__, *signature))
        return cls(name, closed.jaxpr, folded, types, key_types, identity), operands, rebuild

    def __call__(self, *operands: jax.Array) -> list[jax.Array]:
        """Run the function as plain JAX. Any extra operands are ignored."""
        given = map(to_key, operands, self.key_types)
        constants = [next(given) if const is None else const for const in self.constants]
        return jax.core.eval_jaxpr(self.jaxpr, constants, *given)

    def __repr__(self) -> str:
        return self.name

    def depends_on(self, chosen: Sequence[bool]) -> list[bool]:
        """For each result, whether it may depend on any of the chosen operands."""
        constants = zip(self.jaxpr.constvars, self.constants, strict=True)
        operands = [*(name for name, folded in constants if folded is None), *self.jaxpr.invars]
        reached = {id(name) for name, is_chosen in zip(operands, chosen, strict=False) if is_chosen}
        for equation in self.jaxpr.eqns:
            if not reached.isdisjoint(map(id, equation.invars)):
                reached.update(map(id, equation.outvars))
        return [id(name) in reached for name in self.jaxpr.outvars]

    @cached_property
    def source(self) -> str:
        """Its StableHLO. This package's own is cached, since lowering would slow short commands."""
        if self.identity is None:
            return self._lower()
        settings = jax.__version__, [jax.config.values[name] for name in SETTINGS]
        name = kernel_name(self.identity, settings, source_digest(Path(__file__).parents[1]))
        return cached(name, lambda: {"source": self._lower().encode()})["source"].decode()

    def _lower(self) -> str:
        """Lower it for a TPU, where JAX calls no library. Platform-specific code is refused."""
        # The branches of our own functions give the same results.
        for equation in equations(self, with_ours=False):
            name, branches = equation.primitive.name, equation.params.get("platforms", ())
            if name in LINEAR_ALGEBRA - COMPILED or PLATFORMS & set(jax.tree.leaves(branches)):
                raise Unsupported(f"the operation {name}, which depends on the platform")
        # JAX drops dead code, and with it any unused operand, unless that is returned too.
        traced = jax.jit(lambda *operands: (self(*operands), operands)).trace(*self.operand_types)
        token = is_nested.set(True)
        try:
            return str(traced.lower(lowering_platforms=("tpu",)).compiler_ir())
        finally:
            is_nested.reset(token)

    @cached_property
    def _main(self) -> tuple[Block, Any]:
        """Its main function, and the module that must outlive that."""
        module = ir.Module.parse(self.source, mlir.make_ir_context())
        return read_module(module), module

    def graph(self, wanted: Sequence[bool]) -> Block:
        """The operations behind the wanted results, without the operands that `_lower` returns."""
        if len(self._main[0].arguments) != len(self.operand_types):
            raise Unsupported("constants that JAX passes as arguments")
        return pruned(self._main[0], wanted)


def equations(function: Any, with_ours: bool = True) -> Iterator[Any]:
    """Yield the equations of a jaxpr or an episode, and of all the functions within it."""
    if not with_ours and isinstance(function, Episode) and function.identity:
        return
    for equation in getattr(function, "jaxpr", function).eqns:
        yield equation
        for body in bodies(equation):
            yield from equations(body, with_ours)


def interpret(
    jaxpr: Any, given: Sequence[T], literal: Callable[[Any], T], rule: Callable[..., Sequence[T]]
) -> list[T]:
    """Evaluate a jaxpr on values of any kind, which are `given` for its constants and arguments.

    `literal(atom)` makes a value of a literal, and `rule(equation, operands)` gives the results.
    """
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(atoms: Sequence[Any]) -> list[T]:
        return [literal(atom) if isinstance(atom, Literal) else known[atom] for atom in atoms]

    for equation in jaxpr.eqns:
        known.update(zip(equation.outvars, rule(equation, read(equation.invars)), strict=True))
    return read(jaxpr.outvars)


def bodies(equation: Any) -> list[Any]:
    parameters = jax.tree.leaves(dict(equation.params))
    return [body for body in parameters if isinstance(body, Jaxpr | ClosedJaxpr | Episode)]


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic)


def _is_small_constant(leaf: Any) -> bool:
    is_known = not isinstance(leaf, jax.core.Tracer)
    return is_known and np.prod(np.shape(leaf)) <= MAX_FOLDED and key_type(leaf) is None


def _with_arrays(leaves: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
    remaining = iter(arrays)
    return [next(remaining) if _is_array(leaf) else leaf for leaf in leaves]


def key_type(array: Any) -> Any:
    """The dtype of an array of random keys, and None for anything else."""
    dtype = getattr(array, "dtype", int)
    return dtype if jnp.issubdtype(dtype, jax.dtypes.prng_key) else None


def to_words(array: Any) -> jax.Array:
    return array if key_type(array) is None else jax.random.key_data(array)


def to_key(words: jax.Array, kind: Any) -> jax.Array:
    return words if kind is None else jax.random.wrap_key_data(words, dtype=kind)
