"""Speed of logistic regression and its lasso against their peers, with every answer checked."""

from collections.abc import Iterator

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import shrinkwise as sw
from benchmarks.harness import Ratio, run_r, seconds
from benchmarks.speed_regression import LARGE, generate, predictors

GLMNET = """
out <- list(seconds = seconds(function() glmnet::cv.glmnet(x, y, family = "binomial")))
out$coef <- as.numeric(coef(glmnet::glmnet(x, y, "binomial", lambda = penalty, thresh = 1e-14)))
"""


def yes_or_no(rows, width):
    """The columns of the least-squares benchmarks, with their five main terms as log odds."""
    frame = generate(rows, width, curve=False)
    chances = expit(predictors(frame)[:, :5] @ [1, 0.8, 0.6, 0.5, 0.4])
    return frame.assign(y=np.random.default_rng(rows).binomial(1, chances))


def logistic(rows) -> Iterator[Ratio]:
    frame = yes_or_no(rows, 30)
    x, y = predictors(frame), frame.y.to_numpy()
    exact = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(x, y)
    assert_allclose(sw.regress(frame, estimator="full").coef[1:], exact.coef_[0], atol=1e-7)
    theirs = seconds(lambda: LogisticRegression(C=np.inf, solver="newton-cholesky").fit(x, y))
    ours, peer = seconds(lambda: sw.regress(frame, estimator="full").coef), "scikit-learn's Newton"
    yield Ratio(f"Logistic, {rows:,} × 30", ours, peer, theirs, 1 / 2)
    yield Ratio("The same, blended", seconds(lambda: sw.regress(frame).coef), peer, theirs)


def lasso(rows, at_most) -> Iterator[Ratio]:
    frame = yes_or_no(rows, 30)
    fit = sw.regress(frame, estimator="lasso")
    r = run_r(GLMNET, x=predictors(frame), y=frame.y, penalty=np.array([fit.penalty]))
    assert_allclose(fit.coef, r["coef"], atol=1e-5)
    ours = seconds(lambda: sw.regress(frame, estimator="lasso").coef)
    work = f"Cross-validated logistic lasso, {rows:,} × 30"
    yield Ratio(work, ours, "cv.glmnet", r["seconds"], at_most)


def ratios(rows: int = LARGE) -> Iterator[Ratio]:
    """Every measurement. Fewer `rows` make a quick check that the benchmark runs."""
    yield from lasso(500, 1)
    yield from lasso(rows // 10, 1 / 10)
    yield from logistic(rows)
