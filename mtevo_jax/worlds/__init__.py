"""The worlds. None imports another, and `common` is what they share.

Each has its settings in a module without JAX, which the process that reads a study imports.
"""
