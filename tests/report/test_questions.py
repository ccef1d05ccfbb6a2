"""A study's own questions: its control, contrasts, primary measure, margin and test arena."""

import re

import numpy as np
import pytest
from statsmodels.stats.power import TTestPower

from mtevo_jax.api.loading import load_study
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.report.effects import are_crossed, factors_of
from mtevo_jax.report.sections.differences import differences_section
from mtevo_jax.report.sections.scores import scores_section
from mtevo_jax.report.sections.sweep import sweep_section
from mtevo_jax.report.verdicts import Claim, replicates_to_settle
from mtevo_jax.study.study import measures_of
from mtevo_jax.worlds.grid.report.modularity import MEASURES, topology_section
from tests.report.planted import own_study, plant, report_of, said, store, tables, verdicts
from tests.support.samples import ROOT
from tests.support.studies import needs_evosax

pytestmark = pytest.mark.filterwarnings("error")

LUCK = np.random.default_rng(0).normal(6, 2, 12)
NOISE = np.random.default_rng(1).normal(0, 0.1, (8, 12))
LIGHT = f"{ROOT / 'examples/light.py'}:LightSeeker"


def compared(path, shifts, **report):
    study = own_study(list(shifts), report=report, validation="easy")
    scores = {name: LUCK + shifts[name] + NOISE[n] for n, name in enumerate(shifts)}
    return differences_section(plant(path, study, scores))


@pytest.mark.parametrize(
    ("report", "message"),
    [
        (
            {"control": "jiont"},
            "report.control: there is no condition 'jiont'. Did you mean 'joint'",
        ),
        ({"contrasts": [["joint", "othr"]]}, "Did you mean 'other'"),
        ({"contrasts": ["joint", "other"]}, "a list of pairs"),
        ({"contrasts": [["joint", "joint"]]}, "against itself"),
        ({"contrasts": [["joint", "other"], ["other", "joint"]]}, "twice"),
        ({"primary": "train"}, "Did you mean 'training'"),
        ({"primary": "test"}, "Set test_arena"),
        ({"primary": "coverage"}, "the study has no measure 'coverage'"),
        ({"margin": 0}, "greater than 0"),
        ({"show": ["joint", "others"]}, "Did you mean 'other'"),
        ({"width": 3, "font_size": 12}, "raise the width to 3.9"),
    ],
)
def test_a_wrong_question_is_refused_when_the_study_is_read(report, message):
    conditions = [{"name": "joint"}, {"name": "other"}]
    with pytest.raises(InputError, match=message):
        load_study({"stages": "both", "conditions": conditions, "report": report})


@pytest.mark.parametrize(
    ("report", "pairs"),
    [
        ({"control": "b"}, ["a minus b", "c minus b"]),
        ({"contrasts": [["a", "c"]]}, ["a minus c"]),
        (
            {"control": "b", "contrasts": [["b", "a"], ["a", "c"]]},
            ["b minus a", "a minus c", "c minus b"],
        ),
    ],
)
def test_only_the_named_pairs_are_tested_and_corrected_for(tmp_path, report, pairs):
    table = tables(compared(tmp_path, {"a": 0, "b": 1, "c": 2}, **report))["paired-tests"]
    training = table[table.Measure == "training"]
    assert training.Difference.tolist() == pairs
    assert training["p, Holm"][0].value == pytest.approx(len(pairs) * 2 / 2**12)


def test_a_control_is_tested_however_many_foragers_there_are(tmp_path):
    conditions = [{"name": f"c{n}"} for n in range(8)]
    study = load_study({"world": "foraging", "conditions": conditions, "report": {"control": "c3"}})
    data = plant(tmp_path, study, {f"c{n}": LUCK + NOISE[n] for n in range(8)})
    assert len(tables(differences_section(data))["paired-tests"]) == 2 * 7


def test_a_control_that_was_not_run_is_not_replaced(tmp_path):
    study = own_study(["a", "b", "c"], report={"control": "b"})
    findings, gaps = said(*report_of(plant(tmp_path, study, {"a": LUCK, "c": LUCK + 1})).sections)
    assert "ahead" not in findings
    assert "The planned comparisons with b: the folder has no such runs." in gaps


def test_the_primary_measure_leads(tmp_path):
    findings = compared(tmp_path, {"a": 0, "b": 1}, primary="Validation").findings
    assert [finding.split(",")[0] for finding in findings] == [
        "On validation fitness (primary)",
        "On training fitness (secondary)",
    ]


def test_a_margin_gives_one_of_three_verdicts(tmp_path):
    section = compared(
        tmp_path, {"a": 0, "same": 0, "far": 2, "edge": 0.5}, control="a", margin=0.5
    )
    rows = tables(section)["paired-tests"].head(3)
    assert rows["Against the margin"].tolist() == [
        "equivalent",
        "beyond the margin",
        "inconclusive",
    ]
    found = [row["Verdict"] for row in section.verdicts[:3]]
    assert found == ["equivalent", "ahead, beyond the margin", "ahead"]
    assert rows["Replicates to settle that"].notna().tolist() == [False, False, True]


@pytest.mark.parametrize(("size", "level"), [(0.2, 0.05), (0.5, 0.05), (0.5, 0.01), (1, 0.05)])
def test_the_replicates_needed_are_those_of_a_power_analysis(size, level):
    expected = TTestPower().solve_power(size, alpha=level, power=0.8)
    found = replicates_to_settle(Claim.above(), -3 * size, 3, level)
    assert found == pytest.approx(expected, rel=0.05, abs=1)


def test_an_inconclusive_result_says_what_would_settle_it(tmp_path):
    gains = 0.3 + np.tile([-1, 1], 6) * (11 / 12) ** 0.5  # of mean 0.3 and SD 1
    scores = {"a": LUCK, "b": LUCK + gains, "c": LUCK + gains - 0.3}
    for rival, amount in [("b", 90), ("c", "> 10000")]:
        study = own_study(list(scores), report={"contrasts": [[rival, "a"]]})
        table = tables(differences_section(plant(tmp_path, study, scores)))["paired-tests"]
        assert table["Replicates to settle"].tolist() == [amount]


@pytest.mark.parametrize(
    ("settings", "other", "test_arena"),
    [
        ({"stages": "both"}, {"arena": {"danger_share": 0.6}}, {"danger_share": 0.2}),
        ({"world": "foraging"}, {"arena": {"pucks": 9}}, {"pucks": 3}),
        ({"world": LIGHT}, {"world": {"steps": 9}}, {"steps": 30}),
    ],
)
def test_conditions_with_different_arenas_meet_in_the_test_arena(
    tmp_path, settings, other, test_arena
):
    def report(**more):
        study = load_study(
            settings | {"conditions": [{"name": "a"}, {"name": "b", **other}]} | more
        )
        data = plant(tmp_path, study, {"a": LUCK, "b": LUCK + 1})
        assert measures_of(study.conditions) == [measure.name for measure in data.reported]
        return said(scores_section(data), differences_section(data))

    findings, gaps = report()
    assert "ahead" not in findings
    assert "Set test_arena" in gaps
    findings, gaps = report(test_arena=test_arena)
    assert re.findall(r"On (\w+) \w+, b is ahead of a", findings) == ["test"]
    assert ", taken in the test_arena for all" in gaps


def test_scores_net_of_different_penalties_are_never_compared(tmp_path):
    study = load_study({"world": "foraging", "sweep": {"links.penalty": [0, 0.1, 0.2]}})
    scores = {c.name: LUCK - n + NOISE[n] for n, c in enumerate(study.conditions)}
    data = plant(tmp_path, study, scores)
    sections = scores_section(data), sweep_section(data), differences_section(data)
    findings, gaps = said(*sections)
    assert set(re.findall(r"On (\w+) performance", findings)) == {data.ranked_on.name} == {"retest"}
    assert "net of different values of links.penalty" in gaps
    assert tables(*sections)["performance"].query("Measure == 'best'").Rank.isna().all()


def test_modularity_is_compared_beside_links_with_both_effects_and_their_interaction(tmp_path):
    study = load_study("modularity")
    excess = {"fixed": 0, "varying": 0.1, "fixed-cost": 0.3, "varying-cost": 0.8}
    data = plant(tmp_path, study, {name: LUCK / 10 + NOISE[n] for n, name in enumerate(excess)})
    for n, (name, shift) in enumerate(excess.items()):
        values = (shift + LUCK - LUCK.mean() + NOISE[n] / 100).tolist()
        measures = ({"observed": x + 1, "null_mean": 1, "p": 0.5} for x in values)
        champions = [
            {"links": 50 if "cost" in name else 200} | {"measures": dict.fromkeys(MEASURES, one)}
            for one in measures
        ]
        store(data, "topology", name, champions)
    section = topology_section(data)
    effects = tables(section)["modularity-effects"].set_index("Measure").Mean
    # The effects of the stages and of the penalty, and then their interaction.
    assert effects["excess modularity"].tolist() == pytest.approx([0.3, 0.5, 0.4], abs=0.002)
    assert effects["the number of links"].tolist() == [0, -150, 0]
    assert len(effects["validation quality"]) == 3
    findings, _ = said(section)
    assert verdicts(section)["excess modularity", "varying minus fixed"] == "higher"
    assert "the interaction of stages and links.penalty is positive" in findings
    assert "may come from that alone" in findings


@pytest.mark.parametrize(
    "preset", ["social-grid", pytest.param("evolvers", marks=needs_evosax), "curriculum"]
)
def test_conditions_that_cross_no_two_settings_get_no_effects(preset):
    assert not are_crossed(factors_of(load_study(preset).conditions))


def test_a_failed_run_ranks_last_in_a_crossed_design(tmp_path):
    study = own_study(["a"], sweep={"evolver.step": [0.1, 0.2], "evolver.length": [2, 3]})
    scores = {c.name: LUCK * (np.nan if "0.2" in c.name else 1) for c in study.conditions}
    findings, _ = said(sweep_section(plant(tmp_path, study, scores)))
    assert "ranks, the main effect of changing evolver.step from 0.1 to 0.2 is negative" in findings


def test_the_methods_state_the_design_and_only_the_tests_that_were_made(tmp_path):
    def methods(names, **report):
        study = load_study("modularity")
        study = study.replaced("", report=report)
        data = plant(tmp_path, study, {name: LUCK + NOISE[n] for n, name in enumerate(names)})
        return next(s for s in report_of(data).sections if s.title == "Methods").blocks[0]

    text = methods(["fixed", "varying-cost"], control="fixed", margin=0.05, primary="validation")
    for fact in [
        "12 replicates of each of 2 conditions in the grid world, with the seed 0",
        "the tasks climb and avoid, switching every 20, for 10,000 generations",
        "links.penalty was 0.0 in fixed; 0.0005 in varying-cost",
        "We evolved threshold networks with a genetic algorithm.",
        "1,100,100 to 1,150,000 evaluations",
        "validation quality as the primary measure",
        "minus the control, fixed",
        "within ±0.05",
        "SciPy",
    ]:
        assert fact in text
    assert "Friedman" not in text
    assert "permutation" not in methods(["fixed"])
