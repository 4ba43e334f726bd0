"""The levels' effects at a fit's coefficients, with their errors."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.inference.prediction import PredictionError
from shrinkwise.regression.levels.effects import FactorEffects, LevelEffects
from shrinkwise.regression.levels.rows import LevelRows
from shrinkwise.regression.levels.variances import ShrunkVariances

# A level with fewer rows keeps no loadings, which would show those rows to any reader of a saved
# model. Its own error is so large that the coefficients' part hardly matters.
_FEWEST_ROWS_FOR_LOADINGS = 3


def fit_effects(rows: LevelRows, coefficients: Floats, error: PredictionError) -> LevelEffects:
    """Those that go with some working coefficients, shrunk or not."""
    census, partialling, working = rows.census, rows.partialling, rows.working
    noise = rows.variances.noise_variance if rows.variances else error.noise_variance
    effects = partialling.loadings @ np.append(-working.coordinates.lift(coefficients), 1.0)
    own_variances = noise / (partialling.weights + partialling.precision)
    factors = []
    for factor, span in partialling.spans():
        counts, loadings = census.counts[factor], partialling.loadings[span, :-1]
        # The first absorbed factor is shown with the intercept, and so where every term is 0.
        origin = working.shift[:-1] if factor in census.absorbed[:1] else 0.0
        from_terms = (((loadings + origin) @ error.covariance_root.T) ** 2).sum(axis=1)
        has_sets = factor in census.absorbed and rows.connected_sets.any()
        found = FactorEffects(
            grouping=factor,
            variance=None,
            df=max(len(factor) - 1.0, 1.0),
            counts=counts,
            effects=effects[span],
            standard_errors=np.sqrt(own_variances[span] + from_terms),
            given_others=own_variances[span],
            given_terms=own_variances[span],
            loadings=np.where(counts[:, None] < _FEWEST_ROWS_FOR_LOADINGS, 0.0, loadings),
            connected_sets=rows.connected_sets[span] if has_sets else None,
        )
        if rows.variances and factor in census.shrunk:
            place, precision = census.shrunk.index(factor), partialling.precision[span]
            found = _as_shrunk(found, rows.variances, place, span, precision, from_terms)
        factors.append(found)
    return LevelEffects(tuple(factors), noise, error.df)


def _as_shrunk(
    found: FactorEffects,
    variances: ShrunkVariances,
    place: int,
    span: slice,
    precision: Floats,
    from_terms: Floats,
) -> FactorEffects:
    """With its variance, and errors that allow for the other factors and for that variance."""
    noise, df = variances.noise_variance, float(variances.freedom[place])
    variance, given_terms = noise * float(variances.ratios[place]), variances.level_variances[span]
    # Prasad and Rao's allowance for an estimated variance, which keeps a width when that is 0.
    squared_slopes = variances.informations[span] * (precision * given_terms) ** 2
    from_variance = 2 * squared_slopes * (2 * variances.marginals[place] ** 2 / df)
    return replace(
        found,
        variance=variance,
        df=df,
        effects=found.effects if variance else np.zeros(len(precision)),
        standard_errors=np.sqrt(noise * (given_terms + from_variance) + from_terms),
        given_terms=noise * given_terms,
    )
