"""The options of `regress`, checked against each other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from shrinkwise.core.errors import ShrinkwiseError, check_choice, check_fraction, check_whole
from shrinkwise.data.arguments import ColumnArgument
from shrinkwise.data.dates import DATE_ORDERS
from shrinkwise.formula.equations import Equations
from shrinkwise.mixed.links import GAUSSIAN
from shrinkwise.regression.estimators.catalogue import BLEND, ESTIMATORS, POSITIVE_PART, Estimator
from shrinkwise.regression.estimators.penalties import Penalty
from shrinkwise.regression.estimators.selectors import AIC, BIC, SELECTORS, Selector
from shrinkwise.regression.glm.families import FAMILIES
from shrinkwise.regression.inference.covariance import STANDARD_ERRORS, ErrorKind
from shrinkwise.regression.sums.folds import FEWEST_FOLDS, MOST_FOLDS, FoldPlan
from shrinkwise.theory.stein import F_TEST, ROBUST_TEST, TESTS, SubModelTest

IMPUTE, DROP = "impute", "drop"
_AUTO = "auto"
_DEFAULT_ALPHA = 0.05  # the customary level of a test


@dataclass(frozen=True)
class RegressionRequest:
    """The keyword arguments of `regress`, as the user gave them."""

    sub: str | list[str] | None
    restrict: Equations | None
    family: str
    trials: ColumnArgument | None
    exposure: ColumnArgument | None
    estimator: str
    select: str | None
    keep: str | list[str] | None
    test: str | None
    alpha: float | None
    penalty: float | None
    weights: ColumnArgument | None
    absorb: str | Sequence[str] | None
    cluster: ColumnArgument | Sequence[str] | None
    time: ColumnArgument | None
    lags: int | None
    date_order: str | None
    missing: str | None
    se: str | None
    level: float
    folds: int
    seed: int


@dataclass(frozen=True)
class RegressionOptions:
    """What to fit, with every default filled in."""

    estimator: Estimator
    searches: tuple[Selector, ...]  # for a sub-model, if none is given
    has_sub_model: bool  # whether the estimator uses one, or the user asked for one
    test: SubModelTest
    alpha: float
    given_penalties: dict[str, float]
    errors: ErrorKind | None  # None for the robust kind that suits the rows
    lags: int | None
    level: float
    folds: FoldPlan

    @classmethod
    def of(cls, request: RegressionRequest) -> RegressionOptions:
        """Check a request, refusing any option that the estimator would ignore."""
        _check_values(request)
        has_sub = request.sub is not None or request.restrict is not None
        estimator: Estimator
        if request.estimator == _AUTO:
            estimator = POSITIVE_PART if has_sub else BLEND
        else:
            estimator = ESTIMATORS[request.estimator]
        searches = (SELECTORS[request.select],) if request.select else (AIC, BIC)
        tuned = estimator.penalty or searches[0].penalty
        _refuse_ignored(request, estimator, tuned)
        _refuse_conflicts(request)

        given_penalties = {}
        if tuned and request.penalty is not None:
            given_penalties[tuned.name] = float(request.penalty)
        needs_folds = estimator.is_blend or (tuned is not None and not given_penalties)
        asks_for_sub_model = has_sub or request.select is not None
        uses_sub_model = not (estimator.penalty or estimator.keeps_every_term)
        if request.cluster is not None or request.time is not None:
            test = ROBUST_TEST
        else:
            test = TESTS[request.test] if request.test else F_TEST
        return cls(
            estimator=estimator,
            searches=searches,
            has_sub_model=uses_sub_model or asks_for_sub_model,
            test=test,
            alpha=float(request.alpha or _DEFAULT_ALPHA),
            given_penalties=given_penalties,
            errors=STANDARD_ERRORS[request.se] if request.se else None,
            lags=None if request.lags is None else int(request.lags),
            level=float(request.level),
            folds=FoldPlan(int(request.folds), int(request.seed), needs_folds),
        )


def _check_values(request: RegressionRequest) -> None:
    check_choice("estimator", request.estimator, (_AUTO, *ESTIMATORS))
    check_choice("family", request.family, (_AUTO, GAUSSIAN, *FAMILIES))
    if request.select is not None:
        check_choice("select", request.select, SELECTORS)
    if request.test is not None:
        check_choice("test", request.test, TESTS)
    if request.se is not None:
        check_choice("se", request.se, STANDARD_ERRORS)
    if request.missing is not None:
        check_choice("missing", request.missing, (IMPUTE, DROP))
    if request.date_order is not None:
        check_choice("date_order", request.date_order, DATE_ORDERS)
    lags = request.lags
    if lags is not None:
        check_whole("lags", lags, 0)
    if request.alpha is not None:
        check_fraction("alpha", request.alpha, _DEFAULT_ALPHA)
    check_fraction("level", request.level, 0.95)
    penalty, folds, seed = request.penalty, request.folds, request.seed
    if penalty is not None and not (isinstance(penalty, Real) and 0 <= float(penalty) < math.inf):
        raise ShrinkwiseError(f"penalty={penalty!r} must be a finite number, 0 or more.")
    if not isinstance(folds, Integral) or not FEWEST_FOLDS <= int(folds) <= MOST_FOLDS:
        raise ShrinkwiseError(
            f"folds={folds!r} must be a whole number from {FEWEST_FOLDS} to {MOST_FOLDS}."
        )
    check_whole("seed", seed, 0)


def _refuse_ignored(
    request: RegressionRequest, estimator: Estimator, tuned: Penalty | None
) -> None:
    if estimator.penalty:
        for_sub_model = {
            "sub": request.sub,
            "restrict": request.restrict,
            "select": request.select,
            "test": request.test,
            "alpha": request.alpha,
        }
        for option, value in for_sub_model.items():
            if value is not None:
                raise ShrinkwiseError(
                    f"estimator={estimator.name!r} has no sub-model, so it cannot honour "
                    f"{option}=. Remove it. To leave terms unpenalised, use keep=."
                )
    elif request.penalty is not None and (tuned is None or estimator.is_blend):
        raise ShrinkwiseError(
            f"estimator={estimator.name!r} cannot honour penalty={request.penalty!r}. It is for "
            "estimator='lasso' or 'ridge', or for a sub-model found by select='lasso'."
        )


def _refuse_conflicts(request: RegressionRequest) -> None:
    if request.sub is not None and request.restrict is not None:
        raise ShrinkwiseError(
            "sub= and restrict= each give the sub-model. Pass one: in restrict=, 'c = 0' drops "
            "the term c."
        )
    for option, value in {"sub": request.sub, "restrict": request.restrict}.items():
        if value is not None and request.select is not None:
            raise ShrinkwiseError(
                f"{option}= gives the sub-model and select={request.select!r} would search for "
                "one. Pass one."
            )
    is_clustered, is_timed = request.cluster is not None, request.time is not None
    if request.lags is not None and (is_clustered or not is_timed):
        raise ShrinkwiseError("lags= is for Newey–West errors, which need time= and no cluster=.")
    if request.se is not None and STANDARD_ERRORS[request.se].is_clustered:
        if not is_clustered:
            raise ShrinkwiseError(f"se={request.se!r} is a clustered standard error. Add cluster=.")
    elif request.se is not None and (is_clustered or is_timed):
        gives = "cluster= gives clustered" if is_clustered else "time= gives Newey–West"
        raise ShrinkwiseError(f"{gives} standard errors. Remove se=.")
    if (is_clustered or is_timed) and request.test and not TESTS[request.test].is_robust:
        option = "cluster" if is_clustered else "time"
        raise ShrinkwiseError(
            f"test={request.test!r} takes the rows as independent, but {option}= says that they "
            f"are not. Use test='robust', the default with {option}=."
        )
