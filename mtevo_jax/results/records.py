"""`run.json`: a finished run's row, what made it, and the sizes and checksums of its files."""

import json
from typing import Any, Self

import pydantic_core
from pydantic import BaseModel, Field, FiniteFloat

from mtevo_jax.results.integrity import SCENARIO_NAME, json_checksum

HISTORY = "history"  # the key of a run's history; any other file's key is its column
VALIDATION = "validation"  # and of its scores along the way


class RunRecord(BaseModel):
    scores: dict[str, int | FiniteFloat | None]
    files: dict[str, str]
    made_with: dict[str, Any]
    sizes: dict[str, int] = Field(default_factory=dict)
    # A scenario needs none, since it is named by its content.
    checksums: dict[str, str] = Field(default_factory=dict)
    generations: int | None = None  # that its last stage was asked for, if it recorded them

    @classmethod
    def parse(cls, content: bytes, home: str) -> Self | None:
        """None if it is damaged, or is not that of the run whose folder is `home`."""
        try:
            data = json.loads(content)
            record = cls.model_validate(data)
        except ValueError:
            return None
        if "checksum" in data and data["checksum"] != record._own_checksum():
            return None
        is_at_home = all(
            name in (f"{home}/{column}.json", f"{home}/{column}.parquet")
            or SCENARIO_NAME.fullmatch(name)
            for column, name in record.files.items()
        )
        return record if is_at_home else None

    def to_json(self) -> str:
        # The standard library indents in pure Python, which a sweep of short runs would feel.
        data = vars(self) | {"checksum": self._own_checksum()}
        return pydantic_core.to_json(data, indent=1).decode() + "\n"

    def _own_checksum(self) -> str:
        length = [] if self.generations is None else [self.generations]
        return json_checksum([self.scores, self.files, self.sizes, self.checksums, *length])
