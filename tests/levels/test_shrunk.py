"""(1|g) terms: generalised least squares under every estimator, and honest intervals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shrinkwise as sw


def whitened(panel, fit, columns):
    """The response, ones and some columns, times the inverse root of the fitted covariance."""
    covariance = np.eye(len(panel))
    for name, variance in fit.variances[:-1].items():
        same = panel[name].to_numpy()[:, None] == panel[name].to_numpy()
        covariance += variance / fit.variances["residual"] * same
    values, vectors = np.linalg.eigh(covariance)
    rows = panel.assign(one=1.0)[["y", "one", *columns]]
    return pd.DataFrame(
        vectors / np.sqrt(values) @ vectors.T @ rows.to_numpy(), columns=rows.columns
    )


def schools(rng, count, size, spread):
    school = np.arange(count * size) % count
    data = pd.DataFrame({"school": school, "x": rng.normal(size=count * size)})
    data["z"], effects = rng.normal(size=count)[school], spread * rng.normal(size=count)
    return data.assign(y=data.x + effects[school] + rng.normal(size=count * size)), effects


@pytest.mark.parametrize(
    "options", [{"sub": "~ one + x1"}, {"restrict": "one = 3, x1 = 1, w = size"}]
)
def test_stein_shrinks_the_generalised_least_squares_fit(panel, options):
    ours = {
        key: text.replace("one + ", "(1|firm) + ").replace("one", "Intercept")
        for key, text in options.items()
    }
    fit = sw.regress("y ~ x1 + x2 + size + w + (1|firm) + (1|year)", panel, **ours)
    plain = sw.regress("y ~ 0 + .", whitened(panel, fit, ["x1", "x2", "size", "w"]), **options)
    assert 0 < fit.weight < 1
    assert fit.statistic == pytest.approx(plain.statistic)
    full, sub = (plain.table()[name] for name in ("full", "sub"))
    assert_allclose(fit.coef, sub + fit.weight * (full - sub), rtol=1e-8)


def test_effects_go_with_the_shrunk_coefficients(panel):
    fit = sw.regress("y ~ x1 + size + (1|firm)", panel, estimator="lasso", penalty=0.3)
    left = panel.y - fit.coef["Intercept"] - panel[["x1", "size"]] @ fit.coef[1:]
    ratio = fit.variances["residual"] / fit.variances["firm"]
    by_firm = left.groupby(panel.firm)
    assert_allclose(fit.effects("firm").estimate, by_firm.sum() / (by_firm.size() + ratio))


def test_clustered_errors_are_the_sandwich_of_the_whitened_rows(panel):
    fit = sw.regress("y ~ x1 + size + (1|firm)", panel, estimator="full", cluster="region")
    rows = whitened(panel, fit, ["x1", "size"])
    plain = sw.regress("y ~ 0 + .", rows, estimator="full", cluster=panel.region, se="cr1")
    assert_allclose(fit.vcov, plain.vcov, rtol=1e-7)


def test_a_balanced_design_has_the_exact_test_of_its_means():
    data, _ = schools(np.random.default_rng(1), 10, 12, 1.0)
    fit = sw.regress("y ~ z + (1|school)", data, estimator="full", sub="~ 1")
    means = data.groupby("school").mean()
    exact = stats.linregress(means.z, means.y)
    assert fit.table().full_se["z"] == pytest.approx(exact.stderr, rel=1e-5)
    assert fit.test("z = 0").df == pytest.approx(8, abs=0.01)
    assert fit.p_value == pytest.approx(exact.pvalue, rel=1e-3)


@pytest.mark.parametrize("spread", [0.2, 1.0])
def test_intervals_cover_with_ten_groups(spread):
    rng, slopes, effects = np.random.default_rng(2), [], []
    for _ in range(60):
        data, truth = schools(rng, 10, 8, spread)
        fit = sw.regress("y ~ x + z + (1|school)", data, estimator="full")
        z, table = fit.table().loc["z"], fit.effects()
        slopes.append(z.full_lower < 0 < z.full_upper)
        effects.append((table.lower < truth) & (truth < table.upper))
    assert np.mean(slopes) >= 0.9
    assert np.mean(effects) > 0.93


def test_variances_beside_absorbed_factors_survive_too_many_levels_to_factorise(monkeypatch):
    rng = np.random.default_rng(5)
    firm, county, year = (rng.integers(0, count, 6_000) for count in (800, 300, 10))
    data = pd.DataFrame({"firm": firm, "county": county, "year": year})
    data["y"] = rng.normal(0, 0.5, 800)[firm] + 0.1 * county + year + rng.normal(size=6_000)
    exact = sw.regress("y ~ (1|firm)", data, absorb=["county", "year"])
    monkeypatch.setattr("shrinkwise.mixed.crossed.MOST_DENSE_LEVELS", 0)
    simulated = sw.regress("y ~ (1|firm)", data, absorb=["county", "year"])
    assert_allclose(simulated.variances, exact.variances, rtol=0.02)
    assert_allclose(simulated.effects("firm").se, exact.effects("firm").se, rtol=0.1)


@pytest.mark.filterwarnings("error")
def test_rounding_does_not_move_a_variance_beside_absorbed_factors():
    rng = np.random.default_rng(5)
    firm, county, year = (rng.integers(0, count, 6_000) for count in (800, 300, 10))
    data = pd.DataFrame({"firm": firm, "county": county, "year": year})
    y = rng.normal(0, 0.5, 800)[firm] + 0.1 * county + year + rng.normal(size=6_000)
    expected = sw.regress("y ~ C(county) + C(year) + (1|firm)", data.assign(y=y), estimator="full")
    for factor in 1 + 1e-13 * np.arange(12):
        fit = sw.regress("y ~ (1|firm)", data.assign(y=y * factor), absorb=["county", "year"])
        assert_allclose(fit.variances, expected.variances, rtol=1e-3)


def test_a_variance_of_zero_is_an_ordinary_result():
    data, _ = schools(np.random.default_rng(0), 12, 10, 0.0)
    data["y"] -= data.groupby("school").y.transform("mean")
    fit = sw.regress("y ~ z + (1|school)", data, estimator="full")
    assert fit.variances["school"] == 0
    assert (fit.effects().estimate == 0).all()
    assert (fit.effects().se > 0.05).all()
    assert "estimated as 0" in str(fit.summary())


def test_a_curve_and_a_variance_are_fitted_together():
    rng = np.random.default_rng(3)
    data, effects = schools(rng, 150, 6, 0.7)
    data["y"] += 2 * np.sin(2 * data.z)
    for formula in ("y ~ x + s(z) + (1|school)", "y ~ s(.) + (1|school)"):
        fit = sw.regress(formula, data)
        assert fit.variances["school"] == pytest.approx(effects.var(), rel=0.25)
        assert fit.variances["residual"] == pytest.approx(1, rel=0.1)


def test_the_blend_drops_useless_terms_that_vary_only_between_levels():
    rng = np.random.default_rng(4)
    data, _ = schools(rng, 60, 20, 1.0)
    useless = [f"u{at}" for at in range(20)]
    data[useless] = rng.normal(size=(60, 20))[data.school]
    table = sw.regress("y ~ . + (1|school)", data).table()
    assert (table.estimate[useless] ** 2).sum() < 0.25 * (table.full[useless] ** 2).sum()
    assert table.estimate["x"] == pytest.approx(1, abs=0.12)
