"""The base of every validated input, and the kinds of value that they share."""

import re
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


@lru_cache(maxsize=1024)
def plain_key(key: str) -> str:
    """`Mutation-Rate` means `mutation_rate`."""
    return re.sub(r"[-\s]+", "_", key.strip().lower())


def plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for key, value in table.items():
        name = plain_key(str(key))
        if name in plain:
            raise ValueError(f"the key {name!r} is given twice; keep one")
        plain[name] = value
    return plain


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _read_table(cls, data: Any) -> Any:
        return cls.prepare(plain_keys(data)) if isinstance(data, dict) else data

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        """Fill in what depends on other keys, before anything is checked."""
        return table


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_lower_case)
Whole = Annotated[int, BeforeValidator(_no_truth_value)]
Number = Annotated[float, BeforeValidator(_no_truth_value)]
Probability = Annotated[Number, Field(ge=0, le=1)]
