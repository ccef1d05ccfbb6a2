"""The only list of the worlds, networks, evolvers and papers. Add a line here for a new one."""

from pathlib import Path

from mtevo_jax.evolvers.custom import CustomEvolver
from mtevo_jax.evolvers.evosax.settings import Strategy
from mtevo_jax.evolvers.ga.settings import GA
from mtevo_jax.evolvers.map_elites.settings import MapElitesEvolver
from mtevo_jax.evolvers.neat.settings import NEATEvolver
from mtevo_jax.evolvers.novelty.settings import Novelty
from mtevo_jax.networks.ctrnn import CTRNN
from mtevo_jax.networks.custom import Bare, Custom
from mtevo_jax.networks.dense import Dense
from mtevo_jax.networks.graph.settings import Graph
from mtevo_jax.networks.threshold.settings import Threshold
from mtevo_jax.study.schema import Catalogue
from mtevo_jax.worlds.custom import CustomWorld
from mtevo_jax.worlds.foraging.settings import ForagingWorld
from mtevo_jax.worlds.grid.settings import GridWorld
from mtevo_jax.worlds.gymnax.settings import GymnaxWorld
from mtevo_jax.worlds.maze.settings import MazeWorld
from mtevo_jax.worlds.mujoco.settings import MujocoWorld
from mtevo_jax.worlds.own.settings import OwnWorld
from mtevo_jax.worlds.swarm.settings import SwarmWorld

ROBOTS = GridWorld, ForagingWorld, MazeWorld, MujocoWorld, GymnaxWorld, SwarmWorld

CATALOGUE = Catalogue(
    worlds=(*ROBOTS, OwnWorld, CustomWorld),
    networks=(Threshold, Graph, Dense, CTRNN, Bare, Custom),
    evolvers=(GA, NEATEvolver, Strategy, MapElitesEvolver, Novelty, CustomEvolver),
)

# By the folder in `papers` that holds its presets. Each is named, since it is slow to import.
PAPERS = {
    "nicolay": "mtevo_jax.papers.nicolay.verdict:PAPER",
    "heinerman": "mtevo_jax.papers.heinerman.verdict:PAPER",
    "lehman": "mtevo_jax.papers.lehman.verdict:PAPER",
    "gauci": "mtevo_jax.papers.gauci.verdict:PAPER",
}
PRESETS = {
    path.stem: path
    for path in sorted(Path(__file__).parent.glob("papers/*/*.toml"), key=lambda path: path.stem)
}
