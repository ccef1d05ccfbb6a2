"""Lesions: what each hidden neuron is worth to the two tasks."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.comparisons import HIGHER, Comparison, conclude, holm
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Row, Section, listed, with_interval
from mtevo_jax.report.figures import GREY, ReportFigure
from mtevo_jax.report.plots import draw_dots
from mtevo_jax.report.statistics import clustered_change, clustered_correlation
from mtevo_jax.worlds.grid.report import data as grid

# By the number removed beforehand: for each champion, a (climb, avoid) row for each removal.
Losses = dict[int, list[np.ndarray]]


def lesions_section(data: ReportData) -> Section:
    section, conditions = Section("Lesions"), grid.analysable(data)
    on_both = [c for c in conditions if grid.final_task(c) == "both"]
    suited = [c.name for c in on_both if grid.hidden_in_champions(c)]
    if others := [c.name for c in conditions if c.name not in suited]:
        why = "that needs hidden neurons, and a run that ends on the task both"
        section.gap(f"What lesions cost the champions of {listed(others)}", why)
    if not (found := {name: losses for name in suited if (losses := _losses(data, name))}):
        return section
    section.method = (
        "Each hidden neuron of a champion was removed in turn, and the losses on the two tasks "
        "were correlated, with a jackknife interval over champions."
    )
    shown = "joint" if "joint" in found else next(iter(found))
    published = data.published("lesion correlations", shown)
    caption = (
        f"What each removal from the champions of {shown} costs. Harmless ones are only counted, "
        "and a larger dot stands for several. The panels have their own scales."
    ) + (data.note("lesions") if published else "")
    section.say(
        "Each hidden neuron is removed in turn, and the losses are the falls in the two "
        "parts of training quality. This is repeated ten times after removing 3, or 5, others at "
        "random. An interval needs five champions. A robot that runs out of energy also loses its "
        "climb score, so some correlation comes from the rules alone."
    )
    section.plot("lesions", caption, _draw, found[shown], data.featured.colour_of(shown))
    caption = "Pearson's r of the losses, and its change, with Holm's correction by condition."
    rows = [row for name, losses in found.items() for row in _rows(data, name, losses)]
    section.table("lesions", caption, rows)
    if (intact := clustered_correlation(found[shown][0])) is None:
        section.gap(f"Whether lesions of {shown} hurt both tasks", "a loss never varies")
        return section
    paper = f"; the paper's is {published[0]}, and lower after earlier losses" if published else ""
    result = f"the losses in climb and in avoid have a correlation of {with_interval(intact)}"
    section.findings.append(f"When a champion of {shown} loses a hidden neuron, {result}{paper}.")
    changes = list(_changes(found[shown]).values())
    conclude(section, "the correlation of the two losses", changes, HIGHER)
    return section


def _losses(data: ReportData, name: str) -> Losses:
    losses: Losses = {}
    given = partial(grid.champion_job, data, "both")
    for champion in data.analyses("lesions", name, f"{grid.JOBS}:lesions", given).values():
        for before, removals in champion.items():
            pairs = np.column_stack([removals["climb_loss"], removals["avoid_loss"]])
            losses.setdefault(int(before), []).append(pairs)
    return losses


def _changes(losses: Losses) -> dict[int, Comparison]:
    """Compare each correlation with the whole network's, by the number removed beforehand."""
    tests = {n: clustered_change(losses[0], champions) for n, champions in losses.items() if n}
    family = holm(
        Comparison.of(f"a champion without {n} neurons", "a whole one", test, "the change")
        for n, test in tests.items()
    )
    return dict(zip(tests, family, strict=True))


def _rows(data: ReportData, name: str, losses: Losses) -> Iterator[Row]:
    changes, published = _changes(losses), data.published("lesion correlations", name) or {}
    for before, champions in losses.items():
        r, change = clustered_correlation(champions), changes.get(before)
        holms = change.row(value="Change") if change else {}
        yield {
            "Condition": name,
            "Removed before": before,
            "Champions": len(champions),
            "Removals": sum(map(len, champions)),
            **({"r": r.value, **r.cells} if r else {"Note": "a loss never varies"}),
            "Paper's r": published.get(before),
            **{key: holms.get(key) for key in ("Change", "Holm from", "Holm to", "p, Holm")},
        }


def _draw(losses: Losses, shade: str, figure: ReportFigure) -> None:
    every = figure.panels(len(losses), height=1.7, min_width=2, beside=0.2)
    for axes, (before, champions) in zip(every, losses.items(), strict=True):
        points, r = np.concatenate(champions), clustered_correlation(champions)
        harmful = points[points.any(axis=1)]
        places, counts = np.unique(harmful, axis=0, return_counts=True)
        axes.axhline(0, color=GREY, linewidth=0.5)
        axes.axvline(0, color=GREY, linewidth=0.5)
        draw_dots(axes, places[:, 0], places[:, 1], shade, 9 * np.sqrt(counts), 0.6)
        title = f"After losing {counted(before, 'neuron')}" if before else "Whole networks"
        title += f"\nr = {r.value:.2f}" if r else ""
        title += f"\nNo change in {len(points) - len(harmful):,} of {len(points):,}"
        axes.set(title=title, xlabel="Loss in climb")
    figure.label_left("Loss in avoid")
