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
