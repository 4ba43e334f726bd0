"""The critical value of Armstrong, Kolesár and Plagborg-Møller's robust interval."""

import math

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import helper, kernel

_GOLDEN = (math.sqrt(5) - 1) / 2
_SCAN = 24


@kernel
def critical_values(m2: Floats, kappa: Floats, alpha: float, z: float, out: Floats) -> None:
    """The least χ whose worst non-coverage is `alpha`, by regula falsi; z is that for no bias."""
    for i in range(len(m2)):
        low, high = z, math.sqrt((1 + m2[i]) / alpha) + z
        at_low = _worst_miss(m2[i], kappa[i], low) - alpha
        at_high = _worst_miss(m2[i], kappa[i], high) - alpha
        chi, last_side = z, 0
        for step in range(200 if at_low > 1e-14 else 0):
            chi = (low * at_high - high * at_low) / (at_high - at_low)
            chi = (low + high) / 2 if step < 4 or step % 8 == 7 else chi
            excess = _worst_miss(m2[i], kappa[i], chi) - alpha
            if abs(excess) < 1e-11 * alpha or high - low < 1e-11 * chi:
                break
            if excess > 0:
                low, at_low, at_high = chi, excess, at_high / (2 if last_side > 0 else 1)
            else:
                high, at_high, at_low = chi, excess, at_low / (2 if last_side < 0 else 1)
            last_side = 1 if excess > 0 else -1
        out[i] = chi


@helper
def _miss(bias: float, chi: float) -> float:
    return (math.erfc((chi + bias) / math.sqrt(2)) + math.erfc((chi - bias) / math.sqrt(2))) / 2


@helper
def _miss_on_two_points(far: float, m2: float, variance: float, chi: float) -> float:
    """Non-coverage when b² has mean m2 and at most this variance, with an atom at b = `far`."""
    gap = far * far - m2
    near = max(m2 - variance / gap, 0.0)
    share = (m2 - near) / (far * far - near)
    return share * _miss(far, chi) + (1 - share) * _miss(math.sqrt(near), chi)


@helper
def _worst_miss(m2: float, kappa: float, chi: float) -> float:
    """The worst law of the bias has two atoms, so one search, over the far one, finds it."""
    least = math.sqrt(m2)
    best = _miss(least, chi)
    if m2 == 0 or kappa <= 1:
        return best
    variance = (kappa - 1) * m2 * m2
    # Non-coverage climbs only within a few units of χ.
    low, high = max(least * (1 + 1e-9), chi - 6), max(least, chi) + 7
    step, peak, top = (high - low) / _SCAN, 0, -1.0
    for k in range(_SCAN + 1):
        miss = _miss_on_two_points(low + k * step, m2, variance, chi)
        if miss > top:
            peak, top = k, miss
    low, high = low + max(peak - 1, 0) * step, low + (peak + 1) * step
    left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
    at_left = _miss_on_two_points(left, m2, variance, chi)
    at_right = _miss_on_two_points(right, m2, variance, chi)
    for _ in range(34):
        if at_left > at_right:
            high, right, at_right = right, left, at_left
            left = high - _GOLDEN * (high - low)
            at_left = _miss_on_two_points(left, m2, variance, chi)
        else:
            low, left, at_left = left, right, at_right
            right = low + _GOLDEN * (high - low)
            at_right = _miss_on_two_points(right, m2, variance, chi)
    return max(best, top, at_left, at_right)
