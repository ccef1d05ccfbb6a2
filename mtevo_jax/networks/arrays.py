"""Networks that are named arrays and a rule for their step: dense, CTRNN and a user's own."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32

from mtevo_jax.core.compilation import in_types_of, widened
from mtevo_jax.core.pytree import copied, pytree, static, take
from mtevo_jax.inputs.blame import named_with_line, result_of
from mtevo_jax.inputs.errors import ConformanceError, InputError

Shapes = tuple[tuple[str, tuple[int, ...]], ...]  # each array's name and shape


@pytree
class ArrayNetworks:
    """With no leading axis it is also a controller.

    `rule.step(arrays, inputs, memory)` gives the outputs and the new memory. The rule may also
    have `start(arrays)` for the first memory, and `express(arrays)` to make the arrays from genes.
    """

    arrays: dict[str, Float32[Array, "..."]]
    rule: Any = static()
    inputs: int = static()
    outputs: int = static()

    @classmethod
    def from_lists(
        cls, lists: Mapping[str, Any], rule: Any, inputs: int, outputs: int
    ) -> "ArrayNetworks":
        arrays = {name: np.array(values, np.float32) for name, values in lists.items()}
        return cls(jax.device_put(arrays), rule, inputs, outputs)

    def as_lists(self) -> dict[str, Any]:
        """The arrays for a file, in the fewest digits that keep them exact."""
        texts = {name: np.asarray(array).astype(str) for name, array in self.arrays.items()}
        return {name: text.astype(float).tolist() for name, text in texts.items()}

    def at_rest(self) -> Any:
        if not hasattr(self.rule, "start"):
            return None
        silence = jnp.zeros(self.inputs, jnp.float32)
        start = result_of(self.rule.start, self.arrays)
        return widened(lambda memory: self._step(silence, memory)[1], start)

    def respond(self, inputs: Float32[Array, " inputs"], memory: Any) -> tuple[Array, Any]:
        outputs, later = self._step(inputs, memory)
        return outputs, in_types_of(memory, later)

    def _step(self, inputs: Float32[Array, " inputs"], memory: Any) -> tuple[Array, Any]:
        result = result_of(self.rule.step, *copied((self.arrays, inputs, memory)))
        is_a_pair = isinstance(result, tuple) and len(result) == 2
        if not is_a_pair or jnp.shape(result[0]) != (self.outputs,):
            raise ConformanceError(
                f"{named_with_line(self.rule.step)} should give (outputs, memory), with an array "
                f"of {self.outputs} outputs."
            )
        return jnp.clip(result[0].astype(jnp.float32), 0, 1), result[1]


@pytree
class ArrayDecoder:
    """Cuts each vector into the arrays of one network."""

    rule: Any = static()
    shapes: Shapes = static()
    inputs: int = static()
    outputs: int = static()

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.shapes)

    def __call__(self, vectors: Float[Array, "*networks size"]) -> ArrayNetworks:
        if vectors.ndim == 1:
            return take(self(vectors[None]), 0)
        arrays, first = {}, 0
        for name, shape in self.shapes:
            genes = vectors[:, first : first + math.prod(shape)]
            arrays[name] = genes.astype(jnp.float32).reshape(len(vectors), *shape)
            first += math.prod(shape)
        if hasattr(self.rule, "express"):
            arrays = jax.vmap(lambda own: result_of(self.rule.express, own))(arrays)
        return ArrayNetworks(arrays, self.rule, self.inputs, self.outputs)

    def encode(self, network: Any) -> Float32[np.ndarray, " size"]:
        """On the host: the vector that stands for one network."""
        if not isinstance(network, ArrayNetworks) or type(network.rule) is not type(self.rule):
            raise InputError("it is another kind of network than the one that is evolved.")
        shapes = {name: array.shape for name, array in network.arrays.items()}
        if shapes != dict(self.shapes):
            found = ", ".join(f"{name} {shape}" for name, shape in sorted(shapes.items()))
            wanted = ", ".join(f"{name} {shape}" for name, shape in sorted(self.shapes))
            raise InputError(f"its arrays are {found}, but those of the evolved are {wanted}.")
        if vars(network.rule) != vars(self.rule):
            raise InputError(
                f"it has {_listed(network.rule)}, but the evolved have {_listed(self.rule)}."
            )
        genes = network.arrays
        if hasattr(self.rule, "express"):
            if not hasattr(self.rule, "genes"):
                raise InputError(
                    f"{type(self.rule).__name__} has `express`, so it needs a method "
                    "genes(arrays) that undoes it."
                )
            genes = result_of(self.rule.genes, genes)
        return np.concatenate([np.ravel(genes[name]) for name, _ in self.shapes], dtype=np.float32)


def _listed(rule: Any) -> str:
    return ", ".join(f"{key} = {value}" for key, value in vars(rule).items())


def logistic(values: Float32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """`1 / (1 + exp(-x))`, in a form that cannot overflow."""
    return 0.5 + 0.5 * jnp.tanh(0.5 * values)
