"""`effects`, against metafor's escalc and on bad input."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import shrinkwise as sw

pytestmark = pytest.mark.filterwarnings("ignore:There is a zero cell")

COUNTS = {"treated": ("a", "n1"), "control": ("c", "n2")}
MEANS = {"treated": ("m1", "sd1", "n1"), "control": ("m2", "sd2", "n2")}
ARMS = {
    "log-odds-ratio": COUNTS,
    "log-risk-ratio": COUNTS,
    "risk-difference": COUNTS,
    "log-rate-ratio": {"treated": ("a", "t1"), "control": ("c", "t2")},
    "difference": MEANS,
    "standardised-difference": MEANS,
    "lift": MEANS,
}


@pytest.fixture
def arms(metafor):
    return pd.DataFrame(metafor["arms"]).assign(study=list("ABCDEFGHIJKLMN"))


@pytest.mark.parametrize("measure", ARMS)
def test_effects_equal_escalc(metafor, arms, measure):
    before = arms.copy()
    table = sw.effects(arms, measure=measure, **ARMS[measure])
    assert list(table.columns) == [*arms.columns, "effect", "se"]
    for name, expected in metafor["effects"][measure].items():
        assert_allclose(table[name], expected, rtol=1e-9)
    pd.testing.assert_frame_equal(arms, before)
    pd.testing.assert_frame_equal(table[arms.columns], before)


@given(st.sampled_from(list(ARMS)[:4]), st.lists(st.integers(0, 50), min_size=4, max_size=4))
def test_swapping_the_arms_changes_only_the_sign(measure, cells):
    a, b, c, d = cells
    one, other = ([a], [max(a + b, 1)]), ([c], [max(c + d, 1)])
    forward = sw.effects(measure=measure, treated=one, control=other)
    backward = sw.effects(measure=measure, treated=other, control=one)
    assert forward.effect[0] == pytest.approx(-backward.effect[0])
    assert 0 < forward.se[0] == pytest.approx(backward.se[0])


def test_zero_cells_and_missing_values_are_named(arms):
    arms.loc[8, "c"] = np.nan
    with pytest.warns(sw.ShrinkwiseWarning) as caught:
        table = sw.effects(arms, measure="log-odds-ratio", id="study", **COUNTS)
    missing, zeros = (str(each.message) for each in caught)
    assert "study 'I'" in missing
    assert "study 'A', 'B', 'C', 'D', 'E', so 0.5 was added" in zeros
    assert table.effect.isna().tolist() == table.se.isna().tolist() == list(arms.c.isna())


def test_other_frames_give_the_same(arms):
    expected = sw.effects(arms, measure="lift", **MEANS).effect
    assert_allclose(sw.effects(pl.from_pandas(arms), measure="lift", **MEANS).effect, expected)
    lazy = sw.effects(dd.from_pandas(arms, npartitions=3), measure="lift", **MEANS)
    assert_allclose(lazy.compute().effect, expected)


def test_a_column_that_is_taken_is_kept(arms):
    with pytest.warns(sw.ShrinkwiseWarning, match="'effect' and 'se_'"):
        table = sw.effects(arms.assign(se=7), measure="difference", **MEANS)
    assert (table.se == 7).all()


@pytest.mark.parametrize(
    ("measure", "cells", "message"),
    [
        ("log-odds-ratio", {"a": 999}, "'a' has more events than 'n1' at study 'H'"),
        ("log-risk-ratio", {"c": -1}, "'c' has a negative value at study 'H'"),
        ("log-risk-ratio", {"c": 0.2}, "fraction of one event at study 'H'"),
        ("risk-difference", {"n2": 0}, "'n2' has a size of 0 or less at study 'H'"),
        ("log-rate-ratio", {"t1": np.inf}, "'t1' has an infinite"),
        ("difference", {"sd2": -1}, "'sd2' has a negative value"),
        ("difference", {"sd1": 0, "sd2": 0}, "no spread"),
        ("standardised-difference", {"n1": 1, "n2": 2}, "fewer than 4 observations"),
        ("lift", {"m2": 0}, "'m2' has a mean of 0 or less at study 'H'"),
        ("lift", {"m1": "n/a"}, "text among its numbers"),
    ],
)
def test_a_bad_cell_is_named(arms, measure, cells, message):
    arms = arms.astype(dict.fromkeys(cells, object))
    arms.loc[7, list(cells)] = list(cells.values())
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.effects(arms, measure=measure, id="study", **ARMS[measure])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "odds-ratio", **COUNTS}, "Did you mean 'log-odds-ratio'"),
        ({"measure": "lift", **COUNTS}, "3 columns, in this order: mean, sd, n"),
        ({"measure": "lift", **MEANS, "control": MEANS["treated"]}, "are the same"),
        ({"measure": "risk-difference", **COUNTS, "control": ("cc", "n2")}, "no column 'cc'"),
    ],
)
def test_a_bad_call_is_explained(arms, options, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.effects(arms, **options)
