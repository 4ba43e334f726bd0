"""Many levels and many outcomes take shorter roads, which must end where the plain formulas do."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import ndtri

from shrinkwise.core.blocks import InMemory
from shrinkwise.estimates.pooling.normal_mixture import half_widths
from shrinkwise.estimates.pooling.rows import covariance_root
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.goal import Goal, Toward
from shrinkwise.estimates.priors.proportional import noise_groups
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.criteria import Ml, Reml, Sure
from shrinkwise.estimates.priors.tuning.sums import NormalPriors
from shrinkwise.estimates.regressors import Regressors
from shrinkwise.estimates.units import Census, Units, correlation_matrices
from tests.estimates import dense


def columns(rng, n, numeric, factors):
    """Centred: some numbers, then a column for each level."""
    levels = [np.eye(count)[rng.integers(0, count, n)] for count in factors]
    x = np.hstack([rng.normal(size=(n, numeric)), *levels])
    return x - x.mean(axis=0)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 3), st.lists(st.sampled_from([2, 40, 90]), max_size=3), st.booleans())
@example(0, [40], True)
def test_a_design_is_its_matrix(numeric, factors, is_rotated):
    rng = np.random.default_rng([numeric, *factors])
    x = columns(rng, 200, numeric, factors)
    if is_rotated:
        x = x @ np.linalg.qr(rng.normal(size=(x.shape[1], x.shape[1])))[0]
    x[7] = 0  # a unit with no covariates
    matrix = np.column_stack([np.ones(200), x])
    terms = matrix.shape[1]
    weight, ridge, coef = rng.random(200), rng.random(terms) + 0.1, rng.normal(size=terms)
    ridge[0] = 0
    design = Regressors.of(x, terms)
    gram, expected = design.gram(weight).ridged(ridge), matrix.T * weight @ matrix + np.diag(ridge)
    inverse = np.linalg.inv(expected)
    variances = (matrix @ inverse * matrix).sum(axis=1)
    for found, wanted in [
        (design.times(coef), matrix @ coef),
        (design.sums(weight), weight @ matrix),
        (design.variances(inverse), variances),
        (gram.matrix(), expected),
        (gram.covariance(np.full(terms, 2.0)), np.linalg.inv(expected + 2 * np.eye(terms))),
        (gram.solve(coef), inverse @ coef),
        (gram.variances(), variances),
        (gram.log_determinant(), np.linalg.slogdet(expected)[1]),
    ]:
        assert_allclose(found, wanted, atol=1e-9)


def test_the_largest_factor_is_eliminated():
    design = Regressors.of(columns(np.random.default_rng(0), 2_000, 1, [5, 60, 20]), 87)
    assert design.level_at.tolist() == list(range(7, 67))


def test_aliased_levels_give_the_least_squares_fit():
    rng = np.random.default_rng(0)
    x, y = columns(rng, 300, 1, [40, 6]), rng.normal(size=(300, 1))
    expected, basis = x @ np.linalg.lstsq(x, y)[0], x @ covariance_root(x.T @ x)
    assert_allclose(basis @ basis.T @ y, expected, atol=1e-10)
    design, x = Regressors.of(x, x.shape[1] + 1), np.column_stack([np.ones(300), x])
    coef = design.gram(np.ones(300)).unaliased().solve(design.sums(y[:, 0]))
    assert_allclose(design.times(coef), x @ np.linalg.lstsq(x, y[:, 0])[0], atol=1e-8)


@pytest.mark.parametrize("index", [slice(40, 90), np.arange(600) % 3 == 0, np.array([5, 2, 5]), []])
def test_some_rows_of_a_design_are_those_of_its_columns(index):
    rng = np.random.default_rng(0)
    x = columns(rng, 600, 1, [60, 6])
    design, coef = Regressors.of(x, x.shape[1] + 1), rng.normal(size=x.shape[1] + 1)
    assert design.has_levels
    assert_allclose(design.take(index).times(coef), coef[0] + x[index] @ coef[1:], atol=1e-12)


def _criterion(kind, units, follows):
    terms, d = units.x.shape[1] + 1, units.d
    goal = Goal(np.eye(d), Toward.FITTED, np.zeros(d), terms, terms, True, False, 0)
    training = Training(InMemory(units), Census.of(units), goal, units.weights.shape[1])
    return kind(training, training.source, len(units), follows)


def _assert_same(fast, plain, priors):
    for found, wanted in zip(
        (*fast(priors), *fast.profile(priors)),
        (*plain(priors), *plain.profile(priors)),
        strict=True,
    ):
        assert_allclose(found, wanted, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("kind", [Ml, Reml, Sure])
def test_a_wide_centre_agrees_with_the_kernel(kind):
    rng, n = np.random.default_rng(1), 600
    y, se = rng.normal(size=(n, 1)), rng.uniform(0.5, 2, (n, 1))
    y[:5] = np.nan
    x = np.ascontiguousarray(columns(rng, n, 2, [45])[:, :-1])
    units = replace(
        Units.of(y, se, x=x, follow=rng.normal(size=(n, 1))), weights=rng.random((n, 2))
    )
    fast, plain = _criterion(kind, units, 1), _criterion(kind, units, 1)
    plain.wide = None
    assert fast.wide
    priors = NormalPriors(np.array([1, 0]), np.array([[[0.4]], [[2.0]]]), np.array([0.3, 0.0]))
    _assert_same(fast, plain, priors)
    coef = rng.normal(size=(47, 1))
    assert_allclose(fast.pooled_centre(priors, coef), plain.pooled_centre(priors, coef), atol=1e-6)


@pytest.mark.parametrize("kind", [Ml, Reml])
@pytest.mark.parametrize(("numeric", "factors"), [(2, [45]), (1, [45, 40]), (45, [])])
def test_a_joint_centre_agrees_with_the_kernel(kind, numeric, factors):
    rng, n, d = np.random.default_rng(1), 900, 3
    y, se = rng.normal(size=(n, d)), rng.uniform(0.5, 2, (n, d))
    y[:5] = y[::7, 1] = np.nan
    x = np.ascontiguousarray(columns(rng, n, numeric, factors)[:, :-1])
    x = np.delete(x, numeric, axis=1) if factors[1:] else x
    corr, follow = rng.uniform(-0.3, 0.3, (n, 3)), rng.normal(size=(n, 1))
    units = replace(Units.of(y, se, corr, x, follow), weights=rng.random((n, 2)))
    fast, plain = _criterion(kind, units, 1), _criterion(kind, units, 1)
    plain.wide = None
    assert fast.wide
    roots = rng.normal(size=(2, d, d))
    priors = NormalPriors(np.array([1, 0]), roots @ roots.mT, np.array([0.3, 0.0]))
    _assert_same(fast, plain, priors)
    coef = rng.normal(size=(x.shape[1] + 1, d))
    assert_allclose(fast.pooled_centre(priors, coef), plain.pooled_centre(priors, coef), atol=1e-6)


def test_half_widths_of_normal_mixtures():
    variances = np.array([[4.0, 1e-20, 1.0], [4.0, 1e12, np.inf]])
    equal, far_apart, unbounded = half_widths(variances, np.array([0.5, 0.5]), 0.025)
    assert equal == pytest.approx(2 * ndtri(0.975))
    assert far_apart == pytest.approx(1e6 * ndtri(0.95))
    assert unbounded > 1e100
    barely_infinite = half_widths(variances[:, 2:], np.array([1 - 1e-12, 1e-12]), 0.025)
    assert barely_infinite == pytest.approx(ndtri(0.975))


@pytest.fixture
def proportional():
    """Two common patterns of gaps, a rare one, and some units whose errors are their own."""
    rng, n, d = np.random.default_rng(2), 300, 24
    se = rng.uniform(0.5, 2, (n, 1)) * rng.uniform(0.1, 3, d)
    se[-10:] = rng.uniform(0.5, 2, (10, d))
    y = rng.normal(size=(n, d))
    y[::3, [2, 9]] = y[4, 0] = y[5] = np.nan
    corr = np.full((1, d * (d - 1) // 2), 0.2)
    units = Units.of(y, se, corr, rng.normal(size=(n, 1)), rng.normal(size=(n, 1)))
    groups, left = noise_groups(units)
    assert (len(groups), len(left)) == (2, 12)
    factor = rng.normal(size=(d, 5))
    return replace(units, weights=rng.random((n, 2))), factor @ factor.T


def test_proportional_noise_gives_the_plain_posterior(proportional):
    units, cov = proportional
    rng, d = np.random.default_rng(3), units.d
    shift, covs = rng.normal(size=(3, d)), np.array([cov, cov, 0 * cov])
    prior = GaussianMixture(rng.normal(size=(2, d)), 0.4, np.full(3, 1 / 3), shift, covs)
    loss = np.eye(d) + 0.3
    found = prior.posterior(units, loss)
    noise = correlation_matrices(units.corr, d) * units.se[:, None] * units.se[:, :, None]
    spread = np.exp(0.4 * units.follow)
    for k in range(3):
        centre = units.centre(prior.coef) + np.sqrt(spread) * shift[k]
        mean, var = dense.posterior(units.y, noise, spread[:, :, None] * covs[k], centre)
        assert_allclose(found.mean[k].T, mean, atol=1e-8)
        assert_allclose(found.var[k].T, np.diagonal(var, axis1=1, axis2=2), atol=1e-8)
    ungrouped = replace(units, corr=units.corr.repeat(len(units), axis=0))
    wanted = prior.posterior(ungrouped, loss)
    assert_allclose(found.loglik, wanted.loglik, atol=1e-7)
    assert_allclose(found.cross, wanted.cross, atol=1e-7)
    assert_allclose(prior.precisions(units), prior.precisions(ungrouped), atol=1e-8)


@pytest.mark.parametrize("kind", [Ml, Reml])
def test_proportional_noise_gives_the_kernel_s_criterion(kind, proportional):
    units, cov = proportional
    fast, plain = _criterion(kind, units, 1), _criterion(kind, units, 1)
    plain.is_grouped = False
    assert fast.is_grouped
    priors = NormalPriors(np.array([1, 0]), np.array([cov, cov / 3]), np.array([0.3, 0.0]))
    _assert_same(fast, plain, priors)
