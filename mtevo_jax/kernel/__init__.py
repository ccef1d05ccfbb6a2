"""Compile one robot's function, written in plain JAX, to one kernel.

`fusing` traces the function, `graph` reads its StableHLO, and `translator` writes LLVM IR for it
from the tables in `operations` and `scalars`. `cpu` and `cuda` compile and launch the result.
"""
