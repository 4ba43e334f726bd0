"""A scikit-learn regressor. It needs the extra: pip install 'shrinkwise[sklearn]'."""

from __future__ import annotations

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.table import free_name
from shrinkwise.formula.expressions import quote
from shrinkwise.results.regression import regress

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("Install scikit-learn first: pip install 'shrinkwise[sklearn]'") from error

__all__ = ["ShrinkageRegressor"]


class ShrinkageRegressor(RegressorMixin, BaseEstimator):
    """`shrinkwise.regress` for pipelines and grid searches.

    The columns of an array are named x0, x1, …, as scikit-learn names them. A pandas frame keeps
    its names, and its text columns are factors. There is no `sample_weight`, since scikit-learn's
    are counts of repeated rows and those of `regress` are precisions.

    Parameters
    ----------
    estimator : str, default "auto"
        As in `regress`.
    terms : str, default "."
        The right-hand side of the formula, such as ". + s(x0)".
    sub, select, keep, test, alpha, penalty, folds, seed
        As in `regress`. `alpha` is the pretest's level; the λ of lasso and ridge is `penalty`.

    Attributes
    ----------
    model_ : RegressionModel
        The fitted model. It holds no training rows.
    coef_ : ndarray
        A coefficient for each column of the design; 0 for an aliased one.
    intercept_ : float
    sub_terms_ : list of str
        The terms of the sub-model.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> ShrinkageRegressor("full").fit(X, 2 * X[:, 0]).coef_.round(6)[0].item()
    2.0
    """

    def __init__(
        self,
        estimator: str = "auto",
        *,
        terms: str = ".",
        sub: str | None = None,
        select: str | None = None,
        keep: str | None = None,
        test: str | None = None,
        alpha: float | None = None,
        penalty: float | None = None,
        folds: int = 10,
        seed: int = 0,
    ) -> None:
        self.estimator = estimator
        self.terms = terms
        self.sub = sub
        self.select = select
        self.keep = keep
        self.test = test
        self.alpha = alpha
        self.penalty = penalty
        self.folds = folds
        self.seed = seed

    def fit(self, X: ArrayLike | pd.DataFrame, y: ArrayLike) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : (n, p) array or DataFrame
        y : (n,) array

        Returns
        -------
        self
        """
        values = validate_data(self, y=y, y_numeric=True)
        frame = self._frame(X, reset=True)
        if len(values) != len(frame):
            raise ShrinkwiseError(f"X has {len(frame):,} rows but y has {len(values):,}.")
        response = free_name("y", frame.columns)
        options = self.get_params()
        formula = f"{quote(response)} ~ {options.pop('terms').strip().removeprefix('~')}"
        fit = regress(formula, frame.assign(**{response: values}), **options)
        self.model_, self.sub_terms_ = fit.model, fit.sub_terms
        self.coef_ = fit.coef.reindex(fit.model.design.names, fill_value=0.0).to_numpy(copy=True)
        self.intercept_ = float(fit.coef.iloc[0]) if fit.model.design.has_intercept else 0.0
        return self

    def predict(self, X: ArrayLike | pd.DataFrame) -> Floats:
        """Predict the response.

        Parameters
        ----------
        X : (n, p) array or DataFrame

        Returns
        -------
        (n,) ndarray
        """
        check_is_fitted(self)
        return self.model_.predict(self._frame(X, reset=False))

    def _frame(self, X: ArrayLike | pd.DataFrame, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame) and X.select_dtypes(["number", "bool"]).shape != X.shape:
            checked = validate_data(self, X, reset=reset, skip_check_array=True)  # it has text
        else:
            fewest_rows = 2 if reset else 1
            checked = validate_data(
                self, X, reset=reset, dtype=np.float64, ensure_min_samples=fewest_rows
            )
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(checked.shape[1])])
        return pd.DataFrame(checked, copy=False).set_axis(names, axis=1)
