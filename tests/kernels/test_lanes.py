"""SIMD arithmetic and the small matrix algebra, against NumPy."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from shrinkwise.estimates.kernels import lanes, simd
from shrinkwise.estimates.kernels.simd import WIDTH

EPSILON = np.finfo(float).eps
SEEDS = st.integers(0, 2**32 - 1)


def elementwise(function):
    """A function of lanes as one of an array."""

    @numba.njit
    def over_blocks(x, out):
        for start in range(0, len(x), WIDTH):
            simd.write(out, start, function(simd.read(x, start)))

    def over_array(x):
        padded = np.concatenate([x, np.ones(-len(x) % WIDTH)])
        out = np.empty_like(padded)
        over_blocks(padded, out)
        return out[: len(x)]

    return over_array


exp, log = elementwise(lanes.exp), elementwise(lanes.log)


def test_exp_is_as_accurate_as_its_argument(rng):
    halfway_between_doublings = (np.arange(-1009, 1009) + 0.5) * np.log(2)
    x = np.r_[rng.uniform(-700, 700, 50_000), rng.normal(size=50_000), halfway_between_doublings]
    assert (abs(exp(x) / np.exp(x) - 1) <= (2 + abs(x)) * EPSILON).all()


def test_exp_at_the_edges():
    assert_array_equal(exp([0.0, -0.0, 5e-324, -1e-300, np.nan]), [1, 1, 1, 1, np.nan])
    assert_allclose(exp([700, 700.1, 1e300, np.inf]), np.exp(700), rtol=1e-13)
    assert_allclose(exp([-700, -700.1, -1e300, -np.inf]), np.exp(-700), rtol=1e-13)


def test_log_is_accurate_over_its_range_and_next_to_one(rng):
    powers = 2.0 ** np.arange(-1021, 1022)
    near_one = 1 + rng.uniform(-1, 1, 50_000) * 10 ** rng.uniform(-16, 0, 50_000)
    x = np.r_[2 ** rng.uniform(-1022, 1022, 50_000), near_one, powers, powers * np.sqrt(2)]
    x = np.r_[x, np.nextafter(x, 0), 2.0**-1022, 2.0**1022]
    assert_allclose(log(x), np.log(x), rtol=4 * EPSILON)


def test_log_at_the_edges():
    assert log([1.0]) == 0
    assert np.isnan(log([0.0, -0.0, -1.0, -np.inf, np.nan])).all()


@given(st.floats(-700, 700))
def test_log_undoes_exp(x):
    assert log(exp([x]))[0] == pytest.approx(x, rel=4 * EPSILON, abs=4 * EPSILON)


@numba.njit
def operations(left, right, out):
    x, y = simd.read(left, 0), simd.read(right, 0)
    results = (
        x + y, 2 - x, x * y, x / y, -x, abs(x), simd.sqrt(x), simd.floor(x),
        simd.where(x < y, x, 7.0), simd.where(simd.both(x > 0.0, simd.is_number(y)), 1.0, y),
    )  # fmt: skip
    for row in range(len(results)):
        simd.write(out[row], 0, results[row])
    return simd.count(x == y), simd.all_of(simd.is_number(x))


@given(SEEDS, st.booleans())
def test_arithmetic_and_masks_are_numpys(seed, with_nan):
    values = [0.0, 1.0, -2.5, 1e300, 3e-300, np.inf, -np.inf, np.nan if with_nan else 9.0]
    x, y = np.random.default_rng(seed).choice(values, (2, WIDTH))
    out = np.empty((10, WIDTH))
    assert operations(x, y, out) == (np.count_nonzero(x == y), not np.isnan(x).any())
    with np.errstate(all="ignore"):
        root = np.sqrt(x)
        assert_array_equal(out[:8], [x + y, 2 - x, x * y, x / y, -x, abs(x), root, np.floor(x)])
    assert_array_equal(out[8:], [np.where(x < y, x, 7), np.where((x > 0) & ~np.isnan(y), 1, y)])


@numba.njit
def copy_column(array, at, out):
    spare, total = np.empty(WIDTH), 0.0
    for start in range(0, len(array), WIDTH):
        column = lanes.column(array, start, at, 0.0, spare)
        lanes.store(out, 1, start, column, spare)
        total += simd.total(column)
    return total


@pytest.mark.parametrize("width", [1, 2, 3])
def test_columns_are_read_and_stored_whole_and_no_further(rng, width):
    for rows in (1, WIDTH - 1, WIDTH, WIDTH + 1, 2 * WIDTH, 3 * WIDTH + 5):
        array = rng.normal(size=(rows, width))
        for at in range(width):
            out = np.full((3, rows), np.nan)
            assert copy_column(array, at, out) == pytest.approx(array[:, at].sum())
            assert_array_equal(out[1], array[:, at])
            assert np.isnan(out[[0, 2]]).all()


@numba.njit
def number_the_slots(memory, d, terms):
    spare, vectors, matrices, design = lanes.divide(memory, d, terms)
    spare[:], slot = 0, 1
    for vector in vectors:
        for a in range(d):
            vector[a], slot = simd.fill(slot), slot + 1
    for matrix in matrices:
        for a in range(d * d):
            matrix[a // d, a % d], slot = simd.fill(slot), slot + 1
    for term in range(terms):
        design[term], slot = simd.fill(slot), slot + 1
    return slot


@given(st.integers(1, 8), st.integers(1, 5))
def test_the_slots_fill_the_memory_without_overlap(d, terms):
    _, memory = lanes.scratch(10, d, terms)
    assert memory.ctypes.data % (8 * WIDTH) == 0
    assert number_the_slots(memory, d, terms) == len(memory)
    assert (np.arange(len(memory)) == memory.T).all()


@numba.njit
def algebra(y, se, corr, x, cov, coef, memory, inverses, sandwiches, scalars, information, score):
    d = y.shape[1]
    spare, vectors, matrices, design = lanes.divide(memory, d, len(coef))
    values, errors, residual, u, pivots, row = vectors[:6]
    noise, inverse, sandwich = matrices[:3]
    for start in range(0, len(y), WIDTH):
        lanes.load(y, se, corr, x, start, spare, values, errors, noise, design)
        lanes.invert_marginal(cov, simd.fill(2.0), noise, errors, inverse, pivots, row)
        lanes.sandwich(inverse, noise, sandwich, row)
        for a in range(d):
            residual[a] = values[a] - lanes.predict(design, coef, a)
            for b in range(d):
                lanes.store(inverses[a], b, start, inverse[a, b], spare)
                lanes.store(sandwiches[a], b, start, sandwich[a, b], spare)
        lanes.apply(inverse, residual, u)
        lanes.store(scalars, 0, start, lanes.log_product(pivots), spare)
        lanes.store(scalars, 1, start, lanes.dot(residual, u), spare)
        lanes.store(scalars, 2, start, lanes.combine(cov[0], u), spare)
        lanes.add_normal_equations(inverse, u, design, simd.fill(3.0), information, score)


@given(SEEDS, st.integers(1, 80), st.integers(1, 5), st.integers(1, 3), st.booleans())
def test_matrix_algebra_with_missing_outcomes(seed, n, d, terms, shared_corr):
    rng = np.random.default_rng(seed)
    y, se = rng.normal(size=(n, d)), rng.lognormal(size=(n, d))
    y[rng.random((n, d)) < 0.15], se[rng.random((n, d)) < 0.1] = np.nan, np.inf
    corr = rng.uniform(-0.2, 0.2, (1 if shared_corr else n, d * (d - 1) // 2))
    x, coef = rng.normal(size=(n, terms - 1)), rng.normal(size=(terms, d))
    factor = rng.normal(size=(d, d))
    cov = factor @ factor.T
    inverses, sandwiches, scalars = np.empty((d, d, n)), np.empty((d, d, n)), np.empty((3, n))
    information, score = np.zeros((terms * d, terms * d)), np.zeros(terms * d)
    _, memory = lanes.scratch(n, d, terms)
    algebra(y, se, corr, x, cov, coef, memory, inverses, sandwiches, scalars, information, score)

    expected_information, expected_score = np.zeros_like(information), np.zeros_like(score)
    for i in range(n):
        seen = np.isfinite(y[i] + se[i])
        observed, errors = np.ix_(seen, seen), np.where(seen, se[i], 0)
        upper = np.zeros((d, d))
        upper[np.triu_indices(d, 1)] = corr[0 if shared_corr else i]
        noise = (np.eye(d) + upper + upper.T) * np.outer(errors, errors)
        marginal, inverse = (noise + 2 * cov)[observed], np.zeros((d, d))
        inverse[observed] = np.linalg.inv(marginal)
        design = np.r_[1, x[i]]
        residual = np.where(seen, y[i] - design @ coef, 0)
        u = inverse @ residual
        assert_allclose(inverses[:, :, i], inverse, atol=1e-9)
        assert_allclose(sandwiches[:, :, i], inverse @ noise @ inverse, atol=1e-9)
        log_determinant = np.linalg.slogdet(marginal)[1]
        assert_allclose(scalars[:, i], [log_determinant, residual @ u, cov[0] @ u], atol=1e-9)
        expected_information += 3 * np.kron(np.outer(design, design), inverse)
        expected_score += 3 * np.kron(design, u)
    assert_allclose(information, np.tril(expected_information), atol=1e-8)
    assert_allclose(score, expected_score, atol=1e-8)
