"""The paper's three ways to tune a normal prior, and its error covariances."""

from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats

# Options of `means`. The paper's prior is diagonal, and its loss is unscaled.
PAPER_METHODS: dict[str, dict[str, Any]] = {
    name: {"method": method, "prior_cov": "diagonal", "loss": "raw"}
    for name, method in (("SURE", "sure"), ("moments", "moments"), ("ML", "ml"))
}


def covariances(se: Floats, corr: Floats) -> Floats:
    """The matrices A, (N, 2, 2), from standard errors (N, 2) and correlations (N,)."""
    correlations = np.where(np.eye(2, dtype=bool), 1.0, corr[:, None, None])
    return se[:, :, None] * correlations * se[:, None, :]
