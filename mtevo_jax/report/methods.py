"""A paragraph of methods: the study's settings, the report's tests and the versions."""

from importlib.metadata import version

from mtevo_jax import __version__
from mtevo_jax.core.formatting import counted
from mtevo_jax.report.data import TEST, ReportData
from mtevo_jax.report.document import Section, Table
from mtevo_jax.report.paired import MAX_EXACT
from mtevo_jax.report.scores import INVALID
from mtevo_jax.report.sections.evaluations import spent_by_stage
from mtevo_jax.report.sections.overfitting import OVERFITTING_METHOD
from mtevo_jax.report.wording import MAX_LISTED, listed, setting_text
from mtevo_jax.study.settings import StageSettings
from mtevo_jax.study.variation import Value, settings_of, varied_settings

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


def methods_section(data: ReportData, sections: list[Section]) -> Section:
    """It names only the tests that those sections made."""
    tables = {b.name for section in sections for b in section.blocks if isinstance(b, Table)}
    varied = varied_settings(data.screened or data.conditions)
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
    conditions = data.screened or data.conditions
    counts = _span([len(data.by_condition[condition.name]) for condition in conditions])
    replicates = "1 replicate" if counts == "1" else f"{counts} replicates"
    sentences = [
        f"We ran {replicates} of {'each of ' if len(conditions) > 1 else ''}"
        f"{counted(len(conditions), 'condition')} in {world_of(data)}, with the seed "
        f"{data.study.seed}."
    ]
    # A screening's `setting` only numbers its conditions.
    varied = {key: one for key, one in varied.items() if key != "setting"}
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
    conditions = data.screened or data.conditions
    sentences = []
    for condition in {c.kinds: c for c in conditions}.values():
        shared = {k: v for k, v in settings_of(condition).items() if k not in varied}
        evolver = ", which bred with ".join(
            (one.title or str(shared.get(key, "another evolver")))
            + (_keys_under(shared, one.name) or _keys_under(shared, key))
            for key, one in zip(("evolver", "breeder"), condition.algorithm.chain, strict=False)
        )
        genomes = f"{condition.network.name} networks" if condition.network.file else "arrays"
        sentences.append(f"We evolved {genomes}{_keys_under(shared, 'network')} with {evolver}.")
    shared = {k: v for k, v in settings_of(conditions[0]).items() if k not in varied}
    for table in ("arena", "world", "evaluation"):
        if keys := _keys_under(shared, table):
            sentences.append(f"All had the same {table} settings{keys}.")
    if penalty := shared.get("links.penalty"):
        sentences.append(f"Each link took {penalty} from a network's fitness.")
    if shared.get("links.objective"):
        sentences.append("Having few links was an objective of its own.")
    if seeds := shared.get("start_from"):
        sentences.append(f"The first populations were seeded from {seeds}.")
    if all(spent := [spent_by_stage(data, condition) for condition in conditions]):
        sentences.append(f"A run made {_span([round(sum(one)) for one in spent])} evaluations.")
    return sentences


def _keys_under(settings: dict[str, Value], table: str) -> str:
    """That table's settings in brackets, after a space; or nothing."""
    own = [
        f"{key.removeprefix(f'{table}.')} {setting_text(value)}"
        for key, value in settings.items()
        if key.startswith(f"{table}.") and value is not None and key != "network.kind"
    ]
    return f" ({', '.join(own)})" if own else ""


def _measures(data: ReportData) -> list[str]:
    sentences = [CHAMPION, data.scoring_method]
    if TEST in data.columns:
        shared = settings_of(data.conditions[0])
        sentences.append(
            f"All champions were also scored in one test arena{_keys_under(shared, 'test_arena')}."
        )
    if data.settings.primary in data.reported:
        first, *others = map(data.label, data.reported)
        rest = f", and {listed(others)} as secondary" if others else ""
        sentences.append(f"We took {first} as the primary measure{rest}.")
    elif data.other_primary:
        sentences.append(f"We took {data.other_primary} as the primary measure.")
        if margin := data.study.report.margin:
            sentences.append(f"Its margin of equivalence was \N{PLUS-MINUS SIGN}{margin:g}.")
    return sentences


def _paired_tests(data: ReportData) -> list[str]:
    settings = data.settings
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
    if settings.margin is not None:
        sentences.append(
            f"Two conditions were called equivalent if that interval lay within "
            f"\N{PLUS-MINUS SIGN}{settings.margin:g}."
        )
    if any((data.measure(measure) == INVALID).any(axis=None) for measure in data.reported):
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
