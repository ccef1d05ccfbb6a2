"""The settings of novelty search, as a study gives them."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from mtevo_jax.inputs.model import Model, Whole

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
