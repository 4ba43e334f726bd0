"""Every kind of table gives one answer, and what cannot be fitted is refused clearly."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw

FORMULA = "y ~ x1 + x2 + g + (1|firm)"
OPTIONS = {"absorb": ["worker", "year"], "cluster": ["region", "year"], "weights": "w"}


@pytest.fixture(scope="module")
def holed(panel):
    data = panel.assign(firm="f" + panel.firm.astype(str))
    data.loc[::50, "firm"], data.loc[3::70, "x1"], data.loc[5::90, "w"] = None, np.nan, 0.0
    return data


def assert_same_fit(fit, expected):
    assert_allclose(fit.table(), expected.table(), rtol=1e-5, atol=1e-7)
    assert_allclose(fit.effects("firm"), expected.effects("firm"), atol=1e-5)
    assert fit.rows_used == expected.rows_used


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda data: dd.from_pandas(data, npartitions=3),
        lambda data: {name: column.to_numpy() for name, column in data.items()},
        lambda data: data.astype({"firm": "category"}),
        lambda data: data.sample(frac=1, random_state=0),
        lambda data: data.dropna().query("w > 0"),
    ],
    ids=["polars", "dask", "arrays", "categorical", "shuffled", "complete rows"],
)
def test_the_answer_is_the_same(holed, convert):
    assert_same_fit(
        sw.regress(FORMULA, convert(holed), **OPTIONS), sw.regress(FORMULA, holed, **OPTIONS)
    )


@pytest.mark.filterwarnings("ignore:Levels unseen")
def test_dask_results_are_lazy_and_the_same(holed):
    frame = dd.from_pandas(holed, npartitions=3)
    fit, expected = (sw.regress(FORMULA, data, absorb="year") for data in (frame, holed))
    assert_allclose(fit.fitted.compute(), expected.fitted, rtol=1e-6)
    assert_allclose(
        fit.predict(frame, interval=True).compute(),
        expected.predict(holed, interval=True),
        rtol=1e-5,
    )


@pytest.mark.parametrize("absorb", [None, ["worker", "year"]])
def test_units_and_offsets_change_nothing(panel, absorb):
    moved = panel.assign(y=1e-6 * panel.y + 1, x1=1e9 * panel.x1 + 1e13)
    fit, expected = (sw.regress(FORMULA, data, absorb=absorb) for data in (moved, panel))
    assert_allclose(1e6 * (fit.fitted - 1), expected.fitted, atol=1e-4)


def test_the_dot_leaves_out_the_factors_and_the_call_repeats_the_fit(panel):
    data = panel[["y", "x1", "firm", "year", "region"]]
    fit = sw.regress("y ~ . + (1|firm)", data, absorb=["year"], cluster=("region", "year"))
    assert list(fit.coef.index) == ["x1"]
    assert_same_fit(eval(fit.call, {"sw": sw, "data": data}), fit)


def test_a_list_of_labels_is_still_one_clustering(panel):
    fit = sw.regress("y ~ x1", panel, cluster=panel.g.tolist(), estimator="full")
    assert_allclose(fit.vcov, sw.regress("y ~ x1", panel, cluster=["g"], estimator="full").vcov)


def test_imputation_offsets_and_pairs_work_on_top(holed):
    fit = sw.regress("y ~ s(x1) + x2 + offset(size)", holed, absorb="firm", missing="impute")
    assert fit.rows_used == holed.firm.count()
    assert_allclose(fit.predict(holed), fit.fitted)
    data = holed.assign(y=holed.y + holed.x1 * holed.x2)[["y", "x1", "x2", "firm"]]
    assert len(sw.regress("y ~ s(.)^2 + (1|firm)", data).summary().values["pairs"]) == 1


def test_more_columns_than_the_levels_leave_rows_for(panel):
    rng = np.random.default_rng(0)
    data = panel[:120].join(pd.DataFrame(rng.normal(size=(120, 95))).add_prefix("u"))
    data = data.assign(y=data.y + 3 * data.u0).drop(columns=["worker", "g", "region", "size"])
    for fit in (
        sw.regress("y ~ .", data, absorb="firm"),
        sw.regress("y ~ . + (1|firm)", data[:90]),
    ):
        assert fit.coef["u0"] == pytest.approx(3, abs=0.8)
        assert np.isfinite(fit.predict(data[:5], interval=True)).all(axis=None)


def test_two_way_errors_serve_a_yes_or_no_response(panel):
    data = panel.assign(y=panel.y > 3, copy=panel.firm)
    options = {"estimator": "full", "se": "cr1"}
    fit = sw.regress("y ~ x1", data, cluster=["firm", "copy"], **options)
    assert_allclose(fit.vcov, sw.regress("y ~ x1", data, cluster="firm", **options).vcov)


def test_the_summary_and_the_report_show_the_factors(panel, tmp_path):
    fit = sw.regress(FORMULA, panel, **OPTIONS)
    fit.report(tmp_path / "page.html")
    for text in (" ".join(str(fit.summary()).split()), (tmp_path / "page.html").read_text()):
        for phrase in (
            "year (9 levels)",
            "by REML",
            "alone in an absorbed level",
            "region and year",
        ):
            assert phrase in text
    assert "The folds cut across factors" in str(fit.summary())
    assert (
        (tmp_path / "page.html").read_text().count("is the average over the rows")
        >= len(fit.factors)
        == 3
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x1 + (x1|firm)", {}, "random slopes"),
        ("y ~ x1 + (1|frim)", {}, "no column 'frim'.*'firm'"),
        ("y ~ x1", {"absorb": "frim"}, "no column 'frim'.*'firm'"),
        ("y ~ x1", {"absorb": np.arange(700)}, "names of columns"),
        ("y ~ x1", {"absorb": "id"}, "fit all 700 rows exactly"),
        ("y ~ x1 + (1|id)", {}, "each row has its own level"),
        ("y ~ x1 + (1|one)", {}, "all rows have one level"),
        ("y ~ x1 + (1|firm)", {"absorb": "firm"}, "Keep one"),
        ("y ~ x1 + (1|region)", {"absorb": "firm"}, "'firm' include its own"),
        ("y ~ x1 + (1|firm) + (1|firm:region)", {}, "include its own"),
        ("y ~ C(region) + (1|region)", {}, "a coefficient for every level of 'region'"),
        ("y ~ x1 + (1|firm)", {"sub": "~ (1|year)"}, "the formula lacks"),
        ("y ~ x1", {"absorb": "firm", "restrict": "Intercept = 0"}, "'Intercept'.*leaves out"),
        ("y ~ x1", {"cluster": ["firm", "year", "region"]}, "one or two columns"),
        ("y ~ x1", {"cluster": ["firm", "one"]}, "'one' puts every row in one cluster"),
        ("y ~ x1", {"cluster": ["firm", "year"], "se": "cr2"}, "not offered with two"),
        ("yes ~ x1 + (1|firm)", {}, r"family='gaussian'.*groups\(adjust=\)"),
        ("yes ~ x1", {"absorb": "firm"}, "absorb= is for least squares"),
        ("y ~ x1", {"absorb": "none"}, "no values in 'none'"),
    ],
)
def test_refusals(panel, formula, options, message):
    data = panel.assign(id=panel.index, one=1, yes=panel.y > 3, none=np.nan)
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.regress(formula, data, **options).table()


def test_effects_name_the_factors_that_there_are(panel):
    fit = sw.regress("y ~ x1", panel, absorb=["firm", "year"], estimator="full")
    for name, message in ((None, "firm.*year"), ("frim", "'firm'")):
        with pytest.raises(sw.ShrinkwiseError, match=message):
            fit.effects(name)
    with pytest.raises(sw.ShrinkwiseError, match="are in coef"):
        sw.regress("y ~ g", panel).effects("g")
