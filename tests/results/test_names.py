import re

from hypothesis import example, given
from hypothesis import strategies as st

from mtevo_jax.results.files import cell_text, file_name


@given(st.text(min_size=1, max_size=200))
@example("../x")
@example("_hidden")
@example("nul")
def test_any_name_gives_one_plain_visible_file(name):
    assert re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,75}", file_name(name))
    assert file_name(name) != "nul"


def test_names_that_look_alike_get_different_files():
    names = ["a-b", "A-B", "a b", "a/b", "a_b", "a-b-", "x" * 70, "x" * 71]
    assert len({file_name(name) for name in names}) == len(names)
    assert file_name("avoid-first") == "avoid-first"


@given(st.text("=+-@'a1"))
def test_a_cell_is_never_a_formula_and_reads_back(text):
    assert cell_text(text)[:1] not in tuple("=+-@")
    assert cell_text(text).removeprefix("'") == text
