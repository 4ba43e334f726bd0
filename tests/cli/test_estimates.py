from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shrinkwise as sw

MEANS = "means schools.csv --estimate y --se se --id school --method reml"
ONE = {"estimate": "y", "se": "se", "id": "school", "method": "reml"}
TWO = {"estimate": ["y", "z"], "se": ["se", "z_se"], "method": "reml"}
TWO_LINE = "--estimate y --estimate z --se se --se z_se --method reml"


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("--estimate y --se se", {"estimate": "y", "se": "se"}),
        (
            "--estimate y --ci lo hi --ci-level 0.9 --method ml --toward -1",
            {"estimate": "y", "ci": ("lo", "hi"), "ci_level": 0.9, "method": "ml", "toward": -1},
        ),
        (
            "--estimate y --ci lo --ci hi --method sure --covariates '~ region + log(n)'",
            {
                "estimate": "y",
                "ci": ("lo", "hi"),
                "method": "sure",
                "covariates": "~ region+log(n)",
            },
        ),
        (f"{TWO_LINE} --corr 0.2 --level 0.8", TWO | {"corr": 0.2, "level": 0.8}),
        (
            f"{TWO_LINE} --corr [[1,0.2],[0.2,1]] --prior-cov diagonal",
            TWO | {"corr": 0.2, "prior_cov": "diagonal"},
        ),
    ],
)
def test_means_writes_the_librarys_table(run, schools, line, options):
    table = run(f"means schools.csv {line} --out -").table
    expected = sw.means(schools, **options).table()
    pd.testing.assert_frame_equal(table, expected, check_dtype=False, check_categorical=False)


def test_rates_writes_the_librarys_estimates(run, schools):
    table = run("rates schools.csv --successes passed --trials n --id school --out -").table
    fit = sw.rates(schools, successes="passed", trials="n")
    np.testing.assert_allclose(table["passed_shrunk"], fit.estimate)


def test_groups_writes_a_row_for_each_group(run, wages):
    table = run("groups wages.csv --value wage --by firm --method reml --ranks --out -").table
    fit = sw.groups(wages, value="wage", by="firm", method="reml")
    np.testing.assert_allclose(table["wage_shrunk"], fit.estimate)
    assert sorted(table["wage_rank"]) == list(range(1, 16))


def test_the_inputs_cells_come_back_as_typed(run):
    rows = [
        "Name,Y,SE",
        "007,1.50,1",
        "NA,NA,1",
        "[red]x\x1b[2J,3e0,1",
        "d,-2,.5",
        "e,0,1",
        "f,4,1",
    ]
    Path("typed.csv").write_text("\n".join(rows))
    line = "means typed.csv --estimate y --se se --id name --method reml"
    written = run(f"{line} --out -").out.splitlines()
    assert [",".join(row.split(",")[:3]) for row in written] == rows
    shown = run(line).out
    assert r"[red]x\x1b[2J" in shown
    assert "007" in shown


def test_decisions_are_the_librarys(run, schools):
    line = f"{MEANS} --prob-above 1 --prob-wrong-sign --top 5 --total --weights n --benchmark 900"
    total = run(f"{line} --json --out out.csv").json["total"]["y"]
    table, fit = pd.read_csv("out.csv"), sw.means(schools, **ONE)
    np.testing.assert_allclose(table["y_prob_above"], fit.prob_above(1))
    np.testing.assert_allclose(table["y_prob_wrong_sign"], fit.prob_wrong_sign())
    np.testing.assert_allclose(table["y_prob_top"], fit.ranks(top=5)["prob_top"])
    np.testing.assert_array_equal(table["selected"], fit.select(top=5))
    assert table["y_benchmarked"] @ table["n"] == pytest.approx(900)
    assert total["estimate"] == pytest.approx(table.eval("selected * n * y_shrunk").sum())
    assert total["lower"] < total["estimate"] < total["upper"]


def test_top_and_bottom_together_select_both_ends(run, schools):
    table, fit = run(f"{MEANS} --top 4 --bottom 3 --out -").table, sw.means(schools, **ONE)
    ranks = fit.ranks(top=4, bottom=3)
    np.testing.assert_allclose(table["y_prob_top"], ranks["prob_top"])
    np.testing.assert_allclose(table["y_prob_bottom"], ranks["prob_bottom"])
    np.testing.assert_array_equal(table["selected"], fit.select(top=4) | fit.select(bottom=3))


def test_a_long_table_is_decided_on_one_outcome(run, schools):
    long = pd.concat(
        schools[["school", y, se]].set_axis(["school", "lift", "se"], axis=1).assign(metric=number)
        for number, (y, se) in enumerate([("y", "se"), ("z", "z_se")], start=1)
    ).sample(frac=1, random_state=0)
    long.to_csv("long.csv", index=False)
    line = "means long.csv --estimate lift --se se --id school --outcome metric --corr 0 --top 3"
    assert "with --on, one of 1, 2" in run(f"{line} --method reml").err
    table = run(f"{line} --method reml --on 2 --prob-above 0 --out -").table
    best = schools.school[sw.means(schools, corr=0, **TWO).select(top=3, outcome="z")]
    assert table["selected"].equals(table["school"].isin(best))
    assert table["lift_rank"].notna().equals(table["metric"] == 2)
    assert (table["lift_prob_above"] > 0.5).equals(table["lift_shrunk"] > 0)


def test_a_saved_prior_applies_to_new_rows_with_decisions(run, schools):
    run(f"{MEANS} --save prior.json")
    schools.head(3).to_csv("new.csv", index=False)
    table = run("predict prior.json new.csv --prob-above 0 --out - --report new.html").table
    expected = sw.means(schools, **ONE).predict(schools.head(3))
    np.testing.assert_allclose(table["y_shrunk"], expected.estimate)
    np.testing.assert_allclose(table["y_prob_above"], expected.prob_above(0))
    assert "shrinkwise predict prior.json" in Path("new.html").read_text(encoding="utf-8")


def test_a_saved_prior_takes_a_new_level(run, schools):
    run(f"{MEANS} --covariates '~ region' --save prior.json")
    schools.head(2).assign(region="West", y=[np.nan, 1.0]).to_csv("new.csv", index=False)
    result = run("predict prior.json new.csv --out -")
    assert list(result.table.status.str.split(":").str[0]) == ["level with no data", "new level"]
    assert "'West'" in result.err


def test_a_fit_is_scored_against_a_later_file(run, schools):
    later = schools.assign(y=schools.z, se=schools.z_se)
    later.to_csv("later.csv", index=False)
    summary = run(f"{MEANS} --score later.csv --compare --json").json
    assert summary["score"] == pytest.approx(sw.means(schools, **ONE).score(later).to_dict())
    assert "Estimated error by method" in summary["tables"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("means schools.csv --estimate y", "--se"),
        ("means schools.csv --estimate y --ci lo", "--ci takes two columns"),
        (f"means schools.csv {TWO_LINE}", "--corr"),
        ("means schools.csv --estimate y --se region", "text instead of numbers at line 2"),
        ("rates schools.csv --successes n --trials passed", "line 2"),
        ("rates schools.csv --successes passed --trials n --fdr 0.1", "with --above or --below"),
        (f"{MEANS} --top 3 --fdr 0.1", "two ways to select"),
        (f"{MEANS} --top 3 --bottom 3 --total", "Give --top or --bottom"),
        (f"{MEANS} --benchmark nan", "--benchmark nan must be"),
        (f"{MEANS} --above 1", "for --fdr"),
        (f"{MEANS} --weights n", "--weights is for --total"),
        (f"{MEANS} --ranks --on x", "no outcome 'x'"),
    ],
)
def test_bad_input_exits_2_and_names_the_option(run, schools, line, message):
    result = run(line)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_the_preview_shows_the_selected_units(run, schools):
    shown = run(f"{MEANS} --top 3").out.partition("All selected rows")[2].split()
    best = schools.school[sw.means(schools, **ONE).select(top=3)]
    assert set(schools.school) & set(shown) == set(best)


def test_an_earlier_output_keeps_its_columns_with_a_warning(run, schools):
    schools.assign(y_shrunk=0, selected=True).to_csv("schools.csv", index=False)
    result = run(f"{MEANS} --top 3 --out -")
    assert "the new ones are in y_shrunk_." in result.err
    assert (result.table["y_shrunk"] == 0).all()
    assert result.table[["selected", "selected_"]].sum().tolist() == [40, 3]
    assert "All selected rows" in run(f"{MEANS} --top 3").out


def test_the_demo_prints_both_analyses(run):
    result = run("demo")
    assert result.code == 0
    assert "Jurisprudence" in result.out
    assert "s(nwifeinc)" in result.out


@pytest.fixture
def visits(rng, run):
    store = np.repeat(np.arange(40), rng.integers(1, 30, 40))
    rows = pd.DataFrame({"store": store, "hours": rng.integers(1, 9, len(store))})
    rows["spend"] = rng.exponential(rng.gamma(4, 1, 40)[store]).round(2)
    rows["bought"] = rng.random(len(store)) < rng.beta(3, 6, 40)[store]
    rows.to_csv("visits.csv", index=False)
    return rows


def test_groups_takes_row_weights_and_still_sums_by_size(run, visits):
    table = run("groups visits.csv --value spend --by store --weights hours --out -").table
    expected = sw.groups(visits, value="spend", by="store", weights="hours")
    np.testing.assert_allclose(table.spend_shrunk, expected.estimate)
    table = run(
        "groups visits.csv --value spend --by store --benchmark 900 --weights n --out -"
    ).table
    assert table.spend_benchmarked @ table.n == pytest.approx(900)


@pytest.mark.parametrize("words", [("True", "False"), ("TRUE", "FALSE"), ("true", "false"), (1, 0)])
def test_groups_reads_true_and_false(run, visits, words):
    visits.assign(bought=np.where(visits.bought, *words)).to_csv("visits.csv", index=False)
    table = run("groups visits.csv --value bought --by store --out -").table
    totals = visits.groupby("store").bought.agg(["sum", "size"])
    np.testing.assert_allclose(
        table.bought_shrunk, sw.rates(totals, successes="sum", trials="size").estimate
    )


def test_means_takes_standard_deviations_and_counts(run, visits):
    stores = visits.groupby("store").spend.agg(["mean", "std", "size"])
    stores.to_csv("stores.csv")
    table = run("means stores.csv --estimate mean --sd std --n size --out -").table
    expected = sw.means(stores, estimate="mean", sd="std", n="size")
    np.testing.assert_allclose(table.mean_shrunk, expected.estimate)


def test_rates_takes_events_with_suppressed_counts(run, schools):
    data = sw.datasets.nc_sids().assign(deaths=lambda data: data.deaths74.where(data.deaths74 > 4))
    data.to_csv("sids.csv", index=False)
    line = "--events deaths --exposure births74 --per 1000 --suppressed 0 4"
    table = run(f"rates sids.csv {line} --save prior.json --out -").table
    fit = sw.rates(data, events="deaths", exposure="births74", per=1000, suppressed=(0, 4))
    assert np.allclose(table.deaths_shrunk, fit.estimate)
    assert np.allclose(run("predict prior.json sids.csv --out -").table.deaths_upper, fit.upper)


def test_thresholds_and_totals_may_be_columns(run, schools):
    data = schools.assign(known=schools.groupby("region").n.transform("sum"))
    data.to_csv("schools.csv", index=False)
    line = "--prob-above z --fdr 0.2 --above target --benchmark known --benchmark-by region"
    table, fit = run(f"{MEANS} {line} --weights n --out -").table, sw.means(data, **ONE)
    np.testing.assert_allclose(table.y_prob_above, fit.prob_above("z"), atol=1e-12)
    assert (table.selected == fit.select(fdr=0.2, above="target")).all()
    sums = (table.y_benchmarked * table.n).groupby(table.region).transform("sum")
    np.testing.assert_allclose(sums, table.known)
