"""The optimisers find minima, and say so when they do not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from shrinkwise.core.optimise import local_shape, minimise
from shrinkwise.core.simplex import simplex_weights

SEEDS = st.integers(0, 2**32 - 1)
METHODS = ["newton", "bfgs", "bfgs from a diagonal"]


def descend(objective, start, method):
    start = np.array(start, float)
    guesses = [None, np.tile(np.eye(start.shape[1]), (len(start), 1, 1)), np.ones_like(start)]
    return minimise(objective, start, 1e-9, guesses[METHODS.index(method)])


def quadratics(hessians, minima):
    def objective(point, problem):
        gap = point - minima[problem]
        gradient = np.einsum("mab,mb->ma", hessians[problem], gap)
        return 1 + (gap * gradient).sum(axis=1) / 2, gradient

    return objective


def rosenbrock(point, _):
    x, y = point.T
    gradient = np.column_stack([2 * (x - 1) - 400 * x * (y - x**2), 200 * (y - x**2)])
    return (1 - x) ** 2 + 100 * (y - x**2) ** 2, gradient


@pytest.mark.parametrize("method", METHODS)
@given(SEEDS, st.integers(1, 5), st.integers(1, 6))
def test_each_problem_reaches_its_own_minimum(method, seed, problems, size):
    rng = np.random.default_rng(seed)
    factors, minima = rng.normal(size=(problems, size, size)), rng.normal(0, 3, (problems, size))
    objective = quadratics(factors @ factors.mT + 0.1 * np.eye(size), minima)
    found = descend(objective, np.zeros_like(minima), method)
    assert found.converged.all()
    assert_allclose(found.point, minima, atol=1e-5)
    assert_allclose(found.value, 1)


@pytest.mark.parametrize("method", METHODS)
def test_a_curved_valley(method):
    found = descend(rosenbrock, [[-1.2, 1], [0, 3], [1, 1]], method)
    assert found.converged.all()
    assert_allclose(found.point, 1, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_a_start_beside_a_maximum_descends(method):
    def double_well(x, _):
        return (x[:, 0] ** 2 - 1) ** 2, 4 * x * (x**2 - 1)

    assert_allclose(descend(double_well, [[0.01], [-0.01]], method).point, [[1], [-1]])


@pytest.mark.parametrize("method", METHODS)
def test_a_step_out_of_the_domain_is_shortened(method):
    def barrier(x, _):
        inside = np.where(x > 0, x, np.nan)
        return (50 * inside - np.log(inside))[:, 0], 50 - 1 / inside

    found = descend(barrier, [[0.3]], method)
    assert found.converged.all()
    assert_allclose(found.point, 0.02)


def no_minimum(x):
    return -np.log(x[:, 0]), -1 / x


def gradient_points_uphill(x):
    return x[:, 0] ** 2, -2 * x


def not_a_number(x):
    return np.full(len(x), np.nan), np.full_like(x, np.nan)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("failing", [no_minimum, gradient_points_uphill, not_a_number])
def test_a_failure_is_reported_and_spares_the_other_problems(method, failing):
    def objective(x, problem):
        value, gradient = 1 + (x[:, 0] - 3) ** 2, 2 * (x - 3)
        value[problem == 0], gradient[problem == 0] = failing(x[problem == 0])
        return value, gradient

    with np.errstate(all="ignore"):
        found = descend(objective, [[1.0], [1.0]], method)
    assert_array_equal(found.converged, [False, True])
    assert found.point[1, 0] == pytest.approx(3)


def test_local_shape_makes_negative_curvature_positive():
    saddle = quadratics(np.diag([4.0, -0.5])[None], np.zeros((1, 2)))
    value, gradient, inverse = local_shape(saddle, np.array([[1.0, 2.0]]), np.arange(1))
    assert_allclose(value, [2])
    assert_allclose(gradient, [[4, -1]])
    assert_allclose(inverse[0], np.diag([0.25, 2]), atol=1e-7)


@given(SEEDS, st.integers(1, 12), st.integers(1, 15))
def test_simplex_weights_meet_the_conditions_for_a_minimum(seed, count, rank):
    rng = np.random.default_rng(seed)
    factor, linear = rng.normal(size=(count, rank)), rng.normal(size=count)
    weights = simplex_weights(factor @ factor.T, linear)
    gradient = factor @ factor.T @ weights + linear
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    assert_allclose(gradient[weights > 0], gradient.min(), atol=1e-7)


def test_identical_candidates_share_their_weight():
    errors = np.eye(2)[[0, 0, 1]]
    assert_allclose(simplex_weights(errors @ errors.T), [0.25, 0.25, 0.5], atol=1e-4)
    assert_allclose(simplex_weights(np.ones((4, 4))), 0.25)
