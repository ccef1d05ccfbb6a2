"""A maze's file: a table of walls, a start and a goal, or one of Lehman's two layouts."""

import re
from itertools import dropwhile
from pathlib import Path
from typing import Any

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs import tables
from mtevo_jax.inputs.errors import InputError, note_reading, quoted
from mtevo_jax.inputs.model import explained, validate
from mtevo_jax.inputs.tables import Line, Table, is_missing, is_number, read_number
from mtevo_jax.worlds.maze.mazes import MAX_WALLS, Maze

LABELS = {"wall": "wall", "segment": "wall", "start": "start", "goal": "goal", "target": "goal"}
COORDINATES = ("x1", "y1", "x2", "y2"), ("x0", "y0", "x1", "y1"), ("x", "y", "x2", "y2")
KIND = re.compile("|kind|type|label|what|element|object|item")
NOTE = re.compile("(name|note|comment|remark|description|id|number|row)s?")

# The lines before the walls, each with its number of cells.
LEHMAN_LAYOUTS = (
    {"count": 1, "start": 2, "heading": 1, "goal": 2},
    {"flag": 1, "steps": 1, "count": 1, "start": 2, "heading": 1, "goal": 2, "second point": 2},
)
FORM = "Write wall,x1,y1,x2,y2 for each wall, and one row each of start,x,y and goal,x,y."
HEADER = "Head the columns kind, x1, y1, x2, y2, and if need be heading and notes."

Row = tuple[Line, str, list[str]]  # with its label, and the cells of its numbers


def is_a_maze(path: Path) -> bool:
    """Whether a table has a start, a maze's header or Lehman's layout, as no height map does."""
    table = _table(path)
    has_a_start = any(_label(line.cells[:6]) == "start" for line in table.lines)
    return has_a_start or bool(_lehman(table) or (table.header and _columns(table.header.cells)))


def read_maze(path: Path) -> Maze:
    table = _table(path)
    rows, more, passed_over = _lehman(table) or _rows(table)
    mark = tables.decimal_mark([cell for *_, cells in rows for cell in cells], table.separator)
    found: dict[str, list[list[float]]] = {"wall": [], "start": [], "goal": []}
    for line, label, cells in rows:
        with explained(table.place(line)):
            found[label].append(_numbers(label, cells, mark))
            if label != "wall" and len(found[label]) > 1:
                raise ValueError(f"it is a second {label}; keep one")
    for label in ("wall", "start"):
        if not found[label]:
            raise InputError(f"{path} has no {label}. {FORM}")
    if (count := len(found["wall"])) > MAX_WALLS:
        raise InputError(f"{path} has {count:,} walls, past the limit of {MAX_WALLS:,}.")
    (x, y, *heading), goal = found["start"][0], next(iter(found["goal"]), None)
    data = {"walls": found["wall"], "start": (x, y), "heading": next(iter(heading), None)}
    maze = validate(Maze, data | more | {"goal": goal, "name": path.name[:300]}, str(path))
    places = "a start and a goal" if goal else "and a start"
    note_reading(path, f"{counted(count, 'wall')}, {places}", passed_over)
    return maze


def maze_text(maze: Maze) -> str:
    """The file that gives that maze."""
    rows: list[list[object]] = [
        ["start", *maze.start, "", "", "" if maze.heading is None else maze.heading],
        *([["goal", *maze.goal, "", "", ""]] if maze.goal else []),
        *(["wall", *wall, ""] for wall in maze.walls),
    ]
    lines = [",".join(str(cell).removesuffix(".0") for cell in row) for row in rows]
    return "\n".join(["kind,x1,y1,x2,y2,heading", *lines, ""])


def _table(path: Path) -> Table:
    return Table(path, tables.Format(MAX_WALLS, count_names=lambda cells: len(_columns(cells))))


def _lehman(table: Table) -> tuple[list[Row], dict[str, Any], list[str]] | None:
    """Read one of Lehman's layouts: its rows, its other settings and what is ignored."""
    lines = [line for line in table.lines if not line.text.lstrip().startswith("#")]
    cells = [line.text.split() for line in lines[:7]]
    counts = [all(map(is_number, some)) and len(some) for some in cells]
    if not (fits := [own for own in LEHMAN_LAYOUTS if counts[: len(own)] == [*own.values()]]):
        return None
    head, walls = dict(zip(fits[0], cells, strict=False)), lines[len(fits[0]) :]
    at = dict(zip(fits[0], lines, strict=False))
    if read_number(count := head["count"][0], ".") != len(walls):
        raise InputError(f"{table.place(at['count'])} gives {count} walls; {len(walls)} follow.")
    head["start"] += head["heading"]
    rows = [(at[label], label, head[label]) for label in ("start", "goal")]
    rows += [(line, "wall", line.text.split()) for line in walls]
    if "flag" not in head:
        return rows, {}, []
    settings = {"is_disabled_by_walls": head["flag"][0], "steps": head["steps"][0]}
    return rows, settings, [f"the second point, on line {at['second point'].number}"]


def _rows(table: Table) -> tuple[list[Row], dict[str, Any], list[str]]:
    """The rows of an ordinary table, no other settings, and what is passed over."""
    header, columns = table.header, _columns(table.header.cells) if table.header else []
    for line in table.lines:
        names = sum(bool(re.fullmatch(r"d?[xy]\d?", _plain(cell))) for cell in line.cells)
        is_unknown = line is header and table.separator != " " and not line.is_comment
        if not columns and (is_unknown or 2 * names > len(line.cells) > 1):
            raise InputError(f"{table.place(line)}: this header is not known. {HEADER}")
    unused = _unused_columns(table, header, columns) if header and columns else []
    rows: list[Row] = []
    for line in table.rows:
        if not (label := _label(line.cells)) and not re.search(r"\d", line.text):
            continue  # a note, or a row of units
        # Without a header, the numbers come after the label, or else before it.
        place = next((n for n, cell in enumerate(line.cells) if _label([cell])), -1)
        cells = list(dropwhile(lambda c: not c, line.cells[place + 1 :] or line.cells[:place]))
        if header and columns and line.number > header.number and place not in columns:
            if len(line.cells) > header.width:
                raise InputError(f"{table.place(line)}: it has more cells than the header. {FORM}")
            for name, cell in zip(header.cells, line.cells, strict=False):
                is_kind = KIND.fullmatch(_plain(name))
                if is_kind and not label and not is_number(cell or "0"):
                    raise InputError(f"{table.place(line)}: {quoted(cell)} is unknown. {FORM}")
            cells = [line.cell(column) for column in columns]
        rows.append((line, label or "wall", cells))
    used = [line for line, *_ in rows] + ([header] if header and columns else [])
    return rows, {}, table.passed_over(used) + unused


def _unused_columns(table: Table, header: Line, columns: list[int]) -> list[str]:
    """Describe the columns of notes, and refuse any other that is not known."""
    if re.search(r"heading\W*rad", header.text, re.IGNORECASE):
        raise InputError(f"{table.place(header)}: give the heading in degrees, not radians.")
    others = [(n, name) for n, name in enumerate(header.cells) if name and n not in columns]
    unused = [name for column, name in others if not _label(table.column(column))]
    for name in unused:
        if not any(own.fullmatch(_plain(name)) for own in (KIND, NOTE, tables.LABEL_HEADING)):
            fault = f"the column {quoted(name)} is not known"
            raise InputError(f"{table.place(header)}: {fault}. {HEADER}")
    return [f"the column {quoted(name)}" for name in unused]


def _columns(cells: list[str]) -> list[int]:
    """Find the columns of the four coordinates and any heading, if this line is a header."""
    names = [_plain(cell) for cell in cells[:50]]
    for wanted in COORDINATES:
        if all(names.count(name) == 1 for name in wanted):
            return [names.index(name) for name in (*wanted, "heading") if name in names]
    return []


def _plain(cell: str) -> str:
    return re.sub(r"[\s_:]|[(\[].*", "", cell.lower())


def _label(cells: list[str]) -> str | None:
    return next((LABELS[word] for word in map(_plain, cells) if word in LABELS), None)


def _numbers(label: str, cells: list[str], mark: str | None) -> list[float]:
    """A wall's two ends, or a point and any heading."""
    numbers = [None if is_missing(cell) else read_number(cell, mark) for cell in cells]
    for cell, number in zip(cells, numbers, strict=True):
        if cell.endswith("%") or (cell and number is None and not is_missing(cell)):
            raise ValueError(f"{quoted(cell)} is not a number. {FORM}")
    # A table has to fill the cells of a point's second end with something.
    if label != "wall" and numbers[2:4] in (numbers[:2], [0, 0]) and len(numbers) > 3:
        del numbers[2:4]
    given = [float(number) for number in numbers if number is not None]
    fewest, most = {"wall": (4, 4), "start": (2, 3), "goal": (2, 2)}[label]
    if None in numbers[:fewest] or not fewest <= len(given) <= most:
        raise ValueError(f"a {label} needs {fewest} numbers, and this row has {len(given)}. {FORM}")
    return given
