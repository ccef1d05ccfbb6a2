"""What a preset's results say about the claim of the paper that it tests."""

from mtevo_jax.papers.nicolay.values import CITATION, NOTES, VALUES
from mtevo_jax.report.comparisons import describe_size, to_settle
from mtevo_jax.report.data import Paper, ReportData
from mtevo_jax.report.paired import Difference, paired_differences
from mtevo_jax.report.sections.comparisons import published_gap
from mtevo_jax.report.verdicts import Claim, Verdict, jointly, judge
from mtevo_jax.report.wording import OUTCOMES

# By preset: the claim, the condition that it favours, and those that this should beat.
CLAIMS = {
    "curriculum": (
        "claim that learning the harder task first, as avoid-first does, gives better controllers",
        "avoid-first",
        ["joint", "climb-first"],
    ),
    "juxtaposed": (
        "remark that two small networks joined at the motors do not seem to perform well",
        "joint",
        ["juxtaposed"],
    ),
}


def verdict(data: ReportData) -> str | None:
    if data.paper is None or data.study.name not in CLAIMS:
        return None
    claim, favoured, rivals = CLAIMS[data.study.name]
    opening = f"{CITATION} {claim}."
    scores = data.measure("validation").reindex(columns=[*rivals, favoured])
    leads = [
        lead
        for lead in paired_differences(scores)
        if lead.first == favoured and lead.could_be_significant and lead.mean is not None
    ]
    if not leads:
        return f"{opening} That is inconclusive here: these results cannot test it, as said below."

    published = [published_gap(data, "validation", lead) for lead in leads]
    verdicts = [
        judge(_claim(gap), lead.estimate) for lead, gap in zip(leads, published, strict=True)
    ]
    if reason := data.unlike_the_paper:
        outcome = f"{OUTCOMES[Verdict.INCONCLUSIVE]}: {reason}"
    else:
        untested = [Verdict.INCONCLUSIVE] * (len(rivals) - len(leads))
        outcome = OUTCOMES[jointly(verdicts + untested)]
    return " ".join(
        [
            opening,
            f"That {outcome}.",
            *map(_describe_lead, leads, published, verdicts),
            "The paper leaves settings open, so this is a result about our reading of it.",
        ]
    )


def _claim(published: float | None) -> Claim:
    return Claim.above() if published is None else Claim.effect(published)


def _describe_lead(lead: Difference, published: float | None, verdict: Verdict) -> str:
    text = f"For {lead.first} minus {lead.second} in validation, {describe_size(lead)}"
    more = to_settle(lead, _claim(published))
    if published is None:
        return f"{text}.{more}"
    if verdict is Verdict.CONTRADICTED:
        reading = "shows a lead, but falls short of" if lead.direction > 0 else "falls short of"
    elif verdict is Verdict.HELD:
        reading = "shows a lead, and reaches"
    else:
        reading = "allows both no lead and"
    return f"{text}; that interval {reading} the paper's {published:+.3f}.{more}"


PAPER = Paper(CITATION, VALUES, NOTES, verdict)
