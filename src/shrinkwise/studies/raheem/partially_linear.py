"""The simulation: the Stein family as the sub-model fails, and positive-part against the lasso."""

from collections.abc import Iterable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import check_whole
from shrinkwise.studies.options import Progress, checked_progress, checked_sizes
from shrinkwise.studies.raheem.design import PartiallyLinearDesign
from shrinkwise.studies.raheem.figures import mse_against_distance, positive_against_lasso
from shrinkwise.studies.simulation import LEAST_REPEATS, ratio_to_first, simulate
from shrinkwise.studies.study import Study
from shrinkwise.theory.stein import STEIN_FAMILY

# The settings of the table `distance`: closest where the estimators change places.
DISTANCES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.8, 1, 2, 4)
_MAIN, _DOUBTFUL = 4, 9
# The numbers of terms in the table `lasso`: from few doubtful ones to many.
MAIN_COUNTS, DOUBTFUL_COUNTS = (4, 10), (3, 9, 15)
MOST_LASSO_REPEATS = 200  # each one cross-validates a whole path
_LEAST_RESIDUAL_DF = 5  # below this, a few wild fits dominate the mean squared error
_LEAST_SIZE = 30  # leaves the table `distance` more than those degrees of freedom


def partially_linear(
    *,
    seed: int = 0,
    repeats: int = 500,
    sizes: Iterable[int] = (50, 100, 200),
    progress: Progress | None = None,
) -> Study:
    """Simulate the error of the main coefficients in a partially linear model.

    Relative MSE is the full model's mean squared error over an estimator's, so above 1 is better.

    Parameters
    ----------
    seed : int, default 0
    repeats : int, default 500
        Data sets for each setting. The table `lasso` takes at most 200.
    sizes : list of int, default (50, 100, 200)
        Numbers of rows, 30 or more. The table `distance` uses the first. `lasso` uses all, and
        leaves out settings with fewer than 5 residual degrees of freedom.
    progress : callable, optional
        Called as ``progress(done, total)``.

    Returns
    -------
    Study
        `distance` has the six estimators' `relative_mse`, its Monte Carlo error `se` and its
        `asymptotic` value, with 4 main and 9 doubtful terms, as the first doubtful coefficient
        Δ* grows. `lasso` sets positive-part beside the cross-validated lasso at Δ* = 0, by the
        numbers of rows and of terms. Each table has a figure of its name.
    """
    check_whole("seed", seed, 0)
    check_whole("repeats", repeats, LEAST_REPEATS)
    sizes = checked_sizes(sizes, least=_LEAST_SIZE)
    by_distance = [
        PartiallyLinearDesign(sizes[0], _MAIN, _DOUBTFUL, distance, STEIN_FAMILY)
        for distance in DISTANCES
    ]
    against_lasso = [
        PartiallyLinearDesign(size, main, doubtful, 0, ("full", "positive", "lasso"))
        for main, size, doubtful in product(MAIN_COUNTS, sizes, DOUBTFUL_COUNTS)
    ]
    against_lasso = [design for design in against_lasso if design.residual_df >= _LEAST_RESIDUAL_DF]
    plan = dict.fromkeys(by_distance, repeats) | dict.fromkeys(
        against_lasso, min(repeats, MOST_LASSO_REPEATS)
    )
    losses = simulate(plan, seed, checked_progress(progress))

    distance = pd.concat(
        [_family_rows(each, losses[each]) for each in by_distance], ignore_index=True
    )
    lasso = pd.DataFrame([_lasso_row(each, losses[each]) for each in against_lasso])
    drawings = {
        "distance": partial(mse_against_distance, distance, _asymptotic_curves(by_distance[0])),
        "lasso": partial(positive_against_lasso, lasso),
    }
    return Study({"distance": distance, "lasso": lasso}, drawings)


def _family_rows(design: PartiallyLinearDesign, losses: Floats) -> pd.DataFrame:
    relative, se = ratio_to_first(losses)
    return pd.DataFrame(
        {
            "n": design.size,
            "distance": float(design.distance),
            "repeats": len(losses),
            "estimator": design.estimators,
            "relative_mse": relative,
            "se": se,
            "asymptotic": _asymptotic_relative_mse(design),
        }
    )


def _lasso_row(design: PartiallyLinearDesign, losses: Floats) -> dict[str, float]:
    (_, positive, lasso), (_, positive_se, lasso_se) = ratio_to_first(losses)
    return {
        "main": design.main,
        "n": design.size,
        "doubtful": design.doubtful,
        "repeats": len(losses),
        "positive": positive,
        "positive_se": positive_se,
        "lasso": lasso,
        "lasso_se": lasso_se,
    }


def _asymptotic_relative_mse(design: PartiallyLinearDesign) -> Floats:
    risks = np.array([design.asymptotic_risk(estimator) for estimator in design.estimators])
    return risks[0] / risks


def _asymptotic_curves(design: PartiallyLinearDesign) -> pd.DataFrame:
    distances = max(DISTANCES) * np.linspace(0, 1, 60) ** 2  # closest where the curves bend
    curves = [_asymptotic_relative_mse(design._replace(distance=each)) for each in distances]
    return pd.DataFrame(curves, distances, design.estimators)
