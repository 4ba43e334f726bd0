"""Tables on which a mixed model is hard to fit, or easy to misread. A warning fails a test."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import shrinkwise as sw
from shrinkwise import ShrinkwiseError, ShrinkwiseWarning
from tests.mixed.tables import pupils, trials

pytestmark = pytest.mark.filterwarnings("error")

SCHOOL = np.arange(100) // 5
TOWARD = {"covariates": "~ (1|school)"}
ROWS = {"value": "y", "by": "unit", "adjust": "~ x", **TOWARD}


def nested(seed):
    """The effects of 100 units in 20 schools, and the generator."""
    rng = np.random.default_rng(seed)
    return rng.normal(0, 0.4, 20)[SCHOOL] + rng.normal(0, 0.3, 100), rng


def twelve_rows_each(seed):
    effects, rng = nested(seed)
    unit = np.arange(100).repeat(12)
    rows = pd.DataFrame({"unit": unit, "school": SCHOOL[unit], "x": rng.normal(size=len(unit))})
    return rows, effects[unit] + 0.5 * rows.x, rng


@pytest.mark.parametrize(("seed", "glmer"), [(1, 1.5386), (3, 1.9408), (5, 3.3265)])
def test_rare_events_converge_to_glmers_fit(seed, glmer):
    effects, rng = nested(seed)
    data = pd.DataFrame({"school": SCHOOL, "k": rng.binomial(200, expit(effects - 7)), "n": 200})
    fit = sw.rates(data, successes="k", trials="n", **TOWARD, method="reml")
    assert fit.variances.tolist() == pytest.approx([glmer, 0], rel=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_ten_events_among_a_hundred_units_single_out_none(seed):
    rows, signal, rng = twelve_rows_each(seed)
    fit = sw.groups(rows.assign(y=rng.binomial(1, expit(signal - 5))), **ROWS)
    assert fit.variances.sum() < 5 and fit.estimate.max() < 0.1
    assert not fit.select(fdr=0.1, above=0.02).any()


@pytest.mark.parametrize("method", ["auto", "reml"])
def test_one_vast_count_does_not_overflow(method):
    rows, signal, rng = twelve_rows_each(0)
    rows["y"] = np.append(9999, rng.poisson(np.exp(signal))[1:])
    fit = sw.groups(rows, **ROWS, family="poisson", method=method)
    assert 1 < np.median(fit.estimate) < 2 * rows.y.mean() and fit.estimate.argmax() == 0


def test_a_covariate_that_separates_yes_from_no_leaves_the_units_alike():
    rows = twelve_rows_each(1)[0]
    fit = sw.groups(rows.assign(y=rows.x > 0), **ROWS)
    np.testing.assert_allclose(fit.estimate, np.mean(rows.x > 0), atol=0.01)


def test_one_wild_row_spares_the_other_units():
    rows, signal, rng = twelve_rows_each(2)
    rows["y"] = rng.normal(signal)
    clean, fit = sw.groups(rows, **ROWS), sw.groups(rows.assign(y=[9999, *rows.y[1:]]), **ROWS)
    assert fit.coefficients().estimate["x"] == pytest.approx(0.5, abs=0.06)
    assert np.abs(fit.estimate - clean.estimate).mean() < 0.03
    assert np.median(fit.sd / clean.sd) == pytest.approx(1, abs=0.05)


def test_a_table_of_frequencies_equals_its_rows():
    rows = pupils(rows=3_000)
    counted = rows.groupby(["teacher", "sex", "passed"], sort=False).size().reset_index(name="rows")
    given = {"value": "passed", "by": "teacher", "adjust": "~ sex", "family": "binomial"}
    fit, other = sw.groups(rows, **given), sw.groups(counted, **given, weights="rows")
    np.testing.assert_allclose([other.estimate, other.sd], [fit.estimate, fit.sd], rtol=1e-3)


def test_an_offset_that_averages_zero_is_given_back():
    rows, _, rng = twelve_rows_each(3)
    rows["o"] = np.tile([-2.0, 2.0], 600)
    rows["y"] = rng.poisson(np.exp(rows.o))
    table = sw.groups(rows, value="y", by="unit", adjust="~ offset(o)", family="poisson").table()
    np.testing.assert_allclose(table.y_adjusted, table.y)


def test_studies_that_nearly_all_have_one_effect_equal_metafor():
    rng, study = np.random.default_rng(1), np.maximum(np.arange(100), 3)
    truth, se = rng.normal(0, 0.3, 100)[study] + rng.normal(0, 0.3, 100), rng.uniform(0.2, 0.5, 100)
    data = pd.DataFrame({"school": study, "y": rng.normal(truth, se), "se": se})
    fit = sw.means(data, estimate="y", se="se", **TOWARD, method="reml")
    assert fit.variances.tolist() == pytest.approx([0, 0.1468], abs=1e-4)


def test_one_all_but_exact_estimate_is_fitted():
    def variances(se):
        data = trials().assign(se=lambda table: [se, *table.se[1:]])
        return sw.means(
            data, estimate="y", se="se", covariates="~ (1|study)", method="reml"
        ).variances

    np.testing.assert_allclose(variances(1e-12), variances(1e-3), rtol=1e-3)


def test_precise_units_in_schools_that_do_not_differ():
    y = np.random.default_rng(4).normal(size=(20, 5))
    y = (y - y.mean(axis=1, keepdims=True)).ravel()
    data, given = pd.DataFrame({"school": SCHOOL, "y": y}), {"estimate": "y", "se": "se", **TOWARD}
    fit = sw.means(data.assign(se=1e-4), **given, method="reml")
    assert fit.variances.tolist() == pytest.approx([y.var(ddof=1), 0], rel=1e-4)
    with pytest.warns(ShrinkwiseWarning, match="did not converge"):
        sw.means(data.assign(se=1e-8), **given, method="reml")


def test_the_units_under_another_name_are_not_taken_out():
    rows = pupils().assign(name=lambda table: "Dr " + table.teacher)
    with pytest.raises(ShrinkwiseError, match="'name' has one level for each unit"):
        sw.groups(rows, value="score", by="teacher", adjust="~ (1|name)")


@pytest.mark.parametrize("written", [lambda dates: dates, lambda dates: dates.astype(str)])
def test_dates_adjust_as_their_days_do(written, tmp_path):
    rows = pupils().assign(day=np.arange(700))
    rows["seen"] = written(pd.Timestamp("2020-01-01") + pd.to_timedelta(rows.day, "D"))
    fit, other = (
        sw.groups(rows, value="score", by="teacher", adjust=f"~ s({name})")
        for name in ("seen", "day")
    )
    np.testing.assert_allclose(fit.estimate, other.estimate)
    fit.save(tmp_path / "model.json")
    np.testing.assert_allclose(
        sw.load(tmp_path / "model.json").predict(rows).estimate, fit.estimate
    )
