"""One condition, one program: a folder takes more runs only from code that computes the same."""

import json
import shutil
import subprocess
import sys

import jax
import pandas as pd
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.core.seeds import named_seed
from mtevo_jax.runner.preflight import Preflight
from tests.support.samples import ROOT, read, snapshot
from tests.support.studies import STORED, Here, stopping_after

pytestmark = pytest.mark.slow

HEAD = """import dataclasses, functools, pathlib
import jax, jax.numpy as jnp, numpy as np, mtevo_jax as mt
"""
PARTS = """
@mt.pytree
class Flat:
    extra: float = 0.0
    deterministic = True
    def init(self, key): return None
    def evaluate(self, key, genomes, state):
        return mt.Scores(0 * genomes[:, 0] + self.extra + level()), state
def ga(): return mt.vector_ga(2, population=4)
"""
STUDY = """world = "own"
generations = 1
evolver = "parts.py:ga"
stages = ["t"]
tasks.t = { code = "parts.py:Flat" }
"""
PLAIN = "def level(): return @X"
LAYOUTS = {
    "a helper's own import": (
        "import helper\ndef level(): return helper.get()",
        {"helper.py": "from config import X\ndef get(): return X", "config.py": "X = @X"},
    ),
    "a data file": (
        "def level(): return np.loadtxt(pathlib.Path(__file__).with_name('x.txt'))",
        {"x.txt": "@X"},
    ),
    "a private constant": ("class C:\n    _X = @X\ndef level(): return C._X", {}),
    "a default factory": (
        "@mt.pytree\nclass C:\n"
        "    x: object = dataclasses.field(default_factory=lambda: jnp.array(@X))\n"
        "def level(): return C().x",
        {},
    ),
    "a cached function": ("@functools.cache\ndef level(): return @X", {}),
    "one cell of a large array": (
        "A = np.zeros(5000, 'f'); A[2500] = @X\ndef level(): return jnp.asarray(A).sum()",
        {},
    ),
    "a kernel's loop": (
        "def one(x): return jax.lax.fori_loop(0, 1, lambda _, y: y + @X, x)\n"
        "def level(): return mt.fuse(one)(jnp.float32(0))",
        {},
    ),
    "a callback": (
        "def level(): return jax.pure_callback(lambda: np.float32(@X), jnp.float32(0))",
        {},
    ),
}


def write(folder, source, x="1.0", study=STUDY, others=()):
    files = {"parts.py": HEAD + source + PARTS, "study.toml": study, **dict(others)}
    for name, text in files.items():
        (folder / name).write_text(text.replace("@X", x) + "\n")


def run(folder, replicates=2, study="study.toml", backend=None, **options):
    loaded = load_study(folder / study).adjusted(replicates=replicates, **options)
    return (backend or Here()).run_study(loaded, folder / "out")


def refused(folder, cause, **options):
    (folder / "out/.lock").touch()
    before = snapshot(folder / "out")
    with pytest.raises(mt.InputError, match=f"holds other results: .*{cause}"):
        run(folder, **options)
    assert snapshot(folder / "out") == before


@pytest.mark.newest
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_is_refused_wherever_it_lies(tmp_path, layout):
    source, others = LAYOUTS[layout]
    write(tmp_path, source, others=others)
    run(tmp_path, 1)
    assert run(tmp_path, 1).counts["runs"] == 0
    write(tmp_path, source, "50.0", others=others)
    refused(tmp_path, "parts.py:Flat")
    assert mt.load_results(tmp_path / "out").runs.train.tolist() == [1]


def test_between_commands_an_edit_behind_a_late_import_gets_a_new_default_folder(tmp_path, mtevo):
    def command():
        arguments = "-B -m mtevo_jax run study.toml --no-report --replicates 1"
        subprocess.run([sys.executable, *arguments.split()], cwd=tmp_path, check=True)
        return [pd.read_csv(one).train[0] for one in sorted(tmp_path.glob("results/*/runs.csv"))]

    # A set of names is in another order in each process.
    source = "def level():\n    from config import X\n"
    source += "    return {name: jnp.float32(X) * len(name) for name in set('abcdefgh')}['a']"
    write(tmp_path, source, others={"config.py": "X = @X"})
    assert command() == command() == [1]
    write(tmp_path, source, "50.0", others={"config.py": "X = @X"})
    assert command() == [1, 50]
    done = mtevo("run", "study.toml", "--dry-run", "--out", "results/study")
    assert (done.returncode, "computed something else" in done.stderr) == (2, True)


def test_comments_names_files_wrappers_and_unused_parts_may_change(tmp_path):
    write(tmp_path, PLAIN)
    run(tmp_path, 1)
    text = (tmp_path / "parts.py").read_text().replace("Flat", "Level").replace("extra", "more")
    text = text.replace("    deterministic", "    unused: float = 3.0\n    deterministic")
    text = text.replace("    def evaluate", "    @jax.jit\n    def evaluate")
    text = text.replace("        return mt.S", "        jax.debug.print('')\n        return mt.S")
    (tmp_path / "parts.py").unlink()
    (tmp_path / "code").mkdir()
    (tmp_path / "code/model.py").write_text("# A comment.\n\n" + text)
    study = STUDY.replace("parts.py", "code/model.py").replace("Flat", "Level")
    (tmp_path / "study.toml").write_text(study + 'tasks.spare = "code/model.py:level"')
    assert run(tmp_path).counts["runs"] == 1


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("", ", extra = 49.0", "extra is not set there, and 49.0 here"),
        (", extra = 49.0", "", "extra is 49.0 there, and not set here"),
    ],
)
def test_a_setting_that_comes_or_goes_is_refused(tmp_path, before, after, cause):
    write(tmp_path, PLAIN, study=STUDY.replace(" }", before + " }"))
    run(tmp_path, 1)
    write(tmp_path, PLAIN, study=STUDY.replace(" }", after + " }"))
    refused(tmp_path, cause)


def test_a_mix_that_gains_a_task_is_refused(tmp_path):
    def study(**weights):
        return load_study({"stages": "m", "mixes": {"m": weights}})

    manifest = {"format_version": 2, "versions": {}, "device": "cpu"}
    manifest["study"] = study(climb=1).model_dump()
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(mt.InputError, match=r"mixes\.m\.avoid is not set there"):
        Here().run_study(study(climb=1, avoid=1), tmp_path)


def test_a_run_that_is_only_a_checkpoint_is_guarded_too(tmp_path, brief_jobs):
    write(tmp_path, PLAIN)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, 1, backend=Here(stopping_after(1)))
    write(tmp_path, PLAIN, "2.0")
    refused(tmp_path, "computed something else")
    shutil.rmtree(tmp_path / "out/checkpoints")  # with no run begun, there is nothing to guard
    assert run(tmp_path, 1).counts["runs"] == 1


def test_a_new_condition_may_not_join_runs_of_edited_code(tmp_path):
    study = STUDY + "[[conditions]]\nname = 'a'\nevolver = 'parts.py:other'\n"
    study += "[[conditions]]\nname = 'b'"
    source = f"{PLAIN}\ndef other(): return mt.vector_ga(2, population=6)"
    write(tmp_path, source, study=study)
    run(tmp_path, 1, only=["a"])
    write(tmp_path, source, "2.0", study)
    refused(tmp_path, "runs of a ", only=["b"])


def test_data_that_only_a_later_replicate_reads_counts_once_it_has_run(tmp_path):
    second = named_seed(0, "scenario", "t", 1)
    source = f"def level(): return 0.0\ndef made(seed): return Flat(@X * (seed == {second}))"
    study = STUDY.replace("Flat", "made")
    write(tmp_path, source, study=study)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, backend=Here(stopping_after(1)))
    write(tmp_path, source, "2.0", study)
    run(tmp_path)
    assert mt.load_results(tmp_path / "out").runs.train.tolist() == [0, 2]
    write(tmp_path, source, "3.0", study)
    refused(tmp_path, "computed something else")


def test_code_of_one_name_is_told_apart_and_equal_code_is_not():
    def task(weight):
        return {"tasks": {"t": lambda path: weight * path["height"].mean()}}

    weights = {"a": 1, "b": 2, "c": 1}
    conditions = [{"name": name, **task(weight)} for name, weight in weights.items()]
    study = load_study({"stages": "t", "conditions": conditions})
    assert [c.world.tasks["t"].code for c in study.conditions] == [
        "<lambda>",
        "<lambda> (2)",
        "<lambda>",
    ]


def test_64_bit_mode_reaches_the_workers_keeps_its_digits_and_may_not_change(tmp_path):
    write(tmp_path, PLAIN, "1 + 2**-40", STUDY.replace("parts.py:ga", "parts.py:wide"))
    with (tmp_path / "parts.py").open("a") as file:
        file.write("def wide(): return mt.vector_ga(2, population=4, sample=normal)\n")
        file.write("def normal(key, count): return jax.random.normal(key, (count, 2))\n")
    with jax.enable_x64(True):
        results = mt.run_study(
            tmp_path / "study.toml", tmp_path / "out", replicates=1, report=False
        )
    assert results.runs.loc[0, ["best", "train"]].tolist() == [1 + 2**-40] * 2
    assert results.history()["mean"].tolist() == [1 + 2**-40] * 2
    refused(tmp_path, "64-bit mode on, and it is now off")


def test_the_default_folder_is_not_changed_for_a_fault_in_the_code(tmp_path, monkeypatch):
    write(tmp_path, PLAIN)
    Here().run_study(load_study(tmp_path / "study.toml").adjusted(replicates=1), tmp_path / "study")
    write(tmp_path, PLAIN, "oops")
    with pytest.raises(mt.ConformanceError, match="NameError"):
        Preflight(load_study(tmp_path / "study.toml"), Here()).default_folder(tmp_path)


@pytest.fixture
def released(tmp_path):
    """A copy of the stored studies of users' code, and of their folders."""
    shutil.copy(STORED / "valley.json", tmp_path)
    return shutil.copytree(STORED / "own-code", tmp_path / "own-code")


@pytest.mark.newest
@pytest.mark.xdist_group("stored code")
@pytest.mark.parametrize("stored", ["2/problem", "2/operators", "2/task", "3/problem", "4/problem"])
def test_a_released_folder_gains_the_runs_that_its_release_would_have_added(released, stored):
    name, out = stored[2:], (released / f"format-{stored}").rename(released / "out")
    assert len(mt.load_results(out).runs) == 1
    backend = run(released, 3, f"{name}.toml")
    assert (backend.counts["skipped"], backend.counts["resumed"], backend.said) == (1, 1, [])
    whole = pd.read_csv(released / f"format-2/{name}-whole.csv")
    pd.testing.assert_frame_equal(pd.read_csv(out / "runs.csv"), whole, rtol=1e-5)
    assert list(read(out / "manifest.json")["programs"]) == [whole.condition[0]]


@pytest.mark.parametrize("name", ["problem", "task"])
def test_a_released_folder_gets_its_report(released, name):
    page = mt.write_report(released / "format-2" / name, champions=1, workers=1)
    assert "1 run of 1 condition" in page.read_text()


@pytest.mark.xdist_group("stored code")
@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("problem", "self.depth * near", "2 * self.depth * near", "in generation 0"),
        ("problem", "mutation_sd=0.3", "mutation_sd=0.4", "in generation 1"),
        ("problem", "1.5, np.float32), 2.0", "1.5, np.float32), 2.5", "in generation 0"),
        ("problem", "np.float32), 3.0", "np.float32), 3.5", "champion's train"),
        ("problem", "np.float32), 4.0", "np.float32), 4.5", "champion's validation"),
        ("operators", "0.05", "0.06", "in generation"),
        ("task", "[1:].mean()", "[2:].mean()", "in generation 0"),
    ],
)
def test_a_released_folder_refuses_edited_code(released, name, old, new, cause):
    (released / "format-2" / name).rename(released / "out")
    (released / "parts.py").write_text((released / "parts.py").read_text().replace(old, new))
    refused(released, f"do not come out the same.*{cause}", study=f"{name}.toml")


@pytest.mark.xdist_group("stored code")
@pytest.mark.parametrize("lost", [None, "runs"])
def test_a_middle_stage_is_checked_by_its_champion(released, monkeypatch, lost):
    monkeypatch.setattr("mtevo_jax.runner.inspection.REPLAYED_ROWS", 5)
    out = (released / "format-2/problem").rename(released / "out")
    if lost:  # only the checkpoint of the second run is left
        shutil.rmtree(out / lost)
    code = (text := (released / "parts.py").read_text()).replace("32), 2.0", "32), 2.5")
    (released / "parts.py").write_text(code)
    refused(released, "the champion of stage 1 scored", study="problem.toml")
    (released / "parts.py").write_text(text)
    assert run(released, 2, "problem.toml").counts["resumed"] == 1


def test_under_another_jax_the_digests_give_way_to_a_replay(tmp_path):
    def upgrade():
        manifest = read(tmp_path / "out/manifest.json")
        manifest["programs"]["study"] |= {"digests": ["0" * 16], "traced_by": "another"}
        (tmp_path / "out/manifest.json").write_text(json.dumps(manifest))

    write(tmp_path, PLAIN)
    run(tmp_path, 1)
    upgrade()
    assert run(tmp_path).counts["runs"] == 1
    upgrade()
    write(tmp_path, PLAIN, "1.001")
    refused(tmp_path, "best was 1 and is now 1.001")


@pytest.mark.parametrize("where", ["the callback", "a function that it calls", "its data"])
def test_an_edit_that_only_changes_a_callbacks_later_generations_is_refused(tmp_path, where):
    values = {"the callback": "@X", "a function that it calls": "late()", "its data": "TABLE[1]"}
    source = f"""
TABLE = np.array([0, {"@X" if where == "its data" else 0}])
def late(): return {"@X" if "calls" in where else 0}
def simulate(time): return np.float32({values[where]} if time > 25 else 0)
def level(): return 0
@mt.pytree
class Timed:
    deterministic = False
    def init(self, key): return jnp.int32(0)
    def evaluate(self, key, genomes, time):
        bonus = jax.pure_callback(simulate, jnp.float32(0), time)
        return mt.Scores(genomes[:, 0] + bonus), time + 1
"""
    study = STUDY.replace("Flat", "Timed").replace("= 1", "= 30")
    write(tmp_path, source, study=study)
    run(tmp_path, 1)
    write(tmp_path, "# A comment moves every line.\n" + source, study=study)
    assert run(tmp_path).counts["runs"] == 1
    write(tmp_path, source, "50.0", study)
    refused(tmp_path, "computed something else", replicates=3)


def test_a_key_of_a_worlds_state_may_be_renamed_but_not_swapped(tmp_path):
    light = (ROOT / "examples/light.py").read_text()
    (tmp_path / "light.py").write_text(light)
    study = "world = { code = 'light.py:LightSeeker', steps = 5 }\ngenerations = 1"
    (tmp_path / "study.toml").write_text(study)
    run(tmp_path, 1)
    assert "effort" in light
    (tmp_path / "light.py").write_text(light.replace("effort", "work"))
    assert run(tmp_path).counts["runs"] == 1
    head, _, tail = light.rpartition('state["effort"]')
    (tmp_path / "light.py").write_text(head + 'state["heading"]' + tail)
    refused(tmp_path, "computed something else", replicates=3)


@pytest.mark.parametrize("helper", ["physics", "physics.constants", "tests"])
def test_each_folders_code_gets_its_own_helper(tmp_path, helper):
    """A module called `tests` is already loaded here, from another folder."""
    for name, gravity in {"v1": "1.0", "v2": "2.0"}.items():
        file = tmp_path / name / f"{helper.replace('.', '/')}.py"
        file.parent.mkdir(parents=True)
        file.write_text(f"def level(): return {gravity}")
        write(tmp_path / name, f"from {helper} import level")
    (tmp_path / "study.toml").write_text(
        'world = "own"\ngenerations = 1\nevolver = "ga"\nnetwork.genes = 2\n'
        'tasks = { a = "v1/parts.py:Flat", b = "v2/parts.py:Flat" }\n'
        'conditions = [{ name = "v1", stages = ["a"] }, { name = "v2", stages = ["b"] }]'
    )
    options = {"replicates": 1, "report": False, "workers": 1}
    results = mt.run_study(tmp_path / "study.toml", tmp_path / "out", **options)
    assert results.runs.train.tolist() == [1, 2]


def test_a_late_import_of_a_name_that_two_modules_have_is_refused(tmp_path):
    write(tmp_path, "def level():\n    import tests", others={"tests.py": ""})
    with pytest.raises(mt.InputError, match="imports tests inside a function"):
        run(tmp_path)
