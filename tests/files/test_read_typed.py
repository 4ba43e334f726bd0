"""Workbooks and Parquet, whose cells have types of their own."""

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shrinkwise import ShrinkwiseError
from shrinkwise.data.files.read import read_table
from shrinkwise.data.files.request import ColumnKind, ReadRequest

COLUMNS = {"id": ColumnKind.LABEL, "y": ColumnKind.NUMBER}
ROWS = [["id", "y"], ["007", 1.234], [8, 2], ["NA", None]]


@pytest.fixture
def read_sheets(tmp_path):
    def read_sheets(sheets, **options):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return read_table(str(tmp_path / "book.xlsx"), ReadRequest(COLUMNS, **options))

    return read_sheets


def test_the_named_columns_find_the_sheet_and_the_header(read_sheets):
    offset = [[], [None, "Title"], [], *([None, *row] for row in ROWS)]
    table = read_sheets({"Notes": [["y", "is the score"]], "Empty": [], "Data": offset})
    assert table.data["id"].tolist() == ["007", "8", "NA"]
    assert table.data["y"].dropna().to_dict() == {5: 1.234, 6: 2}
    assert table.notes == ("sheet 'Data'", "header on row 4")


def test_two_sheets_that_fit_need_the_sheet_option(read_sheets):
    sheets = {"May": ROWS, "June": [["id", "y"], ["a", 5]]}
    with pytest.raises(ShrinkwiseError, match=r"'May', 'June' all have .* --sheet"):
        read_sheets(sheets)
    assert read_sheets(sheets, sheet="june").data["y"].tolist() == [5]
    with pytest.raises(ShrinkwiseError, match=r"no sheet 'Jun'. Did you mean 'June'"):
        read_sheets(sheets, sheet="Jun")


def test_true_numbers_are_untouched_by_the_notation_of_text_cells(read_sheets):
    table = read_sheets({"Data": [["id", "y"], ["a", 1.234], ["b", "2,5"]]})
    assert table.data["y"].tolist() == [1.234, 2.5]


def test_an_error_cell_is_not_taken_for_an_empty_one(read_sheets):
    with pytest.raises(ShrinkwiseError, match=r"row 3 \('#DIV/0!'\)"):
        read_sheets({"Data": [["id", "y"], ["a", 1], ["b", "#DIV/0!"]]})


def test_parquet_keeps_long_ids_and_a_named_index(tmp_path):
    path = tmp_path / "table.parquet"
    pq.write_table(pa.table({"id": [2**60 + 1, None], "Y": ["1.5", "2"]}), path)
    data = read_table(str(path), ReadRequest(COLUMNS)).data
    assert data["id"].iloc[0] == 2**60 + 1
    assert data["y"].tolist() == [1.5, 2]

    pd.DataFrame({"y": [1.0]}, pd.Index(["a"], name="id")).to_parquet(path)
    assert read_table(str(path), ReadRequest(COLUMNS)).data.to_dict("list") == {
        "y": [1],
        "id": ["a"],
    }


@pytest.mark.parametrize("start", [b"PK\x03\x04", b"PAR1\x15"])
def test_a_damaged_file_is_refused(tmp_path, start):
    (tmp_path / "cut").write_bytes(start + b"and then nothing")
    with pytest.raises(ShrinkwiseError, match="cannot be read as"):
        read_table(str(tmp_path / "cut"), ReadRequest(COLUMNS))
