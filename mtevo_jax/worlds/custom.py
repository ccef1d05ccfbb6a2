"""A user's world in a study: `world = "file.py:name"`."""

from typing import Any, ClassVar

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import validate
from mtevo_jax.networks.files import SavedNetwork, ports_data
from mtevo_jax.study.condition import Defaults
from mtevo_jax.worlds.common.settings import RobotRules, RobotWorld, TeamSettings


class CustomRules(RobotRules):
    options: ClassVar[tuple[str, ...]] = ("world", "trials", "seed")

    robot: Code  # the class's name and settings, and never the code itself

    def make(self) -> Any:
        from mtevo_jax.engine.rollout import check_world

        world = self.robot.made()
        check_world(world, self.robot.code)
        return world

    def used_by(self, world: Any) -> dict[str, Any]:
        return getattr(world, "__dict__", {})

    @classmethod
    def complete(cls, saved: SavedNetwork, options: dict[str, Any]) -> SavedNetwork:
        if (given := options.get("world")) is None:
            cause = "was evolved in a world of your own, and a file never runs code"
            raise InputError(f"{saved.source} {cause}. Name it with --world file.py:name.")
        from mtevo_jax.engine.rollout import ports_of

        # A file that was written by hand may lack the key, and then gets the world's defaults.
        stated = saved.table.get("robot", {"code": given.code})
        code = validate(Code, stated, f"{saved.source}: robot")
        code.link_to(given)
        ports = ports_of(cls(robot=code).make())
        saved.check_fits(ports)
        return SavedNetwork(saved.source, saved.table | ports_data(ports) | {"robot": code})


class CustomWorld(RobotWorld):
    name: ClassVar[str] = "custom"
    defaults: ClassVar[Defaults] = Defaults(arena_table="world", not_for_tests=("code",))
    rules: ClassVar[type[RobotRules]] = CustomRules

    world: Code
    """Your class, and its settings."""
    team: TeamSettings = TeamSettings()

    @property
    def title(self) -> str:
        return self.world.code
