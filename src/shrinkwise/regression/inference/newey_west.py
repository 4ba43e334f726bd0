"""Newey and West's covariance of a sum of scores that are in order of time."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats

_ANDREWS_CONSTANT = 1.1447  # for Bartlett's weights (Andrews 1991)
_MOST_CORRELATION = 0.97  # the rule diverges at 1; Andrews and Monahan (1992) stop here
_MOST_LAG_SHARE = 0.25  # of the times: more would leave under six degrees of freedom
_BARTLETT_SQUARED = 2 / 3  # the integral of the squared weights


def choose_lags(residuals: Floats) -> int:
    """Andrews's rule for AR(1) residuals, but no fewer than Newey and West's rule of thumb."""
    times, total = len(residuals), float(residuals @ residuals)
    correlation = residuals[1:] @ residuals[:-1] / total if total else 0.0
    correlation = np.clip(correlation, -_MOST_CORRELATION, _MOST_CORRELATION)
    persistence = (2 * correlation / (1 - correlation**2)) ** 2
    andrews = _ANDREWS_CONSTANT * (persistence * times) ** (1 / 3)
    rule_of_thumb = 4 * (times / 100) ** (2 / 9)
    return int(min(max(andrews, rule_of_thumb), _MOST_LAG_SHARE * times))


def long_run_products(scores: Floats, lags: int) -> Floats:
    """Σ (1 − |s − t| / (lags + 1))₊ score_s score_t', from the sums in a moving window."""
    totals = np.cumsum(np.pad(scores, [(lags + 1, lags), (0, 0)]), axis=0)
    windows = totals[lags + 1 :] - totals[: -lags - 1]
    return windows.T @ windows / (lags + 1)


def equivalent_df(times: int, lags: int) -> float:
    """Those of the χ² law that has the estimate's mean and variance."""
    return min(times / (_BARTLETT_SQUARED * (lags + 1)), times - 1)
