"""A saved network in a user's world, for `mtevo evaluate` and `mtevo replay`."""

from dataclasses import replace
from typing import Any

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.validation import validate
from mtevo_jax.networks.files import SavedNetwork, ports_data
from mtevo_jax.study.viewing import Replay, Request, View
from mtevo_jax.worlds.custom.robot import make_robot, ports_of
from mtevo_jax.worlds.custom.settings import MAX_TRIALS, CustomRules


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
    # A file that was written by hand may lack the key, and then gets the world's defaults.
    table = {"robot": {"code": request.world.code}} | request.saved.table
    code = validate(Code, table["robot"], f"{source}: robot")
    code.link_to(request.world)
    request.saved.check_fits(ports := ports_of(make_robot(code)))
    saved = SavedNetwork(source, table | ports_data(ports) | {"robot": code})
    network, rules = replace(request, saved=saved).read(CustomRules, "its robot")
    given = {"trials": request.trials, "seed": request.seed}
    rules = rules.model_copy(update={key: one for key, one in given.items() if one is not None})

    def scores() -> tuple[dict[str, float], dict[str, Any]]:
        from mtevo_jax.worlds.custom.evaluation import evaluate

        return evaluate(network, rules), {}

    def replay() -> tuple[Replay, str]:
        from mtevo_jax.worlds.custom.replay import CustomReplay

        return CustomReplay.of(network, rules), f"The first trial of seed {rules.seed}"

    return View(scores, replay)
