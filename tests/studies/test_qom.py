import numpy as np
import pytest

import shrinkwise as sw
from shrinkwise.studies.ghoreishi.methods import covariances
from shrinkwise.studies.ghoreishi.qom import Semester


@pytest.fixture(scope="module")
def tse():
    return sw.studies.qom().tables["tse"].set_index("method")


@pytest.mark.parametrize(
    ("method", "expected"),
    [  # from dense formulas minimised by Nelder-Mead
        ("raw", 1.348958),
        ("SURE", 1.344269),
        ("SURE, grand mean", 1.367589),
        ("SURE, full", 1.253651),
        ("SURE, full, grand mean", 1.309859),
        ("ML", 1.347584),
    ],
)
def test_tse_matches_an_independent_program(tse, method, expected):
    assert tse.loc[method, "c=0.25"] == pytest.approx(expected, abs=2e-5)


def test_no_diagonal_prior_comes_near_the_printed_tse(tse):
    assert tse.loc["hindsight", "c=0.25"] == pytest.approx(0.689, abs=5e-4)
    diagonal = tse.loc[["SURE", "SURE, grand mean", "moments", "ML"]]
    assert (diagonal > tse.loc["hindsight"]).all(axis=None)


def test_c_changes_the_fits_but_not_the_raw_estimates(tse):
    assert list(tse.columns) == ["c=0.25", "c=1", "c=2", "c=5", "c=10"]
    assert tse.loc["raw"].nunique() == 1
    assert tse.loc["SURE"].nunique() == tse.loc["default"].nunique() == 5


def test_the_correlation_is_the_papers_formula():
    # Statistics had 5 excellent and 1 poor of 22.
    assert Semester.read(1).corr(2)[0] == pytest.approx(-np.sqrt(7 * 3 / (19 * 23)))


def test_the_inputs_are_the_papers_transform_and_covariance():
    # Statistics had 5 excellent and 1 poor of 22. The estimates are another program's.
    first = Semester.read(1)
    np.testing.assert_allclose(first.y[0], [0.5041300411255205, 0.23794112483020827])
    corr = -np.sqrt(5.25 * 1.25 / (17.25 * 21.25))
    expected = np.array([[1, corr], [corr, 1]]) / (4 * 22)
    np.testing.assert_allclose(covariances(first.se, first.corr(0.25))[0], expected)
