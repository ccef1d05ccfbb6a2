"""Shares of runs solved and times to solve, with the runs that never did."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mtevo_jax.api.loading import load_study
from mtevo_jax.report.sections.solving import capped_times, median_time
from mtevo_jax.report.statistics import share_difference
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.study.study import ReportSettings
from tests.report.planted import plant, read_data, report_of, said, tables, verdicts


@pytest.mark.parametrize("runs", [3, 8])
def test_a_difference_of_shares_keeps_its_level_whatever_the_true_shares(runs):
    counts = np.arange(runs + 1)
    outcomes = [pd.Series(np.arange(runs) < count) for count in counts]
    tests = [[share_difference(a, b).estimate() for b in outcomes] for a in outcomes]
    low, high, p = (
        np.array([[getattr(t, k) for t in row] for row in tests]) for k in ("low", "high", "p")
    )
    assert ((p < 0.05) == ((low > 0) | (high < 0))).all()
    for first, second in product(np.linspace(0, 1, 11), repeat=2):
        chances = np.outer(*(stats.binom.pmf(counts, runs, share) for share in (first, second)))
        misses = (low > first - second + 1e-9) | (high < first - second - 1e-9)
        assert chances[misses].sum() <= (0.075 if runs == 3 and first != second else 0.05)
    assert (p[0, -1] < 0.05) == (runs == 8)


def test_an_unsolved_run_counts_for_as_long_as_it_ran():
    runs = pd.DataFrame({"solved": [1, 0, 1, 0, 1], "evaluations": [10, 20, 30, 90, 40]})
    runs = runs.assign(condition="a", replicate=range(5))
    assert median_time(runs) == 40  # 1 - 4/5 * 2/3 is below a half
    assert capped_times(runs).a.tolist() == [10, 20, 20, 20, 20]
    assert median_time(runs.assign(solved=[1, 0, 0, 0, 0])) is None


def planted(path, times, questions=None, **changes):
    """`times` has each condition's evaluations to solve, or None for a run that never did."""
    study = load_study("deceptive-maze").adjusted(**changes)
    study = study.model_copy(update={"report": ReportSettings(**questions or {})})
    plant(path, study, {name: [290] * len(runs) for name, runs in times.items()})
    every = [time for runs in times.values() for time in runs]
    table = pd.read_csv(path / "runs.csv").assign(
        solved=[int(time is not None) for time in every],
        evaluations=[time or 250_000 for time in every],
        stage_0_generations=1,
    )
    table.to_csv(path / "runs.csv", index=False)
    return report_of(read_data(ResultsFolder(path)))


def test_a_few_quick_successes_do_not_make_a_condition_quick(tmp_path):
    times = {"hard-fitness": [500] * 2 + [None] * 18, "hard-novelty": range(9000, 29_000, 1000)}
    report = planted(tmp_path, times)
    findings, rows = said(*report.sections)[0], tables(*report.sections)["solved"]
    assert "The task was solved in 2 of 20 runs of hard-fitness" in findings
    assert "On the share of runs solved, hard-novelty is ahead of hard-fitness" in findings
    assert "hard-novelty is faster than hard-fitness" in findings
    assert "never solved it counts as 250,000 evaluations" in findings
    assert rows["Mean evaluations"].tolist() == [225_050, 18_500]
    assert rows["Median evaluations"].tolist() == ["> 250000", 18_000]
    answer = report.sections[0].blocks[0]
    assert "than fitness: that held here, and the size of the published lead held here" in answer
    assert "second-hand" in report.sections[1].blocks[0].caption


def test_the_papers_claim_can_be_contradicted_and_shorter_runs_cannot_test_it(tmp_path):
    times = dict.fromkeys(["hard-fitness", "hard-novelty"], [900] * 10 + [None] * 10)
    assert (
        "the published lead is contradicted here" in planted(tmp_path, times).sections[0].blocks[0]
    )
    shorter = planted(tmp_path, times, generations=5)
    assert "is inconclusive here: these runs had 5" in shorter.sections[0].blocks[0]


@pytest.mark.parametrize(("solved", "outcome"), [(40, "equivalent"), (0, "beyond the margin")])
def test_the_share_solved_can_be_the_primary_measure_with_a_margin(tmp_path, solved, outcome):
    times = {"hard-fitness": [900] * solved + [None] * (40 - solved), "hard-novelty": [900] * 40}
    report = planted(tmp_path, times, {"primary": "solved", "margin": 0.2})
    findings, gaps = said(*report.sections)
    assert report.sections[0].blocks[1].name == "solved"
    assert [key[0] for key, word in verdicts(*report.sections).items() if outcome in word] == [
        "the share of runs solved (primary)"
    ]
    assert tables(*report.sections)["solved-tests"]["Against the margin"].tolist() == [outcome]
    assert "training fitness (secondary)" in findings
    assert "the primary measure" not in gaps


def test_with_nothing_solved_no_finding_speaks_of_times(tmp_path):
    report = planted(tmp_path, dict.fromkeys(["hard-fitness", "hard-novelty"], [None] * 10))
    assert "In those comparisons" not in said(*report.sections)[0]
