"""A world, a kind of network and an evolver, each from one file outside the package."""

import json
import shutil

import jax
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study, stored_study
from mtevo_jax.api.reporting import report_on
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.runner.plan import RunPlan
from mtevo_jax.worlds.common.trials import PRINT_DPI
from tests.support.samples import ROOT, read
from tests.support.studies import Here, reported_settings

STUDY = """
replicates = 2
generations = 25
evolver = { code = "own_problem.py:HillClimbers", size = 16 }
network = { kind = "elman.py:Elman", hidden = 3 }
stages = ["near", "task"]
tasks.near.distance = 0.5
evaluation = { trials = 4, validation_trials = 16 }
report = { width = 3.4, font_size = 10 }
[world]
code = "light.py:LightSeeker"
steps = 40
"""
WITH_A_SECRET = """
import mtevo_jax as mt
from tests.studies.test_own_world import Line

@mt.pytree
class Logged(Line):
    gain: float = 2.5
    goal: tuple = (3.0, 1.0)
    names: tuple = mt.static(default=(1, "secret"))
    limit: float = float("inf")
    token: str = mt.static(default="secret")
"""
CODE = ["--world", "light.py:LightSeeker", "--kind", "elman.py:Elman"]

pytestmark = pytest.mark.xdist_group("custom")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    home = tmp_path_factory.mktemp("custom")
    for name in ("light.py", "elman.py", "own_problem.py"):
        shutil.copy(ROOT / "examples" / name, home)
    (home / "s.toml").write_text(STUDY)
    study = load_study(home / "s.toml")
    report_on(ResultsFolder(home / "out"), Here().run_study(study, home / "out"), given=study)
    return home


@pytest.fixture
def run(made, tmp_path):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    return mt.load_results(tmp_path / "out").runs.iloc[1]


@pytest.mark.slow
def test_they_learn_and_the_report_shows_a_champion(run, tmp_path):
    history = mt.load_results(tmp_path / "out").history().query("stage == 0")
    means = history.groupby("generation")["mean"].mean()
    assert means[25] > 1.5 * means[0]
    assert 0 < run.validation_thrift < 1
    assert run.validation != run.train
    page = (tmp_path / "out/report.html").read_text()
    assert "2 runs of 1 condition in light.py:LightSeeker" in page
    assert b"/Subtype /Image" not in (tmp_path / "out/figures/trial-s.pdf").read_bytes()
    assert (tmp_path / "out/figures/trial-s.gif").stat().st_size > 1000
    figure = mt.load_results(tmp_path / "out").figure("trial-s")
    (image,) = figure.axes[0].images
    shown = image.get_window_extent().width / figure.dpi
    assert image.get_array().shape[1] / PRINT_DPI == pytest.approx(shown, rel=0.03)
    assert ",16,16,832" in (tmp_path / "out/tables/evaluations.csv").read_text()
    assert read(tmp_path / "out" / run.stage_0_champion)["robot"]["distance"] == 0.5


@pytest.mark.slow
def test_the_report_lists_the_defaults_of_the_worlds_class(made):
    settings = reported_settings(made / "out")
    assert (settings["world.wheel_noise"], settings["world.steps"]) == ("0.1", "40")


def test_only_a_worlds_numbers_are_kept_as_its_defaults(tmp_path):
    (tmp_path / "line.py").write_text(WITH_A_SECRET)
    study = load_study({"world": f"{tmp_path}/line.py:Logged", "generations": 1, "replicates": 1})
    expected = {"world.gain": 2.5, "world.goal": (3.0, 1.0)}
    assert RunPlan.of(study.conditions[0], 0, 0).setup.world_settings() == expected


@pytest.mark.slow
def test_the_commands_open_a_champion_when_its_code_is_named(mtevo, run):
    champion = f"out/{run.champion}"
    scores = json.loads(mtevo("evaluate", champion, *CODE, "--json").stdout)
    assert (scores["fitness"], scores["thrift"]) == (run.validation, run.validation_thrift)
    again = json.loads(mtevo("evaluate", champion, "--study", "s.toml", "--json").stdout)
    assert (again["train"], again["validation"]) == (run.train, run.validation)
    assert mtevo("replay", champion, *CODE, "--out", "r.svg").returncode == 0
    assert "Name it with --world" in mtevo("evaluate", champion).stderr
    assert "Name it with --kind" in mtevo("evaluate", champion, *CODE[:2]).stderr


@pytest.mark.slow
def test_the_folder_needs_no_code_and_refuses_another_world(run, tmp_path):
    folder = ResultsFolder(tmp_path / "out")
    assert not any(code.is_loadable for code in stored_study(folder).conditions[0].own_code)
    assert "Play that trial" in report_on(folder, Here()).read_text()
    source = tmp_path / "light.py"
    source.write_text(source.read_text().replace("0.25 *", "0.3 *"))
    with pytest.raises(InputError, match="computed something else"):
        Here().run_study(load_study(tmp_path / "s.toml"), folder.path)


@mt.pytree
class Line:
    steps = 3
    senses = {"x": (-1, 1)}  # noqa: RUF012
    actions = {"go": bool}  # noqa: RUF012

    def start(self, key):
        return 0

    def sense(self, state):
        return {"x": state}

    def step(self, key, state, actions):
        return state + actions[0] / 2

    def score(self, state):
        return state


def line(**members):
    return mt.pytree(
        type("Line", (), {k: v for k, v in vars(Line).items() if k[0] != "_"} | members)
    )


def test_a_state_that_starts_whole_takes_fractions_and_a_world_needs_no_drawing(mtevo, tmp_path):
    (tmp_path / "line.py").write_text("from tests.studies.test_own_world import Line")
    layers = [{"weights": [[0]], "biases": [0.1], "activation": "tanh"}]
    (tmp_path / "n.json").write_text(json.dumps({"kind": "dense", "layers": layers}))
    assert mtevo("evaluate", "n.json", "--world", "line.py:Line").stdout == "fitness 1.500000\n"
    assert mtevo("replay", "n.json", "--world", "line.py:Line", "--out", "r.svg").returncode == 0
    assert "Senses" in (tmp_path / "r.svg").read_text()


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"senses": ["x"]}, "Line.senses should be a dict"),
        ({"actions": {"go": (1, 1)}}, "'go' should have a fixed, finite range"),
        ({"steps": 0}, "should be a whole number from 1"),
        ({"sense": lambda self, state: [state, state]}, "should give 1 numbers, one for each of x"),
        ({"step": lambda self, key, state, actions: actions}, "the same keys and shapes"),
        ({"step": lambda self, key, state, actions: None}, "returned nothing"),
        ({"score": lambda self, state: {"far": state}}, "'fitness' among them"),
        ({"score": lambda self, state: 1 if state else 0}, "Use jax.numpy and jnp.where"),
    ],
)
def test_a_fault_in_a_world_is_named_before_a_folder_is_made(tmp_path, members, cause):
    with pytest.raises(InputError, match=cause):
        Here().run_study(load_study({"world": line(**members)}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_evolver_whose_genomes_are_no_network_is_told_the_length(tmp_path):
    study = load_study({"world": Line, "evolver": mt.vector_ga(7)})
    with pytest.raises(
        InputError, match=r"of shape \(7,\), but this dense network is a vector of 25"
    ):
        Here().run_study(study, tmp_path / "out")


def test_a_class_that_takes_a_seed_gets_one_for_each_replicate(tmp_path):
    @mt.pytree
    class Seeded:
        seed: int = 0
        deterministic = True

        def init(self, key):
            return None

        def evaluate(self, key, genomes, state):
            return mt.Scores(jax.numpy.full(len(genomes), self.seed % 1000, float)), None

    keys = {"world": "own", "tasks": {"task": Seeded}, "evolver": "ga", "network": {"genes": 1}}
    Here().run_study(load_study(keys | {"replicates": 3, "generations": 0}), tmp_path / "out")
    assert mt.load_results(tmp_path / "out").runs.train.nunique() == 3


def test_a_step_may_update_its_dict_in_place():
    def counting(self, key, state, actions):
        state["x"] += 1
        state["last"] = 1.0
        return state

    robot = line(
        start=lambda self, key: {"x": 0.0, "last": 0.0},
        sense=lambda self, state: state["x"],
        step=counting,
    )()
    decoder = mt.network_decoder("dense", 1, 1)
    network = mt.take(decoder(jax.numpy.zeros((1, decoder.size))), 0)
    trace = mt.world_problem(robot).record(mt.key(0), jax.numpy.int32(0), network)
    assert trace.states["x"].tolist() == [*trace.senses.ravel().tolist(), 3] == [0, 1, 2, 3]
    assert trace.states["last"][-1] == 1


def test_an_error_in_a_step_names_the_users_file_and_line(mtevo, tmp_path, monkeypatch):
    light = (ROOT / "examples/light.py").read_text().splitlines()
    at = next(n for n, text in enumerate(light, 1) if "def step" in text)
    light.insert(at, "        state['oops']")
    (tmp_path / "w.py").write_text("\n".join(light))
    (tmp_path / "s.toml").write_text("world = 'w.py:LightSeeker'")
    said = mtevo("run", "s.toml", "--workers", 1).stderr
    assert f"in step, at line {at + 1} of w.py: KeyError: 'oops'" in said
    assert ("MTEVO_TRACEBACK=1" in said, "Traceback" in said) == (True, False)
    monkeypatch.setenv("MTEVO_TRACEBACK", "1")
    assert f'w.py", line {at + 1}, in step' in mtevo("run", "s.toml", "--workers", 1).stderr


@pytest.mark.slow
def test_invalid_trials_are_counted_and_the_methods_name_fresh_trials(tmp_path):
    world = line(
        start=lambda self, key: jax.random.uniform(key),
        step=lambda self, key, state, actions: state,
        score=lambda self, state: jax.numpy.where(state < 0.01, jax.numpy.nan, 2.0),
    )
    evaluation = {"mode": "fresh", "trials": 2, "validation_trials": 2000}
    study = load_study(
        {"world": world, "evaluation": evaluation, "replicates": 2, "generations": 1}
    )
    Here().run_study(study, tmp_path)
    runs = mt.load_results(tmp_path).runs
    assert runs.validation.tolist() == [2, 2]
    assert runs.validation_invalid_trials.between(5, 40).all()
    page = report_on(ResultsFolder(tmp_path), Here(), given=study).read_text()
    assert f"leaves out {runs.validation_invalid_trials.sum():.0f} trials that gave NaN" in page
    assert "as many new ones where each generation had fresh trials (training)" in page


def test_a_later_stage_may_not_reorder_the_senses(tmp_path):
    def senses(self):
        return dict.fromkeys("yx" if self.is_swapped else "xy", (-1, 1))

    world = line(
        __annotations__={"is_swapped": bool},
        is_swapped=mt.static(default=False),
        senses=property(senses),
        sense=lambda self, state: {"x": state, "y": 0},
    )
    keys = {"tasks": {"later": {"is_swapped": True}}, "stages": ["task", "later"]}
    with pytest.raises(InputError, match="other senses or actions in a later stage"):
        Here().run_study(load_study({"world": world} | keys), tmp_path / "out")
