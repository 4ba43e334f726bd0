import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shrinkwise import ShrinkwiseError, ShrinkwiseWarning
from shrinkwise.data.files.read import read_table
from shrinkwise.data.files.request import ColumnKind, ReadRequest

COLUMNS = {"id": ColumnKind.LABEL, "y": ColumnKind.NUMBER, "se": ColumnKind.NUMBER}
CLEAN = "id,y,se\n007,1.5,0.25\nNA,-2,0.5\nZoë,1234.5,1\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("read") / "table.csv"

    def read(content, columns=COLUMNS, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(str(path), ReadRequest(columns, **options))

    return read


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "no final newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": "id;y;se\n007;1,5;0,25\nNA;-2;0,5\nZoë;1.234,5;1\n",
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands spaces": CLEAN.replace("1234.5", "1\u202f234.5"),
    "title": "Results by id, 2024\n\n" + CLEAN,
    "sep line": "sep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,\n,\n"),
    "header case": CLEAN.replace("id,y,se", "ID, Y ,S_E"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "padding": 'id, y, se\n007, 1.5, 0.25\nNA, -2, 0.5\nZoë, "1,234.5", 1\n',
    "minus sign": CLEAN.replace("-", "−"),
    "decomposed accent": CLEAN.replace("ë", "e\u0308"),
    "percent": "id,y,se\n007,1.5%,0.25%\nNA,-2 %,0.5%\nZoë,1234.5%,1%\n",
    "currency": "id,y,se\n007,$1.5,0.25\nNA,-$2,0.5\nZoë,$1234.5,1\n",
}


@pytest.mark.parametrize("content", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_saved_variants_read_as_the_clean_file(read, content):
    assert read(content).data.to_dict("list") == {
        "id": ["007", "NA", "Zoë"],
        "y": [1.5, -2, 1234.5],
        "se": [0.25, 0.5, 1],
    }


@pytest.mark.parametrize("name", ["Риде", "摈际", "−1", "€5 – x", "👩\u200d💻"])
def test_a_few_characters_of_utf8_are_not_taken_for_windows_text(read, name):
    assert read(f"id,y,se\n{name},1,2\n").data["id"].tolist() == [name]


def test_another_encoding_can_be_named(read):
    content = "id,y,se\nРиде,1,2\n".encode("cp1251")
    assert read(content, encoding="cp1251").data["id"].tolist() == ["Риде"]


REFUSED = {
    "short row": ("id,y,se\na,1,2\n\nb,1\n", "header has 3 fields but line 4 has 2"),
    "long row": ('id,y,se\n"a\nb",1,2\nc,1,5,2\n', "header has 3 fields but line 4 has 4"),
    "open quote": ('y,se,id\n1,2,"a\n3,4,b\n', "quote opens on line 2 and is never closed"),
    "stray text": ("Title\nid,y,se\na,1,2\n\nb,ca. 3,2\n", r"'y' has text .* line 5 \('ca. 3'\)"),
    "footnote mark": ("id,y,se\na,12¹,2\n", "text among its numbers at line 2"),
    "comma or thousands": ('id,y,se\na,"1,234",0.5\n', "ambiguous .* line 2 .*--decimal"),
    "point or thousands": ("id;y;se\na;1.500;12\n", "ambiguous .* line 2 .*--decimal"),
    "point among commas": ("id;y;se\na;1.234;0,5\n", "ambiguous .* line 2 .*--decimal"),
    "both marks": ("id;y;se\na;1.5;0.5\nb;2,5;0.5\n", "decimal mark ',' .* line 3"),
    "some percent": ("id,y,se\na,5%,1\nb,0.04,1\n", "without a percent sign .* line 3"),
    "two currencies": ("id,y,se\na,$5,1\nb,€4,1\n", "second currency at line 3"),
    "misspelt": ("id,y,sse\na,1,2\n", "no column 'se'. Did you mean 'sse'"),
    "repeated name": ("id,y,y,se\na,1,2,3\n", "'y' could be any of columns 2 .*, 3"),
    "header only": ("id,y,se\n", "no rows of data"),
    "empty": ("\n", "it is empty"),
    "binary": (b"\x00\x01\x02id\x00", "not a table of text"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-9], "Cannot read"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_bad_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(ShrinkwiseError, match=message):
        read(content)


@pytest.mark.parametrize(("decimal", "expected"), [(".", 1234), (",", 1.234)])
def test_the_decimal_option_settles_an_ambiguous_number(read, decimal, expected):
    assert read('id,y,se\na,"1,234",5\n', decimal=decimal).data["y"].item() == expected


def test_percentages_beside_bare_errors_need_the_percent_option(read):
    content, same_unit = "id,y,se\na,12%,0.03\n", (("y", "se"),)
    with pytest.raises(ShrinkwiseError, match="'y' has percent signs and 'se' has none"):
        read(content, same_unit=same_unit)
    data = read(content, same_unit=same_unit, percent="fraction").data
    assert (data["y"].item(), data["se"].item()) == (0.12, 0.03)


def test_missing_numbers_keep_their_rows(read):
    data = read("id,y,se\na,,1\nb,NA,1\nc,n/a,1\nd,#N/A,1\ne,3,1\n").data
    np.testing.assert_array_equal(data["y"], [np.nan] * 4 + [3])


def test_the_output_copy_is_as_typed_but_for_decimal_commas(read):
    table = read("ID;y;se;other;note\n1,10;1,50;1e0;0,25;a,b\n")
    assert table.as_typed.to_dict("records") == [
        {"ID": "1,10", "y": "1.50", "se": "1e0", "other": "0.25", "note": "a,b"}
    ]
    assert table.notes == ("separated by semicolons", "decimal commas")


def test_a_cell_that_equals_the_only_named_column_is_not_the_header(read):
    table = read(",y,ok\n1,2.5,y\n2,3.5,n\n", {"y": ColumnKind.NUMBER}, all_columns=True)
    assert table.data.to_dict("list") == {"y": [2.5, 3.5], "ok": ["y", "n"]}
    assert table.notes == ("column 1 has no name and is not used",)


def column(read, cells, kind):
    content = "x,y\n" + "".join(f"{cell},1\n" for cell in cells)
    return read(content, {"x": kind, "y": ColumnKind.NUMBER}).data["x"].tolist()


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["1", "2.5"], ColumnKind.TERM, [1, 2.5]),
        (["a", "NA", "18-24"], ColumnKind.TERM, ["a", "NA", "18-24"]),
        (["007", "120"], ColumnKind.TERM, ["007", "120"]),
        (["TRUE", "false"], ColumnKind.TERM, [True, False]),
        (["1", "2", "3+"], ColumnKind.FACTOR, ["1", "2", "3+"]),
        (["1", "2"], ColumnKind.FACTOR, [1, 2]),
        (["1", "2"], ColumnKind.TEXT, ["1", "2"]),
        (["1", "2"], ColumnKind.LABEL, [1, 2]),
        (["1.1", "1.10"], ColumnKind.LABEL, ["1.1", "1.10"]),
    ],
)
def test_each_kind_of_column(read, cells, kind, expected):
    assert column(read, cells, kind) == expected


@pytest.mark.parametrize(
    "cells", [["1", "2", "oops"], ["1.5", "2.5", *["<LOD"] * 5], ["<1.5", "<2.5", "<3"]]
)
def test_a_number_column_with_stray_text_never_becomes_a_factor(read, cells):
    with pytest.raises(ShrinkwiseError, match=r"text .* numbers at line .*--text x"):
        column(read, cells, ColumnKind.TERM)


def test_labels_that_look_alike_are_pointed_out(read):
    with pytest.warns(ShrinkwiseWarning, match="'north', 'North'"):
        column(read, ["north", "south", "north", "North"], ColumnKind.TERM)


@given(
    rows=st.lists(
        st.tuples(
            st.text(st.sampled_from('ab1 ,;"\t\né=')),
            st.floats(allow_nan=False, allow_infinity=False),
        ),
        min_size=1,
    ),
    separator=st.sampled_from(",;\t|"),
)
def test_whatever_the_csv_module_writes_is_read_back_on_the_right_line(read, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("note", "y"), *rows])
    table = read(text.getvalue(), {"y": ColumnKind.NUMBER}, decimal=".", quotes="trust")
    assert list(table.data.itertuples(index=False, name=None)) == rows
    heights = [1 + note.count("\n") for note, _ in rows]
    assert table.data.index.tolist() == [2 + sum(heights[:at]) for at in range(len(rows))]
