"""From a component's posterior under normal noise to its posterior under Student's t.

Each outcome's normal likelihood is divided out, and that of each node of the t multiplied in. This
is exact for one outcome, and for several if nothing correlates them within a component.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.kernels.simd import WIDTH
from shrinkwise.estimates.kernels.student import sum_nodes
from shrinkwise.estimates.priors.student.noise import (
    NoiseNodes,
    noise_freedom,
    noise_nodes,
    squared_scale,
)
from shrinkwise.estimates.units import Units

_LEAST_SHRINKAGE = 1e-12  # what rounding may leave of none


@dataclass(frozen=True)
class StudentUpdate:
    """Normal posteriors (K, d, n) of `units`, found with the noise variances `assumed`."""

    units: Units
    mean: Floats
    var: Floats
    assumed: Floats

    def log_ratio(self) -> Floats:
        """(K, n): the log density under t noise, less that under the normal."""
        return self._sum_nodes(weighted_nodes=0)[1]

    def weights(self) -> tuple[Floats, Floats]:
        """(J, K, d, n): each node's probability given the component; and `log_ratio`."""
        return self._sum_nodes(len(self._nodes.variance))

    def moments(self) -> tuple[Floats, Floats]:
        """(J, K, d, n) each: the posterior means and variances, given the node."""
        var = self.var / self._precision_ratio
        added_precision = 1 / self._nodes.variance - 1 / self.assumed
        return self.mean + self._residual * added_precision * var, var

    def working_units(self) -> Units:
        """Units whose normal likelihood has the t's slope in the variance of a prior with K = 1.

        Each has its expected marginal precision, and a residual stretched by that precision's
        spread. Refitting to them is a step of EM.
        """
        weight, variance = self.weights()[0], self._nodes.variance
        precision = 1 / (self._precision_ratio * variance)  # the marginal one, up to a factor
        expected = (weight * precision).sum(axis=0)
        noise = (weight * precision * variance).sum(axis=0) / expected
        stretch = np.sqrt((weight * (precision / expected) ** 2).sum(axis=0))
        y = self.units.y + ((stretch - 1) * self._residual / self._shrinkage)[0].T
        se = np.where(self.units.seen, np.sqrt(noise[0]).T, self.units.se)
        y, se = np.ascontiguousarray(y), np.ascontiguousarray(se)
        return replace(self.units, y=y, se=se, statistics={})

    @cached_property
    def _nodes(self) -> NoiseNodes:
        return NoiseNodes(*(part[:, None] for part in noise_nodes(self.units)))

    @cached_property
    def _residual(self) -> Floats:
        return np.where(self.units.seen.T, self.units.y.T - self.mean, 0)

    @cached_property
    def _own_var(self) -> Floats:
        """The posterior variances that an outcome's own noise bears on."""
        return np.where(self.units.seen.T, self.var, 0)

    @cached_property
    def _shrinkage(self) -> Floats:
        return np.maximum(1 - self._own_var / self.assumed, _LEAST_SHRINKAGE)

    @cached_property
    def _precision_ratio(self) -> Floats:
        """The posterior's precision at each node, over that under normal noise."""
        return self._shrinkage + self._own_var / self._nodes.variance

    def _sum_nodes(self, weighted_nodes: int) -> tuple[Floats, Floats]:
        shape, (variance, log_weight) = self.mean.shape, self._nodes
        flat = shape[0] * shape[1], shape[2]
        parts = self._residual, self._own_var, self._shrinkage, self.assumed
        residual, var, shrinkage, assumed = (
            np.array(np.broadcast_to(part, shape), order="C").reshape(flat) for part in parts
        )
        precision = np.array(1 / variance[:, 0].swapaxes(0, 1), order="C")
        log_weight = np.array(log_weight[:, 0].swapaxes(0, 1), order="C")
        work = np.empty((2 * len(variance) + 1, WIDTH))
        log_ratio, weight = np.empty(flat), np.empty((weighted_nodes, *flat))
        sum_nodes(residual, var, shrinkage, assumed, precision, log_weight, work, log_ratio, weight)
        return weight.reshape(weighted_nodes, *shape), log_ratio.reshape(shape).sum(axis=1)


def stated_variances(units: Units) -> Floats:
    """(d, n): the squared standard errors, and 1 where the outcome is missing."""
    return np.where(units.seen, units.se, 1).T ** 2


def likely_errors(units: Units, mean: Floats, var: Floats) -> Floats:
    """(n, d): standard errors that allow for how far each value lies from its posterior (d, n)."""
    freedom, squares = noise_freedom(units), (units.y.T - mean) ** 2 + var
    variance = (freedom * squared_scale(units) + squares) / (freedom + 1)
    is_heavy = units.seen & (squared_scale(units) < stated_variances(units)).T
    return np.ascontiguousarray(np.where(is_heavy, np.sqrt(variance).T, units.se))
