"""Each recipe runs as it is written, and prints what its page shows."""

import shutil
from importlib.util import find_spec

import pytest

from tests.support.recipes import follow, is_shown
from tests.support.samples import ROOT

PAGES = [ROOT / "docs/tutorial.md", *sorted(ROOT.glob("docs/recipes/*.md"))]
NEEDS = {
    "evolvers": ["evosax", "gymnax"],
    "mujoco": ["mujoco"],
    "tuning": ["optuna"],
    "notebook": ["tensorboardX"],
}


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_recipe_runs_as_written(page, tmp_path):
    for module in NEEDS.get(page.stem, []):
        if find_spec(module) is None:
            pytest.skip(f"{module} is not installed")
    if page.stem == "export" and shutil.which("cc") is None:
        pytest.skip("there is no C compiler")
    for expected, printed in follow(page, tmp_path):
        assert is_shown(expected, printed), printed
    assert any(tmp_path.glob("results/*/runs.csv"))


def test_other_numbers_or_another_order_are_not_what_a_page_shows():
    assert is_shown("a  1\nb  2\n", "title\na 1\nb 2\nend\n")
    assert not is_shown("a 1\nb 2\n", "a 1\nb 3\n")
    assert not is_shown("a 1\nb 2\n", "b 2\na 1\n")
