"""How many generations our NEAT and neat-python take to solve XOR, over many runs."""

import argparse
import statistics
import time

import jax
import numpy as np
from neat_python import TIMED_RUNS, solve_xor
from timing import Timing

from mtevo_jax.core import draws
from mtevo_jax.core.population import Islands
from mtevo_jax.core.pytree import program
from mtevo_jax.engine.evolving import Stage, evolve
from mtevo_jax.engine.stage import begin_stage, step
from mtevo_jax.evolvers.neat.algorithm import NEAT
from mtevo_jax.evolvers.neat.settings import NEATSettings
from mtevo_jax.evolvers.neat.species import rates_of
from mtevo_jax.evolvers.neat.xor import PATTERNS, Xor

MAX_GENERATIONS = 150
TIMED_GENERATIONS = 30
SETTINGS = NEATSettings(
    population=150,
    survival_fraction=0.2,
    mutation_rate=0.8,
    weight_reset_rate=0.05,
    max_perturbation=2.0,
    add_link_rate=0.5,
    add_node_rate=0.2,
    target_species=10,
    threshold_step=0.05,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(
        f"Solved within {MAX_GENERATIONS} generations of {SETTINGS.population}, the first included:"
    )
    for name, run_all in (("mtevo-jax", ours), ("neat-python", theirs)):
        try:
            solved = [n for n in run_all(arguments.runs, arguments.seed) if n]
        except ImportError:
            print(f"{name}: skipped, as it is not installed; pip install '.[bench]'")
            continue
        mean = f", in {statistics.fmean(solved):.1f} generations on average" if solved else ""
        print(f"{name}: {len(solved)} of {arguments.runs}{mean}")


def ours(runs: int, seed: int, settings: NEATSettings = SETTINGS) -> list[int]:
    """For each run, the generation in which an individual first gets all four right, or 0."""
    neat = NEAT(rates_of(settings), Islands(settings.population), inputs=2, outputs=1)

    def one_run(key: jax.Array) -> int:
        init_key, key = jax.random.split(key)
        state = _begin(key, neat, Xor(), _init(neat, init_key))[0]
        for generation in range(1, MAX_GENERATIONS + 1):
            if np.any(np.asarray(state.evolver.population.scores.parts["right"]) == len(PATTERNS)):
                return generation
            state = _step(key, neat, Xor(), neat.make_room(state)[0])[0]
        return 0

    return [one_run(draws.named_key(seed, "xor", run)) for run in range(runs)]


def time_ours() -> Timing:
    """The mean over a run's first generations. The first of the runs compiles, and is left out."""
    neat = NEAT(rates_of(SETTINGS), Islands(SETTINGS.population), inputs=2, outputs=1)
    seconds = []
    for run in range(1 + TIMED_RUNS):
        started = time.perf_counter()
        stages = [Stage(Xor(), TIMED_GENERATIONS)]
        jax.block_until_ready(evolve(draws.named_key(0, "xor", run), neat, stages))
        seconds.append(time.perf_counter() - started)
    return Timing(1e6 * statistics.median(seconds[1:]) / TIMED_GENERATIONS, seconds[0])


_init, _begin, _step = map(program, (NEAT.init, begin_stage, step))


def theirs(runs: int, seed: int) -> list[int]:
    return solve_xor(runs, seed, SETTINGS.population, MAX_GENERATIONS)


if __name__ == "__main__":
    main()
