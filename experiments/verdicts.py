"""Judge the papers' claims from the tables in this folder, and print the findings' three tables."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from experiments import social_trend
from mtevo_jax.core.formatting import formatted
from mtevo_jax.papers.heinerman import verdict as heinerman
from mtevo_jax.papers.lehman import verdict as lehman
from mtevo_jax.papers.nicolay import verdict as nicolay
from mtevo_jax.report.statistics import Estimate, corrected, sign_test, student_test
from mtevo_jax.report.verdicts import Claim, jointly, judge
from mtevo_jax.worlds.grid.settings import VALIDATION

HERE = Path(__file__).parent
# The widest gap in quality that Nicolay et al. call no difference: their Table 2's.
ALIKE = 0.035
# Heinerman et al. give no margin for "around 1", so this one is ours.
AROUND_ONE = Claim.between(0.9, 1.1)
# Of 100 first stages, as the report on replication.toml counts them.
CLIMB_SOLVED_EARLY, AVOID_SOLVED = 67, 0
RIVALS = ("joint", "climb-first")


def read(name: str, *index: str) -> pd.DataFrame:
    return pd.read_csv(HERE / f"{name}.csv", index_col=list(index)).sort_index()


def estimate(row: pd.Series, value: str, interval: str = "Holm") -> Estimate:
    return Estimate(row[value], row[f"{interval} from"], row[f"{interval} to"])


def differences(study: str, measure: str) -> dict[str, Estimate]:
    """Student's intervals of a study's paired differences, after Holm's correction."""
    rows = read(study, "Measure", "Of").loc[measure].filter(like=" minus ", axis="index")
    return corrected(
        {
            name: student_test(row.Mean, row.SD / row.Runs**0.5, row.Runs - 1)
            for name, row in rows.iterrows()
        }
    )


def line(
    claim: str, paper: str, parts: Sequence[tuple[Claim, Estimate]], source: str, sign: str = "+"
) -> str:
    """A row of the findings, on a claim that is true if all its parts are."""
    ours = "; ".join(
        "{} [{}, {}]".format(*formatted([e.value, e.low, e.high], (e.high - e.low) / 10, sign))
        for _, e in parts
    )
    verdict = jointly(judge(*part) for part in parts).capitalize()
    return f"| {claim} | {paper} | {ours} | **{verdict}** | {source} |"


def published_leads(study: str) -> list[tuple[Claim, Estimate]]:
    found, favoured = differences(study, "validation"), nicolay.mean_of("avoid-first", VALIDATION)
    return [
        (
            Claim.effect(favoured - nicolay.mean_of(rival, VALIDATION)),
            found[f"avoid-first minus {rival}"],
        )
        for rival in RIVALS
    ]


def order_of_learning() -> Iterator[str]:
    alike = Claim.between(-ALIKE, ALIKE)
    studies = {"A": "replication", "B": "density-two-thirds"}
    leads = {source: published_leads(study) for source, study in studies.items()}
    claims = {
        (
            "Learning the harder task first beats `joint`, and `climb-first`, by the published "
            "margins (Table 3)",
            "+0.153; +0.125",
        ): leads,
        ("It beats both, by any margin (Figure 4)", "significant"): {
            source: [(Claim.above(), lead) for _, lead in parts] for source, parts in leads.items()
        },
        ("`climb-first` and `joint` are alike in validation (Figure 4)", "+0.028"): {
            source: [(alike, differences(study, "validation")["climb-first minus joint"])]
            for source, study in studies.items()
        },
        ("The order makes no difference in training (Table 2)", "+0.035; +0.031; -0.004"): {
            source: [(alike, one) for one in differences(study, "training").values()]
            for source, study in studies.items()
        },
    }
    for (claim, paper), parts in claims.items():
        yield line(claim, paper, parts["A"], "A")
        yield line("The same, with 2/3 of the links", paper, parts["B"], "B")


def single_tasks() -> Iterator[str]:
    random = read("curriculum/validation", "Condition", "Set").loc["random networks"]
    parts = [(Claim.below(ALIKE), estimate(row, "Mean", "95%")) for _, row in random.iterrows()]
    yield line("Random networks score about 0 (Table 3)", "0.0047; 0.0120; 0.0053", parts, "C", "")
    for claim, count, share in (
        ("Most runs solve `climb` in under 250 generations", CLIMB_SOLVED_EARLY, Claim.above(0.5)),
        ("Most runs never solve `avoid`", AVOID_SOLVED, Claim.below(0.5)),
    ):
        solved = sign_test(count, 100 - count).estimate()
        yield line(f"{claim} (Figure 3)", "one run", [(share, solved)], "A", "")


def analyses() -> Iterator[str]:
    published = {name: float(r) for name, (r, _) in nicolay.AUTOCORRELATION.items()}
    gap = published["avoid"] - published["climb"]
    ours = estimate(
        read("curriculum/landscape-tests", "Difference").loc["avoid minus climb"], "Mean"
    )
    claim = "`avoid` has a lower autocorrelation than `climb`, by the published gap (Figure 5)"
    yield line(claim, f"{gap:+.4f}", [(Claim.effect(gap), ours)], "C")

    # The report does not pair walks from champions with walks from random networks.
    walks, curricula = read("curriculum/landscape", "Scheme"), ("climb-first", "avoid-first")
    variances, lag = walks.SD**2 / walks.Replicates, walks["Lag 1"]
    tests = {
        name: student_test(
            lag[name] - lag["joint"],
            (variances[name] + variances["joint"]) ** 0.5,
            walks.Replicates[name] - 1,
        )
        for name in curricula
    }
    gaps = [published[name] - published["joint"] for name in curricula]
    parts = list(zip(map(Claim.effect, gaps), corrected(tests).values(), strict=True))
    claim = "`climb-first` and `avoid-first` have a higher one than `joint`, likewise (Figure 5)"
    yield line(claim, "; ".join(f"{gap:+.4f}" for gap in gaps), parts, "C")

    lesions = read("curriculum/lesions", "Condition", "Removed before").loc["joint"]
    r = nicolay.LESION_CORRELATIONS["joint"][0]
    parts = [(Claim.effect(float(r)), estimate(lesions.loc[0], "r", "95%"))]
    yield line(
        "A lesion's losses in the two tasks are as correlated as published (Figure 6)",
        r,
        parts,
        "C",
    )
    parts = [(Claim.below(), estimate(lesions.loc[before], "Change")) for before in (3, 5)]
    yield line("That falls with 3, and with 5, removed beforehand (section 4)", "lower", parts, "C")

    lead = read("juxtaposed/paired-tests", "Measure").loc["validation"]
    claim = "`joint` beats two small networks joined at the motors (Remark 1)"
    yield line(claim, "no figure", [(Claim.above(), estimate(lead, "Mean"))], "D")


def settings() -> Iterator[str]:
    claims = {
        "population": "A large population helps",
        "weight_reset_rate": "Resetting weights harms",
        "survival_fraction": "A large survival fraction harms",
        "mutation_rate": "A high mutation rate helps",
    }
    for measure in ("best", "retest"):
        effects = read(f"social-learning/effects-{measure}", "Parameter")
        for name, claim in claims.items():
            sign = Claim.above() if heinerman.DIRECTIONS[name] > 0 else Claim.below()
            parts = [(sign, estimate(effects.loc[name], "Effect"))]
            yield line(claim, "significant", parts, f"`{measure}`")


def social_learning() -> Iterator[str]:
    published = {robots: r for robots, (r, _) in heinerman.RATIO_CORRELATION.items()}
    claims = {
        "Worse settings gain more from social learning": lambda _: Claim.above(),
        "The same, with the published correlations (Figure 2)": lambda r: Claim.effect(float(r)),
    }
    for name, means in social_trend.selections().items():
        for measure in ("best", "retest"):
            found = social_trend.trends(means, measure)
            for text, claim in list(claims.items())[: 1 if name == "the other 30" else 2]:
                parts = [(claim(r), found[robots]) for robots, r in published.items()]
                yield line(text, "; ".join(published.values()), parts, f"`{measure}`, {name}")

    ratios = read("social-learning/ratio-means", "Measure", "Over", "Ranks", "Robots")
    top = ratios.loc["best", "fresh", "1 to 10"]
    parts = [(AROUND_ONE, estimate(top.loc[robots], "Mean", "95%")) for robots in published]
    yield line("The best ten gain nothing (Figure 2)", "ratios around 1", parts, "`best`", "")

    gains = read("all-settings/gains", "Measure", "Robots")
    for measure in ("best", "retest"):
        parts = [
            (Claim.above(), estimate(row, "Change")) for _, row in gains.loc[measure].iterrows()
        ]
        yield line(
            "Social learning scores more pucks", "earlier work", parts, f"`{measure}`, all 50"
        )
    speeds = read("all-settings/learning-speed", "Robots")
    parts = [(Claim.below(), estimate(row, "Change")) for _, row in speeds.iterrows()]
    yield line("It takes fewer generations to 5 pucks", "earlier work", parts, "`best`, all 50")


def deceptive_mazes() -> Iterator[str]:
    for one in lehman.claims(pd.read_csv(HERE / "deceptive-maze/runs.csv")):
        assert one.estimate is not None
        sign = "+" if one.is_a_difference else ""
        paper = format(one.published, f"{sign}g")
        yield line(one.text, paper, [(one.claim, one.estimate)], "second-hand", sign)


def lines() -> list[str]:
    return [
        *order_of_learning(),
        *single_tasks(),
        *analyses(),
        "",
        *settings(),
        *social_learning(),
        "",
        *deceptive_mazes(),
    ]


if __name__ == "__main__":
    print("\n".join(lines()))
