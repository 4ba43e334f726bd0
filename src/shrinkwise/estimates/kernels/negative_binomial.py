"""The likelihood of Poisson counts under a gamma prior. The lanes hold units."""

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import helper, lean_kernel
from shrinkwise.estimates.kernels import lanes
from shrinkwise.estimates.kernels.simd import WIDTH, Lanes, where

_SHIFT = 6.0  # from here on, the terms kept of Stirling's series are good to 2e-9
_SERIES_BELOW = 2e-3  # where five terms of log(1 + x) are exact, and 1 + x would lose digits


@lean_kernel
def negative_binomial(
    shape: Floats, rate: Floats, events: Floats, exposure: Floats, spare: Floats, out: Floats
) -> None:
    """Fill `out` (3, m, n): the log-likelihood but for log events!, and its two derivatives.

    The gamma's parameters are (m, n, 1), and the data (n, 1).
    """
    values, in_shape, in_rate = out[0], out[1], out[2]
    for row in range(len(shape)):
        for start in range(0, len(events), WIDTH):
            a = lanes.column(shape[row], start, 0, 1.0, spare)
            b = lanes.column(rate[row], start, 0, 1.0, spare)
            count = lanes.column(events, start, 0, 0.0, spare)
            size = lanes.column(exposure, start, 0, 0.0, spare)
            over_total, ratio = 1.0 / (b + size), size / b
            rising, slope = _log_rising(a, count, where(count > 0.0, size * over_total, 1.0))
            log_total = _log1p(ratio)
            lanes.store(values, row, start, rising - a * log_total, spare)
            lanes.store(in_shape, row, start, slope - log_total, spare)
            lanes.store(in_rate, row, start, (a * ratio - count) * over_total, spare)


@helper
def _log_rising(base: Lanes, steps: Lanes, factor: Lanes) -> tuple[Lanes, Lanes]:
    """The log of factor^steps · Γ(base + steps) / Γ(base), and its derivative in `base`.

    Both arguments of Γ are raised by six, and Stirling's series is differenced term by term.
    """
    (first, first_slope), (last, last_slope) = _six_factors(base), _six_factors(base + steps)
    low, over_last = base + _SHIFT, 1.0 / last
    p, q = 1.0 / low, 1.0 / (low + steps)
    log_ratio, (at_p, slope_p), (at_q, slope_q) = _log1p(steps * p), _stirling(p), _stirling(q)
    value = (low - 0.5) * log_ratio + steps * (lanes.log((low + steps) * factor) - 1.0)
    value += lanes.log(first * over_last) + at_q - at_p
    slope = log_ratio + slope_q - slope_p + first_slope / first - last_slope * over_last
    return where(steps > 0.0, value, 0.0), where(steps > 0.0, slope, 0.0)


@helper
def _six_factors(x: Lanes) -> tuple[Lanes, Lanes]:
    """x (x + 1) … (x + 5), paired from the ends, and its derivative."""
    pair = x * (x + 5.0)
    return pair * (pair + 4.0) * (pair + 6.0), (2.0 * x + 5.0) * ((3.0 * pair + 20.0) * pair + 24.0)


@helper
def _stirling(inverse: Lanes) -> tuple[Lanes, Lanes]:
    """The tails of the series for log Γ(x) and for its derivative, given 1 / x."""
    square = inverse * inverse
    value = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260)))
    return value, -0.5 * inverse - square * (1 / 12 - square * (1 / 120 - square * (1 / 252)))


@helper
def _log1p(x: Lanes) -> Lanes:
    series = x * (1.0 - x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5)))))
    return where(x < _SERIES_BELOW, series, lanes.log(1.0 + x))
