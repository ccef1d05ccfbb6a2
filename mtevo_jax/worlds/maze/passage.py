"""Whether the walls leave a robot any way from the start to the goal."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from mtevo_jax.worlds.maze.mazes import Maze

MAX_PIXELS = 800  # along a side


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
    for wall in pixels(maze.walls).reshape(-1, 4).tolist():
        pen.line(wall, fill=0)
    clearance = pixel * ndimage.distance_transform_edt(np.array(picture).T)
    rooms, _ = ndimage.label(clearance >= radius - doubt, structure=np.ones((3, 3)))
    start, goal = pixels([maze.start, maze.goal])
    reached = np.argwhere(rooms == rooms[tuple(start)])
    return bool(pixel * np.hypot(*(reached - goal).T).min() > reach + doubt)
