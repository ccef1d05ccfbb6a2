"""Check every jaxtyping shape in the package while the tests run."""

import sys

import jaxtyping
from beartype import beartype


def check_shapes_in(package):
    """Call this before the package is imported."""
    jaxtyped = jaxtyping.jaxtyped

    def where_shapes_are_given(typechecker):
        """Wrapping every other function too would make tracing much slower."""
        wrap = jaxtyped(typechecker=typechecker)
        return lambda part: wrap(part) if isinstance(part, type) or _shapes(part) else part

    jaxtyping.jaxtyped = where_shapes_are_given
    # jaxtyping imports the checker by name each time, and some tests replace the module `tests`.
    sys.modules["shape_checker"] = sys.modules[__name__]
    jaxtyping.install_import_hook(package, "shape_checker.check")


def check(function):
    """Check the annotations that give shapes. mypy and pydantic check the others."""
    function.__annotations__ = _shapes(function)
    return beartype(function)


def _shapes(function):
    hints = getattr(function, "__annotations__", {}).items()
    return {k: hint for k, hint in hints if "jaxtyping" in str(hint) and "Self" not in str(hint)}
