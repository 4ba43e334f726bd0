"""The totals that every fit starts from."""

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import lean_kernel
from shrinkwise.estimates.kernels import lanes
from shrinkwise.estimates.kernels.simd import WIDTH, fill, total, where


@lean_kernel
def tally(y: Floats, se: Floats, spare: Floats, out: Floats) -> float:
    """Add each outcome's observed count, Σ y and Σ se² to `out`; return the units with any."""
    used = fill(0.0)
    for start in range(0, len(y), WIDTH):
        observed = fill(0.0)
        for a in range(y.shape[1]):
            value = lanes.column(y, start, a, np.nan, spare)
            error = lanes.column(se, start, a, np.nan, spare)
            seen = (value == value) * (error < np.inf)
            observed += seen
            out[0, a] += total(seen)
            out[1, a] += total(where(seen, value, 0.0))
            out[2, a] += total(where(seen, error * error, 0.0))
        used += observed > 0.0
    return total(used)
