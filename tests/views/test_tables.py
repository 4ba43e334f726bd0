"""The order and the digits of a table of results."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shrinkwise.cli.preview import preview
from shrinkwise.views.report.html_table import HtmlTable, Reading
from shrinkwise.views.tables.digits import as_text
from shrinkwise.views.tables.order import column_order, row_order


def results(estimates, sd):
    estimates, sd = np.array(estimates, float), np.array(sd, float)
    limits = {"y_lower": estimates - 2 * sd, "y_upper": estimates + 2 * sd}
    return pd.DataFrame({"y_shrunk": estimates, "y_sd": sd, **limits})


def kept(table, budget, selected=(), outcomes=None):
    selected = np.array(selected, int)
    outcomes = np.zeros(len(table), int) if outcomes is None else np.array(outcomes)
    rows = row_order(table["y_shrunk"], outcomes, selected)
    html = HtmlTable.of(table, budget, Reading(column_order(table, ["id"]), rows, len(selected)))
    return html, [int(row.split("span>")[1][:-2]) for row in html.rows]


@pytest.mark.parametrize(
    ("estimate", "sd", "expected"),
    [
        (1000.00123, 0.0004, ["1,000.00123", "0.00040", "1,000.00043", "1,000.00203"]),
        (1234567.8, 51234, ["1,235,000", "51,000", "1,132,000", "1,337,000"]),
        (-0.0001, 0.3, ["0.00", "0.30", "-0.60", "0.60"]),
        (3.21e-12, 2e-13, ["3.21e-12", "2.0e-13", "2.81e-12", "3.61e-12"]),
        (2.5, 0, ["2.5", "0", "2.5", "2.5"]),
    ],
)
def test_digits_follow_the_standard_error(estimate, sd, expected):
    assert as_text(results([estimate], [sd])).iloc[0].tolist() == expected


@given(st.lists(st.tuples(st.floats(-1e9, 1e9), st.integers(-20, 20)), min_size=1, max_size=5))
def test_each_row_is_shown_to_within_its_own_error(rows):
    ratios, exponents = np.transpose(rows)
    sd = 3 * 10.0**exponents
    table = results(ratios * sd, sd)
    read = as_text(table).replace(",", "", regex=True).astype(float)
    assert (read["y_lower"] < read["y_upper"]).all()
    assert ((read - table).abs().max(axis=1) <= sd / 2).all()


def test_the_terminal_has_those_digits_and_percentages():
    table = results([1000.001, 1000.002, 1000.003], [0.002] * 3)
    text = preview(table.assign(y_prob_above=[2.2e-56, 0.372, 1]), [])
    assert text.splitlines()[2].split() == ["<1%", "1,000.0010", "999.9970", "1,000.0050"]
    assert [line.split()[0] for line in text.splitlines()[3:]] == ["37%", ">99%"]


def test_counts_and_an_earlier_result_are_not_taken_for_estimates():
    table = pd.DataFrame({"y": [3.0], "y_sd": 7.0, "y_shrunk": 9.0, "y_raw": 0.3})
    table = table.assign(y_shrunk_=0.25, y_sd_=0.1)
    assert as_text(table).iloc[0].tolist() == ["3", "7", "9", "0.30", "0.25", "0.10"]


def test_a_cut_table_keeps_both_ends_of_each_outcome():
    table = results([5, 9, 1, 500, 100, 900], [1] * 6).assign(id=range(6))
    size = sum(map(len, kept(table, 10_000)[0].rows))
    assert kept(table, size * 3 // 4, outcomes=[0, 0, 0, 1, 1, 1])[1] == [1, 2, 5, 4]


def test_after_the_lowest_units_come_the_next_lowest():
    table = results([5, 9, 1, 4], [1] * 4).assign(id=range(4))
    assert kept(table, 10_000, selected=[2])[1] == [2, 3, 0, 1]


@pytest.mark.parametrize("count", [20, 2_500])
def test_no_selected_row_is_dropped(rng, count):
    table = results(rng.normal(size=6_000), [1] * 6_000).assign(id=range(6_000), note="x" * 50)
    selected = rng.choice(6_000, count, replace=False)
    html, ids = kept(table, 100_000, selected)
    assert ids[:count] == selected.tolist()
    assert f"{len(ids):,} of 6,000 rows" in html.left_out
    assert ("leaves out the columns y_sd, note" in html.left_out) == (count == 2_500)


@pytest.mark.parametrize(("selected", "order"), [([1, 1, 0, 0], "ba"), ([0, 0, 1, 1], "dc")])
def test_the_terminal_starts_with_the_furthest_of_the_selected(selected, order):
    table = results([5, 9, 4, 1], [1] * 4).assign(id=list("abcd"), selected=np.bool_(selected))
    assert "".join(line.split()[0] for line in preview(table, ["id"]).splitlines()[2:]) == order


def test_the_results_of_an_earlier_run_come_after_this_ones():
    earlier = results([1], [1]).assign(status="ok")
    table = earlier.assign(z_shrunk=2.0, status_="ok")
    assert table.columns[column_order(table, []).main[0]] == "z_shrunk"


def test_only_a_dropped_coefficient_reads_as_zero():
    table = pd.DataFrame({"estimate": [0.312, 0, 512.3], "full_se": 900.0})
    assert as_text(table)["estimate"].tolist() == ["0.31", "0", "510"]


@pytest.mark.parametrize("own", ["sales_predicted", "sales_shrunk"])
def test_a_column_of_the_input_is_no_result_whatever_its_name(own):
    table = results([1.0, 2.0], [1.0, 1.0]).assign(status="ok")
    table.insert(0, own, [9.5, 3.5])
    order = column_order(table, [])
    assert table.columns[order.main[0]] == "y_shrunk"
    assert order.others == [0]
