import numpy as np
import pytest
from scipy import optimize

import shrinkwise as sw
from shrinkwise.studies.ghoreishi.methods import covariances
from shrinkwise.studies.ghoreishi.oracle import oracle_loss
from shrinkwise.studies.ghoreishi.scenarios import (
    METHODS,
    STRONG,
    WEAK,
    WRONG_PRIOR,
    BivariateDesign,
)


@pytest.fixture(scope="module")
def tables():
    return sw.studies.bivariate(repeats=30, sizes=[200]).tables


@pytest.fixture(scope="module")
def risk(tables):
    return tables["risk"].set_index(["scenario", "method"])


def bayes_risk(variance_1, variance_2, strength, prior_variance):
    """The mean trace of the posterior covariance."""
    shared = strength * np.minimum(variance_1, variance_2)
    cov = np.moveaxis([[variance_1, shared], [shared, variance_2]], -1, 0)
    precision = np.linalg.inv(cov) + np.eye(2) / np.reshape(prior_variance, (-1, 1, 1))
    return np.linalg.trace(np.linalg.inv(precision)).mean()


@pytest.mark.parametrize(
    ("scenario", "strength", "quoted"),
    [("I", 0.95, 0.795), ("II", 0.25, 0.875), ("III", 0.05, 0.88)],
)
def test_the_bayes_rule_has_the_bayes_risk(risk, scenario, strength, quoted):
    first, second = (np.indices((100, 100)).reshape(2, -1) + 0.5) / 100
    exact = bayes_risk(1 + first, 0.1 + 0.9 * second, strength, 0.9)
    assert exact == pytest.approx(quoted, abs=1e-3)
    simulated = risk.loc[scenario, "Bayes"]
    assert simulated.risk == pytest.approx(exact, abs=3 * simulated.se)


def test_the_bayes_rule_knows_the_two_groups(risk):
    variance = np.array([0.1, 0.5])
    simulated = risk.loc["wrong prior", "Bayes"]
    exact = bayes_risk(variance, variance, 0.25, variance)
    assert simulated.risk == pytest.approx(exact, abs=3 * simulated.se)


@pytest.mark.parametrize(("method", "expected"), [("SURE", 0.83), ("ML", 0.82)])
def test_risk_matches_an_independent_simulation(risk, method, expected):
    simulated = risk.loc["I", method]
    assert simulated.risk == pytest.approx(expected, abs=3 * simulated.se)


def test_only_sure_reaches_the_oracle_under_a_wrong_prior(tables):
    excess = tables["growth"].set_index(["scenario", "method", "N"])["excess"].sort_index()
    assert excess["wrong prior", "SURE"].is_monotonic_decreasing
    assert excess["wrong prior", "SURE", 1600] < 0.005
    assert excess["wrong prior", "ML", 1600] > 0.1
    assert excess["I", "ML", 1600] < 0.01


@pytest.mark.parametrize("scenario", [STRONG, WEAK, WRONG_PRIOR])
def test_no_fit_beats_the_oracle_on_any_data_set(scenario, rng):
    losses = np.array([BivariateDesign(scenario, 10).losses(rng) for _ in range(25)])
    assert (losses[:, [0]] <= losses[:, METHODS.index("SURE") :] + 1e-6).all()


@pytest.mark.parametrize("spread", [0.0, 0.3, 1.0, 5.0])
def test_the_oracle_matches_a_search_of_all_four_parameters(spread, rng):
    cov = covariances(rng.uniform(0.3, 1.5, (40, 2)), rng.uniform(0, 0.8, 40))
    truth = rng.normal([1, -2], [spread, 1], (40, 2))
    y = truth + np.array([rng.multivariate_normal([0, 0], each) for each in cov])

    def loss(point):
        shrink = cov @ np.linalg.inv(cov + np.diag(point[2:] ** 2))
        return np.sum((y - np.einsum("nij,nj->ni", shrink, y - point[:2]) - truth) ** 2)

    least = min(optimize.minimize(loss, [1, -2, start, start]).fun for start in (0.1, 1, 3))
    assert oracle_loss(y, cov, truth) == pytest.approx(least, rel=1e-4)
