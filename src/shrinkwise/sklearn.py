"""scikit-learn estimators. They need the extra: pip install 'shrinkwise[sklearn]'."""

from __future__ import annotations

from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse, special

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.table import Table, free_name
from shrinkwise.formula.bases import Number
from shrinkwise.formula.expressions import quote
from shrinkwise.results.regression import RegressionModel, regress

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags, check_array
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("Install scikit-learn first: pip install 'shrinkwise[sklearn]'") from error

__all__ = ["ShrinkageClassifier", "ShrinkageRegressor"]


class _ShrinkageModel(BaseEstimator):
    """The parameters, the input checks and the fit that the two estimators share."""

    def __init__(
        self,
        estimator: str = "auto",
        *,
        terms: str = ".",
        sub: str | None = None,
        restrict: str | None = None,
        select: str | None = None,
        keep: str | None = None,
        test: str | None = None,
        alpha: float | None = None,
        penalty: float | None = None,
        time: str | None = None,
        date_order: str | None = None,
        missing: str | None = None,
        folds: int = 10,
        seed: int = 0,
    ) -> None:
        self.estimator = estimator
        self.terms = terms
        self.sub = sub
        self.restrict = restrict
        self.select = select
        self.keep = keep
        self.test = test
        self.alpha = alpha
        self.penalty = penalty
        self.time = time
        self.date_order = date_order
        self.missing = missing
        self.folds = folds
        self.seed = seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.missing is not None
        return tags

    def _fit(
        self, X: Any, values: Floats, sample_weight: ArrayLike | None, family: str
    ) -> tuple[Floats, float]:
        """Set the model and its terms, and return the slopes and the intercept."""
        frame = self._frame(X, reset=True)
        if len(values) != len(frame):
            raise ShrinkwiseError(f"X has {len(frame):,} rows but y has {len(values):,}.")
        features, response = list(frame.columns), free_name("y", frame.columns)
        weights = None if sample_weight is None else _checked_weights(sample_weight, len(frame))
        frame, weights = _merged_if_wide(frame.assign(**{response: values}), weights)
        options = self.get_params()
        formula = f"{quote(response)} ~ {options.pop('terms').strip().removeprefix('~')}"
        fit = regress(formula, frame, family=family, weights=weights, **options)
        self.model_, self.sub_terms_ = fit.model, fit.sub_terms
        intercept = float(fit.coef.iloc[0]) if fit.model.design.has_intercept else 0.0
        return _slopes(fit.model, features), intercept

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if isinstance(nw.from_native(X, pass_through=True), nw.DataFrame):
            X = Table.of(X).to_pandas()
        if isinstance(X, pd.DataFrame) and X.select_dtypes(["number", "bool"]).shape != X.shape:
            checked = validate_data(self, X, reset=reset, skip_check_array=True)  # it has text
        else:
            checked = validate_data(
                self,
                X,
                reset=reset,
                accept_sparse="csr",
                dtype=np.float64,
                ensure_all_finite="allow-nan",
                ensure_min_samples=2 if reset else 1,
            )
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(checked.shape[1])])
        dense = checked.toarray() if sparse.issparse(checked) else checked
        frame = pd.DataFrame(dense, copy=False).set_axis(names, axis=1)
        if self.missing is None:
            fix = "Pass missing='impute' to keep such rows, or missing='drop' to leave them out."
            for name in frame.columns[frame.isna().any()]:
                Table(frame).refuse(frame[name].isna().to_numpy(), name, "NaN or no value", fix)
        return frame


class ShrinkageRegressor(RegressorMixin, _ShrinkageModel):
    """`shrinkwise.regress` for pipelines and grid searches. It always fits by least squares.

    The columns of an array are named x0, x1, …, as scikit-learn names them. A pandas, polars or
    Arrow frame keeps its names, and its text columns are factors. Sparse input is made dense.

    Parameters
    ----------
    estimator : str, default "auto"
        As in `regress`.
    terms : str, default "."
        The right-hand side of the formula, such as ". + s(x0)".
    missing : {"impute", "drop"}, optional
        By default a missing value in X is an error, in `fit` and in `predict`. With "drop", its
        row is left out of the fit and is predicted as NaN.
    sub, restrict, select, keep, test, alpha, penalty, time, date_order, folds, seed
        As in `regress`. `alpha` is the pretest's level; the λ of lasso and ridge is `penalty`.

    Attributes
    ----------
    model_ : RegressionModel
        The fitted model. It holds no training rows.
    coef_ : ndarray
        The slope on each column of X: 0 if it is not used, and NaN if it has no slope of its own,
        as with a factor or a spline. `model_.coef` has every coefficient by name.
    intercept_ : float
    sub_terms_ : list of str
        The terms of the sub-model.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> ShrinkageRegressor("full").fit(X, 2 * X[:, 0]).coef_.round(6)[0].item()
    2.0
    """

    def fit(
        self, X: ArrayLike | pd.DataFrame, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : (n, p) array, sparse matrix or frame
        y : (n,) array
        sample_weight : (n,) array, optional
            The `weights` of `regress`. Least squares takes a weight of 2 as two copies of the
            row, but cross-validation holds the row out whole, and tests count it once.

        Returns
        -------
        self
        """
        values = validate_data(self, y=y, y_numeric=True)
        self.coef_, self.intercept_ = self._fit(X, values, sample_weight, "gaussian")
        return self

    def predict(
        self, X: ArrayLike | pd.DataFrame, *, interval: bool = False, level: float = 0.95
    ) -> Floats | pd.DataFrame:
        """Predict the response.

        Parameters
        ----------
        X : (n, p) array, sparse matrix or frame
        interval : bool, default False
            Whether to add an interval for each new observation.
        level : float, default 0.95

        Returns
        -------
        (n,) ndarray or DataFrame
            With `interval`, a frame of `prediction`, `lower` and `upper`.
        """
        check_is_fitted(self)
        return self.model_.predict(self._frame(X, reset=False), interval=interval, level=level)


class ShrinkageClassifier(ClassifierMixin, _ShrinkageModel):
    """`shrinkwise.regress` with family="binomial", for two classes.

    It has the parameters of `ShrinkageRegressor`, and reads X in the same way. For more classes,
    wrap it in scikit-learn's `OneVsRestClassifier`.

    Attributes
    ----------
    classes_ : (2,) ndarray
        In sorted order. The model is of the second.
    coef_ : (1, p) ndarray
    intercept_ : (1,) ndarray
        On the scale of the log odds.
    model_, sub_terms_
        As in `ShrinkageRegressor`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> model = ShrinkageClassifier().fit(X, np.where(X[:, 0] > 0, "high", "low"))
    >>> model.predict([[2, 0, 0, 0]]).tolist()
    ['high']
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(
        self, X: ArrayLike | pd.DataFrame, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X, sample_weight
            As in `ShrinkageRegressor.fit`.
        y : (n,) array of two labels

        Returns
        -------
        self
        """
        labels = validate_data(self, y=y)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) > 2:
            raise ShrinkwiseError(
                f"Only binary classification is supported. y has {len(classes):,} classes: wrap "
                "this estimator in sklearn.multiclass.OneVsRestClassifier."
            )
        weights = None if sample_weight is None else _checked_weights(sample_weight, len(codes))
        if np.count_nonzero(np.bincount(codes, weights)) < 2:
            raise ShrinkwiseError("y has only one class with any weight, and a fit needs two.")
        slopes, intercept = self._fit(X, codes.astype(np.float64), weights, "binomial")
        self.classes_, self.coef_, self.intercept_ = classes, slopes[None], np.array([intercept])
        return self

    def decision_function(self, X: ArrayLike | pd.DataFrame) -> Floats:
        """The log odds of the second class in each row."""
        check_is_fitted(self)
        return self.model_.predict(self._frame(X, reset=False), scale="link")

    def predict_proba(self, X: ArrayLike | pd.DataFrame) -> Floats:
        """The probability of each class, as an (n, 2) array."""
        return special.expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict_log_proba(self, X: ArrayLike | pd.DataFrame) -> Floats:
        """The logs of `predict_proba`, which stay finite where that rounds to 0."""
        return special.log_expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: ArrayLike | pd.DataFrame) -> np.ndarray:
        """The likelier class in each row. A row with a missing value needs missing="impute"."""
        log_odds = self.decision_function(X)
        if (is_unknown := np.isnan(log_odds)).any():
            rows = Table(self._frame(X, reset=False)).name_rows(is_unknown)
            raise ShrinkwiseError(
                f"X has NaN or no value at {rows}, which leaves no class to predict. Pass "
                "missing='impute', or use predict_proba, which gives NaN there."
            )
        return np.where(log_odds > 0, self.classes_[1:], self.classes_[:1])


def _checked_weights(sample_weight: ArrayLike, rows: int) -> Floats:
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ShrinkwiseError(f"X has {rows:,} rows but sample_weight has shape {weights.shape}.")
    if (weights < 0).any() or not weights.any():
        raise ShrinkwiseError(
            "sample_weight must not be negative, and not every weight may be zero."
        )
    return weights


def _merged_if_wide(
    frame: pd.DataFrame, weights: Floats | None
) -> tuple[pd.DataFrame, Floats | None]:
    """Turn copies of a row into its weight, if they hide that there are fewer rows than columns.

    Cross-validation would otherwise reward a fit that passes through every row.
    """
    if len(frame.head(2 * frame.shape[1]).drop_duplicates()) > frame.shape[1]:
        return frame, weights
    copies = frame.groupby(list(frame.columns), sort=False, dropna=False).ngroup().to_numpy()
    firsts = np.unique(copies, return_index=True)[1]
    if len(firsts) == len(frame) or len(firsts) > frame.shape[1]:
        return frame, weights
    return frame.iloc[firsts], np.bincount(copies, weights).astype(np.float64)


def _slopes(model: RegressionModel, features: list[str]) -> Floats:
    design, coef = model.design, model.coef
    slopes = dict.fromkeys(features, 0.0) | dict.fromkeys(model.columns, np.nan)
    for label, (part, *others) in zip(design.labels, design.terms, strict=True):
        basis = design.bases[part.basis]
        if not others and type(basis) is Number and basis.argument.is_column:
            slopes[label] = coef.get(label, 0.0)
    return np.array([slopes[name] for name in features])
