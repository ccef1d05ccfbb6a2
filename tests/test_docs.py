"""Run the manual's examples, and hold its tables and links to the product."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import mtevo_jax
from mtevo_jax.api.loading import load_study
from mtevo_jax.worlds.grid.scenario import Scenario
from tests.support.samples import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SMALL = ["--replicates", "1", "--generations", "3", "--workers", "1", "--no-report"]


def blocks(language):
    pattern = rf"```{language}\n(.*?)```"
    return [text for page in PAGES for text in re.findall(pattern, page.read_text(), re.DOTALL)]


def saved_files():
    pattern = r"Save this as\s`(.+?)`.*?```\w+\n(.*?)```"
    return [found for page in PAGES for found in re.findall(pattern, page.read_text(), re.DOTALL)]


def test_the_examples_run(tmp_path):
    """In one folder and in order, since later examples read what earlier ones wrote."""
    for folder in ("tests/cases", "tests/support", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for name, text in saved_files():
        (tmp_path / name).write_text(text)

    commands = []
    for line in "".join(blocks("sh")).splitlines():
        match shlex.split(line, comments=True):
            case ["mtevo", "run", *rest]:
                commands.append(["-m", "mtevo_jax", "run", *rest, *SMALL])
            case ["mtevo", *rest]:
                commands.append(["-m", "mtevo_jax", *rest])
            case ["python", script, *rest] if script.startswith("tests/"):
                commands.append([script, *rest])
    commands += [["-c", code] for code in blocks("python")]
    assert len(commands) >= 6
    for command in commands:
        done = subprocess.run(
            [sys.executable, *command], cwd=tmp_path, capture_output=True, text=True
        )
        assert (done.returncode, bool(done.stdout)) == (0, True), (command, done.stderr)


def test_the_readmes_example_is_short_and_the_reference_has_every_name():
    assert len(blocks("python")[0].splitlines()) <= 15
    reference = (ROOT / "docs/api.md").read_text()
    assert [name for name in mtevo_jax.__all__ if not re.search(rf"`@?{name}\b", reference)] == []


def test_the_example_scenario_is_valid():
    (text,) = blocks("json")
    assert Scenario.model_validate_json(text).episodes == 2


@pytest.mark.parametrize(("name", "preset"), [("studies", "curriculum"), ("foraging", "screening")])
def test_the_settings_table_gives_every_default(name, preset):
    page = (ROOT / f"docs/{name}.md").read_text()
    rows = re.findall(r"^\| `(\w+\.\w+)` \| `(.+?)` \|", page, re.MULTILINE)
    tables = load_study(preset).model_dump().items()
    assert {key: json.loads(value) for key, value in rows} == {
        f"{name}.{key}": value
        for name, table in tables
        if isinstance(table, dict)
        for key, value in table.items()
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
