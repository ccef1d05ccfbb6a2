"""The champions' scores: each condition's mean, its runs, its rank and its evaluations."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes

from mtevo_jax.core.formatting import counted, formatted
from mtevo_jax.report import plots
from mtevo_jax.report import statistics as stats
from mtevo_jax.report.comparisons import failures
from mtevo_jax.report.curves import evaluations_of, spent_by_stage
from mtevo_jax.report.data import PENALTY, TEST, Measure, ReportData, is_within
from mtevo_jax.report.document import MAX_LISTED, Row, Section, capitalised, listed, with_interval
from mtevo_jax.report.figures import INK, ReportFigure, short_names
from mtevo_jax.report.statistics import INVALID
from mtevo_jax.results.records import INVALID_TRIALS
from mtevo_jax.study.condition import TASK
from mtevo_jax.study.study import MAX_SHOWN

INVALID_HEADING = "No valid score"


def scores_section(data: ReportData) -> Section:
    name, featured = data.world.score_name, data.featured
    section = Section(f"{capitalised(name)} of the champions", [_introduction(data)])
    for measure in data.reported:
        add_means(section, data, measure, is_answer=measure is data.lead)
    if len(data.reported) < len(data.measures):
        why = f"validation has training's task and seed, so it only repeats the training {name}"
        section.gap("How the champions do on a task that they were not trained on", why)
    if len(featured.conditions) < len(data.conditions):
        which = f"{len(featured.conditions)} that span the ranking on {data.ranked_on.label}"
        which = f"those that were asked for: {listed(data.chosen)}" if data.chosen else which
        section.say(f"Of {len(data.conditions):,} conditions, figures and analyses cover {which}.")
    caption = f"The scores of each run's champion. {plots.RUNS_KEY}"
    if unlike := listed([m.label for m in data.reported if m.differing(featured.conditions)]):
        caption += f" On {unlike} the conditions have different tests."
    alike = [measure for measure in data.reported if not measure.differing(data.screened)]
    ranks = {m.name: m.ranks(data.screened).to_dict() for m in alike if len(data.screened) > 1}
    rows = [row for m in data.reported for row in summary_rows(m.name, m.of(data.tabled))]
    for row in rows:
        row["Rank"] = ranks.get(str(row["Measure"]), {}).get(row["Condition"])
    section.table(name, "Means over the runs with a valid score, with 95% intervals.", rows)
    section.plot(name, caption + data.note(name), _draw_scores, featured)
    parts = [p for p in data.runs.select_dtypes(float) if p.startswith((*data.lead.columns,))]
    if parts != data.lead.columns:
        means = {n: stats.valid_means(data.by_condition[n][parts]).to_dict() for n in data.tabled}
        rows = [{"Condition": condition} | own for condition, own in means.items()]
        section.table("part-scores", f"The mean {data.lead.label}, and its part scores.", rows)
    names = data.chosen or data.screened
    if ranked := [measure for measure in alike if stats.valid_means(measure.of(names)).count()]:
        caption = "Each condition's mean, with its 95% interval, in order of rank on that measure."
        section.plot("ranking", caption + data.note("ranking"), _draw_ranking, data, ranked)
    _add_evaluations(section, data)
    return section


def add_means(section: Section, data: ReportData, measure: Measure, is_answer: bool) -> None:
    """Describe the conditions' scores and their failed runs, and call none the best."""
    label, table = measure.standing, measure.of(data.screened)
    failing = list(table.columns[(table == INVALID).any()])
    for name in failing[:MAX_LISTED]:
        text = f"In {name}, {failures(table[name])} for {label}."
        if len(rest := stats.valid(table[name])):
            text += f" The mean of the others is {with_interval(stats.mean_estimate(rest))}."
        section.findings.append(text)
    sentences = []
    if failing:
        total = counted(int((table == INVALID).sum(axis=None)), "run")
        sentences.append(f"There is no valid {label} in {total}, of {listed(failing)}.")
    counts = data.of(table).runs.filter([f"{name}_{INVALID_TRIALS}" for name in measure.columns])
    if count := int(counts.sum().sum()):
        runs = counted(int(counts.any(axis=1).sum()), "run")
        trials = f"{counted(count, 'trial')} that gave NaN or an infinity, in {runs}"
        section.findings.append(f"The {label} leaves out {trials}. It is the mean of the others.")
    if differing := measure.differing(table):
        section.gaps.append(_why_not_compared(data, measure, differing))
    sound = table.drop(columns=failing)
    if sound.size and not failing and (sound.fillna(0) == 0).all(axis=None):
        sentences.append(f"No run scored anything but 0 on {label}.")
    elif sound.size and (sound.shape[1] <= MAX_LISTED or not differing):
        caveat = ", but on different tests, so they cannot all be compared" if differing else ""
        sentences.append(f"Mean {label} {describe_means(sound, data.points)}{caveat}.")
    section.findings += sentences
    if is_answer:
        section.answer += sentences


def describe_means(table: pd.DataFrame, about: Mapping[str, str] = {}) -> str:
    """The means of a few columns, or the range of many, with any remarks `about` them."""
    means = stats.valid_means(table).sort_values(ascending=False, kind="stable")
    texts = formatted(list(means), means.max() / 10 - means.min() / 10)
    names = [f"{name} ({about[name]})" if name in about else name for name in means.index]
    each = [f"{text} for {name}" for text, name in zip(texts, names, strict=True)]
    if len(each) > 1 and texts[0] == texts[-1]:
        return f"is {texts[0]} in every condition"
    is_few = len(each) <= MAX_LISTED
    return f"is {listed(each)}" if is_few else f"ranges from {each[-1]} to {each[0]}"


def summary_rows(measure: str, table: pd.DataFrame) -> list[Row]:
    return [{"Measure": measure, "Condition": name, **summary_cells(table[name])} for name in table]


def summary_cells(scores: pd.Series) -> Row:
    """The mean of a condition's valid scores, and the number of runs that have none."""
    sample = stats.valid(scores)
    estimate, sd = stats.mean_estimate(sample), stats.standard_deviation(sample)
    row: Row = {"n": len(sample), INVALID_HEADING: int((scores == INVALID).sum()) or None}
    row |= {"Mean": estimate.value if len(sample) else None, "SD": sd if len(sample) > 1 else None}
    return row | estimate.cells


def _why_not_compared(data: ReportData, measure: Measure, differing: list[str]) -> str:
    label = measure.label
    if differing == [TASK]:
        reason = "they are scored on different tasks"
    elif differing == [PENALTY]:
        reason = f"their scores are net of different values of {PENALTY}"
    else:
        reason = f"they differ in {listed(differing)}, so a higher score may mean an easier test"
    text = f"Which condition is best on {label}: {reason}. Only those scored alike are compared."
    if measure.name not in data.measures:  # only champions can be scored again
        return text
    if any(is_within(key, "perturb") or is_within(key, "team") for key in differing):
        return f"{text} A retest can score them all alike."
    if any(is_within(key, data.study.world_type.defaults.arena_table or "") for key in differing):
        if TEST in data.measures:
            return f"{text} See {data.measures[TEST].label}, taken in the test_arena for all."
        return f"{text} Set test_arena to score them all in one arena."
    return text


def _introduction(data: ReportData) -> str:
    sentences = [data.world.scoring_method]
    if TEST in data.measures:
        sentences.append(f"The measure {TEST} is its score in the test_arena, the same for all.")
    if cycling := [name for name, c in data.conditions.items() if c.stages[-1].cycle]:
        where = f"In {listed(cycling)}, whose last stage alternates tasks"
        sentences.append(f"{where}, the champion and {data.criterion.label} are the last turn's.")
    if seeded := [name for name, c in data.conditions.items() if c.common.start_from]:
        how = "were seeded with saved networks, whose evaluations are not counted here"
        sentences.append(f"The first populations of {listed(seeded)} {how}.")
    return " ".join(sentences)


def _add_evaluations(section: Section, data: ReportData) -> None:
    rows: list[Row] = []
    for name in data.tabled:
        if stages := evaluations_of(data, data.conditions[name]):
            later = listed([*dict.fromkeys(f"{stage.later:,}" for stage in stages)])
            counts: Row = {"In generation 0": stages[0].first, "In each later one": later}
            total = round(sum(spent_by_stage(data, data.conditions[name])))
            rows.append({"Condition": name, **counts, "In a run": total})
    if len(rows) < len(data.tabled):
        section.gap("How many evaluations your own code made", "this folder is too old to say")
    caption = (
        "An evaluation scores one genome in training, on any number of trials. If runs differ in "
        "length, the last column is their mean."
    )
    section.table("evaluations", caption, rows)


def draw_tables(
    data: ReportData, tables: dict[str, pd.DataFrame], figure: ReportFigure
) -> list[Axes]:
    """A panel for each table of scores, with a row of runs for each condition."""
    labels = list(short_names(next(iter(tables.values()))).values())
    every = figure.row_panels([labels] * len(tables), plots.RUNS_ROW)
    for axes, (label, table) in zip(every, tables.items(), strict=True):
        for row, (name, scores) in enumerate(table.items()):
            plots.draw_runs(axes, row, scores, data.colour_of(name))
        axes.set_xlabel(capitalised(label.removeprefix("the ")))
    return every


def _draw_scores(data: ReportData, figure: ReportFigure) -> None:
    every = draw_tables(data, {m.label: m.scores for m in data.reported}, figure)
    for axes, measure in zip(every, data.reported, strict=True):
        for row, name in enumerate(data.conditions):
            if (mean := data.published_mean(measure, name)) is not None:
                figure.key["The paper's mean"] = plots.draw_published(axes, row, mean)
        if all(data.world.is_share(c, c.stages[-1].task) for c in data.conditions.values()):
            axes.set_xlim(*plots.UNIT_AXIS)


def _draw_ranking(data: ReportData, measures: list[Measure], figure: ReportFigure) -> None:
    """A condition with no valid score ranks last, so leaving it out moves no other."""
    names = data.chosen or data.screened
    scored = [(m, stats.valid_means(m.of(names)).dropna().index) for m in measures]
    ranked = [measure.ranks(data.screened)[own].sort_values() for measure, own in scored]
    if is_few := max(map(len, ranked)) <= MAX_SHOWN:
        labels = short_names(name for ranks in ranked for name in ranks.index)
        every = figure.row_panels([[f"{n}. {labels[c]}" for c, n in r.items()] for r in ranked])
    else:
        every = figure.panels(len(ranked), height=1.9, min_width=2, sharey=True)
        figure.label_left(f"Mean {data.world.unit}")
    for axes, measure, ranks in zip(every, measures, ranked, strict=True):
        means, lows, highs = plots.mean_bounds(measure.scores[name] for name in ranks.index)
        if is_few:
            shades = [*map(data.colour_of, ranks.index)]
            axes.hlines(range(len(ranks)), lows, highs, shades)
            axes.scatter(means, range(len(ranks)), 16, shades)
            axes.set_xlabel(f"Mean {measure.label}")
            continue
        many = len(ranks) > plots.MAX_POINTS
        axes.vlines(ranks, lows, highs, color="#bbbbbb", linewidth=1, rasterized=many)
        axes.plot(ranks, means, "o", color=INK, markersize=3, rasterized=many)
        axes.set(title=capitalised(measure.label), xlabel="Rank", xlim=(0, ranks.max() + 1))
        axes.locator_params(axis="x", integer=True)
