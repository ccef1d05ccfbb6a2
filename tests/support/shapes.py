"""The checker that jaxtyping runs on every function of the package, during the tests."""

from beartype import beartype


def check(function):
    """Check the annotations that give shapes. mypy and pydantic check the others."""
    hints = {k: hint for k, hint in function.__annotations__.items() if "Self" not in str(hint)}
    function.__annotations__ = {k: hint for k, hint in hints.items() if "jaxtyping" in str(hint)}
    return beartype(function)
