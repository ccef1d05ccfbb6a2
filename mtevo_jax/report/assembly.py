"""One report for any world: its answer, then the paper's section, the general and the world's."""

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Plot, Report, Section
from mtevo_jax.report.sections import along, archive, front, learning, methods, robustness, solving
from mtevo_jax.report.sections.differences import differences_section
from mtevo_jax.report.sections.scores import scores_section
from mtevo_jax.report.sections.sweep import sweep_section
from mtevo_jax.study.study import unfinished

# The sections of every world's report, in their order.
OF_CHAMPIONS = (scores_section, sweep_section, differences_section, robustness.robustness_section)
OF_POPULATIONS = (front.front_section, archive.archive_section)
OF_PROGRESS = (learning.learning_section, along.along_section, solving.solving_section)
MAX_SENTENCES = 5  # of the answer
COMPARISONS = "Every comparison that could be tested, with 95% intervals after Holm's correction."


def note_missing_analyses(data: ReportData) -> None:
    """Find out which analyses the report needs, by building the sections that use any."""
    paper = [data.paper.verdict] if data.paper else []
    if not data.runs.empty:
        for build in (*paper, robustness.robustness_section, *data.world.sections):
            build(data)


def build_report(data: ReportData) -> Report:
    study, sections = data.study, [learning.under_way_section(data)]
    if not data.runs.empty:
        paper = [data.paper.verdict(data)] if data.paper else []
        builders = (*OF_CHAMPIONS, *OF_POPULATIONS, *OF_PROGRESS, *data.world.sections)
        own = sorted((build(data) for build in builders), key=lambda section: not section.leads)
        sections = [*paper, *own, *sections]
        sections.append(methods.methods_section(data, sections))
    sections = [_answer(data, sections), *sections, methods.study_section(data)]
    size = f"{counted(len(data.runs), 'run')} of {counted(len(study.conditions), 'condition')}"
    summary = f"{size} in {methods.worlds_of(study.conditions)}, with seed {study.seed}."
    shown = [section for section in sections if section.blocks or section.findings or section.gaps]
    return Report(study.name, summary, shown, study.report.width, study.report.font_size)


def _answer(data: ReportData, sections: list[Section]) -> Section:
    """The first few plain sentences, the first figure, and all the comparisons."""
    remark = unfinished(data.study, data.folder, len(data.runs))
    sentences = filter(None, [remark, *(s for own in sections for s in own.answer)])
    answer = Section("The answer")
    answer.say(" ".join([*sentences][:MAX_SENTENCES]))
    plots = [(own, block) for own in sections for block in own.blocks if isinstance(block, Plot)]
    for section, plot in plots[:1]:
        section.blocks.remove(plot)
        answer.blocks.append(plot)
    answer.table("comparisons", COMPARISONS, [row for own in sections for row in own.verdicts])
    return answer
