import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shrinkwise as sw
from tests.estimates.test_blend import fits


@pytest.mark.parametrize("name", ["normal", "heavy tails"])
def test_probabilities_are_calibrated(name):
    pairs = [(fit.prob_above(0.3), data.truth > 0.3) for data, fit in fits(name, 500, 40)]
    table = pd.DataFrame(np.hstack(np.concatenate(pairs, axis=1)), columns=["stated", "true"])
    bins = table.groupby(np.floor(table.stated * 4.99)).mean()
    assert_allclose(bins.stated, bins.true, atol=0.04)


def test_probabilities_and_intervals_come_from_one_posterior():
    data, fit = next(fits("skewed", 200, 1))
    assert fit.prob_above(fit.upper[0, 0])[0, 0] == pytest.approx(0.025, abs=1e-5)
    fit = data.fit(False, method="reml")
    above = fit.prob_above(0)
    assert_allclose(fit.prob_wrong_sign(), np.where(fit.estimate > 0, 1 - above, above), atol=1e-12)


@pytest.mark.parametrize("name", ["normal", "sparse"])
def test_the_false_discovery_rate_is_held(name):
    chosen = [data.truth[fit.select(fdr=0.1), 0] for data, fit in fits(name, 600, 25)]
    assert 0.05 < np.mean([np.mean(truth <= 0) for truth in chosen]) < 0.125


def test_totals_of_winners_contrasts_and_ranks_cover():
    covered, curse = [], []
    for data, fit in fits("normal", 40, 120, method="reml"):
        truth, winners = data.truth[:, 0], fit.select(top=8)
        ranks, true_ranks = fit.ranks(), stats.rankdata(-truth)
        row = [np.mean((ranks.rank_lower <= true_ranks) & (true_ranks <= ranks.rank_upper))]
        for weights in (winners, np.ones(40), winners * 1.0 - fit.select(bottom=8)):
            total = fit.total(weights)
            row.append(total.lower <= truth @ weights <= total.upper)
        covered.append(row)
        curse.append(
            np.subtract([fit.total(winners).estimate, fit.total(winners).raw], truth @ winners)
        )
    assert np.mean(covered, axis=0).min() > 0.91
    assert abs(np.mean(curse, axis=0)[0]) < 0.6 < 3 < np.mean(curse, axis=0)[1]


def test_a_total_carries_the_shared_doubt_about_the_centre(rng):
    """With equal errors, the total of all units is no surer than the raw total."""
    fit = sw.means(estimate=rng.normal(0, 1.05, 500), se=1, method="reml")
    assert fit.total().sd == pytest.approx(np.sqrt(500), rel=0.05)


def test_rank_probabilities_match_a_closed_form(rng):
    model = sw.means(estimate=rng.normal(0, np.sqrt(2), 100_000), se=1, method="reml")
    ranks = model.predict(estimate=[1.0, 0.0], se=1, id=["a", "b"]).ranks(top=1, bottom=1)
    assert ranks.prob_top["a"] == pytest.approx(stats.norm.cdf(0.5), abs=0.025)
    assert_allclose(ranks.prob_top + ranks.prob_bottom, 1)
    assert list(ranks["rank"]) == [1, 2]


def test_ranks_of_many_units_need_little_memory():
    data, fit = next(fits("normal", 100_000, 1, method="reml"))
    tracemalloc.start()
    ranks = fit.ranks(top=1_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    true_ranks = stats.rankdata(-data.truth[:, 0])
    assert np.mean((ranks.rank_lower <= true_ranks) & (true_ranks <= ranks.rank_upper)) > 0.94
    assert ranks.prob_top.sum() == pytest.approx(1_000)
    assert peak < 400e6


def test_benchmarking_meets_the_total_and_keeps_rates_in_range(rng):
    data = pd.DataFrame({"n": rng.integers(0, 60, 50), "people": rng.integers(500, 5_000, 50)})
    fit = sw.rates(
        data.assign(k=rng.binomial(data.n, rng.beta(0.5, 20, 50))), successes="k", trials="n"
    )
    for total in (500, 5_000):
        adjusted = fit.benchmark(total, "people")
        assert adjusted.estimate @ data.people == pytest.approx(total)
        assert (adjusted.sd >= fit.sd).all()
        assert adjusted.lower.min() >= 0
    with pytest.raises(sw.ShrinkwiseError, match="No estimates can add up"):
        fit.benchmark(1e9, "people")


def test_scoring_matches_units_by_id(rng):
    first = pd.DataFrame({"id": list("abcdefgh"), "y": rng.normal(0, 2, 8), "se": 1.0})
    later = first.assign(y=rng.normal(size=8), se=0.5)
    fit = sw.means(first, estimate="y", se="se", id="id")
    score = fit.score(later[:1:-1])
    assert score.tse == pytest.approx(((later.y - fit.estimate)[2:] ** 2 - 0.25).sum())
    assert score.units == 6


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.ranks(), "Say which outcome"),
        (lambda fit: fit.total(outcome="c"), "no outcome"),
        (lambda fit: fit.select(top=2, fdr=0.1, outcome=0), "one of top="),
        (lambda fit: fit.select(top=99, outcome=0), "from 1 to 20"),
        (lambda fit: fit.total([1, 2], 0), "each of the 20 units"),
        (lambda fit: fit.mse, "one outcome"),
    ],
)
def test_unclear_questions_are_errors(ask, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        ask(next(fits("normal", 20, 1, d=2))[1])


def test_ranks_come_from_the_posterior_of_the_intervals():
    """On skewed rows the draws are far from the estimates, until they are centred on them."""
    rng = np.random.default_rng(4)
    team = np.arange(40).repeat(rng.integers(2, 13, 40))
    rows = pd.DataFrame({"team": team, "cost": rng.lognormal(rng.normal(0, 0.4, 40)[team], 0.9)})
    fit = sw.groups(rows, value="cost", by="team")
    grid = np.linspace(-10, 30, 801)
    above = np.array([fit.prob_above(each) for each in grid])
    # [i, j]: the chance that j is above i, were the units independent.
    beaten = -np.diff(above, axis=0).T @ (above[1:] + above[:-1]) / 2
    expected = 1 + beaten.sum(axis=1) - np.diag(beaten)
    assert_allclose(fit.ranks().rank_mean, expected, atol=1.0)
