"""The evolvers. None knows a world.

Each has its settings in a module without JAX, which the process that reads a study imports, and
its algorithm in another, which only workers import.
"""
