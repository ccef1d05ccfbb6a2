"""The screening preset on one worker: a whole run, less one that only starts up."""

import tempfile
from argparse import Namespace
from typing import Any

from commands import as_text, run

from mtevo_jax.api.loading import load_study

__all__ = ["as_text", "measure"]


def measure(arguments: Namespace) -> dict[str, Any]:
    study = load_study("screening")
    each = (
        sum(c.evolver.neat.population * c.world.arena.steps for c in study.conditions)
        * study.replicates
    )
    with tempfile.TemporaryDirectory() as cache:
        run("screening", "--workers", 1, "--generations", 1, cache=cache)  # compiles
        short = run("screening", "--workers", 1, "--generations", 1, cache=cache)
        whole = run("screening", "--workers", 1, cache=cache)
    steps = each * (study.generations - 1) / (whole.seconds - short.seconds)
    figures = {"million_steps_a_second": steps / 1e6, **vars(whole)}
    return {"screening": figures}
