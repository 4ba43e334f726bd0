"""The levels' effects at a fit's coefficients, with their errors."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.regression.inference.prediction import PredictionError
from shrinkwise.regression.levels.effects import FactorEffects, LevelEffects
from shrinkwise.regression.levels.rows import LevelRows

# A level with fewer rows keeps no loadings, which would show those rows to any reader of a saved
# model. Its own error is so large that the coefficients' part hardly matters.
_FEWEST_ROWS_FOR_LOADINGS = 3
_MOST_SHARE_USED = 0.9  # of the rows, by the other factors' levels


def fit_effects(rows: LevelRows, coefficients: Floats, error: PredictionError) -> LevelEffects:
    """Those that go with some working coefficients, shrunk or not."""
    census, partialling, shrunk, working = (
        rows.census,
        rows.partialling,
        rows.variances,
        rows.working,
    )
    noise = shrunk.noise_variance if shrunk else error.noise_variance
    effects = partialling.loadings @ np.append(-working.coordinates.lift(coefficients), 1.0)
    used_df, has_sets = partialling.used_df(), bool(rows.connected_sets.any())
    factors = []
    for place, (factor, span) in enumerate(partialling.spans()):
        counts, loadings = census.counts[factor], partialling.loadings[span, :-1]
        precision = partialling.precision[span]
        used = min((sum(used_df.values()) - used_df[factor]) / working.rows_used, _MOST_SHARE_USED)
        given_others = noise / ((1 - used) * partialling.weights[span] + precision)
        own, given_terms, variance, df = effects[span], given_others, None, max(len(factor) - 1, 1)
        if shrunk and factor in census.shrunk:
            at = census.shrunk.index(factor)
            variance, df = noise * shrunk.ratios[at], shrunk.freedom[at]
            own = own if variance else np.zeros(len(own))
            given_terms = noise * shrunk.level_variances[span]
            # Prasad and Rao's allowance for an estimated variance, which keeps a width at 0.
            unshrunk = precision * shrunk.level_variances[span]
            ratio_variance = 2 * shrunk.marginals[at] ** 2 / df
            errors = (
                given_terms + 2 * noise * ratio_variance * shrunk.informations[span] * unshrunk**2
            )
        else:
            errors = given_terms
        # The first absorbed factor is shown with the intercept, and so where every term is 0.
        origin = working.shift[:-1] if place == 0 and variance is None else 0.0
        errors = errors + (((loadings + origin) @ error.covariance_root.T) ** 2).sum(axis=1)
        factors.append(
            FactorEffects(
                grouping=factor,
                variance=None if variance is None else float(variance),
                df=float(df),
                counts=counts,
                effects=own,
                errors=np.sqrt(errors),
                given_others=given_others,
                given_terms=given_terms,
                loadings=np.where(counts[:, None] < _FEWEST_ROWS_FOR_LOADINGS, 0.0, loadings),
                connected_sets=rows.connected_sets[span] if has_sets and variance is None else None,
            )
        )
    return LevelEffects(tuple(factors), noise, error.df)
