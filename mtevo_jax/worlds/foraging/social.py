"""The report on social learning: what several robots gain over one, and how much sooner."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.report import comparisons
from mtevo_jax.report import statistics as stats
from mtevo_jax.report.comparisons import HIGHER, Comparison, comparison_table, conclude, holm
from mtevo_jax.report.curves import curve_groups, histories
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Row, Section, listed
from mtevo_jax.report.figures import GREY, ReportFigure, level_colour

# The means that the ranks came from, as in the paper, or new runs with one robot.
BASELINES = {"screening": "the screening's means", "fresh": "fresh one-robot runs"}
SHARE_OF_MEDIAN = 0.75

Times = dict[str, np.ndarray]  # by condition, the generations that each run took


class Ratios(NamedTuple):
    """Mean performance with some robots over a baseline's, for each condition run again."""

    measure: str
    baseline: str
    robots: int
    ranks: pd.Series
    values: pd.Series
    trend: Comparison  # of the correlation between the two


def by_robots(data: ReportData, values: pd.Series) -> pd.DataFrame:
    """The second phase's values, by the screened condition and the number of robots."""
    return pd.DataFrame(data.followed).map(values.get).astype(float)


def all_ratios(data: ReportData, measure: str) -> list[Ratios]:
    """One robot over the screening is among them: there, any trend is the artefact alone."""
    means = stats.valid_means(data.measures[measure].scores)
    ranks, again, found = data.measures[measure].ranks(data.screened), by_robots(data, means), []
    baselines = {"screening": means[ranks.index], "fresh": again.get(1, means[:0])}
    for baseline, below in baselines.items():
        ratios = {n: (again[n] / below[below > 0]).dropna().filter(ranks.index) for n in again}
        ratios = {n: own for n, own in ratios.items() if len(own) and (n, baseline) != (1, "fresh")}
        # Holm's correction covers the numbers of robots above one.
        for numbers in ([n for n in ratios if n == 1], [n for n in ratios if n > 1]):
            trends = holm(_trend(n, baseline, ranks[ratios[n].index], ratios[n]) for n in numbers)
            found += [
                Ratios(measure, baseline, n, ranks[ratios[n].index], ratios[n], trend)
                for n, trend in zip(numbers, trends, strict=True)
            ]
    return found


def _trend(robots: int, baseline: str, ranks: pd.Series, ratios: pd.Series) -> Comparison:
    subject = f"the trend with rank in the ratio of {robots} robots to {BASELINES[baseline]}"
    return Comparison.of(subject, "", stats.correlation_test(ranks, ratios), "the correlation")


def social_section(data: ReportData) -> Section:
    section, measures = Section("Social learning"), [data.measures[m] for m in ("best", "retest")]
    if data.study.second_phase is None:
        return section
    if not (found := [ratios for m in measures for ratios in all_ratios(data, m.name)]):
        section.gap("What social learning gains", "no second-phase run has a baseline above 0")
        return section
    gains, means, section.leads = {}, [], True
    for measure in measures:
        own, ranks = stats.valid_means(measure.scores), measure.ranks(data.screened)
        again = by_robots(data, own)
        gains[measure.name] = _against_one_robot(section, measure.label, again)
        columns = {"Rank": ranks, "Condition": ranks.index, "Screening": own}
        table = pd.DataFrame(columns, ranks.index).join(again.rename(columns=_robots), how="inner")
        means += [{"Measure": measure.name} | row for row in table.to_dict("records")]
        if measure.differing(data.screened):
            why = "a rank among different tasks or arenas does not say how good a setting is"
            section.gap("Whether worse settings gain more", why)
        else:
            trends = [r.trend for r in found if r[:2] == (measure.name, "fresh")]
            conclude(section, measure.label, trends)
    section.answer += comparisons.gist("the retest after social learning", gains["retest"], HIGHER)
    caption = "Each condition's ratio against its screening rank, with least-squares lines."
    halves = "The ratios' geometric mean, in the better and the worse half of those conditions."
    trends_caption = "Pearson's r of rank and ratio. It is positive if worse settings gain more."
    section.say(
        "Chosen conditions were run again with several robots, which share the same number of "
        "trials. A ratio is their mean over that with one robot. A high rank in the screening was "
        "partly luck, so a ratio to the screening rises with rank even with no social learning, as "
        "that of fresh one-robot runs shows. The findings use ratios to those fresh runs. Holm's "
        "correction covers the numbers of robots above one."
    )
    section.plot("ratios", caption + data.note("ratios"), _draw, data, found)
    section.table("ratio-correlations", trends_caption, [_trend_row(data, own) for own in found])
    section.table("ratio-means", halves, [row for ratios in found for row in _half_rows(ratios)])
    section.table("ratios", "Each chosen condition's means.", means)
    comparison_table(section, "gains", gains, "The change in pucks, paired by condition.")
    return section


def _robots(number: int) -> str:
    return counted(number, "robot")


def _against_one_robot(section: Section, measure: str, values: pd.DataFrame) -> list[Comparison]:
    """Test each number of robots against one, paired by the condition that was run with both."""
    pairs = [(counted(n, "robot"), "1 robot") for n in values if n > 1 and 1 in values]
    family = comparisons.paired_differences(values.rename(columns=_robots), pairs)
    conclude(section, measure, family, HIGHER)
    return family


def _heading(ratios: Ratios) -> Row:
    return {"Measure": ratios.measure, "Over": ratios.baseline, "Robots": ratios.robots}


def _trend_row(data: ReportData, ratios: Ratios) -> Row:
    row = _heading(ratios) | {"Conditions": len(ratios.values)} | ratios.trend.row(value="r")
    published = data.published("ratio correlations", ratios.robots)
    if published and ratios.baseline == "screening":
        row |= {"Paper's r": published[0], "Paper's p": published[1]}
    return row


def _half_rows(ratios: Ratios) -> Iterator[Row]:
    """The plain mean of noisy ratios would lie above 1 even where there is no effect."""
    for half in filter(len, np.array_split(ratios.ranks.sort_values().index, 2)):
        values, ranks = ratios.values[half], ratios.ranks[half]
        means = np.exp(stats.mean_bounds([np.log(values)])[:, 0]) if values.all() else [0.0]
        cells = dict(zip(("Mean", "95% from", "95% to"), means, strict=False))
        yield _heading(ratios) | {"Ranks": f"{ranks.min()} to {ranks.max()}"} | cells


def _draw(data: ReportData, found: list[Ratios], figure: ReportFigure) -> None:
    views = list(itertools.product(("best", "retest"), BASELINES))
    width = max(1.3, figure.room / 3)  # two side by side, so that each measure has a row
    every = figure.panels(len(views), height=1.7, min_width=width, sharex=True, sharey="row")
    for measure, baseline, robots, ranks, values, trend in found:
        axes = every[views.index((measure, baseline))]
        shade = level_colour([*data.followed].index(robots), len(data.followed))
        (dots,) = axes.plot(ranks, values, "o", color=shade, markersize=3.5)
        figure.key[counted(robots, "robot") + (", fresh" if robots == 1 else "")] = dots
        if trend.test:
            axes.plot(ranks, np.polyval(np.polyfit(ranks, values, 1), ranks), color=shade, lw=1)
    for (measure, baseline), axes in zip(views, every, strict=True):
        axes.axhline(1, color=GREY, linewidth=0.6, zorder=0)
        axes.set(title=f"{measure.capitalize()}, over {BASELINES[baseline]}", xlabel="Rank")
        axes.locator_params(axis="x", integer=True)
    figure.label_left("Ratio")


def learning_speed_section(data: ReportData) -> Section:
    """How soon a controller reaches a level of performance."""
    section, median = Section("Speed of learning"), data.runs.best.fillna(0).median()
    if data.criterion.differing(data.conditions):
        section.gap("Which conditions learn sooner", "no one level suits their different tests")
        return section
    level, groups = max(math.ceil(SHARE_OF_MEDIAN * median), 1), curve_groups(data)
    later = [name for own in data.followed.values() for name in own.values()]
    reached = {n: _times_to(level, data, n) for n in sorted({*later}.union(*groups.values()))}
    rows: list[Row] = []
    for label, group in groups.items():
        if len(times := np.concatenate([reached[name] for name in group])):
            middle = f"{np.median(times):g}" if np.median(times) < np.inf else None
            arrived = {"Runs": len(times), "Got there": int(np.isfinite(times).sum())}
            rows.append({"Runs of": label, **arrived, "Median generation": middle})
    why = ". That level is three quarters of the median run's final best, rounded up"
    caption = (
        f"Generations until a controller first scores {level} on the task that its run ends on"
        f"{why if median else ''}. There is no median unless most runs get there."
    )
    section.table("time-to-level", caption, rows)
    _add_savings(section, data, reached, level)
    return section


def _times_to(level: int, data: ReportData, name: str) -> np.ndarray:
    """The generations that each run took to reach a level on its last task, or else infinity."""
    stages, times = data.conditions[name].stages, []
    for history in histories(data, name, ["best"]):
        each = [(own, history["generation"][history["stage"] == n]) for n, own in enumerate(stages)]
        counts = np.hstack([own.is_on(stages[-1].task, generations) for own, generations in each])
        times.append(min(np.flatnonzero(counts & (history["best"] >= level))[:1], default=np.inf))
    return np.array(times, float)


def _add_savings(section: Section, data: ReportData, reached: Times, level: int) -> None:
    """Set each number of robots against one, where most runs of both reach the level."""
    times = {n: np.hstack([reached[c] for c in own.values()]) for n, own in data.followed.items()}
    if not (arrived := {robots: np.isfinite(own) for robots, own in times.items() if len(own)}):
        return
    shares = {n: f"{runs.sum():,} of {counted(len(runs), 'run')}" for n, runs in arrived.items()}
    each = listed([f"{share} with {_robots(n)}" for n, share in shares.items()])
    section.findings.append(f"A controller reaches a score of {level} in {each}.")
    timed = [robots for robots, runs in arrived.items() if runs.mean() > 0.5]
    if len(timed) < len(arrived):
        section.gap(f"How soon a score of {level} is reached", "that needs most runs to reach it")
    ends = {n: sum(s.generations + 1 for s in data.conditions[n].stages) - 1 for n in reached}
    spent = pd.Series({name: stats.mean(own.clip(max=ends[name])) for name, own in reached.items()})
    measure = f"the number of generations below a score of {level}"
    family = _against_one_robot(section, measure, by_robots(data, spent)[timed])
    caption = "The change in the mean generations spent below that level, paired by condition."
    caption += " A run that never gets there counts its whole length."
    comparison_table(section, "learning-speed", {"generations": family}, caption)
