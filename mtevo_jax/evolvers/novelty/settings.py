"""The settings of novelty search in a study: `evolver = "novelty"`."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from mtevo_jax.inputs.model import AnyCase, Model, Whole
from mtevo_jax.networks.files import NetworkSettings
from mtevo_jax.study.condition import Choice, Evaluations, EvolverSettings
from mtevo_jax.study.settings import CommonSettings

MAX_ARCHIVE = 100_000
MAX_NEIGHBOURS = 1000


class NoveltySettings(Model):
    """Novelty search, in which `breeder` breeds for novel behaviour. See docs/diversity.md."""

    objective: bool = False
    """Whether novelty is a second objective beside fitness, and not the only one."""
    neighbours: Annotated[Whole, Field(ge=1, le=MAX_NEIGHBOURS)] = 15
    """Novelty is the mean distance to this many of the nearest descriptors."""
    archive: Annotated[Whole, Field(ge=1, le=MAX_ARCHIVE)] = 1000
    """The most individuals that the archive holds. Then the oldest make way."""
    additions: Annotated[Whole, Field(ge=0)] = 5
    """How many of each generation's candidates, the most novel, enter the archive."""

    @model_validator(mode="after")
    def _additions_fit(self) -> Self:
        if self.additions > self.archive:
            raise ValueError("additions is above archive; lower it")
        return self


MAX_POPULATION = 20_000  # in many dimensions, each is compared with every other


class Novelty(EvolverSettings):
    """Wraps the evolver that `breeder` names, which keeps its own table of settings."""

    name: ClassVar[str] = "novelty"
    builder: ClassVar[str] = "mtevo_jax.evolvers.novelty.algorithm:build_novelty"
    title: ClassVar[str] = "novelty search"
    needs_descriptors: ClassVar[bool] = True

    evolver: Annotated[Literal["novelty"], AnyCase] = "novelty"
    breeder: Choice = ""
    """The evolver that breeds, named as `evolver` would name it. By default it is the world's."""
    novelty: NoveltySettings = NoveltySettings()

    _inner: EvolverSettings = PrivateAttr()

    def wrapping(self, inner: EvolverSettings) -> Self:
        if self.novelty.objective:
            inner = inner.with_objectives("novelty.objective")
        elif inner.is_multi_objective:
            raise ValueError("nsga-ii selects on part scores; set novelty.objective = true")
        wrapper = self.model_copy(update={"breeder": inner.evolver})
        wrapper._inner = inner
        return wrapper

    @property
    def breeding(self) -> EvolverSettings:
        return self._inner

    @property
    def history_columns(self) -> Mapping[str, str]:  # type: ignore[override]
        return {"novelty": "Mean novelty", **self._inner.history_columns}

    @property
    def population_key(self) -> str:  # type: ignore[override]
        return self._inner.population_key.replace("evolver.", "breeder.")

    @property
    def population(self) -> int:
        return self._inner.population

    @property
    def archive_size(self) -> int:
        return self.novelty.archive

    def evaluations(self, common: CommonSettings, is_noisy: bool) -> Evaluations:
        return self._inner.evaluations(common, is_noisy)

    def check(self, common: CommonSettings, network: NetworkSettings) -> None:
        self._inner.check(common, network)
        if common.links.objective:
            raise ValueError("novelty search takes no links.objective; set links.penalty instead")
        if common.links.penalty and not self.novelty.objective:
            raise ValueError("novelty alone ignores links.penalty; set novelty.objective = true")
        if (count := self.population * common.islands) > MAX_POPULATION:
            cause = f"its population of {count:,} passes novelty search's limit"
            raise ValueError(f"{cause} of {MAX_POPULATION:,}; lower {self.population_key}")
