"""Retests: how the champions score under other settings, and which condition does best there."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import pandas as pd

from mtevo_jax.inputs.files import read_json
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.report import comparisons, plots
from mtevo_jax.report import statistics as stats
from mtevo_jax.report.data import ReportData, differing_keys, grouped_alike
from mtevo_jax.report.document import Section, capitalised, listed, setting_text
from mtevo_jax.report.figures import INK, ReportFigure, short_names
from mtevo_jax.report.sections.scores import summary_cells
from mtevo_jax.study.retests import Retest, read_retest
from mtevo_jax.study.study import MAX_SHOWN

JOB = "mtevo_jax.runner.retesting:scores"
PUBLISHED = "published"  # a paper's own controller, which is retested beside the champions
METHOD = (
    "A retest scored the champions under other settings, on trials that a replicate's conditions "
    "shared, with Holm's correction for all its comparisons."
)


def retests_of(data: ReportData) -> list[Retest]:
    """The study's retests and then the folder's, if it has the conditions that they name."""
    every = list(data.study.retest)
    for path in sorted(data.folder.retests_path.glob("*.json")):
        with data.examining("A retest"):
            every.append(read_retest(read_json(path), data.study.world_type, str(path), {}))
    return [*{r.name: r for r in every if data.study.can_do(r)}.values()]


def retest_rows(data: ReportData, retest: Retest, network: Any = None) -> pd.DataFrame:
    """The stored scores, indexed by the number of the point. Any others are noted as missing.

    `network` is a paper's controller, to test in place of each champion.
    """

    @cache  # since hashing a user's code for each replicate would be slow
    def start_of(name: str) -> tuple[Any, list[str | None]]:
        own = retest.start(conditions, name)
        return own, [code.version for code in own.robot_code]

    def job(run: pd.Series) -> Any:
        own, versions = start_of(run.condition)
        champion = network or data.load(SavedNetwork, run, "champion").table
        arguments = retest, own, data.study.seed, int(run.replicate), champion, versions
        return None if None in versions else arguments

    kind = f"{retest.name}-{PUBLISHED}" if network else retest.name
    conditions, rows = data.study.by_name, []
    for _, run in data.of(retest.only or conditions).runs.iterrows():
        name = {"condition": PUBLISHED if network else run.condition, "replicate": run.replicate}
        found = zip(retest.labels, data.analysis(kind, run, JOB, job) or (), strict=False)
        # `name` stands first, and also wins over a part score with one of its keys.
        rows += [name | label | scores | name for label, scores in found]
    return pd.DataFrame(rows, [n % len(retest.labels) for n in range(len(rows))])


def robustness_section(data: ReportData) -> Section:
    section = Section("Robustness", leads=bool(data.study.retest))
    family: list[comparisons.Comparison] = []
    for retest in retests_of(data):
        tested = data.of(retest.only or [*data.tabled, *data.featured.conditions])
        if len(rows := retest_rows(tested, retest)) < len(tested.runs) * len(retest.labels):
            section.gap(f"All of {_title(retest)}", "it lacks champions. Run it again")
        hosts = {name: name for name in dict.fromkeys(rows.get("condition", ()))}
        for name in filter(partial(data.published, "controllers"), tested.conditions):
            network = data.published("controllers", name)
            if len(own := retest_rows(data.of([name]), retest, network)):
                rows, hosts[PUBLISHED] = pd.concat([rows, own]), name
        if hosts:
            found = _add_retest(section, data, retest, rows, hosts)
            # A retest that was added afterwards must not displace the study's own question.
            if not data.study.retest or retest.name in [own.name for own in data.study.retest]:
                family += found
    section.answer += comparisons.gist("the retests", family, margin=data.criterion.margin)
    return section


def _add_retest(
    section: Section, data: ReportData, retest: Retest, rows: pd.DataFrame, hosts: dict[str, str]
) -> list[comparisons.Comparison]:
    """`hosts` has the names in `rows`, each with the condition in whose runs it was tested."""
    title = _title(retest)
    tests = {n: retest.at_each_point(retest.start(data.study.by_name, c)) for n, c in hosts.items()}
    parts, means, columns, pairs = rows.loc[:, "fitness":].columns[1:], [], {}, []
    plain = {name + _place(label): name for name in hosts for label in retest.labels}
    for point, label in enumerate(retest.labels):
        scorings = {name: data.world.scoring(tests[name][point], "validation") for name in hosts}
        place, scored = _place(label), {}
        for name, own in rows.loc[[point]].set_index("replicate").groupby("condition", sort=False):
            columns[name + place] = scores = own.fitness.astype(float).fillna(stats.INVALID)
            others = own[parts].astype(float).mean().add_prefix("Mean ").to_dict()
            means.append(label | {"Condition": name} | summary_cells(scores) | others)
            scored[name] = scorings[name]
        alike = comparisons.chosen_pairs(data.study.report, grouped_alike(scored))
        pairs += [(first + place, second + place) for first, second in alike]
        if differing := listed(differing_keys(list(scorings.values()))):
            why = f"their tests still differ in {differing}. Give the retest --like CONDITION"
            section.gap(f"Which condition is best in {title}", why)
    table = pd.DataFrame(columns)
    family = comparisons.paired_differences(table, pairs)
    family = [replace(c, first=plain[c.first]) for c in family]  # so the point is named once
    comparisons.conclude(section, title, family, margin=data.criterion.margin)
    world = f"the world of {retest.like}" if retest.like else "each champion's own world"
    caption = f"Means over the champions in {title}, with 95% intervals. It starts from {world}."
    # `only` may leave out all that the other figures show.
    shown = [n for n in hosts if hosts[n] in data.featured.conditions] or [*hosts][:MAX_SHOWN]
    section.method = METHOD
    section.plot(retest.name, caption, _draw, data, retest, table, shown)
    section.table(retest.name, f"The means in {title}.", means)
    comparisons.comparison_table(section, f"{retest.name}-tests", {"retest": family})
    return family


def _title(retest: Retest) -> str:
    return f"the retest of {listed([*retest.vary]) or 'no change'}"


def _place(label: dict[str, Any], leaving_out: str | None = None) -> str:
    """Name a point by its settings, after a space."""
    keys = [key for key in label if key != leaving_out]
    return f" ({', '.join(f'{key} = {setting_text(label[key])}' for key in keys)})" if keys else ""


def _draw(
    data: ReportData, retest: Retest, table: pd.DataFrame, names: list[str], figure: ReportFigure
) -> None:
    """The setting with the most values lies along x, and the others get a panel for each value."""
    across = max(retest.vary, key=lambda key: len(retest.vary[key]), default="")
    panels: dict[str, dict[Any, str]] = {}
    for label in retest.labels:
        level = v if type(v := label.get(across, "")) in (int, float) else setting_text(v)
        panels.setdefault(_place(label, across)[2:-1], {})[level] = _place(label)
    every = figure.panels(min(len(panels), MAX_SHOWN), height=1.9, sharey=True)
    for axes, (title, places) in zip(every, panels.items(), strict=False):
        x = sorted(places, key=lambda level: 0 if isinstance(level, str) else level)
        for name, words in short_names(names).items():
            shade = data.colour_of(name) if name in data.conditions else INK
            means, lows, highs = plots.mean_bounds(table[name + places[level]] for level in x)
            axes.vlines(x, lows, highs, color=shade, alpha=0.6)
            (figure.key[words],) = axes.plot(x, means, "o-", color=shade, markersize=3)
        axes.set(title=title.replace(", ", "\n"), xlabel=across)
    if (sizes := stats.valid_means(table).abs()).max() > 100 * sizes.min() > 0:
        axes.set_yscale("symlog", linthresh=sizes.min() / 2)  # as a swarm's cost does with its size
        axes.yaxis.set_major_formatter("{x:g}")
    figure.label_left(capitalised(data.world.unit))
