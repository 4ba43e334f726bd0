"""With few units the prior's parameters are integrated over, and the seed does not matter."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shrinkwise as sw


@pytest.mark.parametrize("units", [5, 16, 60])
@pytest.mark.parametrize(
    "options",
    [{"covariates": "~ x"}, {"follow": "n"}, {"estimate": ["y", "x"], "corr": 0.2}],
    ids=str,
)
def test_seeds_agree(rng, units, options):
    data = pd.DataFrame({"x": rng.normal(size=units), "n": rng.integers(9, 99, units)})
    data["y"] = rng.standard_t(4, units)
    fits = [sw.means(data, **{"estimate": "y", "se": 0.7} | options, seed=seed) for seed in (1, 2)]
    assert_allclose(*([fit.estimate, fit.upper, fit.prob_above(0)] for fit in fits), atol=0.01)
    assert_allclose(*(fit.risk.relative for fit in fits), atol=0.01)


@pytest.mark.parametrize("units", [5, 8, 25])
def test_the_limit_for_a_new_unit_matches_quadrature(rng, units):
    """With equal errors and a prior flat in the marginal sd, which is at least the error."""
    y = rng.normal(0, 1.5, units)
    upper = sw.means(estimate=y, se=1, method="reml").predict(estimate=[np.nan], se=1).upper[0]
    sd = np.geomspace(1, 300, 4_000)
    density = sd ** (1.0 - units) * np.exp(-units * y.var() / sd**2 / 2)
    beyond = stats.norm.sf(upper, y.mean(), np.sqrt(sd**2 - 1 + sd**2 / units))
    tail = np.trapezoid(density * beyond, sd) / np.trapezoid(density, sd)
    assert tail == pytest.approx(0.025, abs=0.002)
