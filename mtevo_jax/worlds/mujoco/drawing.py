"""Draw a MuJoCo model with matplotlib alone: each geom is the outline of its projection."""

from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.collections import LineCollection, PolyCollection
from scipy.spatial import ConvexHull

from mtevo_jax.worlds.mujoco.body import Body, State, mujoco

# The rows are the picture's right, its up, and the direction towards the viewer.
SIDE, ABOVE = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]], float), np.eye(3)
OBLIQUE = np.array([[0.94, 0.34, 0], [-0.14, 0.4, 0.91], [0.31, -0.85, 0.42]])


def draw_body(axes: Any, body: Body, states: State) -> None:
    """The view follows the torso, over a grid on the ground and the path so far."""
    model, data = body.model, mujoco.MjData(body.model)
    valid = np.isfinite(states["steps"]).sum() or 1
    path, (view, reach) = states["xpos"][:valid, body.torso], _camera(body)
    data.qpos = states["qpos"][valid - 1]
    mujoco.mj_kinematics(model, data)

    outlines, colours = [], []
    for number in np.argsort(data.geom_xpos @ view[2]):
        if (points := _surface(body, number)) is not None:
            placed = points @ data.geom_xmat[number].reshape(3, 3).T + data.geom_xpos[number]
            hull = ConvexHull(placed @ view[:2].T, qhull_options="QJ")  # which allows a flat one
            outlines.append(hull.points[hull.vertices])
            colours.append(model.geom_rgba[number].clip(0, 1))
    axes.add_collection(PolyCollection(outlines, fc=colours, ec="0.2", lw=0.6, zorder=3))

    marks, centre = reach * np.arange(-6, 6, 0.5), np.round(path[-1] / reach) * reach * [1, 1, 0]
    grid = (np.stack(np.meshgrid(marks, marks, 0), -1)[:, :, 0] + centre) @ view[:2].T
    axes.add_collection(LineCollection([*grid, *grid.swapaxes(0, 1)], color="0.8", lw=0.6))
    axes.plot(*(path @ view[:2].T).T, color="0.2", lw=0.8)

    x, y = view[:2] @ [*path[-1, :2], max(path[-1, 2] - reach / 2, reach / 3)]
    axes.set(xlim=(x - 1.2 * reach, x + 1.2 * reach), ylim=(y - reach, y + reach), aspect="equal")
    axes.set(title=f"{states['time'][valid - 1]:.1f} s: {path[-1, 0] - path[0, 0]:.1f} m along x")
    axes.tick_params(left=False, labelleft=False, labelbottom=view is not OBLIQUE)


def _camera(body: Body) -> tuple[Float[np.ndarray, "3 3"], float]:
    """A view that suits how the torso can move, and the size of the robot."""
    model, data = body.model, body.at_rest
    slides = (model.jnt_bodyid == body.torso) & (model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE)
    moves = tuple(model.jnt_axis[slides].any(axis=0).tolist())
    view = {(True, False, True): SIDE, (True, True, False): ABOVE}.get(moves, OBLIQUE)
    own = model.body_rootid[model.geom_bodyid] == model.body_rootid[body.torso]
    distances = np.linalg.norm(data.geom_xpos - data.xpos[body.torso], axis=1) + model.geom_rbound
    return view, 1.2 * distances[own].max(initial=0.01)


def _surface(body: Body, number: int) -> Float[np.ndarray, "points 3"] | None:
    """Points whose hull is the geom, in its own frame. The ground has none."""
    model, geom = body.model, body.model.geom(number)
    turn, rise = np.mgrid[0 : 2 * np.pi : 17j, -np.pi / 2 : np.pi / 2 : 10j].reshape(2, -1)
    ball = np.column_stack([np.cos(rise) * np.cos(turn), np.cos(rise) * np.sin(turn), np.sin(rise)])
    radius, ends = geom.size[0], np.sign(ball) * [0, 0, geom.size[1]]
    if (kind := mujoco.mjtGeom(geom.type[0]).name) == "mjGEOM_MESH":
        return np.split(model.mesh_vert, model.mesh_vertadr[1:])[geom.dataid[0]]
    return {
        "mjGEOM_SPHERE": radius * ball,
        "mjGEOM_CAPSULE": radius * ball + ends,
        "mjGEOM_ELLIPSOID": geom.size * ball,
        "mjGEOM_CYLINDER": radius * ball * [1, 1, 0] + ends,
        "mjGEOM_BOX": geom.size * np.sign(ball),
    }.get(kind)
