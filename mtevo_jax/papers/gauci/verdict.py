"""The controller that Gauci et al. (2014) published, and their claim for 1,000 robots."""

from typing import Any

from mtevo_jax.report.data import Paper, ReportData
from mtevo_jax.report.document import Section, with_interval
from mtevo_jax.report.statistics import Estimate, mean_estimate
from mtevo_jax.report.verdicts import Claim, judge, outcome_of

CITATION = "Gauci et al. (2014)"
# The wheels get (-0.7, -1) when the input is -1, and (1, -1) when a robot is in sight.
LAYER = {"weights": [[0.85, 0]], "biases": [0.15, -1], "activation": "linear"}
PUBLISHED = {"kind": "dense", "layers": [LAYER]}
ROBOTS, STEPS, TRIALS = 1000, 18_000, 16
GATHERED = 0.95  # the least share of robots in the largest cluster that bears the claim out


def verdict(data: ReportData) -> Section:
    controller = "their controller, with one binary sensor and no memory"
    claim = f"{CITATION} claim that {controller}, gathers {ROBOTS:,} robots into one cluster."
    caveat = (
        "The controller, the claim and the sensor are second-hand, and the start and the cost are "
        f"unconfirmed. The horizon, and the share of {GATHERED} for one cluster, are ours."
    )
    section = Section("The paper's claim", [caveat], answer=[claim])
    first, job = data.runs.iloc[0], lambda _: (data.study.seed,)
    found = not data.unlike_the_paper and data.analysis("thousand", first, f"{__name__}:run", job)
    if not found:
        section.answer.append("That is tested only in the report of the preset at full length.")
        return section
    share = mean_estimate(found["largest_cluster"])
    # If all the trials end alike there is no interval, and their one value decides.
    judged = Estimate(share.value, share.value, share.value) if share.low is None else share
    outcome = outcome_of(None, [judge(Claim.above(GATHERED), judged)])
    size = f"after {STEPS:,} steps the largest cluster holds a share of {with_interval(share)}"
    whole = f"all the robots in {sum(found['one_cluster']):g} of {TRIALS} trials"
    section.answer.append(f"That {outcome}: {size}, and {whole}.")
    return section


def run(seed: int) -> dict[str, Any]:
    """A report's job: the published controller's scores in each trial of the large swarm."""
    from mtevo_jax.networks.dense import DenseFile
    from mtevo_jax.worlds.common.trials import each_trial
    from mtevo_jax.worlds.swarm.settings import SwarmRules

    given = {"robot": {"steps": STEPS}, "team": {"size": ROBOTS}, "trials": TRIALS, "seed": seed}
    found = each_trial(DenseFile.model_validate(PUBLISHED), SwarmRules.model_validate(given))
    return {name: scores.tolist() for name, scores in found.items()}


PAPER = Paper({"controllers": {"reactive": PUBLISHED}}, {}, verdict)
