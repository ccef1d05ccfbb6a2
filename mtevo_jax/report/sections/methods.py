"""The study's settings as tables, and a paragraph of methods that is ready to quote."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

from mtevo_jax import __version__
from mtevo_jax.core.formatting import counted
from mtevo_jax.report.curves import generations_run, spent_by_stage
from mtevo_jax.report.data import TEST, ReportData
from mtevo_jax.report.document import MAX_LISTED, Section, listed, setting_text
from mtevo_jax.study.study import titles_of
from mtevo_jax.study.variation import Value, settings_of, varied_settings

MAX_GAPS = 20
PRODUCTS = {"python": "Python", "jax": "JAX", "numpy": "NumPy", "mujoco": "MuJoCo"}
UNDER_NOISE = (
    "Since scores were noisy, the champion was an evolution strategy's mean, MAP-Elites' most "
    "reliably fit elite, or else the last generation's best."
)

MAX_SPELT = 3  # settings whose values the methods give


def study_section(data: ReportData) -> Section:
    section, conditions = Section("The study"), data.study.first_phase or data.study.conditions
    defaults = {name: program.settings for name, program in data.manifest.programs.items()}
    varied, shared = varied_settings(conditions, defaults), dict[str, Value]()
    texts = {c.name: {key: _text(own[c.name]) for key, own in varied.items()} for c in conditions}
    rows: list[dict[str, Any]] = [{"Condition": name} | own for name, own in texts.items()]
    section.table("conditions", "The conditions, and what sets them apart.", rows)
    for condition in {c.kinds: c for c in conditions}.values():
        shared |= {k: v for k, v in settings_of(condition, defaults).items() if k not in varied}
    rows = [{"Setting": k, "Value": _text(v)} for k, v in shared.items() if v is not None]
    section.table("settings", "What they share.", rows)
    rows = [
        {"Condition": name, "Stage": number}
        | {"Ended early": f"{(ran < stage.generations).sum()} of {len(ran)}"}
        | {"Median generations": f"{ran.median():g}"}
        for name, condition in data.featured.conditions.items()
        for number, stage in enumerate(condition.stages)
        if stage.until is not None and len(ran := generations_run(data, condition, number))
    ]
    caption = "Stages that end at a score. A run that has ended stays at its last value in curves."
    section.table("early-endings", caption, rows)
    section.gaps += _gaps(data)
    return section


def _gaps(data: ReportData) -> Iterator[str]:
    """The files that could not be read, and the study's own questions that have no runs."""
    yield from list(data.unread)[:MAX_GAPS]
    if len(data.unread) > MAX_GAPS:
        yield f"And {len(data.unread) - MAX_GAPS} more could not be examined."
    if data.runs.empty:
        return
    primary, pairs = data.study.report.primary, data.study.report.planned_pairs([*data.screened])
    measures = [*(m.name for m in data.reported), *titles_of([*data.conditions.values()])]
    if primary and primary not in measures:
        yield f"Anything on the primary measure: these runs have no {primary} score."
    if absent := {name: None for pair in pairs for name in pair if name not in data.conditions}:
        yield f"The planned comparisons with {listed([*absent])}: the folder has no such runs."


def _text(value: Value) -> str:
    return "" if value is None else setting_text(value)


def methods_section(data: ReportData, sections: list[Section]) -> Section:
    """Write a paragraph of methods, which names only the tests that those sections made."""
    conditions = list(data.screened.values())
    used = [f"{PRODUCTS.get(name, name)} {n}" for name, n in data.manifest.versions.items()]
    tests = dict.fromkeys(section.method.strip() for section in sections if section.method)
    sentences = [*_design(data, conditions), *_evolution(data, conditions), *_measures(data)]
    runs = f"The runs used {', '.join(used) or 'mtevo-jax'} ({data.manifest.device})."
    statistics = f"The statistics used mtevo-jax {__version__} and SciPy {version('scipy')}."
    return Section("Methods", [" ".join([*sentences, *tests, runs, statistics])])


def worlds_of(conditions: Sequence[Any]) -> str:
    return listed([*dict.fromkeys(condition.world.title for condition in conditions)])


def _design(data: ReportData, conditions: list[Any]) -> Iterator[str]:
    counts = _span([len(data.by_condition[condition.name]) for condition in conditions])
    replicates = "1 replicate" if counts == "1" else f"{counts} replicates"
    each = f"each of {len(conditions):,} conditions" if len(conditions) > 1 else "1 condition"
    seed = data.study.seed
    yield f"We ran {replicates} of {each} in {worlds_of(conditions)}, with the seed {seed}."
    courses = {c.name: ", then ".join(_stage(c, stage) for stage in c.stages) for c in conditions}
    if len({*courses.values()}) <= MAX_LISTED:
        yield f"Training was {_by_value(courses)}."
    # The rest are said elsewhere, and a screening's `setting` only numbers its conditions.
    varied, said = varied_settings(conditions), ("stages", "generations", "evolver", "setting")
    keys = [key for key in varied if key not in said]
    if keys and (len(keys) > MAX_SPELT or len(conditions) > MAX_LISTED):
        yield f"The conditions differed in {listed(keys)}."
    else:
        yield from (f"The setting {key} was {_by_value(varied[key])}." for key in keys)
    if later := len(data.conditions) - len(conditions):
        yield f"A second phase made {later:,} more, with other numbers of robots."


def _stage(condition: Any, stage: Any) -> str:
    length = counted(stage.generations, "generation")
    task = condition.world.task_title(stage.task).replace("The ", "the ", 1)
    if stage.cycle:
        return f"on the tasks {listed(stage.cycle)}, switching every {stage.every:,}, for {length}"
    if stage.until is None:
        return f"on {task} for {length}"
    return f"on {task} until a fitness of {stage.until:g}, or for {length} at most"


def _by_value(values: dict[str, Any]) -> str:
    """Say which conditions had each value, unless they all had the same."""
    names: dict[str, list[str]] = {}
    for name, value in values.items():
        if value is not None:
            names.setdefault(setting_text(value), []).append(name)
    if [*names.values()] == [[*values]]:
        return next(iter(names))
    return "; ".join(f"{value} in {listed(some)}" for value, some in [*names.items()][:MAX_LISTED])


def _evolution(data: ReportData, conditions: list[Any]) -> Iterator[str]:
    evolved = {}
    for c in conditions:
        titles = dict.fromkeys([c.evolver.title, c.evolver.breeding.title])
        genomes = f"{c.network.name} networks" if c.network.file else "arrays"
        evolved[c.name] = f"{genomes} with {', which bred with '.join(titles)}"
    yield f"We evolved {_by_value(evolved)}."
    if all(spent := [spent_by_stage(data, condition) for condition in conditions]):
        yield f"A run made {_span([round(sum(own)) for own in spent])} evaluations."
    yield "The tables of the next section give the other settings of the study."


def _measures(data: ReportData) -> Iterator[str]:
    yield data.world.scoring_method
    if any(condition.measures.is_noisy for condition in data.conditions.values()):
        yield UNDER_NOISE
    if TEST in data.measures:
        yield "All the champions were also scored in one test arena."
    labels = {m.name: m.label for m in data.reported} | titles_of(data.study.conditions)
    if primary := labels.pop(data.study.report.primary or "", None):
        rest = f", and {listed([*labels.values()])} as secondary" if labels else ""
        yield f"We took {primary} as the primary measure{rest}."
    if margin := data.study.report.margin:
        yield f"Conditions were equivalent if their difference's interval lay within ±{margin:g}."
    yield "Means are given with Student's 95% intervals."


def _span(numbers: list[int]) -> str:
    low, high = min(numbers), max(numbers)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"
