"""Intervals for a new count whose mean is hardly known."""

import numpy as np

from shrinkwise.regression.inference.counts import CountLaw


def test_the_interval_never_narrows_as_the_mean_grows_vaguer():
    log_variances = np.geomspace(1e-4, 100, 60)
    for mean in (0.5, 20.0, 9_000.0):
        low, high = CountLaw(1.0).ends(np.full(60, mean), log_variances, 0.95)
        assert (np.diff(high) >= 0).all() and (np.diff(low) <= 0).all()
        assert high[-1] > 100 * mean
