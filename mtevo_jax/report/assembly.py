"""One report for any world: its answer, then the paper's section, the general and the world's."""

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Plot, Report, Section
from mtevo_jax.report.sections.along import along_section
from mtevo_jax.report.sections.archive import archive_section
from mtevo_jax.report.sections.differences import differences_section
from mtevo_jax.report.sections.front import front_section
from mtevo_jax.report.sections.learning import learning_section, under_way_section
from mtevo_jax.report.sections.methods import methods_section, study_section, worlds_of
from mtevo_jax.report.sections.robustness import robustness_section
from mtevo_jax.report.sections.scores import scores_section
from mtevo_jax.report.sections.solving import solving_section
from mtevo_jax.report.sections.sweep import sweep_section
from mtevo_jax.study.study import unfinished

GENERAL = (scores_section, sweep_section, differences_section, robustness_section, front_section)
GENERAL_LATER = (archive_section, learning_section, along_section, solving_section)
MAX_SENTENCES = 5  # of the answer
COMPARISONS = (
    "Every comparison, with the 95% interval of its difference after Holm's correction. The "
    "sections below give each test's method and details."
)


def note_missing_analyses(data: ReportData) -> None:
    """Find out what the paper and the sections need, by building them once."""
    paper = [data.paper.verdict] if data.paper else []
    for build in () if data.runs.empty else (*paper, robustness_section, *data.world.sections):
        build(data)


def build_report(data: ReportData) -> Report:
    study, sections = data.study, [under_way_section(data)]
    if not data.runs.empty:
        paper = [data.paper.verdict(data)] if data.paper else []
        own = [build(data) for build in (*GENERAL, *GENERAL_LATER, *data.world.sections)]
        sections = [*paper, *sorted(own, key=lambda section: not section.leads), *sections]
        sections.append(methods_section(data, sections))
    sections = [_answer(data, sections), *sections, study_section(data)]
    summary = (
        f"{counted(len(data.runs), 'run')} of {counted(len(data.conditions), 'condition')} in "
        f"{worlds_of(study.conditions)}, with seed {study.seed}."
    )
    shown = [section for section in sections if section.blocks or section.findings or section.gaps]
    return Report(study.name, summary, shown, study.report.width, study.report.font_size)


def _answer(data: ReportData, sections: list[Section]) -> Section:
    """The first few plain sentences, the first figure, and all the comparisons."""
    remark = unfinished(data.study, data.folder, len(data.runs))
    sentences = filter(None, [remark, *(s for own in sections for s in own.answer)])
    answer = Section("The answer", [" ".join([*sentences][:MAX_SENTENCES])])
    plots = [(own, block) for own in sections for block in own.blocks if isinstance(block, Plot)]
    for section, plot in plots[:1]:
        section.blocks.remove(plot)
        answer.blocks.append(plot)
    answer.table("comparisons", COMPARISONS, [row for own in sections for row in own.verdicts])
    return answer
