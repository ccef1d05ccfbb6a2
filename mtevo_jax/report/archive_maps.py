"""A run's archive as a heat map of fitness over its descriptor."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from scipy.spatial import KDTree

from mtevo_jax.report.data import ReportData
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short, short_names
from mtevo_jax.report.plots import MAX_POINTS, drawable
from mtevo_jax.results.archives import StoredArchive

SHADES = "viridis"
PIXELS = 400  # along each side of a picture of Voronoi cells


def draw_archives(
    data: ReportData, archives: Mapping[str, StoredArchive], figure: ReportFigure
) -> None:
    """A panel for each condition's, all on one scale of colours."""
    fitness = drawable(
        np.concatenate([one.members.fitness for one in archives.values()], dtype=float)
    )
    scale = Normalize(fitness.min(), fitness.max())
    aspect = max(data.descriptor_aspect(data.condition(name)) for name in archives)
    height = 3.2 if len(archives) == 1 else 2.2
    every = figure.panels(
        len(archives), height=height, aspect=aspect, min_width=1.9, beside=figure.bar_room
    )
    labels = short_names(list(archives))
    for axes, (name, archive) in zip(every, archives.items(), strict=True):
        draw_archive(axes, archive, scale)
        data.draw_over_descriptors(axes, data.condition(name))
        axes.set_title(labels[name])
    figure.colour_bar(ScalarMappable(scale, SHADES), "Fitness")


def draw_archive(axes: Axes, archive: StoredArchive, scale: Normalize) -> None:
    """Over its first two dimensions. Where it has more, the fittest member shows."""
    header, members = archive.header, archive.members
    names, picture = header.descriptors[:2], _picture(archive)
    if picture is not None and header.ranges is not None:
        across, up = [*header.ranges, (0, 1)][:2]
        axes.imshow(
            np.ma.masked_invalid(picture.T),
            SHADES,
            scale,
            extent=(*across, *up),
            origin="lower",
            aspect="auto",
            interpolation="none",
        )
    else:
        ordered = members.sort_values("fitness", kind="stable")
        x, y = (drawable(ordered[name].astype(float)) for name in [*names, "fitness"][:2])
        many, shades = len(ordered) > MAX_POINTS, drawable(ordered.fitness.astype(float))
        axes.scatter(
            x, y, 6 if many else 12, shades, cmap=SHADES, norm=scale, linewidths=0, rasterized=many
        )
    axes.set_xlabel(short(names[0], 28))
    if len(names) > 1:
        axes.set_ylabel(short(names[1], 28))
    elif picture is None:
        axes.set_ylabel("Fitness")
    else:
        axes.set_yticks([])


def _picture(archive: StoredArchive) -> np.ndarray | None:
    """The fitness at each place of a regular raster; None if only dots can show the members."""
    header, members = archive.header, archive.members
    if header.ranges is None or (header.centres is not None and len(header.ranges) != 2):
        return None
    fitness = np.full(np.prod(header.shape or len(header.centres or [])), np.nan)
    fitness[members.cell] = drawable(members.fitness.astype(float))
    if header.shape is not None:
        across, up = [*header.shape, 1][:2]
        return np.fmax.reduce(fitness.reshape(across, up, -1), axis=2)
    low, high = np.transpose(header.ranges)
    steps = (np.arange(PIXELS) + 0.5) / PIXELS
    pixels = np.stack(np.meshgrid(steps, steps, indexing="ij"), axis=2)
    return fitness[KDTree((np.array(header.centres) - low) / (high - low)).query(pixels)[1]]
