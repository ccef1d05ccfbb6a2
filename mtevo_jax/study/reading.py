"""From a study as its author wrote it to one with every condition spelt out."""

import re
from pathlib import Path
from typing import Any, TypeVar

from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.inputs.model import plain_keys
from mtevo_jax.inputs.validation import validate
from mtevo_jax.study.settings import Study, inherit
from mtevo_jax.study.sweeps import swept_conditions

S = TypeVar("S", bound=Study)


def read_study(model: type[S], table: dict[str, Any], source: str, folder: Path) -> S:
    """Its paths start from `folder`. With a sweep, or stages at its top, it needs no conditions."""
    condition, context = model.condition_model(), {"folder": folder, "may_import": True}
    try:
        table = plain_keys(table)
        only_theirs = condition.model_fields.keys() - model.model_fields.keys()
        usual = {key: table.pop(key) for key in only_theirs if key in table}
        sweep = table.pop("sweep", None)
        if "conditions" not in table and (usual or sweep is not None):
            name = {"name": table["name"]} if sweep is None else {}
            table["conditions"], usual = [name], {"stages": [condition.usual_task]} | usual
        if isinstance(conditions := table.get("conditions"), list):
            if sweep is not None:
                conditions = swept_conditions(conditions, sweep, condition, source, context)
            table["conditions"] = [inherit(usual, entry) for entry in conditions]
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{source}: {sentence(error)}") from None

    try:
        return validate(model, table, source, context)
    except InputError as error:
        if sweep is None or not isinstance(conditions, list):
            raise
        # A swept condition's number is nowhere in the file.
        names = [repr(entry["name"]) for entry in table["conditions"]]
        text = re.sub(r"(?<=conditions\[)\d+", lambda found: names[int(found[0])], str(error))
        raise InputError(text) from None
