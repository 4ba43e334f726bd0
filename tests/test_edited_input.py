"""A result is that of the data as it was fitted, or a refusal, however the data is edited later."""

import pickle
from operator import attrgetter

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import shrinkwise as sw
from shrinkwise.core.checksum import checksum
from shrinkwise.data.fingerprints import PartitionFingerprint

ROWS = 120
WRAPPERS = {
    "dict": dict,
    "polars": pl.DataFrame,
    "Arrow": pa.table,
    "pandas": lambda arrays: pd.DataFrame(arrays, copy=False),
    "pandas on Arrow": lambda arrays: pa.table(arrays).to_pandas(types_mapper=pd.ArrowDtype),
}
MEANS = {"estimate": "y", "se": "se", "id": "id", "method": "reml"}
MEANS_RESULTS = [
    attrgetter("upper"),
    lambda fit: fit.table().astype({"status": bool}),
    lambda fit: fit.total("w").estimate,
    lambda fit: fit.prob_above("x"),
    lambda fit: fit.ranks().reset_index(),
    lambda fit: fit.benchmark(1, "w"),
]


def arrays():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=ROWS), rng.uniform(1, 2, ROWS)
    return {"y": rng.normal(x, 2), "x": x, "w": w, "se": np.ones(ROWS), "id": np.arange(ROWS)}


def edit(columns):
    for values in columns.values():
        values[7] += 1000


def numbers(result):
    return pd.DataFrame(np.asarray(result, object).reshape(-1)).astype(float)


def count_refusals(fit, expected, results):
    """Every result that is not refused is as expected."""
    refused = 0
    for result in results:
        try:
            assert_allclose(numbers(result(fit)), numbers(result(expected)))
        except sw.ShrinkwiseError as error:
            assert "has changed since the fit" in str(error)
            refused += 1
    return refused


@pytest.fixture
def too_large_to_copy(monkeypatch):
    monkeypatch.setattr("shrinkwise.data.table._COPIED_CELLS", 0)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_means_copies_a_small_table(wrap):
    columns = arrays()
    fit = sw.means(wrap(columns), **MEANS)
    edit(columns)
    assert count_refusals(fit, sw.means(arrays(), **MEANS), MEANS_RESULTS) == 0


@pytest.mark.usefixtures("too_large_to_copy")
@pytest.mark.parametrize("name", WRAPPERS)
def test_means_refuses_only_what_reads_the_edited_columns_of_a_large_table(name):
    columns, expected = arrays(), sw.means(arrays(), **MEANS)
    fit = sw.means(WRAPPERS[name](columns), **MEANS)
    table = fit.table()
    columns["x"][7] += 1
    assert_array_equal(table["x"], arrays()["x"])
    assert count_refusals(fit, expected, MEANS_RESULTS) == (0 if name == "dict" else 2)
    edit(columns)
    assert count_refusals(fit, expected, MEANS_RESULTS) == (0 if name == "dict" else 4)


@pytest.mark.usefixtures("too_large_to_copy")
def test_edits_through_a_large_frame_and_to_its_labels_are_not_refused():
    names = np.array([f"unit {row}" for row in range(ROWS)], object)
    frame = pd.DataFrame(
        arrays() | {"name": pd.Series(names, dtype=object, copy=False)}, copy=False
    )
    fit, expected = sw.means(frame, **MEANS), frame.copy()
    frame.loc[3, "y"], names[3] = 0.0, "other"
    pd.testing.assert_frame_equal(fit.table()[list(frame)], expected)


def test_arrays_given_as_options_are_copied():
    columns, options = arrays(), {"toward": np.zeros(2), "loss": np.eye(2), "corr": np.eye(2)}
    pair = {"estimate": ["y", "x"], "se": ["se", "w"], "method": "sure"}
    fits = [sw.means(columns, **pair, **options) for _ in range(2)]
    results = [attrgetter("upper"), attrgetter("risk.shrunk"), sw.MeansFit.compare]
    expected = [result(fits[0]) for result in results]
    for values in options.values():
        values[0] += 0.5
    for result, values in zip(results, expected, strict=True):
        assert_allclose(result(fits[1]), values)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_tables_already_returned_share_no_memory(wrap):
    columns = {name: values for name, values in arrays().items() if name != "se"}
    predicted = sw.regress("y ~ x", arrays()).predict_table(wrap(columns))
    arms = {"treated": ("y", "w", 9), "control": ("x", "w", 9)}
    effects = sw.effects(wrap(columns), measure="difference", **arms, id="id")
    edit(columns)
    for table in (predicted, effects):
        assert_array_equal(
            table[list(columns)].astype(float), pd.DataFrame(arrays())[list(columns)]
        )


def from_files(folder):
    """Read anew in every pass."""
    return dd.from_map(pd.read_parquet, sorted(folder.iterdir()))


def write_files(folder, frame):
    for number in range(3):
        frame[number::3].to_parquet(folder / f"{number}.parquet")


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_dask_fit_refuses_files_that_were_rewritten(tmp_path, is_shuffled):
    frame = pd.DataFrame(arrays())
    write_files(tmp_path, frame)
    lazy = from_files(tmp_path).shuffle("id") if is_shuffled else from_files(tmp_path)
    means, regression = sw.means(lazy, **MEANS), sw.regress("y ~ x", lazy, estimator="full")
    made_before = [means.estimate, means.table(), means.prob_above(0), regression.residuals]
    write_files(tmp_path, frame)
    dask.compute(made_before[1])
    for rewritten in (frame.assign(y=frame.y.mask(frame.id == 50, 0)), frame[:-1]):
        write_files(tmp_path, rewritten)
        for result in [*(each.compute for each in made_before), means.total, regression.table]:
            with pytest.raises(sw.ShrinkwiseError, match=r"has changed since the fit .* 'y'"):
                result()


def test_rows_that_dask_joins_or_adds_up_in_any_order_are_not_refused():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"g": rng.integers(0, 300, 6_000), "y": rng.normal(size=6_000)})
    lazy = dd.from_pandas(rows, npartitions=12).groupby("g").y.mean(split_out=3).reset_index()
    names = dd.from_pandas(pd.DataFrame({"g": range(300), "name": "a"}), npartitions=3)
    fit = sw.means(lazy.merge(names, on="g", broadcast=False), estimate="y", se=0.1, method="reml")
    expected = sw.means(estimate=rows.groupby("g").y.mean(), se=0.1, method="reml")
    assert_allclose(fit.table().compute().sort_values("g").y_shrunk, expected.estimate, atol=1e-6)


def test_a_long_dask_table_has_one_order():
    long = pd.DataFrame(arrays()).assign(unit=np.arange(ROWS) % 60, metric=np.arange(ROWS) // 60)
    options = {"estimate": "y", "se": "se", "id": "unit", "outcome": "metric", "corr": 0}
    fit = sw.means(dd.from_pandas(long, npartitions=4), **options, method="reml")
    with dask.config.set(num_workers=4):
        for result in (fit, fit.predict(dd.from_pandas(long, npartitions=3))):
            table = result.table()
            assert all(part.compute().id.is_monotonic_increasing for part in table.to_delayed())
            assert_allclose(table.compute().y_shrunk, result.estimate.compute())


@pytest.mark.parametrize("ids", ["id", "name", ["name", "id"]])
def test_an_id_in_two_partitions_is_refused(ids):
    once = pd.DataFrame(arrays()).assign(name=lambda frame: "n" + frame.id.astype(str))
    twice = dd.from_pandas(pd.concat([once, once[5:6]], ignore_index=True), npartitions=3)
    options, message = MEANS | {"id": ids}, r"duplicate values .*5'? is in partitions 0, 2\."
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.means(twice, **options)
    fit = sw.means(dd.from_pandas(once, npartitions=3), **options)
    with pytest.raises(sw.ShrinkwiseError, match=message):
        fit.predict(twice)
    with pytest.raises(sw.ShrinkwiseError, match=r"duplicate values .* at rows 5 .*, 120"):
        fit.predict(twice.repartition(npartitions=1))


@given(st.lists(st.integers(-4, 4), min_size=1, max_size=40), st.randoms(), st.sampled_from("bfd"))
def test_a_checksum_tells_a_shuffle_and_a_change_of_sign(values, random, kind):
    values = np.array(values, kind)
    for other in (np.array(random.sample(list(values), len(values))), -values, values[::-1]):
        assert (checksum(other) == checksum(values)) == (other.tobytes() == values.tobytes())


@pytest.mark.parametrize("dtype", ["str", "category", "Int64", "int32[pyarrow]", "boolean", object])
def test_a_partition_is_known_by_its_values_and_not_by_their_layout(dtype):
    def frame(values):
        return pd.DataFrame({"x": pd.Series(values, dtype="Int64").astype(dtype)})

    fingerprint = PartitionFingerprint(frame([1, None, 0, 1]), is_shuffled=False)
    fingerprint.refuse_changes(frame([0, 0, 1, None, 0, 1, 0])[2:-1], 0)
    for other in ([1, 0, None, 1], [1, None, 1, 0]):
        with pytest.raises(sw.ShrinkwiseError, match="'x' of partition 0"):
            fingerprint.refuse_changes(frame(other), 0)


REGRESSION_RESULTS = [
    *map(attrgetter, ["coef", "residuals", "vcov"]),
    lambda fit: fit.table(),
    lambda fit: fit.compare(["full", "ridge"]),
    lambda fit: fit.predict(arrays(), interval=True),
    lambda fit: [curve.p_value for curve in fit.curves().values()],
]
REGRESSION = {"estimator": "full", "weights": "w"}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_regress_copies_a_small_table(wrap):
    columns = arrays()
    fit, expected = (
        sw.regress("y ~ s(x)", data, **REGRESSION) for data in (wrap(columns), arrays())
    )
    edit(columns)
    assert count_refusals(fit, expected, REGRESSION_RESULTS) == 0


@pytest.mark.usefixtures("too_large_to_copy")
@pytest.mark.parametrize("name", WRAPPERS)
@pytest.mark.parametrize("edited", ["w", "se"])
def test_regress_refuses_to_read_a_large_table_whose_columns_in_use_were_edited(name, edited):
    columns = arrays()
    data = WRAPPERS[name](columns)
    fit, expected = (sw.regress("y ~ s(x)", each, **REGRESSION) for each in (data, arrays()))
    columns[edited][7] += 1
    refused = count_refusals(fit, expected, REGRESSION_RESULTS)
    assert (
        0 < refused < len(REGRESSION_RESULTS) if name != "dict" and edited == "w" else not refused
    )


@pytest.mark.usefixtures("too_large_to_copy")
def test_a_matrix_under_a_frame_is_watched_until_the_fit_is_pickled():
    matrix = np.column_stack(list(arrays().values()))
    fit = sw.regress(
        "y ~ x", pd.DataFrame(matrix, columns=list(arrays()), copy=False), **REGRESSION
    )
    unpickled = pickle.loads(pickle.dumps(fit))
    matrix[[3, 4], 0] = matrix[[4, 3], 0]
    with pytest.raises(sw.ShrinkwiseError, match="has changed since the fit"):
        fit.table()
    assert_allclose(unpickled.table(), sw.regress("y ~ x", arrays(), **REGRESSION).table())
