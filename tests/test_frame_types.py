"""Every library's way of holding a column gives the result of the plain pandas column."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw
from shrinkwise.data.table import Table

ROWS = 60
Y, X = np.random.default_rng(0).normal(size=(2, ROWS))
CODES = [row % 6 for row in range(ROWS)]
WORDS = [f"g{code}" for code in CODES]
LONG = [None, *(2**60 + code for code in CODES[1:])]

WRAPPERS = {
    "Arrow": lambda table: table,
    "batch": lambda table: table.to_batches()[0],
    "batches": lambda table: table.to_batches(max_chunksize=25),
    "stream": lambda table: table.to_reader(),
    "pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
}
LABELS = {
    "view": pa.array(WORDS, pa.string_view()),
    "bytes": pa.array([word.encode() + b"\xff" for word in WORDS]),
    "dictionary": pa.DictionaryArray.from_arrays(
        pa.array(CODES, pa.uint32()), pa.array(WORDS[:6], pa.string_view())
    ),
    "long": pa.array([2**60 + code for code in CODES]),
    "long decimal": pa.array([Decimal(10**25 + code) for code in CODES], pa.decimal128(38, 0)),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_of_any_type_make_the_same_groups(wrap, labels):
    table, plain = pa.table({"y": Y, "g": labels}), pd.DataFrame({"y": Y, "g": WORDS})
    fits = [sw.regress("y ~ C(g)", data, estimator="full") for data in (wrap(table), plain)]
    assert_allclose(fits[0].coef, fits[1].coef)
    fits = [sw.groups(data, value="y", by="g", method="reml") for data in (wrap(table), plain)]
    assert_allclose(fits[0].estimate, fits[1].estimate)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (pa.array([Decimal("1.10"), None], pa.decimal128(5, 2)), [1.1, np.nan]),
        (pa.array([2**60 + 1, None]), [2.0**60, np.nan]),
        (pa.array([True, None]), [1, np.nan]),
        (pa.array([np.nan, None]), [np.nan, np.nan]),
        (pa.array(["2.5", None], pa.string_view()), [2.5, np.nan]),
    ],
)
def test_numbers_of_any_type_are_read(wrap, cells, numbers):
    table = Table.of(wrap(pa.table({"x": cells})))
    np.testing.assert_array_equal(table.numbers("x"), numbers)
    assert table.series("x").isna().tolist() == np.isnan(numbers).tolist()


def test_runs_and_repeated_names_in_arrow_are_read():
    runs = pc.run_end_encode(pa.array(["a", "a", "b"]))
    assert Table.of(pa.table({"g": runs})).series("g").tolist() == ["a", "a", "b"]
    repeated = Table.of(pa.table([[1], [2], [3]], ["x", "x", "y"]))
    assert repeated.numbers("y") == [3]
    with pytest.raises(sw.ShrinkwiseError, match="2 columns are named 'x'"):
        repeated.numbers("x")


@pytest.mark.parametrize("wrap", [*WRAPPERS.values(), pa.Table.to_pydict], ids=[*WRAPPERS, "dict"])
def test_long_integers_beside_a_null_are_repeated_exactly(wrap):
    table = pa.table({"y": Y, "x": X, "key": LONG})
    shrunk = sw.means(wrap(table), estimate="y", se=1, method="reml").table()
    predicted = sw.regress("y ~ x", wrap(table), estimator="full").predict_table(wrap(table))
    for result in (shrunk, predicted):
        assert result["key"].isna().tolist() == [key is None for key in LONG]
        assert result["key"].tolist()[1:] == LONG[1:]


@pytest.mark.parametrize(
    "clusters",
    [
        LONG,
        pa.array(LONG),
        pl.Series(LONG),
        pd.Series(LONG, dtype="Int64"),
        pd.array(LONG, dtype="Int64"),
        np.ma.masked_equal([0, *LONG[1:]], 0),
    ],
    ids=lambda clusters: type(clusters).__name__,
)
def test_long_integers_beside_a_null_stay_distinct_clusters(clusters):
    data = pd.DataFrame({"y": Y, "x": X})
    expected = sw.regress("y ~ x", data, estimator="full", cluster=[np.nan, *CODES[1:]])
    assert_allclose(
        sw.regress("y ~ x", data, estimator="full", cluster=clusters).vcov, expected.vcov
    )


def test_integers_of_128_bits_and_a_table_with_no_column_of_numbers_are_repeated():
    wide = pl.DataFrame(
        {"y": Y, "id": pl.Series([2**100 + n for n in range(ROWS)], dtype=pl.Int128)}
    )
    table = sw.means(wide, estimate="y", se=1, id="id", method="reml").table()
    assert list(map(int, table["id"])) == wide["id"].to_list()
    text = pa.table({"y": Y.astype(str)})
    assert_allclose(sw.means(text, estimate="y", se=1, method="reml").estimate, table["y_shrunk"])


def test_an_arrow_table_keeps_the_index_that_pandas_stored():
    frame = pd.DataFrame({"key": pd.array(LONG), "y": Y}, pd.Index(X, name="x"))
    pd.testing.assert_frame_equal(Table.of(pa.table(frame)).to_pandas(), frame)
