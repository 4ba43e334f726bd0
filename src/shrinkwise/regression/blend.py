"""The blend's weights: least cross-validated error, steadied by a little prior preference.

Weights that only minimise the error chase its noise, at a cost of a few noise variances. That is
a large share of the risk when the signal is weak or the columns are few. The constants below are
in noise variances, so they fade beside real differences. They were set by simulation.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.simplex import simplex_weights

_PULL = 4.0  # times the squared distance from the preferred weights
_SEARCH_PRICE = 4.0  # a searched sub-model jumps with the data, so its error is the noisiest
_MINIMAL_CREDIT = 6.0  # a tuned penalty can always match the minimal model, so would always win
_FEW_COLUMNS = 2.5  # up to here nothing can be relied on to beat least squares
_LASSO_SHARE = 0.6


class Recipe(NamedTuple):
    """An estimator with nothing left to tune. "minimal" has only the terms that are always kept."""

    estimator: str
    select: str | None = None
    point: int = 0  # on the grid of penalties

    @property
    def is_searched(self) -> bool:
        """Whether it has a sub-model that was chosen from the data."""
        return self.select not in (None, "given")

    def __str__(self) -> str:
        return f"{self.estimator} ({self.select})" if self.is_searched else self.estimator


def blend_weights(recipes: Sequence[Recipe], products: Floats, rows: int, columns: int) -> Floats:
    """Weigh the recipes by the `products` of their held-out residuals, summed over `rows`.

    `columns` counts those that may be shrunk.
    """
    errors = products.diagonal()
    noise = max(errors.min(), 1e-14 * errors.max(), 1e-290) / rows
    few = _FEW_COLUMNS / max(columns, _FEW_COLUMNS)
    full = few**2 if Recipe("full") in recipes else 0.0
    shares = {
        "full": full,
        "lasso": _LASSO_SHARE * (1 - full),
        "ridge": (1 - _LASSO_SHARE) * (1 - full),
    }
    preferred = np.array([shares.get(recipe.estimator, 0.0) for recipe in recipes])
    prices = np.array([_SEARCH_PRICE * recipe.is_searched for recipe in recipes])
    prices[[recipe.estimator == "minimal" for recipe in recipes]] = -_MINIMAL_CREDIT * (1 - few)
    quadratic = products / noise + _PULL * np.eye(len(recipes))
    return simplex_weights(quadratic, prices / 2 - _PULL * preferred)
