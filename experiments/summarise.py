"""Turn the experiments' results folders into their tables and the forest plot."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from mtevo_jax.presets.grid_report import paper
from mtevo_jax.presets.grid_report.evidence import MEASURES, VALIDATION, Evidence
from mtevo_jax.report.comparisons import difference_row
from mtevo_jax.report.document import Cell, Table
from mtevo_jax.report.exports import as_csv
from mtevo_jax.report.plots import draw_forest
from mtevo_jax.report.statistics import mean_estimate, paired_differences
from mtevo_jax.report.style import colour, legend_below, new_figure, panels
from mtevo_jax.report.wording import interval_cells
from mtevo_jax.results.folder import ResultsFolder

STUDIES = {
    "replication": "Our defaults",
    "equal-budget": "Equal budget",
    "density-one-third": "Link density 1/3",
    "density-two-thirds": "Link density 2/3",
    "mutation-per-child": "Mutation per child",
    "two-updates": "Two updates a step",
    "fixed-scenario": "One fixed scenario",
    "less-danger": "Danger at 20%",
}
RIVALS = ("joint", "climb-first")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the folder that holds a folder for each study")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent)
    arguments = parser.parse_args()

    studies = {name: Evidence.read(ResultsFolder(arguments.results / name)) for name in STUDIES}
    for name, evidence in studies.items():
        (arguments.out / f"{name}.csv").write_text(as_csv(Table(name, "", rows(evidence))))
    with new_figure(3.4) as figure:
        draw(studies, figure)
        figure.savefig(arguments.out / "readings.png")


def rows(evidence: Evidence) -> list[dict[str, Cell]]:
    """Each condition's mean, then each paired difference."""
    table: list[dict[str, Cell]] = []
    for measure in MEASURES:
        scores = evidence.measure(measure)
        for name, values in scores.items():
            mean = mean_estimate(values)
            row = {"Measure": measure, "Of": name, "Runs": len(values), "Mean": mean.value}
            table.append(row | {"SD": values.std(), **interval_cells(mean)})
        for difference in paired_differences(scores):
            row = difference_row(difference)
            named = {"Measure": measure, "Of": row.pop("Difference"), "Runs": row.pop("Pairs")}
            table.append(named | row)
    return table


def draw(studies: dict[str, Evidence], figure: Figure) -> None:
    scores = {STUDIES[name]: evidence.measure("validation") for name, evidence in studies.items()}
    for axes, rival in zip(panels(figure, 2, sharex=True, sharey=True), RIVALS, strict=True):
        advantages = [
            (f"{label} ({len(runs)})", mean_estimate(runs["avoid-first"] - runs[rival]))
            for label, runs in scores.items()
        ]
        draw_forest(axes, advantages, colour(0))
        published = paper.mean_of("avoid-first", VALIDATION) - paper.mean_of(rival, VALIDATION)
        axes.locator_params(axis="x", nbins=4)
        line = axes.axvline(published, color=colour(3), linestyle="--")
        axes.set(title=f"avoid-first less {rival}", xlabel="Difference in validation quality")
    dot = axes.plot([], [], "o-", color=colour(0), markersize=4)[0]
    legend_below(figure, [(dot, "Ours, 95% interval (replicates)"), (line, "The paper's margin")])


if __name__ == "__main__":
    main()
