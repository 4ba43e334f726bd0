"""Rising factorials, from which the beta-binomial likelihood is made."""

import math

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import kernel


@kernel
def log_rising(base: Floats, steps: Floats, value: Floats, derivative: Floats) -> None:
    """log Γ(base + steps) − log Γ(base) and its derivative in `base` (m, n), for whole steps (n,).

    Stirling's series is differenced term by term, so a huge base costs no digits.
    """
    for row in range(len(base)):
        for i in range(len(steps)):
            low, left, product, slope = base[row, i], steps[i], 1.0, 0.0
            while left > 0 and (low < 20 or left < 3):
                product, slope = product * low, slope + 1 / low
                low, left = low + 1, left - 1
            total = math.log(product) if product != 1 else 0.0
            if left > 0:
                ratio, p, q = math.log1p(left / low), 1 / low, 1 / (low + left)
                total += (low - 0.5) * ratio + left * (math.log(low + left) - 1)
                total += (q - p) / 12 - (q**3 - p**3) / 360 + (q**5 - p**5) / 1260
                slope += ratio + (p - q) / 2 + (p**2 - q**2) / 12 - (p**4 - q**4) / 120
            value[row, i], derivative[row, i] = total, slope
