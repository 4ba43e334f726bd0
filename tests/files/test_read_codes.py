"""Missing codes, flags, signs, and conditions on rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from shrinkwise import ShrinkwiseError, ShrinkwiseWarning

USUAL = [3.5, 4.25, 2.0, 5.5, 3.0, 6.5]


def column(cells):
    return "id,y\n" + "".join(f'u{at},"{cell}"\n' for at, cell in enumerate(cells))


def test_one_message_offers_the_words_and_flags_of_every_column(follow_advice):
    content = "id\ta\tb\nu\t1 \t2738 p\nv\t: c\t5*\nw\tToo Few to Report\t7 ep\nx\t4\t9\ny\t2\t1\n"
    table = follow_advice(content, "na", "flag")
    assert_array_equal(table.a, [1, np.nan, np.nan, 4, 2])
    assert table.b.tolist() == [2738, 5, 7, 9, 1]


@pytest.mark.parametrize("cell", ["3k", "2.5 M", "about 3"])
def test_no_option_is_offered_that_would_change_or_lose_a_number(load, cell):
    with pytest.raises(ShrinkwiseError, match="Correct those cells") as refusal:
        load(column([1, cell]), where="y > 0")
    assert "flag=" not in str(refusal.value)
    assert "na=" not in str(refusal.value)


def test_a_column_that_may_be_text_is_left_as_text_with_a_warning(load):
    with pytest.warns(ShrinkwiseWarning, match=r"'y' is read as text: it has '9\+'"):
        assert load(column([1, 2, "9+"])).y.tolist() == ["1", "2", "9+"]


def test_ids_keep_every_digit(load):
    table = load("a,b,c\n007,12345678901234567891,1\n120,12345678901234567892,2\n")
    assert table.iloc[0].tolist() == ["007", "12345678901234567891", 1]


@pytest.mark.parametrize(
    "codes",
    [[-999], [-999, -999], [99, 99], [997, 998, 999], [-9, -9], [-99.9], [-666666666, 9999]],
)
def test_far_codes_stop_the_reading_until_they_are_settled(follow_advice, codes):
    content = column(USUAL + codes)
    assert_array_equal(follow_advice(content, "na").y, USUAL + [np.nan] * len(codes))
    assert follow_advice(content, "keep_codes").y.tolist() == USUAL + codes


def test_the_only_negative_value_is_a_code_even_among_large_ones(follow_advice):
    assert follow_advice(column([21e3, 85e3, 40e3, 150e3, -999]), "na").y.count() == 4


@pytest.mark.parametrize(
    "cells",
    [[55, 70, 99, 99, 82, 64], [-120, -99, 40, 3, -9, 8], [*USUAL, 1000, 1000], [0, 0, 0, 0, 99]],
)
def test_ordinary_values_are_not_codes(load, cells):
    assert load(column(cells)).y.tolist() == cells


def test_a_code_that_is_real_in_another_column_is_offered_for_its_own(follow_advice):
    ages, children = [40, 99, 71, 85, 62, 90], [1, 2, 99, 0, 99, 3]
    rows = "".join(f"{age},{count}\n" for age, count in zip(ages, children, strict=True))
    table = follow_advice("age,children\n" + rows, "na")
    assert (table.age.tolist(), table.children.count()) == (ages, 4)


def test_a_code_matches_however_it_is_typed(load):
    table = load("a;b\n-999,0;supp \n1,5;2\n", na={"a": -999, "B": "SUPP"})
    assert_array_equal(table, [[np.nan, np.nan], [1.5, 2]])
    assert table.attrs["notes"][1:3] == ["1 in 'a' declared missing", "1 in 'b' declared missing"]


@pytest.mark.parametrize("cell", ["(1,234.5)", "($1,234.5)", "$(1,234.5)", "1,234.5-"])
def test_negatives_as_accountants_write_them(load, cell):
    assert load(column([cell, 2, 3])).y.tolist() == [-1234.5, 2, 3]


@pytest.mark.parametrize("cells", [["(1)", "(2)"], [5, "(1)", 6, "(2)"], ["(1)", -4, "(2)"]])
def test_brackets_that_may_hold_errors_need_the_option(load, cells):
    with pytest.raises(ShrinkwiseError, match=r"numbers in brackets .* brackets='negative'"):
        load(column(cells))
    assert {1, 2} <= {*load(column(cells), brackets="positive").y}
    assert {-1, -2} <= {*load(column(cells), brackets="negative").y}


def test_a_trailing_minus_beside_a_leading_one_is_refused(load):
    with pytest.raises(ShrinkwiseError, match=r"line 2 \('65-'\)"):
        load(column(["65-", -3, 4]))


SCHOOLS = (
    "id,level,n,opened,net pay\n1,school,10,31/01/2020,5\n2,school,40,15/06/2021,6\n"
    "3,district,50,01/03/2019,7\n4,,,,8\n"
)


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("level == 'school'", [1, 2]),
        ("Level = 'school'", [1, 2]),
        ("level != 'district'", [1, 2, 4]),
        ("level == ''", [4]),
        ("n != 40", [1, 3, 4]),
        ("n > 20 & id < 3", [2]),
        ("level == 'school' and not n < 20 or `net pay` == 8", [2, 4]),
        ("!(n >= 40) | id == 3", [1, 3, 4]),
        ("id not in [1, 3]", [2, 4]),
        ("level %in% c('district', 'school')", [1, 2, 3]),
        ("'dist' in level", [3]),
        ("10 < n <= 40", [2]),
        ("log(n) > 3", [2, 3]),
        ("opened >= '2020-02-01' or year(opened) == 2019", [2, 3]),
    ],
)
def test_where_keeps_the_rows_that_meet_it(load, where, ids):
    table = load(SCHOOLS, ["id"], where=where)
    assert table.id.tolist() == ids
    assert table.attrs["notes"][-1].startswith(f"left out {4 - len(ids)} row")


def test_nothing_in_a_row_left_out_is_an_error(load):
    assert load(column([1, "Suppressed", 3]), where="id != 'u1'").y.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("n > 100", "No row meets"),
        ("levle == 'school'", "Did you mean 'level'"),
        ("n +", "Cannot read the condition"),
        ("n + 1", "Cannot read the condition"),
        ("__import__('os').getcwd() == 1", "Cannot read"),
        ("open(n) > 0", "not allowed"),
    ],
)
def test_a_bad_condition_is_refused(load, where, message):
    with pytest.raises(ShrinkwiseError, match=message):
        load(SCHOOLS, where=where)


def test_a_misspelt_label_is_pointed_out(load):
    with pytest.warns(ShrinkwiseWarning, match="No row has 'District' .* Did you mean 'district'"):
        load(SCHOOLS, where="level != 'District'")


def test_age_bands_are_not_negative_numbers(load):
    assert load(column(["55-", "60-", "65-"])).y.tolist() == ["55-", "60-", "65-"]


def test_a_code_needs_no_percent_sign(load):
    assert_array_equal(load(column(["5%", -999, "7%"]), na=-999).y, [5, np.nan, 7])
