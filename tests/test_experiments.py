import re
import subprocess
import sys

import pandas as pd
import pytest

from experiments import verdicts
from mtevo_jax.api.loading import load_study
from mtevo_jax.report.verdicts import judge
from mtevo_jax.results.manifest import Manifest
from tests.support.samples import ROOT

STUDIES = sorted((ROOT / "experiments").glob("*.toml"))


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.stem)
def test_a_reading_changes_one_setting_and_its_table_is_of_its_runs(path):
    def settings(study):
        return pd.json_normalize(study.model_dump()["conditions"])

    study = load_study(path)
    changed = settings(study).compare(settings(load_study("curriculum"))).columns
    assert changed.get_level_values(0).nunique() == (path.stem != "replication")
    assert set(pd.read_csv(path.with_suffix(".csv")).Runs) == {study.replicates}


def test_the_tables_and_the_plot_are_made_from_the_folders(tmp_path):
    for path in STUDIES:
        study, folder = load_study(path).adjusted(replicates=3), tmp_path / path.stem
        folder.mkdir()
        manifest = Manifest(study=study.model_dump(), versions={}, device="cpu")
        (folder / "manifest.json").write_text(manifest.to_json())
        rows = [
            {"condition": condition.name, "replicate": n}
            | dict.fromkeys(study.columns, n * number / 10)
            for number, condition in enumerate(study.conditions)
            for n in range(3)
        ]
        pd.DataFrame(rows).to_csv(folder / "runs.csv", index=False)
    script = ROOT / "experiments/summarise.py"
    subprocess.run([sys.executable, script, tmp_path, "--out", tmp_path], check=True)

    assert sorted(tmp_path.glob("*.csv")) == [tmp_path / f"{path.stem}.csv" for path in STUDIES]
    table = pd.read_csv(tmp_path / "two-updates.csv").set_index(["Measure", "Of"]).sort_index()
    assert table.loc["validation", "avoid-first minus joint"].Mean == pytest.approx(0.2)
    assert (tmp_path / "readings.png").stat().st_size > 10_000


def test_the_findings_give_the_verdicts_that_the_rule_gives_on_the_tables():
    page = (ROOT / "docs/findings.md").read_text().splitlines()
    judged = [line for line in page if line.startswith("|") and "**" in line]
    assert judged == [line for line in verdicts.lines() if line]


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.stem)
def test_every_reading_contradicts_the_published_margins_as_the_readme_says(path):
    assert {judge(*lead) for lead in verdicts.published_leads(path.stem)} == {"contradicted"}


def test_the_findings_on_locomotion_are_those_of_its_table():
    runs, page = (
        pd.read_csv(ROOT / "experiments/further/locomotion.csv"),
        (ROOT / "docs/findings.md"),
    )
    for name, own in runs.groupby("condition"):
        cells = [
            f"{column.median():,.0f} ({column.min():,.0f} to {column.max():,.0f})"
            for column in (own.validation, own.gymnasium)
        ]
        assert f"| `{name}` | {' | '.join(cells)} |" in page.read_text()


def retest_means(preset, name, column="Mean"):
    table = pd.read_csv(ROOT / "experiments" / preset / f"retest-{name}.csv")
    return table.set_index([table.columns[0], "Condition"])[column]


def test_the_findings_on_aggregation_are_those_of_its_tables():
    page = (ROOT / "docs/findings.md").read_text()
    points = [("team-size", size, size, 1800) for size in (10, 20, 50, 100)]
    for name, level, robots, steps in [*points, ("arena-steps", 6000, 10, 6000)]:
        (row,) = re.findall(rf"^\| {robots} \| {steps:,} \|(.*)", page, re.MULTILINE)
        cells = [float(n.replace(",", "")) for n in re.findall(r"[\d.,]+", row)]
        order = ["published", "reactive", "recurrent", "infrared"]
        costs = -retest_means("aggregation", name)[level][order] / 1e8
        shares = retest_means("aggregation", name, "Mean largest_cluster")[level][order]
        assert cells[::2] == pytest.approx(costs.tolist(), rel=0.007)
        assert cells[1::2] == pytest.approx(shares.tolist(), abs=0.005)


@pytest.mark.parametrize(
    ("name", "level"),
    [
        *(("perturb-delay", level) for level in (0, 2)),
        ("perturb-action-gain", 0.2),
        *(("perturb-sense-noise", level) for level in (0.06, 0.12)),
        *(("arena-sight-spread", level) for level in (10, 15)),
    ],
)
def test_the_findings_on_the_reality_gap_are_those_of_its_tables(name, level):
    row = " | ".join(f"{mean:.2f}" for mean in retest_means("reality-gap", name)[level])
    assert f"| {row} |" in (ROOT / "docs/findings.md").read_text()
