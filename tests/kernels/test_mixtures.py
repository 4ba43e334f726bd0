"""The proportions and the quantiles of mixtures, against their defining conditions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import ndtr, ndtri

from shrinkwise.estimates.kernels.proportions import maximise_proportions
from shrinkwise.estimates.kernels.quantiles import mixture_interval
from shrinkwise.estimates.kernels.simd import WIDTH

SEEDS = st.integers(0, 2**32 - 1)


@given(SEEDS, st.integers(1, 60), st.integers(1, 400))
def test_proportions_meet_the_conditions_for_a_maximum(seed, components, units):
    rng = np.random.default_rng(seed)
    y, se = rng.choice([-2, 0, 3], units) + rng.normal(size=units), rng.uniform(0.5, 2, units)
    likelihood = np.exp(-0.5 * ((y - np.linspace(-5, 5, components)[:, None]) / se) ** 2)
    weight, shares = rng.dirichlet(np.ones(units)), np.full(components, 1 / components)
    gap = maximise_proportions(likelihood, weight, shares)
    gradient = likelihood @ (weight / (shares @ likelihood))
    assert gap < 1e-8
    assert shares.min() >= 0 and shares.sum() == pytest.approx(1)
    assert gradient.max() < 1 + 1e-8
    assert_allclose(gradient[shares > 0], 1, atol=1e-8)


def test_components_that_do_not_overlap_get_their_units_weight():
    weight, shares = np.array([0.7, 0.2, 0.1]), np.array([0.001, 0.001, 0.998])
    maximise_proportions(np.eye(3), weight, shares)
    assert_allclose(shares, weight)


def test_identical_components_share_what_one_would_get():
    shares = np.full(3, 1 / 3)
    assert maximise_proportions(np.eye(2)[[0, 0, 1]], np.array([0.9, 0.1]), shares) < 1e-8
    assert_allclose([shares[:2].sum(), shares[2]], [0.9, 0.1])


def test_proportions_that_run_out_of_steps_report_the_gap_that_is_left():
    # A step can only about double a share, and this one is 500 doublings short.
    weight, shares = np.array([0.5, 0.5]), np.array([1.0, 1e-150])
    gap = maximise_proportions(np.eye(2), weight, shares)
    assert gap > 1 and shares[1] < 1e-3


def interval(weight, mean, var, tail):
    limits, work = np.empty((2, weight.shape[1])), np.full((3, len(weight) + WIDTH), np.nan)
    mixture_interval(weight, mean, var, tail, -ndtri(tail), work, limits)
    return limits


@given(SEEDS, st.integers(1, 3 * WIDTH), st.sampled_from([0.25, 0.025, 0.0005]))
def test_overlapping_components_leave_the_tail_on_each_side(seed, components, tail):
    rng = np.random.default_rng(seed)
    weight = rng.dirichlet(np.full(components, 0.2), 40).T.copy()
    mean, sd = rng.uniform(3, 7, weight.shape), rng.uniform(0.7, 3, weight.shape)
    lower, upper = interval(weight, mean, sd**2, tail)
    assert_allclose((weight * ndtr((lower - mean) / sd)).sum(axis=0), tail, atol=2e-7, rtol=1e-4)
    assert_allclose((weight * ndtr((mean - upper) / sd)).sum(axis=0), tail, atol=2e-7, rtol=1e-4)


@pytest.mark.parametrize("sd", [1e-100, 1.0, 1e100])
def test_one_normal_has_the_usual_interval_at_any_scale(sd):
    limits = interval(np.ones((1, 1)), np.full((1, 1), 3 * sd), np.full((1, 1), sd**2), 0.025)
    assert_allclose(limits[:, 0] / sd, [3 - 1.959964, 3 + 1.959964], atol=1e-5)


def test_a_point_mass_is_its_own_interval():
    weight, mean = np.array([[1.0], [0.0]]), np.array([[2.0], [9.0]])
    assert_allclose(interval(weight, mean, np.zeros((2, 1)), 0.025), 2)


def test_a_limit_may_fall_on_a_point_mass_beside_a_normal():
    weight, mean, var = np.array([[[0.5], [0.5]], [[0.0], [5.0]], [[0.0], [1.0]]])
    assert_allclose(interval(weight, mean, var, 0.025)[:, 0], [0, 5 + ndtri(0.95)], atol=1e-4)


@given(SEEDS, st.integers(2, 10), st.sampled_from([0.25, 0.025, 0.0005]))
def test_narrow_components_far_apart_leave_the_tail_on_each_side(seed, components, tail):
    rng = np.random.default_rng(seed)
    weight = rng.dirichlet(np.full(components, 0.2), 40).T.copy()
    mean, sd = rng.normal(5, 3, weight.shape), rng.lognormal(-3, 1, weight.shape)
    lower, upper = interval(weight, mean, sd**2, tail)
    assert_allclose((weight * ndtr((lower - mean) / sd)).sum(axis=0), tail, rtol=0.01)
    assert_allclose((weight * ndtr((mean - upper) / sd)).sum(axis=0), tail, rtol=0.01)


def test_two_point_masses_are_their_interval():
    weight, mean = np.full((2, 1), 0.5), np.array([[-1.0], [1.0]])
    assert_allclose(interval(weight, mean, np.zeros((2, 1)), 0.025), mean, atol=1e-4)
