"""`variances` and `effects()`, which fits and saved models share."""

from __future__ import annotations

from abc import ABC, abstractmethod

import pandas as pd
from scipy.special import ndtri

from shrinkwise.core.errors import ShrinkwiseError, check_choice, listing
from shrinkwise.estimates.reading.hierarchy.effects import FactorEffects
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.mixed.levels import RESIDUAL, factor_label


class ComponentTables(ABC):
    """Predictions give those of the fit."""

    @property
    @abstractmethod
    def _as_rule(self) -> ShrinkageRule: ...

    @property
    def variances(self) -> pd.Series:
        """The variance of each grouping factor's effects, on the scale of `prior`, for one outcome.

        In `groups`, the units are the factor `by`, and "residual" is the variance of a row; yes/no
        rows and counts have none. In `means` and `rates`, "residual" is that of the units' true
        values about their centres. This is lme4's ``VarCorr``, or ``sigma2`` of ``rma.mv``.
        """
        return variance_table(self._as_rule)

    def effects(self, factor: str | None = None) -> pd.DataFrame:
        """Each level's shrunk effect in a term (1|g), on the scale of `prior`: lme4's ``ranef``.

        Parameters
        ----------
        factor : str, optional
            A name in `variances`. It may be left out if there is only one.

        Returns
        -------
        DataFrame
            By level: `estimate`, `se`, `lower` and `upper`, which take the variances as known.
        """
        factors = self._factor_effects
        if not factors:
            raise ShrinkwiseError(
                "effects() is for a model with a term such as (1|school). For each unit's own "
                "effect, take target from estimate."
            )
        if factor is None and len(factors) > 1:
            raise ShrinkwiseError(f"Say which factor: one of {listing(list(map(repr, factors)))}.")
        check_choice("factor", factor := factor or next(iter(factors)), factors)
        found = factors[factor]
        se = found.error_variances**0.5
        half = se * ndtri((1 + self._as_rule.level) / 2)
        limits = {"lower": found.effects - half, "upper": found.effects + half}
        return pd.DataFrame(
            {"estimate": found.effects, "se": se, **limits}, found.levels.index, copy=True
        )

    @property
    def _factor_effects(self) -> dict[str, FactorEffects]:
        return {each.label: each for each in self._as_rule.layout.grouping_factors}


def variance_table(rule: ShrinkageRule) -> pd.Series:
    """By factor."""
    layout = rule.layout
    if len(layout.outcomes) > 1:
        raise ShrinkwiseError("variances is for one outcome. For several, see prior.cov.")
    if layout.centre:
        variances = layout.centre.variances
    elif layout.grouping:
        variances = {factor_label(layout.ids): rule.prior.cov.item()}
        if (of_rows := rule.likelihood.typical_row_variances) is not None:
            variances[RESIDUAL] = of_rows.item()
    else:
        variances = {RESIDUAL: rule.prior.cov.item()}
    return pd.Series(variances, name="variance").rename_axis("factor")
