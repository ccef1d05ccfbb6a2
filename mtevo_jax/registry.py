"""The only list of the worlds, networks, evolvers and papers. Add a line here for a new one."""

from pathlib import Path

from mtevo_jax.evolvers.custom import CustomEvolver
from mtevo_jax.evolvers.evosax.part import Strategy
from mtevo_jax.evolvers.ga.part import GA
from mtevo_jax.evolvers.map_elites.part import MapElitesAlgorithm
from mtevo_jax.evolvers.neat.part import NEATAlgorithm
from mtevo_jax.evolvers.novelty.part import Novelty
from mtevo_jax.networks.bare import Bare
from mtevo_jax.networks.ctrnn.encoding import CTRNN
from mtevo_jax.networks.custom import Custom
from mtevo_jax.networks.dense.encoding import Dense
from mtevo_jax.networks.graph.encoding import Graph
from mtevo_jax.networks.threshold.encoding import Threshold
from mtevo_jax.study.catalogue import Catalogue
from mtevo_jax.worlds.custom.world import CustomWorld
from mtevo_jax.worlds.foraging.world import ForagingWorld
from mtevo_jax.worlds.grid.world import GridWorld
from mtevo_jax.worlds.maze.world import MazeWorld
from mtevo_jax.worlds.own.world import OwnWorld

CATALOGUE = Catalogue(
    worlds=(GridWorld, ForagingWorld, MazeWorld, OwnWorld, CustomWorld),
    networks=(Threshold, Graph, Dense, CTRNN, Bare, Custom),
    evolvers=(GA, NEATAlgorithm, Strategy, MapElitesAlgorithm, Novelty, CustomEvolver),
)

# By the folder in `papers` that holds its presets. Each is named, since it is slow to import.
PAPERS = {
    "nicolay": "mtevo_jax.papers.nicolay.verdict:PAPER",
    "heinerman": "mtevo_jax.papers.heinerman.verdict:PAPER",
    "lehman": "mtevo_jax.papers.lehman.verdict:PAPER",
}
PRESETS = {
    path.stem: path
    for path in sorted(Path(__file__).parent.glob("papers/*/*.toml"), key=lambda path: path.stem)
}
