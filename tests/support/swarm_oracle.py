"""The swarm's rules in plain Python, one robot at a time. A robot is a dict."""

import math

RADIUS, AXLE, TOP_SPEED, H = 3.7, 5.1, 12.8, 0.01
LEFT = [(3.35, 1.05, 18), (2.3, 2.6, 45), (0, 3.3, 90), (-3, 1.8, 142)]
SENSORS = LEFT + [(x, -y, -degrees) for x, y, degrees in reversed(LEFT)]


def published(sees):
    return (1, -1) if sees else (-0.7, -1)


def seen_from(x, y, angle, other):
    """How far the other robot is ahead, and to the side."""
    east, north = other["x"] - x, other["y"] - y
    return (
        east * math.cos(angle) + north * math.sin(angle),
        abs(north * math.cos(angle) - east * math.sin(angle)),
    )


def line_of_sight(robot, robots):
    others = [
        seen_from(robot["x"], robot["y"], robot["heading"], r) for r in robots if r is not robot
    ]
    return any(ahead > 0 and aside <= RADIUS for ahead, aside in others)


def ray(x, y, angle, others, wall):
    hits = [math.inf]
    for ahead, aside in (seen_from(x, y, angle, other) for other in others):
        if ahead > 0 and aside <= RADIUS:
            hits.append(max(ahead - math.sqrt(RADIUS**2 - aside**2), 0))
    for place, part in ((x, math.cos(angle)), (y, math.sin(angle))):
        if wall and part:
            hits.append((math.copysign(wall, part) - place) / part)
    return min(hits)


def response(distance):
    m, x0, c = 3731, 0.3, 0.7
    if distance < x0:
        return m
    return 0 if distance > 12 else m * (c - x0**2) / (distance**2 - 2 * x0 * distance + c)


def infrared(robot, robots, wall=None):
    cos, sin, readings = math.cos(robot["heading"]), math.sin(robot["heading"]), []
    others = [other for other in robots if other is not robot]
    for ahead, left, degrees in SENSORS:
        x, y = robot["x"] + ahead * cos - left * sin, robot["y"] + ahead * sin + left * cos
        angles = [robot["heading"] + math.radians(degrees + turn) for turn in (-15, 0, 15)]
        rays = [ray(x, y, angle, others, wall) for angle in angles]
        total = sum(map(response, rays)) - 2 * response(rays[1] / math.cos(math.radians(15)))
        readings.append(min(max(total, 0), 3731))
    return readings


def step(robots, wheels, wall=None):
    """One control step with no noise. `wall` is the distance from the middle to each wall."""
    robots = [dict(robot) for robot in robots]
    for _ in range(10):
        for robot, (left, right) in zip(robots, wheels, strict=True):
            speed, rate = TOP_SPEED * (left + right) / 2, TOP_SPEED * (right - left) / AXLE
            angle = robot["heading"] + robot["rate"] * H / 2
            robot["x"] += speed * H * math.cos(angle)
            robot["y"] += speed * H * math.sin(angle)
            robot["heading"] = math.remainder(robot["heading"] + rate * H, math.tau)
            robot["rate"] = rate
        for number, first in enumerate(robots):
            for second in robots[number + 1 :]:
                east, north = first["x"] - second["x"], first["y"] - second["y"]
                if 0 < (distance := math.hypot(east, north)) < 2 * RADIUS:
                    share = (2 * RADIUS - distance) / 2 / distance
                    first["x"], first["y"] = first["x"] + share * east, first["y"] + share * north
                    second["x"] -= share * east
                    second["y"] -= share * north
        for robot in robots if wall else ():
            for axis in "xy":
                robot[axis] = min(max(robot[axis], RADIUS - wall), wall - RADIUS)
    return robots


def dispersion(robots):
    middle = [sum(robot[axis] for robot in robots) / len(robots) for axis in "xy"]
    return sum(math.dist((r["x"], r["y"]), middle) ** 2 for r in robots) / (4 * RADIUS**2)


def largest_cluster(robots):
    unseen, sizes = {(robot["x"], robot["y"]) for robot in robots}, []
    while unseen:
        cluster = [unseen.pop()]
        for place in cluster:
            near = {other for other in unseen if math.dist(place, other) <= 4 * RADIUS}
            unseen -= near
            cluster += near
        sizes.append(len(cluster))
    return max(sizes)
