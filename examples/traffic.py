"""A swarm of your own: round robots must keep moving, and not bump into each other or a wall."""

import jax.numpy as jnp

import mtevo_jax as mt

RADIUS, SIGHT = 0.1, 1.0
WHISKERS = jnp.array([-0.6, 0.0, 0.6])  # their angles from straight ahead
ROOM = mt.Walls.of([(-2, -2, 2, -2), (2, -2, 2, 2), (2, 2, -2, 2), (-2, 2, -2, -2)])


@mt.pytree
class Traffic:
    team: mt.Team = mt.static(default=mt.Team(12))
    top_speed: float = 0.5
    steps: int = mt.static(default=200)

    # These are one robot's. Each array below has a row for each robot.
    senses = {"right": (0, SIGHT), "ahead": (0, SIGHT), "left": (0, SIGHT)}
    actions = {"left wheel": (-1, 1), "right wheel": (-1, 1)}

    def start(self, key):
        x, y, heading = mt.scatter(key, self.team.size, 3.6, RADIUS)
        return {"x": x, "y": y, "heading": heading, "progress": 0.0}

    def sense(self, state):
        x, y, heading = state["x"], state["y"], state["heading"]
        rays = x[:, None], y[:, None], heading[:, None] + WHISKERS
        robots, walls = mt.rays_to_discs((x, y), RADIUS, rays), mt.rays_to_walls(ROOM, rays)
        return jnp.minimum(robots, walls).clip(0, SIGHT)

    def step(self, key, state, actions):
        pose, wheels = (state["x"], state["y"], state["heading"]), self.top_speed * actions.T
        free_x, free_y, heading = mt.differential_drive(pose, wheels, axle=0.2, seconds=0.1)
        x, y = (p.clip(RADIUS - 2, 2 - RADIUS) for p in mt.push_apart(free_x, free_y, RADIUS))
        speed = jnp.where((x == free_x) & (y == free_y), actions.mean(axis=1), -1)
        return {"x": x, "y": y, "heading": heading, "progress": state["progress"] + speed.mean()}

    def score(self, state):
        return state["progress"] / self.steps

    def draw(self, axes, states):
        axes.plot(states["x"], states["y"], linewidth=0.6, marker="o", markevery=[-1])
        axes.set(xlim=(-2, 2), ylim=(-2, 2), aspect="equal")
