"""A maze's walls, start and goal, and the three standard mazes."""

from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from mtevo_jax.inputs.model import Attachment, Number, Whole

MAX_WALLS = 10_000
MAX_COORDINATE = 1e5  # past this, a float32 is too coarse for a robot's step

Coordinate = Annotated[Number, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Point = tuple[Coordinate, Coordinate]
Wall = tuple[Coordinate, Coordinate, Coordinate, Coordinate]


class Maze(Attachment):
    """Walls have no thickness. A heading is in degrees, from the x axis towards the y axis."""

    name: Annotated[str, Field(max_length=300)] = "maze"  # with no path, since a folder gets shared
    walls: Annotated[list[Wall], Field(min_length=1, max_length=MAX_WALLS, fail_fast=True)]
    start: Point
    heading: Annotated[Number, Field(ge=-360, le=360)] | None = None  # by default, the rules' own
    goal: Point | None = None
    # Only Lehman's second layout of a file has these two.
    steps: Annotated[Whole, Field(ge=1, le=100_000)] | None = None
    is_disabled_by_walls: bool | None = None  # whether a robot that meets one never moves again

    @model_validator(mode="after")
    def _walls_have_a_length(self) -> Self:
        ends = np.array(self.walls, np.float32)
        if (is_a_point := np.hypot(*(ends[:, :2] - ends[:, 2:]).T) < 1e-12).any():
            x, y, *_ = self.walls[int(is_a_point.argmax())]
            raise ValueError(f"a wall begins and ends at {x:g}, {y:g}; fix it, or remove it")
        return self

    @property
    def label(self) -> str:
        """Its name, with a digest that tells apart two files of one name."""
        return self.name if self.is_standard else f"{self.name} {self.digest[:8]}"

    @property
    def is_standard(self) -> bool:
        return self == STANDARD.get(self.name)

    @cached_property
    def extent(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The range of x, and that of y."""
        points = np.reshape([*np.ravel(self.walls), *self.start, *(self.goal or ())], (-1, 2))
        (left, bottom), (right, top) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        return (left, right), (bottom, top)

    def clearance(self, point: tuple[float, float]) -> float:
        """The distance from that point to the nearest wall."""
        ends = np.reshape(self.walls, (-1, 2, 2)) - point
        first, along = ends[:, 0], ends[:, 1] - ends[:, 0]
        share = np.clip(-(first * along).sum(axis=1) / (along**2).sum(axis=1), 0, 1)
        return float(np.hypot(*(first + share[:, None] * along).T).min())


def _walls(text: str) -> list[Wall]:
    return [tuple(map(float, wall.split())) for wall in text.split(";")]  # type: ignore[misc]


# Grillotti and Cully (2023), from the source of Kheperax 0.2.0.
_KHEPERAX = _walls(
    "0 0 1 0; 1 0 1 1; 1 1 0 1; 0 1 0 0; .25 .25 .25 .75; .14 .45 0 .65; .25 .75 0 .8;"
    ".25 .75 .66 .875; .355 0 .525 .185; .25 .5 .75 .215; 1 .25 .435 .55"
)
# Lehman and Stanley (2011), from Lehman's own program.
_MEDIUM = _walls(
    "293 7 289 130; 289 130 6 134; 6 134 8 5; 8 5 292 7; 241 130 58 65; 114 7 73 42;"
    "130 91 107 46; 196 8 139 51; 219 122 182 63; 267 9 214 63; 271 129 237 88"
)
_HARD = _walls(
    "41 5 3 8; 3 8 4 49; 4 49 7 202; 7 202 195 198; 195 198 186 8; 186 8 39 5; 4 49 57 53;"
    "56 54 56 157; 57 106 158 162; 77 201 108 164; 6 80 33 121; 192 146 87 91; 56 55 133 30"
)
STANDARD = {
    "kheperax": Maze(name="kheperax", walls=_KHEPERAX, start=(0.15, 0.15), heading=90),
    "medium": Maze(name="medium", walls=_MEDIUM, start=(30, 22), heading=0, goal=(270, 100)),
    "hard": Maze(name="hard", walls=_HARD, start=(36, 184), heading=0, goal=(31, 20)),
}


MAX_PIXELS = 4000  # along a side


def is_shut_off(maze: Maze, radius: float, reach: float) -> bool:
    """Whether a disc of that radius certainly cannot come within `reach` of the goal.

    It floods a picture of the maze. What the pixels leave in doubt counts as open.
    """

    from PIL import Image, ImageDraw  # slow to import, and only a file of a maze needs them
    from scipy import ndimage

    assert maze.goal is not None
    # A robot may leave the maze, and come back by another opening.
    lows, highs = np.array(maze.extent).T + np.array([[-2], [2]]) * radius
    pixel = max((highs - lows).max() / MAX_PIXELS, radius / 16)
    doubt = 3 * pixel  # for rounding to pixels, and for a step that cuts a corner
    if doubt >= radius or maze.clearance(maze.start) < radius:
        return False

    def pixels(points: object) -> np.ndarray:
        return np.round((np.reshape(np.array(points), (-1, 2)) - lows) / pixel).astype(int)

    picture = Image.new("1", tuple(pixels(highs)[0] + 1), color=1)
    pen = ImageDraw.Draw(picture)
    # The robot's centre stays out of these: each wall, thickened by nearly the radius.
    thickness = (radius - doubt) / pixel
    for ends in pixels(maze.walls).reshape(-1, 2, 2).tolist():
        pen.line([*ends[0], *ends[1]], fill=0, width=int(2 * thickness))
        for end in ends:
            pen.circle(end, thickness, fill=0)
    rooms, _ = ndimage.label(np.array(picture).T)
    start, goal = pixels([maze.start, maze.goal])
    x, y = np.ogrid[: rooms.shape[0], : rooms.shape[1]]
    is_near = (x - goal[0]) ** 2 <= ((reach + doubt) / pixel) ** 2 - (y - goal[1]) ** 2
    return rooms[tuple(start)] not in rooms[is_near]
