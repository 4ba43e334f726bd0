"""The totals that every fit starts from."""

import numpy as np

from shrinkwise.arrays import Floats
from shrinkwise.jit import kernel


@kernel
def tally(y: Floats, se: Floats, out: Floats) -> int:
    """Add each outcome's observed count, Σ y and Σ se² to `out`; return the units with any."""
    for a in range(y.shape[1]):
        count, total, variance = 0.0, 0.0, 0.0
        for i in range(len(y)):
            present = (y[i, a] == y[i, a]) & (se[i, a] < np.inf)
            count += present
            total += y[i, a] if present else 0.0
            variance += se[i, a] * se[i, a] if present else 0.0
        out[0, a], out[1, a], out[2, a] = count, total, variance
    for a in range(y.shape[1]):
        if out[0, a] == len(y):
            return len(y)
    used = 0
    for i in range(len(y)):
        for a in range(y.shape[1]):
            if y[i, a] == y[i, a] and se[i, a] < np.inf:
                used += 1
                break
    return used
