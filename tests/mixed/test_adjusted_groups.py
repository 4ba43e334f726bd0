"""The default on top of a mixed model: its safeguards, its decisions, and its interfaces."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import shrinkwise as sw
from shrinkwise import ShrinkwiseError, ShrinkwiseWarning
from shrinkwise.results.saved.file import checksum
from tests.mixed.tables import pupils, trials

FIXTURES = Path(__file__).parent / "fixtures"
FULL = {
    "by": "teacher",
    "adjust": "~ prior + sex + (1|marker)",
    "covariates": "~ years + (1|school)",
}
STUDIES = {"covariates": "~ dose + (1|study)"}
KINDS = {
    "numbers": (sw.groups, pupils, FULL | {"value": "score", "weights": "weight"}),
    "yes-no": (sw.groups, pupils, FULL | {"value": "passed"}),
    "counts": (sw.groups, pupils, FULL | {"value": "absences", "exposure": "hours"}),
    "means": (sw.means, trials, STUDIES | {"estimate": "y", "se": "se"}),
    "rates": (sw.rates, trials, STUDIES | {"successes": "events", "trials": "size"}),
}


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    function, table, arguments = KINDS[request.param]
    return request.param, table(), function(table(), **arguments)


def sorted_cases(seed, units=150, size=6):
    """The better a unit, the easier its cases. The true coefficient is 1."""
    rng = np.random.default_rng(seed)
    effect, unit = rng.normal(0, 0.6, units), np.arange(units).repeat(size)
    x = 2 * effect[unit] + rng.normal(size=len(unit))
    rows = pd.DataFrame({"unit": unit, "x": x, "y": rng.normal(effect[unit] + x)})
    return rows.assign(event=rng.binomial(1, expit(effect[unit] + x))), effect + x.mean()


def test_easier_cases_do_not_bias_the_default():
    rows, truth = sorted_cases(0)
    fit, plain = (
        sw.groups(rows, value="y", by="unit", adjust="~ x", method=each)
        for each in ("auto", "reml")
    )
    slope, biased = (each.coefficients().loc["x"] for each in (fit, plain))
    assert slope.lower < 1 < slope.upper and biased.lower > 1.1
    assert np.mean((fit.estimate - truth) ** 2) < 0.3 * np.mean((plain.estimate - truth) ** 2)
    assert "easier cases" in str(fit.summary())
    odds = sw.groups(sorted_cases(0, size=30)[0], value="event", by="unit", adjust="~ x")
    assert odds.coefficients().lower["x"] < 1 < odds.coefficients().upper["x"]


def test_outlying_units_keep_their_values_and_spare_their_schools():
    rng = np.random.default_rng(1)
    unit = np.arange(120).repeat(8)
    truth = rng.normal(0, 0.5, 30).repeat(4) + rng.normal(0, 0.1, 120)
    truth[[0, 40, 80]] += 4
    rows = pd.DataFrame({"unit": unit, "school": unit // 4, "y": rng.normal(truth[unit])})
    given = {"value": "y", "by": "unit", "covariates": "~ (1|school)"}
    fit, plain = (sw.groups(rows, **given, method=each) for each in ("auto", "reml"))
    assert np.mean((fit.estimate - truth) ** 2) < 0.6 * np.mean((plain.estimate - truth) ** 2)


def test_overdispersed_counts_get_wider_intervals():
    rng = np.random.default_rng(2)
    unit = np.arange(60).repeat(20)
    truth = 3 * rng.lognormal(0, 0.3, 60)
    rows = pd.DataFrame({"unit": unit, "y": rng.poisson(truth[unit] * rng.gamma(1, 1, len(unit)))})
    fit, plain = (
        sw.groups(rows, value="y", by="unit", family="poisson", method=each)
        for each in ("auto", "reml")
    )
    ours, theirs = (np.mean((each.lower < truth) & (truth < each.upper)) for each in (fit, plain))
    assert theirs < 0.85 and ours > 0.88
    assert "times as much" in str(fit.summary())


def test_errors_of_units_and_of_totals_equal_the_dense_posterior():
    rows = pupils(3, teachers=240, rows=2_500)
    fit = sw.groups(rows, value="score", **FULL, method="reml")
    variances, table = fit.variances, fit.table()
    levels = [
        pd.get_dummies(pd.Categorical(rows[name], rows[name].unique()))
        for name in variances.index[:3]
    ]
    teacher, marker, school = (each.to_numpy(float) for each in levels)
    row_terms = np.column_stack([marker, rows.prior, rows.sex == "girl"])
    unit_terms = np.column_stack([teacher, school, np.ones(len(rows)), rows.years])
    design = np.hstack([unit_terms, row_terms])
    prior = np.repeat(
        [1 / variances.teacher, 1 / variances.school, 0, 1 / variances.marker, 0],
        [teacher.shape[1], school.shape[1], 2, marker.shape[1], 2],
    )
    cov = np.linalg.inv(design.T @ design / variances.residual + np.diag(prior))
    truths = np.hstack(
        [unit_terms[teacher.argmax(axis=0)], np.tile(row_terms.mean(axis=0), (len(table), 1))]
    )
    cov = truths @ cov @ truths.T
    np.testing.assert_allclose(fit.sd, np.sqrt(np.diag(cov)), rtol=0.06)
    for weights in (table.school == 0, table.school >= 0, np.where(table.school % 2, 1, -1)):
        weights = np.asarray(weights, float)
        assert fit.total(weights).sd == pytest.approx(np.sqrt(weights @ cov @ weights), rel=0.1)


def test_ranks_allow_for_what_units_share():
    """Two schools whose order is a toss-up: a unit is among the top ten just if its school wins."""
    data = pd.DataFrame({"school": np.arange(8).repeat(10), "se": 1.0})
    means = np.array([5.0, 5.0, 0, 1, -1, -2, -3, 2]).repeat(10)
    data["y"] = means + np.tile(np.linspace(-0.01, 0.01, 10), 8)
    fit = sw.means(data, estimate="y", se="se", covariates="~ (1|school)", method="reml")
    first_school = data.school == 0
    assert fit.total(first_school).sd == pytest.approx(np.sqrt(10), rel=0.1)
    ranks = fit.ranks(top=10)[first_school]
    assert ranks.prob_top.mean() == pytest.approx(0.5, abs=0.05)


def test_the_table_has_raw_adjusted_and_shrunk_values():
    rows = pupils()
    fit = sw.groups(rows, value="score", by="teacher", adjust="~ prior", method="reml")
    table, slope = fit.table(), fit.coefficients().estimate["prior"]
    adjusted = rows.score - slope * (rows.prior - rows.prior.mean())
    np.testing.assert_allclose(table.score, rows.score.groupby(rows.teacher, sort=False).mean())
    np.testing.assert_allclose(
        table.score_adjusted, adjusted.groupby(rows.teacher, sort=False).mean()
    )
    np.testing.assert_allclose(table.score_moved, table.score_shrunk - table.score_adjusted)
    assert table.n.sum() == len(rows) and not [name for name in table if "(" in name]


def test_every_result_is_available(case, tmp_path):
    _, table, fit = case
    assert ((fit.lower < fit.estimate) & (fit.estimate < fit.upper)).all()
    assert 0 < fit.risk.relative < 1 and fit.compare().risk.notna().all()
    chosen = fit.select(fdr=0.2, above=float(np.median(fit.estimate)))
    assert chosen.any() and fit.prob_above(np.median(fit.estimate))[chosen].mean() >= 0.8
    assert fit.total(chosen).estimate == pytest.approx(fit.estimate[chosen].sum())
    assert fit.ranks(top=3).prob_top.sum() == pytest.approx(3)
    spread = fit.heterogeneity()
    assert spread.tau_lower < spread.tau < spread.tau_upper and spread.new_lower < spread.new_upper
    assert 0.6 < fit.standardised_residuals().std() < 1.4
    assert fit.score(table).units == fit.n_units
    assert pickle.loads(pickle.dumps(fit)).total() == fit.total()


@pytest.mark.parametrize("kind", ["numbers", "yes-no"])
def test_the_report_names_the_adjustment(kind, tmp_path):
    sw.groups(pupils(), **KINDS[kind][2]).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "adjusted for prior, sex, (1|marker)" in page and "_adjusted" in page


def test_a_saved_model_gives_the_fits_estimates(case, tmp_path):
    _, table, fit = case
    fit.save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    again = model.predict(table)
    np.testing.assert_allclose(again.estimate, fit.estimate, rtol=1e-9)
    np.testing.assert_array_equal(again.lower, fit.predict(table).lower)
    assert np.median(again.sd / fit.sd) == pytest.approx(1, abs=0.1)
    assert again.total().sd == pytest.approx(fit.total().sd, rel=0.5)
    pd.testing.assert_series_equal(model.variances, fit.variances)
    pd.testing.assert_frame_equal(model.coefficients(), fit.coefficients())


@pytest.mark.filterwarnings("ignore:.*unseen in training")
@pytest.mark.parametrize("kind", KINDS)
def test_models_of_format_2_keep_opening(kind):
    recorded = json.loads((FIXTURES / "predictions-2.json").read_text())[kind]
    found = sw.load(FIXTURES / f"{kind}-2.json").predict(KINDS[kind][1](seed=5).head(40))
    np.testing.assert_allclose([found.estimate, found.lower, found.upper], recorded, rtol=1e-7)


@pytest.mark.parametrize(
    "path",
    [("centre", "coefficients"), ("centre", "covariance_root"), ("adjusted_groups", "means")],
)
def test_a_damaged_model_is_refused(path, tmp_path):
    document = json.loads((FIXTURES / "numbers-2.json").read_text())
    document["model"]["input"]["mixed"][path[0]][path[1]].pop()
    (tmp_path / "model.json").write_text(
        json.dumps(document | {"checksum": checksum(document["model"])})
    )
    with pytest.raises(ShrinkwiseError, match=f"damaged.*{path[1]}"):
        sw.load(tmp_path / "model.json")


def test_new_units_and_levels_are_predicted():
    fit = sw.groups(pupils(), **KINDS["numbers"][2])
    new = (
        pupils()
        .head(3)
        .assign(teacher=["a", "b", "c"], school=[0, 99, 99], marker=[0, 77, 0], years=5)
    )
    new.loc[:1, "score"] = np.nan
    with pytest.warns(ShrinkwiseWarning, match="'school' has a level unseen"):
        table = fit.predict(new).table()
    assert table.score_shrunk[0] - table.score_shrunk[1] == pytest.approx(
        fit.effects("school").estimate[0]
    )
    assert table.score_sd[1] > table.score_sd[0] > fit.sd.max()
    assert table.status.str.contains("level").tolist() == [False, True, True]


def test_dask_and_polars_agree_with_pandas(case):
    kind, table, fit = case
    function, _, arguments = KINDS[kind]
    for data in (dd.from_pandas(table, npartitions=3), pl.from_pandas(table)):
        other = function(data, **arguments)
        np.testing.assert_allclose(np.asarray(other.estimate), fit.estimate, rtol=1e-6)
        np.testing.assert_allclose(np.asarray(other.sd), fit.sd, rtol=1e-5)
        assert other.total().sd == pytest.approx(fit.total().sd, rel=0.05)


@given(st.integers(0, 1_000), st.sampled_from([1e-6, 1.0, 1e7]), st.sampled_from([0.0, 1e6]))
@settings(max_examples=6, deadline=None, derandomize=True)
def test_order_units_and_origin_change_nothing(seed, factor, origin):
    rows = pupils(seed, teachers=16, rows=200)
    moved = rows.assign(score=factor * (rows.score + origin), prior=rows.prior * 1e3 + 1e7)
    fit, other = (
        sw.groups(each, value="score", **FULL).table().set_index("teacher").sort_index()
        for each in (rows, moved.sample(frac=1, random_state=seed))
    )
    np.testing.assert_allclose(other.score_shrunk / factor - origin, fit.score_shrunk, atol=1e-5)
    np.testing.assert_allclose(other.score_sd / factor, fit.score_sd, rtol=1e-3)


def test_a_variance_of_zero_is_an_ordinary_result():
    rows = pupils().assign(noise=lambda table: np.arange(len(table)) % 2)
    rows["score"] -= rows.score.groupby(rows.noise).transform("mean")
    fit = sw.groups(rows, value="score", by="teacher", adjust="~ (1|noise)", method="reml")
    assert fit.variances["noise"] == 0 and not fit.effects("noise").estimate.any()
    assert "variance of 'noise' is 0" in str(fit.summary())


def test_labels_splines_offsets_and_empty_rows():
    rows = pupils()
    given = {"by": "teacher", "adjust": "~ s(prior) + sex"}
    words = rows.assign(passed=np.where(rows.passed, "Yes", "No"))
    blank = pd.DataFrame({"teacher": ["t1", "empty"]})
    fit = sw.groups(pd.concat([words, blank], ignore_index=True), value="passed", **given)
    np.testing.assert_allclose(
        fit.estimate[:-1], sw.groups(rows, value="passed", **given).estimate, rtol=1e-3
    )
    assert fit.table().status.iloc[-1].endswith("predicted") and "2 empty" in str(fit.summary())
    offset = sw.groups(rows, value="score", by="teacher", adjust="~ offset(prior)")
    rows["gain"] = rows.score - rows.prior + rows.prior.mean()
    np.testing.assert_allclose(
        offset.estimate, sw.groups(rows, value="gain", by="teacher", family="gaussian").estimate
    )


def test_a_category_with_no_events_gives_finite_results():
    rows = pupils()
    rows.loc[:14, ["sex", "passed"]] = "other", 0
    fit = sw.groups(rows, value="passed", by="teacher", adjust="~ prior + sex")
    assert fit.coefficients().estimate["sex[T.other]"] < -3 and (fit.upper - fit.lower).max() < 0.7


@pytest.mark.parametrize("method", ["sure", "moments", "james-stein", "scale-mixture", "npmle"])
def test_other_methods_work_on_top(method):
    fit, reml = (sw.means(trials(), **KINDS["means"][2], method=each) for each in (method, "reml"))
    assert np.abs(fit.estimate - reml.estimate).mean() < 0.08 and (fit.sd > 0).all()


def test_a_top_coded_count_is_a_factor():
    rows = pupils().assign(children=lambda table: np.array(["0", "1", "2", "3+"])[table.marker % 4])
    fit = sw.groups(rows, value="score", by="teacher", adjust="~ children")
    assert "children[T.3+]" in fit.coefficients().index


@pytest.mark.parametrize(
    ("change", "given", "message"),
    [
        ({}, {"adjust": "~ (prior|marker)"}, "random slopes"),
        ({}, {"adjust": "~ (1|teacher)"}, "the units themselves"),
        ({}, {"adjust": ""}, "adjust= is a formula"),
        ({"residual": 1}, {"adjust": "~ (1|residual)"}, "Rename"),
        ({}, {"adjust": "~ score"}, "being shrunk"),
        ({}, {"adjust": "~ (1|markr)"}, "Did you mean 'marker'"),
        ({}, {"covariates": "~ (1|marker)"}, "'marker' has two values in one group.*adjust="),
        ({}, {"adjust": "~ (1|school)", "covariates": "~ (1|school)"}, "Keep one"),
        ({}, {"covariates": "~ C(school) + (1|school)"}, "every level of 'school'"),
        ({}, {"adjust": "~ (1|prior)"}, "a level for every row"),
        ({}, {"adjust": "~ prior", "toward": "mean"}, "toward="),
        ({}, {"adjust": "~ prior", "value": ["score", "hours"]}, "one outcome"),
        ({}, {"family": "binomial"}, "'score' has a value that is impossible"),
        ({}, {"family": "poison"}, "Did you mean 'poisson'"),
        ({}, {"family": "gaussian", "exposure": "hours"}, "exposure= is for counts"),
        ({}, {"value": "passed", "adjust": "~ prior", "method": "sure"}, "normal noise"),
        ({"passed": 0}, {"value": "passed", "adjust": "~ prior"}, "no events"),
        ({"school": 1}, {"covariates": "~ (1|school)"}, "only 1 level"),
        (
            {"prior": lambda t: t.prior.mask(t.index == 7)},
            {"adjust": "~ prior"},
            "'prior' has no value at row 7",
        ),
        (
            {"marker": lambda t: t.marker.mask(t.index == 7)},
            {"adjust": "~ (1|marker)"},
            "'marker' has no value at row 7",
        ),
        ({"prior": lambda t: 2 * t.score}, {"adjust": "~ prior"}, "exactly"),
    ],
)
def test_refusals(change, given, message):
    with pytest.raises(ShrinkwiseError, match=message):
        sw.groups(pupils().assign(**change), **{"value": "score", "by": "teacher", **given})


def test_the_command_line_fits_saves_and_predicts(tmp_path):
    rows = pupils().assign(passed=lambda table: np.where(table.passed, "yes", "no"))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    terms = [word for option, text in FULL.items() for word in (f"--{option}", text)]
    for command in (
        ["groups", "rows.csv", "--value", "passed", *terms, "--save", "m.json", "--out", "a.csv"],
        ["predict", "m.json", "rows.csv", "--out", "b.csv"],
    ):
        subprocess.run(
            [sys.executable, "-m", "shrinkwise", *command],
            cwd=tmp_path,
            check=True,
            capture_output=True,
        )
    expected = sw.groups(rows, value="passed", **FULL).estimate
    for name in ("a.csv", "b.csv"):
        np.testing.assert_allclose(pd.read_csv(tmp_path / name).passed_shrunk, expected, rtol=1e-6)


def test_two_words_are_yes_and_no_but_a_number_beside_a_word_is_refused():
    rows = pupils()
    given = {"value": "passed", "by": "teacher"}
    words = sw.groups(rows.assign(passed=np.where(rows.passed, "dead", "alive")), **given)
    np.testing.assert_allclose(words.estimate, sw.groups(rows, **given, family="binomial").estimate)
    with pytest.raises(ShrinkwiseError, match="text among its numbers"):
        sw.groups(rows.assign(passed=np.where(rows.passed, "3", "SUPP")), **given, adjust="~ prior")
