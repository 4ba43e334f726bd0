"""Student's t as a finite mixture of normals: a quadrature over the unknown noise variance."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.units import Units

# Units with this statistic have t noise with so many degrees of freedom. `se` is its sd.
NOISE_FREEDOM = "noise_freedom"

# Of a variance over its t's squared scale, as `VariancePrior.moderate` bounds it.
_MOST_INFLATION = 3
_NORMAL_FROM = 300.0  # degrees of freedom; the density is then within 6% out to three errors
_STEP_SDS = 1.6  # between nodes, in sds of the log precision: the density is within about 2%
_LOG_DENSITY_REACHED = 16  # the nodes follow the tail until it has fallen by this much
_NO_WEIGHT = -1e300  # the log weight of a node that only other units need


class NoiseNodes(NamedTuple):
    """The variances that each value's noise may have, and their log probabilities: (J, d, n)."""

    variance: Floats
    log_weight: Floats


def has_heavy_tails(units: Units) -> bool:
    """Whether any noise is Student's t, and far enough from normal to be treated so."""
    return NOISE_FREEDOM in units.statistics and bool((noise_freedom(units) < _NORMAL_FROM).any())


def noise_freedom(units: Units) -> Floats:
    """(d, n), and at most the number that stands for normal noise."""
    freedom = np.where(units.seen, units.statistics[NOISE_FREEDOM], _NORMAL_FROM)
    return np.minimum(freedom, _NORMAL_FROM).T


def typical_freedom(units: Units) -> float:
    """The harmonic mean over the observed values."""
    return float(1 / np.mean(1 / noise_freedom(units)[units.seen.T]))


def squared_scale(units: Units) -> Floats:
    """(d, n): that of the t, whose `se` is the root of `VariancePrior.moderate`. 1 if missing."""
    freedom, variance = noise_freedom(units), np.where(units.seen, units.se, 1).T ** 2
    ratio = np.maximum(1 - 2 / freedom, 1 / _MOST_INFLATION)
    return variance * np.where(freedom < _NORMAL_FROM, ratio, 1)


def noise_nodes(units: Units) -> NoiseNodes:
    """The trapezoid rule in the log precision. A value's nodes depend on it alone."""
    freedom, which = np.unique(noise_freedom(units), return_inverse=True)
    sd = np.sqrt(2 / (freedom + 1))
    is_heavy = freedom < _NORMAL_FROM
    last = np.where(is_heavy, np.ceil(_LOG_DENSITY_REACHED * sd / _STEP_SDS + 0.5), -1)
    steps = np.arange(-1, last.max() + 1)[:, None]
    log_precision = np.where(is_heavy, -_STEP_SDS * sd * np.minimum(steps, last), 0)
    precision = np.exp(log_precision)
    log_weight = np.where(steps <= last, freedom / 2 * (1 + log_precision - precision), _NO_WEIGHT)
    log_weight -= np.log(np.exp(log_weight).sum(axis=0))
    return NoiseNodes(squared_scale(units) / precision[:, which], log_weight[:, which])
