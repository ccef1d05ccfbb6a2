"""A user's function with its settings, as a pytree."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mtevo_jax.core.pytree import pytree, static


@pytree
class Bound:
    """Floats are traced, so a sweep over them compiles once. Other settings may set shapes."""

    func: Callable[..., Any] = static()  # as `functools.partial` names it
    fixed: tuple[tuple[str, str, Any], ...] = static()  # with types' names, as True equals 1
    traced: dict[str, Any]

    def __call__(self, *arguments: Any) -> Any:
        fixed = {key: value for key, _, value in self.fixed}
        return self.func(*arguments, **fixed, **self.traced)


def bind(function: Callable[..., Any], settings: Mapping[str, Any]) -> Bound:
    traced = {key: np.float32(value) for key, value in settings.items() if isinstance(value, float)}
    fixed = [(k, type(v).__name__, v) for k, v in settings.items() if k not in traced]
    return Bound(function, tuple(sorted(fixed)), traced)
