"""Rising factorials, from which the beta-binomial likelihood is made."""

import math

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import kernel

_STIRLING_FROM = 20  # from here on, the terms kept of the series are good to 1e-10
_FEWEST_STIRLING_STEPS = 3  # fewer factors are quicker to multiply


@kernel
def log_rising(base: Floats, steps: Floats, value: Floats, derivative: Floats) -> None:
    """log Γ(base + steps) − log Γ(base) and its derivative in `base` (m, n), for whole steps (n,).

    Stirling's series is differenced term by term, so a huge base costs no digits.
    """
    for row in range(len(base)):
        for i in range(len(steps)):
            low, remaining, product, slope = base[row, i], steps[i], 1.0, 0.0
            while remaining > 0 and (low < _STIRLING_FROM or remaining < _FEWEST_STIRLING_STEPS):
                product, slope = product * low, slope + 1 / low
                low, remaining = low + 1, remaining - 1
            total = math.log(product) if product != 1 else 0.0
            if remaining > 0:
                log_ratio, p, q = math.log1p(remaining / low), 1 / low, 1 / (low + remaining)
                total += (low - 0.5) * log_ratio + remaining * (math.log(low + remaining) - 1)
                total += (q - p) / 12 - (q**3 - p**3) / 360 + (q**5 - p**5) / 1260
                slope += log_ratio + (p - q) / 2 + (p**2 - q**2) / 12 - (p**4 - q**4) / 120
            value[row, i], derivative[row, i] = total, slope
