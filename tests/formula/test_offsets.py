"""offset() in the formulas of both jobs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw


@pytest.fixture
def data(rng):
    x, o, n = rng.normal(size=150), rng.normal(0, 1, 150), rng.integers(20, 90, 150)
    centre = o + 0.4 * x + rng.normal(0, 0.3, 150)
    y, k = centre + rng.normal(0, 0.3, 150), rng.poisson(n * np.exp(centre - 2))
    won = rng.binomial(n, 1 / (1 + np.exp(-centre)))
    columns = {"x": x, "o": o, "n": n, "y": y, "rest": y - o, "k": k, "won": won}
    return pd.DataFrame(columns | {"expected": n * np.exp(o), "g": rng.choice(list("abc"), 150)})


def reloaded(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    return sw.load(tmp_path / "model.json")


@pytest.mark.parametrize("terms", ["1", "x + g"])
@pytest.mark.parametrize("options", [{"method": "reml", "interval": "robust"}, {"df": 6}])
def test_estimates_are_those_of_the_difference_plus_the_offset(data, tmp_path, terms, options):
    fit = sw.means(data, estimate="y", se=0.3, covariates=f"~ {terms} + offset(o)", **options)
    plain = sw.means(data, estimate="rest", se=0.3, covariates=f"~ {terms}", **options)
    for part in ("estimate", "lower", "target"):
        assert_allclose(getattr(fit, part) - data.o, getattr(plain, part), atol=1e-4)
    assert_allclose(fit.coefficients(), plain.coefficients(), atol=1e-4)
    assert_allclose(fit.standardised_residuals(), plain.standardised_residuals(), atol=1e-4)
    assert fit.total().sd == pytest.approx(plain.total().sd, rel=1e-3)
    ranks = fit.ranks()
    assert ranks["rank"].corr(ranks.rank_mean) > 0.99
    assert_allclose(reloaded(fit, tmp_path).predict(data).upper, fit.upper)


@pytest.mark.parametrize("terms", ["1", "x + g"])
def test_an_offset_of_log_rates_multiplies_the_exposure(data, tmp_path, terms):
    options = {"events": "k", "follow": False}
    fit = sw.rates(data, exposure="n", covariates=f"~ {terms} + offset(o)", **options)
    ratios = sw.rates(data, exposure="expected", covariates=f"~ {terms}", **options)
    assert_allclose(fit.estimate, ratios.estimate * np.exp(data.o), rtol=0.03)
    assert_allclose(fit.coefficients().estimate, ratios.coefficients().estimate, atol=0.02)
    assert_allclose(reloaded(fit, tmp_path).predict(data).upper, fit.upper)


def test_an_offset_of_successes_is_on_the_log_odds(data):
    fit = sw.rates(data, successes="won", trials="n", covariates="~ x + offset(o)", follow=False)
    assert_allclose(fit.coefficients().estimate, [0, 0.4], atol=0.1)
    assert fit.prior.cov[0, 0] == pytest.approx(0.09, abs=0.05)


@pytest.mark.parametrize("formula", ["{} ~ x + g{}", "{} ~ s(x){}"])
def test_a_regression_is_that_of_the_difference_plus_the_offset(data, tmp_path, formula):
    data.loc[3, ["o", "rest"]] = np.nan
    fit = sw.regress(
        formula.format("y", " + offset(o / 2) + offset(0.5 * o)"), data, estimator="full"
    )
    plain = sw.regress(formula.format("rest", ""), data, estimator="full")
    assert_allclose(fit.coef, plain.coef, atol=1e-6)
    assert_allclose(fit.fitted, plain.fitted + data.o, atol=1e-6)
    assert_allclose(fit.residuals, plain.residuals, atol=1e-6)
    predicted = reloaded(fit, tmp_path).predict(data, interval=True)
    assert_allclose(predicted, plain.predict(data, interval=True).add(data.o, axis=0), atol=0.05)
    assert "less its offset" in " ".join(str(fit.summary()).split())


def test_the_dot_leaves_out_an_offset_and_logs_are_undone_with_it(data):
    rows = pd.DataFrame({"cost": np.exp(data.rest) * data.n, "n": data.n, "x": data.x})
    fit = sw.regress("log(cost) ~ . + offset(log(n))", rows, missing="impute")
    assert list(fit.coef.index) == ["Intercept", "x"]
    doubled = fit.predict(rows.assign(n=2 * rows.n), scale="original")
    assert_allclose(doubled, 2 * fit.predict(rows, scale="original"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: sw.regress("y ~ x * offset(o)", data), "cannot be in the interaction"),
        (lambda data: sw.regress("y ~ x + offset(o, n)", data), "takes one column"),
        (lambda data: sw.regress("y ~ x + offset(g)", data), "'g'"),
        (lambda data: sw.regress("y ~ x + n", data, sub="~ x + offset(o)"), "formula lacks"),
        (
            lambda data: sw.rates(data, events="k", exposure="n", covariates="~ offset(log(n))"),
            "count it twice",
        ),
        (
            lambda data: sw.means(data, estimate="y", sd=1, n="n", covariates="~ offset(o)"),
            "Subtract it",
        ),
    ],
)
def test_misuse_is_named(data, call, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        call(data)
