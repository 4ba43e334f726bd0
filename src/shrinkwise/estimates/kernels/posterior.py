"""Each unit's density and posterior under each component of a mixture of normals."""

import math

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import helper, lean_kernel
from shrinkwise.estimates.kernels import lanes
from shrinkwise.estimates.kernels.simd import WIDTH, Lanes, fill, sqrt, where

_LOG_2PI = math.log(2 * math.pi)


@lean_kernel
def component_posteriors(
    y: Floats, se: Floats, corr: Floats, x: Floats, follow: Floats,
    known: tuple[int, ...], memory: Floats,
    centre_variance: Floats, coef: Floats, slope: float, shift: Floats, cov: Floats, loss: Floats,
    density: Floats, mean: Floats, var: Floats, cross: Floats, precisions: Floats,
) -> None:  # fmt: skip
    """Fill the outputs that are not empty. Their last axis is the unit.

    density (K, n) is the log density of the observed outcomes; mean and var (K, d, n) cover all
    outcomes; cross (K, n) is the part of tr(loss · covariance) off the diagonal, over observed
    outcomes; precisions (d, d, n) is the last component's (A + Λ)⁻¹. `centre_variance` (n, d),
    if it has columns, is added to the diagonal of each unit's Λ.
    """
    d = len(known) if len(known) > 0 else y.shape[1]
    spare, vectors, matrices, design = lanes.divide(memory, d, len(coef))
    values, errors, residual, u, pivots, row, centre, variance, added = vectors
    noise, precision, widened = matrices[:3]
    widens = centre_variance.shape[1] > 0
    log_normaliser = off_diagonal = fill(0.0)

    first = 0
    while first < len(cov):
        # Components with one covariance share an inverse, as do units with the same noise.
        last = first + 1
        while last < len(cov) and _same(cov[last], cov[first]):
            last += 1
        for start in range(0, len(y), WIDTH):
            new_noise = lanes.load(y, se, corr, x, start, spare, values, errors, noise, design)
            spread = lanes.load_spread(follow, start, slope, spare)
            root_spread = sqrt(spread) if slope != 0 else spread
            if new_noise or slope != 0 or widens:
                if widens:
                    _widen(noise, centre_variance, start, spare, added, widened)
                known_part = widened if widens else noise
                lanes.invert_marginal(
                    cov[first], spread, known_part, errors, precision, pivots, row
                )
                if len(density) > 0:
                    log_normaliser = lanes.log_product(pivots)
                    for a in range(d):
                        log_normaliser += where(errors[a] > 0.0, _LOG_2PI, 0.0)
                if len(var) > 0:
                    off_diagonal = _covariance(
                        cov[first], spread, widens, added, noise, errors, precision, loss,
                        variance, row,
                    )  # fmt: skip
            for a in range(d):
                centre[a] = lanes.predict(design, coef, a)

            for k in range(first, last):
                for a in range(d):
                    residual[a] = values[a] - centre[a] - root_spread * shift[k, a]
                lanes.apply(precision, residual, u)
                if len(density) > 0:
                    log_density = -0.5 * (log_normaliser + lanes.dot(residual, u))
                    lanes.store(density, k, start, log_density, spare)
                if len(mean) > 0:
                    for a in range(d):
                        deviation = root_spread * shift[k, a] + spread * lanes.combine(cov[k, a], u)
                        if widens:
                            deviation += added[a] * u[a]
                        lanes.store(mean[k], a, start, centre[a] + deviation, spare)
                if len(var) > 0:
                    for a in range(d):
                        lanes.store(var[k], a, start, variance[a], spare)
                if len(cross) > 0:
                    lanes.store(cross, k, start, off_diagonal, spare)
            for a in range(len(precisions)):
                for b in range(d):
                    lanes.store(precisions[a], b, start, precision[a, b], spare)
        first = last


@helper
def _widen(
    noise: Lanes, centre_variance: Floats, start: int, spare: Floats, added: Lanes, out: Lanes
) -> None:
    """Load `added`, and set out = noise + diag(added)."""
    for a in range(len(added)):
        added[a] = lanes.column(centre_variance, start, a, 0.0, spare)
        for b in range(len(added)):
            out[a, b] = noise[a, b]
        out[a, a] = noise[a, a] + added[a]


@helper
def _covariance(
    cov: Floats, spread: Lanes, widens: bool, added: Lanes, noise: Lanes, errors: Lanes,
    precision: Lanes, loss: Floats, variance: Lanes, gain: Lanes,
) -> Lanes:  # fmt: skip
    """Set the variances, and return the loss's part off the diagonal.

    Λ W A, which loses no digits however small A is, serves where observed; Λ − Λ W Λ elsewhere.
    """
    off_diagonal = fill(0.0)
    for a in range(len(gain)):
        for b in range(len(gain)):
            gain[b] = spread * lanes.combine(cov[a], precision[b])
            if widens:
                gain[b] = gain[b] + added[a] * precision[a, b]
        observed = errors[a] > 0.0
        if_missing = spread * (cov[a, a] - lanes.combine(cov[a], gain))
        if widens:
            if_missing += added[a]
        variance[a] = where(observed, lanes.dot(gain, noise[a]), if_missing)
        for b in range(len(loss)):
            off_diagonal += where(observed, loss[a, b] * lanes.dot(gain, noise[b]), 0.0)
    return off_diagonal


@helper
def _same(left: Floats, right: Floats) -> bool:
    for a in range(len(left)):
        for b in range(a + 1):
            if left[a, b] != right[a, b]:
                return False
    return True
