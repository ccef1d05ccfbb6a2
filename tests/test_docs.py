"""Run the manual's examples, and hold its tables and links to the product."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest

from mtevo_jax.runner.workers import Machine
from mtevo_jax.worlds.grid.scenario import Scenario
from tests.support.samples import ROOT
from tests.support.studies import Here

EVERY_PAGE = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
# The tutorial and the recipes are followed in test_recipes.py.
PAGES = [ROOT / "README.md", *sorted({*ROOT.glob("docs/*.md")} - {ROOT / "docs/tutorial.md"})]
GENERATED = {"reference.md", "settings.md"}
SMALL = ["--replicates", "1", "--generations", "3", "--workers", "1", "--no-report"]


def blocks(language):
    pattern = rf"```{language}\n(.*?)```"
    return [text for page in PAGES for text in re.findall(pattern, page.read_text(), re.DOTALL)]


def saved_files():
    pattern = r"Save this as\s`(.+?)`.*?```\w+\n(.*?)```"
    return [found for page in PAGES for found in re.findall(pattern, page.read_text(), re.DOTALL)]


@pytest.mark.slow
def test_the_examples_run(tmp_path, mtevo, capsys, monkeypatch):
    """In one folder and in order, since later examples read what earlier ones wrote."""
    for folder in ("tests/cases", "tests/support", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for name, text in saved_files():
        (tmp_path / name).write_text(text)

    monkeypatch.syspath_prepend(tmp_path)
    # Starting workers for each would take most of the time.
    monkeypatch.setattr(Machine, "find", lambda wanted, workers=None: Here())
    commands = []
    for line in "".join(blocks("sh")).splitlines():
        match shlex.split(line, comments=True):
            case ["mtevo", "run", *rest]:
                commands.append(mtevo("run", *rest, *SMALL))
            case ["mtevo", "report", *rest]:
                commands.append(mtevo("report", *rest, "--champions", "1"))
            case ["mtevo", *rest]:
                commands.append(mtevo(*rest))
            case ["python", script, *rest] if script.startswith("tests/"):
                commands.append(
                    subprocess.run([sys.executable, script, *rest], capture_output=True)
                )
    assert len(commands) >= 6
    assert [done for done in commands if done.returncode or not done.stdout] == []
    for code in blocks("python"):
        exec(compile(code, "example", "exec"), {"__name__": "__main__"})
        assert capsys.readouterr().out, code


def test_the_readmes_example_and_the_example_world_are_short():
    assert len(blocks("python")[0].splitlines()) <= 15
    assert len((ROOT / "examples/light.py").read_text().splitlines()) <= 60


def test_the_architecture_page_lists_the_folders_in_the_order_of_their_imports():
    listed = re.findall(r"^\| `(\w+)/`", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    layers = " | ".join(settings["tool"]["importlinter"]["contracts"][0]["layers"]).split(" | ")
    assert listed == [name for name in layers if (ROOT / "mtevo_jax" / name).is_dir()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_are_named_exist(page):
    for name in re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text()):
        assert (ROOT / name).exists() or (ROOT / "mtevo_jax" / name).exists()


def test_the_example_scenario_is_valid():
    (text,) = blocks("json")
    assert Scenario.model_validate_json(text).episodes == 2


def test_the_manual_is_short():
    pages = [page for page in ROOT.glob("docs/**/*.md") if page.name not in GENERATED]
    assert sum(len(page.read_text().split()) for page in pages) < 27_400


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\((docs/[^)#]*\.md)", (ROOT / "README.md").read_text())
    assert {ROOT / name for name in linked} == set(ROOT.glob("docs/**/*.md"))


@pytest.mark.parametrize("page", EVERY_PAGE, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
