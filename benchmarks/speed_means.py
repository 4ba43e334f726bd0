"""Speed of `means` against its peers and against the hardware, with each answer checked."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np

import shrinkwise as sw
from benchmarks import accuracy_counts
from benchmarks.harness import CONDA_RSCRIPT, Ratio, run_r, seconds
from benchmarks.scenarios import SCENARIOS

_RMA_MV = """
long <- data.frame(y = c(t(y)), unit = rep(seq_len(nrow(y)), each = 2), outcome = factor(1:2))
V <- metafor::bldiag(lapply(variance, function(v) v * matrix(c(1, 0.3, 0.3, 1), 2)))
work <- function() fit <<- metafor::rma.mv(
  y, V, mods = ~ outcome - 1, random = ~ outcome | unit, struct = "UN", data = long)
out <- list(seconds = seconds(work), cov = fit$G)
"""
# The likelihood matrix is made outside the clock. A hundred atoms is the usual grid.
_MIXSQP = """
grid <- seq(min(y), max(y), length.out = 100)
L <- dnorm(outer(y, grid, "-") / sqrt(variance))
work <- function() fit <<- mixsqp::mixsqp(L, control = list(verbose = FALSE))
out <- list(seconds = seconds(work), estimate = c(L %*% (fit$x * grid)) / c(L %*% fit$x))
"""
MASHR = """
fit_mash <- function(y, se, corr) {
  V <- matrix(corr, ncol(y), ncol(y)); diag(V) <- 1
  centre <- matrix(colSums(y / se^2) / colSums(1 / se^2), nrow(y), ncol(y), byrow = TRUE)
  data <- mashr::mash_set_data(y - centre, se, V = V)
  shapes <- c(mashr::cov_canonical(data), mashr::cov_pca(data, min(5, ncol(y))))
  centre + ashr::get_pm(mashr::mash(data, shapes, verbose = FALSE))
}
"""


def _draw(name, n, d=1):
    data = SCENARIOS[name].draw(np.random.default_rng([8, n, d]), n, d)
    given = {"estimate": data.y, "se": np.repeat(np.sqrt(data.variance)[:, None], d, axis=1)}
    return data, given | ({"corr": data.noise_corr} if d > 1 else {})


def _error(estimate, data):
    return np.mean((np.reshape(estimate, data.truth.shape) - data.truth) ** 2)


def _against_pymare() -> Iterator[Ratio]:
    import pymare

    for n, method, target in [(10**6, "reml", 1 / 10), (50, "sure", 1)]:
        data, given = _draw("normal", n)
        estimator = pymare.estimators.VarianceBasedLikelihoodEstimator(method="REML")

        def peer(data=data, estimator=estimator):
            return estimator.fit_dataset(pymare.Dataset(data.y, data.variance))

        theirs = seconds(peer)
        ours = seconds(lambda given=given, method=method: sw.means(**given, method=method).estimate)
        variance = sw.means(**given, method="reml").prior.cov[0, 0]
        assert np.isclose(variance, np.ravel(estimator.params_["tau2"])[0], rtol=1e-2)
        yield Ratio(f"{method.upper()}, {n:,} units", ours, "PyMARE REML", theirs, target)


def _against_metafor() -> Iterator[Ratio]:
    data, given = _draw("normal", 200, 2)
    peer = run_r(_RMA_MV, y=data.y, variance=data.variance)
    assert np.allclose(sw.means(**given, method="reml").prior.cov, peer["cov"], atol=1e-3)
    ours = seconds(lambda: sw.means(**given, method="reml").estimate)
    yield Ratio("REML, 2 outcomes, 200 units", ours, "metafor rma.mv", peer["seconds"], 1 / 200)

    data, wide = _draw("normal", 2_000, 5)
    assert _error(sw.means(**wide, method="reml").estimate, data) < 1.02 * _error(data.bayes, data)
    ours = seconds(lambda: sw.means(**wide, method="reml").estimate)
    yield Ratio("REML, 5 outcomes, 2,000 units", ours, "that rma.mv", peer["seconds"], 1 / 20)


def _against_mixsqp() -> Iterator[Ratio]:
    data, given = _draw("three clusters", 10**5)
    peer = run_r(_MIXSQP, CONDA_RSCRIPT, y=data.y[:, 0], variance=data.variance)
    for method, target in [("npmle", 1 / 10), ("auto", 1 / 2)]:
        estimate = sw.means(**given, method=method).estimate
        ours = seconds(lambda method=method: sw.means(**given, method=method).estimate)
        yield Ratio(f"`{method}`, 100,000 units", ours, "mixsqp", peer["seconds"], target)
        for name, goal in [("truth", data.truth), ("Bayes rule", data.bayes)]:
            ours, theirs = (
                np.mean((np.ravel(each) - goal[:, 0]) ** 2) for each in (estimate, peer["estimate"])
            )
            yield Ratio(f"Its squared distance from the {name}", ours, "mixsqp's", theirs, 1)

    data, many = _draw("three clusters", 10**6)
    fit = sw.means(**many)
    assert np.mean((fit.lower <= data.truth) & (data.truth <= fit.upper)) > 0.93
    ours = seconds(lambda: sw.means(**many).lower)
    yield Ratio("Default with intervals, 10⁶ units", ours, "that mixsqp", peer["seconds"], 1)


def _against_mashr() -> Iterator[Ratio]:
    rng, n, d = np.random.default_rng(8), 2_000, 20
    shared = SCENARIOS["sparse"]
    data = type(shared)(shared.law, noise=lambda _, n: np.ones(n)).draw(rng, n, d)
    work = "out <- list(seconds = seconds(function() fit <<- fit_mash(y, 0 * y + 1, 0.3)))"
    peer = run_r(f"{MASHR}\n{work}\nout$estimate <- fit", CONDA_RSCRIPT, y=data.y)
    error = _error(sw.means(estimate=data.y, se=1, corr=0.3).estimate, data)
    assert error < 1.05 * _error(peer["estimate"], data)
    ours = seconds(lambda: sw.means(estimate=data.y, se=1, corr=0.3).estimate)
    yield Ratio("Default, 20 outcomes, 2,000 units", ours, "mashr", peer["seconds"], 1 / 10)


def _against_hardware() -> Iterator[Ratio]:
    rng, n = np.random.default_rng(8), 10**7
    se, corr = rng.uniform(0.5, 1.2, (n, 2)), rng.uniform(0, 0.4, n)
    noise = rng.normal(size=(n, 2))
    noise[:, 1] = corr * noise[:, 0] + np.sqrt(1 - corr**2) * noise[:, 1]
    y = rng.normal(size=(n, 2)) + se * noise

    def fit(rows=n):
        return sw.means(estimate=y[:rows], se=se[:rows], corr=corr[:rows], method="sure")

    assert np.allclose(fit().prior.cov, np.eye(2), atol=0.01)
    ours, one_pass = (
        seconds(lambda: fit().estimate),
        seconds(lambda: y.sum() + se.sum() + corr.sum()),
    )
    yield Ratio("SURE, 2 outcomes, 10⁷ units", ours, "NumPy `sum`", one_pass, 8)
    yield Ratio(
        "The same", ours, "a tenth of the units", seconds(lambda: fit(n // 10).estimate), 12
    )
    tracemalloc.start()
    returned = fit().estimate.nbytes
    extra = tracemalloc.get_traced_memory()[1] - returned
    tracemalloc.stop()
    yield Ratio("Its extra memory, MB", extra / 1e6, "the input", 5 * n * 8 / 1e6, 1.5)


def _robust_intervals() -> Iterator[Ratio]:
    data, given = _draw("heavy tails", 10**5)
    fit = sw.means(**given, method="reml", interval="robust")
    assert np.mean((fit.lower <= data.truth) & (data.truth <= fit.upper)) > 0.945
    ours = seconds(lambda: sw.means(**given, method="reml", interval="robust").lower)
    yield Ratio("Robust intervals, 100,000 units", ours, "1 µs a unit", 0.1, 10)


def _events() -> Iterator[Ratio]:
    rng = np.random.default_rng(8)
    for name in ("gamma", "a few apart"):
        truth, exposure, events = accuracy_counts.draw(rng, accuracy_counts.LAWS[name], 10**6, 5)
        se = exposure**-0.5
        poisson = partial(sw.rates, events=events, exposure=exposure)
        normal = partial(sw.means, estimate=rng.normal(truth, se), se=se)
        fit = poisson()
        assert np.mean((fit.lower <= truth) & (truth <= fit.upper)) > 0.93
        for part, work in [("estimate", f"10⁶ Poisson units, {name}"), ("lower", "With intervals")]:
            ours, theirs = (
                seconds(lambda each=each, part=part: getattr(each(), part))
                for each in (poisson, normal)
            )
            yield Ratio(work, ours, "the default `means`", theirs, 2)


def ratios() -> Iterator[Ratio]:
    for part in (
        _against_pymare,
        _against_metafor,
        _against_mixsqp,
        _against_mashr,
        _against_hardware,
        _robust_intervals,
        _events,
    ):
        yield from part()
