"""Selection at a false discovery rate."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Bools, Floats


def benjamini_hochberg(p_values: Floats, rate: float) -> Bools:
    """The p-values that are discoveries at this false discovery rate."""
    ordered = np.sort(p_values)
    allowed = ordered <= rate * np.arange(1, len(ordered) + 1) / len(ordered)
    return p_values <= ordered[allowed].max(initial=-1)


def select_at_rate(false_probability: Floats, rate: float) -> Bools:
    """The largest set whose mean probability of being a false discovery is at most `rate`."""
    ordered = np.sort(false_probability)
    allowed = np.cumsum(ordered) <= rate * np.arange(1, len(ordered) + 1)
    allowed[:-1] &= ordered[:-1] < ordered[1:]  # equal units are taken together or not at all
    return false_probability <= ordered[allowed].max(initial=-1)
