"""Centred sums come out the same however the rows are divided."""

import functools
import operator

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from shrinkwise.core.centred import CentredSums, sum_by_group

SEEDS = st.integers(0, 2**32 - 1)
SIZES = st.lists(st.integers(0, 20), min_size=1, max_size=8)


def assert_same(left, right):
    assert_array_equal(left.count, right.count)
    assert_allclose(left.mean, right.mean, atol=1e-12)
    assert_allclose(left.products, right.products, atol=1e-10)


def pairwise(columns):
    """The sums of columns with gaps, one pair at a time."""
    count, mean, products = np.zeros((3, len(columns), len(columns)))
    for a, b in np.ndindex(count.shape):
        pair = columns[[a, b]][:, ~np.isnan(columns[a] + columns[b])]
        if pair.size > 0:
            count[a, b], mean[a, b] = pair.shape[1], pair[0].mean()
            products[a, b] = (pair[0] - pair[0].mean()) @ (pair[1] - pair[1].mean())
    return CentredSums(count, mean, products)


def test_sums_are_the_mean_and_the_covariance(rng):
    columns, point = rng.normal(size=(3, 50)), rng.normal(size=(3, 1))
    sums = CentredSums.of(columns)
    assert_allclose(sums.mean[:, 0], columns.mean(axis=1))
    assert_allclose(sums.products / (sums.count - 1), np.cov(columns))
    assert_allclose(sums.about(point), (columns - point) @ (columns - point).T)


@given(SEEDS, SIZES, st.integers(1, 4))
def test_blocks_add_up_to_the_whole(seed, sizes, d):
    rng = np.random.default_rng(seed)
    blocks = [rng.normal(rng.normal(), 1, (d, size)) for size in sizes]
    merged = functools.reduce(operator.add, map(CentredSums.of, blocks))
    assert_same(merged, CentredSums.of(np.hstack(blocks)))


@given(SEEDS, SIZES)
def test_blocks_with_gaps_add_up_pair_by_pair(seed, sizes):
    rng = np.random.default_rng(seed)
    blocks = [np.where(rng.random((3, n)) < 0.3, np.nan, rng.normal(size=(3, n))) for n in sizes]
    assert_same(functools.reduce(operator.add, map(pairwise, blocks)), pairwise(np.hstack(blocks)))


def test_a_large_mean_costs_few_digits(rng):
    columns = rng.normal(size=(2, 1000))
    blocks = np.array_split(columns + 1e9, 7, axis=1)
    merged = functools.reduce(operator.add, map(CentredSums.of, blocks))
    assert_allclose(merged.products / 999, np.cov(columns), atol=1e-6)


@given(SEEDS, st.integers(0, 40), st.integers(1, 6))
def test_rows_merge_by_group(seed, rows, groups):
    rng = np.random.default_rng(seed)
    values, group = rng.normal(size=(rows, 2)), rng.integers(groups, size=rows)
    each_row = CentredSums(np.ones((rows, 1, 1)), values[:, :, None], np.zeros((rows, 2, 2)))
    merged, totals = each_row.by_group(group, groups), sum_by_group(values, group, groups)
    for at in range(groups):
        one = CentredSums(merged.count[at], merged.mean[at], merged.products[at])
        assert_same(one, CentredSums.of(values[group == at].T))
        assert_allclose(totals[at], values[group == at].sum(axis=0))
