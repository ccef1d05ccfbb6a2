"""Read a map, a rectangle of numbers, from a table, a NumPy file or a greyscale picture."""

import io
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
from jaxtyping import Float64, Int64

from mtevo_jax.inputs import tables
from mtevo_jax.inputs.errors import InputError, note_reading, quoted
from mtevo_jax.inputs.files import read_bytes
from mtevo_jax.inputs.tables import Line, Table, is_number, is_series, read_number

Raster = Float64[np.ndarray, "rows columns"]

SHORTEST_SIDE = 3

SUFFIXES = (".csv", ".tsv", ".txt", ".npy", ".png")

# What GIS tools, netCDF and NumPy's masked arrays put in a missing cell. Files round the huge ones.
WHOLE_MARKERS = (9999, 99999, 999999, 2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1)
HUGE_MARKERS = (1e20, 1e30, 9.97e36, 1e38, 1.7e38, 3.4e38)
MARKER_DISTANCE = 0.1  # from every other height, as a share of their span


# The bytes of a PNG file that give its bits per sample and its colour type, and those types.
DEPTH, COLOUR_TYPE = 24, 25
GREYSCALE, RGB, GREY_ALPHA = 0, 2, 4

GIS_HEADER = re.compile(r"\s*(ncols|nrows|nodata_value)\s+(\S+)\s*", re.IGNORECASE)
AXIS_HEADING = re.compile(r"(row|y)( ?[\\/] ?\w+)?")  # a corner such as `y\x` names both axes
COORDINATE = re.compile("x|y|row|col|column|lat|latitude|lon|long|longitude|(east|north)ing")
ROUNDING = 0.02  # of one step, since coordinates are rounded when they are written
OR_ADD_HEADER = "If not, put a line of column names above the map, such as a, b, c."
FILL_OR_CROP = "Fill the missing cells, or crop them away."


def read_map(path: Path, longest_side: int, *, flags: bool = False) -> Raster:
    """Read a map in any of the formats.

    With `flags` the map is of 0 and 1, and a picture's dark pixels are the 1s.
    """
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise InputError(f"{path}: a map's name should end in {', '.join(SUFFIXES)}.")
    passed_over: list[str] = []
    if suffix == ".png":
        cells = _picture(path, longest_side, flags)
    elif suffix == ".npy":
        cells = _array(path, longest_side)
    else:
        cells, passed_over = _table(path, longest_side, flags)
    if at := _first(~np.isin(cells, (0, 1)) if flags else ~np.isfinite(cells)):
        cell = f"the map's {_place(at)} is {cells[at]:g}"
        raise InputError(f"{path}: {cell}, but should be {'0 or 1' if flags else 'finite'}.")
    refuse_markers(cells, str(path))
    note_reading(path, f"{cells.shape[0]:,} rows and {cells.shape[1]:,} columns", passed_over)
    return cells


def refuse_markers(heights: Raster, source: str) -> None:
    """Refuse a customary mark of a missing cell, unless other heights lie near it."""
    wholes = np.trunc(heights)  # so that -9999.9 counts too
    is_marker = (wholes == -999) | np.isin(np.abs(wholes), WHOLE_MARKERS)
    for marker in HUGE_MARKERS:
        is_marker |= np.abs(np.abs(heights) - marker) < 0.01 * marker
    if is_marker.all() or not is_marker.any():
        return
    low, high = heights[~is_marker].min(), heights[~is_marker].max()
    distance = MARKER_DISTANCE * high - MARKER_DISTANCE * low
    is_far = (heights < low - distance) | (heights > high + distance)
    if at := _first(is_marker & is_far):
        raise InputError(
            f"{source}: the map's {_place(at)} is {heights[at]:g}, "
            f"which usually marks a missing cell; the other heights are from {low:g} to {high:g}. "
            f"{FILL_OR_CROP} If it is a height, rescale the map."
        )


def _first(is_wrong: np.ndarray) -> tuple[int, ...]:
    """The row and column of the first cell that is wrong. It is empty if none is."""
    return tuple(np.argwhere(is_wrong)[:1].ravel().tolist())


def _place(at: tuple[int, ...]) -> str:
    return f"row {at[0] + 1}, column {at[1] + 1}"


def _check_sides(path: Path, shape: tuple[int, ...], longest_side: int) -> None:
    if len(shape) != 2 or not SHORTEST_SIDE <= min(shape) <= max(shape) <= longest_side:
        sides = f"a map has two sides, each from {SHORTEST_SIDE} to {longest_side:,}"
        raise InputError(f"{path}: it is {' x '.join(map(str, shape)) or 'a scalar'}, but {sides}.")


# Tables


def _table(path: Path, longest_side: int, flags: bool) -> tuple[Raster, list[str]]:
    """The map, and what was passed over."""
    table = Table(path, tables.Format(longest_side, longest_side, has_notes=True))
    if not table.rows:
        raise InputError(f"{path}: it has no rows of numbers. Give each row of the map a line.")
    _refuse_a_list(table)
    _refuse_gaps(table)
    entries = filter(None, (GIS_HEADER.fullmatch(line.text) for line in table.lines))
    declared = {entry[1].lower(): read_number(entry[2], ".") for entry in entries}
    is_esri_grid = {"nrows", "ncols"} <= declared.keys()  # which has no labels
    margin, first = (0, 0) if is_esri_grid else _skip_labels(table, flags)
    cells = _read_cells(table, first, longest_side)
    for key, found in zip(("nrows", "ncols"), cells.shape, strict=True):
        if declared.get(key) not in (None, found):
            cause = f"its header says {key} {declared[key]}, but the map has {found}"
            raise InputError(f"{path}: {cause}. Was it cut short? Give each row a line.")
    if at := _first(cells == declared.get("nodata_value")):
        cell = f"{table.place(table.rows[at[0]], at[1])} is {cells[at]:g}"
        raise InputError(f"{cell}, which the header says marks a missing cell. {FILL_OR_CROP}")
    # An empty column may be a margin, or a column of missing cells, so it is named.
    beside = {n: "empty" if n < margin else "the rows' labels" for n in range(first)}
    if table.separator != " ":
        beside |= dict.fromkeys(range(len(table.rows[0].cells), table.rows[0].width), "empty")
    columns = [f"column {column + 1}, {content}" for column, content in beside.items()]
    return cells, columns + table.passed_over(table.rows)


def _refuse_a_list(table: Table) -> None:
    """Refuse a line for each cell, with its two coordinates, perhaps after a row number."""
    rows, headings = table.rows, [h.lower() for h in table.header.cells] if table.header else []
    width = len(rows[-1].cells)
    has_coordinates = any(all(map(COORDINATE.fullmatch, two)) for two in pairwise(headings))
    first = int(len(set(table.column(0))) == len(rows) or not rows[-1].cell(0))
    ys, xs = table.column(first), table.column(first + 1)
    height, length = len(set(ys)), len(set(xs))
    are_cells = len(set(zip(ys, xs, strict=True))) == len(rows) >= 8 and min(height, length) >= 3
    fills_a_grid = len(rows) >= height * length * (0.5 if width - first == 3 else 1)
    if (has_coordinates and width <= 6) or (are_cells and fills_a_grid):
        cause = f"it lists cells, each with its two coordinates, from line {rows[0].number}"
        raise InputError(f"{table.path}: {cause}. Pivot it to a line for each row of the map.")


def _refuse_gaps(table: Table) -> None:
    """Python's csv module on Windows puts a blank line after every line, which is no gap."""
    first, last = table.rows[0].number, table.rows[-1].number
    step = 2 if len({line.number % 2 for line in table.lines}) == 1 else 1
    gaps = set(range(first, last, step)).difference(row.number for row in table.rows)
    if header := table.header:
        empty = (line.number for line in table.lines if not line.cells)
        gaps.update(number for number in empty if header.number < number == first - 1)
    if gaps:
        remedy = "Fill in a missing row or remove the line, and keep one map in a file."
        raise InputError(f"{table.path}: line {min(gaps)} is a gap in the map. {remedy}")


def _skip_labels(table: Table, flags: bool) -> tuple[int, int]:
    """Take a header of numbers off the rows. Gives the first filled column, and the map's first.

    An unmarked first row or column that may be labels or heights is refused.
    In a map of flags it can only be labels.
    """
    top = table.header or table.rows[0]
    starts = [(line, line.cells.index(line.filled[0])) for line in (top, *table.rows)]
    table.refuse_summaries([(top, len(top.cells) - 1), *starts])
    margin = min(column for _, column in starts)
    if table.header is None and _has_numbered_axes(table, margin):
        del table.rows[0]
        return margin, margin + 1
    headings = [heading.lower() for heading in table.header.cells] if table.header else []
    first = margin + _are_names(table.column(margin))
    while first < len(headings) and _heads_labels(headings[first]):
        first += 1

    def are_labels(lines: list[list[str]], subject: str, numbered: str) -> bool:
        if (may_be := _may_be_labels(lines)) and not flags:
            cause = f"{subject} ({_start(lines[0])}), so it may number the {numbered}"
            raise InputError(f"{cause}. If so, remove it. {OR_ADD_HEADER}")
        return may_be

    rows = [row.cells[first:] for row in table.rows[:3]]
    if headings:
        _refuse_odd_heading(table, top, first)
    elif are_labels(rows, f"{table.place(top)} steps evenly", "columns"):
        del table.rows[0]
    if not table.rows or (is_series(headings[first:]) if headings else first > margin):
        return margin, first
    subject = f"{table.path}: column {first + 1} steps evenly from line {table.rows[0].number}"
    return margin, first + are_labels([table.column(first + n) for n in range(3)], subject, "rows")


def _has_numbered_axes(table: Table, margin: int) -> bool:
    """Whether the first row is a corner that is no number, and then the columns' coordinates."""
    top, side = table.rows[0].cells[margin:], table.column(margin)[1:]
    # R writes no corner, and between spaces an empty one cannot be seen.
    if len(top) + margin == len(table.rows[-1].cells) - 1:
        return bool(_step(top) and _step(side))
    if not _step(top[1:]):
        return False
    if is_number(top[0]):
        inner = [row.cells[margin + 1 :] for row in table.rows[:3]]
        if _may_be_labels(inner) and _step(side) and not _counts(top):
            corner = f"{table.place(table.rows[0], margin)} is {top[0]}"
            cause = f"{corner}, but the numbers beside it and below it step evenly"
            raise InputError(f"{cause}. If they are coordinates, empty that cell. {OR_ADD_HEADER}")
        return False
    is_unlike_the_side = is_series(side) and not is_series([top[0], *side])
    is_marked = _heads_labels(top[0].lower()) or is_unlike_the_side
    return _step(side) != 0 or (is_marked and (_counts(top[1:]) or _are_names(side)))


def _refuse_odd_heading(table: Table, header: Line, first: int) -> None:
    """Refuse a header such as `lat, a, b, c`, whose first or last column may hold labels."""
    names, last = header.cells[first:], len(header.cells) - 1
    if len(names) <= SHORTEST_SIDE or is_series(names):
        return
    for column, others in ((first, names[1:]), (last, names[:-1])):
        odd = header.cell(column)
        if is_series(others) or (column == first and COORDINATE.fullmatch(odd.lower())):
            cause = f"the heading {quoted(odd)} is unlike the others, {_start(others)}"
            remedy = "If its column labels the rows, remove that column. If not, rename it."
            raise InputError(f"{table.place(header, column)}: {cause}. {remedy}")


def _heads_labels(heading: str) -> bool:
    return bool(tables.LABEL_HEADING.fullmatch(heading) or AXIS_HEADING.fullmatch(heading))


def _are_names(cells: list[str]) -> bool:
    """Whether a column holds names.

    `NA`, `5m` or one word throughout is a damaged part of the map.
    """
    has_words = not all(map(tables.is_value, filter(None, cells)))
    return has_words and len(set(cells)) > 1 and not any(map(is_number, cells))


def _start(cells: list[str]) -> str:
    return ", ".join([*cells[:3], "..."])


def _may_be_labels(lines: list[list[str]]) -> bool:
    """Whether the first of some rows or columns counts, or steps evenly as the next ones do not."""
    return _counts(lines[0]) or (_step(lines[0]) != 0 and len(set(map(_step, lines))) > 1)


def _counts(cells: list[str]) -> bool:
    return _step(cells) == 1 and read_number(cells[0], ".") in (0, 1)


def _step(cells: list[str]) -> float:
    """The step of cells that run as coordinates do, such as 500, 510, 520. Otherwise it is 0."""
    if len(cells) < SHORTEST_SIDE or not all(map(is_number, cells)):
        return 0
    mark = "," if all("." not in cell for cell in cells) else "."
    numbers = np.array([read_number(cell, mark) for cell in cells], float).clip(-1e300, 1e300)
    even, step = np.linspace(numbers[0], numbers[-1], len(numbers), retstep=True)
    return float(f"{step:.6g}") if np.abs(numbers - even).max() <= ROUNDING * abs(step) else 0


def _read_cells(table: Table, first: int, longest_side: int) -> Raster:
    rows = table.rows
    columns = range(first, max((len(row.cells) for row in rows), default=0))
    _check_sides(table.path, (len(rows), len(columns)), longest_side)
    written = {cell for row in rows for cell in row.cells[first:]}
    mark = tables.decimal_mark(written, table.separator)
    # If every cell is like 805.500, the other reading differs only in its unit.
    if mark is None and len(marks := set(map(tables.doubtful_mark, written))) == 1:
        mark = marks.pop()

    def read(row: Line, column: int) -> float:
        cell = row.cell(column)
        try:
            number = tables.TRUTH.get(cell.lower(), read_number(cell, mark))
        except ValueError as error:
            raise InputError(f"{table.place(row, column)} is in doubt: {error}.") from None
        if number is None:
            content = f"{quoted(cell)}, not a number" if cell else "empty"
            remedy = "Fill it with a number, or begin a title or a note with '# '."
            raise InputError(f"{table.place(row, column)} is {content}. {remedy}")
        return number

    return np.array([[read(row, column) for column in columns] for row in rows], float)


# NumPy files and pictures


def _array(path: Path, longest_side: int) -> Raster:
    try:
        # Mapped, so that a false size in its header allocates nothing.
        cells = np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: not an array of numbers from numpy.save: {error}") from None
    if cells.dtype.kind not in "biuf":
        raise InputError(f"{path}: it holds {cells.dtype}, but a map holds real numbers.")
    _check_sides(path, cells.shape, longest_side)
    return np.array(cells, float)


def _picture(path: Path, longest_side: int, flags: bool) -> Raster:
    """Read a picture as a map. As heights, black is 0 and white is 1."""
    shades, white = _shades(path, longest_side)
    if not flags:
        return shades / white
    is_dark = shades < white / 2
    if is_dark.all() or (not is_dark.any() and np.ptp(shades)):
        raise InputError(
            f"{path}: its pixels are from {shades.min()} to {shades.max()}, and white is {white}. "
            f"Those darker than half are dangerous, so {'every' if is_dark.all() else 'no'} cell "
            "would be. Paint danger black and the rest white."
        )
    return is_dark.astype(float)


def _shades(path: Path, longest_side: int) -> tuple[Int64[np.ndarray, "rows columns"], int]:
    """Each pixel's shade, from 0 for black, and the shade of white."""
    from PIL import Image  # which is slow to import

    raw = read_bytes(path)
    try:
        with Image.open(io.BytesIO(raw), formats=["PNG"]) as image:
            _check_sides(path, image.size[::-1], longest_side)
            depth, colour_type = raw[DEPTH], raw[COLOUR_TYPE]
            transparent = image.info.get("transparency")
            if colour_type == GREYSCALE and depth in (2, 4) and transparent is not None:
                # Pillow stretches such shades to 8 bits, but not the one that is transparent.
                image.info["transparency"] = transparent * 255 // (2**depth - 1)
            samples = _deep_samples(raw) if depth == 16 else np.array(image.convert("RGBA"), int)
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise InputError(f"{path}: not a PNG picture, or a damaged one.") from None

    white = 2**16 - 1 if depth == 16 else 255
    has_alpha = samples.shape[2] in (2, 4)
    colours = samples[..., :-1] if has_alpha else samples
    is_clear = samples[..., -1] < white if has_alpha else (colours == transparent).all(axis=2)
    faults = {"transparent, so its cell is missing": is_clear, "in colour": np.ptp(colours, axis=2)}
    for fault, wrong in faults.items():
        if at := _first(wrong):
            cause = f"the pixel at {_place(at)} is {fault}"
            raise InputError(f"{path}: {cause}. Make it grey, and save it in opaque greyscale.")
    return colours[..., 0], white


def _deep_samples(raw: bytes) -> Int64[np.ndarray, "rows columns channels"]:
    """Read a 16-bit picture. By itself, Pillow keeps only the high bytes of several channels."""
    if raw[COLOUR_TYPE] == GREYSCALE:
        return _decoded(raw, "I;16B")[..., None]
    if raw[COLOUR_TYPE] == GREY_ALPHA:
        four_bytes = _decoded(raw, "RGBA")
        return four_bytes[..., ::2] * 256 + four_bytes[..., 1::2]
    # Read as little-endian, a sample gives its other byte.
    mode = "RGB" if raw[COLOUR_TYPE] == RGB else "RGBA"
    return _decoded(raw, f"{mode};16B") * 256 + _decoded(raw, f"{mode};16L")


def _decoded(raw: bytes, raw_mode: str) -> Int64[np.ndarray, "rows columns *channels"]:
    from PIL import Image

    with Image.open(io.BytesIO(raw), formats=["PNG"]) as image:
        image.tile = [tile._replace(args=raw_mode) for tile in image.tile]
        image.load()
        return np.array(image, int)
