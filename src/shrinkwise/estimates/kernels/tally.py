"""The totals that every fit starts from."""

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import lean_kernel
from shrinkwise.estimates.kernels import lanes
from shrinkwise.estimates.kernels.simd import WIDTH, both, count, fill, is_number, total, where


@lean_kernel
def tally(y: Floats, se: Floats, spare: Floats, out: Floats) -> float:
    """Add each outcome's observed count, Σ y and Σ se² to `out`; return the units with any."""
    counts, sums, noise_sums = out[0], out[1], out[2]
    units_with_data = 0
    for start in range(0, len(y), WIDTH):
        outcomes_seen = fill(0.0)
        for a in range(y.shape[1]):
            value = lanes.column(y, start, a, np.nan, spare)
            error = lanes.column(se, start, a, np.nan, spare)
            seen = both(is_number(value), error < np.inf)
            outcomes_seen = where(seen, outcomes_seen + 1.0, outcomes_seen)
            counts[a] += count(seen)
            sums[a] += total(where(seen, value, 0.0))
            noise_sums[a] += total(where(seen, error * error, 0.0))
        units_with_data += count(outcomes_seen > 0.0)
    return float(units_with_data)
