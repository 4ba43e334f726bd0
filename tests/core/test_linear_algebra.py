"""The routines that call LAPACK directly agree with NumPy, whatever the layout of their arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from shrinkwise.core import triangles
from shrinkwise.core.shifted import solve_shifted
from shrinkwise.core.threads import product

SEEDS, SIZES = st.integers(0, 2**32 - 1), st.sampled_from([1, 2, 7, 150])
LAYOUTS = st.sampled_from(
    [
        np.ascontiguousarray,
        np.asfortranarray,
        lambda matrix: np.pad(matrix, 2)[2:-2, 2:-2],
        lambda matrix: matrix.repeat(2, axis=1)[:, ::2],
        lambda matrix: matrix[::-1].copy()[::-1],
    ]
)


def columns_and_root(seed, size):
    columns = np.random.default_rng(seed).normal(size=(3 * size + 2, size))
    return columns, np.linalg.cholesky(columns.T @ columns).T


@given(SEEDS, SIZES, LAYOUTS, LAYOUTS)
def test_triangles_solve_invert_and_multiply(seed, size, layout, other_layout):
    columns, root = columns_and_root(seed, size)
    given_root, right = layout(root.copy()), other_layout(columns.T.copy())
    for found, expected in [
        (triangles.solve_upper(given_root, right), np.linalg.solve(root, right)),
        (triangles.solve_upper(given_root, right[:, 0], True), np.linalg.solve(root.T, columns[0])),
        (triangles.invert_upper(given_root), np.linalg.inv(root)),
        (triangles.inverse_of_gram(given_root), np.linalg.inv(columns.T @ columns)),
        (triangles.times_upper(other_layout(columns.copy()), given_root), columns @ root),
        (abs(triangles.upper_triangle(right.T)), abs(root)),
    ]:
        assert_allclose(found, expected, atol=1e-9)
    assert_array_equal(given_root, root)
    assert_array_equal(right, columns.T)


@given(SEEDS, SIZES, LAYOUTS)
def test_products_are_added_to_a_gram_matrix(seed, size, layout):
    columns, gram = columns_and_root(seed, size)[0], np.eye(size)
    triangles.add_products(gram, layout(columns.T), -2)
    assert_allclose(triangles.mirrored(gram), np.eye(size) - 2 * columns.T @ columns, atol=1e-9)


def test_a_large_product_is_shared_among_threads(rng):
    left, right = rng.normal(size=(700, 400)), rng.normal(size=(400, 400))
    assert_allclose(product(left, right), left @ right, atol=1e-10)


@pytest.mark.parametrize("size", [1, 2, 30, 400])
@pytest.mark.parametrize("spectrum", ["flat", "graded", "singular", "two values"])
def test_shifted_equations_are_solved(rng, size, spectrum):
    values = {
        "flat": rng.uniform(0.9, 1.1, size),
        "graded": np.geomspace(1, 1e-6, size),
        "singular": np.where(np.arange(size) % 2, 0.0, rng.uniform(size=size)),
        "two values": np.where(np.arange(size) % 2, 1.0, 50.0),
    }[spectrum]
    axes = np.linalg.qr(rng.normal(size=(size, size)))[0]
    matrix, right, shifts = axes * values @ axes.T, rng.normal(size=size), np.geomspace(10, 1e-4, 6)
    expected = axes @ ((right @ axes)[:, None] / (values[:, None] + shifts))
    assert_allclose(solve_shifted(matrix, right, shifts), expected, rtol=1e-7, atol=1e-7)
    assert not solve_shifted(matrix, 0 * right, shifts).any()


def test_a_singular_triangle_is_an_error():
    singular = np.array([[1.0, 2.0], [0.0, 0.0]])
    with pytest.raises(np.linalg.LinAlgError):
        triangles.solve_upper(singular, np.ones(2))
    with pytest.raises(np.linalg.LinAlgError):
        triangles.invert_upper(singular)
