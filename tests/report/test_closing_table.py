"""The table that the command prints at the end of a run."""

import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.cli.run import summary_table
from mtevo_jax.results.folder import ResultsFolder
from tests.report.planted import own_study

PROBLEM = """
import jax.numpy as jnp
import mtevo_jax as mt

@mt.pytree
class Constant:
    score: float
    deterministic = True

    def init(self, key):
        return None

    def evaluate(self, key, genomes, state):
        return mt.Scores(self.score + 0 * genomes[:, 0]), state

def task(score):
    return Constant(float(score))

def evolver():
    return mt.vector_ga(2, population=6)
"""
STUDY = """
world = "own"
replicates = 2
generations = 2
evolver = "mine.py:evolver"
tasks.task = { code = "mine.py:task", score = "1" }
conditions = [
  { name = "sound", stages = ["task"] },
  { name = "broken", stages = ["task"], tasks.task.score = "nan" },
]
"""


def table_of(path, train, best=None):
    rows = [
        {
            "condition": "a",
            "replicate": n,
            "best": best or score,
            "train": score,
            "validation": None,
        }
        for n, score in enumerate(train)
    ]
    return summary_table(rows, own_study(["a"]), ResultsFolder(path))


def test_a_score_that_is_always_invalid_is_said_to_be(tmp_path, mtevo):
    (tmp_path / "mine.py").write_text(PROBLEM)
    (tmp_path / "study.toml").write_text(STUDY)
    done = mtevo("run", "study.toml", "--workers", 1, "--no-report")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert "broken 2 invalid invalid" in lines
    assert [line for line in lines if "no valid score" in line] == [
        "broken: 2 of 2 runs have no valid score. In 2, every evaluation was invalid "
        "(NaN or infinite)."
    ]


def test_a_mean_of_survivors_says_how_many_there_are(tmp_path):
    text = table_of(tmp_path, [1.0, 3.0, None, None, None], best=5.0)
    assert "2.00 (1.41) of 2" in text
    assert "a: 3 of 5 runs have no valid score" in text
    assert "every evaluation" not in text


@pytest.mark.parametrize(
    ("scores", "cell"),
    [
        ([1e-30, 3e-30], "2.00e-30 (1.41e-30)"),
        ([1e30, 3e30], "2.00e+30 (1.41e+30)"),
        ([-1.7e308, -1.5e308], "-1.60e+308 (1.41e+307)"),
        ([1000.001, 1000.003], "1000.002 (0.001)"),
    ],
)
def test_scores_keep_their_digits_at_any_scale(tmp_path, scores, cell):
    text = table_of(tmp_path, scores)
    assert cell in text
    assert "valid score" not in text


@pytest.mark.parametrize(
    ("world", "primary", "ahead", "behind"),
    [
        ({"world": "foraging", "test_arena": {"pucks": 3}}, "test", ["test"], ["retest"]),
        ({"world": "foraging", "test_arena": {"pucks": 3}}, "retest", ["retest"], ["test"]),
        ({"stages": ["both"]}, "validation", ["validation_2", "validation_3"], ["validation_1"]),
    ],
)
def test_conditions_are_ranked_by_all_the_columns_of_the_primary_measure(
    tmp_path, world, primary, ahead, behind
):
    conditions = [{"name": "loser"}, {"name": "winner"}]
    study = load_study(world | {"conditions": conditions, "report": {"primary": primary}})
    zeros = {"replicate": 0} | dict.fromkeys(study.conditions[0].measures.headline, 0.0)
    rows = [
        zeros | {"condition": "loser"} | dict.fromkeys(behind, 1.0),
        zeros | {"condition": "winner"} | dict.fromkeys(ahead, 1.0),
    ]
    title, _, first, second = summary_table(rows, study, ResultsFolder(tmp_path)).splitlines()
    assert title.endswith(f"from the highest {primary}")
    assert (first.split()[0], second.split()[0]) == ("winner", "loser")
