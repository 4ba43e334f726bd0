"""An outcome's label is never taken for a position, nor a position for a label."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import shrinkwise as sw
from shrinkwise.data.levels import find_outcome


def long_fit(labels):
    """Each outcome's values lie near a hundred times its label."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"unit": np.repeat(range(9), len(labels)), "wave": np.tile(labels, 9)})
    table["y"] = rng.normal(100.0 * table.wave, 2)
    return sw.means(table, estimate="y", se=1, id="unit", outcome="wave", corr=0, method="reml")


@given(st.lists(st.integers(-2, 6), min_size=2, max_size=4, unique=True))
def test_labels_find_themselves_and_no_two_positions_find_one_outcome(labels):
    names = [str(label) for label in labels]
    assert [find_outcome(label, names) for label in labels] == list(range(len(labels)))
    try:
        found = [find_outcome(position, names) for position in range(len(labels))]
    except sw.ShrinkwiseError:
        return
    assert len(set(found)) == len(labels)


def test_a_position_is_refused_among_labels_that_look_like_positions():
    fit = long_fit([1, 2])
    assert fit.total(outcome=1).estimate == pytest.approx(900, rel=0.05)
    with pytest.raises(sw.ShrinkwiseError, match="never a position: one of 1, 2"):
        fit.ranks(outcome=0)


def test_positions_serve_among_other_numbers():
    assert long_fit([7, 8]).total(outcome=1).estimate == pytest.approx(7200, rel=0.05)


def test_defaults_are_the_first_outcome_and_not_the_one_labelled_zero():
    fit = long_fit([-1, 0, 1])
    assert fit.prior_density()[0].mean() == pytest.approx(-100, abs=10)
    assert fit.prior_density(0)[0].mean() == pytest.approx(0, abs=10)
    for options, label in (({}, "y (wave -1)"), ({"outcome": 1}, "y (wave 1)")):
        assert fit.plot("prior", Figure().add_subplot(), **options).get_xlabel() == label
