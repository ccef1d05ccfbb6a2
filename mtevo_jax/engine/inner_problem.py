"""The base of a problem that hands its genomes on to another."""

from typing import Any

from jaxtyping import Array, Key


class WrapsAProblem:
    """Forward `init`, `deterministic`, `descriptors` and `ports` to the inner problem."""

    problem: Any

    @property
    def deterministic(self) -> bool:
        return self.problem.deterministic

    def init(self, key: Key[Array, ""]) -> Any:
        return self.problem.init(key)

    def __getattr__(self, name: str) -> Any:
        if name not in ("descriptors", "ports"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.problem, name)
