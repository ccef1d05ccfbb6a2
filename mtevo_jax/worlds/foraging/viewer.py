"""A saved network on fresh trials, for `mtevo evaluate` and `mtevo replay`."""

from typing import Any

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.study.viewing import Replay, Request, View
from mtevo_jax.worlds.foraging.settings import ROBOT, ForagingRules

USUAL_TRIALS = 1000


def open_network(request: Request) -> View:
    network, rules = request.read(ForagingRules, ROBOT)
    if request.scenario or request.task not in (None, "deliver", "pick-up"):
        raise InputError(
            f"{request.saved.source} is a network that forages in fresh trials. Leave out the "
            "scenario, and give no task but deliver or pick-up."
        )
    request.allow_only(["task", "trials", "seed"], "a forager's network")
    rules, seed = rules.model_copy(update={"task": request.task or rules.task}), request.seed or 0

    def scores() -> tuple[dict[str, float], dict[str, Any]]:
        from mtevo_jax.worlds.foraging.evaluation import fresh_scores

        pucks = fresh_scores(network, rules, request.trials or USUAL_TRIALS, seed)
        spread = pucks.std(ddof=min(len(pucks) - 1, 1))
        return {"pucks": float(pucks.mean()), "sd": float(spread)}, {}

    def replay() -> tuple[Replay, str]:
        from mtevo_jax.worlds.foraging.evaluation import trace
        from mtevo_jax.worlds.foraging.replay import ForagingReplay

        drawing = ForagingReplay(rules.arena, trace(network, rules, seed))
        return drawing, f"One fresh trial of {rules.task}"

    return View(scores, replay)
