"""Advance batches of different shapes in step, so that one kernel scores them all.

Their problems are of one class, whose `evaluate_together` takes a list of `evaluate`'s arguments,
each with an axis of runs. Every run gives what it would alone.
"""

from typing import Any

import jax
from jax import lax

from mtevo_jax.engine.curriculum import LONGEST_CHUNK
from mtevo_jax.engine.stage import Record, StageState, propose, recording, settle


def advance_together(
    parts: list[tuple[Any, Any, Any]], states: list[StageState], generations: Any
) -> tuple[list[StageState], list[Record]]:
    """`advance_chunk` for several batches, each given as its keys, evolvers and problems."""
    keys, evolvers, problems = zip(*parts, strict=True)

    def generation(states: list[StageState]) -> tuple[list[StageState], list[Record]]:
        proposals = list(map(jax.vmap(propose), keys, evolvers, problems, states))
        calls = [
            (problem, proposal.evaluate_key, proposal.genomes, state.problem)
            for problem, proposal, state in zip(problems, proposals, states, strict=True)
        ]
        evaluated = zip(*problems[0].evaluate_together(calls), strict=True)
        settled = list(map(jax.vmap(settle), evolvers, problems, states, proposals, *evaluated))
        return [state for state, _ in settled], [record for _, record in settled]

    loop_body, histories = recording(generation, states, LONGEST_CHUNK)
    states, histories = lax.fori_loop(0, generations, loop_body, (states, histories))
    return states, jax.tree.map(lambda rows: rows.swapaxes(0, 1), histories)
