"""Fast, exact evolutionary-robotics studies in JAX."""

__version__ = "0.1.0"
