"""A study's tables as comments in TOML, with each key's default and meaning, for `mtevo init`."""

import ast
import inspect
import json
import textwrap
from itertools import pairwise

from mtevo_jax.inputs.model import Model
from mtevo_jax.study.study import Study

OPENING = """\
# Each setting below shows its default. To change one for all conditions, remove the # before it and
# before its [table]. Or set it under one condition, as in {example} = 50.
"""
CLOSING = """\
# A sweep runs every condition at every combination of its values, which replace those above.
# [sweep]
# {example} = [25, 50, 100]
"""
WIDTH = 100


def commented_settings(study: Study) -> str:
    tables = dict(study.defaults)
    if len({type(condition.network) for condition in study.conditions}) > 1:
        del tables["network"]  # a key of one kind may mean something else to another
    example = study.conditions[0].algorithm.population_key
    blocks = [_commented(name, table) for name, table in tables.items()]
    return "\n".join([OPENING.format(example=example), *blocks, CLOSING.format(example=example)])


def _commented(name: str, table: Model) -> str:
    lines, meanings = [f"# [{name}]"], _meanings(type(table))
    for key, value in table:
        meaning = ("" if value is not None else f"{key} is unset. ") + meanings.get(key, "")
        lines += textwrap.wrap(meaning, WIDTH, initial_indent="# # ", subsequent_indent="# # ")
        if value is not None:
            lines.append(f"# {key} = {json.dumps(value)}")
    return "\n".join(lines) + "\n"


def _meanings(model: type[Model]) -> dict[str, str]:
    """The docstring under each field. Python keeps none, so they are read from the source."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(below.value).split())
        for field, below in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }
