"""A unit whose centre is uncertain has that much more prior variance."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.units import Units


@pytest.mark.parametrize("d", [1, 3])
def test_it_equals_a_prior_widened_for_that_unit_alone(rng, d):
    y = np.where(rng.random((70, d)) < 0.2, np.nan, rng.normal(0, 2, (70, d)))
    units = Units.of(y, np.ones((70, d)), corr=np.full((1, d * (d - 1) // 2), 0.3))
    roots, loss = rng.normal(size=(2, d, d)), np.eye(d) + 0.2
    prior = GaussianMixture(
        np.ones((1, d)), 0.0, np.array([0.7, 0.3]), rng.normal(size=(2, d)), roots @ roots.mT
    )
    added = rng.exponential(size=(70, d))
    got = prior.posterior(replace(units, centre_variance=added), loss)
    for at in range(70):
        expected = prior.widened(added[at]).posterior(units.rows(at, at + 1), loss)
        assert_allclose(got.expectation[:, [at]], expected.expectation, atol=1e-10)
        assert_allclose(got.variance[:, [at]], expected.variance, atol=1e-10)
        assert_allclose(got.loglik[at], expected.loglik[0], atol=1e-10)
