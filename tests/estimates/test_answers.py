"""What a summary of many estimates says first, against known truths and the fit's own methods."""

import html
import json
import pickle
import re

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import shrinkwise as sw
from shrinkwise.results.means.answers.methods import answer_to
from shrinkwise.results.means.answers.question import Question

ONE = {"estimate": "y", "se": "se", "id": "name", "method": "reml"}


def generate(count, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"truth": rng.normal(size=count), "se": rng.uniform(0.3, 1.5, count)})
    return data.assign(y=rng.normal(data.truth, data.se), name=[f"u{at}" for at in range(count)])


def said(summary):
    return " ".join(passage.text for passage in summary.answer)


@pytest.fixture(scope="module")
def data():
    return generate(300)


@pytest.fixture(scope="module")
def fit(data):
    return sw.means(data, **ONE)


@pytest.fixture(scope="module")
def long(data):
    other = generate(300, seed=1)
    rows = pd.concat([data.assign(metric="sales"), other.assign(metric="visits", y=other.y - 2)])
    rows = rows.sample(frac=1, random_state=0).reset_index(drop=True)
    return rows, sw.means(rows, **ONE, outcome="metric", corr=0)


def test_the_top_are_named_best_first_with_how_many_belong(data, fit):
    summary = fit.summary(top=20)
    best = data.name[np.argsort(-fit.estimate)[:20]].tolist()
    assert summary.answer[0].table["Name"].tolist() == best
    expected = fit.ranks(top=20).prob_top[best].sum()
    assert f"About {expected:.0f} of these 20 truly belong there" in summary.answer[0].text
    assert summary.index(best[0]) < summary.index("Shrinking") < summary.index("Method")
    assert pickle.loads(pickle.dumps(summary)) == summary
    assert json.dumps(summary.to_dict()["answer"][0]["table"][0]["Name"]) == f'"{best[0]}"'


@pytest.mark.parametrize("decision", [{"top": 40}, {"fdr": 0.2}])
def test_as_many_belong_as_is_said(decision):
    gaps = []
    for seed in range(8):
        data = generate(400, seed)
        answer = answer_to(sw.means(data, **ONE), Question(**decision))
        is_right = data.truth.rank(ascending=False) <= 40 if "top" in decision else data.truth > 0
        right = (answer.table().selected & is_right).sum()
        gaps.append(right - answer.summary().values["expected_correct"])
    assert abs(np.mean(gaps)) < 4


def test_thresholds_are_counted_on_each_outcome(long):
    fit = long[1]
    summary, table = fit.summary(prob_above=0.5), fit.table(prob_above=0.5)
    np.testing.assert_allclose(table.y_prob_above, fit.prob_above(0.5))
    passed = table[table.y_prob_above >= 0.95]
    counts = passed.metric.value_counts().reindex(["sales", "visits"], fill_value=0).to_dict()
    assert summary.values["clearly_above"] == counts
    assert f"{counts['sales']} on sales" in summary.answer[0].text
    assert f"({passed.sort_values('y_shrunk').name.iloc[-1]}, " in said(summary)
    found = answer_to(fit, Question(prob_above=0.5)).highlights(table)
    assert sorted(found.rows) == passed.index.tolist()
    assert (list(found.columns), found.thresholds) == (["y_prob_above"], {0: 0.5, 1: 0.5})


def test_a_selected_unit_brings_all_its_rows_first(long):
    answer = answer_to(long[1], Question(top=3, outcome="visits"))
    table = answer.table()
    first = table.iloc[answer.highlights(table).rows]
    assert first.metric.tolist() == ["visits", "sales"] * 3
    assert first.y_rank.iloc[::2].tolist() == [1, 2, 3]
    assert first.selected.all()


def test_with_no_decision_the_centre_the_spread_and_the_extremes_are_told(data, fit):
    text, centre = said(fit.summary()), fit.coefficients().iloc[0]
    assert f"the typical y is {centre.estimate:.3f}" in text
    assert "The units really differ" in text
    names = fit.summary().answer[1].table["Name"].tolist()
    assert (names[0], names[-1]) == tuple(data.name[[fit.estimate.argmax(), fit.estimate.argmin()]])


def test_nothing_is_claimed_of_pure_noise(data):
    fit = sw.means(data.assign(y=(data.y - data.truth) * 0.9), **ONE)
    assert "do not establish that the units really differ" in said(fit.summary())
    assert "None of the 300 units clearly differs" in said(fit.summary())
    assert "none is selected" in said(fit.summary(fdr=0.01, above=1))
    assert "the order of the rows broke the tie" in said(fit.summary(top=5))


def test_with_covariates_a_unit_stands_out_from_what_was_expected(data):
    data = data.assign(x=np.linspace(0, 100, 300), se=0.3, y=lambda rows: rows.x + rows.truth / 4)
    data.loc[7, "y"] += 6
    passage = sw.means(data, **ONE, covariates="~ x").summary().answer[1]
    assert passage.table["Name"].iloc[0] == "u7"
    assert float(passage.table["Expected"].iloc[0]) == pytest.approx(data.x[7], abs=0.2)


def test_units_without_ids_are_named_by_their_leading_text_or_their_row(data):
    best, options = int(data.y.idxmax()), {"estimate": "y", "se": 0.1, "method": "reml"}
    assert f"u{best} (row {best})" in said(sw.means(data[["name", "y"]], **options).summary(top=1))
    assert said(sw.means(data, **options).summary(top=1)).startswith(f"row {best} is at the top")


def test_predictions_speak_of_their_own_units_first(data, fit):
    text = said(fit.predict(data.nlargest(2, "truth").assign(y=5.0, se=0.1)).summary())
    assert text.startswith("Of the 2 units, 2 are clearly above")
    assert "the 300 units that the model was fitted to" in text


def test_dask_gives_the_same_answer_in_one_pass_more(data, fit):
    reads = []
    parts = [data[:100], data[100:100], data[100:]]
    lazy = dd.from_map(lambda at: reads.append(at) or parts[at], range(3), meta=data[:0])
    with dask.config.set(scheduler="synchronous"):
        new = fit.predict(lazy)
        assert new.n_units == 300
        for decision in ({}, {"prob_above": 1}):
            reads.clear()
            assert said(new.summary(**decision)) == said(fit.predict(data).summary(**decision))
            assert len(reads) == len(parts)
        np.testing.assert_allclose(
            new.table(prob_above=1).compute().y_prob_above, fit.prob_above(1)
        )
        with pytest.raises(sw.ShrinkwiseError, match="all units in one process"):
            new.summary(ranks=True)


def test_many_units_are_counted_from_a_sample_but_the_furthest_is_found():
    data = generate(60_000)
    fit = sw.means(data, **ONE)
    text = said(fit.summary())
    share = int(re.search(r"about (\d+)% are clearly above", text)[1])
    assert share == pytest.approx(100 * np.mean(fit.lower > fit.prior.coef[0]), abs=1.5)
    assert f"furthest: {data.name[fit.estimate.argmax()]}," in text


def test_many_units_are_never_said_to_be_too_few():
    rng = np.random.default_rng(3)
    se = np.exp(rng.normal(0, 1, 300))
    y = rng.normal(0, np.hypot(0.3, se))
    finding = sw.means(estimate=y, se=se, method="reml").summary().finding
    assert "The noisiest of them carry most of that error" in finding
    assert "too few" not in finding


def test_the_report_takes_a_decision_and_says_how_to_repeat_it(fit, tmp_path):
    fit.report(tmp_path / "top.html", top=5)
    page = html.unescape((tmp_path / "top.html").read_text(encoding="utf-8"))
    assert ".report(path, top=5)" in page
    assert "prob_top" in page


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        ({"tops": 3}, "Did you mean 'top'"),
        ({"top": 3, "fdr": 0.1}, "fdr= and top= or bottom= are two ways"),
        ({"above": 1}, "with prob_above="),
        ({"top": 301}, "from 1 to 300"),
        ({"fdr": 5}, "strictly between 0 and 1"),
    ],
)
def test_a_bad_decision_is_refused_by_its_keyword(fit, decision, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        fit.summary(**decision)


@pytest.mark.parametrize("decision", [{"fdr": 0.1}, {"ranks": True}, {"benchmark": 3.0}])
def test_no_units_cannot_be_decided_among(decision):
    data = generate(30)
    with pytest.raises(sw.ShrinkwiseError, match="no units"):
        sw.means(data, **ONE).predict(data[:0]).summary(**decision)


def test_a_benchmark_is_one_number_in_any_container():
    fit = sw.means(generate(30), **ONE)
    assert str(fit.summary(benchmark=pd.Series([3.0]))) == str(fit.summary(benchmark=3))
    with pytest.raises(sw.ShrinkwiseError, match="benchmark= is one number, unless benchmark_by="):
        fit.summary(benchmark="se")


def test_any_id_that_is_a_number_follows_its_column():
    data = generate(30).assign(name=np.arange(30) - 14.5)
    best = data.name[sw.means(data, **ONE).estimate.argmax()]
    assert f"name {best} is at the top" in str(sw.means(data, **ONE).summary(top=1))


def test_signs_are_answered_beside_another_threshold():
    fit = sw.means(generate(60), **ONE)
    text = " ".join(str(fit.summary(prob_above=1, prob_wrong_sign=True)).split())
    assert "clearly above 1" in text and "clearly above 0" in text


def test_ends_that_overlap_count_each_unit_once():
    values = sw.means(generate(40), **ONE).summary(top=30, bottom=30).values
    assert 30 < values["expected_correct"] <= values["selected"] == 40
