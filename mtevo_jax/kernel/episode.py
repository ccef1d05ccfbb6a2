"""A function traced for one robot, as a flat function of plain arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mtevo_jax.kernel.graph import Block, Unsupported, read_module

# A closed-over array of up to this size is compiled into the kernel, where LLVM can fold it.
MAX_FOLDED = 64


@dataclass(frozen=True, eq=False)
class Episode:
    name: str
    jaxpr: Any
    constants: Sequence[Any]  # the jaxpr's, with None for each that is an operand
    operand_types: Sequence[jax.ShapeDtypeStruct]
    key_types: Sequence[Any]  # of each operand that is a key, which travels as its words

    @classmethod
    def trace(
        cls, function: Callable[..., Any], call: tuple[Any, Any]
    ) -> tuple["Episode", list[jax.Array], Callable[[Sequence[jax.Array]], Any]]:
        """The episode, its operands, and the function that makes its results a pytree again.

        Only arrays are traced. Any other leaf, such as a number or a name, passes as it is.
        """
        leaves, tree = jax.tree.flatten(call)
        returned: list[Any] = []

        def flat(*arrays: jax.Array) -> list[jax.Array]:
            arguments, named = tree.unflatten(_with_arrays(leaves, arrays))
            results, structure = jax.tree.flatten(function(*arguments, **named))
            returned.extend([results, structure])
            return [_to_words(leaf) for leaf in results if _is_array(leaf)]

        def rebuild(arrays: Sequence[jax.Array]) -> Any:
            results, structure = returned
            types = [_key_type(leaf) for leaf in results if _is_array(leaf)]
            return structure.unflatten(_with_arrays(results, list(map(_to_key, arrays, types))))

        arrays = [leaf for leaf in leaves if _is_array(leaf)]
        closed = jax.make_jaxpr(flat)(*arrays)
        folded = [one if _is_small_constant(one) else None for one in closed.consts]
        arrays = [one for one in closed.consts if not _is_small_constant(one)] + arrays
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        operands = list(map(_to_words, arrays))
        types = [jax.ShapeDtypeStruct(one.shape, one.dtype) for one in map(jax.typeof, operands)]
        return (
            cls(name, closed.jaxpr, folded, types, list(map(_key_type, arrays))),
            operands,
            rebuild,
        )

    def __call__(self, *operands: jax.Array) -> list[jax.Array]:
        """Any operands after its own are passed over."""
        given = map(_to_key, operands, self.key_types)
        constants = [next(given) if one is None else one for one in self.constants]
        return jax.core.eval_jaxpr(self.jaxpr, constants, *given)

    def __repr__(self) -> str:
        return self.name

    @property
    def result_types(self) -> list[Any]:
        return [variable.aval for variable in self.jaxpr.outvars]

    @cached_property
    def module(self) -> Any:
        """Its StableHLO, as for a TPU: there JAX calls no library, and nested kernels are plain."""
        # JAX drops dead code, and with it any unused operand, unless that is returned too.
        whole = jax.jit(lambda *operands: (self(*operands), operands))
        return whole.trace(*self.operand_types).lower(lowering_platforms=("tpu",)).compiler_ir()

    def graph(self) -> tuple[Block, list[int]]:
        """Its operations, and the numbers of the operands that they take."""
        main = read_module(self.module)
        if len(main.arguments) != len(self.operand_types):
            raise Unsupported("constants that JAX passes as arguments")
        whole = Block(main.arguments, main.operations, main.results[: len(self.result_types)])
        used = [n for n, tensor in enumerate(whole.arguments) if tensor in whole.users]
        return Block([whole.arguments[n] for n in used], whole.operations, whole.results), used


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic)


def _is_small_constant(leaf: Any) -> bool:
    return (
        not isinstance(leaf, jax.core.Tracer)
        and np.prod(np.shape(leaf)) <= MAX_FOLDED
        and _key_type(leaf) is None
    )


def _with_arrays(leaves: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
    remaining = iter(arrays)
    return [next(remaining) if _is_array(leaf) else leaf for leaf in leaves]


def _key_type(array: Any) -> Any:
    return array.dtype if jnp.issubdtype(array.dtype, jax.dtypes.prng_key) else None


def _to_words(array: Any) -> jax.Array:
    return array if _key_type(array) is None else jax.random.key_data(array)


def _to_key(words: jax.Array, key_type: Any) -> jax.Array:
    return words if key_type is None else jax.random.wrap_key_data(words, dtype=key_type)
