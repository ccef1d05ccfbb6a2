"""A saved network on a scenario, for `mtevo evaluate` and `mtevo replay`."""

from typing import Any

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.study.viewing import Replay, Request, View
from mtevo_jax.worlds.grid.network import ROBOT, GridRules
from mtevo_jax.worlds.grid.rules import STEPS
from mtevo_jax.worlds.grid.scenario import Scenario


def open_network(request: Request) -> View:
    network, rules = request.read(GridRules, ROBOT)
    if request.scenario is None or request.task not in STEPS:
        raise InputError(
            f"{request.saved.source} is a grid network. Give a scenario file after it, and --task "
            "climb, avoid or both."
        )
    request.allow_only(["scenario", "task"], "a grid network, which has no random trials")
    scenario, task = Scenario.load(request.scenario), str(request.task)
    try:
        scenario.check_suits(task)
    except InputError as error:
        raise InputError(f"{request.scenario}: {error}.") from None

    def walk() -> Any:
        from mtevo_jax.worlds.grid.evaluation import evaluate  # bad input need not wait for JAX

        return evaluate(network, scenario, task, rules)

    def scores() -> tuple[dict[str, float], dict[str, Any]]:
        result = walk()
        return {"quality": result.quality, **result.parts}, {"paths": result.paths.tolist()}

    def replay() -> tuple[Replay, str]:
        from mtevo_jax.worlds.grid.replay import GridReplay

        result = walk()
        drawing, layouts = GridReplay(scenario, result.paths), len(scenario.layouts)
        title = f"{task}: quality {result.quality:.4f}"
        if drawing.layouts < layouts:
            title += f" (the first {drawing.layouts} of {layouts} layouts are drawn)"
        return drawing, title

    return View(scores, replay)
