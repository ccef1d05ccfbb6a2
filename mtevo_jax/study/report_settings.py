"""What a study asks of its report. It changes no run, so it may change between commands."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from mtevo_jax.inputs.model import Model, Whole
from mtevo_jax.study.condition import Condition


class ReportSettings(Model):
    champions: Annotated[Whole, Field(ge=1)] = 10
    """How many champions of each grid condition are analysed, from the first replicate on."""

    def check(self, conditions: Sequence[Condition]) -> None:
        """Raise a `ValueError` for what a study of those conditions cannot answer."""
