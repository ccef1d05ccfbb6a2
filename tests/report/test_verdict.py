"""The findings follow the data: planted effects, in folders with nothing but a table."""

import numpy as np
import pytest

from mtevo_jax.api.loading import load_study, paper_of
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.papers.nicolay import verdict as paper
from mtevo_jax.report.sections.differences import differences_section
from mtevo_jax.worlds.grid.report.modularity import MEASURES, functional_section, topology_section
from mtevo_jax.worlds.grid.report.scores import single_tasks_section
from tests.report.planted import add_history, answer_of, plant, read_data, said, store, verdicts

NAMES = ["joint", "climb-first", "avoid-first"]


def verdict(data):
    return answer_of(paper.verdict(data))


@pytest.fixture
def planted(tmp_path):
    def with_effects(effects, replicates=10, preset="curriculum", noise=0.005, generations=None):
        rng = np.random.default_rng(0)
        luck = rng.uniform(0.2, 0.7, replicates)  # larger than the effects, but shared
        scores = {n: luck + rng.normal(effect, noise, replicates) for n, effect in effects.items()}
        return plant(tmp_path, load_study(preset).adjusted(generations=generations), scores)

    return with_effects


@pytest.mark.parametrize(
    ("effects", "options", "outcome"),
    [
        ((0, 0.028, 0.153), {}, "That held here."),
        ((0, 0, 0.3), {}, "That held here."),
        ((0, 0, 0), {}, "That is contradicted here."),
        ((0.05, 0, 0), {}, "That is contradicted here."),
        ((0, 0.2, 0.2), {}, "That is contradicted here."),
        ((0, 0, 0.05), {}, "shows a lead, but falls short of the paper's +0.153"),
        ((0, 0, 0), {"noise": 0.4}, "That is inconclusive here."),
        ((0, 0.028, 0.153), {"noise": 0.4}, "That is inconclusive here."),
        ((0, 0, 0), {"generations": 0}, "inconclusive here: these runs had 0 generations"),
        ((0, 0, 0.3), {"generations": 100}, "inconclusive here: these runs had 100 generations"),
        ((0, 0, 0.3), {"replicates": 6}, "inconclusive here: these results cannot test it"),
        ((0, 0, 0.3), {"replicates": 1}, "inconclusive here: these results cannot test it"),
    ],
)
def test_the_verdict_on_the_papers_claim(planted, effects, options, outcome):
    assert outcome in verdict(planted(dict(zip(NAMES, effects, strict=True)), **options))


def test_the_claim_cannot_hold_without_both_rivals(planted):
    assert "That is inconclusive here." in verdict(planted({"joint": 0, "avoid-first": 0.3}))


def test_the_verdict_on_juxtaposition(planted):
    text = verdict(planted({"juxtaposed": -0.1, "joint": 0}, preset="juxtaposed"))
    assert "That held here. For joint minus juxtaposed in validation" in text


@pytest.mark.parametrize(("best", "solved"), [(0.5, "0 of 2 runs. The"), (1, "2 of them in under")])
def test_runs_are_not_said_to_do_as_in_the_paper(planted, best, solved):
    data = planted({"climb": 0}, 2, "single-tasks", generations=1)
    for replicate in (0, 1):
        add_history(data.folder, "climb", replicate, [[0, best]])
    (finding,) = single_tasks_section(data).findings
    assert solved in finding
    assert "as in the paper" not in finding


@pytest.mark.parametrize(
    ("unevolved", "outcome"),
    [
        ([3, 5] * 5, "evolved joint against unevolved joint is inconclusive"),
        ([1, 2] * 5, "evolved joint is higher than unevolved joint"),
    ],
)
def test_functional_modules_are_set_against_unevolved_networks(planted, unevolved, outcome):
    def network(modules):
        found = [{"integration": 1, "mutual_information": 2}] * modules
        return {
            "changing": [],
            "groups_tried": 9,
            "groups_significant": 9,
            "top": [],
            "modules": found,
        }

    data = planted({"joint": 0})
    store(data, "relevance", "joint", map(network, [4] * 10))
    store(data, "unevolved", "joint", map(network, unevolved))
    findings, _ = said(functional_section(data))
    assert "in 10 of 10 champions, and in 10 of 10 unevolved networks" in findings
    assert outcome in findings


def test_modular_wiring_allows_for_the_number_of_conditions(planted):
    def champions(shift):
        excesses = shift + np.array([-1, 1] * 5) / 100
        measures = ({"observed": x, "null_mean": 0, "p": 0.5} for x in excesses.tolist())
        return [{"measures": dict.fromkeys(MEASURES, one)} for one in measures]

    data = planted(dict.fromkeys(NAMES, 0))
    # The second's own p is 0.04.
    for name, shift in zip(NAMES, (0.05, 0.008, 0), strict=True):
        store(data, "topology", name, champions(shift))
    found = verdicts(topology_section(data))
    assert found["modularity", "joint minus its random rewirings"] == "higher"
    assert found["modularity", "climb-first minus its random rewirings"] == "inconclusive"


def test_findings_name_the_direction_and_gaps_name_the_reason(planted):
    effects = {"joint": 0.1, "avoid-first": 0}
    assert "avoid-first is behind joint" in differences_section(planted(effects)).findings[0]
    few = differences_section(planted(effects, 3))
    assert few.findings == []
    assert "needs at least 6 replicates here, and has only 3" in few.gaps[0]


def test_only_a_presets_own_settings_count_as_the_preset():
    study = load_study("curriculum").adjusted(generations=7, replicates=2, seed=9, only=["joint"])
    assert paper_of(study)
    assert not paper_of(study.model_copy(update={"name": "mine"}))
    changed = {"name": "curriculum", "conditions": [{"name": "joint", "stages": "both"}]}
    assert paper_of(load_study(changed))
    assert not paper_of(load_study(changed | {"ga": {"population": 50}}))


@pytest.mark.parametrize("marks", [{}, {",": " ;", ".": ","}, {",": "\t"}])
def test_a_table_saved_by_a_spreadsheet_reads_the_same(planted, tmp_path, marks):
    clean = planted({"joint": 0, "avoid-first": 0})
    header, *rows = (tmp_path / "runs.csv").read_text().splitlines()
    lines = ["My runs", header.upper(), "", *reversed(rows), "," * header.count(",")]
    (tmp_path / "runs.csv").write_text(
        "\r\n".join(lines).translate(str.maketrans(marks)), "utf-8-sig"
    )
    assert read_data(clean.folder).runs.equals(clean.runs)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("train,", "trained,", "its header has no column 'train'"),
        ("joint,1,", "joint,0,", "row 2: replicate is 0, which its condition has twice"),
        ("joint,1,", "jont,1,", "row 2: condition is 'jont'"),
        ("joint,1,0.", "joint,1,x", "row 2: train is 'x"),
        ("joint,1,0.", "joint,1,0,", "not a UTF-8 table"),
    ],
)
def test_a_damaged_table_is_refused_with_the_cause(planted, tmp_path, old, new, cause):
    folder = planted({"joint": 0}).folder
    folder.table_path.write_text(folder.table_path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_data(folder)
