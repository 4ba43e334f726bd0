import inspect
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shrinkwise as sw
from shrinkwise.cli.commands.regress import ModelOptions

FORMULA = "wage ~ a + b + c + sector + s(age)"


def test_every_keyword_of_the_library_is_an_option():
    keywords = set(inspect.signature(sw.regress).parameters) - {"formula", "data"}
    assert {field.name for field in fields(ModelOptions)} == keywords


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("", {}),
        ("--sub '~ a' --cluster firm", {"sub": "~ a", "cluster": "firm"}),
        ("--estimator lasso --keep b --keep c", {"estimator": "lasso", "keep": ["b", "c"]}),
    ],
)
def test_the_coefficient_table_is_the_librarys(run, wages, line, options):
    table = run(f"regress wages.csv '{FORMULA}' {line} --out -").table
    expected = sw.regress(FORMULA, wages, **options).table().reset_index()
    pd.testing.assert_frame_equal(table, expected, rtol=1e-9)


def test_json_has_the_coefficients_and_the_comparison(run, wages):
    summary = run("regress wages.csv 'wage ~ . - firm' --estimator full --compare --json").json
    fit = sw.regress("wage ~ . - firm", wages, estimator="full")
    assert summary["coef"] == pytest.approx(fit.coef.to_dict())
    errors = [row["cv_error"] for row in summary["tables"]["Cross-validated error"]]
    assert errors == pytest.approx(fit.compare()["cv_error"].tolist())


def test_a_saved_model_predicts_a_european_export(run, wages):
    run(f"regress wages.csv '{FORMULA}' --sub '~ a' --save model.json")
    new = wages.drop(columns="wage").head(5).rename(columns=str.upper)
    new.to_csv("new.csv", sep=";", decimal=",", index=False)
    table = run("predict model.json new.csv --out -").table
    pd.testing.assert_frame_equal(table[new.columns], new)
    expected = sw.regress(FORMULA, wages, sub="~ a").fitted[:5]
    np.testing.assert_allclose(table["wage_predicted"], expected, rtol=1e-9)


def test_stray_text_in_a_predictor_names_its_line(run, wages):
    wages.astype({"b": object}).assign(b=lambda t: t.b.mask(t.index == 9, "?")).to_csv("bad.csv")
    result = run("regress bad.csv 'wage ~ .'")
    assert (result.code, result.out) == (2, "")
    assert "Column 'b' has text among its numbers at line 11 ('?')" in result.err


def test_the_report_gives_the_command_and_how_the_file_was_read(run, wages):
    wages.to_csv("tabs.txt", sep="\t", index=False)
    assert run("regress tabs.txt wage~a+b --estimator full --report page.html").code == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert "shrinkwise regress tabs.txt &#39;wage~a+b&#39; --estimator full" in page
    assert "separated by tabs" in page


def test_predict_counts_its_rows_and_spares_the_spline_coefficients(run, wages):
    run(f"regress wages.csv '{FORMULA}' --sub '~ a' --save model.json")
    wages.head(4).assign(a=[0, 0, 0, None], age=[0, 0, 99, 0]).to_csv("new.csv", index=False)
    summary = run("predict model.json new.csv --json").json
    assert summary["facts"]["Rows"] == (
        "3 predicted, 1 of them beyond the training range; 1 left empty for a missing value"
    )
    shown = {row["term"] for row in summary["tables"]["Coefficients"]}
    assert shown == {name for name in summary["coef"] if not name.startswith("s(age)")}
    assert "s(age)[1]" in summary["coef"]


def test_a_column_named_like_a_keyword_keeps_its_name(run, wages):
    wages.rename(columns={"a": "level=2"}).to_csv("wages.csv", index=False)
    facts = run("regress wages.csv 'wage ~ `level=2` + b' --sub '~ . - b' --json").json["facts"]
    assert "numbers level=2, b" in facts["Read as"]


@pytest.fixture
def days(tmp_path, rng):
    """days.csv: 120 days of sales, dated as in Germany, with some gaps."""
    dates = pd.date_range("2024-01-01", periods=120)
    table = pd.DataFrame({"date": dates, "a": rng.normal(size=120), "b": rng.normal(size=120)})
    table["shop"] = rng.choice(["x", "y"], 120)
    table["sales"] = np.exp(0.01 * table.index + rng.normal(table.a, 0.3))
    table.loc[::9, "a"] = np.nan
    table.to_csv(tmp_path / "days.csv", index=False, date_format="%d.%m.%Y", na_rep="NA")
    return table


def test_time_imputing_and_restrictions_reach_the_saved_model(run, days):
    formula, options = "log(sales) ~ a + b + shop + s(date)", "--time date --missing impute"
    fit = sw.regress(formula, days, time="date", missing="impute", restrict="a + b = 1")
    line = f"regress days.csv '{formula}' {options} --restrict 'a + b = 1' --save m.json"
    tables = run(f"{line} --hypothesis 'a = b' --vcov --json").json["tables"]
    assert tables["Tests of the full model"][0]["f"] == pytest.approx(fit.test("a = b").f)
    assert tables["Covariance of the full model"][1]["b"] == pytest.approx(fit.vcov.a.b)

    Path("new.csv").write_text("date,a,b,shop\n01.02.2024,,0,x\n02.02.2024,0,0,z\n")
    result = run("predict m.json new.csv --out -")
    new = {"date": ["2024-02-01", "2024-02-02"], "a": [np.nan, 0], "b": 0, "shop": ["x", "z"]}
    with pytest.warns(sw.ShrinkwiseWarning):
        expected = fit.predict_table(new)
    pd.testing.assert_frame_equal(result.table.iloc[:, 4:], expected.iloc[:, 4:])
    assert {"log(sales)_predicted", "sales_predicted"} <= set(expected)
    assert result.err.count("Warning") == 1


def test_messages_give_the_options_to_paste(run, days):
    days[:12].to_csv("few.csv", index=False, date_format="%d/%m/%Y")
    assert "--date-order 'dmy' or --date-order 'mdy'" in run("regress few.csv 'sales ~ date'").err
    assert run("regress few.csv 'sales ~ date' --date-order dmy").code == 0
    days.assign(a=days.a.where(days.index < 30)).to_csv("holes.csv", index=False)
    assert "--missing 'impute'" in run("regress holes.csv 'sales ~ a'").err


@pytest.mark.parametrize("terms", ["s(.)^2 - s(a) - firm - c", "s(age, by=sector) + s(a, b, k=9)"])
def test_curves_are_the_librarys(run, wages, terms):
    summary = run(f"regress wages.csv 'wage ~ {terms}' --estimator full --json").json
    fit = sw.regress(f"wage ~ {terms}", wages, estimator="full")
    assert summary["coef"] == pytest.approx(fit.coef.to_dict(), abs=1e-6)
    assert summary["shapes"] == fit.shapes()["shape"].to_dict()
