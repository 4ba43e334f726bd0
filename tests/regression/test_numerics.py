"""Digits kept on ill-conditioned designs, against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw

# Longley (1967), as NIST's Statistical Reference Datasets give it. The response is first.
LONGLEY = np.array(
    [
        [60323, 83.0, 234289, 2356, 1590, 107608, 1947],
        [61122, 88.5, 259426, 2325, 1456, 108632, 1948],
        [60171, 88.2, 258054, 3682, 1616, 109773, 1949],
        [61187, 89.5, 284599, 3351, 1650, 110929, 1950],
        [63221, 96.2, 328975, 2099, 3099, 112075, 1951],
        [63639, 98.1, 346999, 1932, 3594, 113270, 1952],
        [64989, 99.0, 365385, 1870, 3547, 115094, 1953],
        [63761, 100.0, 363112, 3578, 3350, 116219, 1954],
        [66019, 101.2, 397469, 2904, 3048, 117388, 1955],
        [67857, 104.6, 419180, 2822, 2857, 118734, 1956],
        [68169, 108.4, 442769, 2936, 2798, 120445, 1957],
        [66513, 110.8, 444546, 4681, 2637, 121950, 1958],
        [68655, 112.6, 482704, 3813, 2552, 123366, 1959],
        [69564, 114.2, 502601, 3931, 2514, 125368, 1960],
        [69331, 115.7, 518173, 4806, 2572, 127852, 1961],
        [70551, 116.9, 554894, 4007, 2827, 130081, 1962],
    ]
)


def exact_coefficients(matrix):
    rows = np.array([[Fraction(1), *map(Fraction, row[1:]), Fraction(row[0])] for row in matrix])
    system = (rows.T @ rows)[:-1]
    for pivot in range(len(system)):
        row = system[pivot] / system[pivot, pivot]
        system -= np.outer(system[:, pivot], row)
        system[pivot] = row
    return system[:, -1].astype(float)


def test_longley_keeps_ten_digits():
    coefficients = sw.regress(LONGLEY, estimator="full").coef
    assert_allclose(coefficients, exact_coefficients(LONGLEY), rtol=1e-10)
    assert coefficients["Intercept"] == pytest.approx(-3482258.63459582, rel=1e-10)


@pytest.mark.parametrize("design", ["quintic", "offset quintic", "timestamp", "timestamp squared"])
def test_within_a_digit_of_householder(rng, design):
    step = np.arange(40.0)
    columns = {
        "quintic": [step**power for power in range(1, 6)],
        "offset quintic": [(step + 100) ** power for power in range(1, 6)],
        "timestamp": [1.7e9 + 60 * step, rng.normal(size=40)],
        "timestamp squared": [1.7e9 + 3600 * step, (1.7e9 + 3600 * step) ** 2],
    }[design]
    matrix = np.column_stack([np.sin(step / 7) + rng.normal(0, 0.01, 40), *columns])
    exact = exact_coefficients(matrix)
    q, r = np.linalg.qr(np.column_stack([np.ones(40), *columns]))
    householder = abs(np.linalg.solve(r, q.T @ matrix[:, 0]) / exact - 1).max()
    ours = abs(sw.regress(matrix, estimator="full").coef / exact - 1).max(skipna=False)
    assert ours <= 10 * max(householder, 1e-15)


@pytest.mark.parametrize("estimator", ["positive", "lasso", "blend"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e8)])
def test_units_and_offsets_change_nothing(data, estimator, scale, offset):
    formula = "y ~ x1 + x2 + x3 + x4 + x5 + g + s(t)"
    moved = data.assign(y=data.y * scale + offset, x1=data.x1 / scale, t=data.t * scale + offset)
    fit, other = (sw.regress(formula, each, estimator=estimator) for each in (data, moved))
    assert_allclose((other.fitted - offset) / scale, fit.fitted, atol=1e-5)


def test_row_order_changes_nothing(data):
    data = data.assign(y=data.y.round())  # ties, which the folds must break by the other columns
    formula = "y ~ x1 + x2 + x3 + x4 + g + s(t)"
    fit, shuffled = (
        sw.regress(formula, data),
        sw.regress(formula, data.sample(frac=1, random_state=1)),
    )
    assert_allclose(shuffled.coef, fit.coef, atol=1e-9)
    pd.testing.assert_frame_equal(shuffled.compare(), fit.compare())


@pytest.mark.parametrize("rows", [3_000, 50_000])
def test_sorted_and_repeated_rows_do_not_fool_the_folds(rng, rows):
    frame = pd.DataFrame({"g": rng.choice(list("abc"), rows), "y": rng.integers(2, size=rows)})
    errors = (
        sw.regress("y ~ g", frame.sort_values(["g", "y"]), family="gaussian").compare().cv_error
    )
    assert_allclose(errors, 0.25, rtol=0.01)
