"""Turn a condition of the user's own parts into a run, and a row of results."""

import inspect
import json
import math
import statistics
from collections.abc import Hashable
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from mtevo_jax.core import draws
from mtevo_jax.core.compilation import program
from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import path_name, take
from mtevo_jax.core.seeds import named_seed
from mtevo_jax.engine.archipelago import on_islands
from mtevo_jax.engine.curriculum import Stage
from mtevo_jax.inputs.blame import result_of
from mtevo_jax.inputs.code import Code
from mtevo_jax.presets.own_study import OwnCondition
from mtevo_jax.presets.parts import front_of, topology
from mtevo_jax.results.run import Outcome
from mtevo_jax.study.plan import Conclusion, Ending, RunPlan


def plan_run(condition: OwnCondition, seed: int, replicate: int) -> RunPlan:
    def task(name: str) -> Any:
        return _part(condition.tasks[name], named_seed(seed, "scenario", name, replicate))

    evolver = _part(condition.evolver, named_seed(seed, "evolver", replicate))
    if condition.islands > 1:
        evolver = on_islands(evolver, condition.islands, topology(condition.migration))
    stages = [Stage(task(stage.task), stage.generations, stage.until) for stage in condition.stages]
    tests = {"train": stages[-1].problem}
    if condition.validation:
        tests["validation"] = task(condition.validation)
    key = draws.named_key(seed, "retest", condition.name, replicate)
    conclude = partial(_conclude, condition, tests, key)
    return RunPlan(evolver, stages, conclude, held_out=[*tests.values()], read_champion=_genome)


def _part(code: Code, seed: int) -> Any:
    """A class or a function is called with the settings, and a `seed` if it takes one."""
    made = code.load()
    if not callable(made):
        code.check_settings()
        return made
    code.check_settings(made)
    seeded = {"seed": seed} if "seed" in inspect.signature(made).parameters else {}
    return _made(made, **seeded | code.settings)


@lru_cache(maxsize=64, typed=True)
def _made(make: Any, /, **settings: Hashable) -> Any:
    """Once, or each run would have functions of its own, and compile them again."""
    return result_of(make, **settings)


def _conclude(
    condition: OwnCondition, tests: dict[str, Any], key: Any, ending: Ending
) -> Conclusion:
    """Each run is scored alone, since nothing says that a user's problem is cheap to map."""
    return Conclusion({}, lambda _: _outcome(condition, tests, key, ending))


def _outcome(condition: OwnCondition, tests: dict[str, Any], key: Any, ending: Ending) -> Outcome:
    champion = ending.champions[-1]
    scores: dict[str, Any] = {
        "best": shortest(champion.scores.fitness),
        "train": None,
        "validation": None,
    }
    for name, problem in tests.items():
        keys = draws.split(key, 1 if problem.deterministic else condition.retests)
        found = jax.device_get(_retest(keys, problem, champion.genomes))
        named = {name: found.fitness} | {f"{name}_{p}": one for p, one in found.parts.items()}
        scores |= {column: _mean(values) for column, values in named.items()}

    *earlier, last = (json.dumps(_arrays(best.genomes)) + "\n" for best in ending.champions)
    files = {"champion": last} | {f"stage_{n}_champion": text for n, text in enumerate(earlier)}
    if condition.front:
        scores["hypervolume"], files["front"] = front_of(
            ending.population(), condition.front, _arrays
        )
    return Outcome(scores, files, {})


def _mean(scores: np.ndarray) -> float:
    """Their sum may overflow, though each is finite."""
    if not np.isfinite(scores).all():
        return math.nan
    with np.errstate(over="ignore", invalid="ignore"):
        mean = scores.mean()
    return shortest(mean) if np.isfinite(mean) else statistics.mean(map(shortest, scores.ravel()))


@program
def _retest(keys: Any, problem: Any, genome: Genomes) -> Scores:
    def once(key: Any) -> Scores:
        init_key, evaluate_key = draws.split(key, 2)
        return problem.evaluate(evaluate_key, take(genome, None), problem.init(init_key))[0]

    return jax.lax.map(once, keys)


def _arrays(genome: Genomes) -> dict[str, Any]:
    """By each leaf's path. A genome that is one array has the path ""."""
    arrays = {
        path_name(path): np.asarray(leaf).tolist()
        for path, leaf in jax.tree.leaves_with_path(genome)
    }
    return {"kind": "arrays", "arrays": arrays}


def _genome(text: str, like: Genomes) -> Genomes:
    arrays = json.loads(text)["arrays"]
    return jax.tree.map_with_path(
        lambda path, leaf: np.array(arrays[path_name(path)], leaf.dtype), like
    )
