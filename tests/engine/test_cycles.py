"""Tasks that alternate, and links that cost."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.engine.evolving import first_state, stage_key
from mtevo_jax.engine.stage import begin_stage, step, turn_key
from tests.support.samples import read
from tests.support.studies import Here, condition_of

CALLS = []


@mt.pytree
class Goal:
    """Its state counts its evaluations, and shows in a part."""

    centre: float
    name: str = mt.static()
    deterministic: bool = mt.static(default=True)

    def init(self, key):
        return jnp.float32(0)

    def evaluate(self, key, genomes, state):
        jax.debug.callback(lambda: CALLS.append(self.name))
        fitness = -jnp.abs(genomes[:, 0] - self.centre)
        parts = {self.name: fitness, "count": jnp.full_like(fitness, state)}
        return mt.Scores(fitness, parts), state + 1


@mt.pytree
class OnlyTheCount:
    goal: Goal

    @property
    def deterministic(self):
        return self.goal.deterministic

    def init(self, key):
        return self.goal.init(key)

    def evaluate(self, key, genomes, state):
        scores, state = self.goal.evaluate(key, genomes, state)
        return mt.Scores(scores.fitness, {"count": scores.parts["count"]}), state


GA = mt.vector_ga(1, population=6)


@pytest.mark.newest
@pytest.mark.parametrize("deterministic", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_cycle_is_a_plain_loop_that_begins_anew_at_each_turn(deterministic):
    goals = [Goal(centre, name, deterministic) for centre, name in [(2.0, "a"), (-2.0, "b")]]
    (result,) = mt.evolve(mt.key(1), GA, [mt.Stage(goals, 10, every=3)])

    key, plain = stage_key(mt.key(1), 0), list(map(OnlyTheCount, goals))
    begin, next_one = jax.jit(begin_stage), jax.jit(step)
    state, record = begin(key, GA, plain[0], first_state(mt.key(1), GA))
    records = [record]
    for done in range(10):
        problem = plain[done // 3 % 2]
        if done in (3, 6, 9):
            begun, _ = begin(turn_key(key, done), GA, problem, state.evolver)
            state = dataclasses.replace(begun, generation=state.generation)
        state, record = next_one(key, GA, problem, state)
        records.append(record)
    expected = jax.tree.map(lambda *rows: np.stack(rows), *records)
    jax.tree.map(np.testing.assert_array_equal, result.history, expected)
    jax.tree.map(np.testing.assert_array_equal, result.champion, state.champion)


@pytest.mark.slow
def test_a_batch_runs_one_task_at_a_time_in_a_program_of_one_size():
    goals = [Goal(2.0, "a"), Goal(-2.0, "b")]

    def runs(generations):
        return jax.jit(
            jax.vmap(lambda key: mt.evolve(key, GA, [mt.Stage(goals, generations, every=2)]))
        )

    keys = jax.random.split(mt.key(0), 3)
    sizes = {runs(n).lower(keys).as_text().count("\n") for n in (100, 10_000)}
    assert len(sizes) == 1
    CALLS.clear()
    jax.block_until_ready(runs(4)(keys))
    jax.effects_barrier()
    assert sorted(CALLS) == list("aaabbb")


@pytest.mark.parametrize(
    ("problem", "keys", "cause"),
    [
        ([1, 2], {}, "takes `every` with a list"),
        (1, {"every": 2}, "takes `every` with a list"),
        ([1, 2], {"every": 0}, "1 or more"),
        ([1, 2], {"every": 1, "until": 1}, "cannot end early"),
    ],
)
def test_a_stage_that_is_half_a_cycle_is_refused(problem, keys, cause):
    with pytest.raises(mt.InputError, match=cause):
        mt.Stage(problem, 5, **keys)


CYCLE = {"cycle": ["climb", "avoid"], "every": 3}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"stages": [{"cycle": ["climb", "avoid"]}]}, "cycle and every go together"),
        ({"stages": [{"task": ["climb", "avoid"]}]}, "write cycle ="),
        ({"stages": [CYCLE | {"task": "both"}]}, "a task or a cycle"),
        ({"stages": [CYCLE | {"until": 1}]}, "cannot end early"),
        ({"stages": [CYCLE | {"cycle": ["climb", "avod"]}]}, "Did you mean 'avoid'"),
        ({"stages": [CYCLE], "ga": {"select": "nsga-ii"}}, "shares fewer"),
        ({"links": {"penalty": 1}, "network": {"kind": "dense"}}, "always has all of them"),
        ({"links": {"penalty": 1}, "network": {"kind": "graph"}}, "always has all of them"),
        ({"links": {"objective": True}}, "selects on several objectives"),
        ({"links": {"penalty": 1}, "ga": {"select": "nsga-ii"}}, "links.objective = true instead"),
    ],
)
def test_a_study_that_makes_no_sense_is_refused(keys, cause):
    with pytest.raises(mt.InputError, match=cause):
        condition_of(**{"stages": "both"} | keys)


def test_a_cycles_task_is_the_one_that_it_ends_on():
    condition = condition_of(stages=[CYCLE], generations=4)
    ends = [condition.with_last_length(n).stages[0].task for n in range(8)]
    assert condition.stages[0].task == "avoid"
    assert ends == ["climb"] * 4 + ["avoid"] * 3 + ["climb"]


def links_in(network):
    return len(network["links"]) if "links" in network else np.count_nonzero(network["weights"])


SMALL = {"name": "s", "replicates": 1, "arena": {"layouts": 1, "starts_per_layout": 2}}
PRUNING = {"population": 30, "remove_link_rate": 0.5, "add_link_rate": 0, "add_node_rate": 0}
NEAT = {"evolver": "neat", "neat": PRUNING}
FEW = {"ga": {"population": 30}, "network": {"hidden": 2, "link_density": 0.5}}


@pytest.mark.slow
def test_a_penalty_is_charged_in_training_and_leaves_fewer_links(tmp_path):
    conditions = [
        {"name": name, "links": {"penalty": p}} for name, p in [("a", 1e-9), ("b", 2**-4)]
    ]
    study = SMALL | FEW | {"stages": [CYCLE], "generations": 60, "conditions": conditions}
    Here().run_study(load_study(study), tmp_path)
    results = mt.load_results(tmp_path)
    free, costly = (read(tmp_path / path) for path in results.runs.champion)
    assert links_in(costly) < links_in(free) - 5
    history = results.history("b")
    assert history.task_in_cycle[:8].tolist() == [0, 0, 0, 0, 1, 1, 1, 0]
    np.testing.assert_array_equal(
        history.best, history.best_performance + history.best_minus_links / 16
    )
    last = history.iloc[-1]
    assert (np.float32(results.runs.train[1]), links_in(costly)) == (
        last.best_performance,
        -last.best_minus_links,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", [FEW | {"ga": {"population": 30, "select": "nsga-ii"}}, NEAT], ids=["ga", "neat"]
)
def test_links_as_an_objective_give_a_front_with_fewer(keys, tmp_path):
    front = {"performance": 0, "minus_links": -200}
    study = SMALL | keys | {"stages": "climb", "generations": 80, "links": {"objective": True}}
    Here().run_study(load_study(study | ({"front": front} if keys is NEAT else {})), tmp_path)
    run = pd.read_csv(tmp_path / "runs.csv").iloc[0]
    members = read(tmp_path / run.front)["members"]
    assert [links_in(one["genome"]) for one in members] == [
        -one["scores"]["minus_links"] for one in members
    ]
    first = -mt.load_results(tmp_path).history().best_minus_links[0]
    assert min(links_in(one["genome"]) for one in members) < first - 15
    assert run.hypervolume > 0
