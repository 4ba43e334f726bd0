"""Rows that total others, in files and in frames."""

import ast

import numpy as np
import pandas as pd
import polars as pl
import pytest

import shrinkwise as sw
from shrinkwise.data.table import Table
from shrinkwise.data.totals.search import find_totals

COUNTS = ["poor", "people"]


def areas(rng, rows=24):
    people = rng.integers(200, 3000, rows)
    names = [f"Area {at}" for at in range(rows)]
    return pd.DataFrame({"area": names, "poor": rng.binomial(people, 0.1), "people": people})


def total_of(table, label):
    return pd.DataFrame([{"area": label, **table[COUNTS].sum()}])


def inserted(table, row, at):
    return pd.concat([table[:at], row, table[at:]], ignore_index=True)


@pytest.mark.parametrize("label", ["Total", "Whole province", "All areas", 'It\'s "all"', None])
@pytest.mark.parametrize("at", [0, 11, 24])
def test_a_total_is_found_anywhere_and_its_message_leaves_it_out(load, rng, label, at):
    table = areas(rng)
    content = inserted(table, total_of(table, label), at).to_csv(index=False)
    with pytest.raises(sw.ShrinkwiseError, match=f"line {at + 2} is a totals row") as refusal:
        load(content)
    where = ast.literal_eval(str(refusal.value).split("where=")[1].split("; if")[0])
    pd.testing.assert_frame_equal(load(content, where=where), table)


@pytest.mark.parametrize("grand", [[], ["Total"]])
@pytest.mark.parametrize("is_above", [False, True])
@pytest.mark.parametrize("label", ["Region {} total", "Total"])
def test_labelled_subtotals(follow_advice, rng, label, is_above, grand):
    table, parts = areas(rng), []
    for at in range(0, 24, 4):
        pair = [table[at : at + 4], total_of(table[at : at + 4], label.format(at))]
        parts += pair[::-1] if is_above else pair
    content = pd.concat(parts + [total_of(table, each) for each in grand]).to_csv(index=False)
    pd.testing.assert_frame_equal(follow_advice(content, "where"), table)


def test_a_category_that_adds_up_the_others(follow_advice, rng):
    men, women = areas(rng).assign(sex="M"), areas(rng).assign(sex="F")
    both = men.assign(sex="Both sexes", **(men[COUNTS] + women[COUNTS]))
    content = pd.concat([men, women, both]).sort_index().to_csv(index=False)
    assert set(follow_advice(content, "where").sex) == {"M", "F"}


def test_a_total_is_found_though_terms_are_rounded_or_suppressed(rng):
    table = areas(rng)
    total = total_of(table, "Province")
    table["poor"] = table.poor.where(table.index != table.poor.idxmin())
    for terms in (table, table.round(-1)):
        assert find_totals(Table(inserted(terms, total, 0)), COUNTS).rows.argmax() == 0


def test_a_column_that_is_not_used_may_show_the_total(load, rng):
    table = areas(rng)
    table = inserted(table, total_of(table, "Nation"), 0).assign(y=rng.normal(size=25))
    with pytest.raises(sw.ShrinkwiseError, match="sum of the other rows in 'people', 'poor'"):
        load(table.to_csv(index=False), ["y"])


def test_a_pooled_estimate_among_the_studies(follow_advice):
    content = "study,y,se\nA,0.3,0.2\nB,0.1,0.3\nOverall,0.22,0.11\nC,0.4,0.25\nD,0,0.22\n"
    assert follow_advice(content, "where").study.tolist() == list("ABCD")


def test_a_label_that_the_numbers_do_not_bear_out_only_warns(load, rng):
    table = areas(rng)
    table.loc[7, "area"], table.loc[0, "area"] = "Total", "All Saints"
    with pytest.warns(sw.ShrinkwiseWarning, match="line 9 is a totals row"):
        assert len(load(table.to_csv(index=False))) == 24


def test_totals_that_are_kept_reach_the_fit(follow_advice, rng):
    table = areas(rng)
    content = inserted(table, total_of(table, "Total"), 24).to_csv(index=False)
    kept = follow_advice(content, "keep_totals")
    assert len(sw.rates(kept, successes="poor", trials="people", method="reml").estimate) == 25


@pytest.mark.parametrize("rows", [24, 6000])
@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.from_pandas])
def test_a_frame_that_starts_with_its_total_is_refused(rng, wrap, rows):
    table = areas(rng, rows)
    with pytest.raises(sw.ShrinkwiseError, match="row 0 is a totals row"):
        sw.rates(wrap(inserted(table, total_of(table, "US"), 0)), successes="poor", trials="people")


def test_chance_sums_are_rarely_taken_for_totals(rng):
    alarms = 0
    for _ in range(1000):
        trials = np.ceil(rng.lognormal(2, 1.5, rng.integers(5, 15))).astype(int)
        table = Table(pd.DataFrame({"k": rng.binomial(trials, 0.3), "n": trials}))
        alarms += find_totals(table, ["k", "n"]) is not None
    assert alarms <= 1


def studies(rng, rows=12):
    names = [f"Study {at}" for at in range(rows)]
    errors = rng.uniform(0.3, 0.6, rows).round(2)
    return pd.DataFrame({"study": names, "y": rng.normal(3, 1, rows).round(2), "se": errors})


@pytest.mark.parametrize("layout", ["above", "below", "together"])
@pytest.mark.parametrize("has_nation", [False, True])
def test_subtotals_without_a_label(load, rng, layout, has_nation):
    table = areas(rng)
    runs = [table[at : at + 6] for at in range(0, 24, 6)]
    regions = [total_of(run, f"Region {at}") for at, run in enumerate(runs)]
    pairs = (
        zip(regions, runs, strict=True) if layout == "above" else zip(runs, regions, strict=True)
    )
    parts = regions + runs if layout == "together" else [part for pair in pairs for part in pair]
    nation = [total_of(table, "Nation")] if has_nation else []
    content, where = pd.concat(nation + parts).to_csv(index=False), None
    for _ in range(1 + len(nation)):
        with pytest.raises(sw.ShrinkwiseError, match="totals row") as refusal:
            load(content, where=where)
        where = ast.literal_eval(str(refusal.value).split("where=")[1].split("; if")[0])
    pd.testing.assert_frame_equal(load(content, where=where), table)


def test_many_subtotals_are_left_out_by_their_level(follow_advice, rng):
    table = areas(rng, 25)  # the last state has one county
    runs = [table[at : at + 4] for at in range(0, 25, 4)]
    parts = [
        part
        for at, run in enumerate(runs)
        for part in (total_of(run, f"State {at}").assign(level="040"), run.assign(level="050"))
    ]
    read = follow_advice(pd.concat(parts).to_csv(index=False), "where", columns=["area", *COUNTS])
    pd.testing.assert_frame_equal(read, table)


def test_a_design_whose_levels_add_up_has_no_subtotals():
    table = pd.DataFrame({"dose": [50, 201, 251] * 30, "days": [7, 14, 21] * 30})
    assert find_totals(Table(table), ["dose", "days"]) is None


@pytest.mark.parametrize(
    "foot",
    [
        ["Insgesamt"],
        ["Total général"],
        ["合计"],
        ["Итого"],
        ["League Average"],
        ["Total / Average"],
        ["Mean", "Std. Dev.", "Max"],
    ],
)
def test_summaries_under_other_names(follow_advice, rng, foot):
    table = studies(rng)
    content = table.to_csv(index=False) + "".join(f"{label},3.1,0.4\n" for label in foot)
    pd.testing.assert_frame_equal(follow_advice(content, "where"), table)


def test_a_pooled_estimate_under_any_name(load, follow_advice, rng):
    table = studies(rng)
    content, weights = table.to_csv(index=False), table.se**-2
    mean, error = np.average(table.y, weights=weights), weights.sum() ** -0.5
    for row in (f"England,{mean:.2f},{error:.2f}", f"All schools,{table.y.median():.3f},0.2"):
        pd.testing.assert_frame_equal(follow_advice(content + row, "where"), table)
    assert len(load(content + f"Large trial,{mean + 1:.2f},{error:.2f}")) == 13


def test_round_prices_add_up_by_chance():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        price = 1000 * np.round(rng.lognormal(4, 0.45, 400))
        price[::40] += rng.integers(1000, size=10)
        table = pd.DataFrame({"price": price, "rooms": 1 + rng.binomial(1, price / price.max())})
        assert find_totals(Table(table), ["price", "rooms"]) is None


def test_a_column_on_another_scale_is_not_pooled_by_any_error(rng):
    table = studies(rng).assign(y=lambda studies: studies.y / 1000)
    last = {"y": table.y.median(), "se": (table.se**-2).sum() ** -0.5}
    table = pd.concat([table[["y", "se"]], pd.DataFrame([last])], ignore_index=True)
    assert find_totals(Table(table), ["y", "se"]) is None
