"""Sweeps whose updates wait leave the matrix that least squares gives."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from shrinkwise.regression.estimators.sweep import SweptGram

WIDTH = 12
MOVES = st.lists(st.sets(st.integers(0, WIDTH - 1), min_size=1, max_size=3), max_size=12)


def swept_on(gram, is_in):
    inside, outside = np.flatnonzero(is_in), np.flatnonzero(~is_in)
    inverse, border = np.linalg.inv(gram[np.ix_(inside, inside)]), gram[np.ix_(inside, outside)]
    slopes, swept = inverse @ border, gram.copy()
    swept[np.ix_(inside, inside)] = -inverse
    swept[np.ix_(inside, outside)], swept[np.ix_(outside, inside)] = slopes, slopes.T
    swept[np.ix_(outside, outside)] -= border.T @ slopes
    return swept


@given(st.integers(0, 2**32 - 1), MOVES)
def test_any_sequence_of_moves(seed, moves):
    columns = np.random.default_rng(seed).normal(size=(40, WIDTH + 1))
    gram, is_in = columns.T @ columns, np.zeros(WIDTH + 1, bool)
    swept = SweptGram(gram.copy())
    for move in map(np.array, map(sorted, moves)):
        swept.sweep(move, is_leaving=is_in[move])
        is_in[move] = ~is_in[move]
        expected = swept_on(gram, is_in)
        assert_allclose(swept.diagonal, np.diag(expected), atol=1e-9)
        assert_allclose(swept.last_row, expected[-1], atol=1e-9)
        assert_allclose(swept.rows(move), expected[move], atol=1e-9)
        assert_allclose(swept.block(slice(2, 6)), expected[2:6, 2:6], atol=1e-9)
    assert_allclose(swept.whole(), swept_on(gram, is_in), atol=1e-9)
