"""Recognise an error that comes from a lack of memory, on any device."""

import errno
import re

# What XLA, CUDA's libraries and C++ say. JAX passes these on in errors of several types.
SIGNS = "RESOURCE_EXHAUSTED|out[ _]of[ _]memory|ALLOC_FAILED|failed to allocate|bad_alloc"


def is_out_of_memory(error: BaseException) -> bool:
    """Whether that is the error, or the cause that it was raised from."""
    if isinstance(error, MemoryError) or re.search(SIGNS, str(error), re.IGNORECASE):
        return True
    if isinstance(error, OSError) and error.errno == errno.ENOMEM:
        return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)
