"""A maze's file: a CSV table of walls, a start and a goal, or one of Lehman's two layouts."""

import re
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.cells import decimal_mark, is_missing, is_number, read_number
from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.inputs.files import read_text
from mtevo_jax.inputs.notices import described, note_reading, quoted
from mtevo_jax.inputs.tables import Line, Table
from mtevo_jax.inputs.validation import validate
from mtevo_jax.worlds.maze.mazes import MAX_WALLS, Maze

SEPARATORS = ",;\t| "
LABELS = {"wall": "wall", "segment": "wall", "start": "start", "goal": "goal", "target": "goal"}
COORDINATES = ("x1", "y1", "x2", "y2")
KIND_HEADINGS = ("", "kind", "type", "label", "what", "element", "object", "item")
NOTE_HEADING = re.compile(r"#|no\.?|(id|number|index|row|name|note|comment|remark|description)s?")
# The lines before the walls, each with its number of cells.
LEHMAN_LAYOUTS = (
    {"count": 1, "start": 2, "heading": 1, "goal": 2},
    {"flag": 1, "steps": 1, "count": 1, "start": 2, "heading": 1, "goal": 2, "second point": 2},
)
FORM = "Write wall,x1,y1,x2,y2 for each wall, and one row each of start,x,y and goal,x,y."
HEADER = "Head the columns kind, x1, y1, x2, y2, and if need be heading and notes."
# A row with another separator than the rest: two numbers or more, and no word but a label.
ROW = re.compile(rf"(?=.*\d[^\d.]+\d)[\W\deE]*+({'|'.join(LABELS)})?([\W\deE]|na)*+", re.IGNORECASE)
DATE = re.compile(r"\d\d[-/]\d\d?[-/]\d\d")

Row = tuple[Line, str, list[str]]  # with its label, and the cells of its numbers


def is_a_maze(path: Path) -> bool:
    """Whether the table has a start, a maze's header or Lehman's layout, as no height map does."""
    if _lehman_layout(text := read_text(path, "CSV")):
        return True
    if not re.search("start|x1", text, re.IGNORECASE):  # spares a large map
        return False
    words = {_plain(cell) for line in _lines(Table(path))[1] for cell in line.cells}
    return "start" in words or words.issuperset(COORDINATES)


def read_maze(path: Path) -> Maze:
    separator, lines = _lines(Table(path))
    if layout := _lehman_layout(read_text(path, "CSV")):
        lines = [line for line in lines if not line.text.lstrip().startswith("#")]
        rows, more, passed_over = _lehman_rows(path, layout, lines)
    else:
        (rows, passed_over), more = _rows(path, lines, separator), {}
    mark = decimal_mark([cell for *_, cells in rows for cell in cells], separator)
    found: dict[str, list[list[float]]] = {"wall": [], "start": [], "goal": []}
    for line, label, cells in rows:
        try:
            numbers = [_number(cell, mark) for cell in cells]
            found[label].append(_wall(numbers) if label == "wall" else _point(label, numbers))
            if label != "wall" and len(found[label]) > 1:
                raise ValueError(f"it is a second {label}; keep one")
        except ValueError as error:
            raise InputError(f"{path}: line {line.number}: {sentence(error)}") from None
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


def _lines(table: Table) -> tuple[str, list[Line]]:
    """The separator that makes the most rows of a maze, and the lines that hold anything."""

    def fitting(lines: list[Line]) -> int:
        return sum(
            sum(map(is_number, line.cells)) >= (2 if _label(line.cells) else 4) for line in lines
        )

    samples = table.samples(SEPARATORS)
    separator = max(samples, key=lambda one: fitting(samples[one]))
    lines = []
    for line in filter(lambda line: line.cells, table.lines(separator)):
        lines.append(line)
        if len(lines) > 2 * MAX_WALLS:
            raise InputError(f"{table.path} has more rows than the limit of {MAX_WALLS:,} walls.")
    return separator, lines


def _lehman_layout(text: str) -> dict[str, int] | None:
    lines = re.finditer(r"(?<![^\r\n])[ \t]*([^#\s][^\r\n]*)", text)
    cells = [line[1].split() for line in islice(lines, 7)]
    counts = [all(map(is_number, some)) and len(some) for some in cells]
    return next((one for one in LEHMAN_LAYOUTS if counts[: len(one)] == [*one.values()]), None)


def _lehman_rows(
    path: Path, layout: dict[str, int], lines: list[Line]
) -> tuple[list[Row], dict[str, Any], list[str]]:
    """The rows of the maze, its other settings, and what is passed over."""
    head, walls = dict(zip(layout, lines, strict=False)), lines[len(layout) :]
    cells = {name: line.text.split() for name, line in head.items()}
    if read_number(count := cells["count"][0], ".") != len(walls):
        at = f"{path}: line {head['count'].number}"
        raise InputError(f"{at} gives {count} walls, but {len(walls)} follow. Correct it.")
    rows = [
        (head["start"], "start", cells["start"] + cells["heading"]),
        (head["goal"], "goal", cells["goal"]),
        *((line, "wall", line.text.split()) for line in walls),
    ]
    if "flag" not in head:
        return rows, {}, []
    settings = {"is_disabled_by_walls": cells["flag"][0], "steps": cells["steps"][0]}
    return rows, settings, [f"the second point, on line {head['second point'].number}"]


def _rows(path: Path, lines: list[Line], separator: str) -> tuple[list[Row], list[str]]:
    """The rows of the maze, and what else the file has: titles, comments and other columns."""
    header = next((line for line in lines if _columns(line)), None)
    if header and re.search(r"heading\W*rad", header.text, re.IGNORECASE):
        raise InputError(f"{path}: line {header.number}: give the heading in degrees, not radians.")
    rows: list[Row] = []
    others = []
    for line in lines:
        is_below = header is not None and line.number > header.number
        if header and line.cells == header.cells:
            continue
        if not _is_a_row(line, separator, not is_below and (bool(header) or not rows)):
            others.append(line)
        else:
            cells = _by_header(path, line, header) if header and is_below else _by_place(line)
            rows.append((line, _label(line.cells) or "wall", cells))
    width = max((len(line.cells) for line, *_ in rows), default=0)
    for line in others:
        # A title has fewer cells than the table, unless spaces cut it into words.
        is_wide = len(line.cells) >= width and separator != " " and not (header or line.is_comment)
        if (rows and is_wide) or 2 * sum(map(_is_a_coordinate, line.cells)) > len(line.cells) > 1:
            raise InputError(f"{path}: line {line.number}: this header is not known. {HEADER}")
    return rows, described(others) + (_unused_columns(path, header, rows) if header else [])


def _is_a_coordinate(cell: str) -> bool:
    return bool(re.fullmatch(r"d?[xy]\d?", _plain(cell)))


def _is_a_row(line: Line, separator: str, is_a_title_due: bool) -> bool:
    """Whether it is meant as one, however badly written, so that no wall is passed over."""
    if line.is_comment:
        return False
    if not is_a_title_due:
        return bool(_label(line.cells) or re.search(r"\d", line.text))
    if sum(map(is_number, line.cells)) >= (2 if separator == " " else 1):
        return True
    return bool(ROW.fullmatch(line.text)) and not DATE.search(line.text)


def _by_place(line: Line) -> list[str]:
    """The cells after the label, or else before it. With both, the first only number the rows."""
    place = next((n for n, cell in enumerate(line.cells) if _label([cell])), -1)
    return list(dropwhile(lambda cell: not cell, line.cells[place + 1 :] or line.cells[:place]))


def _by_header(path: Path, line: Line, header: Line) -> list[str]:
    columns, at = _columns(header) or [], f"{path}: line {line.number}"
    if len(line.cells) > header.width:
        raise InputError(f"{at}: it has more cells than the header. {FORM}")
    if _label([line.cell(column) for column in columns]):  # the header names no column for labels
        return _by_place(line)
    kinds = [line.cell(n) for n, name in enumerate(header.cells) if _plain(name) in KIND_HEADINGS]
    word = next((cell for cell in kinds if cell and not is_number(cell)), None)
    if word and not _label(line.cells):
        raise InputError(f"{at}: {quoted(word)} is no wall, start or goal. Mend or remove it.")
    return [line.cell(column) for column in columns]


def _unused_columns(path: Path, header: Line, rows: list[Row]) -> list[str]:
    labelled = {n for line, *_ in rows for n, cell in enumerate(line.cells) if _label([cell])}
    used = {*labelled, *(_columns(header) or [])}
    unused = [name for n, name in enumerate(header.cells) if name and n not in used]
    if odd := [name for name in unused if not _is_a_note(name)]:
        at = f"{path}: line {header.number}"
        raise InputError(f"{at}: the column {quoted(odd[0])} is not known. {HEADER}")
    return [f"the column {quoted(name)}" for name in unused]


def _is_a_note(heading: str) -> bool:
    return _plain(heading) in KIND_HEADINGS or bool(NOTE_HEADING.fullmatch(_plain(heading)))


def _columns(line: Line) -> list[int] | None:
    """If it is a header, the columns of the four coordinates, and of any heading."""
    names = [_plain(cell) for cell in line.cells]
    for wanted in (COORDINATES, ("x0", "y0", "x1", "y1"), ("x", "y", "x2", "y2")):
        if all(names.count(name) == 1 for name in wanted):
            return [names.index(name) for name in (*wanted, "heading") if name in names]
    return None


def _plain(cell: str) -> str:
    return re.sub(r"[\s_:]|[(\[].*", "", cell.lower())


def _label(cells: list[str]) -> str | None:
    return next((LABELS[word] for word in map(_plain, cells) if word in LABELS), None)


def _number(cell: str, mark: str | None) -> float | None:
    if not cell or is_missing(cell):
        return None
    if (number := read_number(cell, mark)) is None or cell.endswith("%"):
        raise ValueError(f"{quoted(cell)} is not a number. {FORM}")
    return float(number)


def _wall(numbers: list[float | None]) -> list[float]:
    given = [number for number in numbers if number is not None]
    if len(given) != 4 or None in numbers[:4]:
        found = f"not {len(given)}" if len(given) != 4 else "with none missing"
        raise ValueError(
            f"a row with no start or goal is a wall, which has 4 numbers, {found}. {FORM}"
        )
    return given


def _point(label: str, numbers: list[float | None]) -> list[float]:
    """Its x and y, and a start's heading if it has one."""
    # A table has to fill the cells of a second end with something.
    if numbers[2:4] in (numbers[:2], [0, 0]) and len(numbers) > 3:
        numbers = numbers[:2] + numbers[4:]
    given = [number for number in numbers if number is not None]
    if None in numbers[:2]:
        raise ValueError(f"the {label} lacks its x or its y; fill it in")
    if not 2 <= len(given) <= (3 if label == "start" else 2):
        more = ", and may have a heading" if label == "start" else ""
        raise ValueError(f"the {label} has x and y{more}; it cannot have {len(given)} numbers")
    return given
