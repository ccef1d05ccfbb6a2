"""Text for a figure: measured, wrapped, and shortened without making two names alike."""

import re
import warnings
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"
MAX_LETTERS = 48


@lru_cache(maxsize=4096)
def text_width(text: str, size: float) -> float:
    """Of its longest line at that many points, in inches, with some to spare for other fonts."""
    font = FontProperties(family="DejaVu Sans", size=size)
    with warnings.catch_warnings(action="ignore"):  # of a letter that the font lacks
        lines = [
            text_to_path.get_text_width_height_descent(x, font, False) for x in text.split("\n")
        ]
    return 1.08 * max(width for width, *_ in lines) / 72


def wrapped(text: str, inches: float, size: float) -> str:
    """In lines of that width, broken between words where that is enough."""
    if text_width(text, size) <= inches:
        return text
    lines = [""]
    for word in re.findall(r"\n|[^ \n]+ *", text):
        if word == "\n":
            lines.append("")
            continue
        for piece in _pieces(word, inches, size):
            if lines[-1] and text_width((lines[-1] + piece).rstrip(), size) > inches:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)


def _pieces(word: str, inches: float, size: float) -> list[str]:
    """A word that is too long for a line breaks at its hyphens and the like, or else anywhere."""

    def fits(text: str) -> bool:
        return text_width(text.rstrip(), size) <= inches

    parts = [word] if fits(word) else re.split(r"(?<=[-_=/.])(?=\w)", word)
    return [piece for part in parts for piece in ([part] if fits(part) else part)]


def short(name: str, most: int = MAX_LETTERS) -> str:
    """For a tick or a legend. Similar names differ in a sweep's values, or at their ends."""
    for letters in range(12, 0, -1):
        brief = re.sub(rf"\b(\w{{{letters}}})\w\w+=", r"\1.=", name) if len(name) > most else name
        if len(brief) <= most:
            return brief
    brief = re.sub(r"[\w.]+=(?=\S)", "", name)
    if len(brief) <= most:
        return brief
    return f"{brief[: most // 2]}{ELLIPSIS}{brief[-most // 2 + 1 :]}"


def short_names(names: Sequence[str], most: int = MAX_LETTERS) -> dict[str, str]:
    """By name, a short label. Names that would look alike keep the part in which they differ."""
    alike: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        alike.setdefault(short(name, most), []).append(name)
    labels = {}
    for label, some in alike.items():
        if len(some) == 1:
            labels[some[0]] = label
            continue
        differs = (len(set(letters)) > 1 for letters in zip_longest(*some))
        parting = list(differs).index(True)
        start = max(parting - most // 4, 0)
        if start and " " in some[0][start:parting]:  # begin with a whole word
            start = some[0].index(" ", start) + 1
        for name in some:
            rest = name[start:] if start == 0 else ELLIPSIS + name[start:]
            labels[name] = rest if len(rest) <= most else rest[: most - 1] + ELLIPSIS
    if len(set(labels.values())) < len(labels):
        return {name: f"{n}: {labels[name]}" for n, name in enumerate(dict.fromkeys(names), 1)}
    return {name: labels[name] for name in names}
