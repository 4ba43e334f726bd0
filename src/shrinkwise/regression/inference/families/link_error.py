"""What the intervals of a yes/no or count model need."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.triangles import invert_upper
from shrinkwise.regression.estimators.lines import Fitter
from shrinkwise.regression.estimators.penalties import RIDGE
from shrinkwise.regression.glm.deviance import Deviance
from shrinkwise.regression.glm.families import POISSON
from shrinkwise.regression.inference.counts import fit_count_law
from shrinkwise.regression.inference.full_covariances import FullCovariances
from shrinkwise.regression.inference.prediction import PredictionError
from shrinkwise.regression.loss import Expansion, thinned
from shrinkwise.regression.sums.fold_grams import NONE_HELD

_NORMAL_DF = 1e9  # a saved model's are finite
_LAW_ROWS = 5_000  # they place a variance to a few per cent
_LEAST_RIDGE = 1e-10  # of a column's information, so that a wide design's has a root


def working_noise(expansion: Expansion) -> float:
    """The variance of a typical row's working response."""
    return expansion.dispersion * expansion.count / (expansion.curvature * expansion.weight)


def link_error(
    fitter: Fitter, loss: Deviance, covariances: FullCovariances, coefficients: Floats
) -> PredictionError:
    """The error of the linear predictor, and for counts their law about the mean."""
    whole, roles = covariances.whole, loss.rows.reader.roles
    if whole.is_wide:
        root = _ridge_root(fitter, loss, coefficients)
    elif roles.cluster or roles.time:
        root = _dependent_root(covariances)
    else:
        root = np.sqrt(covariances.noise_variance) * whole.inverse_root
    law = None
    if loss.family is POISSON:
        rows = loss.sample.only(thinned(len(loss.sample), _LAW_ROWS))
        law = fit_count_law(rows.responses, loss.family.mean(rows.predictors(coefficients)))
    lifted = np.ascontiguousarray(loss.working.coordinates.lift(root).T)
    return PredictionError(0.0, _NORMAL_DF, lifted, None, 1.0, count_law=law)


def _dependent_root(covariances: FullCovariances) -> Floats:
    """That of the robust covariance, raised to the classical one where few clusters lower it."""
    robust = covariances.robust
    variances, axes = np.linalg.eigh(robust.middle + robust.prior)
    return robust.root @ axes * np.sqrt(np.maximum(variances, covariances.noise_variance))


def _ridge_root(fitter: Fitter, loss: Deviance, coefficients: Floats) -> Floats:
    """With no full model: the posterior covariance under the prior that tuned ridge stands for."""
    working, expansion = loss.working, loss.quadratic(NONE_HELD, coefficients)
    ridge = fitter.paths.chosen(RIDGE) * working.gram.diagonal()[:-1]
    ridge[: working.fixed] = 0.0
    information = expansion.gram[:-1, :-1]
    ridge += fitter.validation.whole.penalties[:-1] + _LEAST_RIDGE * information.diagonal()
    root = invert_upper(np.linalg.cholesky(information + np.diag(ridge)).T)
    return np.sqrt(expansion.dispersion) * root
