"""Random keys, and random values that are made from raw words.

Values come from integer steps and single float32 products, which round the same on every device.
`jax.random.uniform` does not promise that.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32, Int32, Key, UInt32

from mtevo_jax.core.seeds import named_words
from mtevo_jax.kernel.fusing import fuse_whole

Stream = UInt32[Array, "2"]  # two random words, which define a sequence of them


def named_key(seed: int, *names: str | int) -> Key[Array, ""]:
    """A key that depends on the seed and the names, and on nothing else."""
    return from_words(named_words(seed, *names)[:2])


def from_words(words: UInt32[np.ndarray | Array, "*keys 2"]) -> Key[Array, "*keys"]:
    # On a CPU, Philox draws two to four times as fast as JAX's default, Threefry.
    return jax.random.wrap_key_data(jnp.asarray(words), impl="philox4x32")


def typed(key: Array) -> Key[Array, ""]:
    """Convert an old-style `PRNGKey` array to a typed key."""
    return key if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else jax.random.wrap_key_data(key)


def words(key: Key[Array, ""], *shape: int) -> UInt32[Array, "..."]:
    return _bits(key, shape)


@fuse_whole
def _bits(key: Key[Array, ""], shape: tuple[int, ...]) -> UInt32[Array, "..."]:
    return jax.random.bits(key, shape, jnp.uint32)


def words_by_slot(key: Key[Array, ""], rows: int, slots: int) -> UInt32[Array, "rows slots"]:
    """Draw words so that adding slots does not change those of the earlier slots."""
    return words(key, slots, rows).T


@fuse_whole
def split(key: Key[Array, ""], count: int) -> Key[Array, " count"]:
    """`jax.random.split` as one kernel. XLA would recompute the cipher for each use of a key."""
    return jax.random.split(key, count)


def unit(random_words: UInt32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """Uniform on [0, 1), from each word's top 24 bits. The low 8 are free for other uses."""
    return (random_words >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


def signed_unit(random_words: UInt32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """Uniform on [-1, 1), from each word's top 24 bits."""
    return ((random_words >> 8).astype(jnp.int32) - 2**23).astype(jnp.float32) * 2.0**-23


def below(random_words: UInt32[Array, "*shape"], bound: int | Array) -> Int32[Array, "*shape"]:
    """Uniform on 0 .. bound - 1; each value's probability is within 2^-32 of its share."""
    return (random_words % jnp.asarray(bound).astype(jnp.uint32)).astype(jnp.int32)


def halves(random_words: UInt32[Array, "*shape"]) -> tuple[Float32[Array, "*shape"], ...]:
    """Two values uniform on (0, 1) from each word, of 16 bits each."""
    both = random_words >> 16, random_words & 0xFFFF
    return tuple((half.astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-16 for half in both)


def scrambled(word: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """Hash a word with MurmurHash3's finaliser."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        word = (word ^ word >> shift) * jnp.uint32(factor)
    return word ^ word >> 16


def nth_word(stream: Stream, number: Int32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """The nth word of a stream that two random words define, at a tenth of a cipher's cost."""
    return scrambled(scrambled(stream[0] + number.astype(jnp.uint32)) ^ stream[1])


def block_of_words(stream: Stream, shape: tuple[int, ...], block: Any = 0) -> UInt32[Array, "..."]:
    """Cut a stream into blocks of that shape, and give one of them."""
    size = math.prod(shape)
    return nth_word(stream, block * size + jnp.arange(size, dtype=jnp.int32)).reshape(shape)


def normal_pair(random_words: UInt32[Array, "*shape"]) -> Float32[Array, "2 *shape"]:
    """Two standard normal values from each word, by the Box-Muller transform."""
    size, turn = halves(random_words)
    angle = 2 * math.pi * turn
    return jnp.sqrt(-2 * jnp.log(size)) * jnp.stack([jnp.cos(angle), jnp.sin(angle)])


def block_of_normals(stream: Stream, shape: tuple[int, ...], block: Any = 0) -> Float[Array, "..."]:
    size = math.prod(shape)
    pairs = normal_pair(block_of_words(stream, ((size + 1) // 2,), block))
    return pairs.ravel()[:size].reshape(shape)
