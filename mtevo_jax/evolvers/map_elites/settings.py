"""The settings of MAP-Elites in a study: `evolver = "map-elites"`."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from mtevo_jax.inputs.model import AnyCase, Model, Number, Probability, Whole, plain_key
from mtevo_jax.networks.files import NetworkSettings
from mtevo_jax.networks.ports import MAX_DIMENSIONS
from mtevo_jax.study.condition import Evaluations, EvolverSettings, Scoring
from mtevo_jax.study.settings import CommonSettings

MAX_BATCH = 100_000
MAX_CELLS = 1_000_000
MAX_CVT_CELLS = 25_000  # each candidate is compared with every centre
USUAL_CELLS = 1024

Size = Annotated[Number, Field(ge=0, le=1e6)]
End = Annotated[Number, Field(ge=-1e30, le=1e30)]
Shape = Annotated[list[Annotated[Whole, Field(ge=1)]], Field(max_length=MAX_DIMENSIONS)]
Range = Annotated[list[End], Field(min_length=2, max_length=2)]


def _sizes(value: Any) -> Any:
    """Accept text such as `50 50` or `50x50` from a sweep's file."""
    return re.findall(r"[^\s,;xX*\[\]]+", value) if isinstance(value, str) else value


class MapElitesSettings(Model):
    """MAP-Elites, which keeps the fittest network of each cell, as docs/diversity.md describes."""

    batch: Annotated[Whole, Field(ge=1, le=MAX_BATCH)] = 256
    """The number of random networks at first, and of children in each generation."""
    grid: Annotated[Shape | None, BeforeValidator(_sizes)] = None
    """The number of cells along each dimension, such as `[50, 50]`.

    By default all have the same, and there are up to 1,024 cells: 32 by 32 in two dimensions.
    """
    cvt: Annotated[Whole, Field(ge=1, le=MAX_CVT_CELLS)] | None = None
    """A number of cells around evenly spread centres, in place of a grid."""
    ranges: Annotated[list[Range], Field(min_length=1, max_length=MAX_DIMENSIONS)] | None = None
    """The low and high end of each dimension. By default they are the world's."""
    qd_offset: End | None = None
    """What is added to each elite's fitness in the QD score. By default it is 0, or 0.5 in
    Kheperax's 250 steps."""
    mutation_rate: Probability | None = None
    """The probability that each gene mutates. By default it is 1, or 0.01 in threshold networks."""
    mutation_sd: Size = 0.2
    """The standard deviation of a real gene's normal step."""
    line_sd: Size = 0.0
    """The standard deviation of a step towards a second elite, for networks bred as vectors."""
    graphs: Annotated[Literal["growing", "fixed"], AnyCase] = "growing"
    """Whether graph networks gain links and nodes, or are bred as vectors."""
    add_link_rate: Probability = 0.055
    """The probability that each child gains a link, if graphs grow."""
    add_node_rate: Probability = 0.03
    """The probability that each such child gains a node, which splits a link."""

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if "cells" in table:
            raise ValueError("for its cells, set grid = [50, 50] or cvt = 2500")
        if type(size := table.get("grid")) is int:
            raise ValueError(f"grid has a number for each dimension, as in grid = [{size}, {size}]")
        return table

    @model_validator(mode="after")
    def _has_valid_cells(self) -> Self:
        if self.grid is not None and self.cvt is not None:
            raise ValueError("grid and cvt are two ways to make cells; keep one")
        if (count := math.prod(self.grid or [])) > MAX_CELLS:
            raise ValueError(f"the grid has {count:,} cells, past the limit of {MAX_CELLS:,}")
        if any(not low < high for low, high in self.ranges or []):
            raise ValueError("each of ranges is a low end and then a higher one")
        return self

    def sizes(self, dimensions: int) -> list[int]:
        """The grid's cells along each of that many dimensions, or else the number of CVT cells."""
        if self.cvt is not None:
            return [self.cvt]
        if self.grid is not None:
            return self.grid
        return [max(int(USUAL_CELLS ** (1 / dimensions) + 1e-9), 2)] * dimensions

    def grows(self, network: NetworkSettings) -> bool:
        return network.name == "graph" and self.graphs == "growing"

    def check_network(self, network: NetworkSettings) -> None:
        """Raise a `ValueError` for a setting that would do nothing to that kind."""
        if self.line_sd and (network.name == "threshold" or self.grows(network)):
            cause = f"networks that are bred as vectors, not these {network.name} networks"
            raise ValueError(f"map_elites.line_sd needs {cause}; leave it out")

    def check_dimensions(self, dimensions: int) -> None:
        """Raise a `ValueError` unless it suits a descriptor with that many."""
        for key, given in {"grid": self.grid, "ranges": self.ranges}.items():
            if given is not None and len(given) != dimensions:
                cause = f"has {len(given)} entries, but the descriptor has {dimensions} dimensions"
                raise ValueError(f"map_elites.{key} {cause}; give one for each")
        if math.prod(self.sizes(dimensions)) > MAX_CELLS:
            raise ValueError(f"a grid in {dimensions} dimensions is too large; set map_elites.cvt")


def _plain(name: object) -> object:
    return plain_key(name) if isinstance(name, str) else name


class MapElitesEvolver(EvolverSettings):
    name: ClassVar[str] = "map_elites"
    builder: ClassVar[str] = "mtevo_jax.evolvers.map_elites.algorithm:build_map_elites"
    title: ClassVar[str] = "MAP-Elites"
    population_key: ClassVar[str] = "map_elites.batch"
    default_networks: ClassVar[tuple[str, ...]] = ("threshold", "dense", "arrays")
    archive_scores: ClassVar[Mapping[str, str]] = {"coverage": "coverage", "qd_score": "QD score"}
    needs_descriptors: ClassVar[bool] = True

    evolver: Annotated[Literal["map_elites"], BeforeValidator(_plain)] = "map_elites"
    map_elites: MapElitesSettings = MapElitesSettings()

    @property
    def archive_settings(self) -> Scoring:
        keys = "grid", "cvt", "ranges", "qd_offset"
        return {f"map_elites.{key}": repr(getattr(self.map_elites, key)) for key in keys}

    def growth(self, network: NetworkSettings) -> float | None:
        return self.map_elites.add_node_rate if self.map_elites.grows(network) else None

    def evaluations(self, common: CommonSettings, is_noisy: bool) -> Evaluations:
        batch, cells = self.map_elites.batch, self.archive_size
        retests = cells if is_noisy else 0
        return Evaluations(batch + retests, batch + retests, cells + retests)

    def check(self, common: CommonSettings, network: NetworkSettings) -> None:
        if common.island_count > 1:
            raise ValueError("MAP-Elites has no islands; leave out robots and islands")
        self.map_elites.check_network(network)

    @property
    def archive_size(self) -> int:
        """The number of cells. It is exact for two dimensions, and counted by tracing for more."""
        settings = self.map_elites
        if settings.cvt is None and settings.grid is None and settings.ranges is None:
            return USUAL_CELLS
        return math.prod(settings.sizes(len(settings.ranges or [])))
