"""The report of a sweep, on made-up scores with planted effects."""

import numpy as np
import pandas as pd
import pytest

from mtevo_jax.presets.catalogue import load_study
from mtevo_jax.presets.grid_report.differences import differences_section
from mtevo_jax.presets.grid_report.evidence import Evidence
from mtevo_jax.presets.sweep_section import sweep_section
from mtevo_jax.report.document import Plot, Report, Table
from mtevo_jax.report.exports import as_images
from mtevo_jax.report.page import write_page
from mtevo_jax.report.style import short


def evidence_of(study, truth):
    study, rng = load_study(study), np.random.default_rng(0)
    rows = [
        {"condition": c.name, "replicate": n}
        | {score: truth(c) + rng.normal(0, 0.01) for score in study.scores}
        for c in study.conditions
        for n in range(study.replicates)
    ]
    return Evidence(None, study, pd.DataFrame(rows))


def blocks_of(evidence):
    section = sweep_section(evidence, ["training"], "quality")
    return {block.name: block for block in section.blocks if isinstance(block, Table | Plot)}


def test_planted_effects_are_found_on_each_settings_own_scale():
    sweep = {
        "mutation_rate": [0.001, 0.01, 0.1],
        "hidden": [10, 20, 30],
        "mutation_per": ["gene", "child"],
    }
    blocks = blocks_of(
        evidence_of(
            {"sweep": sweep},
            lambda c: 0.1 * np.log10(c.ga.mutation_rate) - 0.3 * (c.ga.mutation_per == "child"),
        )
    )
    rows = blocks["effects-training"].rows
    assert {row["Parameter"]: row["Effect"] for row in rows} == pytest.approx(
        {"mutation_per: child less gene": -0.3, "mutation_rate": 0.2, "hidden": 0}, abs=0.01
    )
    assert all(row["95% to"] - row["95% from"] < 0.015 for row in rows)
    assert b">-0.60<" in as_images(blocks["heat-map-training"])["svg"]
    assert b">child<" in as_images(blocks["curves"])["svg"]


def test_a_large_sweep_features_a_few_conditions_and_keeps_its_page_short(tmp_path):
    sweep = {
        "design": "latin-hypercube",
        "points": 400,
        "hidden": [0, 50],
        "crossover_rate": [0, 1],
    }
    evidence = evidence_of({"replicates": 1, "sweep": sweep}, lambda c: 10 * c.ga.crossover_rate)
    featured = sorted(c.ga.crossover_rate for c in evidence.featured.conditions)
    assert featured == pytest.approx(np.linspace(0, 1, 6), abs=0.01)

    section = sweep_section(evidence, ["training"], "quality")
    write_page(Report("", "", None, [section]), tmp_path / "report.html")
    assert len(pd.read_csv(tmp_path / "tables/sweep.csv")) == 400
    assert "100 more rows" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("preset", ["curriculum", "single-tasks", "juxtaposed"])
def test_a_few_named_conditions_are_no_sweep(preset):
    assert not blocks_of(evidence_of(preset, lambda c: 0))


def test_a_shortened_name_keeps_its_values():
    assert short("crossover_rate=0.5 mutation_rate=0.001") == "crossov.=0.5 mutatio.=0.001"
    assert short("aaa=1 bbb=2 ccc=3 ddd=4", 10) == "1 2 3 4"


def test_qualities_under_different_weights_are_not_said_to_differ():
    evidence = evidence_of("trade-off", lambda c: c.task_weights.climb / 100)
    assert differences_section(evidence).findings == []
    assert differences_section(evidence_of("social-grid", lambda c: c.robots / 10)).findings
