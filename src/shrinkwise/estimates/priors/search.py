"""The search for a normal prior's covariance: scan, descend from several starts, polish on all."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.optimise import Minima, Objective, local_shape, minimise
from shrinkwise.estimates.priors.criteria import Criterion, Priors
from shrinkwise.estimates.training import Training

_NEWTON_PARAMETERS = 7  # beyond this, differencing the gradient costs more than BFGS's extra steps
_MANY_PARAMETERS = 100  # beyond this, the last digits cost most of the steps
_SEARCH_WORK = 600_000  # units · d³ · starts


@cache
def _entries(d: int, diagonal: bool) -> tuple[Ints, Ints]:
    rows, columns = np.diag_indices(d) if diagonal else np.tril_indices(d)
    return rows, columns


@dataclass(frozen=True)
class Coordinates:
    """Λ = T L L' T' around each start, with L triangular, so that a singular Λ is no boundary.

    T diagonalises the start, largest variance first, and brings L's entries to order one.
    """

    frame: Floats  # T, (starts, d, d)
    start: Priors
    root: Floats  # the diagonal of L at the start, (starts, d)
    diagonal: bool
    fits_slope: bool

    @classmethod
    def around(cls, start: Priors, noise: Floats, diagonal: bool, fits_slope: bool) -> Coordinates:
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
        point = self.root[:, rows] * (rows == columns)
        return np.column_stack([point, self.start.slope]) if self.fits_slope else point

    def priors(self, point: Floats, start: Ints) -> tuple[Priors, Floats]:
        """The priors at these parameters, and their factors T L."""
        rows, columns = self.entries
        triangle = np.zeros((len(point), *self.frame.shape[1:]))
        triangle[:, rows, columns] = point[:, : len(rows)]
        factor = self.frame[start] @ triangle
        slope = point[:, -1].copy() if self.fits_slope else self.start.slope[start]
        return Priors(self.start.weighting[start], factor @ factor.mT, slope), factor

    def objective(self, criterion: Criterion) -> Objective:
        """The criterion as a function of the parameters."""
        rows, columns = self.entries

        def evaluate(point: Floats, start: Ints) -> tuple[Floats, Floats]:
            priors, factor = self.priors(point, start)
            value, in_cov, in_slope = criterion(priors)
            gradient = 2 * (self.frame[start].mT @ in_cov @ factor)[:, rows, columns]
            return value, np.column_stack([gradient, in_slope]) if self.fits_slope else gradient

        return evaluate

    def inverse_curvature(self, method: str) -> Floats:
        """The inverse Hessian's diagonal that equal noise would give, for BFGS to start from."""
        rows, columns = self.entries
        signal = self.root**2
        curvature = signal[:, columns] * np.where(rows == columns, 4, 2) + 0.15
        if method == "sure":
            curvature *= 2 - signal[:, rows] - signal[:, columns]
        if self.fits_slope:
            curvature = np.column_stack([curvature, (signal**2).sum(axis=1) + 0.05])
        return 1 / curvature


@dataclass(frozen=True)
class Search:
    """One search, under each weighting of the training."""

    training: Training
    on_pilot: Criterion
    on_all: Criterion  # the same object if the pilot holds every unit
    diagonal: bool
    fits_slope: bool

    def run(self, slopes: Floats, near: Floats | None) -> tuple[Priors, bool]:
        """The best prior for each weighting, and whether all converged.

        `slopes` are fixed, or are starts. `near` is a covariance close to the answers.
        """
        noise = self.training.noise_root(self.diagonal)
        starts = self._starts(noise, slopes, near)
        coordinates = Coordinates.around(starts, noise, self.diagonal, self.fits_slope)
        point = coordinates.origin()
        newton = point.shape[1] <= _NEWTON_PARAMETERS
        inverse = None if newton else coordinates.inverse_curvature(self.on_all.method)
        # A fold's prior, or a pilot's, is needed only to well within its sampling error.
        rough = near is not None or self.on_all is not self.on_pilot
        many = point.shape[1] > _MANY_PARAMETERS
        tolerance = (1e-4 if newton else 1e-3) if rough else (1e-6 if newton else 1e-7)
        tolerance *= 1 + many * (2 if rough else 99)
        minima = minimise(coordinates.objective(self.on_pilot), point, tolerance, inverse)
        if self.on_all is not self.on_pilot:
            coordinates, minima = self._polish(coordinates, minima, noise, newton)

        order = np.lexsort(
            [np.round(minima.value - 1e-9 * minima.converged, 11), coordinates.start.weighting]
        )
        best = order[np.unique(coordinates.start.weighting[order], return_index=True)[1]]
        point = np.where(np.abs(minima.point[best]) < 1e-8, 0, minima.point[best])
        return coordinates.priors(point, best)[0], bool(minima.converged[best].all())

    def _starts(self, noise: Floats, slopes: Floats, near: Floats | None) -> Priors:
        """The most promising covariances of a scan, in units of `noise`."""
        training, d = self.training, self.training.d
        whiten = np.linalg.inv(noise)
        guess = whiten @ (training.scatter - training.noise if near is None else near) @ whiten.T
        guess = self._off_boundary(guess, 0.1 if near is None else 0.02)
        # SURE on few units has by far the most local minima.
        most = d * (32 if self.on_all.method == "sure" and len(training.pilot) < 20 * d else 8)
        wanted = int(np.clip(_SEARCH_WORK / (len(training.pilot) * d**3), 1, most))
        if d == 1:
            scan = self._ladder(noise[0, 0] ** 2)[:, None, None]
        elif near is None and (wanted > 1 or d <= 4):
            scan = self._scatter_around(guess, max(wanted, 2) * 6)
        else:
            return Priors(np.arange(len(slopes)), np.repeat(guess[None], len(slopes), 0), slopes)

        weighting = np.arange(len(slopes)).repeat(len(scan))
        covs = np.tile(noise @ scan @ noise.T, (len(slopes), 1, 1))
        values = self.on_pilot.profile(Priors(weighting, covs, slopes[weighting])).value
        values = values.reshape(len(slopes), -1)
        if d == 1:
            padded = np.pad(values, ((0, 0), (1, 1)), constant_values=np.inf)
            dips = (values <= padded[:, :-2]) & (values < padded[:, 2:])
            dips[np.arange(len(slopes)), values.argmin(axis=1)] = True
            weighting, picks = np.nonzero(dips)
        else:
            # The best points tend to share a basin, so half the starts ignore their values.
            best = np.argsort(values[0])[: max(wanted // 2, 1)]
            picks = np.union1d(best, np.arange(max(wanted // 2, 1)))
            weighting = np.zeros(len(picks), int)
        return Priors(np.ascontiguousarray(weighting), scan[picks], slopes[weighting])

    def _ladder(self, noise: float) -> Floats:
        """Variances from well below the least noise to above the largest squared residual."""
        units = self.training.pilot
        reach = np.nanmax((units.y - self.training.goal.centre) ** 2) / noise
        low, high = np.log(0.02 * np.nanmin(units.se) ** 2 / noise), np.log(4 * reach + 4)
        steps = 12 if self.training.parent or len(units) > 4_096 else 40
        return np.exp(np.linspace(low, high, steps))

    def _scatter_around(self, guess: Floats, count: int) -> Floats:
        """`guess`, then a fixed set of covariances of very different shapes and sizes."""
        factors = _random_factors(len(guess), count)
        factors = np.linalg.cholesky(guess + 0.3 * np.eye(len(guess))) @ factors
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
        self, coordinates: Coordinates, minima: Minima, noise: Floats, newton: bool
    ) -> tuple[Coordinates, Minima]:
        """Carry the pilot's distinct minima on to all units, steering by the pilot's curvature."""
        order = np.argsort(minima.value)
        distinct = order[np.diff(minima.value[order], prepend=-np.inf) > 1e-4][:3]
        found = coordinates.priors(minima.point[distinct], distinct)[0]
        whiten = np.linalg.inv(noise)
        start = found._replace(cov=self._off_boundary(whiten @ found.cov @ whiten.T, 1e-3))
        coordinates = Coordinates.around(start, noise, self.diagonal, self.fits_slope)
        point, everyone = coordinates.origin(), np.arange(len(distinct))
        if newton or point.shape[1] * len(self.training.pilot) < 5 * self.on_all.count:
            inverse = local_shape(coordinates.objective(self.on_pilot), point, everyone)[2]
        else:
            inverse = coordinates.inverse_curvature(self.on_all.method)
        return coordinates, minimise(
            coordinates.objective(self.on_all),
            point,
            1e-5 if newton or point.shape[1] > _MANY_PARAMETERS else 1e-6,
            inverse,
        )


@cache
def _random_factors(d: int, count: int) -> Floats:
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(count, d, d)))[0]
    sizes = rng.normal(0, 0.7, (count, 1, 1)) + rng.uniform(-2.5, 1.2, (count, 1, d))
    return axes * np.exp(sizes)
