"""Archives: what they hold, and how their coverage and QD score grow and compare."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from matplotlib.ticker import EngFormatter

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.report.archive_maps import draw_archives
from mtevo_jax.report.data import PENALTY, ReportData
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short_names
from mtevo_jax.report.learning_curves import Learning, read_learning
from mtevo_jax.report.means import add_means, summary_cells
from mtevo_jax.report.plots import draw_band
from mtevo_jax.report.sections.comparisons import comparisons_section
from mtevo_jax.report.sections.learning import BAND, HEIGHT, evaluations_along
from mtevo_jax.report.sections.sweep import sweep_section
from mtevo_jax.report.style import dashes
from mtevo_jax.report.wording import capitalised, listed
from mtevo_jax.results.archives import ADDED, StoredArchive
from mtevo_jax.study.parts import Scoring
from mtevo_jax.study.report_settings import ReportSettings

MEANING = (
    "Coverage is the share of the archive's cells that hold an elite. The QD score is the sum, "
    "over those cells, of the elite's fitness plus an offset."
)


@dataclass
class ArchiveScore(ReportData):
    """The runs that have one score of their archives, as if that were the study's only measure."""

    whole: Any = None  # the report's own data
    column: str = ""
    name: str = ""

    def __post_init__(self) -> None:
        own = {"criterion": self.column, "unit": self.name, "arena_table": None}
        vars(self).update(own, shares_replicates=self.whole.shares_replicates)

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        return {self.column: [self.column]}

    @property
    def settings(self) -> ReportSettings:
        """Only the conditions that have an archive can be compared."""
        asked, names = self.study.report, self.by_condition
        return asked.model_copy(
            update={
                "margin": self.margin_of(self.column),
                "control": asked.control if asked.control in names else None,
                "contrasts": [pair for pair in asked.contrasts if set(pair) <= set(names)],
            }
        )

    def label(self, measure: str) -> str:
        return self.name

    def scoring(self, condition: Any, measure: str) -> Scoring:
        of_the_task = self.whole.scoring(condition, self.whole.criterion)
        penalty = {PENALTY: condition.common.links.penalty}
        return of_the_task | condition.algorithm.archive_settings | penalty


def archive_section(data: ReportData) -> Section:
    scores = {k: v for c in data.conditions for k, v in c.algorithm.archive_scores.items()}
    scores = dict(sorted(scores.items(), key=lambda item: item[0] != data.settings.primary))
    section = Section("Archives", leads=data.settings.primary in scores)
    if scores:
        section.method = MEANING
        if ADDED in data.runs:
            section.method += (
                f" Every offset was raised by {data.runs[ADDED].max():.4g}, the least with which "
                "no elite of a last archive lowers its score."
            )
        section.blocks.append(section.method)
    _add_maps(section, data.featured)
    if not scores:
        return section
    curves = [one for one in read_learning(data)[0] if one.condition.algorithm.archive_scores]
    if curves:
        caption = f"The archives as they fill, against the evaluations so far. {BAND}"
        section.blocks.append(Plot("archive-growth", caption, partial(_draw, data, curves, scores)))
    runs = data.of([c.name for c in data.conditions if c.algorithm.archive_scores]).runs
    views = [
        ArchiveScore(data.folder, data.study, runs, whole=data, column=column, name=name)
        for column, name in scores.items()
    ]
    rows: list[dict[str, Cell]] = [
        {"Measure": view.name, "Condition": name, **summary_cells(values)}
        for view in views
        for name, values in view.measure(view.column)[view.tabled].items()
    ]
    section.blocks.append(Table("archive", "Means over the runs, with 95% intervals.", rows))
    for view in views:
        add_means(section, view, view.column, list(view.by_condition))
        if len(view.conditions) > 1:
            for build in (sweep_section, comparisons_section):
                _merge(section, build(view), view)
    return section


def _add_maps(section: Section, data: ReportData) -> None:
    archives, numbers = {}, []
    for name, runs in data.by_condition.items():
        if "archive" not in runs or runs.archive.isna().all():
            continue
        by = [*data.condition(name).algorithm.archive_scores][-1:] or [data.champion_column]
        run = runs.sort_values(by, ascending=False, kind="stable").iloc[len(runs) // 2]
        try:
            archive = data.load(StoredArchive, run, "archive")
        except InputError as error:
            section.gaps.append(data.unreadable(f"An archive of {name}", error))
            continue
        if archive.members.empty:
            section.gaps.append(f"What the archive of {name} holds: its median run's is empty.")
            continue
        archives[name] = archive
        numbers.append(str(run.replicate))
    if not archives:
        return
    caption = (
        "The last archive of each condition's median run, coloured by fitness "
        f"(replicate{'s' if len(numbers) > 1 else ''} {listed(numbers)}). White is empty."
    )
    if any(len(one.header.descriptors) > 2 for one in archives.values()):
        caption += " Only two dimensions are drawn, with the fittest member in front."
    section.blocks.append(Plot("archive", caption, partial(draw_archives, data, archives)))


def _merge(section: Section, other: Section, view: ArchiveScore) -> None:
    """Its tables and figures get names of their own. Its prose is in the report already."""
    section.findings += other.findings
    section.gaps += [gap for gap in other.gaps if gap not in section.gaps]
    prefix = view.column.replace("_", "-")
    section.blocks += [
        dataclasses.replace(
            block, name=f"{prefix}-{block.name}", caption=f"On {view.name}. {block.caption}"
        )
        for block in other.blocks
        if not isinstance(block, str)
    ]


def _draw(
    data: ReportData, curves: list[Learning], scores: dict[str, str], figure: ReportFigure
) -> None:
    every = figure.panels(len(scores), height=HEIGHT, min_width=1.9, beside=0)
    labels, legend = short_names([one.label for one in curves]), {}
    for axes, (column, name) in zip(every, scores.items(), strict=True):
        for one in curves:
            across, values = evaluations_along(data, one), one.curves.columns[column]
            if column == "qd_score" and ADDED in data.runs:
                runs = data.by_condition[one.condition.name]
                values = values + one.curves.columns["coverage"] * (runs[ADDED] * runs.cells).max()
            legend[one.label] = draw_band(axes, across, values, one.colour, dashes(0))
        axes.set(xlabel="Evaluations", ylabel=capitalised(name))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.legend_below([(line, labels[label]) for label, line in legend.items()])
