"""The default parameters of a strategy or an environment, which follow it if it is replaced."""

from typing import Any

import jax
import numpy as np


def fill_in_params(adapter: Any, owner: Any) -> None:
    """Give the adapter `owner`'s default `params` if it has none of its own choosing.

    `dataclasses.replace` hands on the defaults of the last owner, whom `defaults_of` names.
    """
    last = adapter.defaults_of
    inherited = (
        last is not None and last is not owner and _equal(adapter.params, last.default_params)
    )
    if adapter.params is None or inherited:
        object.__setattr__(adapter, "params", owner.default_params)
        object.__setattr__(adapter, "defaults_of", owner)


def _equal(given: Any, defaults: Any) -> bool:
    (ours, shape), (theirs, other_shape) = map(jax.tree.flatten, (given, defaults))
    pairs = zip(ours, theirs, strict=True)
    return str(shape) == str(other_shape) and all(
        not isinstance(one, jax.core.Tracer) and np.array_equal(one, other) for one, other in pairs
    )
