"""Topological modularity of the champions."""

from functools import partial
from typing import Any

import numpy as np

from mtevo_jax.core.formatting import counted
from mtevo_jax.networks.threshold.encoding import Threshold
from mtevo_jax.report.comparisons import settling_sentence
from mtevo_jax.report.contents import AnalysisJobs
from mtevo_jax.report.data import champion_of
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short_names
from mtevo_jax.report.plots import draw_estimates
from mtevo_jax.report.settling import replicates_to_settle
from mtevo_jax.report.statistics import (
    LEVEL,
    corrected,
    mean_estimate,
    mean_test,
    standard_deviation,
)
from mtevo_jax.report.style import colour
from mtevo_jax.report.verdicts import Claim, direction
from mtevo_jax.report.wording import interval_cells, listed, with_test
from mtevo_jax.worlds.grid.report.data import JOBS, GridData, hidden_in_champions
from mtevo_jax.worlds.grid.report.wiring_comparison import add_comparison, excess_of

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
    analysed = {}
    for condition in _with_threshold_networks(data):
        results = data.analyses("topology", condition.name)
        if champions := [result for result in results.values() if "measures" in result]:
            found[condition.name], analysed[condition.name] = champions, results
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
        "Is a champion wired in modules? Each is compared with random rewirings of itself, in "
        "which every node keeps its numbers of incoming and outgoing links. The links' signs are "
        "ignored. A measure's excess is the champion's value minus the mean of its rewirings'.",
        "Louvain Q is high if the nodes fall into communities with few links between them; its "
        "excess is called excess modularity. Sense separation is high if those communities keep "
        "the height senses apart from the danger senses. Similarity is high if each neuron shares "
        "its sources with another. Modular wiring gives all three a positive excess. Centrality is "
        "the largest share of shortest paths that pass through one node. It has a positive excess "
        "only if the modules are joined through a few nodes.",
        Table(
            "topology",
            "Means over champions, with the interval of the excess. The last column counts the "
            "champions that exceed their own rewirings at p <= 0.05.",
            rows,
        ),
        Plot(
            "topology",
            "The champions' mean excess over their rewirings, with 95% intervals.",
            partial(_draw, found),
        ),
    ]
    section.method = (
        f"For the first {counted(max(map(len, analysed.values())), 'champion')} of each condition, "
        "we took the modularity Q of the Louvain communities, minus its mean over random rewirings "
        "that kept every node's in- and out-degree."
    )
    _add_findings(section, found)
    add_comparison(section, data, analysed)
    return section


def _add_findings(section: Section, found: dict[str, list[Any]]) -> None:
    tests = {name: mean_test(_excesses("modularity", one)) for name, one in found.items()}
    if untested := [name for name, test in tests.items() if test is None]:
        section.gaps.append(
            f"Whether the wiring of {listed(untested)} is modular as a rule: that takes two "
            "champions that differ."
        )
    excess = corrected({name: test for name, test in tests.items() if test})
    for sign, word in ((1, "more"), (-1, "less")):
        section.findings += [
            f"The wiring of {name} is {word} modular than that of random rewirings: its excess "
            f"modularity is {with_test(estimate)}."
            for name, estimate in excess.items()
            if direction(estimate) == sign
        ]
    if unclear := [name for name, estimate in excess.items() if not direction(estimate)]:
        largest = max(unclear, key=lambda name: excess[name].value)
        values, estimate = _excesses("modularity", found[largest]), excess[largest]
        needed = replicates_to_settle(
            Claim.above(),
            estimate.value,
            standard_deviation(values),
            estimate.level,
            len(values) + 1,
        )
        section.findings.append(
            f"Whether the wiring of {listed(unclear)} is more modular than that of random "
            f"rewirings is inconclusive. The excess modularity of {largest} is "
            f"{with_test(estimate)}.{settling_sentence(needed, 'champions')}"
        )


def _excesses(measure: str, champions: list[Any]) -> list[float]:
    return [excess_of(measure, champion) for champion in champions]


def _row(name: str, measure: str, champions: list[Any]) -> dict[str, Cell]:
    each = [champion["measures"][measure] for champion in champions]
    excess = mean_estimate(_excesses(measure, champions))
    return {
        "Measure": MEASURES[measure],
        "Condition": name,
        "Observed": float(np.mean([one["observed"] for one in each])),
        "Rewired": float(np.mean([one["null_mean"] for one in each])),
        "Excess": excess.value,
        **interval_cells(excess),
        "Above chance": f"{sum(one['p'] <= LEVEL for one in each)} of {len(each)}",
    }


def _draw(found: dict[str, list[Any]], figure: ReportFigure) -> None:
    every = figure.row_panels([list(short_names(list(found)).values())] * len(MEASURES))
    for axes, (measure, title) in zip(every, MEASURES.items(), strict=True):
        draw_estimates(
            axes, [mean_estimate(_excesses(measure, c)) for c in found.values()], colour(0)
        )
        axes.set(title=title, xlabel="Excess")
