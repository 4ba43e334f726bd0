"""What a fit offers afterwards: summaries, saved models, and independence from its input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw

FORMULA = "y ~ x1 * g + x2 + center(x3) + poly(x4, 2) + C(firm > 12) + log(u) + s(t)"


@pytest.mark.parametrize("options", [{}, {"sub": "~ x1"}, {"estimator": "ridge", "weights": "w"}])
def test_a_loaded_model_predicts_as_the_original(data, tmp_path, options):
    fit = sw.regress(FORMULA, data, **options)
    fit.save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    assert_allclose(
        model.predict(data, interval=True), fit.predict(data, interval=True), rtol=1e-12
    )
    assert_allclose(model.predict(data), fit.fitted, atol=1e-12)
    assert model.columns == ["x1", "g", "x2", "x3", "x4", "firm", "u", "t"]
    assert model.text_columns == ["g"]
    assert FORMULA in model.summary()


@pytest.mark.parametrize("retype", [float, str, lambda level: f"{level}.0"])
def test_levels_match_however_a_file_types_them(data, retype):
    fit = sw.regress("y ~ x1 + C(firm)", data)
    assert_allclose(fit.predict(data.assign(firm=data.firm.map(retype))), fit.fitted)


def test_predict_table_gives_each_row_a_status(data):
    new = pd.DataFrame({"t": [5, 50, np.nan], "status": "mine"}, index=list("abc"))
    with pytest.warns(sw.ShrinkwiseWarning):
        table = sw.regress("y ~ s(t)", data).model.predict_table(new)
    assert list(table) == ["t", "status", "y_predicted", "y_lower", "y_upper", "status_"]
    assert table.status_.to_dict() == {"a": "ok", "b": "extrapolated", "c": "missing value"}
    assert list(new) == ["t", "status"]


@pytest.mark.parametrize(("rows", "as_matrix"), [(100, False), (100, True), (130_000, True)])
def test_editing_the_input_changes_no_result(simulate, rows, as_matrix):
    frame = simulate(rows, [1, 0, 0])
    data = frame.to_numpy(copy=True) if as_matrix else frame.copy()
    fit, expected = sw.regress(data, sub="~ x1"), sw.regress(frame, sub="~ x1")
    (data if as_matrix else data.iloc)[:50] = 0.0
    assert_allclose(fit.residuals, expected.residuals)
    assert_allclose(fit.table(), expected.table())
    assert_allclose(fit.compare(), expected.compare())


def test_the_call_repeats_the_fit(data):
    fit = sw.regress(FORMULA, data, estimator="stein", keep=("x2",), select="bic", seed=np.int64(3))
    assert eval(fit.call).coef.equals(fit.coef)


def test_the_call_repeats_no_rows(data):
    fit = sw.regress(
        "y ~ x1", data[:20], estimator="full", weights=data.w[:20], cluster=list(data.g[:20])
    )
    assert fit.call.endswith("weights=weights, cluster=cluster)")


def test_a_fit_can_be_pickled(data):
    fit = sw.regress(FORMULA, data)
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()


@pytest.mark.parametrize(
    ("options", "applies"),
    [({"sub": "~ x1"}, True), ({"estimator": "positive"}, False), ({}, False)],
)
def test_the_summary_says_whether_the_guarantee_applies(data, options, applies):
    summary = sw.regress(FORMULA, data, **options).summary()
    assert summary.to_dict()["guarantee_applies"] is applies
    assert summary.facts["Guarantee"].startswith("applies" if applies else "does not apply")
    assert "intervals are the full model's" in summary


def test_notebook_display_escapes_names(data):
    page = sw.regress("y ~ `<b>`", data.rename(columns={"x1": "<b>"}))._repr_html_()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page


def test_the_risk_curve_is_for_this_design(simulate):
    fit = sw.regress("y ~ .", simulate(200, [1, 1] + [0.1] * 6), sub="~ . - x3 - x4 - x5 - x6 - x7")
    curve = fit.risk_curve()
    assert_allclose(curve["sub"], (4 + curve.index) / 9)
    assert curve.stein.iloc[0] == pytest.approx(6 / 9)
    assert (curve.positive <= curve.stein).all()
    assert (fit.risk_curve("coefficients")["sub"].iloc[0] < 1).all()
