"""On a worker: whether today's code gives a stored run again.

This stands in for a digest that cannot be compared: one that another version of JAX or of this
package made, one that a folder lacks, or one of code that calls back into Python.
"""

import json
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
from mtevo_jax.engine.conformance import first_genomes
from mtevo_jax.engine.one_by_one import unwrapped
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.results.checkpoints import StoredRun
from mtevo_jax.runner.batches import Batch
from mtevo_jax.runner.plan import RunPlan, judged_alone
from mtevo_jax.runner.runs_axis import make_calls
from mtevo_jax.runner.training import Columns, Training
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.course import Conclusion, Ending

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

    if stored.checkpoint is None:  # a run that is shorter may have ended on another task
        condition = condition.with_last_length(int(history["generation"][-1]))
    plan = RunPlan.of(condition, seed, stored.replicate)
    if not plan.course.is_scored_by_a_user:
        return None
    like = plan.network(training.champions(0)[0].genomes, 0)
    networks = [plan.network(genome, stage) for stage, genome in enumerate(genomes)] or [
        condition.network.read(json.loads(text), like) for text in stored.champions
    ]
    size = len(plan.evolvers[0].population(training.state.evolver).scores.fitness)
    return next(_in_the_champions(plan, networks, size, history, stored.scores), None)


def score_champion(
    condition: Condition, seed: int, replicate: int, data: dict[str, Any]
) -> dict[str, Any]:
    """The scores of a run's row that depend on its champion alone, from the keys of its file."""
    plan = RunPlan.of(condition, seed, replicate)
    if len(plan.breeders) > 1:
        raise InputError("this champion was joined from two, so score it without --study.")
    shapes = first_genomes(unwrapped(plan.evolvers[0]))
    like = plan.network(jax.tree.map(lambda one: np.zeros(one.shape[1:], one.dtype), shapes), 0)
    now = SavedNetwork("the study", plan.course.file_data(like, len(condition.stages) - 1))
    SavedNetwork("the champion", data).check_fits(now.ports)
    champion = Population(condition.network.read(data, like), Scores(jax.numpy.array(np.nan)))
    scores = scores_of(judged_alone(plan.course, champion))
    return {name: score for name, score in scores.items() if score is not None}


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
    champions, stages = [], plan.condition.stages
    for number, (stage, genome) in enumerate(zip(stages, genomes, strict=False)):
        problem = plan.network_problems(number)[0]
        scores = jax.device_get(_score(problem, take(genome, None), np.zeros(size, np.int32)))
        champions.append(Population(genome, scores))
        best = history["best"][history["stage"] == number]
        old = best.max(where=np.isfinite(best), initial=-np.inf)
        # A finished run's last champion is compared with its row, which holds its very score.
        is_in_the_row = bool(row) and number == len(stages) - 1
        # A search for diversity may drop its fittest before the history sees it.
        is_kept = not plan.condition.algorithm.needs_descriptors
        is_the_best_ever = problem.deterministic and stage.cycle is None and is_kept
        if is_the_best_ever and not is_in_the_row and not _close(old, scores.fitness, best):
            yield f"the champion of stage {number} scored {old:.6g}, and now {scores.fitness:.6g}"
    if not row:
        return
    for name, new in scores_of(plan.course.conclude(Ending(champions, history))).items():
        is_score = name.startswith(("train", "validation", "test"))
        if is_score and not _close(row.get(name), new, best):
            yield f"its champion's {name} was {row.get(name)}, and is now {new}"


def scores_of(conclusion: Conclusion) -> dict[str, Any]:
    """Those that the world gives one run's champions."""
    results = make_calls(list(conclusion.calls.values()), 1, 1)
    return conclusion.outcome(dict(zip(conclusion.calls, results, strict=True))).scores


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
