"""A study as data: its conditions, its sweeps, and how its file is read.

Nothing here imports JAX, which would add most of a second to every command.
"""
