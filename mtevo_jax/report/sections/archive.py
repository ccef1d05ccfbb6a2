"""Archives: what they hold, and how their coverage and QD score grow and compare."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import EngFormatter
from scipy.spatial import KDTree

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.report import plots
from mtevo_jax.report.curves import Curve, read_curves
from mtevo_jax.report.data import PENALTY, Measure, ReportData
from mtevo_jax.report.document import Section, capitalised, listed
from mtevo_jax.report.figures import ReportFigure, short, short_names
from mtevo_jax.report.sections.differences import differences_section
from mtevo_jax.report.sections.learning import BAND, HEIGHT
from mtevo_jax.report.sections.scores import add_means, summary_rows
from mtevo_jax.report.sections.sweep import sweep_section
from mtevo_jax.results.archives import ADDED, StoredArchive, added_when_full
from mtevo_jax.study.condition import Scoring

MEANING = (
    "Coverage is the share of the archive's cells that hold an elite. The QD score is the sum, "
    "over those cells, of the elite's fitness plus an offset."
)


SHADES = "viridis"
PIXELS = 400  # along each side of a picture of Voronoi cells


def archive_section(data: ReportData) -> Section:
    primary = data.study.report.primary
    scores = {k: v for c in data.conditions.values() for k, v in c.evolver.archive_scores.items()}
    scores = dict(sorted(scores.items(), key=lambda item: item[0] != primary))
    is_common = all(c.evolver.archive_scores for c in data.conditions.values())
    section = Section("Archives", leads=primary in scores or (is_common and not primary))
    _add_maps(section, data.featured)
    if not scores:
        return section
    section.method = MEANING
    if ADDED in data.runs:
        added = f"{data.runs[ADDED].max():.4g}, so that no elite lowers a score"
        section.method += f" Every offset was raised by {added}."
    section.blocks.insert(0, section.method)
    if curves := [curve for curve in read_curves(data) if curve.condition.evolver.archive_scores]:
        caption = f"The archives as they fill, against the evaluations so far. {BAND}"
        section.plot("archive-growth", caption, _draw, data, curves, scores)

    def scoring(condition: Any, _: str) -> Scoring:
        own = condition.evolver.archive_settings | {PENALTY: condition.common.links.penalty}
        return data.criterion.scorings[condition.name] | own

    having = data.of(name for name, c in data.conditions.items() if c.evolver.archive_scores)
    measures = [having.measure(key, label, [key], scoring) for key, label in scores.items()]
    rows = [row for m in measures for row in summary_rows(m.label, m.of(having.tabled))]
    section.table("archive", "Means over the runs, with 95% intervals.", rows)
    for measure in measures:
        add_means(section, having, measure, is_answer=True)
        if len(having.conditions) > 1:
            _include(section, sweep_section(having, [measure]), measure)
            _include(section, differences_section(having, [measure]), measure)
    return section


def _include(section: Section, other: Section, measure: Measure) -> None:
    """Add a general section's results on that measure. Its prose is in the report already."""
    section.findings += other.findings
    section.gaps += other.gaps
    section.verdicts += other.verdicts
    section.answer += other.answer
    for block in (block for block in other.blocks if not isinstance(block, str)):
        name = f"{measure.name.replace('_', '-')}-{block.name}"
        caption = f"On {measure.label}. {block.caption}"
        section.blocks.append(replace(block, name=name, caption=caption))


def _add_maps(section: Section, data: ReportData) -> None:
    archives, numbers = {}, []
    for name, condition in data.conditions.items():
        runs, by = data.ranked_runs(name), [*condition.evolver.archive_scores][-1:]
        if "archive" not in runs or runs.archive.isna().all():
            continue
        run = runs.sort_values(by, ascending=False, kind="stable").iloc[len(runs) // 2]
        with data.examining(f"An archive of {name}"):
            if (archive := data.load(StoredArchive, run, "archive")).members.empty:
                raise InputError("that of its median run is empty")
            archives[name] = archive
            numbers.append(str(run.replicate))
    ids = f"replicate{'s' if len(numbers) > 1 else ''} {listed(numbers)}"
    caption = f"The last archive of each median run ({ids}), coloured by fitness. White is empty."
    if any(len(archive.header.descriptors) > 2 for archive in archives.values()):
        caption += " Only two dimensions are drawn, with the fittest member in front."
    if archives:
        section.plot("archive", caption, _draw_maps, data, archives)


def _draw(
    data: ReportData, curves: list[Curve], scores: dict[str, str], figure: ReportFigure
) -> None:
    every = figure.panels(len(scores), height=HEIGHT, min_width=1.9, beside=0)
    labels = short_names(curve.label for curve in curves)
    for axes, (column, name) in zip(every, scores.items(), strict=True):
        for curve in curves:
            across, values = curve.evaluations(data), curve.columns[column]
            if column == "qd_score" and ADDED in data.runs:
                added = added_when_full(data.runs)[curve.condition.name]
                values = values + curve.columns["coverage"] * added
            line = plots.draw_band(axes, across, values, curve.colour, "-")
            figure.key[labels[curve.label]] = line
        axes.set(xlabel="Evaluations", ylabel=capitalised(name))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_maps(data: ReportData, archives: dict[str, StoredArchive], figure: ReportFigure) -> None:
    """A panel for each condition's archive, all on one scale of colours."""
    fitness = plots.drawable(np.hstack([a.members.fitness for a in archives.values()], dtype=float))
    scale = Normalize(fitness.min(), fitness.max())
    for name, axes in plots.condition_panels(figure, list(archives), figure.bar_room).items():
        _draw_archive(axes, archives[name], scale)
        data.world.backdrop(axes, data.conditions[name])
    figure.colour_bar(ScalarMappable(scale, SHADES), "Fitness")


def _draw_archive(axes: Axes, archive: StoredArchive, scale: Normalize) -> None:
    """Draw its first two dimensions. Where it has more, the fittest member shows."""
    names, picture = archive.header.descriptors[:2], _picture(archive)
    if picture is not None:
        across, up = [*(archive.header.ranges or ()), (0, 1)][:2]
        image = axes.imshow(picture.T, SHADES, scale, origin="lower", aspect="auto")
        image.set(extent=(*across, *up), interpolation="none")
    else:
        ordered = archive.members.sort_values("fitness", kind="stable")
        columns = [*[*names, "fitness"][:2], "fitness"]
        x, y, shades = plots.drawable(ordered[columns].to_numpy(float)).T
        many = len(ordered) > plots.MAX_POINTS
        dots = axes.scatter(x, y, 6 if many else 12, shades, cmap=SHADES, norm=scale)
        dots.set(linewidth=0, rasterized=many)
    axes.set_xlabel(short(names[0], 28))
    if len(names) > 1 or picture is None:
        axes.set_ylabel(short([*names, "Fitness"][1], 28))
    else:
        axes.set_yticks([])


def _picture(archive: StoredArchive) -> np.ndarray | None:
    """The fitness at each place of a regular raster; None if only dots can show the members."""
    header, members = archive.header, archive.members
    if header.ranges is None or (header.centres is not None and len(header.ranges) != 2):
        return None
    fitness = np.full(np.prod(header.shape or len(header.centres or [])), np.nan)
    fitness[members.cell] = plots.drawable(members.fitness.astype(float))
    if header.shape is not None:
        across, up = [*header.shape, 1][:2]
        return np.fmax.reduce(fitness.reshape(across, up, -1), axis=2)
    low, high = np.transpose(header.ranges)
    steps = (np.arange(PIXELS) + 0.5) / PIXELS
    pixels = np.stack(np.meshgrid(steps, steps, indexing="ij"), axis=2)
    return fitness[KDTree((np.array(header.centres) - low) / (high - low)).query(pixels)[1]]
