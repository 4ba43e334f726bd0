"""Rows and cells that look like data and are not, and the reverse."""

import io
from zipfile import ZipFile

import pytest

from shrinkwise import ShrinkwiseError, ShrinkwiseWarning
from shrinkwise.data.serial_dates import is_named_as_date

HEADER, TOP, BOTTOM = "ward,k,n\n", "Ward A,7,120\nWard B,31,340\n", "Ward C,12,95\nWard D,4,210\n"


@pytest.mark.parametrize("row", ["(1),(2),(3)", "1,2,3", ",2020,2021", "15s,14n,10n"])
def test_a_second_header_of_numerals(load, row):
    table = load(f"{HEADER}{row}\n{TOP}{BOTTOM}")
    assert table.k.tolist() == [7, 31, 12, 4]
    assert table.attrs["notes"] == ["left out 1 row of further headings, from line 2"]


@pytest.mark.parametrize(
    "rows", ["1,2,3\n2,5,9\n3,1,8\n", ",2020,2021\nB,1990,1995\nC,2001,2003\n"]
)
def test_a_first_row_of_data_that_is_like_one(load, rows):
    assert len(load(HEADER + rows)) == 3


@pytest.mark.parametrize("page", ["{row}{top}{bottom}", "{top}\n{row}{bottom}"])
def test_a_row_of_words_with_a_label_of_data_is_kept(load, page):
    content = HEADER + page.format(row="Ward Z,closed,merged\n", top=TOP, bottom=BOTTOM)
    with pytest.warns(ShrinkwiseWarning, match="read as text"):
        assert len(load(content)) == 5


def test_joined_files_whose_columns_differ_in_order(load):
    with pytest.raises(ShrinkwiseError, match="tables on lines 1 and 4"):
        load(HEADER + TOP + "ward,n,k\n" + BOTTOM, na=["n", "k"])


def test_a_first_row_of_data_is_not_lost_unremarked(load):
    with pytest.warns(ShrinkwiseWarning, match="Ward A, 7, 120 are read as column names"):
        load(TOP + BOTTOM)
    assert load(HEADER + TOP + BOTTOM, lines="1,3-").attrs["notes"] == ["only lines 1,3-"]


def test_aligned_text_with_spaces_in_its_labels(load):
    with pytest.raises(ShrinkwiseError, match="Put quotes around labels"):
        load((HEADER + TOP).replace(",", "  "), ["k", "n"])


@pytest.mark.parametrize("codes", [[888, 888, 999], [996, 999, 999], [-999.25] * 2, [-1, -1]])
def test_codes_do_not_hide_behind_each_other(follow_advice, codes):
    content = "\n".join(map(str, ["age", *range(18, 60), *codes]))
    assert follow_advice(content, "na").age.dropna().tolist() == list(range(18, 60))


@pytest.mark.parametrize("values", [[-1, -1, *range(20)], [-1, 2, 3] * 5, [0, 88, 0, 0, 88, 0]])
def test_scales_and_contrasts_have_no_codes(load, values):
    assert load("\n".join(map(str, ["x", *values]))).x.tolist() == values


def test_a_code_beside_a_single_value(follow_advice):
    assert follow_advice("ticked\n" + "1\n1\n-99\n" * 3, "na").ticked.sum() == 6


@pytest.mark.parametrize(
    ("cell", "number"),
    [("±0.5", 0.5), ("+/-12", 12), ("–1.5", -1.5), ("1,23,456", 123456), ("$ (3.20)", -3.2)],
)
def test_numbers_as_publishers_set_them(load, cell, number):
    assert load(f'a,x\nA,"{cell}"\nB,2.5\n').x.tolist() == [number, 2.5]


def test_an_amount_to_date_is_no_date():
    assert all(map(is_named_as_date, ["date", "to_date", "auto_date", "StartDate"]))
    assert not any(map(is_named_as_date, ["sales_to_date", "Paid to date", "YearToDate"]))


def test_merged_cells_in_an_open_document(load):
    def cell(text, span=""):
        start = f'<table:table-cell office:value-type="string"{span}>'
        return f"{start}<text:p>{text}</text:p></table:table-cell>"

    rows = [
        cell("region") + cell("n"),
        cell("North", ' table:number-rows-spanned="2"') + cell(5),
        "<table:covered-table-cell/>" + cell(7),
    ]
    spaces = " ".join(
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"'
        for each in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert load(file.getvalue()).to_dict("list") == {"region": ["North", "North"], "n": [5, 7]}
