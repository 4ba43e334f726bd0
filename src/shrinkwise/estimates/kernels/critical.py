"""The critical value of Armstrong, Kolesár and Plagborg-Møller's robust interval."""

import math

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import helper, kernel

# The search for χ.
_MAX_STEPS = 200  # a safeguard, far beyond what the tolerance needs
_TOLERANCE = 1e-11  # relative, in the non-coverage or in χ
_ROUNDING = 1e-14  # an excess of non-coverage this small at z means that there is no bias
# Non-coverage is flat far from the root, where secants crawl: bisect at first, and now and then.
_FIRST_BISECTIONS, _BISECT_EVERY = 4, 8

# The search for the worst law's far atom. Non-coverage climbs from 0 to 1 near χ, within these.
_REACH_BELOW, _REACH_ABOVE = 6, 7
_CLEAR_OF_POLE = 1 + 1e-9  # at b² = m2 the near atom's formula divides by zero
_SCAN_STEPS = 24  # at most about half a standard error each, finer than the peak is wide
_GOLDEN_STEPS = 34  # places the peak within 1e-7, and so its height within rounding
_GOLDEN = (math.sqrt(5) - 1) / 2


@kernel
def critical_values(m2: Floats, kappa: Floats, alpha: float, z: float, out: Floats) -> None:
    """The rms_bias χ whose worst non-coverage is `alpha`; z is that for no bias.

    By regula falsi in its Illinois form: an end that stays twice running has its excess halved.
    """
    for i in range(len(m2)):
        low, high = z, math.sqrt((1 + m2[i]) / alpha) + z  # by Chebyshev's inequality
        at_low = _worst_noncoverage(m2[i], kappa[i], low) - alpha
        at_high = _worst_noncoverage(m2[i], kappa[i], high) - alpha
        chi, low_moved, high_moved = z, False, False
        if at_low > _ROUNDING:
            for step in range(_MAX_STEPS):
                if step < _FIRST_BISECTIONS or (step + 1) % _BISECT_EVERY == 0:
                    chi = (low + high) / 2
                else:
                    chi = (low * at_high - high * at_low) / (at_high - at_low)
                excess = _worst_noncoverage(m2[i], kappa[i], chi) - alpha
                if abs(excess) < _TOLERANCE * alpha or high - low < _TOLERANCE * chi:
                    break
                if excess > 0:
                    if low_moved:
                        at_high /= 2
                    low, at_low, low_moved, high_moved = chi, excess, True, False
                else:
                    if high_moved:
                        at_low /= 2
                    high, at_high, low_moved, high_moved = chi, excess, False, True
        out[i] = chi


@helper
def _noncoverage(bias: float, chi: float) -> float:
    """The chance that a standard normal plus `bias` falls outside ±χ."""
    return (math.erfc((chi + bias) / math.sqrt(2)) + math.erfc((chi - bias) / math.sqrt(2))) / 2


@helper
def _on_two_atoms(far: float, m2: float, variance: float, chi: float) -> float:
    """Non-coverage when b² has mean m2 and at most this variance, with an atom at b = `far`."""
    gap = far * far - m2
    near = max(m2 - variance / gap, 0.0)
    share = (m2 - near) / (far * far - near)
    return share * _noncoverage(far, chi) + (1 - share) * _noncoverage(math.sqrt(near), chi)


@helper
def _worst_noncoverage(m2: float, kappa: float, chi: float) -> float:
    """The worst law of the bias has two atoms, so one search, over the far one, finds it."""
    rms_bias = math.sqrt(m2)
    on_one_atom = _noncoverage(rms_bias, chi)
    if m2 == 0 or kappa <= 1:
        return on_one_atom
    variance = (kappa - 1) * m2 * m2
    low, high = (
        max(rms_bias * _CLEAR_OF_POLE, chi - _REACH_BELOW),
        max(rms_bias, chi) + _REACH_ABOVE,
    )
    step, peak, at_peak = (high - low) / _SCAN_STEPS, 0, -1.0
    for k in range(_SCAN_STEPS + 1):
        at_step = _on_two_atoms(low + k * step, m2, variance, chi)
        if at_step > at_peak:
            peak, at_peak = k, at_step
    low, high = low + max(peak - 1, 0) * step, low + (peak + 1) * step
    left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
    at_left = _on_two_atoms(left, m2, variance, chi)
    at_right = _on_two_atoms(right, m2, variance, chi)
    for _ in range(_GOLDEN_STEPS):
        if at_left > at_right:
            high, right, at_right = right, left, at_left
            left = high - _GOLDEN * (high - low)
            at_left = _on_two_atoms(left, m2, variance, chi)
        else:
            low, left, at_left = left, right, at_right
            right = low + _GOLDEN * (high - low)
            at_right = _on_two_atoms(right, m2, variance, chi)
    return max(on_one_atom, at_peak, at_left, at_right)
