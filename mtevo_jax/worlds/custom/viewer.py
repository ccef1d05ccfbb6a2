"""A saved network in a user's world, for `mtevo evaluate` and `mtevo replay`."""

from typing import Any

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.study.viewing import Replay, Request, View
from mtevo_jax.worlds.custom.settings import MAX_TRIALS, CustomRules, ports_data


def open_network(request: Request) -> View:
    source = request.saved.source
    if request.world is None:
        raise InputError(
            f"{source} was evolved in a world of your own, and a file never runs code. Name it "
            "with --world file.py:name."
        )
    request.allow_only(["world", "trials", "seed"], "a network of your own world")
    if (request.trials or 0) > MAX_TRIALS:
        raise InputError(f"--trials may be {MAX_TRIALS:,} at most in a world of your own.")
    if "robot" not in request.saved.table:  # it was written by hand, and gets the world's defaults
        request.saved.table.update(_usual_rules(request))
    network, rules = request.read(CustomRules, "its robot")
    rules.robot.link_to(request.world)
    given = {"trials": request.trials, "seed": request.seed}
    rules = rules.model_copy(update={key: one for key, one in given.items() if one is not None})

    def scores() -> tuple[dict[str, float], dict[str, Any]]:
        from mtevo_jax.worlds.custom.evaluation import evaluate

        return evaluate(network, rules), {}

    def replay() -> tuple[Replay, str]:
        from mtevo_jax.worlds.custom.replay import CustomReplay

        return CustomReplay.of(network, rules), f"The first trial of seed {rules.seed}"

    return View(scores, replay)


def _usual_rules(request: Request) -> dict[str, Any]:
    from mtevo_jax.worlds.custom.robot import make_robot, ports_of

    assert request.world is not None
    ports = ports_of(make_robot(request.world))
    return {"robot": {"code": request.world.code}, **ports_data(ports)}
