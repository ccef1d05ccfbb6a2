"""On a worker: whether today's code gives a stored run again.

This stands in for a digest that cannot be compared: one that another version of JAX or of this
package made, one that a folder lacks, or one of code that calls back into Python.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from mtevo_jax.core import draws
from mtevo_jax.core.compilation import program
from mtevo_jax.core.population import Genomes, Population, Scores
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import take
from mtevo_jax.runner.batches import Batch
from mtevo_jax.runner.identity import StoredRun
from mtevo_jax.runner.runs_axis import make_calls
from mtevo_jax.runner.training import Columns, Training
from mtevo_jax.study.plan import Ending, RunPlan
from mtevo_jax.study.settings import Condition

REPLAYED_ROWS = 20
TOLERANCE = 1e-4


def first_difference(condition: Condition, seed: int, stored: StoredRun) -> str | None:
    """How the run now comes out otherwise, as a clause; None if it does not."""
    batch = Batch([(condition, stored.replicate)], 1)
    history, genomes = stored.history, []
    if stored.checkpoint:
        resumed = Training(batch, seed)
        try:
            resumed.restore(stored.checkpoint)
        except (KeyError, IndexError, ValueError):
            return "its checkpoint does not fit this code"
        history, genomes = resumed.history(0), [one.genomes for one in resumed.champions(0)]

    training, rows = Training(batch, seed), min(len(history["best"]), REPLAYED_ROWS)
    training.proceed()
    while not training.is_over and len(training.history(0)["best"]) < rows:
        training.proceed()
    if difference := _in_the_start(history, training.history(0), rows):
        return difference

    plan = condition.plan(seed, stored.replicate)
    if plan.read_champion is None:
        return None
    like = training.champions(0)[0].genomes
    genomes = genomes or [plan.read_champion(text, like) for text in stored.champions]
    size = len(plan.evolver.population(training.state.evolver).scores.fitness)
    return next(_in_the_champions(plan, genomes, size, history, stored.scores), None)


def _in_the_start(stored: Columns, replayed: Columns, rows: int) -> str | None:
    """Once their last digits differ, a tie may break another way, and the two runs part."""
    names = [name for name in stored if name in replayed and name.startswith(("best", "mean"))]
    if len(replayed["best"]) < rows:
        return "it ends earlier"
    is_exact = True
    for row in range(rows):
        for name in names:
            old, new = stored[name][row], replayed[name][row]
            if not _close(old, new, stored[name][:rows]):
                if not is_exact and row > 1:
                    return None
                generation = stored["generation"][row]
                return f"in generation {generation}, {name} was {old:.6g} and is now {new:.6g}"
        is_exact &= all(
            np.array_equal(stored[name][row], replayed[name][row], equal_nan=True) for name in names
        )
    return None


def _in_the_champions(
    plan: RunPlan, genomes: list[Genomes], size: int, history: Columns, row: Mapping[str, Any]
) -> Iterator[str]:
    champions = []
    for number, (stage, genome) in enumerate(zip(plan.stages, genomes, strict=False)):
        scores = jax.device_get(_score(stage.problem, take(genome, None), np.zeros(size, np.int32)))
        champions.append(Population(genome, scores))
        best = history["best"][history["stage"] == number]
        old = best.max(where=np.isfinite(best), initial=-np.inf)
        # A finished run's last champion is compared with its row, which holds its very score.
        is_in_the_row = bool(row) and number == len(plan.stages) - 1
        if (
            stage.problem.deterministic
            and not is_in_the_row
            and not _close(old, scores.fitness, best)
        ):
            yield f"the champion of stage {number} scored {old:.6g}, and now {scores.fitness:.6g}"
    if not row:
        return
    conclusion = plan.conclude(Ending(champions, history, lambda: take(champions[-1], None)))
    results = make_calls(list(conclusion.calls.values()), 1, 1)
    outcome = conclusion.outcome(dict(zip(conclusion.calls, results, strict=True)))
    for name, new in outcome.scores.items():
        is_score = name.startswith(("train", "validation"))
        if is_score and not _close(row.get(name), new, best):
            yield f"its champion's {name} was {row.get(name)}, and is now {new}"


@program
def _score(problem: Problem, genome: Genomes, copies: Any) -> Scores:
    """As a whole population of copies, since a problem may be made for that size."""
    key = draws.named_key(0)
    return take(problem.evaluate(key, take(genome, copies), problem.init(key))[0], 0)


def _close(old: Any, new: Any, course: np.ndarray) -> bool:
    """Up to rounding, at the scale of the first scores. Any two invalid scores are alike."""
    old, new = (math.nan if one is None else float(one) for one in (old, new))
    if not (math.isfinite(old) and math.isfinite(new)):
        return math.isfinite(old) == math.isfinite(new)
    first = np.abs(course[np.isfinite(course)][:REPLAYED_ROWS], dtype=float)
    usual = float(np.median(first)) if len(first) else 0.0
    return math.isclose(old, new, rel_tol=TOLERANCE, abs_tol=TOLERANCE / 10 * usual)
