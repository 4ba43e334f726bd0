"""Speed and memory of `regress` against its peers, with every timed answer checked."""

import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from sklearn.linear_model import Lasso, LassoCV

import shrinkwise as sw
from benchmarks.harness import Ratio, run_r, seconds
from shrinkwise.regression.estimators.catalogue import ESTIMATORS

LARGE = 1_000_000
KNOTS = [0.2, 0.4, 0.6, 0.8]
FORMULA, PENALISED = f"y ~ . + s(t, knots={KNOTS})", "y ~ . + s(t)"
SUB = "~ x1 + x2 + x3 + x4 + x5"


def generate(rows, width, curve=True):
    """Five main terms, five faint ones and the rest zero, in AR(0.4) columns."""
    rng = np.random.default_rng(rows + width)
    x = rng.normal(size=(width, rows))
    for column in range(1, width):
        x[column] = 0.4 * x[column - 1] + np.sqrt(0.84) * x[column]
    y = [1, 0.8, 0.6, 0.5, 0.4, *[2 / np.sqrt(rows)] * 5] @ x[:10] + rng.normal(size=rows)
    columns = {f"x{number + 1}": values for number, values in enumerate(x)}
    if curve:
        columns["t"] = rng.uniform(size=rows)
        y += np.sin(6 * columns["t"])
    return pd.DataFrame({"y": y, **columns})


def predictors(frame):
    return np.ascontiguousarray(frame.filter(like="x"))


def design_matrix(frame):
    """The columns of FORMULA, built by SciPy."""
    knots = np.r_[[frame.t.min()] * 4, KNOTS, [frame.t.max()] * 4]
    spline = BSpline.design_matrix(frame.t, knots, 3).toarray()[:, 1:]
    return np.column_stack([np.ones(len(frame)), predictors(frame), spline])


LARGE_PEERS = """
data <- data.frame(y = y, x, t = t)
terms <- paste(paste0("X", seq_len(ncol(x))), collapse = " + ")
plain <- as.formula(paste("y ~", terms, "+ splines::bs(t, knots = knots)"))
smooth <- as.formula(paste("y ~", terms, "+ s(t, bs = 'cr', k = 24)"))
out <- list(lm = seconds(function() lm_fit <<- lm(plain, data)),
  bam = seconds(function() bam_fit <<- mgcv::bam(smooth, data = data)),
  discrete = seconds(function() mgcv::bam(smooth, data = data, discrete = TRUE)))
out$lm_coef <- unname(coef(lm_fit))
out$bam_fitted <- unname(fitted(bam_fit)[1:1000])
"""


def large_fits(rows) -> Iterator[Ratio]:
    frame = generate(rows, 30)
    matrix, size = design_matrix(frame), f"{rows:,} × 30 and a spline"
    r = run_r(LARGE_PEERS, y=frame.y, x=predictors(frame), t=frame.t, knots=np.array(KNOTS))
    fit, smooth = sw.regress(FORMULA, frame, sub=SUB), sw.regress(PENALISED, frame, sub=SUB)
    for expected in (r["lm_coef"], sm.OLS(frame.y, matrix).fit().params):
        assert_allclose(fit.table()["full"], expected, atol=1e-8)
    assert np.std(smooth.fitted[:1000] - r["bam_fitted"]) < 5 / np.sqrt(rows)

    ours = seconds(lambda: sw.regress(FORMULA, frame, sub=SUB).coef)
    ours_smooth = seconds(lambda: sw.regress(PENALISED, frame, sub=SUB).coef)
    statsmodels = seconds(lambda: sm.OLS(frame.y, matrix).fit().params)
    product, bam = seconds(lambda: matrix.T @ matrix), min(r["bam"], r["discrete"])
    yield Ratio(f"Given sub-model, {size}", ours, "X.T @ X", product, 4)
    peer, fastest = min([("statsmodels", statsmodels), ("R lm", r["lm"])], key=lambda pair: pair[1])
    yield Ratio(f"Given sub-model, {size}", ours, peer, fastest, 1 / 10)
    yield Ratio("The same, penalised spline", ours_smooth, "mgcv bam, faster mode", bam, 1 / 10)
    wide = np.resize(matrix, (rows, len(smooth.coef)))
    yield Ratio(
        "The same, penalised spline", ours_smooth, "X.T @ X", seconds(lambda: wide.T @ wide), 4
    )
    for name, formula in [("plain", FORMULA), ("penalised", PENALISED)]:
        assert_allclose(sw.regress(formula, frame).compare().cv_error, 1, atol=10 / np.sqrt(rows))
        time = seconds(lambda formula=formula: sw.regress(formula, frame).compare())
        yield Ratio(f"Blend and compare(), {name} spline", time, "statsmodels", statsmodels, 1 / 5)
    yield from other_inputs(frame, fit, product)
    yield from later_work(frame, product)
    tenth = frame[: rows // 10]
    time = seconds(lambda: sw.regress(FORMULA, tenth, sub=SUB).coef)
    yield Ratio(f"Given sub-model, {size}", ours, "a tenth of the rows", time, 12)
    yield Ratio(
        "Extra memory in MB, blend and summary",
        extra_memory(frame),
        "the input",
        frame.memory_usage().sum() / 1e6,
        0.5,
    )


def extra_memory(frame):
    tracemalloc.start()
    sw.regress(PENALISED, frame).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def other_inputs(frame, expected, product) -> Iterator[Ratio]:
    arrays = {name: frame[name].to_numpy() for name in frame}
    holes = frame.assign(x30=frame.x30.mask(frame.index % 1000 == 1))
    levels = frame.assign(g=pd.array(list("abcdefgh")).take(np.arange(len(frame)) % 8))
    inputs = {
        "polars": pl.from_pandas(frame),
        "NumPy arrays, with residuals and HC3 up front": arrays,
        "0.1% of rows incomplete": holes,
        "a text factor of 8 levels": levels,
    }
    for name, data in inputs.items():
        slopes = sw.regress(FORMULA, data, sub=SUB).coef[1:6]
        assert_allclose(slopes, expected.coef[1:6], atol=3 / np.sqrt(len(frame)))
        time = seconds(lambda data=data: sw.regress(FORMULA, data, sub=SUB).coef)
        yield Ratio(f"Given sub-model, {name}", time, "X.T @ X", product)


def later_work(frame, product) -> Iterator[Ratio]:
    fit = sw.regress(FORMULA, frame, sub=SUB)
    assert_allclose(fit.predict(frame), design_matrix(frame) @ fit.coef, atol=1e-9)
    work = {
        "Fit and summary() with HC3": lambda: sw.regress(FORMULA, frame, sub=SUB).summary(),
        "predict()": lambda: fit.predict(frame),
        "predict() with intervals": lambda: fit.predict(frame, interval=True),
    }
    for name, function in work.items():
        yield Ratio(f"{name}, {len(frame):,} rows", seconds(function), "X.T @ X", product)


GLMNET = """
out <- list(seconds = seconds(function() glmnet::cv.glmnet(x, y, nfolds = 10)))
"""


def lasso(rows, width, at_most) -> Iterator[Ratio]:
    frame = generate(rows, width, curve=False)
    x, y = predictors(frame), frame.y.to_numpy()
    scaled, fit = (x - x.mean(axis=0)) / x.std(axis=0), sw.regress(frame, estimator="lasso")
    expected = Lasso(fit.penalty, tol=1e-12, precompute=True, max_iter=10**5).fit(scaled, y).coef_
    assert_allclose(fit.coef[1:] * x.std(axis=0), expected, atol=1e-6)
    work, ours = (
        f"Cross-validated lasso, {rows:,} × {width}",
        seconds(lambda: sw.regress(frame, estimator="lasso").coef),
    )
    yield Ratio(work, ours, "LassoCV", seconds(lambda: LassoCV(cv=10).fit(scaled, y)), at_most)
    yield Ratio(work, ours, "cv.glmnet", run_r(GLMNET, x=x, y=y)["seconds"], 1)


LEAPS = """
search <- function() found <<- leaps::regsubsets(x, y, nvmax = ncol(x), really.big = TRUE)
out <- list(seconds = seconds(search))
found <- summary(found)
best <- which.min(nrow(x) * log(found$rss) + 2 * seq_along(found$rss))
out$terms <- unname(which(found$which[best, -1]))
"""


def selection(rows, width) -> Iterator[Ratio]:
    frame = generate(rows, width, curve=False)
    r = run_r(LEAPS, x=predictors(frame), y=frame.y)
    assert sw.regress(frame, estimator="sub").sub_terms == [f"x{number}" for number in r["terms"]]
    ours = seconds(lambda: sw.regress(frame, estimator="sub").coef)
    yield Ratio(f"Exact AIC selection, {rows:,} × {width}", ours, "leaps", r["seconds"], 1 / 30)


def small_fits() -> Iterator[Ratio]:
    frame = generate(500, 30, curve=False)
    formula = "y ~ " + " + ".join(frame.columns[1:])
    expected = smf.ols(formula, frame).fit().params
    assert_allclose(sw.regress(formula, frame, sub=SUB).table()["full"], expected, atol=1e-10)
    theirs = seconds(lambda: smf.ols(formula, frame).fit().params)
    ours = seconds(lambda: sw.regress(formula, frame, sub=SUB).coef)
    yield Ratio("Given sub-model, 500 × 30", ours, "statsmodels formula", theirs, 1)
    for name in ESTIMATORS:
        ours = seconds(lambda name=name: sw.regress(formula, frame, estimator=name).coef, 0.3)
        yield Ratio(f"{name}, no sub-model given, 500 × 30", ours, "statsmodels formula", theirs)
    fit = sw.regress(formula, frame)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        ours = seconds(lambda: (fit.save(path), sw.load(path).predict(frame)), 0.3)
        assert_allclose(sw.load(path).predict(frame), fit.fitted, atol=1e-12)
    yield Ratio("Save, load and predict, 500 × 30", ours, "statsmodels formula", theirs)


def ratios(rows: int = LARGE) -> Iterator[Ratio]:
    """Every measurement. Fewer `rows` make a quick check that the benchmark runs."""
    yield from small_fits()
    yield from lasso(500, 30, 1)
    yield from lasso(500, 200, 1)
    yield from lasso(rows, 30, 1 / 15)
    yield from selection(10_000, 36)
    yield from large_fits(rows)
