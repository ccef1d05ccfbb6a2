"""neat-python on XOR, as a baseline."""

import configparser
import random
import tempfile
import time
from pathlib import Path
from typing import Any

from timing import Timing

from mtevo_jax.evolvers.neat.xor import PATTERNS

TIMED_RUNS = 5


def make_config(size: int, **genome: Any) -> Any:
    """That of its own XOR example, with these changes to the genome."""
    import neat

    kinds = (
        neat.DefaultGenome,
        neat.DefaultReproduction,
        neat.DefaultSpeciesSet,
        neat.DefaultStagnation,
    )
    settings = _settings(size)
    settings.read_dict({"DefaultGenome": genome})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "neat.ini")
        with path.open("w") as file:
            settings.write(file)
        return neat.Config(*kinds, str(path))


def time_xor(size: int, generations: int) -> Timing:
    started = time.perf_counter()
    solve_xor(TIMED_RUNS, 0, size, generations, stop=False)
    return Timing(1e6 * (time.perf_counter() - started) / (TIMED_RUNS * generations), None)


def solve_xor(
    runs: int, seed: int, size: int, most_generations: int, stop: bool = True
) -> list[int]:
    """With the settings and the fitness of its own XOR example, and our test of being solved."""
    import neat

    config = make_config(size)
    config.no_fitness_termination = not stop

    def one_run() -> int:
        population = neat.Population(config)
        solved = False

        def evaluate(genomes: Any, config: Any) -> None:
            nonlocal solved
            for _, genome in genomes:
                network = neat.nn.FeedForwardNetwork.create(genome, config)
                errors = [abs(network.activate((a, b))[0] - (a ^ b)) for a, b in PATTERNS]
                genome.fitness = 4 - sum(error**2 for error in errors)
                solved |= max(errors) < 0.5

        for generation in range(1, most_generations + 1):
            population.run(evaluate, 1)
            if solved and stop:
                return generation
        return 0

    random.seed(seed)
    return [one_run() for _ in range(runs)]


def _settings(size: int) -> configparser.ConfigParser:
    """The values are those of examples/xor in neat-python's repository."""

    def gene(
        name: str, mean: float, sd: float, step: float, mutates: float, resets: float
    ) -> dict[str, Any]:
        values = {"init_type": "gaussian", "init_mean": mean, "init_stdev": sd}
        values |= {"min_value": -30, "max_value": 30, "mutate_power": step}
        values |= {"mutate_rate": mutates, "replace_rate": resets}
        return {f"{name}_{key}": value for key, value in values.items()}

    def only(name: str, choice: str) -> dict[str, Any]:
        return {f"{name}_default": choice, f"{name}_options": choice, f"{name}_mutate_rate": 0}

    genome = {
        **{"num_inputs": 2, "num_hidden": 0, "num_outputs": 1},
        **{"feed_forward": True, "initial_connection": "full"},
        **only("activation", "sigmoid"),
        **only("aggregation", "sum"),
        **gene("weight", 0, 1, 0.5, 0.8, 0.1),
        **gene("bias", 0, 1, 0.5, 0.7, 0.1),
        **gene("response", 1, 0, 0, 0, 0),
        **dict.fromkeys(["conn_add_prob", "conn_delete_prob"], 0.5),
        **dict.fromkeys(["node_add_prob", "node_delete_prob"], 0.2),
        **{"single_structural_mutation": False, "structural_mutation_surer": "default"},
        **{"enabled_default": True, "enabled_mutate_rate": 0.01},
        **dict.fromkeys(["enabled_rate_to_true_add", "enabled_rate_to_false_add"], 0),
        **{"compatibility_disjoint_coefficient": 1, "compatibility_weight_coefficient": 0.5},
    }
    stopping = {
        "fitness_criterion": "max",
        "fitness_threshold": 3.9,
        "no_fitness_termination": False,
    }
    settings = configparser.ConfigParser()
    settings.read_dict(
        {
            "NEAT": {"pop_size": size, "reset_on_extinction": False, **stopping},
            "DefaultGenome": genome,
            "DefaultSpeciesSet": {"compatibility_threshold": 3},
            "DefaultStagnation": {
                "species_fitness_func": "max",
                "max_stagnation": 20,
                "species_elitism": 2,
            },
            "DefaultReproduction": {"elitism": 2, "survival_threshold": 0.2, "min_species_size": 2},
        }
    )
    return settings
