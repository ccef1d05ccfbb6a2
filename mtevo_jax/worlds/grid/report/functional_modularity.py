"""Functional modularity of the champions."""

import math
from typing import Any

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.comparisons import (
    PAIRED_CAPTION,
    describe_size,
    difference_row,
    to_settle,
    why_undecidable,
)
from mtevo_jax.report.contents import AnalysisJobs
from mtevo_jax.report.data import champion_of
from mtevo_jax.report.document import Cell, PValue, Section, Table
from mtevo_jax.report.paired import paired_differences
from mtevo_jax.report.wording import listed
from mtevo_jax.study.condition import Condition
from mtevo_jax.worlds.grid.network import neuron_names
from mtevo_jax.worlds.grid.report.data import JOBS, GridData, final_task, hidden_in_champions

# Each kind of network, and the analysis that it is stored under.
ANALYSES = {"evolved": "relevance", "unevolved": "unevolved"}

# By condition and kind of network, then by replicate.
Results = dict[tuple[str, str], dict[int, Any]]


def add_relevance_jobs(data: GridData, jobs: AnalysisJobs) -> None:
    for condition in data.analysable:
        for run in jobs.first_runs(condition.name):
            with jobs.noting(champion_of(run)):
                network, scenario, task = (
                    data.network(run),
                    data.scenario(run),
                    final_task(condition),
                )
                scenario.check_suits(task)
                episodes = scenario, task, jobs.seed(condition.name, run.replicate)
                jobs.add("relevance", run, f"{JOBS}:relevance", network, *episodes)
                parts = condition.world, condition.network
                jobs.add("unevolved", run, f"{JOBS}:unevolved", *parts, *episodes)


def functional_modularity_section(data: GridData) -> Section:
    section, groups = Section("Functional modularity"), []
    found: Results = {}
    for condition in data.analysable:
        for kind, analysis in ANALYSES.items():
            results = data.analyses(analysis, condition.name)
            for why in sorted({one["refused"] for one in results.values() if "refused" in one}):
                section.gaps.append(
                    f"Which neurons act together in the {kind} networks of {condition.name}: {why}."
                )
            if done := {n: result for n, result in results.items() if "refused" not in result}:
                found[condition.name, kind] = done
        if champions := found.get((condition.name, "evolved")):
            runs = data.by_condition[condition.name].set_index("replicate")
            best = int(runs.train[list(champions)].fillna(0).idxmax())
            groups += [_group(condition, best, group) for group in champions[best]["top"]]
    if not found:
        return section

    section.blocks += [
        "Do some neurons act together? The hidden and output neurons are recorded over some "
        "hundreds of fresh episodes of the task that the run ended on. Every group of 2 to 4 "
        "neurons that ever change is then tested against recordings in which each neuron's "
        "episodes are shuffled, with a p that allows for all the groups tried. A module is a "
        "significant group that shares no neuron with a better one. Neurons that share a sense act "
        "together in any network, so each champion is set against an unevolved one: a random "
        "network of the same size, in the same episodes.",
        "In the tables, I is how much a group's neurons tell about each other (its integration), "
        "and M how much the group tells about the other neurons (their mutual information), both "
        "in nats. Groups are ranked by zI, which is I adjusted for their size. A module with I "
        "above M also stands apart from the rest of its network.",
        Table("relevance", "Means over networks.", [_summary(*key, found[key]) for key in found]),
    ]
    section.method = (
        "Functional modules were groups of 2 to 4 neurons whose integration exceeded that in "
        "shuffled recordings, and their number was compared with that in random networks."
    )
    if groups:
        caption = "The groups with the highest zI in each condition's best analysed champion."
        section.blocks.append(Table("relevance-groups", caption, groups))
    _add_findings(section, found)
    return section


def _add_findings(section: Section, found: Results) -> None:
    modules = pd.DataFrame(
        {
            f"{name}, {kind}": pd.Series({n: len(one["modules"]) for n, one in results.items()})
            for (name, kind), results in found.items()
        }
    )
    names = [name for name, kind in found if kind == "evolved" and (name, "unevolved") in found]
    pairs = {(f"{name}, evolved", f"{name}, unevolved"): name for name in names}
    differences = {pairs[d.first, d.second]: d for d in paired_differences(modules, pairs)}
    if not differences:
        return
    rows = [difference_row(difference) for difference in differences.values()]
    caption = f"Differences in the number of modules. {PAIRED_CAPTION}"
    section.blocks.append(Table("relevance-tests", caption, rows))

    def with_modules(kind: str, noun: str) -> str:
        counts = modules[[f"{name}, {kind}" for name in differences]]
        return f"{(counts > 0).sum(axis=None)} of {counted(int(counts.count().sum()), noun)}"

    section.findings.append(
        "Functional modules, which are groups of neurons that act together, are found in "
        f"{with_modules('evolved', 'champion')}, and in "
        f"{with_modules('unevolved', 'unevolved network')}."
    )
    by_reason: dict[str, list[str]] = {}  # why there is no test, or "" if there is one
    for name, d in differences.items():
        if d.direction:
            section.findings.append(
                f"The champions of {name} have {'more' if d.direction > 0 else 'fewer'} functional "
                f"modules than unevolved networks: {describe_size(d)}."
            )
        else:
            reason = "" if d.could_be_significant else why_undecidable(d)
            by_reason.setdefault(reason, []).append(name)
    for reason, some in by_reason.items():
        question = f"Whether evolution changes the number of functional modules in {listed(some)}"
        if reason:
            section.gaps.append(f"{question}: {reason}.")
        else:
            nearest = min(some, key=lambda name: differences[name].pairs_to_settle() or math.inf)
            section.findings.append(
                f"{question} is inconclusive. For {nearest}, champions minus unevolved networks, "
                f"{describe_size(differences[nearest])}.{to_settle(differences[nearest])}"
            )


def _stands_apart(module: dict[str, Any]) -> bool:
    return module["integration"] > module["mutual_information"] + 1e-9


def _summary(name: str, kind: str, results: dict[int, Any]) -> dict[str, Cell]:
    networks = list(results.values())

    def mean(values: Any) -> str:
        return f"{np.mean(list(values)):.1f}"

    return {
        "Condition": name,
        "Kind": kind,
        "Networks": len(networks),
        "Neurons that change": mean(len(one["changing"]) for one in networks),
        "Groups": mean(one["groups_tried"] for one in networks),
        "Significant": mean(one["groups_significant"] for one in networks),
        "Modules": mean(len(one["modules"]) for one in networks),
        "With I > M": mean(sum(map(_stands_apart, one["modules"])) for one in networks),
    }


def _group(condition: Condition, replicate: int, group: dict[str, Any]) -> dict[str, Cell]:
    names = neuron_names(hidden_in_champions(condition))
    return {
        "Condition": condition.name,
        "Replicate": replicate,
        "Neurons": " ".join(names[neuron] for neuron in group["neurons"]),
        "zI": f"{group['z']:z.1f}",
        "Shuffled zI": f"{group['null_z']:z.1f}",
        "p": PValue(group["p"]),
        "I": group["integration"],
        "M": group["mutual_information"],
        "I / M": group["relevance"],
    }
