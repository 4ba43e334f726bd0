"""Factors among the covariates: their effects are shrunk, and a level may have no data."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

import shrinkwise as sw
from shrinkwise.estimates.fitting.methods import METHODS

NAMES = {"estimate": "y", "se": "se"}
NO_DATA = "level with no data: predicted at the average of the levels"


def by_level(rng, effects, sizes, spread=0.5):
    level = np.repeat(np.arange(len(effects)), sizes)
    truth = np.asarray(effects)[level] + rng.normal(0, spread, len(level))
    se = rng.uniform(0.7, 1.3, len(level))
    names = [f"L{each}" for each in level]
    return pd.DataFrame({"g": names, "truth": truth, "y": rng.normal(truth, se), "se": se})


def mixed_model(data):
    """The best linear predictor and its sd, with REML variances, from dense matrices."""
    y, noise, ones = data.y.to_numpy(), data.se.to_numpy() ** 2, np.ones(len(data))
    same = np.equal.outer(*[pd.factorize(data.g)[0]] * 2)

    def parts(sds):
        weight = np.linalg.inv(np.where(same, sds[0] ** 2, 0) + np.diag(sds[1] ** 2 + noise))
        total = ones @ weight @ ones
        projection = weight - np.outer(weight @ ones, weight @ ones) / total
        return np.log(total) - np.linalg.slogdet(weight)[1] + y @ projection @ y, projection

    projection = parts(optimize.minimize(lambda sds: parts(sds)[0], [1, 1]).x)[1]
    return y - noise * (projection @ y), np.sqrt(noise - noise**2 * np.diag(projection))


def error(fit, truth):
    return np.mean((fit.estimate - truth) ** 2)


def covers(fit, truth):
    return np.asarray((fit.lower <= truth) & (truth <= fit.upper))


def results(fit):
    return np.array([fit.estimate, fit.lower, fit.upper])


def test_estimates_and_their_sds_are_close_to_the_mixed_model(rng):
    gaps = []
    for _ in range(3):  # now and then the blend leans to another prior
        data = by_level(rng, rng.normal(0, 1.5, 50), rng.integers(1, 6, 50), spread=1)
        fit, (estimate, sd) = sw.means(data, **NAMES, covariates="~ g"), mixed_model(data)
        risk = np.mean(sd**2) / np.mean(data.se**2)
        gaps.append(
            [error(fit, estimate) ** 0.5, (fit.sd / sd).mean() - 1, fit.risk.relative - risk]
        )
    assert (np.median(np.abs(gaps), axis=0) < [0.05, 0.03, 0.08]).all()


@pytest.mark.parametrize("size", [30, 1e5])
def test_large_effects_are_left_as_they_are(rng, size):
    data = by_level(rng, rng.normal(0, size, 6), 30)
    fit, reml = (sw.means(data, **NAMES, covariates="~ g", method=m) for m in ("auto", "reml"))
    assert_allclose(fit.prior.coef, reml.prior.coef, atol=0.1)
    assert fit.prior.terms == reml.prior.terms


def test_one_outlying_level_neither_is_shrunk_nor_frees_the_others(rng):
    data = by_level(rng, np.r_[10, np.zeros(39)], 4, spread=0.2)
    fit = sw.means(data, **NAMES, covariates="~ g")
    assert fit.estimate[:4].mean() == pytest.approx(data.y[:4].mean(), abs=0.4)
    assert error(fit, data.truth) < 0.5 * np.mean((mixed_model(data)[0] - data.truth) ** 2)


@pytest.mark.parametrize(("log_odds", "trials"), [(-2.2, (2, 12)), (-0.3, (30, 60))])
def test_sparse_levels_of_rates_cost_little_and_cover(rng, log_odds, trials):
    seen = []
    for _ in range(3):
        cells = pd.DataFrame({"country": np.arange(180) // 3, "device": list("abc") * 60})
        truth = expit(log_odds + rng.normal(0, 0.3, 60)[cells.country])
        cells["n"] = rng.integers(*trials, 180)
        cells["x"] = rng.binomial(cells.n, truth)
        fit, plain = (
            sw.rates(cells, successes="x", trials="n", covariates=each)
            for each in ("~ C(country) + device", None)
        )
        assert fit.lower.min() > 1e-3
        seen.append([error(fit, truth), error(plain, truth), covers(fit, truth).mean()])
    ours, without, coverage = np.mean(seen, axis=0)
    assert ours < 1.15 * without
    assert coverage > 0.93


def test_intervals_allow_for_the_effects_of_rare_levels_under_a_mixture(rng):
    data = by_level(rng, rng.normal(0, 2, 100), np.where(np.arange(100) < 80, 1, 20), spread=0)
    outliers = np.where(rng.random(len(data)) < 0.04, rng.normal(0, 6, len(data)), 0)
    data[["truth", "y"]] += outliers[:, None]
    fit = sw.means(data, **NAMES, covariates="~ g")
    assert fit.weights.get("reml", 0) < 0.5
    assert covers(fit, data.truth)[:80].mean() > 0.88


def test_a_cell_for_each_unit_changes_nothing(rng):
    data = by_level(rng, rng.normal(0, 1, 12), 4).assign(h=list("abcd") * 12)
    fits = [sw.means(data, **NAMES, covariates=each) for each in ("~ g * h", "~ g + h")]
    assert_allclose(*map(results, fits), atol=1e-8)


def test_slopes_by_level_do_not_depend_on_the_origin(rng):
    data = by_level(rng, rng.normal(0, 1, 10), 8).assign(t=rng.normal(size=80))
    data["y"] += rng.normal(2, 0.5, 10).repeat(8) * data.t
    near, far = (
        sw.means(data.assign(t=origin + scale * data.t), **NAMES, covariates="~ g * t")
        for origin, scale in ((0, 1), (2000, 5))
    )
    assert_allclose(near.estimate, far.estimate, atol=1e-5)
    slopes = [name.endswith(":t") for name in near.prior.terms]
    assert_allclose(near.prior.coef[slopes], 5 * far.prior.coef[slopes], atol=1e-4)


FITS = {
    "means": lambda data, **options: sw.means(data, **NAMES, **options),
    "two outcomes": lambda data, **options: sw.means(
        data, estimate=["y", "z"], se=["se", "se"], corr=0.2, **options
    ),
    "rare rates": lambda data, **options: sw.rates(data, successes="x", trials="n", **options),
    "groups": lambda data, **options: sw.groups(
        pd.concat([data, data.assign(y=data.z)]), value="y", by="unit", **options
    ),
}


@pytest.mark.parametrize("method", ["auto", "reml"])
@pytest.mark.parametrize("covariates", ["~ a * b", "~ region + a + b:t"])
@pytest.mark.parametrize("kind", FITS)
def test_no_result_depends_on_the_names_of_levels(rng, kind, covariates, method):
    codes = pd.DataFrame({"a": rng.integers(0, 8, 60), "b": rng.integers(0, 3, 60)})
    codes["region"], truth = codes.a // 3, rng.normal(size=8)[codes.a]
    data = pd.DataFrame({"y": rng.normal(truth), "z": rng.normal(truth), "se": 1.0, "n": 4})
    data = data.assign(x=rng.binomial(4, expit(truth - 1)), t=rng.random(60), unit=range(60))
    data.loc[codes.a == 0, ["y", "z", "x"]] = np.nan

    def renamed():
        names = {name: rng.permutation(list("pqrstuvw"))[codes[name]] for name in codes}
        return FITS[kind](data.assign(**names), covariates=covariates, method=method)

    assert_allclose(results(renamed()), results(renamed()), atol=1e-9)


def test_dask_gives_the_same(rng):
    data = by_level(rng, rng.normal(0, 1, 12), rng.integers(1, 9, 12))
    data.loc[data.g == "L0", "y"] = np.nan
    fit, lazy = (
        sw.means(each, **NAMES, covariates="~ g").table()
        for each in (data, dd.from_pandas(data, npartitions=3))
    )
    lazy = lazy.compute()
    assert_allclose(lazy[["y_shrunk", "y_upper"]], fit[["y_shrunk", "y_upper"]], atol=1e-8)
    assert list(lazy.status) == list(fit.status)


@pytest.mark.parametrize("method", METHODS)
def test_a_level_with_no_data_gets_the_prediction_interval_of_the_levels(rng, method):
    effects = np.array([0.0, 10, 14, 20, 31])
    data = by_level(rng, [np.nan, *effects], [2, 10, 20, 30, 40, 80])
    fit = sw.means(data, **NAMES, covariates="~ g", method=method)
    half = stats.t.isf(0.025, 4) * effects.std(ddof=1) * np.sqrt(1 + 1 / 5)
    assert fit.estimate[0] == pytest.approx(effects.mean(), abs=0.5)
    assert fit.upper[0] - fit.estimate[0] == pytest.approx(half, rel=0.15)
    assert list(fit.table().status[1:3]) == [NO_DATA, "ok"]


def test_robust_intervals_and_the_mse_allow_for_a_level_with_no_data(rng):
    data = by_level(rng, [np.nan, 0, 10, 20, 30], 10)
    fit = sw.means(data, **NAMES, covariates="~ g", method="reml", interval="robust")
    assert fit.lower[0] < 0 < 30 < fit.upper[0]
    assert np.sqrt(fit.mse[0]) == pytest.approx(fit.sd[0], rel=0.02)


@pytest.mark.parametrize("method", ["auto", "reml", "james-stein"])
def test_a_saved_model_takes_a_new_level_with_or_without_data(tmp_path, rng, method):
    data = by_level(rng, np.linspace(-2, 2, 12), 10)
    sw.means(data, **NAMES, covariates="~ g", method=method).save(tmp_path / "model.json")
    new = pd.DataFrame({"g": "Atlantis", "y": [np.nan, 3.0], "se": 1.0})
    with pytest.warns(sw.ShrinkwiseWarning, match="'g'.*unseen.*'Atlantis'"):
        table = sw.load(tmp_path / "model.json").predict(new).table()
    centre, variance = table.y_shrunk[0], table.y_sd[0] ** 2
    assert centre == pytest.approx(data.y.mean(), abs=0.15)
    assert table.y_shrunk[1] == pytest.approx(3 - (3 - centre) / (1 + variance), abs=0.15)
    assert list(table.status) == [NO_DATA, "new level: shrunk toward the average of the levels"]


@pytest.mark.parametrize("method", ["auto", "reml"])
def test_a_new_level_within_a_known_one_starts_from_that(rng, method):
    data = by_level(rng, np.repeat([0, 20, 50], 4) + np.tile([-3, -1, 1, 3], 3), 10)
    data["region"] = np.repeat(list("abc"), 40)
    data.loc[len(data)] = {"g": "other", "region": "b", "se": 1.0}
    fit = sw.means(data, **NAMES, covariates="~ region + g", method=method)
    assert fit.estimate[-1] == pytest.approx(20, abs=0.7)
    assert 4 < fit.upper[-1] - fit.estimate[-1] < 9


@pytest.mark.parametrize("method", ["auto", "reml", "moments", "sure", "npmle"])
def test_a_level_may_have_no_data_on_one_outcome(rng, method):
    data = by_level(rng, np.arange(6.0), 15)
    data["z"] = np.repeat([np.nan, 0, 10, 14, 20, 31], 15) + rng.normal(0, 1.2, 90)
    fit = FITS["two outcomes"](data, covariates="~ g", method=method)
    assert fit.estimate[:15, 1].mean() == pytest.approx(15, abs=0.7)
    assert 25 < fit.upper[0, 1] - fit.estimate[0, 1] < 50


@pytest.mark.parametrize(("log_odds", "trials"), [(-4, 40), (-1, 200)])
def test_a_level_of_rates_with_no_data_lies_among_the_others(rng, log_odds, trials):
    rates = expit(log_odds + np.linspace(-1, 1, 8))
    data = pd.DataFrame({"g": np.repeat(list("abcdefghi"), 20), "n": trials})
    data["x"] = np.r_[rng.binomial(trials, rates.repeat(20)), np.full(20, np.nan)]
    fit = sw.rates(data, successes="x", trials="n", covariates="~ g")
    assert rates[2] < fit.estimate[-1] < rates[5]
    assert rates[0] / 20 < fit.lower[-1] < rates[0]
    assert rates[-1] < fit.upper[-1] < 4 * rates[-1]


@pytest.mark.filterwarnings("ignore::shrinkwise.ShrinkwiseWarning")
@pytest.mark.parametrize("seed", range(44, 54))
def test_a_fold_may_lack_a_level_beside_very_precise_units(seed):
    rng = np.random.default_rng(seed)
    se = rng.permutation(np.geomspace(1e-6, 1e3, 15))
    level = rng.integers(6, size=15).astype(str)
    data = pd.DataFrame({"y": rng.poisson(0.5, 15), "se": se, "level": level})
    fit = sw.means(data, estimate="y", se="se", covariates="level", method="reml")
    assert fit.estimate[se.argmin()] == pytest.approx(data.y[se.argmin()], abs=1e-4)
    assert np.isfinite(fit.risk.shrunk)
