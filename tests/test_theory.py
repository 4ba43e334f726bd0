import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shrinkwise as sw
from shrinkwise import theory

GRAM = 0.5 ** abs(np.subtract.outer([0, 2, 4, 1, 3, 5, 6], [0, 2, 4, 1, 3, 5, 6]))
OMEGA, SIGMA, LOSS = np.array([2.0, -1, 1.5, 0]), 1.3, np.diag([1.0, 2, 3])
SIX = ["full", "sub", "stein", "positive", "pretest", "improved-pretest"]


@pytest.mark.parametrize("estimator", SIX)
def test_bias_and_risk_match_simulation(rng, estimator):
    draws, inverse = 400_000, np.linalg.inv(GRAM)
    truth = np.append(np.zeros(3), OMEGA)
    full = rng.multivariate_normal(truth, SIGMA**2 * inverse, draws)
    sub = np.hstack([np.linalg.solve(GRAM[:3, :3], GRAM[:3] @ full.T).T, np.zeros((draws, 4))])
    psi = ((full[:, 3:] @ np.linalg.inv(inverse[3:, 3:])) * full[:, 3:]).sum(axis=1) / SIGMA**2
    stein, rejects = 1 - 2 / psi, psi > stats.chi2.ppf(0.95, 4)
    weights = [psi**0, 0 * psi, stein, stein.clip(0), rejects, rejects * stein]
    errors = sub + weights[SIX.index(estimator)][:, None] * (full - sub) - truth
    arguments = estimator, GRAM, OMEGA, SIGMA
    assert_allclose(theory.bias(*arguments), errors[:, :3].mean(axis=0), atol=0.015)
    simulated = ((errors[:, :3] @ LOSS) * errors[:, :3]).sum(axis=1).mean()
    assert theory.risk(*arguments, loss=LOSS) == pytest.approx(simulated, rel=0.01)
    simulated = ((errors @ GRAM) * errors).sum(axis=1).mean()
    assert theory.risk(*arguments, loss="prediction") == pytest.approx(simulated, rel=0.01)


def test_the_curve_is_the_ratio_of_risks():
    delta = theory.noncentrality(GRAM, OMEGA, SIGMA)
    risks = np.array([theory.risk(name, GRAM, OMEGA, SIGMA) for name in SIX])
    assert_allclose(theory.risk_curve(GRAM, 5 * OMEGA, [delta]).iloc[0], risks / risks[0])


def test_far_from_the_sub_model_only_it_suffers():
    far = theory.risk_curve(GRAM, OMEGA, [1e7]).iloc[0]
    assert_allclose(far.drop("sub"), 1, atol=1e-5)
    assert far["sub"] > 1e4


def test_dominance_tells_when_stein_can_lose():
    assert theory.dominance(GRAM, 4, loss="prediction") == (True, pytest.approx(4), 3)
    assert theory.risk_curve(GRAM, OMEGA, loss="prediction").stein.max() < 1
    assert not theory.dominance(GRAM, 6).holds
    assert theory.risk_curve(GRAM, GRAM[0, 1:] * [0, 0, 1, 0, 0, 0]).stein.max() > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("lasso", GRAM, OMEGA), "estimator='lasso'"),
        (("stein", -GRAM, OMEGA), "positive definite"),
        (("stein", GRAM, np.ones(9)), "9 doubtful"),
        (("stein", GRAM, OMEGA, 0), "sigma=0"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        theory.risk(*arguments)


@pytest.mark.parametrize("estimator", ["full", "sub", "positive", "pretest"])
def test_any_restriction_agrees_with_simulation(rng, estimator):
    columns, matrix = rng.normal(size=(20, 6)), rng.normal(size=(4, 6))
    gram, omega = columns.T @ columns / 20, np.array([1.0, -2, 0.5, 1])
    inverse = np.linalg.inv(gram)
    errors = rng.multivariate_normal(np.zeros(6), inverse, 200_000)
    gaps, precision = errors @ matrix.T + omega, np.linalg.inv(matrix @ inverse @ matrix.T)
    statistic = ((gaps @ precision) * gaps).sum(axis=1, keepdims=True)
    weights = {"full": 1, "sub": 0, "positive": np.maximum(1 - 2 / statistic, 0)}
    weight = weights.get(estimator, np.where(statistic > 9.4877, 1, 0))
    errors -= (1 - weight) * gaps @ precision @ matrix @ inverse
    bias = sw.theory.bias(estimator, gram, omega, restrict=matrix)
    assert bias == pytest.approx(errors.mean(axis=0), abs=0.015)
    risk = sw.theory.risk(estimator, gram, omega, restrict=matrix)
    assert risk == pytest.approx((errors**2).sum(axis=1).mean(), rel=0.01)
