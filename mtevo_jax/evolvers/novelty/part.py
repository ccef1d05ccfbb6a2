"""Novelty search as a part of a study: `evolver = "novelty"`."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.evolvers.novelty.settings import NoveltySettings
from mtevo_jax.inputs.model import AnyCase
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.study.parts import Algorithm, Breeder, Brief, Workload
from mtevo_jax.study.settings import CommonSettings
from mtevo_jax.study.wrapping import Wrapper

MAX_POPULATION = 20_000  # in many dimensions, each is compared with every other


class Novelty(Wrapper):
    name: ClassVar[str] = "novelty"
    title: ClassVar[str] = "novelty search"
    needs_descriptors: ClassVar[bool] = True

    evolver: Annotated[Literal["novelty"], AnyCase] = "novelty"
    novelty: NoveltySettings = NoveltySettings()

    @property
    def history_columns(self) -> Mapping[str, str]:  # type: ignore[override]
        return {"novelty": "Mean novelty", **self.inner.history_columns}

    @property
    def archive_size(self) -> int:
        return self.novelty.archive

    def wrapping(self, inner: Algorithm) -> Self:
        if self.novelty.objective:
            inner = inner.with_objectives("novelty.objective")
        elif inner.is_multi_objective:
            raise ValueError(
                "nsga-ii selects on part scores, not on novelty; set novelty.objective = true"
            )
        return super().wrapping(inner)

    def check(self, common: CommonSettings, network: Encoding) -> None:
        super().check(common, network)
        if common.links.objective:
            raise ValueError("novelty search takes no links.objective; set links.penalty instead")
        if common.links.penalty and not self.novelty.objective:
            raise ValueError(
                "novelty alone pays no heed to links.penalty; set novelty.objective = true"
            )
        if (count := self.population * common.islands) > MAX_POPULATION:
            raise ValueError(
                f"its population of {count:,} passes novelty search's limit of {MAX_POPULATION:,}; "
                f"lower {self.population_key}"
            )

    def build(self, brief: Brief) -> Breeder:
        from mtevo_jax.evolvers.novelty.algorithm import NoveltySearch

        inner = self.inner.build(dataclasses.replace(brief, by_fronts=self.novelty.objective))
        return Breeder(NoveltySearch(inner.evolver, **dict(self.novelty)), inner.decode)

    def footprint(self, workload: Workload) -> Footprint:
        """The card's figure is an estimate."""
        archive, count, size = self.novelty.archive, workload.candidates, workload.update.bytes
        return self.inner.footprint(workload) + Footprint(
            (self.name, *dict(self.novelty).values()),
            seconds=5e-7 * (count + archive),
            card_seconds=1e-7 * (count + archive),
            bytes=4 * archive * size,
            compiling_seconds=1,
            concluding_seconds=archive * (5e-5 + 3e-7 * size),
        )
