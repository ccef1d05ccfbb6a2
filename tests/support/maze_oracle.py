"""Both sets of a maze's rules in plain Python and 64 bits, one step at a time.

A robot is a dict of `x`, `y` and `heading`, with `bumpers` under Kheperax's rules, or `turn` and
`speed` under Lehman and Stanley's.
"""

import math


def ray(walls, x, y, angle):
    """The distance to the nearest wall, or infinity."""
    dx, dy, nearest = math.cos(angle), math.sin(angle), math.inf
    for x1, y1, x2, y2 in walls:
        if determinant := dx * (y2 - y1) - dy * (x2 - x1):
            distance = ((x1 - x) * (y2 - y1) - (y1 - y) * (x2 - x1)) / determinant
            share = ((x1 - x) * dy - (y1 - y) * dx) / determinant
            if distance >= 0 and -5e-7 <= share <= 1 + 5e-7:
                nearest = min(nearest, distance)
    return nearest


def nearest_points(walls, x, y):
    """Each wall's, from that place."""
    for x1, y1, x2, y2 in walls:
        share = ((x - x1) * (x2 - x1) + (y - y1) * (y2 - y1)) / math.dist((x1, y1), (x2, y2)) ** 2
        share = min(max(share, 0), 1)
        yield x1 + share * (x2 - x1) - x, y1 + share * (y2 - y1) - y


def bearing(robot, east, north):
    return math.degrees(math.remainder(math.atan2(north, east) - robot["heading"], math.tau))


def rays(walls, robot, angles):
    return [ray(walls, robot["x"], robot["y"], robot["heading"] + math.radians(a)) for a in angles]


def kheperax_senses(maze, robot, no_hit=-1):
    distances = rays(maze.walls, robot, (-45, 0, 45))
    return [d if d <= 0.2 else no_hit for d in distances] + list(robot["bumpers"])


def kheperax_step(maze, robot, actions):
    left, right = (0.025 * min(max(action, -1), 1) for action in actions)
    points = nearest_points(maze.walls, robot["x"], robot["y"])
    touched = [bearing(robot, *point) for point in points if math.hypot(*point) < 0.015]
    pressed = any(-90 < b <= 0 for b in touched), any(0 <= b < 90 for b in touched)
    robot = robot | {"bumpers": [1 if is_on else -1 for is_on in pressed]}
    if touched:
        return robot
    turn = (right - left) / 0.03
    travel = (left + right) / 2 * (math.sin(turn / 2) / (turn / 2) if turn else 1)
    return robot | {
        "x": robot["x"] + travel * math.cos(robot["heading"] + turn / 2),
        "y": robot["y"] + travel * math.sin(robot["heading"] + turn / 2),
        "heading": math.remainder(robot["heading"] + turn, math.tau),
    }


def lehman_senses(maze, robot):
    distances = rays(maze.walls, robot, (-90, -45, 0, 45, 90, 180))
    quarter = (bearing(robot, maze.goal[0] - robot["x"], maze.goal[1] - robot["y"]) + 45) // 90 % 4
    return [min(d / 100, 1) for d in distances] + [float(n == quarter) for n in range(4)]


def lehman_step(maze, robot, actions):
    if math.dist((robot["x"], robot["y"]), maze.goal) < 5:
        return robot
    turn = min(max(robot["turn"] + actions[0] - 0.5, -3), 3)
    speed = min(max(robot["speed"] + actions[1] - 0.5, -3), 3)
    x = robot["x"] + speed * math.cos(robot["heading"])
    y = robot["y"] + speed * math.sin(robot["heading"])
    if any(math.hypot(*point) < 8 for point in nearest_points(maze.walls, x, y)):
        x, y = robot["x"], robot["y"]
    heading = math.remainder(robot["heading"] + math.radians(turn), math.tau)
    return {"x": x, "y": y, "heading": heading, "turn": turn, "speed": speed}
