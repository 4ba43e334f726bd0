"""Saved models, plots, the report and the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import shrinkwise as sw

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = {
    "binomial": ("fate ~ x1 + g + s(x2)", {}),
    "poisson": ("claims ~ x1 + x2 + g", {"exposure": "years"}),
}
each_model = pytest.mark.parametrize("name", MODELS)


@pytest.fixture
def data(data):
    return data.assign(fate=np.where(data.died, "dead", "alive"))


def fit_model(name, data):
    formula, options = MODELS[name]
    return sw.regress(formula, data, folds=3, **options)


@each_model
def test_a_saved_model_predicts_as_the_fit(data, name, tmp_path):
    fit = fit_model(name, data)
    fit.save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    assert (model.family, model.event) == (name, fit.event)
    pd.testing.assert_frame_equal(model.predict_table(data), fit.predict_table(data))


@each_model
def test_a_model_predicts_as_when_it_was_saved(data, name):
    expected = json.loads((FIXTURES / "predictions-2.json").read_text())[name]
    made = sw.load(FIXTURES / f"{name}-2.json").predict(data[:6], interval=True)
    assert_allclose(made, expected, rtol=1e-9)


@each_model
def test_the_summary_the_plot_and_the_report(data, name, tmp_path):
    fit, ratio = fit_model(name, data), {"binomial": "Odds ratios", "poisson": "Rate ratios"}[name]
    assert fit.summary().tables[ratio].estimate["x1"] == pytest.approx(np.exp(fit.coef["x1"]))
    bands = fit.calibration(4)
    assert bands.rows.tolist() == [60] * 4
    observed = data.died if name == "binomial" else data.claims
    assert bands.observed.mean() == pytest.approx(observed.mean())
    assert bands.predicted.between(bands.lower, bands.upper).mean() > 0.5
    ax = fit.plot("calibration", Figure().add_subplot())
    assert f"slope {bands.attrs['slope']:.2f}" in ax.get_title("left")
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert ratio in page and "taken at face value" in page
