"""A random-effects regression as a function of τ², from one pass over the units.

At the true τ², the weighted sum of squared residuals Q(τ²) is chi-square. Inverting that gives a
confidence distribution for τ², whose quantiles are the Q-profile limits. The regression is fitted
at a few of them and interpolated in 1 / Q, in which it is linear if the errors are equal.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammainc, gammaincinv, ndtr

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.core.threads import product
from shrinkwise.estimates.pooling.rows import MetaRegression, RegressionRows, covariance_root
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.units import Units, block_rows

# The normal scores of the quantiles at which to fit. With few degrees of freedom they lie far apart
# in τ², so more are needed.
_FEW_DEGREES = 30
_SCORES_IF_FEW, _SCORES_IF_MANY = np.append(np.arange(-3, 4.1, 0.5), 8), np.array([-4.0, 0, 4])
# They are located on this many units. With no more than that, the limits of τ are exact.
_LOCATING_UNITS, _LOCATING_UNITS_PER_TERM = 4_096, 8
_MOST_STEPS, _TOLERANCE = 100, 1e-10  # of Newton's method, relative to Q
_FAR_TAIL = 1e-30  # below this, the chi-square's lower tail is as good as a power of Q
_LEAST_OBSERVED = 0.01  # an approximation, which could fall below 0 if nearly all is suppressed
_NORMAL_KURTOSIS = 3
_ALIASED = 1e-10  # a smaller pivot of X'X, beside the largest, is the rounding of a zero
_ESTIMABLE = 1e-6  # the share of a contrast's length that rounding may leave outside the design


class _Sums(NamedTuple):
    """Over units, for each of m values of τ². The first value is 0."""

    units: int
    gram: Floats  # (terms, terms) X'X
    information: Floats  # (m, terms, terms) X'WX
    score: Floats  # (m, terms) X'Wr
    squares: Floats  # (m,) of standardised residuals
    fourth_powers: Floats
    precision: Floats  # (m,) tr W
    hidden_precision: Floats  # the part of it that suppression takes, by Louis's formula
    squared_information: Floats  # X'W²X, at τ² = 0

    @classmethod
    def of(cls, rows: RegressionRows, variances: Floats, coefs: Floats) -> _Sums:
        weights, residuals = rows.weights(variances), rows.residuals(coefs)
        squares = rows.squares(weights, residuals)
        return cls(
            len(rows.residual),
            rows.gram(),
            rows.information(weights),
            rows.design.sums((weights * residuals).T).T,
            squares.sum(axis=1),
            np.einsum("mn,mn->m", squares, squares),
            weights.sum(axis=1),
            np.einsum("mn,mn,n->m", weights, weights, rows.hidden),
            rows.information(weights[:1] ** 2)[0],
        )


class _Plan(NamedTuple):
    """Where to fit a regression, as a sample suggests."""

    regression: MetaRegression
    variances: Floats  # (m,)
    coefs: Floats  # (m, terms) close enough to the fits that Q loses no digits

    @classmethod
    def of(cls, training: Training, regression: MetaRegression, scores: Floats) -> _Plan:
        size = max(_LOCATING_UNITS, _LOCATING_UNITS_PER_TERM * regression.terms)
        sample = regression.rows(training.refit_sample.rows(0, size))
        # The last keeps two values apart even if the sample shows no spread.
        beyond = regression.variance + training.noise[regression.outcome, regression.outcome]
        variances = np.unique([0, regression.variance, *_located(sample, scores), beyond])
        return cls(regression, variances, sample.fitted(sample.weights(variances)))

    def sums(self, units: Units) -> _Sums:
        return _Sums.of(self.regression.rows(units), self.variances, self.coefs)


@dataclass(frozen=True)
class QProfile:
    """The fits at m rising values of τ², from 0."""

    variances: Floats  # (m,)
    q: Floats  # (m,)
    shifts: Floats  # (m, contrasts) of the estimates from the fit's own
    errors: Floats  # (m, contrasts) their variances; NaN for a contrast that no data inform
    freedom: int
    kurtosis: float  # of the standardised residuals, at the fit's own τ²
    observed_share: float  # of the information, likewise
    typical_noise: float  # Higgins and Thompson's s², of I²

    @classmethod
    def of(cls, plan: _Plan, sums: _Sums, contrasts: Floats) -> QProfile | None:
        """None if the design leaves no degrees of freedom."""
        regression, variances, coefs = plan
        contrasts = contrasts[:, : regression.terms]
        spanning = covariance_root(sums.gram, _ALIASED)
        if (freedom := sums.units - spanning.shape[1]) < 1:
            return None
        roots = [covariance_root(each) for each in sums.information]
        steps = np.array(
            [root @ (score @ root) for root, score in zip(roots, sums.score, strict=True)]
        )
        errors = np.array([(product(contrasts, root) ** 2).sum(axis=1) for root in roots])
        outside = np.linalg.norm(
            contrasts - contrasts @ spanning @ (spanning.T @ sums.gram), axis=1
        )
        errors[:, outside > _ESTIMABLE * np.linalg.norm(contrasts, axis=1)] = np.nan
        own = np.searchsorted(variances, regression.variance)
        observed = max(1 - sums.hidden_precision[own] / sums.precision[own], _LEAST_OBSERVED)
        residual_precision = (
            sums.precision[0] - (sums.squared_information @ roots[0] * roots[0]).sum()
        )
        return cls(
            variances,
            q=np.maximum(sums.squares - (steps * sums.score).sum(axis=1), 0),
            shifts=(coefs + steps) @ contrasts.T,
            errors=errors / observed,
            freedom=freedom,
            kurtosis=sums.units * sums.fourth_powers[own] / max(sums.squares[own] ** 2, TINY),
            observed_share=observed,
            typical_noise=freedom / max(residual_precision, TINY),
        )

    def quantiles(self, scores: Floats, heavy_tails: bool = False) -> Floats:
        """Of τ², at normal scores."""
        freedom = self._equivalent_freedom(heavy_tails)
        wanted = _chi_square(freedom, ndtr(-scores)) * self.freedom / freedom
        return self._where_q_falls_by(self.q[0] / wanted)

    def positive_quantiles(self, scores: Floats, heavy_tails: bool = False) -> Floats:
        """The same, given that τ is not 0.

        Estimates that agree by chance put nearly all confidence on 0, however little they say.
        """
        freedom = self._equivalent_freedom(heavy_tails)
        q = self.q[0] * freedom / self.freedom
        if (positive := gammainc(freedom / 2, q / 2)) > _FAR_TAIL:
            return self._where_q_falls_by(q / _chi_square(freedom, positive * ndtr(-scores)))
        return self._where_q_falls_by(ndtr(-scores) ** (-2 / (freedom - q)))

    def _equivalent_freedom(self, heavy_tails: bool) -> float:
        """Heavy tails and suppression leave τ as unsure as if there were fewer units."""
        freedom = self.freedom * self.observed_share
        if heavy_tails and self.kurtosis > _NORMAL_KURTOSIS:
            return freedom * (_NORMAL_KURTOSIS - 1) / (self.kurtosis - 1)
        return freedom

    def _where_q_falls_by(self, factors: Floats) -> Floats:
        if not self.q.all():  # the estimates lie exactly on the centre
            return np.maximum(factors - 1, 0) * self.typical_noise
        reached = self.q[0] / self.q
        further = np.maximum(factors / reached[-1] - 1, 0) * self._last_marginal
        return np.interp(factors, reached, self.variances) + further

    def mean_squared_errors(self, variances: Floats) -> Floats:
        """(k, contrasts): of the fit's own estimates, were τ² each of these k values.

        Weighted least squares is the best linear estimate, so another one's error is its error
        plus their independent difference.
        """
        known = zip(self.errors.T, self.shifts.T, strict=True)
        further = np.maximum(variances - self.variances[-1], 0) / self._last_marginal
        return np.column_stack(
            [
                np.interp(variances, self.variances, errors) * (1 + further)
                + np.interp(variances, self.variances, shifts) ** 2
                for errors, shifts in known
            ]
        )

    @property
    def _last_marginal(self) -> float:
        """Past the last fit, everything grows in proportion to τ² plus the noise."""
        return self.variances[-1] + self.typical_noise


def q_profiles(
    training: Training, regressions: Sequence[MetaRegression], contrasts: Floats, scores: Floats
) -> list[QProfile | None]:
    """All from one pass. Each is exact at the fit's own τ² and at the normal `scores`."""
    plans = [_Plan.of(training, each, scores) for each in regressions]
    sums = training.source.reduce(
        lambda units: tuple(plan.sums(units) for plan in plans),
        size=block_rows(max(each.terms for each in regressions)),
    )
    return [QProfile.of(*pair, contrasts) for pair in zip(plans, sums, strict=True)]


def _chi_square(freedom: float, above: Floats) -> Floats:
    """The values of Q that leave these shares of τ² above: the higher τ², the lower Q."""
    return np.maximum(2 * gammaincinv(freedom / 2, above), np.sqrt(TINY))


def _located(rows: RegressionRows, scores: Floats) -> Floats:
    """Quantiles of τ², by Newton's method from 0. 1 / Q is concave, so no step overshoots."""
    freedom = len(rows.residual) - covariance_root(rows.gram(), _ALIASED).shape[1]
    if freedom < 1:
        return np.empty(0)
    others = _SCORES_IF_FEW if freedom < _FEW_DEGREES else _SCORES_IF_MANY
    wanted = _chi_square(freedom, ndtr(-np.append(scores, others)))
    variances = np.zeros(len(wanted))
    for _ in range(_MOST_STEPS):
        weights = rows.weights(variances)
        squares = rows.squares(weights, rows.residuals(rows.fitted(weights)))
        q = squares.sum(axis=1)
        excess = np.maximum(q / wanted - 1, 0)
        if excess.max() < _TOLERANCE:
            break
        variances += excess * q / np.maximum(squares * weights @ rows.spread, TINY)
    return variances
