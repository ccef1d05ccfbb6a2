"""What is wrong with a figure's text, from the boxes that are drawn."""

from itertools import combinations
from unittest.mock import patch

from matplotlib.text import Text

SLACK = 1  # pixels
MIN_PANEL = 0.2  # inches


def drawn_texts(figure):
    """Each text that a drawing of it really draws, with its box."""
    boxes, draw = {}, Text.draw

    def noting(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            boxes[text] = text.get_window_extent(renderer).padded(-SLACK)

    with patch.object(Text, "draw", noting):
        figure.draw_without_rendering()
    return boxes


def faults(figure):
    """Texts that overlap, are cut off, or lie on a panel that is not theirs; and crushed panels."""
    texts, whole = drawn_texts(figure), figure.bbox
    found = [
        f"{one.get_text()!r} overlaps {other.get_text()!r}"
        for one, other in combinations(texts, 2)
        if texts[one].overlaps(texts[other])
    ]
    legends = [legend.get_window_extent().padded(-SLACK) for legend in figure.legends]
    named = [(repr(text.get_text()), box) for text, box in texts.items()]
    for name, box in named + [("the legend", box) for box in legends]:
        if not (whole.contains(*box.min) and whole.contains(*box.max)):
            found.append(f"{name} is cut off")
    for axes in figure.axes:
        outside = [text for text in texts if text not in axes.texts]
        found += [
            f"{t.get_text()!r} lies on a panel" for t in outside if texts[t].overlaps(axes.bbox)
        ]
        found += ["the legend lies on a panel" for box in legends if box.overlaps(axes.bbox)]
        if axes.get_label() != "<colorbar>" and min(axes.bbox.size) < MIN_PANEL * figure.dpi:
            found.append("a panel is crushed")
    return found


def faults_of(report, width, font_size):
    """By the name of each figure that has any."""
    figures = {name: plot.figure(width, font_size) for name, plot in report.plots.items()}
    return {name: found for name, figure in figures.items() if (found := faults(figure))}
