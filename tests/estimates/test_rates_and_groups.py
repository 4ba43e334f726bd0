import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import shrinkwise as sw
from benchmarks.scenarios import beta_binomial_estimates
from shrinkwise.estimates.kernels.rising import log_rising


@pytest.mark.parametrize("shape", [0.3, 2, 50])
def test_rare_events_are_unbiased_and_match_a_beta_binomial_fit(rng, shape):
    trials, truth = rng.integers(20, 400, 3_000), rng.beta(shape, shape * 400, 3_000)
    successes = rng.binomial(trials, truth)
    fit = sw.rates(successes=successes, trials=trials)
    assert "exact binomial" in " ".join(fit.summary().notes)
    assert fit.estimate @ trials == pytest.approx(successes.sum(), rel=0.02)
    error = np.mean((fit.estimate - truth) ** 2)
    assert error < 1.1 * np.mean((beta_binomial_estimates(successes, trials) - truth) ** 2)
    assert np.mean((fit.lower <= truth) & (truth <= fit.upper)) > 0.92
    assert fit.risk.relative == pytest.approx(error / np.mean(truth / trials), abs=0.04)


def test_rare_events_take_covariates_and_more_units_than_the_pilot(rng):
    x, trials = rng.normal(size=50_000), rng.integers(0, 100, 50_000)
    data = pd.DataFrame({"x": x, "n": trials, "k": rng.binomial(trials, special.expit(x / 2 - 5))})
    fit = sw.rates(data, successes="k", trials="n", covariates="~ x", follow=False)
    assert_allclose(fit.prior.coef, [-5, 0.5], atol=0.03)


@pytest.mark.parametrize("method", ["auto", "reml", "sure"])
def test_common_events_are_posterior_means_of_the_rate(rng, method):
    trials, truth = rng.integers(30, 200, 2_000), rng.beta(12, 28, 2_000)
    successes = rng.binomial(trials, truth)
    fit = sw.rates(successes=successes, trials=trials, method=method)
    assert np.std(fit.estimate - (successes + 12) / (trials + 40)) < 0.003
    assert np.mean((fit.lower <= truth) & (truth <= fit.upper)) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("method", ["auto", "reml"])
@pytest.mark.parametrize("successes", [[0, 10, 0, 4, 6, 3], [0] * 6, [10, 10, 0, 10, 10, 10]])
def test_none_all_and_no_trials(method, successes):
    fit = sw.rates(successes=successes, trials=[10, 10, 0, 10, 10, 10], method=method)
    assert ((fit.lower >= 0) & (fit.lower <= fit.estimate) & (fit.estimate <= fit.upper)).all()
    assert ((fit.estimate > 0) & (fit.estimate < 1) & (fit.upper <= 1)).all()
    assert fit.estimate[2] == fit.target[2]
    assert fit.table().status[2] == "no trials: predicted"


@pytest.mark.parametrize(
    ("successes", "message"),
    [
        ([3, 11, 2], r"more successes than trials at row 1 \(11\)"),
        ([0.3, 0.1, 0.2], "not rates"),
        ([[3, 3], [6, 5], [1, 1]], r"add up to more than the trials, 'trials', at row 1"),
    ],
)
def test_impossible_counts_are_named(successes, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.rates(successes=successes, trials=[10, 10, 10])


@pytest.mark.parametrize("size", [3, 60])
@pytest.mark.parametrize(("shapes", "columns"), [([4, 3, 0.02], 2), ([4, 3, 2], 3), ([2, 2], 2)])
def test_categories_never_sum_above_one(rng, size, shapes, columns):
    truth = rng.dirichlet(shapes, 150)
    counts = rng.multinomial(size, truth)[:, :columns]
    fit = sw.rates(successes=counts, trials=size)
    assert fit.estimate.sum(axis=1).max() <= 1
    assert columns < len(shapes) or fit.estimate.sum(axis=1).min() > 1 - 1e-12
    truth = truth[:, :columns]
    assert np.mean((fit.estimate - truth) ** 2) < np.mean((counts / size - truth) ** 2)
    assert np.mean((fit.lower <= truth) & (truth <= fit.upper)) > 0.9


def test_categories_are_a_bivariate_fit_with_the_multinomial_correlation():
    qom, c = sw.datasets.qom(), 2
    counts, trials = qom[["excellent1", "poor1"]].to_numpy(), qom[["total1"]].to_numpy()
    share = (counts + c) / (trials + 3 * c)
    expected = sw.means(
        estimate=np.arcsin(np.sqrt((counts + 0.25) / (trials + 0.5))),
        var=np.tile(0.25 / trials, 2),
        corr=-np.sqrt((share / (1 - share)).prod(axis=1)),
        method="sure",
    )
    fit = sw.rates(qom, successes=["excellent1", "poor1"], trials="total1", c=c, method="sure")
    assert_allclose(fit.prior.cov, expected.prior.cov, atol=1e-9)


@given(st.floats(1e-6, 1e4), st.integers(0, 5_000))
def test_rising_factorials(base, steps):
    value, derivative = np.empty((2, 1, 1))
    log_rising(np.array([[base]]), np.array([float(steps)]), value, derivative)
    assert value.item() == pytest.approx(np.log(base + np.arange(steps)).sum(), abs=1e-9, rel=1e-11)
    assert derivative.item() == pytest.approx((1 / (base + np.arange(steps))).sum(), rel=1e-8)


@pytest.fixture
def students(rng):
    teacher = np.repeat(np.arange(400), rng.integers(1, 11, 400))
    effect, spread = rng.normal(size=400), 2 * np.exp(rng.normal(0, 0.3, 400))
    noise = rng.normal(size=(2, len(teacher))) * spread[teacher]
    columns = {"maths": effect[teacher] + noise[0], "reading": 0.6 * noise[0] + 0.8 * noise[1]}
    return effect, pd.DataFrame({"teacher": teacher, **columns})


def test_groups_cover_and_beat_unmoderated_errors(students):
    effect, rows = students
    fit = sw.groups(rows, value="maths", by="teacher")
    table, naive = fit.table(), rows.groupby("teacher").maths.agg(["mean", "sem", "size"])
    assert_allclose(table[["maths", "n"]], naive[["mean", "size"]])
    assert np.mean((fit.lower <= effect) & (effect <= fit.upper)) > 0.92
    error = np.mean((fit.estimate - effect)[naive["size"] > 1] ** 2)
    plain = sw.means(naive, estimate="mean", se="sem", method="reml")
    moderated = sw.means(naive, estimate="mean", se="sem", df=naive["size"] - 1)
    errors = [
        np.mean((each.estimate - effect)[naive["size"] > 1] ** 2) for each in (plain, moderated)
    ]
    assert max(error, errors[1]) < 0.9 * errors[0]


def test_groups_estimate_the_within_group_correlation(students):
    rows = students[1].assign(reading=lambda rows: rows.reading.mask(rows.index % 50 == 0))
    fit = sw.groups(rows, value=["maths", "reading"], by="teacher")
    assert fit.table().corr_maths_reading.mean() == pytest.approx(0.6, abs=0.04)
    assert f"{rows.reading.isna().sum()} empty value(s)" in " ".join(fit.summary().notes)


def test_a_group_of_one_or_with_no_spread_gets_a_moderated_error(students):
    extra = pd.DataFrame({"teacher": [-1, -2, -2, -2], "maths": [1.0, 0.1, 0.1, 0.1]})
    table = sw.groups(pd.concat([extra, students[1]]), value="maths", by="teacher").table()
    assert table.maths_se[0] == pytest.approx(2.2, abs=0.3)
    assert 0.6 < table.maths_se[1] < 2.2 / np.sqrt(3)


def test_groups_merge_across_blocks_with_a_large_offset(rng):
    rows = pd.DataFrame({"g": rng.integers(0, 50, 600_000), "b": rng.normal(size=600_000)})
    rows["a"] = 1e9 + rng.normal(size=600_000)
    table = sw.groups(rows, value=["a", "b"], by="g", method="reml").table().set_index("g")
    assert_allclose(table.a_se.sort_index(), rows.groupby("g").a.sem(), rtol=0.02)


def test_what_groups_cannot_use_is_named(students):
    rows = students[1]
    with pytest.raises(
        sw.ShrinkwiseError, match="'reading' has two values in one group at teacher"
    ):
        sw.groups(rows, value="maths", by="teacher", covariates="~ reading")
    with pytest.raises(sw.ShrinkwiseError, match="never varies within a group"):
        sw.groups(rows.drop_duplicates("teacher"), value="maths", by="teacher")
    with pytest.raises(sw.ShrinkwiseError, match="'teacher' has no id at row 5"):
        sw.groups(
            rows.assign(teacher=rows.teacher.mask(rows.index == 5)), value="maths", by="teacher"
        )
