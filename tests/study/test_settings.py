import shutil

import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.registry import CATALOGUE
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.study.reading import read_stored
from tests.support.samples import CASES, read

STUDY = """
generations = 50
[ga]
population = 30
mutation_rate = 0.02

[[conditions]]
name = "plain"
stages = ["avoid", {task = "both", generations = 7}]

[[conditions]]
name = "hot"
generations = 9
stages = ["both"]
ga.mutation_rate = 0.5
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "mine.toml").write_text(text, encoding)
        return load_study(tmp_path / "mine.toml")

    return load


def lengths(study):
    return [[stage.generations for stage in condition.stages] for condition in study.conditions]


def test_conditions_inherit_key_by_key(load):
    study = load(STUDY)
    assert study.name == "mine"
    assert lengths(study) == [[50, 7], [9]]
    assert [(c.evolver.ga.population, c.evolver.ga.mutation_rate) for c in study.conditions] == [
        (30, 0.02),
        (30, 0.5),
    ]


def test_a_study_with_its_defaults_filled_in_reads_back_the_same(load):
    stored = Manifest(study={}, versions={}, device="cpu").with_study(load(STUDY))
    assert read_stored(CATALOGUE, stored, "manifest") == load(STUDY)


def test_case_hyphens_line_ends_and_a_byte_order_mark_do_not_matter(load):
    typed = STUDY.replace("[ga]", "[GA]").replace("mutation_rate", "Mutation-Rate")
    typed = typed.replace('"avoid"', '"Avoid"').replace("\n", "\r\n")
    assert load(typed, "utf-8-sig") == load(STUDY)


def test_names_that_look_the_same_are_the_same(load):
    study = load(STUDY.replace("hot", "cafe\u0301\u00a0noir "))
    assert study.adjusted(only=[" caf\u00e9 noir"]).conditions[0].name == "caf\u00e9 noir"


def test_options_override_every_stage(load):
    study = load(STUDY).adjusted(generations=0, replicates=2, seed=5, only=["plain"])
    assert (lengths(study), study.replicates, study.seed) == ([[0, 0]], 2, 5)


def test_a_scenario_file_is_found_beside_the_study_and_kept_in_it(load, tmp_path):
    shutil.copy(CASES / "both" / "scenario.json", tmp_path / "Own.json")
    study = load(STUDY.replace("[ga]", '[arena]\nscenario = "Own.json"\n[ga]'))
    (tmp_path / "Own.json").unlink()
    kept = study.adjusted(seed=1).conditions[1].world.arena.scenario
    assert kept.model_dump() == read(CASES / "both" / "scenario.json")


def test_the_curriculum_preset_is_the_papers_study():
    study = load_study("curriculum")
    assert {c.name: [stage.task for stage in c.stages] for c in study.conditions} == {
        "joint": ["both"],
        "climb-first": ["climb", "both"],
        "avoid-first": ["avoid", "both"],
    }
    assert (study.replicates, lengths(study)) == (10, [[10_000], [10_000] * 2, [10_000] * 2])
    ga, network = study.defaults["ga"], study.defaults["network"]
    assert (ga.population, ga.newcomers_of(100), network.hidden) == (100, 10, 22)
