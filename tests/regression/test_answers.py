"""What a regression's summary says first, against known truths and the fit's own tables."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shrinkwise as sw
from shrinkwise.results.regression.answers.bends import _turns


@pytest.fixture(scope="module")
def rows():
    rng, count = np.random.default_rng(5), 800
    rows = pd.DataFrame({"income": rng.normal(5e4, 1e4, count), "idle": rng.normal(size=count)})
    rows["x"], rows["shop"] = rng.uniform(0, 10, count), rng.integers(20, size=count)
    rows["kind"] = rng.choice(["a", "b", "c"], count)
    rows["y"] = rows.income / 2_000 - 3 * (rows.kind == "c") + rng.normal(size=count)
    return rows.assign(noise=rng.normal(size=count), luck=rng.random(count))


def said(fit):
    return " ".join(passage.text for passage in fit.summary().answer)


def number(pattern, text):
    return float(re.search(pattern.replace("#", r"([-+]?[\d,]*\.?\d+)"), text)[1].replace(",", ""))


def test_terms_are_named_with_effects_in_the_datas_units(rows):
    fit = sw.regress("y ~ idle + kind + income", rows)
    summary, text = fit.summary(), said(fit)
    assert "2 are clearly related to y in these 800 rows: income and kind" in text
    assert number("a rise of 10,000 in income goes with a rise of # in y", text) == pytest.approx(
        10_000 * fit.coef["income"], abs=0.01
    )
    kind = summary.answer[0].table.set_index("Term").loc["kind"]
    assert kind["Change"] == "c, not a"
    assert float(kind["Effect"]) == pytest.approx(-3, abs=0.2)
    assert "No effect is clear for idle" in text
    assert summary.index("clearly related") < summary.index("Method")


@pytest.mark.parametrize("options", [{}, {"estimator": "full"}, {"weights": "weight"}])
def test_the_error_that_is_stated_is_that_of_new_rows(rows, options):
    fit = sw.regress("y ~ idle + kind + income", rows.assign(weight=7.0), **options)
    assert number("misses y by #", said(fit)) == pytest.approx(1, abs=0.06)
    assert number("against # for", said(fit)) == pytest.approx(rows.y.std(), abs=0.02)


def test_estimators_differ_only_where_they_do(rows):
    assert "do not clearly differ" in said(sw.regress("y ~ idle + kind + income", rows))
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 60))).add_prefix("x")
    text = said(sw.regress("x0 ~ .", noise, estimator="lasso"))
    assert "really differ: the unshrunk full model has" in text
    assert "not predict clearly better than guessing" in text


def test_effects_on_logarithms_are_factors(rows):
    data = rows.assign(price=rows.income**0.5 * np.exp(rows.noise / 100))
    text = said(sw.regress("log(price) ~ log(income)", data))
    assert number("twice the income goes with # times the price", text) == pytest.approx(1.41, 0.01)


def test_yes_or_no_is_told_as_odds_and_as_the_share_of_pairs_in_order(rows):
    data = rows.assign(won=rows.luck < 1 / (1 + np.exp(-rows.idle)))
    fit = sw.regress("won ~ idle + x", data)
    ratio = number("a rise of 1 in idle goes with # times the odds", said(fit))
    assert ratio == pytest.approx(fit.ratios().estimate["idle"], abs=0.01)
    in_order = np.greater.outer(*(data.idle[data.won == each].to_numpy() for each in (True, False)))
    assert number("right one #%", said(fit)) == pytest.approx(100 * in_order.mean(), abs=2)


@pytest.mark.parametrize("terms", ["s(x) + idle", "s(.)"])
def test_a_curve_is_told_by_its_turn(rows, terms):
    data = rows[["x", "idle"]].assign(z=(rows.x - 4) ** 2 + rows.noise)
    text = said(sw.regress(f"z ~ {terms}", data))
    assert number("to #, z falls", text) == pytest.approx(4, abs=0.3)
    assert number("it rises by #", text) == pytest.approx(36, abs=2)


def test_a_shrunk_factor_has_its_spread_and_its_ends(rows):
    fit = sw.regress("z ~ idle + (1|shop)", rows.assign(z=rows.shop * 2 + rows.idle + rows.noise))
    assert "19 is the highest and 0 the lowest" in said(fit)
    assert number("deviation of #", said(fit)) == pytest.approx(2 * np.arange(20).std(ddof=1), 0.05)


def test_tiny_p_values_are_bounds_in_the_text_and_numbers_in_the_values(rows):
    data = rows.assign(z=rows.y + (rows.x - 4) ** 2)
    summary = sw.regress("z ~ idle + kind + income + s(x)", data, sub="~ idle").summary()
    assert "p < 0.0001" in summary.facts["Test"]
    assert not re.search(r"\de-\d\d\d?\b", summary.partition("Splines")[2] + summary.facts["Test"])
    assert summary.values["p_value"] < 1e-100
    assert "p_nonlinear: the chance" in summary


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(-50, 50), min_size=2, max_size=20, unique=True))
def test_a_curves_turns_keep_its_ends_and_alternate(values):
    turns = _turns(np.array(values, float))
    assert (turns[0], turns[-1]) == (0, len(values) - 1)
    signs = np.sign(np.diff(np.take(values, turns)))
    assert (signs[1:] != signs[:-1]).all()
