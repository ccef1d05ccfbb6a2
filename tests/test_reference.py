"""Hold the generated pages, and the docstrings that they are made of, to the code."""

import dataclasses
import doctest
from typing import Annotated, ClassVar

import pytest
from pydantic import Field

import mtevo_jax
from docs import generate
from mtevo_jax.networks.files import NetworkSettings
from mtevo_jax.registry import CATALOGUE
from mtevo_jax.study.settings import CommonSettings, StageSettings
from mtevo_jax.study.study import Study
from mtevo_jax.study.sweeps import SweepOptions

NAMES = [entry for group in generate.grouped_entries().values() for entry in group]
ENTRIES = [one for entry in NAMES for one in (entry, *entry.members)]
MODELS = [Study, CommonSettings, StageSettings, SweepOptions]
MODELS += [*CATALOGUE.worlds, *CATALOGUE.networks, *CATALOGUE.evolvers]


def items(entry, *kinds):
    return [item for one in entry.sections if one.kind.value in kinds for item in one.value]


@pytest.mark.parametrize("name", generate.PAGES)
def test_the_page_is_current(name):
    stored = (generate.DOCS / name).read_text(encoding="utf-8")
    assert stored.splitlines() == generate.PAGES[name]().splitlines(), "run python docs/generate.py"


def test_every_public_name_says_what_it_does():
    openings = {one.name: [section.kind.value for section in one.sections[:1]] for one in ENTRIES}
    assert [name for name, opening in openings.items() if opening != ["text"]] == []


def test_every_argument_and_field_is_described():
    described = {
        one.name: sorted(
            item.name.lstrip("*")
            for item in items(one, "parameters", "attributes")
            if item.description
        )
        for one in ENTRIES
    }
    assert described == {one.name: sorted(p.name for p in one.parameters) for one in ENTRIES}


def test_a_function_describes_its_result_if_it_has_one():
    functions = [one for one in ENTRIES if one.source.is_function]
    described = {one.name for one in functions if items(one, "returns")}
    assert described == {one.name for one in functions if str(one.source.returns) != "None"}


def test_a_public_name_must_be_in_a_group(monkeypatch):
    monkeypatch.setattr(mtevo_jax, "__all__", [*mtevo_jax.__all__, "unlisted"])
    with pytest.raises(ValueError, match="Add unlisted to GROUPS"):
        generate.reference_page()


def test_every_setting_is_described():
    settings = [(model.__name__, one) for model in MODELS for one in generate.settings_of(model)]
    assert [(model, one.key) for model, one in settings if not one.meaning] == []


class Reservoir(NetworkSettings):
    """A fixed recurrent pool."""

    name: ClassVar[str] = "reservoir"

    leak: Annotated[float, Field(gt=0, le=1)] = 0.3
    """The share of its state that a neuron forgets."""


def test_a_new_part_appears_in_the_settings(monkeypatch):
    wider = dataclasses.replace(CATALOGUE, networks=(*CATALOGUE.networks, Reservoir))
    monkeypatch.setattr(generate, "CATALOGUE", wider)
    section = generate.settings_page().partition("### reservoir\n")[2].partition("\n## ")[0]
    assert 'network.kind = "reservoir"' in section
    assert "A fixed recurrent pool." in section
    assert section.splitlines()[-1] == (
        "| `network.leak` | `0.3` | a number, above 0 and at most 1 "
        "| The share of its state that a neuron forgets. |"
    )


@pytest.mark.parametrize(
    "entry", [one for one in ENTRIES if items(one, "examples")], ids=lambda one: one.name
)
def test_the_example_runs(entry):
    text, names = entry.source.docstring.value, {"__name__": "__main__"}
    example = doctest.DocTestParser().get_doctest(text, names, entry.name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted > 0
    assert failed == 0
