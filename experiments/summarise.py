"""Turn the experiments' results folders into their tables and the forest plot."""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from mtevo_jax.api.loading import stored_study
from mtevo_jax.papers.nicolay import verdict as paper
from mtevo_jax.report.comparisons import pairs_to_compare
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Cell, Table
from mtevo_jax.report.figures import colour, legend_below, new_figure, panels
from mtevo_jax.report.page import as_csv
from mtevo_jax.report.plots import draw_estimates
from mtevo_jax.report.statistics import Estimate, mean_estimate
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.worlds.grid.settings import VALIDATION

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
    parser.add_argument(
        "results",
        type=Path,
        nargs="?",
        help="the folder that holds a folder for each study; without it, only the plot is redrawn",
    )
    parser.add_argument("--out", type=Path, default=Path(__file__).parent)
    arguments = parser.parse_args()

    for name in STUDIES if arguments.results else []:
        folder = ResultsFolder(arguments.results / name)
        data = ReportData.read(folder, stored_study(folder))
        (arguments.out / f"{name}.csv").write_text(as_csv(Table(name, "", rows(data))))
    with new_figure(3.4) as figure:
        draw({name: read_table(arguments.out / f"{name}.csv") for name in STUDIES}, figure)
        figure.savefig(arguments.out / "readings.png")


def rows(data: ReportData) -> list[dict[str, Cell]]:
    """Each condition's mean, then each paired difference, with Student's intervals."""
    table: list[dict[str, Cell]] = []
    for measure in data.measures:
        scores = data.measures[measure].scores
        differences = {
            f"{first} minus {second}": scores[first] - scores[second]
            for first, second in pairs_to_compare(list(scores))
        }
        for name, values in [*scores.items(), *differences.items()]:
            mean = mean_estimate(values)
            row = {"Measure": measure, "Of": name, "Runs": len(values), "Mean": mean.value}
            table.append(row | {"SD": values.std(), **mean.cells})
    return table


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col=["Measure", "Of"]).sort_index()


def draw(tables: dict[str, pd.DataFrame], figure: Figure) -> None:
    for axes, rival in zip(panels(figure, 2, sharex=True, sharey=True), RIVALS, strict=True):
        advantages = {}
        for name, table in tables.items():
            row = table.loc["validation", f"avoid-first minus {rival}"]
            lead = Estimate(row["Mean"], row["95% from"], row["95% to"])
            advantages[f"{STUDIES[name]} ({row['Runs']:.0f})"] = lead
        draw_estimates(axes, list(advantages.values()), colour(0))
        axes.set_yticks(range(len(advantages)), list(advantages))
        axes.set_ylim(len(advantages) - 0.4, -0.6)
        published = paper.mean_of("avoid-first", VALIDATION) - paper.mean_of(rival, VALIDATION)
        axes.locator_params(axis="x", nbins=4)
        line = axes.axvline(published, color=colour(3), linestyle="--")
        axes.set(title=f"avoid-first minus {rival}", xlabel="Difference in validation quality")
    dot = axes.plot([], [], "o-", color=colour(0), markersize=4)[0]
    legend_below(figure, [(dot, "Ours, 95% interval (replicates)"), (line, "The paper's margin")])


if __name__ == "__main__":
    main()
