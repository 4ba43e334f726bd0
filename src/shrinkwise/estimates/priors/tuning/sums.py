"""What goes into a criterion's pass over the units, and what comes out."""

from typing import NamedTuple

from shrinkwise.core.arrays import Floats, Ints


class NormalPriors(NamedTuple):
    """The m normal priors to evaluate."""

    weighting: Ints  # (m,) the weighting of the units that each is judged under
    cov: Floats  # (m, d, d)
    slope: Floats  # (m,)


class KernelSums(NamedTuple):
    """What a kernel adds up, with a row per prior."""

    value: Floats
    information: Floats
    score: Floats
    gradient: Floats
