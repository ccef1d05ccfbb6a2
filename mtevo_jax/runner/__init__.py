"""Run a study on workers.

`plan`, `training`, `timing` and `inspection` run on the workers. The other modules run in the
process that hands out the work and writes the results, which never imports JAX.
"""
