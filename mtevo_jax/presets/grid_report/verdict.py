"""What a preset's results say about the claim of the paper that it tests."""

from mtevo_jax.presets.grid_report import paper
from mtevo_jax.presets.grid_report.differences import published_gap
from mtevo_jax.presets.grid_report.evidence import Evidence
from mtevo_jax.report.statistics import Difference, Estimate, paired_differences
from mtevo_jax.report.wording import listed, with_interval
from mtevo_jax.study.settings import DEFAULT_GENERATIONS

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


def verdict(evidence: Evidence) -> str | None:
    if not evidence.has_paper or evidence.study.name not in CLAIMS:
        return None
    claim, favoured, rivals = CLAIMS[evidence.study.name]
    opening = f"{paper.CITATION} {claim}."
    leads = [
        lead
        for difference in paired_differences(evidence.measure("validation"))
        if (lead := _seen_from(favoured, difference))
    ]
    if not any(lead.could_be_significant or lead.significant for lead in leads):
        return f"{opening} These results cannot test that; the reasons are below."

    ahead = [lead.second for lead in leads if lead.significant and (lead.rank_biserial or 0) > 0]
    behind = [lead.second for lead in leads if lead.significant and lead.second not in ahead]
    if behind:
        outcome = f"That did not hold here: {favoured} is significantly behind {listed(behind)}."
    elif len(ahead) == len(rivals):
        outcome = "That held here."
    elif ahead:
        outcome = f"That held here only in part: {favoured} is shown to beat {listed(ahead)} alone."
    else:
        outcome = (
            f"That was not reproduced here: the paired tests show no advantage for {favoured}."
        )

    sentences = [opening, outcome, *(_margin(evidence, lead) for lead in leads)]
    if (generations := evidence.study.generations) != DEFAULT_GENERATIONS:
        sentences.append(f"These runs had {generations:,} generations a stage, the paper's 10,000.")
    sentences.append("The paper leaves settings open, so this is a result about our reading of it.")
    return " ".join(sentences)


def _seen_from(favoured: str, difference: Difference) -> Difference | None:
    if difference.first == favoured:
        return difference
    return difference.reversed() if difference.second == favoured else None


def _margin(evidence: Evidence, lead: Difference) -> str:
    text = f"In validation, {lead.first} less {lead.second} is {with_interval(lead.mean, sign='+')}"
    published = published_gap(evidence, "validation", lead)
    if published is None:
        return f"{text}."
    return f"{text}; the paper's {published:+.3f} {_position(published, lead.mean)}."


def _position(value: float, estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return "cannot be compared with it"
    return f"lies {'inside' if estimate.low <= value <= estimate.high else 'outside'} that interval"
