"""A report's sentences say what its tests support, on made-up scores."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from mtevo_jax import load_results
from mtevo_jax.api.loading import load_study
from mtevo_jax.report.figures import picture
from mtevo_jax.report.page import write_page
from mtevo_jax.report.sections.differences import differences_section
from mtevo_jax.report.sections.front import front_section
from mtevo_jax.report.sections.scores import scores_section
from mtevo_jax.worlds.grid.report.scores import validation_section
from tests.report.planted import EXAMPLE, add_history, own_study, plant, report_of, said, tables
from tests.support.browser import text_of

pytestmark = pytest.mark.filterwarnings("error")

LUCK = np.random.default_rng(0).normal(6, 2, 30)
NOISE = np.random.default_rng(1).normal(0, 0.1, (15, 30))


def own_sections(path, scores, study=None):
    return report_of(plant(path, study or own_study(list(scores)), scores)).sections


def grid_sections(path, conditions, **settings):
    """The second condition scores higher in every replicate."""
    named = [
        {"name": n, "stages": ["both"], **own} for n, own in zip("ab", conditions, strict=True)
    ]
    study = load_study({"conditions": named, **settings})
    data = plant(path, study, {"a": LUCK[:8] / 20, "b": LUCK[:8] / 20 + 0.1})
    return scores_section(data), differences_section(data), validation_section(data)


def test_survivors_make_no_winner(tmp_path):
    survives = LUCK[:20] >= np.sort(LUCK[:20])[-6]
    scores = {"robust": LUCK[:20], "fragile": np.where(survives, LUCK[:20] - 1, np.nan)}
    assert np.nanmean(scores["fragile"]) > scores["robust"].mean()
    sections = own_sections(tmp_path, scores)
    findings, _ = said(*sections)
    assert "In fragile, 14 of 20 runs have no valid score" in findings
    assert "fragile (14 of 20 runs have no valid score) is behind robust" in findings
    assert tables(*sections)["paired-tests"][["Wins", "Losses"]].values.tolist() == [[0, 20]]
    assert "highest" not in findings
    fragile = tables(*sections)["fitness"].set_index("Condition").loc["fragile"]
    assert (fragile.n, fragile["No valid score"]) == (6, 14)


def test_better_survivors_do_not_outweigh_failures(tmp_path):
    fragile = np.where(np.arange(20) < 6, LUCK[:20] + 1, np.nan)
    sections = own_sections(tmp_path, {"robust": LUCK[:20], "fragile": fragile})
    (row,) = tables(*sections)["comparisons"].itertuples()
    assert row.Comparison.endswith("minus robust, as a share of wins")
    assert (row.Verdict, row.Difference) == ("inconclusive", 6 / 20)


@pytest.mark.parametrize("invalid", [np.nan, -np.inf, np.inf])
def test_failed_conditions_are_named_and_drawn(tmp_path, invalid):
    scores = {"robust": LUCK[:8], "fragile": [*LUCK[:2], *[np.nan] * 6], "dead": [np.nan] * 8}
    data = plant(tmp_path, own_study(list(scores)), scores)
    for run in data.runs.fillna({"best": invalid}).itertuples():
        add_history(data.folder, run.condition, run.replicate, [[run.best] * 3])
    write_page(report_of(data), tmp_path / "report.html")
    assert "dead (8 of 8 runs have no valid score) is behind robust" in text_of(tmp_path)
    assert pd.read_csv(tmp_path / "tables/fitness.csv").Condition.tolist() == list(scores)
    for figure in ("fitness", "learning"):
        drawn = (tmp_path / f"figures/{figure}.svg").read_text()
        assert "2 of 8 valid" in drawn
        assert "0 of 8 valid" in drawn


def test_a_study_with_no_valid_score_says_so(tmp_path):
    findings, gaps = said(*own_sections(tmp_path, {"a": [np.nan] * 8, "b": [np.nan] * 8}))
    assert findings.count("8 of 8 runs have no valid score") == 2
    assert "no run does better than its partner" in gaps


def test_the_ranking_of_many_conditions_puts_failures_last(tmp_path):
    scores = {f"c{n}": n + NOISE[n, :3] for n in range(14)} | {"lucky": [99, np.nan, np.nan]}
    data = plant(tmp_path, own_study(list(scores)), scores)
    assert {"c13", "lucky"} <= set(data.featured.by_condition)
    findings, _ = said(*report_of(data).sections)
    assert re.search("ranges from .* for c0 to .* for c13", findings)


def test_a_grid_run_that_lacks_one_validation_score_has_no_valid_mean(tmp_path):
    data = plant(tmp_path, load_study("curriculum"), {"joint": LUCK[:8] / 20})
    data.runs.loc[:2, "validation_2"] = np.nan
    findings, _ = said(scores_section(data))
    assert "In joint, 3 of 8 runs have no valid score for validation quality" in findings
    assert "for training quality" not in findings


def test_a_failed_run_is_not_listed_under_a_part_that_its_task_lacks(tmp_path):
    data = plant(tmp_path, load_study("curriculum"), {"joint": [0.1, 0.2, np.nan]})
    data.runs[[column for column in data.runs if column.endswith("climb")]] = np.nan
    found = tables(validation_section(data))
    assert "validation-climb" not in found
    assert found["validation-avoid"]["No valid score"].tolist() == [1] * 3


def test_a_set_that_flat_ground_cannot_have_is_no_failure(tmp_path):
    (tmp_path / "flat.csv").write_text("1,1,1\n" * 3)
    arena = {"heights": str(tmp_path / "flat.csv")}
    study = load_study({"arena": arena, "conditions": [{"name": "a", "stages": ["avoid"]}]})
    data = plant(tmp_path, study, {"a": LUCK[:8] / 20})
    data.runs["validation_1"] = np.nan
    assert "no valid score" not in said(scores_section(data))[0]


@pytest.mark.parametrize(
    ("conditions", "compared", "reason"),
    [
        ([{"stages": ["climb"]}, {"stages": ["avoid"]}], ["validation"], "on different tasks"),
        ([{}, {"stages": ["climb", "both"]}], ["training", "validation"], None),
        ([{}, {"arena": {"danger_share": 0.6}}], [], "differ in arena.danger_share"),
        ([{}, {"arena": {"scenario": "fixed"}}], [], "differ in arena.scenario"),
        ([{}, {"arena": {"scenario": "fresh"}}], ["training", "validation"], None),
        ([{}, {"arena": {"climb_starts": 3}}], ["training", "validation"], None),
        ([{}, {"task_weights": {"climb": 3}}], [], "differ in task_weights"),
        ([{}, {"task_weights": {"climb": 3, "avoid": 3}}], ["training", "validation"], None),
        (
            [{"stages": ["climb"]}, {"stages": ["climb"], "arena": {"danger_share": 0}}],
            ["training"],
            "differ in arena.danger_share",
        ),
    ],
)
def test_only_scores_of_one_task_in_one_arena_are_compared(tmp_path, conditions, compared, reason):
    sections = grid_sections(tmp_path, conditions)
    findings, gaps = said(*sections)
    assert re.findall(r"On (\w+) quality, b is ahead of a", findings) == compared
    assert reason in gaps if reason else not gaps
    for name in ("paired-tests", "pooled-tests"):
        assert list(tables(*sections).get(name, {"Measure": []})["Measure"]) == compared


def test_conditions_that_share_a_test_are_still_compared(tmp_path):
    study = own_study(
        {
            "easy-only": {"stages": ["easy"]},
            "direct": {},
            "easy-then-hard": {"stages": ["easy", "hard"]},
            "gentle": {"tasks": {"hard": {"ripple": 1.0}}},
            "other-code": {"tasks": {"hard": f"{EXAMPLE}:HillClimbers"}},
        }
    )
    scores = {condition.name: LUCK[:8] + n for n, condition in enumerate(study.conditions)}
    sections = own_sections(tmp_path, scores, study)
    assert tables(*sections)["paired-tests"].Difference.tolist() == ["easy-then-hard minus direct"]
    assert "they are scored on different tasks" in said(*sections)[1]


@pytest.mark.parametrize(
    ("other", "compared"),
    [
        ({"neat": {"population": 9}}, ["best", "retest"]),
        ({"stages": ["pick-up"]}, []),
        ({"arena": {"steps": 2000}}, []),
        ({"evaluation": {"mode": "fresh", "trials": 5}}, ["retest"]),
    ],
)
def test_foragers_are_compared_only_on_the_same_test(tmp_path, other, compared):
    study = load_study({"world": "foraging", "conditions": [{"name": "a"}, {"name": "b", **other}]})
    findings, _ = said(differences_section(plant(tmp_path, study, {"a": LUCK, "b": LUCK + 1})))
    assert re.findall(r"On (\w+) performance, b is ahead of a", findings) == compared


def test_a_study_in_which_no_run_scores_ranks_nothing(tmp_path):
    study = load_study({"world": "foraging", "sweep": {"mutation_rate": [0.1, 0.4]}})
    data = plant(tmp_path, study, {condition.name: [0] * 8 for condition in study.conditions})
    assert scores_section(data).findings == [
        f"No run scored anything but 0 on {measure} performance." for measure in ("best", "retest")
    ]


def test_wins_that_the_mean_contradicts_make_no_lead(tmp_path):
    gains = np.where(np.arange(30) < 2, -40, 1.5 + NOISE[0])
    findings, _ = said(*own_sections(tmp_path, {"safe": LUCK, "risky": LUCK + gains}))
    assert "risky against safe is inconclusive" in findings
    assert "the wins and the mean disagree: risky beats safe in 28 of 30" in findings
    assert "ahead" not in findings


def test_comparisons_with_the_first_condition_say_nothing_of_other_pairs(tmp_path):
    scores = {f"c{n}": 2 * n + NOISE[n, :10] for n in range(7)} | {"c0": 500 * NOISE[0, :10]}
    findings, gaps = said(*own_sections(tmp_path, scores))
    assert "no difference is shown; 6 comparisons are inconclusive" in findings
    assert "How conditions other than c0 compare" in gaps


def test_tied_replicates_do_not_count_towards_a_test(tmp_path):
    findings, gaps = said(*own_sections(tmp_path, {"a": [0, 0] + [1] * 8, "b": [1] * 10}))
    assert "they tie in 8 of 10 replicates, and a paired test needs 6 that differ" in gaps
    assert "On training" not in findings


def test_too_few_replicates_for_the_paired_tests_say_how_many_would_do(tmp_path):
    _, gaps = said(*own_sections(tmp_path, {f"c{n}": n + NOISE[n, :8] for n in range(6)}))
    assert "a paired test needs at least 10 replicates here, and has only 8" in gaps


@pytest.mark.parametrize(("task", "is_held_out"), [("hard", False), ("easy", True)])
def test_validation_on_the_training_task_is_no_second_finding(tmp_path, task, is_held_out):
    study = own_study(["a", "b"], validation=task)
    findings, gaps = said(*own_sections(tmp_path, {"a": LUCK, "b": LUCK + 1}, study))
    assert ("On validation fitness, b is ahead" in findings) == is_held_out
    assert ("it only repeats the training fitness" in gaps) != is_held_out


def test_the_example_has_a_held_out_task_and_replicates_enough(tmp_path):
    study = load_study(EXAMPLE.with_name("own-problem.toml"))
    scores = {c.name: n + NOISE[n, : study.replicates] for n, c in enumerate(study.conditions)}
    findings, gaps = said(differences_section(plant(tmp_path, study, scores)))
    assert re.search("On validation fitness, .*; 14 other comparisons are significant", findings)
    assert not gaps


@pytest.mark.parametrize("power", [-30, 30])
def test_a_page_says_the_same_at_any_scale(tmp_path, power):
    sweep = {"evolver.step": [0.1, 0.2, 0.3], "evolver.length": [2, 3]}
    study = own_study(["a"], sweep=sweep)

    def findings(power):
        scores = {
            c.name: (LUCK[:10] + n + NOISE[n, :10]) * 10.0**power
            for n, c in enumerate(study.conditions)
        }
        data = plant(tmp_path, study, scores)
        for run in data.runs.itertuples():
            add_history(data.folder, run.condition, run.replicate, [[run.best] * 3])
        return report_of(data)

    usual, scaled = findings(0), findings(power)
    scores = r"(?<![=\d.])(?<!p = )[-+]?\d+\.\d+(?:e[-+]\d+)?(?![\d%])"
    (words, numbers), (scaled_words, scaled_numbers) = (
        (re.sub(scores, "", text), np.array(re.findall(scores, text), float))
        for text in (said(*report.sections)[0] for report in (usual, scaled))
    )
    assert re.search("the effect of raising step is positive", words)
    assert scaled_words == words
    assert scaled_numbers / 10.0**power == pytest.approx(numbers, rel=0.05, abs=0.06)
    write_page(scaled, tmp_path / "report.html")
    assert not re.search(r"\d{12}|\b0\.0000\b", text_of(tmp_path))
    assert re.search(
        rf"\d\.\d\de[-+]{abs(power)}<", (tmp_path / "figures/heat-map-training.svg").read_text()
    )


def test_a_penalty_of_the_largest_float_is_reported(tmp_path):
    study = own_study(["a"], sweep={"evolver.step": [0.1, 0.2, 0.3], "evolver.length": [2, 3]})
    scores = {
        condition.name: np.where(np.arange(10) < n, np.finfo(float).min, LUCK[:10])
        for n, condition in enumerate(study.conditions)
    }
    data = plant(tmp_path, study, scores)
    for run in data.runs.itertuples():
        add_history(data.folder, run.condition, run.replicate, [[run.best] * 3])
    write_page(report_of(data), tmp_path / "report.html")
    assert "-8.99e+307 for a length=3 step=0.3" in (tmp_path / "report.html").read_text()


def fronts_of(path, members, champions, other=None):
    """`members` has the points of each replicate's front, or None if its champion is invalid."""
    study = own_study({"front": {"front": {"x": 0, "y": 0}}, "weighted": other or {}})
    scores = {"front": [np.nan if one is None else 1 for one in members], "weighted": champions}
    data = plant(path, study, scores)
    data.runs[["train_x", "train_y"]] = 1.0
    files = [f"front-{n}.json" for n in range(len(members))]
    data.runs["front"] = [*files, *[None] * len(champions)]
    for file, points in zip(files, members, strict=True):
        stored = [
            {"scores": {"x": x, "y": y}, "genome": 0}
            for x, y in ([(9, 9)] if points is None else points)
        ]
        (path / file).write_text(json.dumps({"reference": {"x": 0, "y": 0}, "members": stored}))
    return front_section(data)


def test_invalid_members_and_champions_have_no_hypervolume(tmp_path):
    section = fronts_of(tmp_path, [[(2, 2)], [], None, [(1, 4)]], [1, 1, 1, np.nan])
    assert tables(section)["hypervolume"].Hypervolume.tolist() == [2, 0.75]
    assert "counts as 0 the 2 runs with no valid member" in section.findings[0]
    assert b"<svg" in picture(section.blocks[1].figure(), "svg")


def test_fronts_are_set_only_against_champions_of_their_own_task(tmp_path):
    members = [[(2, 2 + n)] for n in range(8)]
    assert "front is ahead of the other champions" in said(fronts_of(tmp_path, members, [1] * 8))[0]
    apart = fronts_of(tmp_path, members, [1] * 8, {"stages": ["easy"]})
    assert "champions" not in said(apart)[0]
    assert "their tasks, arenas or reference points differ" in apart.gaps[0]


def test_a_validation_task_that_varies_does_not_replace_the_validation_scores(tmp_path):
    study = own_study({"a": {"validation": "easy"}, "b": {"validation": "hard"}})
    plant(tmp_path, study, {"a": [1], "b": [2]})
    runs = load_results(tmp_path).runs
    assert (list(runs.validation), list(runs["settings.validation"])) == ([1, 2], ["easy", "hard"])
