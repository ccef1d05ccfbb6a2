"""MAP-Elites as a part of a study: `evolver = "map-elites"`."""

import math
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.evolvers.map_elites.settings import USUAL_CELLS, MapElitesSettings
from mtevo_jax.inputs.model import plain_key
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.study.parts import Algorithm, Breeder, Brief, Evaluations, Scoring, Workload
from mtevo_jax.study.settings import CommonSettings

ARCHIVE_SCORES = {"coverage": "coverage", "qd_score": "QD score"}


def _plain(name: object) -> object:
    return plain_key(name) if isinstance(name, str) else name


class MapElitesAlgorithm(Algorithm):
    name: ClassVar[str] = "map_elites"
    title: ClassVar[str] = "MAP-Elites"
    population_key: ClassVar[str] = "map_elites.batch"
    usual_networks: ClassVar[tuple[str, ...]] = ("threshold", "dense", "arrays")
    archive_scores: ClassVar[Mapping[str, str]] = ARCHIVE_SCORES
    needs_descriptors: ClassVar[bool] = True

    evolver: Annotated[Literal["map_elites"], BeforeValidator(_plain)] = "map_elites"
    map_elites: MapElitesSettings = MapElitesSettings()

    @property
    def population(self) -> int:
        return self.map_elites.batch

    @property
    def archive_settings(self) -> Scoring:
        keys = "grid", "cvt", "ranges", "qd_offset"
        return {f"map_elites.{key}": repr(getattr(self.map_elites, key)) for key in keys}

    def grown_nodes(self, generations: int, network: Encoding) -> float | None:
        """An elite has been mutated in few of the generations."""
        grows = self.map_elites.grows(network)
        return max(self.map_elites.add_node_rate * generations / 4, 1) if grows else None

    def evaluations(self, common: CommonSettings, is_noisy: bool) -> Evaluations:
        batch, cells = self.map_elites.batch, self.archive_size
        retests = cells if is_noisy else 0
        return Evaluations(batch + retests, batch + retests, cells + retests)

    def check(self, common: CommonSettings, network: Encoding) -> None:
        if common.island_count > 1:
            raise ValueError(
                "MAP-Elites has one archive, and no islands; leave out robots and islands"
            )
        self.map_elites.check_network(network)

    def check_dimensions(self, dimensions: int) -> None:
        self.map_elites.check_dimensions(dimensions)

    def build(self, brief: Brief) -> Breeder:
        from mtevo_jax.evolvers.map_elites.building import build_map_elites

        return build_map_elites(
            self.map_elites, brief.network, brief.ports, brief.descriptors, brief.qd_offset
        )

    def footprint(self, workload: Workload) -> Footprint:
        """The card's figures are estimates."""
        settings, cells, size = self.map_elites, self.archive_size, workload.update.bytes
        shapes = settings.batch, repr(settings.grid), settings.cvt, len(settings.ranges or [])
        operators = settings.graphs, settings.mutation_rate is None, settings.line_sd > 0
        seconds = 2e-5 + 1.5e-9 * settings.batch * size + 1e-8 * cells
        seconds += 3e-10 * settings.batch * (settings.cvt or 0)
        return Footprint(
            (self.name, shapes, operators),
            seconds,
            card_seconds=2e-4,
            card_seconds_per_run=seconds / 100,
            bytes=(8 * settings.batch + 6 * cells) * (size + 50),
            compiling_seconds=3,
            concluding_seconds=cells * (5e-5 + 3e-7 * size),
        )

    @property
    def archive_size(self) -> int:
        """Exact for our worlds' two dimensions. Tracing gives the number in a user's."""
        settings = self.map_elites
        if settings.cvt is None and settings.grid is None and settings.ranges is None:
            return USUAL_CELLS
        return math.prod(settings.sizes(len(settings.ranges or [])))
