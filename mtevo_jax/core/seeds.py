"""Random streams named by what they are for, never by a position in a batch."""

import hashlib
import json

import numpy as np
from jaxtyping import UInt32


def named_words(seed: int, *names: str | int) -> UInt32[np.ndarray, "8"]:
    """Random words that depend on the seed and the names, and on nothing else."""
    return np.frombuffer(hashlib.sha256(json.dumps([seed, *names]).encode()).digest(), "<u4")


def named_generator(seed: int, *names: str | int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(named_words(seed, *names)))


def named_seed(seed: int, *names: str | int) -> int:
    return int(named_words(seed, *names)[0])
