"""Functional modularity of the champions."""

from typing import Any

import numpy as np

from mtevo_jax.core.words import counted
from mtevo_jax.grid.network import neuron_names
from mtevo_jax.presets.grid_report.evidence import Evidence
from mtevo_jax.presets.grid_study import GridCondition
from mtevo_jax.report.document import Cell, PValue, Section, Table


def dynamics_section(evidence: Evidence) -> Section:
    section = Section("Functional modularity")
    summaries, groups, champions = [], [], list[Any]()
    for condition in evidence.conditions:
        results = evidence.analyses("relevance", condition.name)
        for why in {result["refused"] for result in results.values() if "refused" in result}:
            section.gaps.append(
                f"Which neurons of a champion of {condition.name} act together: {why}."
            )
        if done := {n: result for n, result in results.items() if "refused" not in result}:
            runs = evidence.by_condition[condition.name].set_index("replicate")
            best = int(runs.train[list(done)].fillna(0).idxmax())
            summaries.append(_summary(condition.name, list(done.values())))
            groups += [_group(condition, best, group) for group in done[best]["top"]]
            champions += done.values()
    if not champions:
        return section

    section.blocks += [
        "The hidden and output neurons are recorded over some hundreds of fresh episodes, and "
        "every group of 2 to 4 of those that ever change is tried. I is a group's integration "
        "and M its mutual information with the rest, in nats. Groups are ranked by zI, which "
        "allows for their size. Steps of an episode are not independent, so p comes from "
        "recordings in which each neuron's episodes are shuffled, and allows for all the groups "
        "tried. A module is a significant group that shares no neuron with a better one. Its "
        "relevance index I / M is above 1 if it is bound more within than to the rest.",
        Table("relevance", "Means over champions.", summaries),
    ]
    if groups:
        caption = "The groups with the highest zI in each condition's best analysed champion."
        section.blocks.append(Table("relevance-groups", caption, groups))

    integrated = sum(bool(champion["modules"]) for champion in champions)
    modules = [module for champion in champions for module in champion["modules"]]
    text = (
        f"In {integrated} of {counted(len(champions), 'champion')}, some neurons act together "
        "more than in shuffled recordings."
    )
    if modules:
        text += (
            f" Of the {counted(len(modules), 'module')} found, {sum(map(_stands_apart, modules))} "
            "are bound more within than to the rest of their network."
        )
    section.findings.append(text)
    return section


def _stands_apart(module: dict[str, Any]) -> bool:
    return module["integration"] > module["mutual_information"] + 1e-9


def _summary(name: str, champions: list[Any]) -> dict[str, Cell]:
    def mean(values: Any) -> str:
        return f"{np.mean(list(values)):.1f}"

    return {
        "Condition": name,
        "Champions": len(champions),
        "Neurons that change": mean(len(c["changing"]) for c in champions),
        "Groups": mean(c["groups_tried"] for c in champions),
        "Significant": mean(c["groups_significant"] for c in champions),
        "Modules": mean(len(c["modules"]) for c in champions),
        "With I > M": mean(sum(map(_stands_apart, c["modules"])) for c in champions),
    }


def _group(condition: GridCondition, replicate: int, group: dict[str, Any]) -> dict[str, Cell]:
    names = neuron_names(condition.champion_hidden)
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
