"""No text of a figure overlaps or is cut off, at any size and with any names."""

import numpy as np
import pytest
from matplotlib.cm import ScalarMappable

from mtevo_jax.api.loading import load_study
from mtevo_jax.networks.ports import Ports, recurrent_wiring
from mtevo_jax.report.figures import ReportFigure, new_figure, short_names, text_width, wrapped
from mtevo_jax.report.networks import network_plot
from tests.report.boxes import drawn_texts, faults, faults_of
from tests.report.planted import add_history, own_study, plant, report_of

pytestmark = pytest.mark.filterwarnings("error")

LONG = [
    f"{'a long name that says much ' * 3}{middle} and then goes on for some more words"
    for middle in ("with crossover", "without it")
] + ["W" * 190 + " $x^$"]
SWEEP = {"evolver.step": [0.001, 0.01, 0.1, 1, 10], "evolver.length": list(range(2, 12))}
STUDIES = {
    "one": lambda: own_study(["alone"]),
    "two": lambda: own_study({"a": {}, "b": {"stages": ["easy", "hard"]}}, validation="easy"),
    "fifty": lambda: own_study(["a"], sweep=SWEEP),
    "long names": lambda: own_study(LONG, report={"margin": 1}),
}
WIDE, NARROWEST = (7, 8.5), (3.2, 10)


def planted_report(path, study, scale=1.0):
    rng = np.random.default_rng(0)
    scores = {c.name: scale * rng.normal(n, 3, 12) for n, c in enumerate(study.conditions)}
    data = plant(path, study, scores)
    for condition in data.featured.conditions.values():
        for replicate in range(2):
            best = scale * rng.random((len(condition.stages), 3))
            add_history(data.folder, condition.name, replicate, best)
    return report_of(data)


@pytest.mark.slow
@pytest.mark.parametrize("size", [WIDE, NARROWEST], ids=str)
@pytest.mark.parametrize("study", STUDIES)
def test_text_is_in_the_clear(tmp_path, study, size):
    report = planted_report(tmp_path, STUDIES[study](), 1e30 if study == "two" else 1)
    assert {"fitness", "ranking", "learning", "growth"} <= report.plots.keys()
    assert faults_of(report, *size) == {}


@pytest.mark.slow
@pytest.mark.parametrize(("density", "size"), [(0.03, WIDE), (0.03, NARROWEST), (0.5, NARROWEST)])
def test_a_network_has_arrows_only_where_they_fit(density, size):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(16, 8)) * (rng.random((16, 8)) < density)
    figure = network_plot("It", recurrent_wiring(Ports.numbered(8, 2), weights)).figure(*size)
    assert faults(figure) == []
    if size == NARROWEST:
        assert (figure.axes[0].images[0].get_array() == weights).all()
    else:
        arrows = [one for one in figure.axes[0].patches if hasattr(one, "get_arrowstyle")]
        assert len(arrows) == np.count_nonzero(weights) + 2  # and those of its key


@pytest.mark.parametrize(
    ("width", "shape", "claimed"), [(7, 0.47, 0.45), (3.4, 1.04, 1.02), (3.4, 1.1, 0.6)]
)
def test_a_panel_of_a_fixed_shape_keeps_its_labels(width, shape, claimed):
    def draw(figure):
        (axes,) = figure.panels(1, height=3.2, aspect=claimed, beside=figure.bar_room)
        axes.set(xlim=(0, 300), ylim=(300 * shape, 0), aspect="equal")
        axes.set(title="Title", xlabel="x", ylabel="y")
        figure.colour_bar(ScalarMappable(), "Fitness")

    assert faults(ReportFigure.of(draw, width, 8.5)) == []


def test_the_checker_finds_each_kind_of_fault():
    with new_figure(1.5, 2) as figure:
        axes = figure.subplots()
        assert faults(figure) == []
        figure.set_layout_engine("none")
        axes.set_xticks([0.4, 0.5], ["first", "second"])
        axes.set_title("a title that is far too long for so small a figure")
        figure.legend(axes.plot([0, 1]), ["line"], loc="center")
        assert set(faults(figure)) == {
            "'first' overlaps 'second'",
            f"{axes.get_title()!r} is cut off",
            "'line' lies on a panel",
            "the legend lies on a panel",
        }


def test_the_font_and_the_conditions_are_those_asked_for(tmp_path):
    study = own_study(["a", "b", "c"], report={"show": ["c", "a"], "font_size": 7, "width": 3.4})
    report = planted_report(tmp_path, study)
    figure = report.plots["learning"].figure(report.width, report.font_size)
    assert {text.get_fontsize() for text in drawn_texts(figure)} == {7}
    assert [text.get_text() for text in figure.legends[0].texts] == ["a", "c"]
    assert figure.axes[0].lines[1].get_color() == "#009E73"  # the third, as it is among all
    assert [
        t.get_text() for t in report.plots["differences"].figure().axes[0].get_yticklabels()
    ] == ["c"]


def test_a_mean_of_three_validation_sets_is_one_dot(tmp_path):
    data = plant(tmp_path, load_study("curriculum"), {"joint": [0.1, 0.2, 0.6]})
    validation = report_of(data).plots["quality"].figure().axes[1]
    assert validation.collections[0].get_offsets()[:, 0].tolist() == pytest.approx([0.1, 0.2, 0.6])


def test_shortened_names_stay_apart():
    labels = short_names(LONG, 40)
    assert "with crossover" in labels[LONG[0]]
    assert "without it" in labels[LONG[1]]
    twins = [f"{'x' * 50}{a}{'y' * 50}{b}{'z' * 50}" for a in "01" for b in "01"]
    assert len(set(short_names(twins).values())) == 4


def test_wrapping_keeps_every_letter_within_the_width():
    text = wrapped(LONG[0] + LONG[2], 1.2, 9)
    assert text_width(text, 9) <= 1.2
    assert "".join(text.split()) == "".join((LONG[0] + LONG[2]).split())
