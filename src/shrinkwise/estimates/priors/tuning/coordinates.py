"""The parameters in which a covariance is searched for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.optimise import Objective
from shrinkwise.estimates.priors.tuning.criterion import Criterion
from shrinkwise.estimates.priors.tuning.sums import NormalPriors

# Priors, to the criterion's values and its gradients in their covariances and slopes.
Evaluate = Callable[[NormalPriors], tuple[Floats, Floats, Floats]]

# Floors on the guessed curvature, which keep the first steps short where there is no signal.
_LEAST_CURVATURE, _LEAST_SLOPE_CURVATURE = 0.15, 0.05


@cache
def _entries(d: int, diagonal: bool) -> tuple[Ints, Ints]:
    rows, columns = np.diag_indices(d) if diagonal else np.tril_indices(d)
    return rows, columns


@dataclass(frozen=True)
class CholeskyCoordinates:
    """Λ = T L L' T' around each start, with L triangular, so that a singular Λ is no boundary.

    T diagonalises the start, largest variance first, and brings L's entries to order one.
    """

    frame: Floats  # T, (starts, d, d)
    start: NormalPriors
    root: Floats  # the diagonal of L at the start, (starts, d)
    diagonal: bool
    fits_slope: bool

    @classmethod
    def around(
        cls, start: NormalPriors, noise: Floats, diagonal: bool, fits_slope: bool
    ) -> CholeskyCoordinates:
        """Coordinates for starts whose `cov` is in units of the lower-triangular `noise`."""
        if diagonal:
            variances, axes = np.diagonal(start.cov, axis1=1, axis2=2), np.eye(len(noise))
        else:
            variances, axes = (part[..., ::-1] for part in np.linalg.eigh(start.cov))
        frame = noise @ axes * np.sqrt(1 + variances)[:, None, :]
        return cls(frame, start, np.sqrt(variances / (1 + variances)), diagonal, fits_slope)

    @property
    def entries(self) -> tuple[Ints, Ints]:
        """The rows and columns of L's free entries."""
        return _entries(self.frame.shape[1], self.diagonal)

    def origin(self) -> Floats:
        """The parameters of each start."""
        rows, columns = self.entries
        point = np.where(rows == columns, self.root[:, rows], 0)
        return np.column_stack([point, self.start.slope]) if self.fits_slope else point

    def priors(self, point: Floats, start: Ints) -> tuple[NormalPriors, Floats]:
        """The priors at these parameters, and their factors T L."""
        rows, columns = self.entries
        triangle = np.zeros((len(point), *self.frame.shape[1:]))
        triangle[:, rows, columns] = point[:, : len(rows)]
        factor = self.frame[start] @ triangle
        slope = point[:, -1].copy() if self.fits_slope else self.start.slope[start]
        return NormalPriors(self.start.weighting[start], factor @ factor.mT, slope), factor

    def objective(self, criterion: Evaluate) -> Objective:
        """The criterion as a function of the parameters."""
        rows, columns = self.entries

        def evaluate(point: Floats, start: Ints) -> tuple[Floats, Floats]:
            priors, factor = self.priors(point, start)
            value, in_cov, in_slope = criterion(priors)
            gradient = 2 * (self.frame[start].mT @ in_cov @ factor)[:, rows, columns]
            return value, np.column_stack([gradient, in_slope]) if self.fits_slope else gradient

        return evaluate

    def inverse_curvature(self, criterion: Criterion) -> Floats:
        """The inverse Hessian's diagonal that equal noise would give, for BFGS to start from."""
        rows, columns = self.entries
        signal = self.root**2
        curvature = signal[:, columns] * np.where(rows == columns, 4, 2) + _LEAST_CURVATURE
        curvature *= criterion.relative_curvature(signal[:, rows], signal[:, columns])
        if self.fits_slope:
            in_slope = (signal**2).sum(axis=1) + _LEAST_SLOPE_CURVATURE
            curvature = np.column_stack([curvature, in_slope])
        return 1 / curvature
