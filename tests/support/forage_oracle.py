"""The foraging rules and the NEAT network in plain Python, with no noise: the fast path's twin."""

import math


def fire(network, senses, values):
    """One update. `values` maps node ids to their last values, and the new ones are returned."""
    values = dict(values) | {number: 2 * sense - 1 for number, sense in enumerate(senses)}
    for node in network["nodes"]:
        links = [link for link in network["links"] if link["to"] == node["id"]]
        z = sum(link["weight"] * values.get(link["from"], 0) for link in links) - node["bias"]
        if node["id"] < network["inputs"] + network["outputs"]:
            values[node["id"]] = 1 / (1 + math.exp(min(node["slope"] * z, 700)))
        else:
            values[node["id"]] = math.tanh(z)
    return values


def proximity(w, x, y, heading):
    readings = []
    for sensor in range(8):
        axis = heading + sensor * math.pi / 4
        rim = x + w.robot_radius * math.cos(axis), y + w.robot_radius * math.sin(axis)
        total = 0
        for ray in range(w.rays):
            angle = axis + math.radians(w.ray_spread) * (2 * ray / (w.rays - 1) - 1)
            paces = math.cos(angle), math.sin(angle)
            hits = [
                (math.copysign(w.wall, p) - at) / p for at, p in zip(rim, paces, strict=True) if p
            ]
            total += max(0, 1 - min(hits) / w.proximity_range)
        readings.append(total / w.rays)
    return readings


def sense(w, robot):
    x, y, heading = robot["x"], robot["y"], robot["heading"]

    def sight(east, north):
        off = math.remainder(math.atan2(north - y, east - x) - heading, math.tau)
        seen = abs(off) <= math.radians(w.sight_spread)
        return seen * max(0, 1 - math.dist((x, y), (east, north)) / w.sight_range)

    free = [puck for number, puck in enumerate(robot["pucks"]) if number != robot["carried"]]
    puck = max((sight(*puck) for puck in free), default=0)
    return [*proximity(w, x, y, heading), float(robot["carried"] >= 0), puck, sight(0, 0)]


def step(w, task, network, robot):
    """The next state. Its `moved` names the puck, if any, that is due a new place."""
    values = fire(network, sense(w, robot), robot["values"])
    left, right = robot["wheels"]
    travel = w.step_seconds * (left + right) / 2
    x = robot["x"] + travel * math.cos(robot["heading"])
    y = robot["y"] + travel * math.sin(robot["heading"])
    if max(abs(x), abs(y)) >= w.wall - w.robot_radius:
        x, y = robot["x"], robot["y"]

    carried, score, moved = robot["carried"], robot["score"], None
    if carried >= 0 and math.hypot(x, y) < w.nest_radius:
        carried, score = -1, score + 1
    distance, nearest = min((math.dist((x, y), puck), n) for n, puck in enumerate(robot["pucks"]))
    if carried < 0 and distance < w.reach:
        moved = nearest
        carried, score = (nearest, score) if task == "deliver" else (-1, score + 1)
    return robot | {
        "x": x,
        "y": y,
        "heading": robot["heading"] + w.step_seconds * (right - left) / w.axis,
        "wheels": [(2 * values[output] - 1) * w.top_speed for output in (11, 12)],
        "values": values,
        "carried": carried,
        "score": score,
        "moved": moved,
    }
