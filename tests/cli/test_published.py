"""Files as publishers save them, read with the options that the messages offer."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm, t

import shrinkwise as sw

RATES = "rates in.csv --successes passed --trials n --method reml"
MEANS = "means in.csv --method reml --estimate y"


@pytest.mark.parametrize("name", ["school", "Name of school", "it's"])
def test_the_offered_condition_can_be_pasted_and_its_rows_are_counted(run, schools, name):
    table = schools[["school", "passed", "n"]].rename(columns={"school": name})
    total = f"Côte d'Or,{table.passed.sum()},{table.n.sum()}\n"
    Path("in.csv").write_text(table.to_csv(index=False) + total + "Source: a survey\n", "utf-8")
    option = re.search(r"--where .*(?=; if)", run(RATES).err)[0]
    assert run(f"{RATES} {option} --json").json["rows_not_read"] == 2
    assert (
        "Not read   1 row of notes, from line 43; 1 row by the cond" in run(f"{RATES} {option}").out
    )
    assert len(run(f"{RATES} --keep-totals --out -").table) == 41


def test_suppressed_counts(run, schools):
    counts = schools.passed.astype(str).mask(schools.passed < 12, "Suppressed")
    schools.assign(passed=counts).to_csv("in.csv", index=False)
    assert re.search("--na Suppressed .* usually small.* --suppressed 0 9", run(RATES).err)
    table = run("rates in.csv --successes passed --trials n --suppressed 0 11 --out -").table
    known = schools.assign(passed=schools.passed.mask(schools.passed < 12))
    fit = sw.rates(known, successes="passed", trials="n", suppressed=(0, 11))
    assert_allclose(table.passed_shrunk, fit.estimate)
    assert table.passed.tolist() == counts.tolist()


def test_a_margin_of_error_is_not_a_standard_error(run, schools):
    table = schools[["y"]].assign(M1=schools.se * norm.ppf(0.95))
    header, rows = table.to_csv(index=False).split("\n", 1)
    Path("in.csv").write_text(f"{header}\nEstimate,Margin of Error\n{rows}")
    assert "Give it as --moe 'M1', with its level: --ci-level 0.9" in run(f"{MEANS} --se M1").err
    assert "read as 95%" in run(f"{MEANS} --moe M1").err
    shrunk = run(f"{MEANS} --moe M1 --ci-level 0.9 --save m.json --out -").table.y_shrunk
    assert_allclose(shrunk, sw.means(schools, estimate="y", se="se", method="reml").estimate)
    assert_allclose(run("predict m.json in.csv --out -").table.y_shrunk, shrunk)


def test_margins_in_python(schools):
    given = {"estimate": "y", "df": 8, "method": "reml"}
    table = schools.assign(y_moe=schools.se * t.ppf(0.975, 8))
    fit = sw.means(table, moe="y_moe", **given)
    assert_allclose(fit.estimate, sw.means(table, se="se", **given).estimate)
    assert "95% margins of error 'y_moe'" in fit.summary().facts["Input"]
    with pytest.raises(sw.ShrinkwiseError, match="headed as a margin of error"):
        sw.means(table, se="y_moe", **given)
    with pytest.raises(sw.ShrinkwiseError, match="a negative margin of error"):
        sw.means(table, moe=-table.se, **given)


def test_codes_and_conditions_apply_to_a_folder_too(run, schools):
    table = schools.assign(passed=schools.passed.mask(schools.index == 3, -999))
    table.to_csv("in.csv", index=False)
    Path("parts").mkdir()
    for at in range(2):
        table[20 * at : 20 * at + 20].to_parquet(f"parts/{at}.parquet")
    line = f"{RATES} --na -999 --where \"region == 'N' or school == 's3'\" --where 'z < 2' --out -"
    whole, streamed = run(line), run(line.replace("in.csv", "parts"))
    assert_allclose(streamed.table.passed_shrunk, whole.table.passed_shrunk)
    assert f"Not read   {40 - len(whole.table)} rows by the condition" in streamed.err


def test_ids_that_look_like_formulas_survive_a_round_trip(run, schools):
    schools.assign(school="=" + schools.school).to_csv("in.csv", index=False)
    options = "--estimate y --se se --id school --method reml"
    assert run(f"means in.csv {options} --out out.csv").code == 0
    assert pd.read_csv("out.csv").school[0] == "'=s0"
    assert run(f"means out.csv {options} --out - --verbatim").table.school[0] == "=s0"


@pytest.mark.parametrize("formula", ["y ~ date", "y ~ month(date) + I(date > '2024-02-01')"])
def test_a_spreadsheets_serial_dates_are_dates(run, rng, formula):
    days = np.arange(0, 90, 3)
    table = pd.DataFrame({"date": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")})
    table.assign(y=rng.normal(size=30)).to_csv("iso.csv", index=False)
    pd.read_csv("iso.csv").assign(date=45292 + days).to_csv("serial.csv", index=False)
    line = f'regress iso.csv "{formula}" --estimator full --save m.json --out -'
    pd.testing.assert_frame_equal(run(line).table, run(line.replace("iso", "serial")).table)
    iso, serial = (run(f"predict m.json {each}.csv --out -").table for each in ("iso", "serial"))
    assert_allclose(iso.y_predicted, serial.y_predicted)


def test_a_total_score_is_an_outcome_like_any_other(run, schools):
    scores = pd.DataFrame({"maths": schools.y + 50, "verbal": schools.z + 50}).round(2)
    long = scores.assign(total=scores.sum(axis=1), id=schools.school).melt("id", value_name="y")
    long.assign(se=1.0).to_csv("in.csv", index=False)
    line = f"{MEANS} --se se --id id --outcome variable --corr 0 --prior-cov diagonal"
    assert len(run(f"{line} --save m.json --out -").table) == 120
    assert len(run("predict m.json in.csv --out -").table) == 120
