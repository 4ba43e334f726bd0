"""The tables of a model's effects by level, and of their variances."""

from __future__ import annotations

import pandas as pd

from shrinkwise.core.errors import ShrinkwiseError, listing, suggest
from shrinkwise.data.table import free_name
from shrinkwise.mixed.levels import RESIDUAL
from shrinkwise.regression.inference.covariance import t_quantile
from shrinkwise.regression.levels.effects import LevelEffects
from shrinkwise.results.regression.levels import combined_columns


def effect_table(
    levels: LevelEffects | None, name: str | None, intercept: float, level: float
) -> pd.DataFrame:
    """See `RegressionModel.effects`."""
    if levels is None:
        raise ShrinkwiseError(
            "This model has no (1|g) term and nothing absorbed, so it has no effects by level. "
            "Those of an ordinary factor are in coef."
        )
    place = _place_of(name, levels)
    factor = levels.factors[place]
    estimate = factor.effects + (intercept if place == 0 and factor.is_absorbed else 0.0)
    half = t_quantile(levels.df, level) * factor.standard_errors
    table = pd.DataFrame(
        {
            "estimate": estimate,
            "se": factor.standard_errors,
            "lower": estimate - half,
            "upper": estimate + half,
            "rows": factor.counts,
        },
        factor.grouping.levels.index,
    )
    try:
        return table.sort_index()
    except TypeError:  # labels of mixed types have no order
        return table


def variance_series(levels: LevelEffects | None, noise_variance: float) -> pd.Series:
    """See `RegressionModel.variances`."""
    factors = levels.factors if levels else ()
    variances = {each.grouping.label: each.variance for each in factors if not each.is_absorbed}
    variances[free_name(RESIDUAL, variances)] = levels.noise_variance if levels else noise_variance
    return pd.Series(variances, name="variance").rename_axis("factor")


def _place_of(name: str | None, levels: LevelEffects) -> int:
    """A factor's, by its label or by its columns in any order."""
    labels = [each.grouping.label for each in levels.factors]
    if name is None and len(labels) > 1:
        raise ShrinkwiseError(f"Say which factor's effects: one of {listing(labels)}.")
    for place, factor in enumerate(levels.factors):
        columns = set(factor.grouping.levels.columns)
        if name in (None, labels[place]) or columns == set(combined_columns(str(name))):
            return place
    raise ShrinkwiseError(f"The model has no factor {name!r}. {suggest(name, labels)}")
