"""An evosax strategy's settings in a study: `evolver = { evosax = "Sep_CMA_ES" }`."""

from importlib.util import find_spec
from typing import Annotated, Any, ClassVar, Self

from pydantic import ConfigDict, Field, ValidationInfo, model_validator

from mtevo_jax.inputs.model import Model, Whole
from mtevo_jax.study.condition import EvolverSettings


class StrategySettings(Model):
    """Any other key sets one of the strategy's parameters, such as `std_init`."""

    model_config = ConfigDict(extra="allow")

    evosax: Annotated[str, Field(min_length=1, max_length=60)]
    """The name of a class in `evosax.algorithms`."""
    population: Annotated[Whole, Field(ge=2, le=100_000)] = 32
    """Candidates in a generation."""

    @property
    def parameters(self) -> dict[str, bool | int | float | str]:
        return dict(self.model_extra or {})

    @model_validator(mode="after")
    def _can_be_made(self, info: ValidationInfo) -> Self:
        if (info.context or {}).get("may_import") and find_spec("evosax") is None:
            raise ValueError("evosax is not installed; install the extra 'evosax' of mtevo-jax")
        for key, value in self.parameters.items():
            if key in ("population_size", "solution"):
                raise ValueError(f"the study decides {key}; set population and the network instead")
            if not isinstance(value, bool | int | float | str):
                raise ValueError(f"{key} should be a number, a string, true or false")
        return self


class Strategy(EvolverSettings):
    name: ClassVar[str] = "evosax"
    builder: ClassVar[str] = "mtevo_jax.evolvers.evosax.adapter:build_strategy"
    population_key: ClassVar[str] = "evolver.population"
    is_foreign: ClassVar[bool] = True
    libraries: ClassVar[tuple[str, ...]] = ("evosax",)

    evolver: StrategySettings

    @property
    def title(self) -> str:
        return f"evosax's {self.evolver.evosax}"

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if isinstance(table["evolver"], str):
            raise ValueError("name a strategy, as in evolver = { evosax = 'Sep_CMA_ES' }")
        return table
