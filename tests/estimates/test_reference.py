"""The agreements with mixmeta, sae and ebci that docs/from-r.md states."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw
from benchmarks import published

# ebci::cva(m2, kappa, alpha = 0.05)$cv in ebci 1.0.0.9000, by (m2, kappa).
EBCI_CVA = {
    (0, 3): 1.959964,
    (0.01, np.inf): 1.970362,
    (0.25, 1.5): 2.184520,
    (1, 1): 2.646146,
    (1, 3): 2.811732,
    (1, np.inf): 3.259199,
    (4, 10): 6.366724,
    (25, 2): 10.213505,
    (100, np.inf): 42.220112,
    (1000, 5): 96.060609,
}


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize(("d", "missing"), [(2, 0.0), (2, 0.25), (4, 0.15)])
def test_several_outcomes_follow_mixmetas_model(rng, method, d, missing):
    n = 30
    factors = rng.normal(0, 0.3, (n, d, d + 2))
    truth = 1 + rng.normal(size=(n, 1)) + rng.normal(size=(n, d))
    y = truth + (factors @ rng.normal(size=(n, d + 2, 1)))[:, :, 0]
    y[rng.random((n, d)) < missing] = np.nan
    cov = factors @ factors.mT
    outcomes = {f"y{a}": y[:, a] for a in range(d)}
    entries = {f"v{a}{b}": cov[:, a, b] for a, b in zip(*np.triu_indices(d), strict=True)}
    data = pd.DataFrame(outcomes | entries)

    fit = sw.means(data, estimate=list(outcomes), cov=list(entries), method=method)
    centre, prior, blup = published.multivariate_meta_analysis(y, cov, method)
    assert_allclose(fit.prior.coef[0], centre, atol=1e-5)
    assert_allclose(fit.prior.cov, prior, atol=1e-5)
    assert_allclose(fit.estimate, blup, atol=1e-5)


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_mse_follows_saes_formula(rng, method):
    x, region, variance = rng.normal(size=40), np.arange(40) % 3, rng.uniform(0.1, 1.5, 40)
    y = rng.normal(0.5 * x + region, np.sqrt(1 + variance))
    data = pd.DataFrame({"y": y, "v": variance, "x": x, "region": region})
    fit = sw.means(data, estimate="y", var="v", covariates="~ x + C(region)", method=method)
    design = np.column_stack([x, np.eye(3)[region]])
    expected = published.fay_herriot_mse(y, variance, design, method)
    assert_allclose(fit.mse, expected, rtol=0, atol=1e-8)


def test_cva_gives_ebcis_values():
    m2, kappa = np.transpose(list(EBCI_CVA))
    assert_allclose(sw.cva(m2, kappa), list(EBCI_CVA.values()), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("m2", "kappa", "alpha"), [(0.3, 40, 0.1), (2, 1.2, 0.01), (7, 4, 0.2), (50, np.inf, 0.1)]
)
def test_cva_agrees_with_a_linear_program_at_other_levels(m2, kappa, alpha):
    expected = published.critical_value(m2, kappa, alpha)
    assert sw.cva(m2, kappa, alpha) == pytest.approx(expected, abs=1e-5)


def typical_variance(y, se, design):
    """What our weights add to se²: the harmonic mean of se², plus a rough residual variance."""
    noise = 1 / np.mean(se**-2.0)
    weight = 1 / (noise + se**2)
    coef = np.linalg.solve(design.T * weight @ design, design.T * weight @ y)
    return noise + np.average((y - design @ coef) ** 2, weights=weight)


@pytest.mark.parametrize(
    ("n", "spread", "level"),
    [(400, 1.0, 0.95), (400, 0.4, 0.9), (25, 0.4, 0.95)],
    ids=["strong signal", "weak signal", "few units"],
)
def test_robust_intervals_follow_ebcis_formulas(rng, n, spread, level):
    x, se = rng.normal(size=n), np.linspace(0.3, 2, n)
    y = rng.normal(1 + x + spread * rng.standard_t(5, n), se)
    data = pd.DataFrame({"y": y, "se": se, "x": x})
    fit = sw.means(
        data, estimate="y", se="se", covariates="~ x", method="reml", interval="robust", level=level
    )

    design, tau2 = np.column_stack([np.ones(n), x]), fit.prior.cov[0, 0]
    weight = 1 / (se**2 + typical_variance(y, se, design))
    mu2, kappa = published.robust_moments(y - design @ fit.prior.coef.ravel(), se, weight)
    mu2 += design.shape[1] / weight.sum()  # the centre's own error
    assert tau2 > 0
    for unit in (0, n // 2, n - 1):
        own_weight = tau2 / (tau2 + se[unit] ** 2)
        half = published.robust_half_length(own_weight, se[unit], mu2, kappa, 1 - level)
        assert fit.upper[unit] - fit.estimate[unit] == pytest.approx(half, rel=1e-4)
        assert fit.estimate[unit] - fit.lower[unit] == pytest.approx(half, rel=1e-4)
