"""A few gross outliers change nothing for the other units, and stay where they are."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw


def table(rng, units):
    data = pd.DataFrame({"x": rng.normal(size=units), "g": rng.choice(list("abcd"), units)})
    return data.assign(y=rng.normal(0, 1.09**0.5, units), z=rng.normal(data.x, 1.2))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "npmle"},
        {"df": 5},
        {"estimate": "z", "covariates": "~ x + g"},
        {"estimate": ["y", "z"], "corr": 0.2},
    ],
    ids=str,
)
@pytest.mark.parametrize(("units", "far"), [(12, [1e4]), (150, [60, -1e3, 1e9])])
def test_the_rest_are_fitted_as_without_them(rng, units, far, options):
    data, options = table(rng, units), {"estimate": "y", "se": 1} | options
    extra = data[: len(far)].assign(y=far, z=far)
    fit, clean = sw.means(pd.concat([data, extra]), **options), sw.means(data, **options)
    assert_allclose(fit.estimate[:units], clean.estimate, atol=0.1)
    assert_allclose(fit.upper[:units], clean.upper, atol=0.3)
    assert_allclose(fit.estimate.reshape(len(fit.estimate), -1)[units:, 0], far, atol=0.5)
    assert fit.summary().values["used"] == units + len(far)
    assert "far beyond" in " ".join(fit.summary().notes)


@pytest.mark.parametrize("on_dask", [False, True])
def test_one_that_no_sample_holds_does_not_stop_shrinking(rng, on_dask):
    truth = np.r_[rng.normal(0, 0.3, 300_000), 1e4]
    data = pd.DataFrame({"y": rng.normal(truth)})
    fit = sw.means(dd.from_pandas(data, npartitions=3) if on_dask else data, estimate="y", se=1)
    last = fit.predict(data[-2_000:])
    assert np.mean((last.estimate - truth[-2_000:]) ** 2) < 0.09
    # The Bayes rule keeps 0.09 / 1.09 of each value, which is also its posterior variance.
    assert_allclose(last.sd[:-1].mean(), (0.09 / 1.09) ** 0.5, rtol=0.05)
    assert last.lower[-1] < data.y.iloc[-1] < last.upper[-1]


def test_a_long_tail_is_not_set_aside(rng):
    truth = np.where(np.arange(300) < 30, rng.normal(0, 100, 300), 0)
    assert "far beyond" not in " ".join(sw.means(estimate=rng.normal(truth), se=1).summary().notes)


@pytest.mark.parametrize("seed", range(3))
def test_huge_effects_are_not_taken_for_heavy_tailed_noise(seed):
    rng = np.random.default_rng(seed)
    truth = np.concatenate([[14, -18, 22, 27], np.zeros(196)])
    rows = rng.normal(truth, rng.lognormal(0, 0.7, 200), (3, 200))
    fit = sw.means(estimate=rows.mean(axis=0), se=rows.std(axis=0, ddof=1) / np.sqrt(3), df=2)
    assert_allclose(fit.estimate[:4], truth[:4], rtol=0.25)
    assert np.flatnonzero(fit.select(fdr=0.1))[:3].tolist() == [0, 2, 3]
