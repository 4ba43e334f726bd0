"""Awkward inputs: what goes wrong in tools of this kind."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import shrinkwise as sw
from benchmarks.scenarios import DEPENDENT_ERRORS
from shrinkwise.estimates.fitting.methods import METHODS
from tests.estimates import dense

EIGHT = {"estimate": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]}
NAMES = {"estimate": "y", "se": "se", "id": "school"}


@pytest.fixture
def schools(rng):
    se = rng.uniform(0.5, 1.5, 40)
    names = [f"S{number}" for number in range(40)]
    return pd.DataFrame({"school": names, "y": rng.normal(0, np.hypot(1, se)), "se": se})


def changed(frame, row, **cells):
    frame = frame.astype({name: object for name, cell in cells.items() if isinstance(cell, str)})
    frame.loc[row, list(cells)] = list(cells.values())
    return frame


def notes(fit):
    return " ".join(fit.summary().notes)


def test_errors_and_variances_cannot_be_confused(schools):
    with pytest.raises(TypeError):
        sw.means(schools, "y", "se")
    assert "variances 'se'" in sw.means(schools, estimate="y", var="se").summary().facts["Input"]


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        ({"y": np.nan}, "missing estimate"),
        ({"se": np.nan}, "missing standard error"),
        ({"se": np.inf}, "missing standard error"),
        ({"y": np.nan, "se": 0}, "missing estimate"),
    ],
)
def test_a_row_without_data_is_left_out_and_predicted(schools, cells, status):
    fit, rest = (
        sw.means(each, **NAMES) for each in (changed(schools, 3, **cells), schools.drop(3))
    )
    assert_allclose(np.delete(fit.estimate, 3), rest.estimate, atol=1e-7)
    assert fit.estimate[3] == pytest.approx(rest.target[0])
    assert fit.sd[3] > rest.sd.max()
    assert fit.table().status[3].startswith(status)
    assert "39 units used; 1 left out" in fit.summary().facts["Rows"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"se": 0}, r"'se' has a standard error of 0 at school 'S3' \(0.0\). Zero often stands"),
        ({"se": -1}, r"'se' has a negative standard error at school 'S3' \(-1.0\)"),
        ({"y": np.inf}, r"'y' has an infinite.* at school 'S3' \(inf\)"),
        ({"y": "n/a"}, r"'y' has text among its numbers at school 'S3' \('n/a'\)"),
        ({"school": "S4"}, r"duplicate values of 'school' at rows 3 \('S4'\), 4"),
    ],
)
def test_bad_cells_are_named(schools, cells, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.means(changed(schools, 3, **cells), **NAMES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimate": "Y"}, "Did you mean 'y'"),
        ({"var": "se"}, "exactly one"),
        ({"method": "rem"}, "Did you mean 'reml'"),
        ({"level": 95}, "between 0 and 1"),
        ({"interval": "robust"}, "needs a linear method"),
        ({"corr": 0.5}, "only one"),
        ({"toward": 0, "covariates": "~ se"}, "leave toward="),
        ({"toward": [1, 2]}, "finite number"),
        ({"method": "npmle", "toward": 0}, "no centre"),
        ({"loss": -1}, "positive"),
        ({"method": "james-stein", "follow": "se"}, "cannot honour"),
        ({"follow": np.linspace(-1, 9, 40)}, "negative"),
        ({"estimate": ["y", "se"], "se": ["se", "se"]}, "corr= is needed"),
        ({"se": [1, 2]}, r"shape \(2,\)"),
        ({"covariates": "~ school"}, "like an id"),
    ],
)
def test_options_that_cannot_be_honoured_are_errors(schools, options, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.means(schools, **NAMES | options)


def test_too_many_outcomes_are_refused():
    with pytest.raises(sw.ShrinkwiseError, match="limit is 1 to 64"):
        sw.means(estimate=np.zeros((3, 100_000)), se=1, corr=0)


def test_impossible_correlations_name_the_unit_and_the_pair(schools):
    data = changed(schools.assign(z=1.0, r=0.0), 3, r=1.2)
    with pytest.raises(sw.ShrinkwiseError, match=r"'y' and 'z'.*'r'.*school 'S3' \(1.2\)"):
        sw.means(data, estimate=["y", "z"], se=["se", "se"], corr="r", id="school")
    cov = np.tile(np.eye(3), (40, 1, 1))
    cov[7] = [[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]]
    with pytest.raises(sw.ShrinkwiseError, match=r"semi-definite at row 7: the correlation of"):
        sw.means(estimate=np.zeros((40, 3)), cov=cov)


def test_perfectly_correlated_errors_are_usable(rng):
    truth = rng.normal(size=(80, 2))
    fit = sw.means(estimate=truth + rng.normal(size=(80, 1)), se=1, corr=1)
    assert_allclose(np.diff(fit.estimate), np.diff(truth), atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e8)])
def test_units_and_offsets_change_nothing(schools, method, scale, offset):
    y = schools.y.round(4).to_numpy() ** 3
    plain = sw.means(estimate=y, se=schools.se, method=method)
    moved = sw.means(estimate=y * scale + offset, se=schools.se * scale, method=method)
    for name in ("estimate", "lower", "upper"):
        assert_allclose((getattr(moved, name) - offset) / scale, getattr(plain, name), atol=1e-5)
    assert moved.risk.relative == pytest.approx(plain.risk.relative, abs=1e-5)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from(["auto", "sure", "reml", "moments"]))
def test_row_order_and_each_outcomes_units_change_nothing(seed, method):
    rng = np.random.default_rng(seed)
    _, y, cov = dense.simulate(rng, 60, 2, missing=0.1, spread=0.2)
    order, scale = rng.permutation(60), np.array([1e-6, 1e5])
    fit = sw.means(estimate=y, cov=cov, method=method)
    other = sw.means(
        estimate=y[order] * scale, cov=cov[order] * np.outer(scale, scale), method=method
    )
    assert_allclose(other.estimate / scale, fit.estimate[order], atol=1e-5)
    assert_allclose(other.upper / scale, fit.upper[order], atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"method": "ml"}, {"method": "ml", "interval": "robust"}])
def test_a_prior_variance_of_zero_is_stated_and_intervals_stay_wide(options):
    fit = sw.means(**EIGHT, **options)
    assert "prior variance is 0" in notes(fit)
    assert (fit.upper - fit.lower > 1.5 * np.array(EIGHT["se"])).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("y", [[1.0, 4], [1.0, 4, 2], [1.0, 4, 2, 9], [3.0] * 30])
def test_few_or_equal_units_get_a_sound_answer(method, y):
    if method == "james-stein" and len(y) < 4:
        with pytest.raises(sw.ShrinkwiseError, match="at least 4"):
            sw.means(estimate=y, se=1, method=method)
        return
    fit = sw.means(estimate=y, se=1, method=method)
    assert (np.abs(fit.estimate - np.mean(y)) <= np.ptp(y) + 0.01).all()
    assert ((fit.lower < fit.estimate) & (fit.estimate < fit.upper) & (fit.sd > 0.1)).all()
    assert method in fit.summary()
    assert "raw" in fit.compare().index


def test_more_covariates_than_the_units_support(schools):
    with pytest.raises(sw.ShrinkwiseError, match=r"at least 4 are needed.*fewer covariates"):
        sw.means(schools[:3], **NAMES, covariates="~ se + log(se) + exp(se)")


def test_one_unit_needs_a_fixed_centre():
    with pytest.raises(sw.ShrinkwiseError, match=r"at least 2.*toward="):
        sw.means(estimate=[3.0], se=1)
    assert sw.means(estimate=[3.0], se=1, toward=0, method="ml").estimate == pytest.approx(8 / 3)


@pytest.mark.parametrize("n", [8, 50, 2_000])
@pytest.mark.parametrize(("far", "se"), [(6, 0.3), (1e4, 0.1)])
def test_one_precise_unit_far_from_the_rest_stays(rng, n, far, se):
    y, errors = np.append(rng.normal(size=n), far), np.append(np.ones(n), se)
    fit = sw.means(estimate=y, se=errors)
    assert abs(fit.estimate[-1] - far) < se
    assert n < 50 or fit.estimate[:-1].std() < 0.4
    assert abs(sw.means(estimate=y[:-1], se=1).predict(estimate=[far], se=se).estimate - far) < se


def test_precision_that_predicts_the_truth_is_noticed_and_followed(rng):
    size = rng.integers(3, 200, 400)
    truth = 0.4 * np.log(size) + rng.normal(0, 0.1, 400)
    given = {"estimate": rng.normal(truth, 2 / np.sqrt(size)), "se": 2 / np.sqrt(size)}
    plain, following = sw.means(**given), sw.means(**given, follow=size)
    assert "follow=" in notes(plain)
    assert np.mean((following.estimate - truth) ** 2) < np.mean((plain.estimate - truth) ** 2) / 3


@pytest.mark.parametrize("name", DEPENDENT_ERRORS)
def test_an_error_computed_from_the_estimate_does_not_mislead_the_default(rng, name):
    losses = dict.fromkeys(["auto", "reml"], 0)
    for truth, y, var in (DEPENDENT_ERRORS[name](rng, 300) for _ in range(15)):
        for method in losses:
            losses[method] += np.mean(
                (sw.means(estimate=y, var=var, method=method).estimate - truth) ** 2
            )
    assert losses["auto"] < 1.1 * losses["reml"]


def test_errors_that_are_too_large_are_not_sold_as_a_gain(rng):
    summary = sw.means(estimate=rng.normal(0, 0.5, 300), se=1).summary()
    assert "stated errors are wrong" in summary.finding
    assert "Risk" not in summary.facts


def test_only_significant_results_are_noticed(rng):
    y = rng.normal(0, 1.5, 400)
    assert "fit.predict" in notes(sw.means(estimate=y[np.abs(y) > 1.96], se=1))
    assert "significant" not in notes(sw.means(estimate=y, se=1))
    assert "significant" not in notes(sw.means(estimate=y + 30, se=1))


def test_each_row_shows_its_target_and_how_far_it_moved(schools):
    fit = sw.means(schools, **NAMES, method="reml")
    table = fit.table()
    pd.testing.assert_frame_equal(table[schools.columns], schools)
    assert_allclose(table.y_target, fit.prior.coef[0])
    assert_allclose(table.y + table.y_moved, table.y_shrunk)


def test_a_totals_row_is_refused(schools):
    with pytest.raises(sw.ShrinkwiseError, match="totals row"):
        sw.means(changed(schools, 39, school="Total"), **NAMES)
    with pytest.raises(sw.ShrinkwiseError, match="totals row"):
        sw.rates(successes=[3, 5, 2, 7, 17], trials=[20, 30, 25, 40, 115])


def test_the_papers_conditions_are_reported(rng):
    y = rng.normal(0, 3, (30, 2))
    assert "optimal, hold" in notes(sw.means(estimate=y, se=np.tile([1, 2], (30, 1)), corr=0.4))
    assert "30 correlation(s)" in notes(sw.means(estimate=y, se=np.tile([1, 2], (30, 1)), corr=0.6))
    assert "both signs" in notes(sw.means(estimate=y, se=1, corr=np.linspace(-0.2, 0.2, 30)))


def test_every_form_of_input_gives_the_same_fit(schools):
    z = stats.norm.ppf(0.95)
    data = schools.assign(
        v=schools.se**2, lo=schools.y - z * schools.se, hi=schools.y + z * schools.se
    )
    expected = sw.means(data, **NAMES).upper
    for fit in [
        sw.means(pl.from_pandas(data), estimate="y", var="v", id="school"),
        sw.means(pa.Table.from_pandas(data), estimate="y", ci=("lo", "hi"), ci_level=0.9),
        sw.means(data.to_dict("list"), estimate="y", se=data.se),
        sw.means(estimate=list(data.y), ci=(data.lo, data.hi), ci_level=0.9, id=list(data.school)),
    ]:
        assert_allclose(fit.upper, expected, atol=1e-7)
        assert len(fit.table()) == 40


def test_limits_of_a_ratio_are_refused(schools):
    ratios = np.exp(pd.DataFrame({"y": schools.y, "lo": schools.y - 1, "hi": schools.y + 1}))
    with pytest.raises(sw.ShrinkwiseError, match="take logs"):
        sw.means(ratios, estimate="y", ci=("lo", "hi"))


def test_a_long_table_gives_the_wide_fit_in_its_own_row_order(rng):
    y, se = rng.normal(0, 2, (30, 3)), rng.uniform(0.5, 1, (30, 3))
    y[4, 1] = np.nan
    long = pd.DataFrame(
        {"test": np.arange(90) // 3, "metric": [1, 2, 10] * 30, "y": y.ravel(), "se": se.ravel()}
    )
    long = long.dropna().sample(frac=1, random_state=0)
    fit = sw.means(long, estimate="y", se="se", id="test", outcome="metric", corr=0.2)
    assert_allclose(
        fit.estimate, sw.means(estimate=y, se=se, corr=0.2).estimate.ravel()[long.index], atol=1e-7
    )
    with pytest.raises(sw.ShrinkwiseError, match="duplicate values of 'test', 'metric'"):
        sw.means(
            pd.concat([long, long[:1]]), estimate="y", se="se", id="test", outcome="metric", corr=0
        )


def test_collinear_covariates_are_named_and_missing_ones_refused(schools):
    data = schools.assign(a=np.arange(40.0), b=np.arange(40.0) * 2, c=1)
    fit = sw.means(data, **NAMES, covariates="~ a + b + c")
    assert "collinear: 'b', 'c'" in notes(fit)
    assert_allclose(fit.estimate, sw.means(data, **NAMES, covariates="~ a").estimate, atol=1e-7)
    with pytest.raises(sw.ShrinkwiseError, match="'a' has no value at school 'S3'"):
        sw.means(changed(data, 3, a=np.nan), **NAMES, covariates="~ a")
    fit = sw.means(changed(data, 3, a=np.nan, y=np.nan), **NAMES, covariates="~ a")
    assert "at the average" in fit.table().status[3]


def test_a_level_with_one_unit_breaks_no_fold(schools):
    fit = sw.means(schools.assign(g=["rare"] + ["a", "b", "c"] * 13), **NAMES, covariates="~ g")
    assert schools.y.mean() < fit.estimate[0] < schools.y[0]
    assert np.isfinite(fit.risk.shrunk)


def test_a_result_does_not_change_when_the_input_is_edited(schools):
    y, frame, mapping = (
        schools.y.to_numpy().copy(),
        schools.copy(),
        {"y": schools.y.to_numpy().copy()},
    )
    fits = [
        sw.means(estimate=y, se=1),
        sw.means(frame, estimate="y", se=1),
        sw.means(mapping, estimate="y", se=1),
    ]
    y[:] = mapping["y"][:] = frame.loc[:, "y"] = 0
    for fit, name in zip(fits, ["estimate", "y", "y"], strict=True):
        assert_array_equal(fit.table()[name], schools.y)
        assert_array_equal(fit.upper, sw.means(estimate=schools.y, se=1).upper)
        with pytest.raises(ValueError, match="read-only"):
            fit.estimate[0] = 1


def test_a_users_column_keeps_its_name(schools):
    table = sw.means(schools.assign(status="open"), **NAMES).table()
    assert (table.status == "open").all()
    assert (table.status_ == "ok").all()


def test_one_absurd_outlier_costs_the_rest_no_digits(schools):
    fit = sw.means(estimate=np.append(schools.y, 1e15), se=1, method="scale-mixture")
    assert_array_equal(fit.by_unit.raw[:40, 0], schools.y)


def test_a_vague_gain_is_given_as_a_range():
    summary = sw.means(**EIGHT).summary()
    assert "somewhere from" in summary.finding
    assert summary.facts["Risk"].startswith("at most")


def test_a_long_table_may_leave_the_covariates_off_an_empty_row(rng):
    long = pd.DataFrame({"id": np.arange(40) // 2, "m": ["a", "b"] * 20, "y": rng.normal(0, 2, 40)})
    long["x"], options = long.id % 7.0, {"id": "id", "outcome": "m", "corr": 0, "covariates": "~ x"}
    fits = [
        sw.means(changed(long, 4, y=np.nan, **cells), estimate="y", se=1, **options)
        for cells in ({}, {"x": np.nan})
    ]
    assert_array_equal(fits[0].estimate, fits[1].estimate)
