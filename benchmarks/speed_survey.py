"""Every method and feature of many estimates, at three sizes, to show where the time goes."""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl

import shrinkwise as sw
from benchmarks.harness import Ratio, seconds
from shrinkwise.estimates.fitting.methods import METHODS

SIZES = (100, 20_000, 200_000)
ONE = {"estimate": "y1", "se": "se"}


def generate(rows, d=1):
    rng = np.random.default_rng([rows, d])
    data = pd.DataFrame({"n": rng.integers(10, 400, rows), "x": rng.normal(size=rows)})
    data["se"], data["team"] = 7 / np.sqrt(data.n), rng.integers(0, rows // 8, rows)
    data["region"] = rng.choice(list("abcdefghij"), rows)
    data["common"] = rng.binomial(data.n, rng.beta(20, 50, rows))
    data["rare"] = rng.binomial(data.n, rng.beta(1, 500, rows))
    data["truth"] = 0.3 * data.x + 0.4 * rng.standard_t(4, rows)
    truths = data.truth.to_numpy()[:, None] + 0.2 * rng.normal(size=(rows, d)) * (np.arange(d) > 0)
    y = rng.normal(truths, data[["se"]])
    return data.join(pd.DataFrame(y, columns=[f"y{k + 1}" for k in range(d)]))


def _checked(fit, data):
    """The first outcome's estimates must beat the raw ones."""
    estimate = fit.estimate.reshape(len(data), -1)[:, 0]
    assert np.mean((estimate - data.truth) ** 2) < np.mean((data.y1 - data.truth) ** 2)


def _fits(data):
    frames = {"polars": pl.from_pandas(data)}
    for method in METHODS:
        yield f"`{method}`", lambda method=method: sw.means(data, **ONE, method=method)
    yield "From arrays", lambda: sw.means(estimate=data.y1.to_numpy(), se=data.se.to_numpy())
    yield "From polars", lambda: sw.means(frames["polars"], **ONE)
    yield "With `follow`", lambda: sw.means(data, **ONE, follow="n")
    yield "With a factor and a covariate", lambda: sw.means(data, **ONE, covariates="~ x + region")
    yield "With `df`", lambda: sw.means(data, **ONE, df="n")


def _drawn(fit):
    figure = fit.plot().figure
    figure.savefig(io.BytesIO())
    plt.close(figure)


def _features(data, folder):
    fit = sw.means(data, **ONE)
    for name in ("common", "rare"):
        yield (
            f"`rates`, {name}, table",
            lambda name=name: sw.rates(data, successes=name, trials="n").table(),
        )
    yield "`groups`, table", lambda: sw.groups(data, value="y1", by="team").table()
    yield "Fit and table", lambda: sw.means(data, **ONE).table()
    yield "Fit and summary", lambda: sw.means(data, **ONE).summary()
    yield "`predict`, table", lambda: fit.predict(data).table()
    yield "`prob_above`", fit.prob_above
    yield "`select(fdr)`", lambda: fit.select(fdr=0.1)
    yield "`total`", fit.total
    yield "`ranks`", fit.ranks
    yield "`plot`", lambda: _drawn(fit)
    yield "`report`", lambda: fit.report(folder / "report.html")


def ratios() -> Iterator[Ratio]:
    plt.switch_backend("Agg")
    for rows in SIZES:
        data = generate(rows)
        base = seconds(lambda data=data: sw.means(data, **ONE, method="reml").estimate, 0.2)
        for name, make in _fits(data):
            _checked(make(), data)
            time = seconds(lambda make=make: make().estimate, 0.2)
            yield Ratio(f"{name}, {rows:,} units", time, "our REML", base)
        with tempfile.TemporaryDirectory() as folder:
            for name, work in _features(data, Path(folder)):
                yield Ratio(f"{name}, {rows:,} units", seconds(work, 0.2), "our REML", base)

    for d in (2, 5, 20, 50):
        for rows in (200, 2_000, 20_000)[: 2 if d == 50 else 3]:
            data, names = generate(rows, d), [f"y{k + 1}" for k in range(d)]
            data.loc[::10, names[-1]] = np.nan
            base = None
            for method, part in [
                ("reml", "estimate"),
                ("sure", "estimate"),
                ("auto", "estimate"),
                ("auto", "lower"),
            ]:

                def make(method=method, data=data, names=names):
                    return sw.means(
                        data, estimate=names, se=["se"] * len(names), corr=0, method=method
                    )

                _checked(make(), data)
                time = seconds(lambda make=make, part=part: getattr(make(), part), 0.01)
                base = base or time
                work = f"`{method}` {part}, {d} outcomes with gaps, {rows:,} units"
                yield Ratio(work, time, "our REML", base)
