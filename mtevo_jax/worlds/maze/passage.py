"""Whether the walls leave a robot any way from the start to the goal."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from mtevo_jax.worlds.maze.mazes import Maze

MAX_PIXELS = 4000  # along a side


def is_shut_off(maze: Maze, radius: float, reach: float) -> bool:
    """Whether a disc of that radius surely cannot come within `reach` of the goal.

    It floods a picture of the maze. What the pixels leave in doubt counts as open.
    """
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
