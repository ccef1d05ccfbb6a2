"""Make room for the text of a panel that has been laid out."""

from collections.abc import Sequence
from itertools import combinations, pairwise

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, FuncFormatter, NullFormatter

from mtevo_jax.report.labels import wrapped

TICK_GAP = 0.5  # times the font's size, between ticks that lie side by side
OVERHANG = 0.08  # inches by which a title may be wider than its panel


class _Thinned(FixedLocator):
    """Ticks that remain of more. Unlike those that a drawing places, any may be left out."""


def wrap_titles(axes: Axes, originals: dict[Text, str]) -> bool:
    """Whether any changed. `originals` remembers each as it was before it was first wrapped."""
    inches = axes.figure.dpi_scale_trans.inverted()
    cell = axes.get_position(original=True).transformed(axes.figure.transSubfigure + inches)
    rooms = {axes.title: cell.width, axes.xaxis.label: cell.width, axes.yaxis.label: cell.height}
    has_changed = False
    for text, room in rooms.items():
        before, size = text.get_text(), float(text.get_fontsize())
        if wrapped(before, room + OVERHANG, size) != before:
            text.set_text(wrapped(originals.setdefault(text, before), room + OVERHANG, size))
            has_changed = True
    return has_changed


def space_ticks(axis: Axis) -> bool:
    """Turn or thin ticks that crowd each other, and say whether any changed."""
    axis.set_minor_formatter(NullFormatter())
    labels = _drawn_ticks(axis)
    if axis.get_major_formatter().get_offset():
        # A factor such as 1e30 would stand by itself in a corner, where a title may be.
        axis.set_major_formatter(FuncFormatter(_in_full))
        return True
    is_placed = type(axis.get_major_locator()) is FixedLocator
    if not _are_crowded(axis, list(labels.values())):
        # A layout changes the room for ticks, so it may bring new ones that it left no room for.
        is_cut_off = _is_across(axis) and any(map(_is_cut_off, labels.values()))
        if is_cut_off and not is_placed:
            axis.set_major_locator(_Thinned(list(labels)))
        return is_cut_off
    if _is_across(axis) and is_placed and not next(iter(labels.values())).get_rotation():
        axis.set_tick_params(labelrotation=90)
        return True
    axis.set_major_locator(_Thinned(_spaced(axis, labels)))
    return True


def _spaced(axis: Axis, labels: dict[float, Text]) -> list[float]:
    """Every second tick, or third and so on. Two make a scale, which matters more than a 0."""
    places = list(labels)
    for step in range(2, len(places)):
        choices = [places[start::step] for start in range(step)]
        for kept in sorted(choices, key=lambda some: 0 not in some):
            if len(kept) > 1 and not _are_crowded(axis, [labels[place] for place in kept]):
                return kept
    return places[:1]


def any_overlap(texts: Sequence[Text]) -> bool:
    boxes = [text.get_window_extent() for text in texts]
    return any(one.overlaps(other) for one, other in combinations(boxes, 2))


def _in_full(value: float, _: object) -> str:
    return f"{value:.12g}".replace("-", "\N{MINUS SIGN}")


def _is_cut_off(text: Text) -> bool:
    assert text.figure is not None
    left, right = text.get_window_extent().intervalx
    return left < 0 or right > text.figure.bbox.width


def _is_across(axis: Axis) -> bool:
    return axis is axis.axes.xaxis


def _drawn_ticks(axis: Axis) -> dict[float, Text]:
    """By their places, in order."""
    low, high = sorted(axis.get_view_interval())
    slack, places = high / 1e9 - low / 1e9, axis.get_majorticklocs()
    labels = axis.get_majorticklabels() if axis.axes.axison else []
    return {
        float(place): label
        for place, label in sorted(zip(places, labels, strict=False), key=lambda tick: tick[0])
        if low - slack <= place <= high + slack and label.get_text()
    }


def _are_crowded(axis: Axis, labels: Sequence[Text]) -> bool:
    if not labels:
        return False
    is_in_line = _is_across(axis) and not labels[0].get_rotation()
    gap = TICK_GAP * float(labels[0].get_fontsize()) * axis.figure.dpi / 72 if is_in_line else 0.5
    boxes = [label.get_window_extent() for label in labels]
    spans = sorted(tuple(box.intervalx if _is_across(axis) else box.intervaly) for box in boxes)
    return any(after[0] - before[1] < gap for before, after in pairwise(spans))
