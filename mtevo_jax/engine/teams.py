"""Teams: several robots in one trial, each with a row of the senses and of the actions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from mtevo_jax.core.population import Genomes
from mtevo_jax.inputs.errors import ConformanceError, InputError
from mtevo_jax.networks.files import MAX_TEAM
from mtevo_jax.networks.team import TeamNetworks

DECLARED = "a static field, as in team: mt.Team = mt.static(default=mt.Team(10))."


@dataclass(frozen=True)
class Team:
    """Declares that a world has several robots, as in `team: Team = mt.static(default=Team(10))`.

    The world's `sense` then gives a row for each robot, and its `step` gets a row of actions for
    each. docs/swarms.md has an example.

    Attributes:
        size: The number of robots, from 1 to 1,000.
    """

    size: int


def team_of(world: Any) -> Team | None:
    """A world's team, if it declares one."""
    if not isinstance(team := getattr(world, "team", None), Team):
        return None
    is_static = jax.tree.map(lambda _: None, world).team is not None
    if not (is_static and type(team.size) is int and 1 <= team.size <= MAX_TEAM):
        raise ConformanceError(f"a team has 1 to {MAX_TEAM:,} robots, and is {DECLARED}")
    return team


def with_team_size(world: Any, size: int | None) -> Any:
    if size is None:
        return world
    if team_of(world) is None or "team" not in getattr(world, "__dataclass_fields__", ()):
        raise ConformanceError(f"team.size needs {type(world).__name__} to have {DECLARED}")
    return replace(world, team=Team(size))


class TeamDriver(NamedTuple):
    """Drives the robots one after another, in a loop whose code does not grow with the team."""

    shared: Any  # the driver of them all, or None
    own: Any  # or else one for each, stacked
    size: int

    @classmethod
    def of(cls, genome: Genomes, driver_of: Callable[[Genomes], Any], size: int) -> "TeamDriver":
        if not isinstance(genome, TeamNetworks):
            return cls(driver_of(genome), None, size)
        if genome.size != size:
            raise InputError(f"{genome.size} robots' own controllers do not fit a team of {size}.")
        return cls(None, lax.map(driver_of, genome.members), size)

    def at_rest(self) -> Any:
        return self._for_each(lambda driver, _: driver.at_rest(), jnp.arange(self.size))

    def act(self, senses: Any, memory: Any) -> tuple[Any, Any]:
        return self._for_each(lambda driver, row: driver.act(*row), (senses, memory))

    def _for_each(self, call: Callable[[Any, Any], Any], rows: Any) -> Any:
        return lax.map(lambda row: call(self.shared or row[0], row[1]), (self.own, rows))
