"""A report opens with its answer, and its figures and methods say what they are of."""

import re

import matplotlib.colors
import numpy as np
import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.cli.run import summary_table
from mtevo_jax.report.document import Plot
from mtevo_jax.report.figures import COLOURS
from mtevo_jax.study.study import MAX_SHOWN
from tests.report.planted import add_history, own_study, plant, report_of, tables
from tests.support.samples import ROOT
from tests.support.studies import needs_evosax, needs_mujoco

pytestmark = pytest.mark.filterwarnings("error")

LUCK = np.random.default_rng(0).normal(6, 2, 10)
NOISE = np.random.default_rng(1).normal(0, 0.1, (20, 10))
LIGHT = f"{ROOT / 'examples/light.py'}:LightSeeker"


def planted(path, study, means, generations=2):
    """`means` gives each condition's mean from its settings, or is a list of them."""
    means = map(means, study.conditions) if callable(means) else means
    scores = {
        c.name: LUCK + NOISE[n] + m
        for n, (c, m) in enumerate(zip(study.conditions, means, strict=True))
    }
    data = plant(path, study, scores)
    for name in data.featured.conditions:
        add_history(data.folder, name, 0, [np.linspace(0, 1, generations + 1)])
    return report_of(data)


def methods_of(report):
    return next(section for section in report.sections if section.title == "Methods").blocks[0]


def test_the_opening_is_plain_sentences_a_figure_and_every_comparison(tmp_path):
    report = planted(tmp_path, own_study(["a", "b", "c"], validation="easy"), [0, 2, 0])
    text, figure, table = report.sections[0].blocks
    assert re.fullmatch(
        r"Mean validation fitness is \S+ for b, \S+ for [ac] and \S+ for [ac]\. On validation "
        r"fitness, .*b is ahead of a by [12]\.\d\d.*; 1 other comparison is inconclusive\.",
        text,
    )
    assert (figure.name, table.name) == ("fitness", "comparisons")
    found = tables(*report.sections)
    assert found["comparisons"].Verdict.tolist() == ["ahead", "inconclusive", "behind"] * 2
    assert found["comparisons"]["95% to"].tolist() == found["paired-tests"]["Holm to"].tolist()
    plots = [b.name for s in report.sections for b in s.blocks if isinstance(b, Plot)]
    assert plots.count("fitness") == 1


def test_the_answer_has_five_sentences_at_most_and_says_first_what_is_unfinished(tmp_path):
    scores = {"joint": LUCK / 20, "climb-first": LUCK / 20 + NOISE[0], "avoid-first": LUCK[:9] / 9}
    text = report_of(plant(tmp_path, load_study("curriculum"), scores)).sections[0].blocks[0]
    assert text.startswith("The study is unfinished: 29 of its 30 runs are finished. Nicolay")
    assert len(re.findall(r"\.( |$)", text)) == 5


def test_a_numbered_point_is_named_by_its_settings_and_the_closing_table_is_sorted(tmp_path):
    sweep = {"design": "latin-hypercube", "points": 8, "evolver.step": [0.1, 0.9]}
    study = own_study(["a"], sweep=sweep)
    steps = {c.name: c.evolver.evolver.settings["step"] for c in study.conditions}
    best = max(steps, key=steps.get)
    report = planted(tmp_path, study, [10 * step for step in steps.values()])
    assert f"for {best} (step = {steps[best]})" in report.sections[0].blocks[0]
    rows = [{"condition": n, "replicate": 0, "best": s, "train": s} for n, s in steps.items()]
    lines = summary_table(rows, study, plant(tmp_path, study, {best: [0]}).folder).splitlines()
    shown = [float(line.rpartition("step = ")[2]) for line in lines[2:]]
    assert shown == sorted(steps.values(), reverse=True)


def test_a_sweep_of_two_settings_has_a_line_for_each_level_so_a_crossing_shows(tmp_path):
    def mean(condition):
        settings = condition.evolver.evolver.settings
        return 10 * settings["step"] * (1 if settings["length"] == 2 else -1)

    sweep = {"evolver.step": [-0.2, 0.1, 0.3], "evolver.length": [2, 3]}
    report = planted(tmp_path, own_study(["a"], sweep=sweep), mean)
    figure = report.sections[0].blocks[1].figure()
    assert [text.get_text() for text in figure.legends[0].texts] == ["length = 2", "length = 3"]
    first, second = (line.get_ydata() for line in figure.axes[0].lines)
    assert first - second == pytest.approx([-4, 2, 6], abs=0.2)


@pytest.mark.parametrize(
    ("generations", "choice", "scale"),
    [
        (300, "auto", "linear"),
        (3000, "auto", "symlog"),
        (3000, "linear", "linear"),
        (30, "log", "symlog"),
    ],
)
def test_generations_are_linear_unless_the_run_is_long(tmp_path, generations, choice, scale):
    study = own_study(["a"], generations=generations, report={"generation_axis": choice})
    (axes,) = planted(tmp_path, study, [0], generations).plots["learning"].figure().axes
    assert axes.get_xscale() == scale
    assert np.diff(axes.lines[0].get_xdata()).max() <= generations / 99 + 1


def test_a_conditions_colour_stands_for_it_alone(tmp_path):
    assert len(set(COLOURS)) == MAX_SHOWN
    study = own_study(["a"], sweep={"evolver.step": [0.1, 0.2, 0.3], "evolver.length": [2, 3]})
    report = planted(tmp_path, study, range(6))

    def colours(name):
        lines = (line for axes in report.plots[name].figure().axes for line in axes.lines)
        return [matplotlib.colors.to_hex(line.get_color()).upper() for line in lines]

    assert colours("learning") == COLOURS[:6]
    assert not {*colours("curves"), *colours("effects"), *colours("differences")} & {*COLOURS}


def test_a_notebook_shows_a_figure_without_pyplot(tmp_path):
    figure = planted(tmp_path, own_study(["a"]), [0]).plots["learning"].figure()
    assert figure._repr_png_().startswith(b"\x89PNG")


@needs_evosax
def test_the_methods_name_the_world_and_each_evolver(tmp_path):
    conditions = [{"name": "a"}, {"name": "b", "evolver": {"evosax": "Sep_CMA_ES"}}]
    study = load_study({"world": LIGHT, "generations": 2, "conditions": conditions})
    report = planted(tmp_path, study, [0, 0])
    text = methods_of(report)
    assert "Training was on light.py:LightSeeker for 2 generations" in text
    assert "a genetic algorithm in a; dense networks with evosax's Sep_CMA_ES in b" in text
    assert report.plots["learning"].figure().axes[0].get_title() == "light.py:LightSeeker"


@needs_mujoco
def test_each_robot_has_a_panel_with_its_name(tmp_path):
    study = load_study("locomotion").adjusted(generations=2)
    report = planted(tmp_path, study, [0, 0, 0])
    main = report.sections[0].blocks[1]
    titles = [axes.get_title().split()[0] for axes in main.figure().axes]
    assert titles == ["Swimmer-v5", "HalfCheetah-v5", "Hopper-v5"]
    assert "reward for staying up" in main.caption


def test_part_scores_have_a_table(tmp_path):
    data = plant(tmp_path, own_study(["a", "b"], validation="easy"), {"a": [1, 2], "b": [3, 4]})
    assert "part-scores" not in tables(*report_of(data).sections)
    data.runs["validation_reached"] = [0.0, 1.0, 1.0, 1.0]
    found = tables(*report_of(data.of(["a", "b"])).sections)
    assert found["part-scores"].validation_reached.tolist() == [0.5, 1]
