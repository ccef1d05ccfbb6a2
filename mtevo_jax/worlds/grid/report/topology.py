"""Topological modularity of the champions."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mtevo_jax.networks.threshold.encoding import Threshold
from mtevo_jax.report.contents import AnalysisJobs
from mtevo_jax.report.data import champion_of
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.plots import draw_forest
from mtevo_jax.report.statistics import LEVEL, corrected, mean_estimate, mean_test
from mtevo_jax.report.style import colour, panels, short
from mtevo_jax.report.verdicts import direction
from mtevo_jax.report.wording import interval_cells, listed, with_test
from mtevo_jax.worlds.grid.report.data import JOBS, GridData, hidden_in_champions

MAX_HIDDEN_FOR_TOPOLOGY = 100
MEASURES = {
    "modularity": "Louvain Q",
    "sense_separation": "Sense separation",
    "centrality": "Centrality",
    "similarity": "Similarity",
}


def add_topology_jobs(data: GridData, jobs: AnalysisJobs) -> None:
    for condition in _with_threshold_networks(data):
        if hidden_in_champions(condition) <= MAX_HIDDEN_FOR_TOPOLOGY:
            for run in jobs.first_runs(condition.name):
                with jobs.noting(champion_of(run)):
                    seed = jobs.seed(condition.name, run.replicate)
                    jobs.add("topology", run, f"{JOBS}:topology", data.network(run), seed)


def _with_threshold_networks(data: GridData) -> list[Any]:
    return [condition for condition in data.conditions if isinstance(condition.network, Threshold)]


def topology_section(data: GridData) -> Section:
    section, found = Section("Topological modularity"), {}
    for condition in _with_threshold_networks(data):
        results = data.analyses("topology", condition.name).values()
        if champions := [result for result in results if "measures" in result]:
            found[condition.name] = champions
        elif results or hidden_in_champions(condition) > MAX_HIDDEN_FOR_TOPOLOGY:
            limit = f"the report stops at {MAX_HIDDEN_FOR_TOPOLOGY} hidden neurons"
            why = "they have no links" if results else limit
            section.gaps.append(
                f"Whether the champions of {condition.name} are wired in modules: {why}."
            )
    if not found:
        return section

    rows = [
        _row(name, measure, champions) for measure in MEASURES for name, champions in found.items()
    ]
    section.blocks += [
        "Each champion is compared with rewirings of itself in which every node keeps its numbers "
        "of incoming and outgoing links; signs are ignored. Q is the modularity of the Louvain "
        "communities. Sense separation is how much more often two senses of one kind share a "
        "community than a height sense and a danger sense do. Centrality is the highest "
        "betweenness of any node. Similarity is a neuron's highest Jaccard overlap in sources "
        "with another, averaged. Modules raise each above the rewired networks', but centrality "
        "only if a few nodes bridge them.",
        Table(
            "topology",
            "Means over champions. The interval is that of the excess over the rewired networks; "
            "the last column counts champions that exceed their own at p <= 0.05.",
            rows,
        ),
        Plot(
            "topology",
            "The champions' excess over their rewired networks, with 95% intervals.",
            partial(_draw, found),
            1.1 + 0.3 * len(found),
        ),
    ]

    tests = {name: mean_test(_excesses("modularity", one)) for name, one in found.items()}
    if untested := [name for name, test in tests.items() if test is None]:
        section.gaps.append(
            f"Whether the wiring of {listed(untested)} is modular as a rule: that takes two "
            "champions that differ."
        )
    excess = corrected({name: test for name, test in tests.items() if test})
    for sign, word in ((1, "more"), (-1, "less")):
        section.findings += [
            f"The wiring of {name} is {word} modular than its degrees explain: Louvain Q differs "
            f"from the rewired networks' by {with_test(estimate)}."
            for name, estimate in excess.items()
            if direction(estimate) == sign
        ]
    if unclear := [name for name, estimate in excess.items() if not direction(estimate)]:
        largest = max(unclear, key=lambda name: excess[name].value)
        section.findings.append(
            f"Whether the wiring of {listed(unclear)} is more modular than its degrees explain is "
            f"inconclusive. For {largest}, Louvain Q differs from the rewired networks' by "
            f"{with_test(excess[largest])}."
        )
    return section


def _excesses(measure: str, champions: list[Any]) -> list[float]:
    each = [champion["measures"][measure] for champion in champions]
    return [round(one["observed"] - one["null_mean"], 12) for one in each]


def _row(name: str, measure: str, champions: list[Any]) -> dict[str, Cell]:
    each = [champion["measures"][measure] for champion in champions]
    excess = mean_estimate(_excesses(measure, champions))
    return {
        "Measure": MEASURES[measure],
        "Condition": name,
        "Champions": float(np.mean([one["observed"] for one in each])),
        "Rewired": float(np.mean([one["null_mean"] for one in each])),
        "Excess": excess.value,
        **interval_cells(excess),
        "Above chance": f"{sum(one['p'] <= LEVEL for one in each)} of {len(each)}",
    }


def _draw(found: dict[str, list[Any]], figure: Figure) -> None:
    for axes, measure in zip(panels(figure, len(MEASURES), sharey=True), MEASURES, strict=True):
        excess = [(short(n), mean_estimate(_excesses(measure, c))) for n, c in found.items()]
        draw_forest(axes, excess, colour(0))
        axes.set_xlabel(MEASURES[measure])
        axes.locator_params(axis="x", nbins=3)
