"""A covariance of the full model's coefficients, and the intervals and tests that it gives."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.threads import product
from shrinkwise.core.triangles import factorise, solve_upper
from shrinkwise.regression.inference.cluster_leverage import ClusterLeverage
from shrinkwise.theory.stein import F_TEST, WeightRule

# Shares of a contrast's variance that are no more than rounding error.
_BLIND_SHARE, _VANISHING_SHARE = 1e-6, 1e-12


@dataclass(frozen=True)
class ErrorKind:
    """A kind of standard error."""

    label: str
    is_robust: bool = True
    is_clustered: bool = False


HC3, NEWEY_WEST = ErrorKind("HC3"), ErrorKind("Newey–West")
CR1, CR2 = (
    ErrorKind("clustered CR1", is_clustered=True),
    ErrorKind("clustered CR2", is_clustered=True),
)
TWO_WAY = ErrorKind("two-way clustered CR1", is_clustered=True)
HC3_WITHIN = ErrorKind("HC3 within levels")
CLASSICAL = ErrorKind("classical", is_robust=False)
STANDARD_ERRORS = {"hc3": HC3, "classical": CLASSICAL, "cr1": CR1, "cr2": CR2}


class WaldTest(NamedTuple):
    """The test of some linear equations in the full model's coefficients.

    Attributes
    ----------
    statistic : float
        Wald's, (Rb − r)' (R V R')⁻¹ (Rb − r).
    f : float
        What is compared with F(restrictions, df): `statistic` over `restrictions`, times
        Hotelling's correction for CR2 and Newey–West errors.
    restrictions : int
        The number of independent equations.
    df, p_value : float
    """

    statistic: float
    f: float
    restrictions: int
    df: float
    p_value: float


@dataclass(frozen=True)
class Covariance:
    """The covariance root @ middle @ root.T of working coefficients.

    `root` whitens the design, so that ill-conditioned columns cost `middle` no digits.
    """

    kind: ErrorKind
    root: Floats
    middle: Floats  # the covariance of the whitened design's scores
    prior: Floats  # what the splines' penalties add to it, to allow for smoothing bias
    df: float
    noise_variance: float
    clusters: int | None = None
    lags: int | None = None
    # Orthonormal rows: the directions that one cluster or time decides, and no residual shows.
    blind: Floats | None = None
    leverage: ClusterLeverage | None = None
    # The degrees of freedom that estimated variances leave to whitened, orthonormal contrasts.
    satterthwaite: Callable[[Floats], float] | None = None

    def of(self, contrasts: Floats) -> Floats:
        """The covariance of contrasts @ coefficients, NaN for those that have none."""
        whitened, is_known = product(contrasts, self.root), ~np.isnan(self.sd(contrasts))
        covariance = product(product(whitened, self.middle + self.prior), whitened.T)
        return np.where(np.outer(is_known, is_known), covariance, np.nan)

    def sd(self, contrasts: Floats) -> Floats:
        """The standard error of each of contrasts @ coefficients, or NaN if it has none."""
        whitened = product(contrasts, self.root)
        variances = np.maximum(np.vecdot(product(whitened, self.middle + self.prior), whitened), 0)
        is_unknown = self._is_blind(whitened)
        if self.clusters or self.lags is not None:
            classical = self.noise_variance * (whitened**2).sum(axis=1)
            is_unknown |= variances < _VANISHING_SHARE * classical
        return np.where(is_unknown, np.nan, np.sqrt(variances))

    def half_widths(self, contrasts: Floats, level: float, sds: Floats | None = None) -> Floats:
        """Those of the contrasts' central t intervals. Their `sds` may be known already."""
        sds = self.sd(contrasts) if sds is None else sds
        dfs = np.full(len(sds), self.df, dtype=float)
        if own_df := self.leverage.df if self.leverage else self.satterthwaite:
            for at in np.flatnonzero(sds > 0):
                whitened = contrasts[at] @ self.root
                dfs[at] = min(own_df(whitened[None] / np.linalg.norm(whitened)), self.df)
        return t_quantile(dfs, level) * sds

    def test(self, contrasts: Floats, gaps: Floats) -> WaldTest:
        """That of independent contrasts that miss their values by `gaps`. NaN if there is none."""
        count = len(gaps)
        untestable = WaldTest(math.nan, math.nan, count, self.df, math.nan)
        if self.clusters and count >= self.clusters:
            return untestable
        basis, triangle = np.linalg.qr(product(contrasts, self.root).T)
        spread = product(product(basis.T, self.middle + self.prior), basis)
        least = _VANISHING_SHARE * max(spread.diagonal().max(), self.noise_variance)
        is_definite = factorise(spread - least * np.eye(count)) and factorise(spread)
        if not is_definite or self._is_blind(basis.T).any():
            return untestable
        whitened = solve_upper(triangle, gaps, transposed=True)
        standardised = solve_upper(spread, whitened, transposed=True)
        statistic, df = float(standardised @ standardised), self.df
        scaled = statistic
        if self.leverage is not None or self.lags is not None:
            wishart_df = self.leverage.df(basis.T) if self.leverage else df
            df = wishart_df - count + 1
            if df <= 0:
                return untestable
            scaled *= df / wishart_df
        if self.satterthwaite:
            df = min(df, self.satterthwaite(basis.T))
        p_value = WeightRule(count, F_TEST, df).p_value(scaled)
        return WaldTest(statistic, scaled / count, count, df, p_value)

    def _is_blind(self, whitened: Floats) -> Bools:
        if self.blind is None:
            return np.zeros(len(whitened), dtype=bool)
        unseen = ((whitened @ self.blind.T) ** 2).sum(axis=1)
        return unseen > _BLIND_SHARE * (whitened**2).sum(axis=1)


def t_quantile(df: float | Floats, level: float) -> Floats:
    """The half-width of a central t interval, in standard errors."""
    from scipy.special import stdtrit

    return stdtrit(df, 0.5 + level / 2)
