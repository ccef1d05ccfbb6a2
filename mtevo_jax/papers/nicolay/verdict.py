"""What Nicolay, Roli and Carletti (2014) print, and what a preset's results say of their claims.

Published values are text, to keep every digit.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mtevo_jax.report.comparisons import Comparison, paired_differences
from mtevo_jax.report.data import Paper, ReportData
from mtevo_jax.report.document import Section
from mtevo_jax.report.verdicts import UNTESTABLE, Claim, Verdict, judge, outcome_of

CITATION = "Nicolay, Roli and Carletti (2014)"

ORDER = "claim that learning the harder task first, as avoid-first does, gives better controllers"
JOINED = "remark that two small networks joined at the motors do not seem to perform well"
# By preset: the claim, the condition that it favours, and those that this should beat.
CLAIMS = {
    "curriculum": (ORDER, "avoid-first", ["joint", "climb-first"]),
    "juxtaposed": (JOINED, "joint", ["juxtaposed"]),
}


def _table(columns: list[str], **rows: str) -> dict[tuple[str, str], tuple[str, ...]]:
    return {
        (score, condition): tuple(cell.split("/"))
        for score, cells in rows.items()
        for condition, cell in zip(columns, cells.split(), strict=True)
    }


# Tables 2 to 5: mean and standard deviation, by column of runs.csv and condition.
QUALITY = _table(
    ["joint", "climb-first", "avoid-first"],
    train="0.7295/0.0588 0.7252/0.0407 0.7606/0.0606",
    validation_1="0.1073/0.0707 0.1520/0.1073 0.2718/0.1290",
    validation_2="0.2946/0.1259 0.3379/0.1037 0.4318/0.1593",
    validation_3="0.1746/0.1233 0.1687/0.0933 0.3313/0.1390",
    validation_1_climb="0.0520/0.0879 0.1296/0.1441 0.2672/0.1995",
    validation_2_climb="0.3322/0.1667 0.4305/0.1736 0.4625/0.1872",
    validation_3_climb="0.2063/0.2085 0.1910/0.1401 0.3937/0.2240",
    validation_1_avoid="0.1627/0.0770 0.1743/0.0771 0.2763/0.0748",
    validation_2_avoid="0.2570/0.1102 0.2453/0.0594 0.4010/0.1554",
    validation_3_avoid="0.1430/0.0589 0.1463/0.0590 0.2630/0.0646",
) | _table(
    ["random networks"],
    validation_1="0.0047/0.0036",
    validation_2="0.0120/0.0060",
    validation_3="0.0053/0.0076",
)

# Section 3.2 and Figure 4: p-values, by measure and conditions. For two of the pairs we have only
# the side of 0.05 that the text reports.
TESTS = {
    ("training", frozenset({"joint", "climb-first", "avoid-first"})): "0.1232",
    ("validation", frozenset({"joint", "climb-first", "avoid-first"})): "3.8281e-4",
    ("validation", frozenset({"joint", "climb-first"})): "> 0.05",
    ("validation", frozenset({"joint", "avoid-first"})): "< 0.05",
    ("validation", frozenset({"climb-first", "avoid-first"})): "0.0033",
}

# Figure 5: mean and standard deviation of the autocorrelation at lag 1.
AUTOCORRELATION = {
    "climb": ("0.9717", "0.0061"),
    "avoid": ("0.8981", "0.0192"),
    "joint": ("0.9187", "0.0122"),
    "climb-first": ("0.9331", "0.0181"),
    "avoid-first": ("0.9253", "0.0184"),
}

# Figure 6, by condition and by the number of neurons removed beforehand.
LESION_CORRELATIONS = {"joint": {0: "0.8138", 3: "lower", 5: "lower"}}

VALUES: dict[str, Any] = {
    "scores": QUALITY,
    "tests": TESTS,
    "autocorrelation": AUTOCORRELATION,
    "lesion correlations": LESION_CORRELATIONS,
    "solved within": {"climb": 250},  # generations, in section 3.1 and Figure 3
}
NOTES = {
    "training": "The paper's Table 2.",
    "validation": "The paper's Table 3.",
    "validation-climb": "The paper's Table 4.",
    "validation-avoid": "The paper's Table 5.",
    "arenas": "The paper's Figure 1 shows its own arenas.",
    "network": "The paper's Figure 2 is a sketch of such a network.",
    "learning": "The paper's Figure 3 shows one run of each single task.",
    "quality": "The paper's Figure 4 shows its scores in validation.",
    "landscape": "The paper's values are from its Figure 5.",
    "lesions": "The paper's Figure 6 is like the first panel.",
    "climb": "The paper's one run solves it in under 250 generations.",
    "avoid": "The paper's one run does not solve it in 10,000 generations.",
}


def mean_of(condition: str, columns: Sequence[str]) -> float:
    return sum(float(QUALITY[column, condition][0]) for column in columns) / len(columns)


def verdict(data: ReportData) -> Section:
    section = Section("The paper's claim")
    if data.study.name not in CLAIMS:
        return section
    claim, favoured, rivals = CLAIMS[data.study.name]
    measure = data.measures["validation"]
    scores = measure.scores.reindex(columns=[*rivals, favoured])
    tested = [c for c in paired_differences(scores) if not c.obstacle and c.mean is not None]
    if not (leads := [lead for lead in tested if lead.first == favoured]):
        return replace(section, answer=[f"{CITATION} {claim}.", UNTESTABLE])
    published = [data.published_mean(measure, lead.first, lead.second) for lead in leads]
    verdicts = [judge(_claim(gap), c.estimate) for c, gap in zip(leads, published, strict=True)]
    untested = [Verdict.INCONCLUSIVE] * (len(rivals) - len(leads))
    margins = ", by the margins that they publish" if any(published) else ""
    outcome = outcome_of(data.unlike_the_paper, verdicts + untested)
    section.answer = [f"{CITATION} {claim}{margins}.", f"That {outcome}."]
    if margins and not data.unlike_the_paper:
        at_all = [judge(Claim.above(), lead.estimate) for lead in leads]
        section.answer.append(f"That it leads by any margin {outcome_of(None, at_all + untested)}.")
    section.findings += map(_describe_lead, leads, published, verdicts)
    section.say("The paper leaves settings open, so this is a result about our reading of it.")
    return section


def _claim(published: float | None) -> Claim:
    return Claim.above() if published is None else Claim.effect(published)


def _describe_lead(lead: Comparison, published: float | None, verdict: Verdict) -> str:
    text = f"For {lead.first} minus {lead.second} in validation, {lead.size}"
    needed = lead.needed_to_settle(_claim(published))
    more = f" Replicates that would settle it: {needed}." if needed else ""
    if published is None:
        return f"{text}.{more}"
    reading = "shows a lead, and reaches" if verdict is Verdict.HELD else "allows both no lead and"
    if verdict is Verdict.CONTRADICTED:
        reading = "shows a lead, but falls short of" if lead.direction > 0 else "falls short of"
    return f"{text}; that interval {reading} the paper's {published:+.3f}.{more}"


PAPER = Paper(VALUES, NOTES, verdict)
