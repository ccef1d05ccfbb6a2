"""Topological modularity of the champions."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mtevo_jax.core.words import counted
from mtevo_jax.presets.grid_report.agenda import MOST_HIDDEN_FOR_TOPOLOGY
from mtevo_jax.presets.grid_report.evidence import Evidence
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.plots import draw_forest
from mtevo_jax.report.statistics import LEVEL, Estimate, mean_estimate
from mtevo_jax.report.style import colour, panels, short
from mtevo_jax.report.wording import interval_cells, listed, with_interval

MEASURES = {
    "modularity": "Louvain Q",
    "sense_separation": "Sense separation",
    "centrality": "Centrality",
    "similarity": "Similarity",
}
MOST_NAMED = 6


def wiring_section(evidence: Evidence) -> Section:
    section, found = Section("Topological modularity"), {}
    for condition in evidence.conditions:
        results = evidence.analyses("topology", condition.name).values()
        if champions := [result for result in results if "measures" in result]:
            found[condition.name] = champions
        elif results or condition.champion_hidden > MOST_HIDDEN_FOR_TOPOLOGY:
            limit = f"the report stops at {MOST_HIDDEN_FOR_TOPOLOGY} hidden neurons"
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

    excess = {name: _excess("modularity", champions) for name, champions in found.items()}
    tested = {name: e for name, e in excess.items() if e.low is not None}
    if len(tested) < len(excess):
        section.gaps.append(
            "Whether a condition's wiring is modular as a rule: it has one champion."
        )
    modular = [name for name, e in tested.items() if e.low is not None and e.low > 0]
    if modular:
        each = [f"{with_interval(tested[n], sign='+')} for {n}" for n in modular[:MOST_NAMED]]
        section.findings.append(
            f"In {len(modular)} of {counted(len(tested), 'condition')}, the champions' wiring is "
            "more modular than their degrees explain. Louvain Q exceeds the rewired networks' by "
            f"{listed(each)}."
        )
    elif tested:
        name = max(tested, key=lambda name: tested[name].value)
        section.findings.append(
            "The champions' wiring is not shown to be more modular than their degrees explain. The "
            "largest excess in Louvain Q over rewired networks is "
            f"{with_interval(tested[name], sign='+')}, for {name}."
        )
    return section


def _excess(measure: str, champions: list[Any]) -> Estimate:
    each = [champion["measures"][measure] for champion in champions]
    return mean_estimate([round(one["observed"] - one["null_mean"], 12) for one in each])


def _row(name: str, measure: str, champions: list[Any]) -> dict[str, Cell]:
    each, excess = [c["measures"][measure] for c in champions], _excess(measure, champions)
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
        draw_forest(axes, [(short(n), _excess(measure, c)) for n, c in found.items()], colour(0))
        axes.set_xlabel(MEASURES[measure])
        axes.locator_params(axis="x", nbins=3)
