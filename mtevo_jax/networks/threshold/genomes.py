"""Threshold networks packed into words: the form in which they are bred and evaluated."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Float32, Int, Int8, Int32, Real, UInt32

from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.inputs.errors import InputError

WORD_BITS = 32


@pytree
class Networks:
    """Bit `s % 32` of word `s // 32` describes a neuron's link from source `s`.

    Sources are the inputs, then the neurons; neurons are the hidden ones, then the outputs.
    A bit of `negative` is set only where that of `linked` is.
    """

    linked: UInt32[Array, "*networks words neurons"]
    negative: UInt32[Array, "*networks words neurons"]
    thresholds: Float32[Array, "*networks neurons"]
    inputs: int = static()

    @property
    def neurons(self) -> int:
        return self.thresholds.shape[-1]

    @property
    def sources(self) -> int:
        return self.inputs + self.neurons

    def weights(self) -> Int8[Array | np.ndarray, "*networks neurons sources"]:
        """The links as a matrix of -1, 0 and +1, on the host if the networks are."""
        source = np.arange(self.sources, dtype=np.uint32)

        def bits(packed: Any) -> Any:
            spread = packed.swapaxes(-1, -2)[..., source // WORD_BITS]
            return (spread >> source % WORD_BITS & 1).astype(jnp.int8)

        return bits(self.linked) - 2 * bits(self.negative)


def word_count(sources: int) -> int:
    return -(-sources // WORD_BITS)


def pack(
    weights: Int[np.ndarray, "*networks neurons sources"],
    thresholds: Float[np.ndarray, "*networks neurons"],
) -> Networks:
    """Pack matrices of -1, 0 and +1, on the host."""
    neurons, sources = weights.shape[-2:]

    def to_words(bits: np.ndarray) -> np.ndarray:
        padding = [(0, 0)] * (bits.ndim - 1) + [(0, -sources % WORD_BITS)]
        packed = np.packbits(np.pad(bits, padding), axis=-1, bitorder="little")
        return np.swapaxes(np.ascontiguousarray(packed).view("<u4"), -1, -2)

    # XLA reads a subnormal number as 0. The smallest normal one of that sign fires alike.
    rounded = thresholds.astype(np.float32)
    normal = np.sign(rounded) * np.maximum(np.abs(rounded), np.finfo(np.float32).tiny)
    linked, negative, levels = jax.device_put(
        (to_words(weights != 0), to_words(weights < 0), normal)
    )
    return Networks(linked, negative, levels, sources - neurons)


def from_weights(
    weights: Real[Array, "*networks neurons sources"], thresholds: Float[Array, "*networks neurons"]
) -> Networks:
    """Pack weight matrices and thresholds as threshold networks, as for a mutation of your own.

    It undoes `networks.weights()`, and can be traced by JAX.

    Args:
        weights: For each network, a row for each neuron (the hidden ones, then the outputs) and a
            column for each source (the inputs, then the neurons). Each is rounded to the nearest of
            -1, 0 and 1, and a neuron's link to itself is left out.
        thresholds: For each network, one for each neuron. Each is clipped to between -1 and 1.

    Returns:
        The networks, which have `weights()` and `thresholds`.

    Examples:
        >>> import jax.numpy as jnp
        >>> import mtevo_jax as mt
        >>> weights = jnp.array([[0.9, -3.0, 0.2, 1.0]])  # three inputs, and the one neuron
        >>> mt.from_weights(weights, jnp.zeros(1)).weights().tolist()
        [[1, -1, 0, 0]]
    """
    neurons, sources = weights.shape[-2:]
    allowed = ~np.eye(neurons, sources, sources - neurons, bool)

    def to_words(bits: Array) -> Array:
        padding = [(0, 0)] * (bits.ndim - 1) + [(0, -sources % WORD_BITS)]
        grouped = jnp.pad(bits & allowed, padding).reshape(*bits.shape[:-1], -1, WORD_BITS)
        words = grouped.astype(jnp.uint32) << jnp.arange(WORD_BITS, dtype=jnp.uint32)
        return jnp.swapaxes(words.sum(axis=-1, dtype=jnp.uint32), -1, -2)

    levels = jnp.clip(thresholds, -1, 1).astype(jnp.float32)
    positive, negative = to_words(weights > 0.5), to_words(weights < -0.5)
    return Networks(positive | negative, negative, levels, sources - neurons)


def count_bits(
    packed: UInt32[Array, "*networks words neurons"],
) -> Int32[Array, "*networks neurons"]:
    counts = lax.population_count(packed).astype(jnp.int32)
    # Written as adds, because XLA's CPU code for a short reduction is slow.
    return sum((counts[..., word, :] for word in range(1, packed.shape[-2])), counts[..., 0, :])


@pytree
class ThresholdDecoder:
    """A decoder of real vectors as threshold networks.

    A weight's gene makes a link of its own sign if its size is 1 or more, and no link otherwise. A
    threshold is the tanh of its gene. `network_decoder("threshold", ...)` makes one too.

    Attributes:
        hidden: The number of hidden neurons.
        inputs: The number of inputs. The default is a grid robot's.
        outputs: The number of outputs. The default is a grid robot's.
    """

    hidden: int = static(default=22)
    inputs: int = static(default=17)
    outputs: int = static(default=4)

    @property
    def size(self) -> int:
        """The number of genes in one vector."""
        neurons = self.hidden + self.outputs
        return neurons * (self.inputs + neurons + 1)

    def __call__(self, vectors: Float[Array, "*networks size"]) -> Networks:
        """Decode one vector, or a population of them.

        Args:
            vectors: The genes, along the last axis. For each hidden neuron and then each output,
                they are the weights from the inputs, those from the neurons, and the threshold.

        Returns:
            A threshold network for each vector.
        """
        genes = vectors.reshape(*vectors.shape[:-1], self.hidden + self.outputs, -1)
        return from_weights(jnp.trunc(genes[..., :-1]), jnp.tanh(genes[..., -1]))

    def encode(self, network: Any) -> Float32[np.ndarray, " size"]:
        """Turn one network into a vector that stands for it. It cannot be traced.

        Args:
            network: A threshold network of this decoder's size, with no leading axis.

        Returns:
            The genes of a network that has the same links, and always fires alike.

        Raises:
            InputError: The network is of another kind or size.
        """
        neurons = self.hidden + self.outputs
        if not isinstance(network, Networks):
            raise InputError("it is no threshold network, as the evolved ones are.")
        if (network.inputs, network.neurons) != (self.inputs, neurons):
            raise InputError(
                f"it has {network.inputs} inputs and {network.neurons} neurons, but the evolved "
                f"have {self.inputs} and {neurons}."
            )
        weights, thresholds = np.asarray(network.weights()), np.asarray(network.thresholds)
        links = np.count_nonzero(weights, axis=1).astype(np.float32)
        # Halfway between two sums, where no rounding of tanh can change which of them fires.
        centred = (np.ceil(thresholds * links) - 0.5) / np.maximum(links, 1)
        levels = np.clip(np.where(links > 0, centred, thresholds), -0.9999, 0.9999)
        return np.column_stack([1.5 * weights, np.arctanh(levels)]).astype(np.float32).ravel()
