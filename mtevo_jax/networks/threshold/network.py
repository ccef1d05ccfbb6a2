"""Threshold networks, packed into words: their genome, their step and their decoder.

With x the sources' bits, a neuron's weighted sum is
`popcount((x ^ negative) & linked) - popcount(negative)`. The second term and the threshold fold
into one integer cut-off, which is computed once.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Float32, Int8, Int32, Key, Real, ScalarLike, UInt, UInt32

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.kernel.fusing import fuse_whole
from mtevo_jax.networks.control import Inputs, Networks, Outputs
from mtevo_jax.networks.vectors import fold_over_sites, one_gene_each

WORD_BITS = 32

Words = UInt32[Array, "*networks words neurons"]
Counts = Int32[Array, "*networks neurons"]
Groups = UInt[Array, " groups"]
Fired = Bool[Array, " neurons"]


@pytree
class ThresholdNetworks(Networks):
    """Threshold networks, with each neuron's links packed into words.

    Bit `s % 32` of word `s // 32` describes a neuron's link from source `s`.

    Sources are the inputs, then the neurons; neurons are the hidden ones, then the outputs.
    A bit of `negative` is set only where that of `linked` is.
    """

    linked: Words
    negative: Words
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

    @property
    def description(self) -> str:
        return f"a threshold network with {self.inputs} inputs and {self.neurons} neurons"

    def output_count(self, wanted: int) -> int:
        """It offers as many outputs as are wanted, since its last neurons are its outputs."""
        return min(self.neurons, wanted)

    def controller(self, outputs: int) -> "WordCircuit":
        return WordCircuit(self, _least_sums(self) + count_bits(self.negative), outputs)

    def count_links(self) -> Int32[Array, "*networks"]:
        return count_bits(self.linked).sum(axis=-1, dtype=jnp.int32)

    def file_data(self) -> dict[str, Any]:
        network = jax.tree.map(np.asarray, self)
        weights, thresholds = network.weights().tolist(), network.thresholds.tolist()
        return {"kind": "threshold", "weights": weights, "thresholds": thresholds}


def _to_words(bits: Bool[Array, "*rows bits"]) -> UInt32[Array, "*rows words"]:
    """Pack the last axis into words."""
    padding = [(0, 0)] * (bits.ndim - 1) + [(0, -bits.shape[-1] % WORD_BITS)]
    grouped = jnp.pad(bits, padding).reshape(*bits.shape[:-1], -1, WORD_BITS).astype(jnp.uint32)
    return (grouped << np.arange(WORD_BITS, dtype=np.uint32)).sum(axis=-1, dtype=jnp.uint32)


def pack(
    weights: Real[np.ndarray, "*networks neurons sources"],
    thresholds: Float[np.ndarray, "*networks neurons"],
) -> ThresholdNetworks:
    """Pack matrices of -1, 0 and +1, on the host."""
    neurons, sources = weights.shape[-2:]
    padding = [(0, 0)] * weights.ndim + [(0, -sources % WORD_BITS)]
    bits = np.pad([weights != 0, weights < 0], padding)
    packed = np.ascontiguousarray(np.packbits(bits, axis=-1, bitorder="little"))
    words = packed.view("<u4").swapaxes(-1, -2)
    # XLA reads a subnormal number as 0. The smallest normal one of that sign fires alike.
    rounded = thresholds.astype(np.float32)
    normal = np.sign(rounded) * np.maximum(np.abs(rounded), np.finfo(np.float32).tiny)
    linked, negative, levels = jax.device_put((*words, normal))
    return ThresholdNetworks(linked, negative, levels, sources - neurons)


def from_weights(
    weights: Real[Array, "*networks neurons sources"], thresholds: Float[Array, "*networks neurons"]
) -> ThresholdNetworks:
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
    signs = weights > 0.5, weights < -0.5
    positive, negative = (_to_words(jnp.asarray(bits & allowed)).swapaxes(-1, -2) for bits in signs)
    levels = jnp.clip(thresholds, -1, 1).astype(jnp.float32)
    return ThresholdNetworks(positive | negative, negative, levels, sources - neurons)


def count_bits(packed: Words) -> Counts:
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

    def __call__(self, vectors: Float[Array, "*networks size"]) -> ThresholdNetworks:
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
        if not isinstance(network, ThresholdNetworks):
            raise InputError("it is not a threshold network, as the evolved ones are.")
        if (network.inputs, network.neurons) != (self.inputs, neurons):
            wanted = f"the evolved networks have {self.inputs} and {neurons}"
            raise InputError(f"it is {network.description}, but {wanted}.")
        weights, thresholds = np.asarray(network.weights()), np.asarray(network.thresholds)
        links = np.count_nonzero(weights, axis=1).astype(np.float32)
        # Halfway between two sums, where no rounding of tanh can change which of them fires.
        centred = (np.ceil(thresholds * links) - 0.5) / np.maximum(links, 1)
        levels = np.clip(np.where(links > 0, centred, thresholds), -0.9999, 0.9999)
        return np.column_stack([1.5 * weights, np.arctanh(levels)]).astype(np.float32).ravel()


@pytree
class Circuit:
    """The fast form of a network for the grid, whose senses are packed bits.

    The sources are split into groups, each with as many bits as the arrays' dtype. A network's
    state is its neurons' bits, in their places among the sources.
    """

    linked: UInt[Array, "*networks groups neurons"]
    negative: UInt[Array, "*networks groups neurons"]
    cut_offs: UInt[Array, "*networks neurons"]
    inputs: int = static()
    skipped: int = static()  # the first inputs, which are never on and have no bits here

    def at_rest(self) -> Groups:
        return jnp.zeros(len(self.linked), self.linked.dtype)

    def update(self, senses: UInt32[Array, ""], state: Groups) -> Groups:
        """Update all the neurons at once. Bit i of `senses` is input i."""
        group, width = state.dtype, jnp.iinfo(state.dtype).bits
        firsts = self.skipped + np.arange(len(state), dtype=np.uint32) * width
        sources = state | ((senses & np.uint32(2**self.inputs - 1)) >> firsts).astype(group)
        agreeing = lax.population_count((sources[:, None] ^ self.negative) & self.linked)
        fired = agreeing.sum(axis=0, dtype=group) >= self.cut_offs

        first = self.inputs - self.skipped
        padding = first, len(state) * width - first - len(fired)
        bits = jnp.pad(fired.astype(group), padding).reshape(-1, width)
        return (bits << np.arange(width, dtype=group)).sum(axis=1, dtype=group)

    def fired(self, state: Groups) -> Fired:
        width = jnp.iinfo(state.dtype).bits
        bits = (state[:, None] >> np.arange(width, dtype=state.dtype) & 1 == 1).ravel()
        return bits[self.inputs - self.skipped :][: len(self.cut_offs)]


@pytree
class WordCircuit:
    """The controller for any world, and the plain twin of `Circuit`.

    Its memory is which neurons fired. An input is on if it is above 0.
    """

    network: ThresholdNetworks
    cut_offs: Int32[Array, " neurons"]
    outputs: int = static()

    def at_rest(self) -> Fired:
        return jnp.zeros(self.network.neurons, bool)

    def respond(self, inputs: Inputs, fired: Fired) -> tuple[Outputs, Fired]:
        network, words = self.network, _to_words(jnp.concatenate([inputs > 0, fired]))
        fired = count_bits((words[:, None] ^ network.negative) & network.linked) >= self.cut_offs
        return fired[-self.outputs :].astype(jnp.float32), fired


def _least_sums(networks: ThresholdNetworks) -> Counts:
    """The weighted sum at which each neuron fires."""
    links = count_bits(networks.linked).astype(jnp.float32)
    return jnp.ceil(networks.thresholds * links).astype(jnp.int32)


@fuse_whole
def build_circuits(networks: ThresholdNetworks, width: int, silent: int) -> Circuit:
    """Make circuits with groups of `width` bits, which must suffice to count the sources.

    The first `silent` inputs are never on, so whole groups of them are left out.
    """
    group, skipped = np.dtype(f"uint{width}"), silent // width * width

    def split(words: Array) -> Array:
        places = (divmod(first, WORD_BITS) for first in range(skipped, networks.sources, width))
        return jnp.stack([(words[:, word] >> bit).astype(group) for word, bit in places], axis=1)

    links = count_bits(networks.linked)
    left_out = lax.population_count(networks.negative[:, 0] & np.uint32(2**skipped - 1))
    negative = count_bits(networks.negative) - left_out.astype(jnp.int32)
    cut_offs = jnp.clip(_least_sums(networks) + negative, 0, links + 1).astype(group)
    groups = split(networks.linked), split(networks.negative)
    return Circuit(*groups, cut_offs, networks.inputs, skipped)


# Variation


Marks = UInt32[Array, "2 networks words neurons"]
RandomWords = UInt32[Array, " genes"]


class Locus(NamedTuple):
    network: Int32[Array, "..."]
    neuron: Int32[Array, "..."]
    source: Int32[Array, "..."]  # one past the last source stands for the threshold


def locate(gene: Int32[Array, "..."], inputs: int, neurons: int) -> Locus:
    """Find genes by their number, counted through a whole batch of networks."""
    # Unsigned division needs no correction for negative numbers.
    row, slot = jnp.divmod(gene.astype(jnp.uint32), jnp.uint32(inputs + neurons))
    network, neuron = jnp.divmod(row, jnp.uint32(neurons))
    source = slot + (slot >= inputs + neuron)
    return Locus(network.astype(jnp.int32), neuron.astype(jnp.int32), source.astype(jnp.int32))


def mark_weights(marks: Marks, locus: Locus, random_words: RandomWords, sources: int) -> Marks:
    """Set each weight's bit in `marks[0]` or in `marks[1]`, by its word's lowest bit.

    No weight may be marked twice. Thresholds, and genes past the last network, are left out.
    """
    _, networks, words, neurons = marks.shape
    side = (random_words & 1).astype(jnp.int32)
    word = (side * networks + locus.network) * words + locus.source // WORD_BITS
    is_weight = (locus.network < networks) & (locus.source < sources)
    index = jnp.where(is_weight, word * neurons + locus.neuron, marks.size)
    bit = jnp.uint32(1) << (locus.source % WORD_BITS).astype(jnp.uint32)
    marked = marks.ravel().at[index].add(bit, mode="drop", wrap_negative_indices=False)
    return marked.reshape(marks.shape)


@pytree
class RandomNetworks:
    """Samples random networks.

    Each link is there with probability `link_density`; signs and thresholds are uniform.
    """

    inputs: int = static()
    neurons: int = static()
    link_density: ScalarLike = 0.1

    @fuse_whole
    def __call__(self, key: Key[Array, ""], count: int) -> ThresholdNetworks:
        link_key, threshold_key = draws.split(key, 2)
        sources = self.inputs + self.neurons

        def link(marks: Array, genes: Array, random_words: Array) -> Array:
            locus = locate(genes, self.inputs, self.neurons)
            return mark_weights(marks, locus, random_words, sources)

        unlinked = jnp.zeros((2, count, -(-sources // WORD_BITS), self.neurons), jnp.uint32)
        genes, rate = count * self.neurons * sources, self.link_density
        positive, negative = fold_over_sites(link_key, rate, genes, link, unlinked, usual_rate=0.1)
        thresholds = draws.signed_unit(draws.words(threshold_key, count, self.neurons))
        return ThresholdNetworks(positive | negative, negative, thresholds, self.inputs)


@fuse_whole
def one_point_crossover(
    key: Key[Array, ""], mothers: ThresholdNetworks, fathers: ThresholdNetworks, *, rate: ScalarLike
) -> tuple[ThresholdNetworks, ThresholdNetworks]:
    """With probability `rate`, a pair swaps every gene after a cut between any two genes."""
    pairs, words, neurons = mothers.linked.shape
    length = neurons * mothers.sources
    whether, where = draws.words(key, 2, pairs)
    cut = locate(1 + draws.below(where, length - 1), mothers.inputs, neurons)
    cut_neuron = jnp.where(draws.unit(whether) < jnp.float32(rate), cut.neuron, neurons)

    neuron = jnp.arange(neurons, dtype=jnp.int32)
    # A threshold is its neuron's last gene, so the neuron that is cut swaps it too.
    swap_threshold = neuron >= cut_neuron[:, None]
    first_source = jnp.where(neuron == cut_neuron[:, None], cut.source[:, None], 0)
    first_bit = first_source[:, None] - WORD_BITS * jnp.arange(words, dtype=jnp.int32)[:, None]
    tail = ~jnp.uint32(0) << jnp.clip(first_bit, 0, WORD_BITS - 1).astype(jnp.uint32)
    swap = jnp.where(swap_threshold[:, None] & (first_bit < WORD_BITS), tail, 0)

    def splice(head: ThresholdNetworks, rest: ThresholdNetworks) -> ThresholdNetworks:
        linked = head.linked & ~swap | rest.linked & swap
        negative = head.negative & ~swap | rest.negative & swap
        thresholds = jnp.where(swap_threshold, rest.thresholds, head.thresholds)
        return ThresholdNetworks(linked, negative, thresholds, head.inputs)

    return splice(mothers, fathers), splice(fathers, mothers)


# The weights to step forward or back through 0, +1, -1, and the new thresholds.
Changes = tuple[Array, Array]


@fuse_whole
def mutate_each_gene(
    key: Key[Array, ""], networks: ThresholdNetworks, *, rate: ScalarLike
) -> ThresholdNetworks:
    """Mutate each gene with probability `rate`.

    A weight becomes one of its two other values, and a threshold is redrawn.
    """
    genes, note = networks.thresholds.size * networks.sources, partial(_note, networks)
    changes = fold_over_sites(key, rate, genes, note, _unchanged(networks), usual_rate=0.01)
    return _apply(networks, changes)


@fuse_whole
def mutate_one_gene(
    key: Key[Array, ""], networks: ThresholdNetworks, *, rate: ScalarLike
) -> ThresholdNetworks:
    """In each network, with probability `rate`, mutate one gene chosen uniformly."""
    count, length = len(networks.thresholds), networks.neurons * networks.sources
    genes, how = one_gene_each(key, rate, count, length)
    return _apply(networks, _note(networks, _unchanged(networks), genes, how))


def _unchanged(networks: ThresholdNetworks) -> Changes:
    return jnp.zeros((2, *networks.linked.shape), jnp.uint32), networks.thresholds


def _note(
    networks: ThresholdNetworks,
    changes: Changes,
    genes: Int32[Array, " genes"],
    random_words: RandomWords,
) -> Changes:
    marks, thresholds = changes
    locus = locate(genes, networks.inputs, networks.neurons)
    row = locus.network * networks.neurons + locus.neuron
    index = jnp.where(locus.source == networks.sources, row, thresholds.size)
    places, values = thresholds.ravel().at[index], draws.signed_unit(random_words)
    redrawn = places.set(values, mode="drop", wrap_negative_indices=False)
    marks = mark_weights(marks, locus, random_words, networks.sources)
    return marks, redrawn.reshape(thresholds.shape)


def _apply(networks: ThresholdNetworks, changes: Changes) -> ThresholdNetworks:
    """Step each marked weight forward or back through the cycle 0, +1, -1."""
    (forward, backward), thresholds = changes
    zero, minus = ~networks.linked, networks.negative
    plus = networks.linked & ~minus
    kept = ~(forward | backward)
    positive = plus & kept | zero & forward | minus & backward
    negative = minus & kept | plus & forward | zero & backward
    return ThresholdNetworks(positive | negative, negative, thresholds, networks.inputs)
