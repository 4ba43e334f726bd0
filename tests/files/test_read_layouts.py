"""Tables among titles, notes, further headings and other tables."""

import gzip

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shrinkwise import ShrinkwiseError
from shrinkwise.data.files import packing

HEADER, TOP, BOTTOM = "town,users,buyers\n", "Ayr,120,7\nBath,340,31\n", "Cork,95,12\nDeal,210,4\n"
CLEAN = HEADER + TOP + BOTTOM
NAMES = ["town", "users", "buyers"]
EXPECTED = {
    "town": ["Ayr", "Bath", "Cork", "Deal"],
    "users": [120, 340, 95, 210],
    "buyers": [7, 31, 12, 4],
}

SAME_AS_CLEAN = {
    "title and details": "Visits by town\nExported,2024-01-31\n\n" + CLEAN,
    "group names above": ",Counts,\n" + CLEAN,
    "full row of group names": "Place,Counts,Counts\n" + CLEAN,
    "descriptions below": HEADER + "Place,All users,Users who bought\n" + TOP + BOTTOM,
    "units below": HEADER + ",people,people\n" + TOP + BOTTOM,
    "no units below": HEADER + ",-,-\n" + TOP + BOTTOM,
    "a rule below": HEADER + "----,-----,------\n" + TOP + BOTTOM,
    "dated note": CLEAN + "\nDownloaded 2024-01-31,,\n",
    "repeated header": HEADER + TOP + HEADER + BOTTOM,
    "joined files": HEADER + TOP + "\n\ufeff" + HEADER + BOTTOM,
    "comment line": HEADER + TOP + "# checked to here\n" + BOTTOM,
    "notes": CLEAN + '"---"\n"Dataset: visits"\n1. Counts, by town, in 2024, are provisional.\n',
    "notes after a gap": CLEAN + "\nProvisional\n",
    "padded notes": CLEAN + ",,\nSource: the survey,,\nAll rights reserved,,\n",
    "padded footnote": CLEAN + "* Provisional,,\n",
    "credit shaped like data": CLEAN + "Source: the survey, 2024, 3\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "narrower table below": CLEAN + "\ntown,visits\nAyr,5\nBath,6\n",
    "wider table below": CLEAN + "\nday,a,b,c\n1,2,3,4\n",
    "table as wide below": CLEAN + "\nDevices\ndevice,visits,sales\nphone,5,1\n",
    "padded table below": CLEAN + ",,\ntown,visits,\nAyr,5,\n",
    "years below": CLEAN + "\ntown,2023,2024\nAyr,5,6\n",
    "spaces": CLEAN.replace(",", " "),
    "aligned": "".join("{:>6} {:>7} {:>7} \n".format(*row.split(",")) for row in CLEAN.split()),
    "separator after rows only": HEADER + (TOP + BOTTOM).replace("\n", ",\n"),
    "separator after header only": HEADER.replace("\n", ",\n") + TOP + BOTTOM,
}


@pytest.mark.parametrize("columns", [NAMES, None], ids=["named", "all"])
@pytest.mark.parametrize("content", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_the_table_is_found_on_its_page(load, content, columns):
    assert load(content, columns).to_dict("list") == EXPECTED


def test_the_table_with_the_named_columns_is_found_however_far_down(load):
    table = load("day,visits\n" + "1,2\n" * 500 + "\n# Towns\n" + CLEAN, NAMES)
    assert table.to_dict("list") == EXPECTED
    assert table.attrs["notes"] == ["header on line 504"]


def test_whatever_is_passed_over_is_counted(load):
    content = HEADER + TOP + HEADER + BOTTOM + "Note: provisional\n\ntown,visits\nAyr,5\n"
    assert load(content, NAMES).attrs["notes"] == [
        "left out 1 row of further headings, from line 4; 3 rows under the table's end, from line 7"
    ]


@pytest.mark.parametrize("names", [["code", "A1", "B1"], NAMES, ["code", "users", "B1"]])
def test_the_names_of_either_header_row_work(load, names):
    assert load("code,A1,B1\n" + CLEAN, names).to_numpy().T.tolist() == list(EXPECTED.values())


@pytest.mark.parametrize("row", ["Eton,,", "Eton,NA,NA", "St. John's Wood,,", "Eton,SUPP,Unknown"])
@pytest.mark.parametrize("place", ["first", "after a gap", "last", "last after a gap"])
def test_a_unit_without_numbers_is_never_taken_for_a_heading_or_a_note(load, row, place):
    content = {
        "first": f"{HEADER}{row}\n{TOP}{BOTTOM}",
        "after a gap": f"{HEADER}{TOP}\n{row}\n{BOTTOM}",
        "last": f"{CLEAN}{row}\n",
        "last after a gap": f"{CLEAN}\n{row}\n",
    }[place]
    assert len(load(content, NAMES, na=["SUPP", "Unknown"])) == 5


def test_a_label_is_no_note_if_the_others_look_the_same(load):
    assert len(load("area,n\nArea: north,3\nArea: south,4\nArea: west,\n")) == 3


@pytest.mark.parametrize(
    "second", ["\n2024\n" + CLEAN, "\n" + CLEAN, "\nbuyers,users,town\n1,2,Ayr\n"]
)
def test_two_tables_with_the_columns_need_a_choice(follow_advice, second):
    assert follow_advice(CLEAN + second, "lines", columns=NAMES).to_dict("list") == EXPECTED


def test_lines_choose_a_table_or_join_two(load):
    content = HEADER + TOP + "\nContinued\n" + HEADER + BOTTOM
    assert load(content, lines="6-").town.tolist() == ["Cork", "Deal"]
    assert load(content, lines="1-3,6-").to_dict("list") == EXPECTED
    with pytest.raises(ShrinkwiseError, match="not a choice of lines"):
        load(content, lines="1:3")
    with pytest.raises(ShrinkwiseError, match="none of the file's 8 lines"):
        load(content, lines="9-")


@pytest.mark.parametrize("rows", [TOP + "Eton,5\n" + BOTTOM, TOP + BOTTOM + "Eton\n"])
def test_a_cut_row_is_left_out_only_on_request(follow_advice, rows):
    assert follow_advice(HEADER + rows, "lines").to_dict("list") == EXPECTED


@pytest.mark.parametrize("columns", [["column 1", "gain", "se"], None])
@pytest.mark.parametrize("separator", " \t,")
def test_a_header_one_field_short_means_row_names(load, separator, columns):
    content = '"gain"|"se"\n"site 1"|-0.6|0.4\n"site 2"|0.2|0.5\n'.replace("|", separator)
    expected = {"column 1": ["site 1", "site 2"], "gain": [-0.6, 0.2], "se": [0.4, 0.5]}
    assert load(content, columns).to_dict("list") == expected


def test_unquoted_decimal_commas_are_not_taken_for_row_names(load):
    with pytest.raises(ShrinkwiseError, match="header has 2 fields but line 2 has 3"):
        load("id,y\na,1,5\nb,2,5\n", ["y"])


def test_a_repeated_name_is_reached_by_its_place(load):
    assert load("id,y,y\na,1,2\n", ["column 3"]).to_dict("list") == {"column 3": [2]}
    assert list(load("id,y,y\na,1,2\nb,3,4\n").columns) == ["id", "y", "column 3"]


@pytest.mark.parametrize(("one", "two"), [('"big', '"small'), ('"big', 'small"'), ('"', '"')])
def test_two_stray_quotes_swallow_no_row(follow_advice, one, two):
    content = f"name,y\na,0\n{one},1\nb,2\n{two},3\nc,4\n"
    assert follow_advice(content, "quotes").name.tolist() == ["a", one, "b", two, "c"]


def test_a_cell_of_several_lines_is_one_cell(load):
    address = "1 High St, Ayr, UK\nFlat 2, rear, top"
    assert load(f'address,y\n"{address}",1\nb,2\n').address.tolist() == [address, "b"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16-le", "utf-32", "latin-1", "mac-roman"])
def test_a_named_encoding_is_simply_used(load, encoding):
    assert load("é,y\nÃ©,1\n".encode(encoding), encoding=encoding)["é"].item() == "Ã©"


@pytest.mark.parametrize("encoding", ["ascii", "no-such", "hex"])
def test_a_wrong_encoding_is_an_error(load, encoding):
    with pytest.raises(ShrinkwiseError, match=f"cannot be read with encoding='{encoding}'"):
        load("é,y\na,1\n", encoding=encoding)


@given(st.text(st.characters(categories=["L", "S"], min_codepoint=0xC0), min_size=1, max_size=9))
def test_valid_utf8_is_always_read_as_utf8(load, name):
    assert list(load(f"{name},y\na,1\nb,2\n").columns) == [name, "y"]


def test_a_web_page_is_refused_as_one(load):
    with pytest.raises(ShrinkwiseError, match="is a web page"):
        load("<html><table><tr><th>y</th></tr></table></html>")


def test_gzip_is_unpacked_only_so_far(load, monkeypatch):
    monkeypatch.setattr(packing, "ANY_UNPACKED_BYTES", 1 << 20)
    pd.testing.assert_frame_equal(load(gzip.compress(CLEAN.encode())), load(CLEAN))
    with pytest.raises(ShrinkwiseError, match="unpacks to more than 1 MiB"):
        load(gzip.compress(b"y\n" + b"0\n" * (1 << 20)))


def test_the_first_row_of_data_is_not_taken_for_the_header(load):
    assert len(load("id,,,y\na,1,2,3\nb,4,5,6\n")) == 2
    with pytest.raises(ShrinkwiseError, match="no header row"):
        load("1,2.5\n2,3.5\n")


def test_names_with_spaces_are_one_column(load):
    assert load("state\nNew York\nNew Mexico\nNorth Dakota\n").shape == (3, 1)


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "name,count,count\n" + TOP + BOTTOM,
        CLEAN + "device,visits,sales\nphone,5,1\n",
        CLEAN + ",,\np,provisional,\n",
    ],
)
def test_words_that_may_be_a_heading_are_offered_a_choice_of_lines(load, content):
    with pytest.raises(ShrinkwiseError, match=r"If line \d .* lines='") as refusal:
        load(content, NAMES, where="users > 0")
    lines = str(refusal.value).split("lines='")[1].split("'")[0]
    assert load(content, NAMES, lines=lines).to_dict("list") == EXPECTED
