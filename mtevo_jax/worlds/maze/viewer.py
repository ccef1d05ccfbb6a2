"""A saved network in a maze, for `mtevo evaluate` and `mtevo replay`."""

from dataclasses import replace
from typing import Any

from mtevo_jax.inputs.validation import validate
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.study.viewing import Replay, Request, View
from mtevo_jax.worlds.maze.settings import ROBOT, MazeRules


def open_network(request: Request) -> View:
    request.allow_only(["maze"], "a network for a maze, which has no random trials")
    saved = request.saved
    given = {key: saved.table[key] for key in MazeRules.model_fields if key in saved.table}
    if request.maze is None:
        rules = validate(MazeRules, given, saved.source)
    else:
        rules = validate(MazeRules, given | {"maze": request.maze}, "--maze", {"may_import": True})
    request = replace(request, saved=SavedNetwork(saved.source, saved.table | dict(rules)))
    network, _ = request.read(MazeRules, ROBOT[rules.rules])

    def run() -> dict[str, Any]:
        from mtevo_jax.worlds.maze.evaluation import trace  # bad input need not wait for JAX

        return trace(network, rules)

    def scores() -> tuple[dict[str, float], dict[str, Any]]:
        found = run()
        named = {"fitness": found["fitness"], **dict(zip("xy", found["descriptor"], strict=True))}
        if rules.has_a_goal:
            named["solved"] = int(found["fitness"] >= rules.solving_fitness)
        return named, {"descriptor": found["descriptor"], "path": found["path"]}

    def replay() -> tuple[Replay, str]:
        from mtevo_jax.worlds.maze.replay import MazeReplay

        found = run()
        return MazeReplay(
            rules, found["path"]
        ), f"{rules.maze.name}: fitness {found['fitness']:.5g}"

    return View(scores, replay)
