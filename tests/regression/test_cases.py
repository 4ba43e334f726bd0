"""Awkward input: each case gets a sound answer or an error that says what to do."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw
from shrinkwise.regression.estimators.catalogue import ESTIMATORS

FORMULA = "y ~ x1 + x2 + x3 + x4 + x5 + g + s(t)"


def test_a_spline_extends_as_a_line_with_a_warning(data):
    fit, end = sw.regress("y ~ s(t)", data), data.t.max()
    slope = np.diff(fit.predict({"t": [end - 1e-6, end]}))[0] / 1e-6
    with pytest.warns(sw.ShrinkwiseWarning, match=r"'t' is beyond the range.*rows 1 \(.*straight"):
        beyond = fit.predict({"t": end + np.arange(4.0)})
    assert_allclose(np.diff(beyond), slope, rtol=1e-4)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_baseline_changes_no_prediction_even_with_a_level_in_one_fold(data, estimator):
    data.loc[5, "g"] = "rare"
    data["h"] = np.resize(["p", "q"], len(data))
    fitted = [
        sw.regress(
            f"y ~ x1 * C(h, '{h}') + x2 + x7 + x8 + C(g, '{g}')", data, estimator=estimator
        ).fitted
        for g, h in [("a", "p"), ("rare", "q"), ("c", "q")]
    ]
    assert_allclose(fitted[1:], [fitted[0]] * 2, atol=1e-8)


@pytest.mark.parametrize("estimator", ["full", "lasso", "ridge"])
def test_an_empty_cell_leaves_the_baseline_irrelevant(data, estimator):
    data["h"] = np.where(data.g == "a", "q", np.resize(["p", "q"], len(data)))
    fits = [sw.regress(f"y ~ x1 + C(g, '{g}') * h", data, estimator=estimator) for g in "ab"]
    assert_allclose(fits[0].fitted, fits[1].fitted, atol=1e-8)


@pytest.mark.parametrize("term", ["s(k)", "s(k, intervals=8)", "s(k, knots=[0.5, 0.6, 1.5, 9])"])
@pytest.mark.parametrize("distinct", [2, 3, 5])
def test_a_spline_on_few_values_gets_a_smaller_basis(data, term, distinct):
    fit = sw.regress(f"y ~ x1 + {term}", data.assign(k=np.arange(len(data)) % distinct))
    assert len(fit.coef) <= distinct + 1
    assert "smaller basis" in fit.summary().notes[0]
    assert not fit.aliased


def test_empty_intervals_are_merged(data):
    data.loc[0, "u"] = 100
    fit = sw.regress("y ~ s(u, intervals=10)", data, estimator="full")
    assert "no values in some of the intervals" in fit.summary().notes[0]
    assert len(fit.coef) == 5


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_aliased_columns_are_named_and_change_nothing(data, estimator):
    data = data.assign(total=data.x1 + data.x2, same=7.1, only="one")
    fit = sw.regress(f"{FORMULA} + total + same + only", data, estimator=estimator)
    assert fit.aliased == ["total", "same"]
    assert "total, same" in fit.summary().notes[0]
    pd.testing.assert_series_equal(fit.coef, sw.regress(FORMULA, data, estimator=estimator).coef)


def test_of_two_copies_the_doubtful_one_is_left_out(data):
    fit = sw.regress("y ~ x1 + x2 + x3 + x4 + copy", data.assign(copy=data.x1), sub="~ copy")
    assert fit.aliased == ["x1"]
    assert "on 3 column(s)" in fit.summary().facts["Test"]


@pytest.mark.parametrize("copies", [1, 200])
def test_every_model_uses_the_complete_rows(data, copies):
    data = pd.concat([data] * copies, ignore_index=True)
    holes = data.index[[-9, -5, -2]]
    data.loc[holes[:2], "x5"], data.loc[holes[2], "g"] = np.nan, None
    data.loc[holes[0], ["g", "t"]] = "only here", 99.0
    fit, clean = (sw.regress(FORMULA, each, sub="~ x1") for each in (data, data.dropna()))
    assert_allclose(fit.coef, clean.coef, atol=1e-8)
    assert np.flatnonzero(np.isnan(fit.fitted)).tolist() == holes.tolist()
    assert f"{len(data) - 3:,} used, 3 left out" in fit.summary().facts["Rows"]


def test_a_weight_of_zero_leaves_a_row_out(data):
    weights = np.where(data.index < 10, 0, data.w)
    fit, expected = (
        sw.regress(FORMULA, data, weights=weights),
        sw.regress(FORMULA, data[10:], weights="w"),
    )
    assert_allclose(fit.coef, expected.coef, atol=1e-9)
    assert fit.rows_left_out == 10


@pytest.mark.parametrize("rows", [20, 41])
def test_as_many_columns_as_rows(simulate, rows):
    frame = simulate(rows, [4, -4] + [0] * 38)
    for estimator in ["lasso", "ridge", "auto"]:
        fit = sw.regress("y ~ .", frame, estimator=estimator)
        assert fit.coef["x1"] > 0 > fit.coef["x2"]
        assert "full model cannot be fitted" in fit.summary().notes[0]
    assert list(fit.compare().index) == ["lasso", "ridge", "blend"]
    with pytest.raises(sw.ShrinkwiseError, match=f"41 columns and {rows} rows.*'lasso'"):
        sw.regress("y ~ .", frame, estimator="positive")


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("slope", [0, 2])
def test_a_perfect_fit(data, estimator, slope):
    data["y"] = 1 + slope * data.x1
    fit = sw.regress(FORMULA, data, estimator=estimator)
    assert_allclose(fit.fitted, data.y, atol=1e-7)
    assert "fits perfectly" in fit.summary()
    assert np.isfinite(fit.compare(["full", estimator]).cv_error).all()


@pytest.mark.parametrize("rows", [3, 4, 5, 8])
def test_very_few_rows(data, rows):
    fit = sw.regress("y ~ x1", data[:rows])
    assert np.isfinite(fit.predict(data, interval=True)).all(axis=None)
    assert np.isfinite(fit.compare().cv_error).all()
    assert f"{rows} used" in fit.summary()


def test_no_intercept(data):
    fit = sw.regress("y ~ 0 + g + x1", data, estimator="full")
    matrix = np.column_stack([pd.get_dummies(data.g), data.x1])
    assert_allclose(fit.coef, np.linalg.lstsq(matrix, data.y)[0])
    assert list(fit.coef.index) == ["g[a]", "g[b]", "g[c]", "x1"]


def test_a_totals_row_is_refused(data):
    table = data[["y", "x1", "x2"]]
    with pytest.raises(sw.ShrinkwiseError, match="totals row"):
        sw.regress("y ~ .", pd.concat([table, table.sum().to_frame().T], ignore_index=True))


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda d: d.convert_dtypes()]
)
def test_other_frames_give_the_same_fit(data, convert):
    data.loc[2, "x1"] = np.nan
    options = {"weights": data.w.to_numpy(), "cluster": "firm"}
    fit, other = (sw.regress(FORMULA, each, **options) for each in (data, convert(data)))
    pd.testing.assert_frame_equal(other.table(), fit.table())
    assert_allclose(other.predict(convert(data[3:9])), fit.fitted[3:9])


def test_a_matrix_has_its_response_first(data):
    matrix = data[["y", "x1", "x2"]].to_numpy()
    fit = sw.regress(matrix)
    assert_allclose(fit.coef, sw.regress("y ~ x1 + x2", data).coef)
    assert_allclose(fit.predict(matrix[:, 1:]), fit.predict(matrix))
    assert_allclose(sw.regress(pd.DataFrame(matrix)).coef, fit.coef)
    assert sw.regress(np.ma.masked_equal(matrix, matrix[0, 0])).rows_left_out == 1


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x1 + frim", {}, "no column 'frim'. Did you mean 'firm'"),
        ("y ~ . - frim", {}, "Did you mean 'firm'"),
        ("y ~ x1 + firm", {"sub": "~ frim"}, "not nested.*Did you mean 'firm'"),
        ("y ~ x1 + x2", {"keep": "x3"}, "keep= has the term 'x3'"),
        ("y ~ x1 * g", {"sub": "~ x1:g + g"}, "x1:g without x1"),
        ("y ~ x1", {"sub": "~ x1 - 1"}, "drops the intercept"),
        ("~ x1", {}, "no response"),
        ("y ~ y + x1", {}, "both sides"),
        ("y ~ 0", {}, "nothing to fit"),
        ("g ~ x1", {}, "'g' has text instead of numbers.*Choose another column"),
        ("y ~ log(x1)", {}, r"'x1' has a value for which log\(x1\) is not a finite number at rows"),
        ("y ~ x1", {"weights": "x2"}, "'x2' has a negative or infinite weight at rows"),
        ("y ~ x1", {"weights": [1, 2]}, r"has shape \(2,\)"),
        ("y ~ x1", {"estimator": "laso"}, "Did you mean 'lasso'"),
        ("y ~ x1", {"estimator": "lasso", "sub": "~ x1"}, "cannot honour sub="),
        ("y ~ x1", {"estimator": "full", "penalty": 1}, "cannot honour penalty=1"),
        ("y ~ x1", {"estimator": "ridge", "penalty": -1}, "penalty=-1 must be"),
        ("y ~ x1", {"sub": "~ 1", "select": "bic"}, "Pass one"),
        ("y ~ x1", {"cluster": "firm", "test": "F"}, "Use test='robust'"),
        ("y ~ x1 + x2 + x3", {"cluster": "g", "sub": "~ 1"}, "more clusters"),
        ("y ~ x1", {"level": 95}, "level=95"),
        ("y ~ x1", {"folds": 1}, "folds=1"),
    ],
)
def test_bad_requests(data, formula, options, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.regress(formula, data, **options)


@pytest.mark.parametrize("column", ["y", "x1", "t"])
@pytest.mark.parametrize(
    ("value", "problem"), [(np.inf, "an infinite value"), ("n/a", "text among")]
)
def test_bad_cells_are_named(data, column, value, problem):
    data[column] = data[column].astype(type(value) if value == np.inf else object)
    data.loc[7, column] = value
    with pytest.raises(sw.ShrinkwiseError, match=f"'{column}' has {problem}.* row 7"):
        sw.regress(FORMULA, data)


def test_one_word_among_thousands_of_numbers_is_named(simulate):
    frame = simulate(5_000, [1]).astype({"x1": str})
    frame.loc[4_321, "x1"] = "n/a"
    with pytest.raises(sw.ShrinkwiseError, match=r"'x1' has text among .* row 4321 \('n/a'\)"):
        sw.regress("y ~ x1", frame)


@pytest.mark.parametrize("formula", ["y ~ x1", FORMULA])
def test_no_complete_rows(data, formula):
    with pytest.raises(sw.ShrinkwiseError, match="no values in 'x1'"):
        sw.regress(formula, data.assign(x1=np.nan))
    with pytest.raises(sw.ShrinkwiseError, match="no complete rows"):
        sw.regress(formula, data[:0])


@pytest.mark.parametrize(("rows", "message"), [(100, "like an id"), (100_000, "2,000 levels")])
def test_an_id_is_not_a_factor(simulate, rows, message):
    frame = simulate(rows, [1]).assign(id=[f"p{number}" for number in range(rows)])
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.regress("y ~ .", frame)


@pytest.mark.parametrize("role", ["weights", "cluster"])
def test_a_series_in_another_order_is_refused(data, role):
    values = pd.Series(np.arange(len(data)) % 40 + 1, data.index)
    by_label, by_position = (
        sw.regress("y ~ x1", data, estimator="full", **{role: each}).table()
        for each in (values, values.to_numpy())
    )
    pd.testing.assert_frame_equal(by_label, by_position)
    with pytest.raises(sw.ShrinkwiseError, match=f"{role}= .* its index differs"):
        sw.regress("y ~ x1", data, **{role: values[::-1]})


@pytest.mark.parametrize("value", [0.0, 0.1])
def test_a_constant_response_is_not_said_to_be_explained(data, value):
    assert "y does not vary" in sw.regress("y ~ x1", data.assign(y=value)).summary().finding


def test_a_dict_of_single_values_is_one_row(data):
    fit = sw.regress("y ~ x1 + g", data, estimator="full")
    assert_allclose(fit.predict(data.iloc[3].to_dict()), fit.fitted[3:4])
