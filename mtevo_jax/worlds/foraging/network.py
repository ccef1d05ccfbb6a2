"""A forager's network file."""

import json
from pathlib import Path
from typing import Self

from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.validation import validate
from mtevo_jax.networks.graph.file import GraphNetwork
from mtevo_jax.worlds.foraging.settings import SENSES, WHEELS, TaskName, WorldSettings


class Forager(GraphNetwork):
    """`task` and `arena` are the rules that it was evolved under."""

    task: TaskName = "deliver"
    arena: WorldSettings = WorldSettings()

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return validate(cls, read_json(Path(path)), str(path))

    def to_json(self) -> str:
        return json.dumps(self.model_dump(exclude_defaults=True), separators=(",", ":")) + "\n"

    @classmethod
    def prepare(cls, table: dict[str, object]) -> dict[str, object]:
        for key, count in (("inputs", SENSES), ("outputs", WHEELS)):
            if str(table.get(key, count)).removesuffix(".0") != str(count):
                raise ValueError(f"{key} is {table[key]!r}, but a forager has {count}")
        return table
