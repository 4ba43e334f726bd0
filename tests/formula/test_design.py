import json

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import shrinkwise as sw
from shrinkwise.core.schema import Field
from shrinkwise.data.source import open_source
from shrinkwise.data.table import Table
from shrinkwise.formula.atoms import Atom
from shrinkwise.formula.covariates import learn_covariates
from shrinkwise.formula.expressions import Expression, quote
from shrinkwise.formula.saved import read_design, write_design
from shrinkwise.formula.splines import SeenValues, fit_spline


@pytest.fixture
def frame(rng):
    numbers = {"a": rng.uniform(1, 5, 60), "b": rng.normal(size=60), "k": rng.integers(9, 12, 60)}
    return pd.DataFrame(numbers).assign(g=np.resize(list("qpr"), 60), h=np.resize(list("uv"), 60))


def matrix_of(text, frame):
    design = learn_covariates(text, open_source(frame))
    design = read_design(Field(json.loads(json.dumps(write_design(design)))))
    return pd.DataFrame(design.matrix(Table.of(frame)), columns=design.names)


@pytest.mark.parametrize(
    "text",
    [
        "np.log(a) + I(b ** 2 + 1) + exp(b)",
        "g * h + C(k)",
        "a * g + b:h",
        "0 + g + h",
        "center(a) + scale(b) + poly(a, 3) + I(center(b) ** 2)",
    ],
)
def test_columns_agree_with_formulaic(frame, text):
    expected = formulaic.model_matrix(text, frame).drop(columns="Intercept", errors="ignore")
    ours = matrix_of(text, frame)
    assert sorted(ours) == sorted(expected)
    assert_allclose(ours[list(expected)], expected, atol=1e-12)


def test_comparisons_keep_missing_values_missing(frame):
    frame.loc[0, "a"] = np.nan
    ours = matrix_of("I((2 < a <= 4) & (g != 'p')) + b", frame)
    assert ours.iloc[0].isna().all()
    assert (ours.iloc[1:, 0] == ((frame.a > 2) & (frame.a <= 4) & (frame.g != "p"))[1:]).all()


def test_the_baseline_is_the_declared_or_the_chosen_level(frame):
    frame["g"] = pd.Categorical(frame.g, ["unused", "r", "q", "p"])
    names = list(matrix_of("g + C(k, reference=10)", frame))
    assert names == ["g[T.q]", "g[T.p]", "C(k, reference=10)[T.9]", "C(k, reference=10)[T.11]"]


@given(st.text(min_size=1))
def test_any_column_name_can_be_quoted(name):
    assert Expression.parse(f"log({quote(name)})").columns == (name,)


@given(st.integers(1, 5), st.integers(1, 8))
def test_splines_agree_with_scipy(degree, intervals):
    x = np.linspace(-3, 7, 101)
    ours = matrix_of(f"s(x, intervals={intervals}, degree={degree})", pd.DataFrame({"x": x}))
    knots = np.r_[[-3] * degree, np.linspace(-3, 7, intervals + 1), [7] * degree]
    assert_allclose(ours, BSpline.design_matrix(x, knots, degree).toarray()[:, 1:], atol=1e-12)


def test_the_penalty_is_the_integrated_squared_second_derivative(rng):
    values = np.r_[0, np.sort(rng.beta(1, 3, 50)), 1]
    spline, _ = fit_spline(Atom("s(x)", Expression.column("x"), "s"), values, 9, penalise=True)
    coefficients, grid = rng.normal(size=8), np.linspace(0, 1, 200_001)
    bends = BSpline(spline.knots, np.append(0, coefficients), 3)(grid, 2)
    penalty = ((spline.roughness() @ coefficients) ** 2).sum()
    assert penalty == pytest.approx(np.trapezoid(bends**2, grid), rel=1e-5)


def test_the_sample_for_knots_is_bounded_and_ignores_partitions(rng):
    values = rng.normal(size=60_000)
    whole, pieces = SeenValues.of(values), SeenValues.of(values[:999]) + SeenValues.of(values[999:])
    assert np.array_equal(whole.values, pieces.values)
    assert len(whole.values) < 8_300
    assert whole.values[[0, -1]].tolist() == [values.min(), values.max()]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ a", "after a '~'"),
        ("C(g, 'z')", "no row used has the level 'z'"),
        ("s(a, intervals=10000000)", "1 to 200"),
        ("s(a, knots=4)", "use intervals="),
        ("s(a, knots=[2], intervals=3)", "do not go together"),
        ("s(I(0 * a))", "needs a column that varies"),
        ("poly(k, 3)", "more than 3 distinct values"),
        ("s(a, intervals=50):s(b, intervals=50):g", "limit is 2,000"),
    ],
)
def test_refusals(frame, text, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        matrix_of(text, frame)
