"""How rugged the landscapes are: the autocorrelation of quality along random walks."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from mtevo_jax.report import comparisons, plots
from mtevo_jax.report.comparisons import HIGHER, comparison_table, conclude, pairs_to_compare
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Row, Section, capitalised, listed
from mtevo_jax.report.figures import ReportFigure, level_colour, short_names
from mtevo_jax.report.sections.scores import describe_means
from mtevo_jax.report.statistics import mean_estimate
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.report.data import JOBS, analysable, replayable, scenario_of, seed_of

WALKS = 10
STARTS = {"random": "random networks", "champion": "an earlier stage's champions"}
# By kind of start and scheme: each replicate's mean autocorrelation, with a column for each lag.
Walks = dict[str, dict[str, pd.DataFrame]]


def schemes_of(data: ReportData) -> dict[str, tuple[Any, int]]:
    """By name, the condition and the stage on whose task some walks are made.

    They are each task that opens a run and has no condition of its own, and then the last stage of
    each condition. Walks start from random networks in stage 0, and else from the last champion.
    """
    conditions = {c.name: c for c in analysable(data) if not c.world.is_juxtaposed}
    last = {n: (c, len(c.stages) - 1) for n, c in conditions.items() if _has_a_landscape(c)}
    covered, openers = {c.stages[0].task for c, stage in last.values() if stage == 0}, {}
    for condition in conditions.values():
        if not condition.stages[0].cycle and (name := condition.stages[0].task) not in covered:
            covered.add(name)
            while name in conditions:
                name += " alone"
            openers[name] = condition, 0
    return openers | last


def _has_a_landscape(condition: Any) -> bool:
    """A cycle has several, and a seeded run does not start where a random walk does."""
    is_seeded = len(condition.stages) == 1 and condition.common.start_from
    return not (condition.stages[-1].cycle or is_seeded)


def _walk(data: ReportData, name: str, condition: Any, stage: int) -> tuple[list[int], Any]:
    """The replicate of each walk, and the analysis. Few replicates are walked several times."""
    starts, scenario = {}, "train" if stage == len(condition.stages) - 1 else f"stage_{stage}"
    for _, run in data.by_condition[condition.name].head(WALKS).iterrows():
        with data.examining(f"The landscape of {name} in replicate {run.replicate}"):
            network = data.load(Network, run, f"stage_{stage - 1}_champion") if stage else None
            starts[run.replicate] = scenario_of(data, run, scenario), network
    if not (replicates := list(itertools.islice(itertools.cycle(starts), WALKS))):
        return [], None
    scenarios, networks = zip(*map(starts.__getitem__, replicates), strict=True)
    parts = condition.world, condition.network, condition.stages[stage].task
    given = *parts, list(scenarios), list(filter(None, networks)), seed_of(data, name)
    subject = pd.Series({"condition": name, "replicate": None}, dtype=object)
    return replicates, data.analysis("landscape", subject, f"{JOBS}:landscape", lambda _: given)


def landscape_section(data: ReportData) -> Section:
    section, rows = Section("Fitness landscapes"), []
    varied: Walks = {}
    if len(analysable(data)) < len(replayable(data)):
        section.gap("Some landscapes, lesions and modules", "those need threshold networks")
    if others := [c.name for c in analysable(data) if not _has_a_landscape(c)]:
        why = "a walk needs a single task and an unseeded start, so it suits no cycle or seeded run"
        section.gap(f"The landscape of {listed(others)}", why)
    for name, (condition, stage) in schemes_of(data).items():
        replicates, result = _walk(data, name, condition, stage)
        if not result:
            continue
        steps, start = result["steps"], "champion" if stage else "random"
        walks = pd.DataFrame([walk or [] for walk in result["walks"]], replicates).dropna(how="all")
        row: Row = {"Scheme": name, "From": start, "Walks": WALKS}
        row["Flat"] = WALKS - len(walks)
        if len(walks):
            # Walks of one replicate share its scenario and champion, so they count as one.
            varied.setdefault(start, {})[name] = means = walks.groupby(level=0).mean()
            first = mean_estimate(means[0])
            row |= {"Replicates": len(means), "Lag 1": first.value, "SD": float(means[0].std())}
            row |= first.cells
        else:
            section.gap(f"How rugged the landscape of {name} is", "every walk was flat")
        mean, sd = data.published("autocorrelation", name) or (None, None)
        rows.append(row | {"Paper's lag 1": mean, "Paper's SD": sd})
    if not rows:
        return section
    how = f"{WALKS} random walks of {steps:,} single mutations"
    section.method = f"Landscapes were measured by the autocorrelation of quality along {how}."
    section.say(
        f"A walk makes {steps:,} single mutations, with no selection, and records quality on a "
        "replicate's training scenario. A higher autocorrelation means a smoother landscape. But a "
        "later stage's walk starts from the previous champion, and mostly measures one long fall, "
        "so only walks with the same kind of start are compared. Flat walks are left out. SD and "
        "intervals are over replicates, whose walks are averaged first."
    )
    section.table("landscape", f"Autocorrelation at lag 1.{data.note('landscape')}", rows)
    if varied:
        _add_findings(section, data, varied)
    return section


def _add_findings(section: Section, data: ReportData, varied: Walks) -> None:
    every = {name: walks for some in varied.values() for name, walks in some.items()}
    first = pd.DataFrame({name: walks[0] for name, walks in every.items()})
    pairs = [pair for some in varied.values() for pair in pairs_to_compare([*some])]
    family = comparisons.paired_differences(first, pairs)
    for start, some in varied.items():
        measure = f"the autocorrelation at lag 1 along walks from {STARTS[start]}"
        section.findings.append(f"{capitalised(measure)} {describe_means(first[[*some]])}.")
        sides = ("smoother than", "rougher than") if start == "random" else HIGHER
        conclude(section, measure, [c for c in family if c.first in some], sides)
    by_lag = [
        {"Scheme": name} | walks.mean().rename(lambda lag: f"Lag {lag + 1}").to_dict()
        for name, walks in every.items()
    ]
    caption = f"Mean autocorrelation at each lag, with 95% intervals.{data.note('landscape')}"
    section.plot("landscape", caption, _draw, data, varied)
    section.table("landscape-lags", "The means in that figure.", by_lag)
    comparison_table(section, "landscape-tests", {"autocorrelation at lag 1": family})


def _draw(data: ReportData, varied: Walks, figure: ReportFigure) -> None:
    """Each scheme has a row, in which its lags lie one below another."""
    rows = [list(short_names(some).values()) for some in varied.values()]
    every = figure.row_panels(rows, 0.6)
    for axes, (start, some) in zip(every, varied.items(), strict=True):
        for row, (name, walks) in enumerate(some.items()):
            count = walks.shape[1]
            for lag, share in enumerate(np.linspace(0, 1, count)):
                place, shade = row - 0.17 + 0.5 * share, level_colour(lag, count)
                mark = plots.draw_estimate(axes, place, mean_estimate(walks[lag]), shade)
                figure.key[f"Lag {lag + 1}"] = mark
            if published := data.published("autocorrelation", name):
                mark = plots.draw_published(axes, row, float(published[0]))
                figure.key["The paper's, at lag 1"] = mark
        axes.set(title=f"From {STARTS[start]}", xlabel="Autocorrelation")
