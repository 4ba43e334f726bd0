"""An atom at zero beside a smooth slab, by Efron's g-modelling, with the evidence for each fit.

The slab's log density on a grid is a Student's t plus a Gaussian process. The atom's log odds have
a normal prior. Laplace's method integrates over both.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from shrinkwise.core.arrays import TINY, Floats, Ints
from shrinkwise.estimates.priors.posterior import normalise

_LOG_ODDS_SD = 0.45  # about each of its starting values; the neighbours then overlap

# The grid is even in asinh(distance / knee), with the knee in sds of the estimates.
_KNEE, _STEP, _MOST_CELLS = 0.3, 0.25, 80
_LEAST_REACH, _REACH_BEYOND = 8.0, 1.5  # in those sds; and as a multiple of the farthest unit
_CELL_SD = 0.6  # in steps: wide enough for the slab to be smooth
_TAIL_FREEDOM = 4
# The process: bumps so many steps apart and wide, and the sd of each one's height. With more
# freedom the slab could mimic the atom; with less, a peaked slab would be taken for one.
_BUMP_STEPS, _BUMP_SD = 5, 2.2

_MOST_STEPS, _MOST_HALVINGS = 40, 12
_SETTLED = 0.01  # the gain in log posterior that a step still promises


class Grid(NamedTuple):
    """Normal cells, in sds of the estimates from their median."""

    mean: Floats
    sd: Floats

    @classmethod
    def reaching(cls, values: Floats) -> Grid:
        """The grid that covers these standardised estimates."""
        reach = np.maximum(_REACH_BEYOND * np.array([-values.min(), values.max()]), _LEAST_REACH)
        low, high = np.arcsinh(reach / _KNEE)
        step = max(_STEP, (low + high) / _MOST_CELLS)
        places = step * np.arange(-np.ceil(low / step), np.ceil(high / step) + 1)
        return cls(_KNEE * np.sinh(places), _CELL_SD * step * _KNEE * np.cosh(places))

    def log_masses(self, widths: Floats) -> Floats:
        """(widths, G): those of Student's t at these scales, up to a constant."""
        squares = (self.mean / widths[:, None]) ** 2
        return np.log(self.sd) - (_TAIL_FREEDOM + 1) / 2 * np.log1p(squares / _TAIL_FREEDOM)

    def bumps(self) -> Floats:
        """(G, p): the process is this times independent standard normals."""
        cells = np.arange(len(self.mean))
        return _BUMP_SD * np.exp(
            -(((cells[:, None] - cells[::_BUMP_STEPS]) / _BUMP_STEPS) ** 2) / 2
        )


class Fits(NamedTuple):
    """A row for each hypothesis."""

    log_evidence: Floats
    zero_share: Floats
    slab: Floats  # (H, G) the cells' shares of the rest


@dataclass(frozen=True)
class LogSpline:
    """H hypotheses, fitted side by side. Their parameters are standard normal beforehand."""

    likelihood: Floats  # (G + 1, n): under each cell, and last under the atom
    weight: Floats  # (n,)
    bumps: Floats  # (G, p)
    log_masses: Floats  # (H, G) the slab that each expects
    log_odds: Floats  # (H,) the atom's, likewise

    def fit(self) -> Fits:
        """By Fisher scoring with the units' own scores, which keeps the curvature positive."""
        active = np.arange(len(self.log_odds))
        point = np.zeros((len(active), self.bumps.shape[1] + 1))
        value, log_determinant = self._value(point, active), np.zeros(len(active))
        for _ in range(_MOST_STEPS):
            gradient, information = self._derivatives(point[active], active)
            log_determinant[active] = np.linalg.slogdet(information)[1]
            step = np.linalg.solve(information, gradient[:, :, None])[:, :, 0]
            is_moving = (step * gradient).sum(axis=1) / 2 > _SETTLED
            active, step = active[is_moving], step[is_moving]
            if not len(active):
                break
            self._advance(point, value, active, step)
        return Fits(value - log_determinant / 2, *self._shares(point, np.arange(len(point))))

    def _advance(self, point: Floats, value: Floats, rows: Ints, step: Floats) -> None:
        """Take as much of each step as improves its value, in place."""
        for _ in range(_MOST_HALVINGS):
            tried = self._value(point[rows] + step, rows)
            better = tried > value[rows]
            point[rows[better]] += step[better]
            value[rows[better]] = tried[better]
            rows, step = rows[~better], step[~better] / 2
            if not len(rows):
                return

    def _shares(self, point: Floats, rows: Ints) -> tuple[Floats, Floats]:
        slab = normalise((self.log_masses[rows] + point[:, :-1] @ self.bumps.T).T)[0].T
        return expit(self.log_odds[rows] + _LOG_ODDS_SD * point[:, -1]), slab

    def _densities(self, zero: Floats, slab: Floats) -> Floats:
        return np.column_stack([(1 - zero)[:, None] * slab, zero]) @ self.likelihood + TINY

    def _value(self, point: Floats, rows: Ints) -> Floats:
        density = self._densities(*self._shares(point, rows))
        return np.log(density) @ self.weight - (point**2).sum(axis=1) / 2

    def _derivatives(self, point: Floats, rows: Ints) -> tuple[Floats, Floats]:
        zero, slab = self._shares(point, rows)
        count, size = point.shape
        jacobian = np.zeros((count, size, len(self.likelihood)))  # of the cells' and atom's shares
        centred = self.bumps.T - (slab @ self.bumps)[:, :, None]
        jacobian[:, :-1, :-1] = centred * ((1 - zero)[:, None] * slab)[:, None]
        jacobian[:, -1] = np.column_stack([-slab, np.ones(count)])
        jacobian[:, -1] *= (_LOG_ODDS_SD * zero * (1 - zero))[:, None]
        scores = (jacobian.reshape(count * size, -1) @ self.likelihood).reshape(count, size, -1)
        root = np.sqrt(self.weight)
        scores *= (root / self._densities(zero, slab))[:, None]
        return scores @ root - point, scores @ scores.mT + np.eye(size)
