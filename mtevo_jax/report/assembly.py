"""One report for any world: the general sections, then the world's own, then the paper's."""

from importlib.metadata import version

from mtevo_jax import __version__
from mtevo_jax.core.formatting import counted
from mtevo_jax.report.curves import generations_run, spent_by_stage
from mtevo_jax.report.data import TEST, ReportData, is_within
from mtevo_jax.report.document import MAX_LISTED, Cell, Report, Section, Table, listed, setting_text
from mtevo_jax.report.sections.along import OVERFITTING_METHOD, along_section
from mtevo_jax.report.sections.archive import archive_section
from mtevo_jax.report.sections.differences import differences_section
from mtevo_jax.report.sections.front import front_section
from mtevo_jax.report.sections.learning import learning_section
from mtevo_jax.report.sections.robustness import robustness_section
from mtevo_jax.report.sections.scores import scores_section
from mtevo_jax.report.sections.solving import solving_section
from mtevo_jax.report.sections.sweep import sweep_section
from mtevo_jax.report.statistics import INVALID, MAX_EXACT
from mtevo_jax.results.folder import stopped_runs
from mtevo_jax.study.settings import StageSettings
from mtevo_jax.study.study import titles_of
from mtevo_jax.study.variation import Value, settings_of, varied_settings

GENERAL = (
    scores_section,
    sweep_section,
    differences_section,
    robustness_section,
    front_section,
    archive_section,
    learning_section,
    along_section,
    solving_section,
)
MAX_GAPS = 20

PRODUCTS = {"python": "Python", "jax": "JAX", "numpy": "NumPy"}
# By the name of a table: what a report that has it has done.
OTHER_TESTS = {
    "friedman": "Friedman's test asked whether any conditions differ.",
    "ranking": "The Kruskal-Wallis test asked whether any conditions differ.",
    "overfitting": OVERFITTING_METHOD,
}

CHAMPION = (
    "Under noise, a run's champion was an evolution strategy's mean, MAP-Elites' most reliably fit "
    "elite, or else the last generation's best; without noise, it was the best ever scored."
)
Varied = dict[str, dict[str, Value]]  # by key and condition


def note_missing_analyses(data: ReportData) -> None:
    """Find out what the paper and the sections need, by building them once."""
    builders = [
        *([data.paper.verdict] if data.paper else []),
        robustness_section,
        *data.world.sections,
    ]
    for build in () if data.runs.empty else builders:
        build(data)


def build_report(data: ReportData) -> Report:
    study, look = data.study, (data.study.report.width, data.study.report.font_size)
    summary = (
        f"{counted(len(data.runs), 'run')} of {counted(len(data.conditions), 'condition')} in "
        f"{world_of(data)}, with seed {study.seed}. {unfinished(data)}"
    ).strip()
    if data.runs.empty:
        return Report(study.name, summary, None, [_study_section(data)], *look)
    sections = [build(data) for build in (*GENERAL, *data.world.sections)]
    sections.sort(key=lambda section: not section.leads)
    sections += [build(data) for build in (data.paper.sections if data.paper else ())]
    for section in sections:
        section.blocks = [b for b in section.blocks if not isinstance(b, Table) or b.rows]
    sections += [methods_section(data, sections), _study_section(data)]
    verdict = data.paper.verdict(data) if data.paper else None
    return Report(study.name, summary, verdict, sections, *look)


def unfinished(data: ReportData) -> str:
    """A sentence on the runs that the folder lacks, if it lacks any."""
    study, opening = data.study, "The study is unfinished:"
    if len(data.runs) < (planned := len(study.conditions) * study.replicates):
        done = f"{len(data.runs):,} of its {counted(planned, 'run')}"
        if stopped_runs(data.folder, data.manifest):
            return f"{opening} {done} have their full length, and the others are left out."
        return f"{opening} runs.csv has {done}."
    is_waiting = study.placeholders() and len(study.first_phase) == len(study.conditions)
    return f"{opening} its second phase has not begun." if is_waiting else ""


def _study_section(data: ReportData) -> Section:
    conditions = data.study.first_phase or data.study.conditions
    varied, shared = varied_settings(conditions), dict[str, object]()
    rows = [
        {"Condition": c.name, **{key: _text(values[c.name]) for key, values in varied.items()}}
        for c in conditions
    ]
    for condition in {c.kinds: c for c in conditions}.values():
        shared |= {k: v for k, v in settings_of(condition).items() if k not in varied}
    common = [{"Setting": k, "Value": _text(v)} for k, v in shared.items() if v is not None]
    early: list[dict[str, Cell]] = [
        {
            "Condition": name,
            "Stage": number,
            "Ended early": f"{(ran < stage.generations).sum()} of {len(ran)}",
            "Median generations": f"{ran.median():g}",
        }
        for name, condition in data.featured.conditions.items()
        for number, stage in enumerate(condition.stages)
        if stage.until is not None and len(ran := generations_run(data, condition, number))
    ]
    caption = "Stages that end at a score. A run that has ended stays at its last value in curves."
    tables = [
        Table("conditions", "The conditions, and what sets them apart.", rows),
        Table("settings", "What they share.", common),
        Table("early-endings", caption, early),
    ]
    return Section("The study", [table for table in tables if table.rows], gaps=_gaps(data))


def _gaps(data: ReportData) -> list[str]:
    """The files that could not be read, and the study's own questions that have no runs."""
    gaps, settings = list(data.unread)[:MAX_GAPS], data.study.report
    if len(data.unread) > MAX_GAPS:
        gaps.append(f"And {len(data.unread) - MAX_GAPS} more could not be examined.")
    if data.runs.empty:
        return gaps
    measures = [*(m.name for m in data.reported), *titles_of([*data.conditions.values()])]
    if settings.primary and settings.primary not in measures:
        gaps.append(
            f"Anything on the primary measure: these runs have no {settings.primary} score."
        )
    named = dict.fromkeys(
        name for pair in settings.planned_pairs([*data.screened]) for name in pair
    )
    if absent := [name for name in named if name not in data.conditions]:
        gaps.append(f"The planned comparisons with {listed(absent)}: the folder has no such runs.")
    return gaps


def _text(value: object) -> Cell:
    return "" if value is None else str(value)


# A paragraph of methods: the study's settings, the report's tests and the versions


def methods_section(data: ReportData, sections: list[Section]) -> Section:
    """Write a paragraph of methods, which names only the tests that those sections made."""
    tables = {b.name for section in sections for b in section.blocks if isinstance(b, Table)}
    varied = varied_settings(list(data.screened.values()))
    sentences = [*_design(data, varied), *_evolution(data, varied), *_measures(data)]
    sentences.append("Means are given with Student's 95% intervals.")
    if "paired-tests" in tables:
        sentences += _paired_tests(data)
    sentences += [text for name, text in OTHER_TESTS.items() if name in tables]
    sentences += [section.method for section in sections if section.method]
    return Section("Methods", [" ".join([*sentences, _versions(data)])])


def world_of(data: ReportData) -> str:
    code = data.study.conditions[0].settings().get("world")
    return f"the world {code.code}" if code else f"the {data.study.world} world"


def _design(data: ReportData, varied: Varied) -> list[str]:
    conditions = list(data.screened.values())
    counts = _span([len(data.by_condition[condition.name]) for condition in conditions])
    replicates = "1 replicate" if counts == "1" else f"{counts} replicates"
    sentences = [
        f"We ran {replicates} of {'each of ' if len(conditions) > 1 else ''}"
        f"{counted(len(conditions), 'condition')} in {world_of(data)}, with the seed "
        f"{data.study.seed}."
    ]
    # A screening's `setting` only numbers its conditions.
    varied = {key: own for key, own in varied.items() if key != "setting"}
    courses = {c.name: ", then ".join(map(_stage, c.stages)) for c in conditions}
    if len(set(courses.values())) == 1:
        sentences.append(f"Each run trained on {courses[conditions[0].name]}.")
    elif len(conditions) <= MAX_LISTED:
        each = "; ".join(f"{name} on {course}" for name, course in courses.items())
        sentences.append(f"The conditions trained as follows: {each}.")
    if len(conditions) <= MAX_LISTED:
        sentences += [
            f"The setting {key} was {_by_value(values)}."
            for key, values in varied.items()
            if key not in ("stages", "generations")
        ]
    elif varied:
        sentences.append(f"The conditions differed in {listed(list(varied))}.")
    if later := len(data.conditions) - len(conditions):
        sentences.append(
            f"A second phase ran chosen conditions again with other numbers of robots, which made "
            f"{later:,} more."
        )
    return sentences


def _stage(stage: StageSettings) -> str:
    length = counted(stage.generations, "generation")
    if stage.cycle:
        return f"the tasks {listed(stage.cycle)}, switching every {stage.every:,}, for {length}"
    if stage.until is None:
        return f"the task {stage.task} for {length}"
    return f"the task {stage.task} until a fitness of {stage.until:g}, or for {length} at most"


def _by_value(values: dict[str, Value]) -> str:
    names: dict[str, list[str]] = {}
    for name, value in values.items():
        if value is not None:
            names.setdefault(setting_text(value), []).append(name)
    return "; ".join(f"{value} in {listed(some)}" for value, some in names.items())


def _evolution(data: ReportData, varied: Varied) -> list[str]:
    conditions = list(data.screened.values())
    sentences = []
    for condition in {c.kinds: c for c in conditions}.values():
        shared = {k: v for k, v in settings_of(condition).items() if k not in varied}
        outer, inner = condition.evolver, condition.evolver.breeding
        chain = [outer] if inner is outer else [outer, inner]
        evolver = ", which bred with ".join(
            (part.title or str(shared.get(key, "another evolver")))
            + (_keys_under(shared, part.name) or _keys_under(shared, key))
            for key, part in zip(("evolver", "breeder"), chain, strict=False)
        )
        genomes = f"{condition.network.name} networks" if condition.network.file else "arrays"
        sentences.append(f"We evolved {genomes}{_keys_under(shared, 'network')} with {evolver}.")
    shared = {k: v for k, v in settings_of(conditions[0]).items() if k not in varied}
    shared = {k: v for k, v in shared.items() if v or not is_within(k, "perturb")}
    for table in ("arena", "world", "team", "perturb", "evaluation"):
        if keys := _keys_under(shared, table):
            sentences.append(f"All had the same {table} settings{keys}.")
    if penalty := shared.get("links.penalty"):
        sentences.append(f"Each link took {penalty} from a network's fitness.")
    if shared.get("links.objective"):
        sentences.append("Having few links was an objective of its own.")
    if seeds := shared.get("start_from"):
        sentences.append(f"The first populations were seeded from {seeds}.")
    if all(spent := [spent_by_stage(data, condition) for condition in conditions]):
        sentences.append(f"A run made {_span([round(sum(own)) for own in spent])} evaluations.")
    return sentences


def _keys_under(settings: dict[str, Value], table: str) -> str:
    """List a table's settings in brackets, after a space. It is empty if there are none."""
    own = [
        f"{key.removeprefix(f'{table}.')} {setting_text(value)}"
        for key, value in settings.items()
        if key.startswith(f"{table}.") and value is not None and key != "network.kind"
    ]
    return f" ({', '.join(own)})" if own else ""


def _measures(data: ReportData) -> list[str]:
    sentences = [CHAMPION, data.world.scoring_method]
    if TEST in data.measures:
        shared = settings_of(data.study.conditions[0])
        sentences.append(
            f"All champions were also scored in one test arena{_keys_under(shared, 'test_arena')}."
        )
    first, *others = data.reported
    if first.role == "primary":
        rest = f", and {listed([m.label for m in others])} as secondary" if others else ""
        sentences.append(f"We took {first.label} as the primary measure{rest}.")
    elif words := titles_of(data.study.conditions).get(data.study.report.primary or ""):
        sentences.append(f"We took {words} as the primary measure.")
    if margin := data.study.report.margin:
        sentences.append(
            "Two conditions were called equivalent if the interval of their difference lay within "
            f"±{margin:g}."
        )
    return sentences


def _paired_tests(data: ReportData) -> list[str]:
    settings = data.study.report
    planned = [f"{first} minus {second}" for first, second in settings.contrasts]
    if settings.control is not None:
        planned.append(f"each condition minus the control, {settings.control}")
    sentences = [
        "Conditions that were scored alike were compared by two-sided permutation tests of the "
        f"mean difference, paired by replicate (exact up to {MAX_EXACT} pairs, and with "
        f"{2**MAX_EXACT:,} random sign flips for more), at the level 0.05 with Holm's correction "
        "within each measure. Their intervals invert those tests."
    ]
    if planned:
        sentences.append(f"The comparisons were {listed(planned)}.")
    if any((measure.scores == INVALID).any(axis=None) for measure in data.reported):
        sentences.append("A run with no valid score ranked last, and the sign test was then used.")
    return sentences


def _versions(data: ReportData) -> str:
    manifest = data.manifest
    used = [f"{PRODUCTS.get(name, name)} {number}" for name, number in manifest.versions.items()]
    return (
        f"The runs used {listed(used) or 'mtevo-jax'} ({manifest.device}). The statistics "
        f"used mtevo-jax {__version__} and SciPy {version('scipy')}."
    )


def _span(numbers: list[int]) -> str:
    low, high = min(numbers), max(numbers)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"
