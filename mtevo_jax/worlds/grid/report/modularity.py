"""The champions' modularity: in their wiring, and in the neurons that act together."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.networks.threshold.settings import Threshold
from mtevo_jax.report import comparisons, plots
from mtevo_jax.report import effects as fits
from mtevo_jax.report import statistics as stats
from mtevo_jax.report.comparisons import HIGHER, Comparison, comparison_table, conclude
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import PValue, Row, Section
from mtevo_jax.report.figures import ReportFigure, short_names
from mtevo_jax.report.sections.differences import compare
from mtevo_jax.report.sections.scores import draw_tables, summary_rows
from mtevo_jax.worlds.grid.network import Network, grid_ports
from mtevo_jax.worlds.grid.report import data as grid

MAX_HIDDEN = 100
MEASURES = {"modularity": "Louvain Q", "sense_separation": "Sense separation"}
MEASURES |= {"centrality": "Centrality", "similarity": "Similarity"}

EXCESS, LINKS = "excess modularity", "the number of links"

DENSITY = (
    "A sparse network has a high Q even when rewired, and a dense one little room for any excess. "
    "So where conditions differ in links, a difference in excess may come from that alone."
)

Results = dict[str, dict[int, Any]]  # of an analysis, by condition and replicate


def topology_section(data: ReportData) -> Section:
    section, data, found = Section("Topological modularity"), data.featured, {}

    def given(run: pd.Series) -> Any:
        return data.load(Network, run, "champion"), grid.seed_of(data, run.condition, run.replicate)

    for name, condition in data.conditions.items():
        question = f"Whether the champions of {name} are wired in modules"
        if not isinstance(condition.network, Threshold):
            continue
        if grid.hidden_in_champions(condition) > MAX_HIDDEN:
            section.gap(question, f"the limit is {MAX_HIDDEN} hidden neurons")
        elif results := data.analyses("topology", name, f"{grid.JOBS}:topology", given):
            if any("measures" in champion for champion in results.values()):
                found[name] = results
            else:
                section.gap(question, "they have no links")
    if not found:
        return section
    caption = "Means over champions, with the excess's interval. Above chance means p <= 0.05."
    section.say(
        "Each champion is set against random rewirings that keep each node's in- and out-degree, "
        "ignoring signs. A measure's excess is the champion's value minus their mean.",
        "Modular wiring has an excess of Louvain Q (few links between communities), of sense "
        "separation (height and danger senses in different communities) and of similarity (neurons "
        "that share their sources). Centrality, the largest share of shortest paths through one "
        "node, is in excess only if a few nodes join the modules.",
    )
    section.table("topology", caption, [_row(n, m, found[n]) for m in MEASURES for n in found])
    section.plot("topology", "The champions' mean excess, with 95% intervals.", _draw, found)
    section.method = (
        f"For the first {counted(max(map(len, found.values())), 'champion')} of each condition, we "
        "took the modularity Q of the Louvain communities, minus its mean over random rewirings "
        "that kept every node's in- and out-degree."
    )
    excess = {name: _values("modularity", results).excess for name, results in found.items()}
    family = [Comparison.of_sample(n, "its random rewirings", own) for n, own in excess.items()]
    conclude(section, "modularity", comparisons.holm(family), HIGHER)
    _compare_conditions(section, data, found)
    return section


def _values(measure: str, results: dict[int, Any]) -> pd.DataFrame:
    """Tabulate a measure and its null by replicate. A champion with no links has neither."""
    rows = {n: own["measures"][measure] for n, own in results.items() if "measures" in own}
    table = pd.DataFrame.from_dict(rows, "index")
    return table.assign(excess=(table.observed - table.null_mean).round(12))


def _row(name: str, measure: str, results: dict[int, Any]) -> Row:
    values = _values(measure, results)
    return {
        "Measure": MEASURES[measure],
        "Condition": name,
        "Observed": float(values.observed.mean()),
        "Rewired": float(values.null_mean.mean()),
        "Excess": stats.mean(values.excess),
        **stats.mean_estimate(values.excess).cells,
        "Above chance": f"{(values.p <= stats.LEVEL).sum()} of {len(values)}",
    }


def _draw(found: Results, figure: ReportFigure) -> None:
    every = figure.row_panels([list(short_names(found).values())] * len(MEASURES))
    for axes, (measure, title) in zip(every, MEASURES.items(), strict=True):
        means = [stats.mean_estimate(_values(measure, own).excess) for own in found.values()]
        plots.draw_estimates(axes, means)
        axes.set(title=title, xlabel="Excess")


def _compare_conditions(section: Section, data: ReportData, found: Results) -> None:
    """Set their modularity beside their links and their quality."""
    excess = pd.DataFrame({name: _values("modularity", found[name]).excess for name in found})
    counts = {name: {n: own.get("links", 0) for n, own in found[name].items()} for name in found}
    links, data = pd.DataFrame(counts, dtype=float), data.of(found)
    quality = replace(data.measures["validation"], role=None, margin=None)
    quality = replace(quality, scores=quality.scores.reindex_like(links).where(links.notna()))
    alike = replace(quality, scorings={name: {} for name in found})
    wiring = {EXCESS: excess, LINKS: links}
    measures = [*(replace(alike, label=k, scores=table) for k, table in wiring.items()), quality]
    tables = {measure.label: measure.scores for measure in measures}
    caption = f"The analysed champions' modularity, links and quality. {plots.RUNS_KEY}"
    rows = [row for label, table in tables.items() for row in summary_rows(label, table)]
    section.say(DENSITY)
    section.plot("modularity", caption, draw_tables, data, tables)
    section.table("modularity", "The means in that figure, with 95% intervals.", rows)
    if len(found) < 2:
        return
    factors = fits.factors_of([*data.conditions.values()])
    families, effects = {}, {}
    for measure in measures:
        # The general sections have the findings on quality, which they take from all the runs.
        said = Section("") if measure is quality else section
        families[measure.label] = compare(said, data, measure, HIGHER)
        if fits.are_crossed(factors) and len(measure.groups(found)) == 1:
            effects[measure.label] = list(fits.crossed_effects(factors, measure.scores).values())
            conclude(said, measure.label, effects[measure.label])
    comparison_table(section, "modularity-tests", families)
    if effects:
        section.say(fits.CROSSED_METHOD)
        comparison_table(section, "modularity-effects", effects)
    if any(comparison.direction for comparison in families[LINKS]):
        section.findings.append(DENSITY)


def functional_section(data: ReportData) -> Section:
    section, groups, found = Section("Functional modularity"), [], {}
    for condition in grid.analysable(data):
        name, evolved = condition.name, partial(grid.champion_job, data, grid.final_task(condition))

        def unevolved(run: pd.Series, c: Any = condition, given: Any = evolved) -> Any:
            return c.world, c.network, *given(run)[1:]

        for kind, job in {"evolved": "relevance", "unevolved": "unevolved"}.items():
            given = evolved if kind == "evolved" else unevolved
            results = data.analyses(job, name, f"{grid.JOBS}:{job}", given)
            question = f"Which neurons act together in the {kind} networks of {name}"
            refusals = filter(None, (result.get("refused") for result in results.values()))
            section.gaps += [f"{question}: {refusal}." for refusal in refusals]
            if done := {n: result for n, result in results.items() if "refused" not in result}:
                found[name, kind] = done
        if champions := found.get((name, "evolved")):
            best = next(n for n in data.ranked_runs(name).replicate if n in champions)
            groups += [_group(condition, best, group) for group in champions[best]["top"]]
    if not found:
        return section
    section.method = (
        "Functional modules were groups of 2 to 4 neurons whose integration exceeded that in "
        "shuffled recordings, and their number was compared with that in random networks."
    )
    counts = {key: {n: len(own["modules"]) for n, own in found[key].items()} for key in found}
    modules = pd.DataFrame({f"{kind} {name}": counts[name, kind] for name, kind in counts})
    pairs = [(name, f"un{name}") for name in modules if f"un{name}" in modules]
    family = comparisons.paired_differences(modules, pairs)
    caption = "The groups with the highest zI in each condition's best analysed champion."
    section.say(
        "The hidden and output neurons are recorded over hundreds of fresh episodes of the last "
        "task. Every group of 2 to 4 that ever change is tested against recordings with each "
        "neuron's episodes shuffled, allowing for all the groups tried. A module is a significant "
        "group that shares no neuron with a better one. Neurons that share a sense act together "
        "anyway, so each champion is paired with a random network of its size, in its episodes.",
        "I is a group's integration, and M its mutual information with the other neurons, in nats. "
        "Groups are ranked by zI, which adjusts I for size. A module with I above M stands apart.",
    )
    rows = [_summary(*key, found[key]) for key in found]
    section.table("relevance", "Means over networks.", rows)
    section.table("relevance-groups", caption, groups)
    comparison_table(section, "relevance-tests", {"modules": family})
    if pairs:
        champions, others = (modules[[*side]].stack().dropna() for side in zip(*pairs, strict=True))
        ours = f"{(champions > 0).sum()} of {counted(len(champions), 'champion')}"
        chance = f"{(others > 0).sum()} of {counted(len(others), 'unevolved network')}"
        section.findings.append(f"Functional modules are found in {ours}, and in {chance}.")
    conclude(section, "the number of functional modules", family, HIGHER)
    return section


def _stands_apart(module: dict[str, float]) -> bool:
    return module["integration"] > module["mutual_information"] + 1e-9


def _summary(name: str, kind: str, results: dict[int, Any]) -> Row:
    counts = pd.DataFrame(
        {
            "Neurons that change": len(own["changing"]),
            "Groups": own["groups_tried"],
            "Significant": own["groups_significant"],
            "Modules": len(own["modules"]),
            "With I > M": sum(map(_stands_apart, own["modules"])),
        }
        for own in results.values()
    )
    means = counts.mean().map("{:.1f}".format).to_dict()
    return {"Condition": name, "Kind": kind, "Networks": len(results), **means}


def _group(condition: Any, replicate: int, group: dict[str, Any]) -> Row:
    hidden = [f"h{number}" for number in range(grid.hidden_in_champions(condition))]
    names = hidden + [port.name for port in grid_ports().actions]
    return {
        "Condition": condition.name,
        "Replicate": replicate,
        "Neurons": ", ".join(names[neuron] for neuron in group["neurons"]),
        "zI": f"{group['z']:z.1f}",
        "Shuffled zI": f"{group['null_z']:z.1f}",
        "p": PValue(group["p"]),
        "I": group["integration"],
        "M": group["mutual_information"],
        "I / M": group["relevance"],
    }
