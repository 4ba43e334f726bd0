"""The search for a normal prior's covariance: scan, descend from several starts, polish on all."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.optimise import Minima, local_shape, minimise
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.coordinates import CholeskyCoordinates, Evaluate
from shrinkwise.estimates.priors.tuning.criterion import Criterion
from shrinkwise.estimates.priors.tuning.sums import NormalPriors

_NEWTON_PARAMETERS = 7  # beyond this, differencing the gradient costs more than BFGS's extra steps
_MANY_PARAMETERS = 100  # beyond this, the last digits cost most of the steps


class _Tolerances(NamedTuple):
    """The step below which a descent stops. Newton's last step leaves far less than its size."""

    newton: float
    bfgs: float
    many_parameters: float

    def for_size(self, parameters: int) -> float:
        if parameters <= _NEWTON_PARAMETERS:
            return self.newton
        return self.bfgs if parameters <= _MANY_PARAMETERS else self.many_parameters


_FINAL = _Tolerances(1e-6, 1e-7, 1e-5)
_ROUGH = _Tolerances(1e-4, 1e-3, 3e-3)  # a fold's or a pilot's: well within its sampling error
_POLISHED = _Tolerances(1e-5, 1e-6, 1e-5)  # on many units, where each step is a pass
# On millions, the last step leaves about a hundredth of its size: a thousandth of sampling error.
_POLISHED_ON_MILLIONS, _MILLIONS = _POLISHED._replace(newton=1e-4), 2**21

# The scan for starts.
_SEARCH_WORK = 600_000  # units · d³ · starts
_ALWAYS_SCANNED_OUTCOMES = 4
_POINTS_PER_START = 6
_FINE_POINTS, _COARSE_POINTS, _COARSE_FROM_UNITS = 40, 12, 4_096  # many units give a smooth curve
_GRID_BOTTOM, _GRID_TOP = 0.02, 4.0  # of the least noise, and of the largest squared residual
_SCAN_WIDENING = 0.3  # in noise variances, so that the scan also tries directions with no signal
_LOG_SIZE_SD, _LOG_AXIS_RANGE = 0.7, (-2.5, 1.2)  # of the scanned covariances' random factors
# The least variance of a start, in noise variances: from the scatter, a near answer, or the pilot.
_SCATTER_FLOOR, _NEAR_FLOOR, _PILOT_FLOOR = 0.1, 0.02, 1e-3

# Choosing among minima.
_DISTINCT_VALUES, _MOST_POLISHED = 1e-4, 3
_CONVERGED_BONUS, _VALUE_DECIMALS = 1e-9, 11  # among equal minima, the first that converged wins
_ZERO_PARAMETER = 1e-8  # a smaller one is the boundary itself
_HESSIAN_PASSES = 5  # the pilot's Hessian is worth this many passes over all units


@dataclass(frozen=True)
class CovarianceSearch:
    """One search, under each weighting of the training."""

    training: Training
    on_pilot: Criterion
    on_all: Evaluate  # the same object if the pilot holds every unit
    diagonal: bool
    fits_slope: bool

    def run(self, slopes: Floats, near: Floats | None) -> tuple[NormalPriors, bool]:
        """The best prior for each weighting, and whether all converged.

        `slopes` are fixed, or are starts. `near` is a covariance close to the answers.
        """
        noise = self.training.noise_root(self.diagonal)
        starts = self._starts(noise, slopes, near)
        coordinates = CholeskyCoordinates.around(starts, noise, self.diagonal, self.fits_slope)
        point, needs_polish = coordinates.origin(), self.on_all is not self.on_pilot
        parameters, inverse = point.shape[1], None
        if parameters > _NEWTON_PARAMETERS:
            inverse = coordinates.inverse_curvature(self.on_pilot)
        tolerances = _ROUGH if near is not None or needs_polish else _FINAL
        objective = coordinates.objective(self.on_pilot)
        minima = minimise(objective, point, tolerances.for_size(parameters), inverse)
        if needs_polish:
            coordinates, minima = self._polish(coordinates, minima, noise)
        best = _best_of_each(minima, coordinates.start.weighting)
        point = np.where(np.abs(minima.point[best]) < _ZERO_PARAMETER, 0, minima.point[best])
        return coordinates.priors(point, best)[0], bool(minima.converged[best].all())

    def _starts(self, noise: Floats, slopes: Floats, near: Floats | None) -> NormalPriors:
        """The most promising covariances of a scan, in units of `noise`."""
        training, d, whiten = self.training, self.training.d, np.linalg.inv(noise)
        if near is None:
            excess = training.scatter - training.noise
            guess = self._off_boundary(whiten @ excess @ whiten.T, _SCATTER_FLOOR)
        else:
            guess = self._off_boundary(whiten @ near @ whiten.T, _NEAR_FLOOR)
        affordable = 1 if self.on_pilot.wide else _SEARCH_WORK / (len(training.pilot) * d**3)
        wanted = int(np.clip(affordable, 1, self.on_pilot.most_starts(d)))
        # A refit of many units stays in the basin of `near`.
        if d == 1 and (near is None or len(training.pilot) <= _COARSE_FROM_UNITS):
            return self._grid_starts(noise, slopes)
        if near is None and (wanted > 1 or d <= _ALWAYS_SCANNED_OUTCOMES):
            return self._scattered_starts(guess, wanted, noise, slopes)
        return NormalPriors(
            np.arange(len(slopes)), guess[None].repeat(len(slopes), 0), slopes.copy()
        )

    def _grid_starts(self, noise: Floats, slopes: Floats) -> NormalPriors:
        scan = self._variance_grid(noise[0, 0] ** 2)[:, None, None]
        weighting, picks = _local_minima(self._values(scan, noise, slopes))
        return NormalPriors(np.ascontiguousarray(weighting), scan[picks], slopes[weighting])

    def _scattered_starts(
        self, guess: Floats, wanted: int, noise: Floats, slopes: Floats
    ) -> NormalPriors:
        scan = self._scatter_around(guess, max(wanted, 2) * _POINTS_PER_START)
        # The best points tend to share a basin, so half the starts ignore their values.
        half = max(wanted // 2, 1)
        best = np.argsort(self._values(scan, noise, slopes)[0])[:half]
        picks = np.union1d(best, np.arange(half))
        weighting = np.zeros(len(picks), int)
        return NormalPriors(weighting, scan[picks], slopes[weighting])

    def _values(self, scan: Floats, noise: Floats, slopes: Floats) -> Floats:
        """(weightings, points): the criterion at each point of a scan."""
        weighting = np.arange(len(slopes)).repeat(len(scan))
        covs = np.tile(noise @ scan @ noise.T, (len(slopes), 1, 1))
        values = self.on_pilot.values(NormalPriors(weighting, covs, slopes[weighting]))
        return values.reshape(len(slopes), -1)

    def _variance_grid(self, noise: float) -> Floats:
        """Variances from well below the least noise to above the largest squared residual."""
        units = self.training.pilot
        largest = np.nanmax((units.y - self.training.goal.centre) ** 2) / noise
        low = np.log(_GRID_BOTTOM * np.nanmin(units.se) ** 2 / noise)
        high = np.log(_GRID_TOP * (largest + 1))
        is_coarse = self.training.parent or len(units) > _COARSE_FROM_UNITS
        return np.exp(np.linspace(low, high, _COARSE_POINTS if is_coarse else _FINE_POINTS))

    def _scatter_around(self, guess: Floats, count: int) -> Floats:
        """`guess`, then a fixed set of covariances of very different shapes and sizes."""
        root = np.linalg.cholesky(guess + _SCAN_WIDENING * np.eye(len(guess)))
        factors = root @ _random_factors(len(guess), count)
        covs = factors @ factors.mT
        covs[0] = guess
        return covs * np.eye(len(guess)) if self.diagonal else covs

    def _off_boundary(self, cov: Floats, floor: float) -> Floats:
        """A direction with no variance has no gradient either, so descent could not leave it."""
        if self.diagonal:
            return np.maximum(cov, floor) * np.eye(cov.shape[-1])
        variances, axes = np.linalg.eigh(cov)
        return axes * np.maximum(variances, floor)[..., None, :] @ axes.mT

    def _polish(
        self, coordinates: CholeskyCoordinates, minima: Minima, noise: Floats
    ) -> tuple[CholeskyCoordinates, Minima]:
        """Carry the pilot's distinct minima on to all units, with the pilot's curvature."""
        order = np.argsort(minima.value)
        is_distinct = np.diff(minima.value[order], prepend=-np.inf) > _DISTINCT_VALUES
        distinct = order[is_distinct][:_MOST_POLISHED]
        found = coordinates.priors(minima.point[distinct], distinct)[0]
        whiten = np.linalg.inv(noise)
        start = found._replace(cov=self._off_boundary(whiten @ found.cov @ whiten.T, _PILOT_FLOOR))
        coordinates = CholeskyCoordinates.around(start, noise, self.diagonal, self.fits_slope)
        point = coordinates.origin()
        parameters = point.shape[1]
        hessian_passes = parameters * self.on_pilot.count / self.training.census.used
        if parameters <= _NEWTON_PARAMETERS or hessian_passes < _HESSIAN_PASSES:
            on_pilot = coordinates.objective(self.on_pilot)
            inverse = local_shape(on_pilot, point, np.arange(len(distinct)))[2]
        else:
            inverse = coordinates.inverse_curvature(self.on_pilot)
        tolerances = _POLISHED_ON_MILLIONS if self.training.census.used > _MILLIONS else _POLISHED
        tolerance = tolerances.for_size(parameters)
        return coordinates, minimise(coordinates.objective(self.on_all), point, tolerance, inverse)


def _local_minima(values: Floats) -> tuple[Ints, Ints]:
    """The rows and columns of the dips along each row."""
    padded = np.pad(values, ((0, 0), (1, 1)), constant_values=np.inf)
    dips = (values <= padded[:, :-2]) & (values < padded[:, 2:])
    dips[np.arange(len(values)), values.argmin(axis=1)] = True
    rows, columns = np.nonzero(dips)
    return rows, columns


def _best_of_each(minima: Minima, weighting: Ints) -> Ints:
    """The least minimum under each weighting."""
    value = np.where(minima.converged, minima.value - _CONVERGED_BONUS, minima.value)
    order = np.lexsort([np.round(value, _VALUE_DECIMALS), weighting])
    return order[np.unique(weighting[order], return_index=True)[1]]


@cache
def _random_factors(d: int, count: int) -> Floats:
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(count, d, d)))[0]
    log_sizes = rng.normal(0, _LOG_SIZE_SD, (count, 1, 1))
    return axes * np.exp(log_sizes + rng.uniform(*_LOG_AXIS_RANGE, (count, 1, d)))
