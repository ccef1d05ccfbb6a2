"""Gymnasium's locomotion tasks, and a user's MJCF file with all the files that it names."""

import base64
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_bytes, read_text
from mtevo_jax.inputs.model import Attachment, nearest, plain_key
from mtevo_jax.worlds.common.settings import check_installed

MAX_MB = 32  # of a model with its assets, which each champion's file holds


class Task(NamedTuple):
    """The rules of travelling forward. The defaults are those of a user's model."""

    file: str | None = None  # among Gymnasium's
    frame_skip: int | None = None
    control_cost: float = 0.0
    reset_noise: float = 0.01
    has_normal_noise: bool = False  # in the first velocities, which is otherwise uniform
    healthy_reward: float = 0.0
    min_height: float = -math.inf
    max_height: float = math.inf
    max_tilt: float = 60.0
    max_state: float = math.inf  # of a joint's position or velocity
    max_sensed_speed: float = math.inf
    contact_cost: float = 0.0  # with one, the contact forces are sensed too


# From the documentation and source of Gymnasium 1.4.
_FREE = Task(reset_noise=0.1, max_tilt=180)
_CHEETAH = _FREE._replace(file="half_cheetah.xml", has_normal_noise=True)
_HOPPER = Task("hopper.xml", 4, 1e-3, reset_noise=5e-3, healthy_reward=1, max_sensed_speed=10)
_WALKER = _HOPPER._replace(file="walker2d_v5.xml")
TASKS = {
    "Swimmer-v5": _FREE._replace(file="swimmer.xml", frame_skip=4, control_cost=1e-4),
    "HalfCheetah-v5": _CHEETAH._replace(frame_skip=5, control_cost=0.1),
    "Hopper-v5": _HOPPER._replace(min_height=0.7, max_tilt=math.degrees(0.2), max_state=100),
    "Walker2d-v5": _WALKER._replace(min_height=0.8, max_height=2, max_tilt=math.degrees(1)),
    "Ant-v5": Task("ant.xml", 5, 0.5, 0.1, True, 1, 0.2, 1, max_tilt=180, contact_cost=5e-4),
}


class ModelFile(Attachment):
    """A model that needs no other file. Its comments and its layout play no part."""

    label: str
    xml: str
    assets: tuple[tuple[str, str], ...] = ()  # each one's name, and its content in base 64

    def compile(self) -> Any:
        with _loading(self.label) as mujoco:
            assets = {name: base64.b64decode(content) for name, content in self.assets}
            return mujoco.MjModel.from_xml_string(self.xml, assets)


def task_named(name: str) -> str | None:
    """Gymnasium's spelling of a task, or None if the name is a file's."""
    for known in TASKS:
        if plain_key(known) == plain_key(name):
            return known
    if not Path(name).suffix:
        hint = nearest(name, [known.lower() for known in TASKS])
        raise InputError(f"there is no MuJoCo task {name[:60]!r}, nor is it a file. {hint}")
    return None


def gymnasium_task(name: str) -> tuple[ModelFile, Task]:
    (folder,) = check_installed("gymnasium", "mujoco").submodule_search_locations
    return read_model(Path(folder, "envs/mujoco/assets", str(TASKS[name].file))), TASKS[name]


def read_model(path: Path) -> ModelFile:
    read_bytes(path, MAX_MB)
    with _loading(path) as mujoco:  # first as it is, so that an error gives the file's own line
        mujoco.MjModel.from_xml_path(str(path))
        assets = dict[str, bytes]()
        xml = _flattened(path, assets)
    if len(xml) + sum(map(len, assets.values())) > MAX_MB * 2**20:
        raise InputError(f"{path}: with its assets, it is larger than the limit of {MAX_MB} MB.")
    encoded = tuple((name, base64.b64encode(content).decode()) for name, content in assets.items())
    return ModelFile(label=path.name, xml=xml, assets=encoded)


def _flattened(path: Path, assets: dict[str, bytes]) -> str:
    """Put the included files in their places, and move each asset to `assets` under a new name."""
    homes: dict[ElementTree.Element, Path] = {}
    root, folders = _with_includes(path, path.parent, homes), dict[str, str]()
    for compiler in root.iter("compiler"):
        folders |= {k: compiler.attrib.pop(k) for k in [*compiler.attrib] if k.endswith("dir")}
    for element, key in [(e, key) for e in root.iter() for key in e.attrib if key[:4] == "file"]:
        given = Path(element.attrib[key])
        own = folders.get("texturedir" if element.tag == "texture" else "meshdir")
        folder = "" if element.tag == "model" else own or folders.get("assetdir", "")
        file = usual if (usual := path.parent / folder / given).exists() else homes[element] / given
        content = _flattened(file, assets).encode() if element.tag == "model" else file.read_bytes()
        if element.tag != "model" and key == "file":
            element.attrib.setdefault("name", given.stem)
        name = f"{len(assets)}-{given.name}"
        element.set(key, name)  # MuJoCo ignores their folders
        assets[name] = content
    return ElementTree.canonicalize(ElementTree.tostring(root, "unicode"), strip_text=True)


def _with_includes(path: Path, top: Path, homes: dict[Any, Path]) -> ElementTree.Element:
    # MuJoCo allows dashes in a comment, which XML does not.
    root = ElementTree.fromstring(re.sub(r"(?s)<!--.*?-->", "", read_text(path, "XML")).strip())
    homes |= dict.fromkeys(root.iter(), path.parent)
    for parent in list(root.iter()):
        for child in parent.findall("include"):
            file, place = top / child.attrib["file"], list(parent).index(child)
            file = file if file.exists() else path.parent / child.attrib["file"]
            parent[place : place + 1] = _with_includes(file, top, homes)
    return root


@contextmanager
def _loading(source: object) -> Iterator[Any]:
    check_installed("mujoco", "mujoco")
    import mujoco

    try:
        with without_warnings():
            yield mujoco
    except (ValueError, OSError, ElementTree.ParseError, mujoco.FatalError) as error:
        raise InputError(f"{source}: {' '.join(str(error).split()).rstrip('.')}.") from None


@contextmanager
def without_warnings() -> Iterator[None]:
    """MuJoCo would write each to a log file in the current folder."""
    import mujoco

    usual = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda text: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(usual)
