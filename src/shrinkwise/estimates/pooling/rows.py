"""One outcome as a random-effects regression, on the scale of the prior's centre."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from shrinkwise.core.arrays import Floats
from shrinkwise.core.triangles import invert_upper
from shrinkwise.estimates.priors.effects.links import Link
from shrinkwise.estimates.priors.effects.mixed_model import with_data
from shrinkwise.estimates.regressors import WIDE_TERMS, BlockGram, Regressors
from shrinkwise.estimates.units import Units

# A smaller eigenvalue of the information, beside the largest, is the rounding of a zero.
_NO_INFORMATION = 1e-12


class RegressionRows(NamedTuple):
    """residual = design · b + error, where the error has variance noise + τ² · spread."""

    residual: Floats  # (n,)
    noise: Floats
    spread: Floats
    design: Regressors
    hidden: Floats  # (n,) the variance of a residual that is only expected, as a suppressed count's

    def weights(self, variances: Floats) -> Floats:
        """(m, n): the precisions at each of m values of τ²."""
        marginal = variances[:, None] * self.spread
        marginal += self.noise
        return np.reciprocal(marginal, out=marginal)

    def information(self, weights: Floats) -> Floats:
        """(m, terms, terms): X'WX."""
        return np.array([self.design.gram(each).matrix() for each in weights])

    def gram(self) -> Floats:
        """(terms, terms): X'X."""
        return self.design.gram(np.ones(len(self.residual))).matrix()

    def residuals(self, coefs: Floats) -> Floats:
        """(m, n), about each row of `coefs`."""
        if coefs.shape[1] == 1:  # an intercept alone, for which a product is slow
            return self.residual - coefs
        return np.subtract(self.residual, self.design.times(coefs.T).T, order="C")

    def squares(self, weights: Floats, residuals: Floats) -> Floats:
        """(m, n): the expected squares of the standardised residuals."""
        squares = residuals**2
        squares += self.hidden
        return np.multiply(squares, weights, out=squares)

    def fitted(self, weights: Floats) -> Floats:
        """(m, terms): weighted least squares."""
        score = self.design.sums((weights * self.residual).T).T
        if score.shape[1] < WIDE_TERMS:
            return (covariance(self.information(weights)) @ score[:, :, None])[:, :, 0]
        grams = [self.design.gram(each).unaliased() for each in weights]
        return np.array(list(map(BlockGram.solve, grams, score)))


def covariance(information: Floats) -> Floats:
    """A generalised inverse: a factor keeps a column for every level, so they may be aliased."""
    return np.linalg.pinv(information, _NO_INFORMATION, hermitian=True)


def covariance_root(information: Floats, resolution: float = _NO_INFORMATION) -> Floats:
    """(terms, rank): H, such that H H' is a generalised inverse.

    All give the same for what can be estimated, and pivoted Cholesky costs least.
    """
    if not information.size:
        return information
    least = resolution * information.diagonal().max()
    root, order, rank, _ = lapack.dpstrf(information.T, least)
    inverse = np.zeros((len(information), rank))
    inverse[order[:rank] - 1] = invert_upper(np.triu(root[:rank, :rank]))
    return inverse


@dataclass(frozen=True)
class MetaRegression:
    """How units become `RegressionRows`. Its coefficients are distances from those of the fit."""

    link: Link
    outcome: int
    coef: Floats  # (all terms,) the fit's own centre, about which the data are linearised
    terms: int  # how many are estimated afresh; none for a fixed centre
    variance: float  # the fit's own τ²
    slope: float = 0.0  # of the log of τ² on `follow`

    def rows(self, units: Units) -> RegressionRows:
        """Those of the units that have data. Terms that are left out stay in the residual."""
        own = with_data(units.outcomes([self.outcome]))
        spread = own.spread(self.slope)[:, 0]
        (residual, noise), hidden = self.link.completed(
            own, own.centre(self.coef), self.variance * spread
        )
        first = max(self.terms, 1)
        residual = residual + own.x[:, first - 1 : len(self.coef) - 1] @ self.coef[first:]
        return RegressionRows(residual, noise, spread, own.regressors(self.terms), hidden)
