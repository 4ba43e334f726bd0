"""Penalised splines: the curve, its band and the test of nonlinearity."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw
from shrinkwise.regression.inference.curves import nonlinearity


def test_each_spline_gets_its_own_smoothness(rng):
    a, b = rng.uniform(size=(2, 1000))
    y = np.sin(12 * a) + b + rng.normal(0, 0.3, 1000)
    found = sw.regress("y ~ s(a) + s(b)", {"y": y, "a": a, "b": b}).curves()
    wiggly, straight = found["s(a)"], found["s(b)"]
    assert wiggly.edf > 10 > 3 > straight.edf
    assert wiggly.p_value < 1e-4
    truth = np.sin(12 * wiggly.table.x) - np.sin(12 * a).mean()
    assert np.std(wiggly.table.estimate - truth) < 0.06


def test_bands_cover_the_curve(rng):
    covered = []
    for _ in range(40):
        x = rng.uniform(size=200)
        fit = sw.regress("y ~ s(x)", {"x": x, "y": np.sin(6 * x) + rng.normal(0, 0.5, 200)})
        table = fit.curves()["s(x)"].table
        covered.append(
            (np.sin(6 * table.x) - np.sin(6 * x).mean()).between(table.lower, table.upper)
        )
    assert 0.92 < np.mean(covered) < 0.995


@pytest.mark.parametrize(("test", "spread"), [("F", 0), ("robust", 1.5)])
def test_nonlinearity_test_holds_its_level(rng, monkeypatch, test, spread):
    monkeypatch.setattr(nonlinearity, "_BATCHES", 1)
    p_values = []
    for _ in range(400):
        x, z = rng.normal(size=(2, 150))
        y = x + z + (1 + spread * abs(x)) * rng.normal(size=150)
        fit = sw.regress("y ~ z + s(x)", {"x": x, "y": y, "z": z}, estimator="full", test=test)
        p_values.append(fit.curves(points=2)["s(x)"].p_value)
    assert 0.02 < np.mean(np.array(p_values) < 0.05) < 0.085


def test_the_sub_model_keeps_the_full_models_penalty(data):
    fit = sw.regress("y ~ x1 + x2 + x5 + x7 + x8 + s(t)", data, sub="~ x1 + x2")
    working, whole = fit._fitted.working, fit._fitted.whole
    gram = working.gram + np.diag(whole.penalties)

    def error(size):
        return gram[-1, -1] - gram[-1, :size] @ np.linalg.solve(gram[:size, :size], gram[:size, -1])

    edf = np.trace(np.linalg.solve(gram[:-1, :-1], working.gram[:-1, :-1]))
    full, sub = error(working.size), error(working.size - 3)
    assert fit.statistic == pytest.approx((sub - full) / (full / (len(data) - edf)))


def test_a_very_skewed_column_still_smooths(rng):
    x = rng.lognormal(0, 2.5, 2000)
    fit = sw.regress("y ~ s(x)", {"x": x, "y": np.log1p(x) + rng.normal(0, 0.1, 2000)})
    assert np.std(fit.fitted - np.log1p(x)) < 0.04


def test_a_noiseless_line_is_reproduced():
    x = np.linspace(0, 1, 50)
    fit = sw.regress("y ~ s(x)", {"x": x, "y": 3 - 2 * x})
    assert_allclose(fit.fitted, 3 - 2 * x, atol=1e-10)
    assert fit.curves()["s(x)"].edf == pytest.approx(1)
