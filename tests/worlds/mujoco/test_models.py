"""Reading a user's MJCF file, with its included files and its assets."""

import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.worlds.mujoco import body, models
from mtevo_jax.worlds.mujoco.models import read_model
from tests.support.bodies import LEG, model_in

mujoco = pytest.importorskip("mujoco")


def tetrahedron(size):
    return f"v 0 0 0\nv {size} 0 0\nv 0 {size} 0\nv 0 0 {size}\n"


@pytest.fixture
def scattered(tmp_path):
    """A model with nested includes, and two meshes of one name in different folders."""
    files = {
        "parts/shapes.xml": """<mujoco><include file="more.xml"/><asset><mesh file="near.obj"/>
            <mesh name="fine" file="fine/part.obj"/></asset></mujoco>""",
        "parts/more.xml": '<mujocoinclude><compiler meshdir="meshes"/></mujocoinclude>',
        "parts/near.obj": tetrahedron(1),
        "meshes/fine/part.obj": tetrahedron(2),
        "meshes/part.obj": tetrahedron(3),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    extra = '<include file="parts/shapes.xml"/><asset><mesh file="part.obj"/></asset>'
    return model_in(tmp_path, extra=extra)


def test_a_stored_model_is_the_files_own_and_needs_none_of_them(scattered, tmp_path):
    expected, stored = mujoco.MjModel.from_xml_path(str(scattered)), read_model(scattered)
    for file in tmp_path.rglob("*.*"):
        file.unlink()
    found = stored.compile()
    assert [found.mesh(n).name for n in range(3)] == ["near", "fine", "part"]
    for field in ("mesh_vert", "body_mass", "jnt_range", "actuator_gear"):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field))
    assert str(tmp_path) not in stored.model_dump_json()


@pytest.mark.parametrize("name", ["leg.xml", "parts/more.xml", "meshes/fine/part.obj"])
def test_an_edit_to_any_of_its_files_is_noticed(scattered, tmp_path, name):
    before, text = read_model(scattered), (tmp_path / name).read_text()
    edited = text.replace("2", "4").replace("<compiler", '<compiler boundmass="1"')
    (tmp_path / name).write_text(edited)
    assert read_model(scattered).digest != before.digest


def test_an_edited_mesh_is_not_taken_from_mujocos_cache(scattered, tmp_path):
    before = read_model(scattered).compile().mesh_vert
    (tmp_path / "meshes/part.obj").write_text(tetrahedron(5))
    assert read_model(scattered).compile().mesh_vert.max() > before.max()


def test_comments_layout_and_line_endings_are_no_edit(tmp_path):
    before = read_model(path := model_in(tmp_path))
    text = LEG.replace("<worldbody>", "<!-- ---- é --> <worldbody>").replace("\n", "\r\n\t")
    path.write_text(f'\ufeff<?xml version="1.0" encoding="utf-8"?>\n{text}', "utf-8")
    assert read_model(path) == before


@pytest.mark.parametrize(
    ("changes", "extra", "cause"),
    [
        ([("</body>\n  </w", "</w")], "", r"leg\.xml: .*XML"),
        ([('axis="1 0 0"', 'axes="1 0 0"')], "", "'axes'.*line 7"),
        ([], '<asset><mesh file="lost.stl"/></asset>', r"lost\.stl"),
        ([], '<include file="leg.xml"/>', "already included"),
        ([("<motor", "<!--"), ('2"/></act', "--></act")], "", "has 0 actuators"),
        ([("<option", '<option solver="PGS"')], "", "MJX cannot simulate leg.xml: .*PGS"),
        ([("<option", '<option noslip_iterations="3"')], "", "noslip_iterations"),
        ([("<motor", '<motor nsample="2" delay="0.01"')], "", "delays"),
    ],
)
def test_a_bad_model_is_refused_with_its_cause(tmp_path, monkeypatch, changes, extra, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(mt.InputError, match=cause):
        mt.Mujoco(model_in(tmp_path, *changes, extra=extra))
    assert [path.name for path in tmp_path.iterdir()] == ["leg.xml"]  # and no log of MuJoCo's


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ("Hopper-v4", {}, "Did you mean 'hopper-v5'"),
        ("lost.xml", {}, "lost.xml: cannot be read"),
        ("Hopper-v5", {"feet": ["fot"]}, "no body 'fot'. Did you mean 'foot'"),
        ("Hopper-v5", {"max_tilt": 200}, "max_tilt is 200"),
        ("Hopper-v5", {"ranges": [(0, 1)]}, "has 11 senses"),
        ("Hopper-v5", {"feet": [], "descriptor": "feet"}, "has no feet"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(model, settings, cause):
    with pytest.raises(mt.InputError, match=cause):
        mt.Mujoco(model, **settings)


@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [(body, "MAX_DOFS", "degrees of freedom"), (body, "MAX_CONTACTS", "1 possible contacts")],
)
def test_a_model_past_a_limit_is_refused(tmp_path, monkeypatch, module, limit, cause):
    monkeypatch.setattr(module, limit, 0)
    with pytest.raises(mt.InputError, match=cause):
        mt.Mujoco(model_in(tmp_path, ('gear="2"', 'gear="3"')))


def test_assets_past_the_limit_are_refused(scattered, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "MAX_MB", 1)
    (tmp_path / "parts/near.obj").write_text(tetrahedron(1) + "#\n" * 2**19)
    with pytest.raises(mt.InputError, match="with its assets, it is larger than the limit of 1 MB"):
        read_model(scattered)
