"""`shrinkwise regress` with (1|g), --absorb and two --cluster."""

import re

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw


@pytest.fixture
def jobs(tmp_path, rng):
    """jobs.csv: codes that are different labels, though some spell the same number."""
    codes = [f"{code:0{width}d}" for code in range(1, 10) for width in (2, 5)]
    table = pd.DataFrame({"county": codes * 20, "year": rng.integers(2001, 2009, 360)})
    table = table.assign(x=rng.normal(size=360), trade=rng.choice(["farm", "shop"], 360))
    table["y"] = table.x + rng.normal(size=18).tolist() * 20 + rng.normal(size=360)
    table.to_csv(tmp_path / "jobs.csv", index=False)
    return table


def test_absorbed_factors_and_two_way_errors(run, jobs):
    options = "--absorb county --absorb trade:year --cluster county --cluster year"
    table = run(f"regress jobs.csv 'y ~ .' {options} --estimator full --out -").table
    keywords = {"absorb": ["county", "trade:year"], "cluster": ["county", "year"]}
    expected = sw.regress("y ~ x", jobs, estimator="full", **keywords).table()
    assert_allclose(table.set_index("term"), expected, rtol=1e-6)


def test_effects_are_written_and_a_saved_model_predicts(run, jobs):
    line = "regress jobs.csv 'y ~ x + (1|county)' --estimator full --save m.json"
    assert run(f"{line} --effects county --out effects.csv").code == 0
    fit = sw.regress("y ~ x + (1|county)", jobs, estimator="full")
    effects = pd.read_csv("effects.csv", dtype={"county": str}).set_index("county")
    assert_allclose(effects, fit.effects().loc[effects.index], rtol=1e-6)
    assert_allclose(run("predict m.json jobs.csv --out -").table.y_predicted, fit.fitted, rtol=1e-6)


def test_effects_of_combinations_are_shown_with_both_labels(run, jobs, tmp_path):
    result = run("regress jobs.csv 'y ~ x + (1|county:year)' --effects year:county --report r.html")
    assert result.code == 0, result.err
    assert re.search(r"county +year +estimate.*\n *00001 +2001 ", result.out)
    assert "full_se" in (tmp_path / "r.html").read_text()  # its main table is still the terms'


def test_a_misspelt_factor_is_named(run, jobs):
    for rest in ("'y ~ x' --absorb cuonty", "'y ~ x + (1|cuonty)'"):
        result = run(f"regress jobs.csv {rest}")
        assert result.code != 0
        assert "cuonty" in result.err
        assert "'county'" in result.err
