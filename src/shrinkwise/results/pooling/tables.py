"""`coefficients()` and `heterogeneity()`, which fits and saved models share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import pandas as pd

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.levels import find_outcome
from shrinkwise.estimates.pooling.inference import Coefficient, Heterogeneity, PooledInference

NOT_SAVED = (
    "This model was saved without the errors of its coefficients or its heterogeneity, as all "
    "models of format 1 were. Fit and save it again to have them."
)


class PooledTables(ABC):
    """Predictions give those of the units that the prior was fitted to."""

    @property
    @abstractmethod
    def _pooled(self) -> PooledInference | None: ...

    @property
    @abstractmethod
    def _outcomes(self) -> tuple[str, ...]: ...

    def coefficients(self, outcome: str | int | None = None) -> pd.DataFrame:
        """The centre's coefficients. With no covariates, the one row is the pooled effect.

        They are on the scale of `prior`. Under "reml" and "ml", `se` is that of R's
        ``metafor::rma``. Intervals and p-values also allow for the doubt about τ, so with few
        units they are wider than ± 1.96 `se`.

        Parameters
        ----------
        outcome : name or position, optional
            By default all, and several are then the outer level of the index.

        Returns
        -------
        DataFrame
            By term: `estimate`, `se`, `lower`, `upper`, and the `p_value` against 0.
        """
        pooled, picked = self._picked(outcome)
        if not pooled.terms:
            raise ShrinkwiseError(
                "The centre was fixed by toward=, so it has no coefficients to estimate. Leave "
                "toward= out for the pooled effect."
            )
        table = coefficient_table(pooled, self._outcomes)
        return table.loc[picked[0]] if len(picked) == 1 else table

    def heterogeneity(self, outcome: str | int | None = None) -> pd.Series | pd.DataFrame:
        """How far the true values differ, beyond what the covariates explain.

        Parameters
        ----------
        outcome : name or position, optional
            By default all, and several are then the rows of a frame.

        Returns
        -------
        Series
            Their standard deviation `tau`, on the scale of `prior`, with `tau_lower` and
            `tau_upper`; `i2`, from 0 to 1; Cochran's `q` and its `p_value`; and `new_lower` and
            `new_upper`, on the scale of `estimate`, for the true value of a new unit with average
            covariates.
        """
        pooled, picked = self._picked(outcome)
        table = heterogeneity_table(pooled, self._outcomes)
        return table.loc[picked[0]] if len(picked) == 1 else table

    def _picked(self, outcome: str | int | None) -> tuple[PooledInference, list[str]]:
        pooled, names = self._available(), self._outcomes
        places = range(len(names)) if outcome is None else [find_outcome(outcome, names)]
        if not any(pooled.outcomes[at].freedom for at in places):
            raise ShrinkwiseError(
                "The covariates have a coefficient for every unit, so nothing is left to measure "
                "errors by. Use fewer covariates, or merge rare levels."
            )
        return pooled, [names[at] for at in places]

    def _available(self) -> PooledInference:
        if self._pooled is None:
            raise ShrinkwiseError(NOT_SAVED)
        return self._pooled


def coefficient_table(pooled: PooledInference, outcomes: Sequence[str]) -> pd.DataFrame:
    """By outcome and term."""
    index = pd.MultiIndex.from_product([outcomes, pooled.terms], names=["outcome", "term"])
    rows = [row for each in pooled.outcomes for row in each.coefficients]
    return pd.DataFrame(rows, index, list(Coefficient._fields), dtype=float)


def heterogeneity_table(pooled: PooledInference, outcomes: Sequence[str]) -> pd.DataFrame:
    """By outcome."""
    rows = [each.heterogeneity for each in pooled.outcomes]
    return pd.DataFrame(rows, pd.Index(outcomes, name="outcome"), list(Heterogeneity._fields))
