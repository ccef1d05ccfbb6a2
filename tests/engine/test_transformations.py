"""`evolve` gives the same under `jit`, and through any wrapper of its evolver."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.engine.wrappers import SequentialRuns
from tests.support.checks import assert_same
from tests.support.studies import Here
from tests.support.toys import Arm, Near, Scripted


@mt.pytree
class Larger:
    """The more nodes, the fitter."""

    deterministic = True

    def init(self, key):
        return None

    def evaluate(self, key, graphs, state):
        size = graphs.node_count.astype(float)
        return mt.Scores(size, descriptor=size[:, None]), None


GROWERS = {
    "NEAT": lambda: mt.neat_evolver(inputs=2, outputs=1, population=6, add_node_rate=0.9),
    "MAP-Elites": lambda: mt.map_elites(
        [(0, 8)], kind="graph", inputs=2, outputs=1, grid=[2], batch=8, add_node_rate=0.9
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", GROWERS)
def test_genomes_grow_under_jit_as_in_a_plain_call(name):
    evolver, stages = GROWERS[name](), [mt.Stage(Larger(), 150)]
    (plain,), (compiled,) = (f(mt.key(0), evolver, stages) for f in (mt.evolve, jax.jit(mt.evolve)))
    assert plain.champion.genomes.node_count > 30
    assert_same(compiled.history, plain.history)


@pytest.mark.slow
def test_a_compiled_loop_whose_genomes_outgrow_their_arrays_fails():
    evolver = mt.neat_evolver(inputs=2, outputs=1, population=6, add_node_rate=1, spare_nodes=3)

    def generation(state, key):
        genomes, state = mt.ask(key, evolver, state)
        return mt.tell(key, evolver, state, genomes, genomes.node_count.astype(float)), None

    @jax.jit
    def run(key):
        return jax.lax.scan(generation, mt.init(key, evolver, Larger()), jax.random.split(key, 150))

    with pytest.raises(Exception, match="outgrown their arrays"):
        jax.block_until_ready(run(mt.key(0)))


@mt.pytree
class Keeper(Scripted):
    """A user's evolver with a column and an archive of its own."""

    column: str = mt.static(default="age")

    def describe(self, state):
        return {self.column: state[0].astype(float)}

    def archived(self, state):
        genomes, fitness = state[1].genomes, state[1].scores.fitness
        return mt.Population(genomes, mt.Scores(fitness, descriptor=genomes[:, None]))


SCRIPT = jnp.arange(9.0).reshape(3, 3)


@pytest.mark.parametrize("islands", [1, 2])
@pytest.mark.parametrize("wrap", [SequentialRuns, lambda evolver: evolver])
def test_wrappers_keep_an_evolvers_columns_and_archive(islands, wrap):
    evolver = wrap(mt.on_islands(Keeper(SCRIPT), islands))
    (result,) = mt.evolve(mt.key(0), evolver, [mt.Stage(Near(0.0), 2)])
    assert result.history.evolver["age"].tolist() == [0, 1, 2]
    assert result.archive.genomes.tolist() == [6, 7, 8] * islands
    assert not wrap(mt.on_islands(Scripted(SCRIPT), islands)).has_archive


def test_novelty_search_refuses_to_hide_its_evolvers_archive():
    with pytest.raises(ValueError, match="keeps a run's one archive"):
        mt.NoveltySearch(Keeper(SCRIPT))


@mt.pytree
class Rover(Arm):
    part: str = mt.static(default="samples")

    def evaluate(self, key, genomes, state):
        scores, _ = Arm.evaluate(self, key, genomes, state)
        return dataclasses.replace(scores, parts={self.part: 100 + scores.fitness}), None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "keys"),
    [
        ("samples", {"evolver": "map-elites"}),
        ("cell", {"evolver": "map-elites"}),
        ("novelty", {"evolver": "novelty", "breeder": "ga"}),
    ],
)
def test_an_archives_own_column_does_not_replace_a_users_part(part, keys, tmp_path):
    keys = keys | {"world": "own", "tasks": {"task": Rover(part=part)}, "stages": ["task"]}
    keys |= {"name": "rover", "network": {"genes": 3}, "replicates": 1, "generations": 2}
    Here().run_study(load_study(keys), tmp_path)
    archive = mt.load_results(tmp_path).archive("rover")
    np.testing.assert_allclose(archive[f"part_{part}"], 100 + archive.fitness)
    assert (archive[part] != archive[f"part_{part}"]).all()


def test_a_name_that_a_history_uses_is_refused():
    with pytest.raises(mt.ConformanceError, match="a part so_far"):
        mt.check_evolver(mt.vector_ga(3), Rover(part="so_far"))
    with pytest.raises(mt.ConformanceError, match="would overwrite the history's own column"):
        mt.check_evolver(Keeper(SCRIPT, "task_in_cycle"), Near(0.0))
