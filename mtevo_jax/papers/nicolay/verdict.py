"""What a preset's results say about the claim of the paper that it tests."""

from mtevo_jax.papers.nicolay.values import CITATION, NOTES, VALUES
from mtevo_jax.report.comparisons import describe_size, to_settle
from mtevo_jax.report.data import Paper, ReportData
from mtevo_jax.report.paired import Difference, paired_differences
from mtevo_jax.report.sections.comparisons import published_gap
from mtevo_jax.report.verdicts import Claim, Verdict, judge
from mtevo_jax.report.wording import UNTESTABLE, outcome_of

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
    scores = data.measure("validation").reindex(columns=[*rivals, favoured])
    leads = [
        lead
        for lead in paired_differences(scores)
        if lead.first == favoured and lead.could_be_significant and lead.mean is not None
    ]
    if not leads:
        return f"{CITATION} {claim}. {UNTESTABLE}"

    published = [published_gap(data, "validation", lead) for lead in leads]
    verdicts = [
        judge(_claim(gap), lead.estimate) for lead, gap in zip(leads, published, strict=True)
    ]
    untested = [Verdict.INCONCLUSIVE] * (len(rivals) - len(leads))
    at_all = [judge(Claim.above(), lead.estimate) for lead in leads]
    outcome = outcome_of(data.unlike_the_paper, verdicts + untested)
    opening = f"{CITATION} {claim}. That {outcome}."
    if any(published):
        opening = (
            f"{CITATION} {claim}, by the margins that they publish. That {outcome}. That it leads "
            f"by any margin {outcome_of(data.unlike_the_paper, at_all + untested)}."
        )
    closing = "The paper leaves settings open, so this is a result about our reading of it."
    return " ".join([opening, *map(_describe_lead, leads, published, verdicts), closing])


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
