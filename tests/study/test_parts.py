"""A condition's world, network and evolver are chosen apart, from flat keys."""

import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.registry import CATALOGUE
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.study.reading import read_stored
from mtevo_jax.study.variation import varied_settings
from tests.support.samples import ROOT
from tests.support.studies import condition_of, needs_evosax, shapes_of

ES = {"evosax": "Sep_CMA_ES", "population": 16}
LIGHT = f"{ROOT}/examples/light.py:LightSeeker"
CLIMBERS = f"{ROOT}/examples/own_problem.py:HillClimbers"
OWN = {"world": "own", "tasks": {"task": f"{ROOT}/examples/own_problem.py:Rastrigin"}}

pytestmark = needs_evosax


@pytest.mark.parametrize(
    ("world", "kinds"),
    [
        ({"world": "grid"}, ["threshold", "graph", "dense", "dense"]),
        ({"world": "foraging"}, ["dense", "graph", "dense", "dense"]),
        ({"world": LIGHT}, ["dense", "graph", "dense", "dense"]),
    ],
)
def test_the_network_suits_the_pair_and_the_study_is_stored_whole(world, kinds):
    study = load_study(world | {"sweep": {"evolver": ["GA", "neat", ES, CLIMBERS]}})
    assert [condition.network.name for condition in study.conditions] == kinds
    assert study.conditions[2].name == "evolver=Sep_CMA_ES:population=16"
    assert varied_settings(study.conditions).keys() - {"network.hidden"} == {
        "network.kind",
        "evolver",
    }
    stored = Manifest(study={}, versions={}, device="cpu").with_study(study)
    assert read_stored(CATALOGUE, Manifest.model_validate_json(stored.to_json()), "it") == study


def test_a_table_at_the_top_goes_to_the_conditions_that_have_a_use_for_it():
    conditions = [
        {"name": "ga", "evolver": "ga"},
        {"name": "neat", "evolver": "neat"},
        {"name": "es"},
        {"name": "snes", "evolver": {"evosax": "SNES"}, "network": {"kind": "ctrnn"}},
        {"name": "own", "evolver": CLIMBERS},
    ]
    top = {"ga": {"population": 8}, "neat": {"population": 9}, "evolver": ES, "stages": "both"}
    top["network"] = {"layers": 5, "link_density": 0.5}
    ga, neat, es, snes, own = load_study(top | {"conditions": conditions}).conditions
    assert [one.evolver.population for one in (ga, neat, es, snes)] == [8, 9, 16, 16]
    assert (ga.network.link_density, es.network.layers, snes.network.hidden) == (0.5, [5], 4)
    assert own.evolver.evolver.settings == {}


def test_a_strategys_parameters_and_a_networks_layers_can_be_swept():
    sweep = {"evolver.std_init": [0.1, 1], "layers": [[], [4, 4]]}
    study = load_study({"evolver": ES, "sweep": sweep})
    assert study.conditions[-1].name == "std_init=1 layers=4+4"
    assert study.conditions[-1].evolver.evolver.parameters == {"std_init": 1.0}
    assert len(set(shapes_of(study).values())) == 2


@pytest.mark.parametrize(("evolver", "table"), [("ga", "ga"), ("neat", "neat")])
def test_a_key_without_its_table_is_that_of_the_evolver_in_use(evolver, table):
    study = load_study({"evolver": evolver, "sweep": {"population": [10, 20]}})
    assert list(varied_settings(study.conditions)) == [f"{table}.population"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (
            {"evolver": "neat", "network": {"kind": "dense"}},
            "cannot breed network.kind = 'dense'. It goes with 'graph', and every kind goes with",
        ),
        ({"evolver": "neat", "network": {"hidden": 5}}, "NEAT starts with no hidden nodes"),
        ({"evolver": "cma"}, "there is no evolver 'cma'"),
        ({"evolver": "evosax"}, "name a strategy"),
        ({"evolver": ES | {"population": 1}}, "evolver.population is 1"),
        ({"evolver": ES | {"solution": 3}}, "the study decides solution"),
        ({"evolver": ES, "ga": {"population": 5}}, "ga is set, but no condition has that evolver"),
        ({"evolver": ES, "sweep": {"ga.population": [5, 6]}}, "ga is set, but the evolver is"),
        ({"network": {"kind": "dens"}}, "Did you mean 'dense'?"),
        ({"network": "dense"}, "such as network.kind = 'dense'"),
        ({"network": {"layers": [4]}}, "network.layers is not a setting of the kind 'threshold'"),
        ({"network": {"kind": "dense", "layer": 4}}, "Did you mean 'layers'?"),
        ({"network": {"kind": "dense", "layers": [0]}}, "network.layers[0] is 0"),
        ({"network": {"kind": "arrays"}}, "a robot needs a network"),
        ({"robots": 2, "islands": 2}, "set only one"),
        ({"evolver": CLIMBERS, "robots": 2}, "use islands"),
        ({"front": {"speed": 0}}, "front names 'speed', but the last stage's parts are"),
        ({"method": "juxtaposed", "stages": ["climb", "avoid"], "evolver": "neat"}, "'threshold'"),
        (OWN, "evolver is missing"),
        (OWN | {"evolver": "neat"}, "set inputs and outputs"),
        ({"world": LIGHT, "stages": "far"}, "there is no task 'far'"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_parts_that_do_not_go_together_are_refused(keys, cause):
    with pytest.raises(InputError) as refusal:
        condition_of(**keys)
    assert cause in str(refusal.value)


@pytest.mark.parametrize("world", ["foraging", "maze", "swarm"])
def test_a_study_that_only_names_its_world_has_one_condition(world):
    (condition,) = load_study({"name": "mine", "world": world}).conditions
    assert (condition.name, condition.world.name) == ("mine", world)
