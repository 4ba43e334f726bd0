"""The ways in which a yes/no or count response is given, rightly and wrongly."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw


def full(formula, data, **options):
    return sw.regress(formula, data, estimator="full", **options)


@pytest.mark.parametrize(
    ("other", "event"),
    [(False, True), ("no", "Yes"), ("alive", "Dead"), (1, 2), (-1.5, 0.25), ("0", "1")],
)
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, lambda f: dd.from_pandas(f, 2)])
def test_any_two_values_are_a_yes_or_no(data, other, event, library):
    frame = data[["x1"]].assign(y=np.where(data.died, event, other))
    fit = full("y ~ x1", library(frame))
    assert fit.family == "binomial"
    assert fit.event == ("1" if event is True else str(event))
    assert_allclose(fit.coef, full("died ~ x1", data).coef)


def test_a_categorical_gives_the_order_but_a_yes_is_always_the_event(data):
    for levels, event in [(["well", "ill"], "ill"), (["yes", "no"], "yes")]:
        labels = pd.Categorical.from_codes(data.died, levels)
        assert full("y ~ x1", data.assign(y=labels)).event == event


def test_what_stays_least_squares(data):
    assert full("claims ~ x1", data).family == "gaussian"
    assert full("log(died + 1) ~ x1", data).family == "gaussian"
    late = pd.concat([data] * 5, ignore_index=True)
    late.loc[1_100, "died"] = 2
    assert full("died ~ x1", late).family == "gaussian"
    fit = full("died ~ x1", data, family="gaussian")
    assert_allclose(fit.coef, np.polyfit(data.x1, data.died, 1)[::-1])
    with pytest.raises(sw.ShrinkwiseError, match="by least squares"):
        fit.ratios()


def test_rows_that_say_nothing_are_left_out_and_counted(data):
    holed = data.assign(died=np.where(data.died, "y", "n"), size=np.log(data.years))
    holed.loc[0, ["died", "cured", "claims", "size"]] = np.nan
    holed.loc[1, ["n", "cured", "years", "claims"]] = 0
    holed.loc[1, ["died", "size"]] = np.nan
    for formula, options in [
        ("died ~ x1", {}),
        ("cured ~ x1", {"trials": "n"}),
        ("claims ~ x1", {"exposure": "years"}),
        ("w ~ x1 + offset(size)", {"family": "poisson"}),
    ]:
        fit = full(formula, holed, **options)
        assert fit.rows_left_out == 2
        assert np.isnan(fit.fitted[:2]).all()
        expected = full(formula, holed[2:], **options)
        assert_allclose(fit.table(), expected.table())


def test_a_dot_does_not_stand_for_trials_or_exposure(data):
    frame = data.assign(failed=data.n - data.cured)
    assert list(full("cbind(cured, failed) ~ .", frame[["cured", "failed", "x1"]]).coef.index) == [
        "Intercept",
        "x1",
    ]
    assert full("claims ~ .", data[["claims", "years", "x1"]], exposure="years").model.columns == [
        "x1",
        "years",
    ]


def test_the_exposure_of_new_rows(data):
    named = full("claims ~ x1", data, exposure="years")
    rates = named.predict(data[["x1"]], exposure=1)
    assert_allclose(named.predict(data), rates * data.years)
    assert_allclose(named.predict(data, exposure="n"), rates * data.n)
    assert_allclose(np.exp(named.predict(data[["x1"]], scale="link")), rates)
    assert (named.predict(data.assign(years=0), interval=True) == 0).all(axis=None)
    from_array = full("claims ~ x1", data, exposure=data.years.to_numpy())
    assert_allclose(from_array.predict(data, exposure=data.n.to_numpy()), rates * data.n)
    with pytest.raises(sw.ShrinkwiseError, match="Pass exposure= to predict"):
        from_array.predict(data)
    with pytest.raises(sw.ShrinkwiseError, match="without exposure="):
        full("died ~ x1", data).predict(data, exposure=1)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("died ~ x1", {"family": "logit"}, "binomial"),
        ("g ~ x1", {}, "not the two labels of a yes or no: 'a', 'b', 'c'"),
        ("claims ~ x1", {"family": "binomial"}, "'claims' has a value that is no probability at"),
        ("x2 ~ x1", {"family": "poisson"}, "'x2' has a negative count at rows"),
        ("n ~ x1", {"trials": "cured"}, "'n' has more successes than trials at rows"),
        ("I(cured / n) ~ x1", {"trials": "n"}, "shares rather than successes"),
        ("claims ~ x1", {"exposure": "x2"}, "'x2' has a negative or infinite exposure"),
        ("claims ~ x1", {"exposure": "died"}, "events but an exposure of 0"),
        ("claims ~ x1", {"exposure": "years", "family": "gaussian"}, "exposure= is for counts"),
        ("cured ~ x1", {"trials": "n", "family": "poisson"}, "rules out family='poisson'"),
        ("cbind(cured) ~ x1", {}, "cbind.successes, failures."),
        ("I(0 * died) ~ x1", {"family": "binomial"}, "is 0 in all 240 rows"),
        ("died ~ x1", {"weights": "died"}, "is '1' in all"),
    ],
)
def test_refusals(data, formula, options, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        full(formula, data, **options)


def test_arrays_that_are_edited_later_change_nothing(rng):
    arrays = {f"x{at}": rng.normal(size=30_000) for at in range(17)}
    arrays["y"] = rng.integers(2, size=30_000)
    fit, expected = full("y ~ x1", arrays), full("y ~ x1", pd.DataFrame(arrays)).table()
    arrays["x1"][:] = 0
    assert_allclose(fit.table(), expected)
