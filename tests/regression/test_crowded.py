"""Tables on which the full model interpolates, though they have more rows than columns."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw

pytestmark = pytest.mark.filterwarnings("ignore::shrinkwise.ShrinkwiseWarning")


def generate(rows, width, seed):
    """The truth has variance 1 and lies along a factor that all columns share. So has the noise."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=rows)
    table = pd.DataFrame(shared[:, None] + rng.normal(size=(rows, width))).add_prefix("x")
    return table.assign(y=rng.normal(shared))


def error_and_coverage(training, width):
    new = generate(2_000, width, 99)
    found = sw.regress("y ~ .", training).predict_table(new)
    return ((found.y_predicted - new.y) ** 2).mean(), new.y.between(found.y_lower, found.y_upper)


@pytest.mark.parametrize("seed", range(6))
def test_one_spare_row_does_not_decide_the_penalty(seed):
    assert error_and_coverage(generate(60, 58, seed), 58)[0] < 1.7


@pytest.mark.parametrize("width", [10, 55, 75, 100])
@pytest.mark.parametrize("copying", ["resample", "thrice"])
def test_copies_of_rows_do_not_reward_interpolation(width, copying):
    table = generate(120, width, width)
    if copying == "resample":
        table = table.sample(frac=1, replace=True, random_state=0)
    else:
        table = pd.concat([table[:75]] * 3)
    error, is_covered = error_and_coverage(table.reset_index(drop=True), width)
    assert error < 1.7
    assert is_covered.mean() > 0.8  # of one training sample; it averages 93%


def test_the_summary_counts_the_copies_and_claims_no_effects():
    table = pd.concat([generate(40, 60, 0)] * 2, ignore_index=True)
    text = " ".join(str(sw.regress("y ~ .", table).summary()).split())
    assert "40 rows are exact copies" in text and "none can be tested" in text
    assert "determine y exactly" not in text


def test_copies_are_found_in_any_order_and_across_partitions():
    table = generate(80, 20, 1).sample(150, replace=True, random_state=1, ignore_index=True)
    expected = sw.regress("y ~ .", table).coef
    assert_allclose(sw.regress("y ~ .", table[::-1]).coef, expected, atol=1e-8)
    assert_allclose(sw.regress("y ~ .", dd.from_pandas(table, 3)).coef, expected, atol=1e-8)


@pytest.mark.parametrize("kind", ["ratings", "cells", "sparse"])
def test_rows_that_are_alike_by_nature_are_no_copies(kind, rng):
    x = pd.DataFrame(rng.integers(4, size=(600, 3))).add_prefix("x")
    if kind == "ratings":
        table = x.assign(y=x.x0 + rng.integers(3, size=600))
    elif kind == "cells":
        table = pd.DataFrame({"g": np.arange(600) % 30})
        table = pd.DataFrame({"g": table.g.map("g{}".format), "y": np.sqrt(table.g)})
    else:  # alike in the columns by which rows are sorted, and in no others
        table = pd.DataFrame(rng.binomial(1, 0.01, (600, 12))).add_prefix("a")
        table = table.assign(z=rng.normal(size=600), y=rng.integers(40, size=600))
    assert "copies" not in str(sw.regress("y ~ .", table).summary())
