"""A study as data: its conditions, their parts, and sweeps. It needs no JAX."""
