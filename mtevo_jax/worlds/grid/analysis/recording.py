"""Record a network's neurons as its robot walks."""

import jax
import numpy as np
from jaxtyping import Bool

from mtevo_jax.core.compilation import program
from mtevo_jax.core.seeds import named_generator
from mtevo_jax.networks.threshold.genomes import Networks
from mtevo_jax.worlds.grid.evaluation import problem_for, to_genomes
from mtevo_jax.worlds.grid.generators import draw_layout
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.problem import GridProblem
from mtevo_jax.worlds.grid.rules import MAX_CELLS
from mtevo_jax.worlds.grid.scenario import Scenario

FRESH_LAYOUTS = 60


def fresh_episodes(like: Scenario, episodes: int = 300, seed: int = 0) -> Scenario:
    """Draw new episodes on a scenario's ground, as for a long recording of a network's states.

    Args:
        like: The scenario whose heights and share of danger are kept.
        episodes: The least number of episodes. They are spread evenly over up to 60 new layouts.
        seed: The seed of the layouts and starts.

    Returns:
        A `Scenario` with at least that many episodes.
    """
    rng = named_generator(seed, "fresh episodes")
    share = float(np.mean([layout.danger for layout in like.layouts]))
    count = min(FRESH_LAYOUTS, episodes, MAX_CELLS // (like.shape[0] * like.shape[1]))
    layouts = [draw_layout(rng, like.shape, share, -(-episodes // count)) for _ in range(count)]
    return Scenario(heights=like.heights, layouts=layouts)


def record_states(
    network: Network, scenario: Scenario, task: str = "both"
) -> Bool[np.ndarray, "episodes steps neurons"]:
    """Record which of a network's neurons fire as its robot walks.

    Args:
        network: The network to record.
        scenario: The scenario whose episodes it walks.
        task: `"climb"`, `"avoid"` or `"both"`, which sets the number of steps.

    Returns:
        Whether each neuron fired before each move, as episodes x steps x neurons. The hidden
        neurons come first, and then the outputs.
    """
    return np.asarray(_record(problem_for(network, scenario, task), to_genomes(network)))


@program
def _record(problem: GridProblem, genome: Networks) -> jax.Array:
    return problem.observe(genome, lambda task, arena, walk: walk.fired)[0]
