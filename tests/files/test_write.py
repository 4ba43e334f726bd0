import csv
import datetime
import functools
import io

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shrinkwise import ShrinkwiseError
from shrinkwise.data.files.csv_output import write_csv
from shrinkwise.data.files.write import write_table

TABLE = pd.DataFrame(
    {"id": ["007", "NA"], "n": ["12", ""], "code": ["1.1", "1.10"], "y": [0.1 + 0.2, np.nan]}
)


def test_csv_keeps_cells_as_typed_and_every_digit(tmp_path):
    write_table(TABLE, tmp_path / "out.csv")
    expected = "id,n,code,y\n007,12,1.1,0.30000000000000004\nNA,,1.10,\n"
    assert (tmp_path / "out.csv").read_text() == expected
    write_table(TABLE, tmp_path / "out.csv.gz")
    assert pd.read_csv(tmp_path / "out.csv.gz").equals(pd.read_csv(tmp_path / "out.csv"))


@given(st.lists(st.tuples(st.text(st.sampled_from('a ,"\r\né')), st.floats(allow_nan=False))))
def test_the_csv_module_reads_back_whatever_is_written(rows):
    file = io.BytesIO()
    write_csv(pd.DataFrame(rows, columns=["a,b", "y"]).astype({"y": float}), file, verbatim=True)
    header, *read = csv.reader(io.StringIO(file.getvalue().decode(), newline=""))
    assert header == ["a,b", "y"]
    assert [(text, float(number)) for text, number in read] == rows


def test_parquet_stores_numerals_as_numbers_but_not_ids(tmp_path):
    write_table(TABLE, tmp_path / "out.parquet", labels=["code"])
    assert pd.read_parquet(tmp_path / "out.parquet").iloc[0].tolist() == [
        "007",
        12,
        "1.1",
        0.1 + 0.2,
    ]


def test_a_column_of_mixed_cells_can_be_written_in_each_format(tmp_path):
    mixed = pd.DataFrame({"id": ["a", 7, None], "y": [1.0, 2.0, 3.0]})
    read_xlsx = functools.partial(pd.read_excel, engine="openpyxl")
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": read_xlsx}
    for suffix, read in readers.items():
        write_table(mixed, tmp_path / f"out.{suffix}")
        assert read(tmp_path / f"out.{suffix}")["id"].dropna().astype(str).tolist() == ["a", "7"]


def test_bytes_are_written_to_csv_in_hexadecimal(tmp_path):
    write_table(pd.DataFrame({"id": [b"\xff\x01", None], "n": [1, 2]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,n\nff01,1\n,2\n"


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=1+1", "{=SUM(A1)}", "http://example.com", "007", "<r><t>x</t></r>", "<r>&</r>"]
    write_table(pd.DataFrame({"=name": texts}), tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [cell.value for cell in cells] == ["=name", *texts]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


def test_a_workbook_keeps_types_and_long_ids(tmp_path):
    day = datetime.datetime(2024, 5, 17)
    table = pd.DataFrame({"id": [2**60], "n": ["12"], "y": [np.inf], "on": [day], "ok": [True]})
    write_table(table, tmp_path / "out.xlsx")
    row = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    assert [cell.value for cell in row] == [str(2**60), 12, "inf", day, True]


@pytest.mark.parametrize("table", [{"a": ["x" * 40_000]}, {"a": np.zeros(2**20)}])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, table):
    path = tmp_path / "out.xlsx"
    path.write_text("old")
    with pytest.raises(ShrinkwiseError, match=r"Write \.csv or \.parquet instead"):
        write_table(pd.DataFrame(table), path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("out.xlsx", "old")]


def test_a_dask_table_replaces_earlier_results_but_no_other_folder(tmp_path):
    table, path = pd.DataFrame({"y": np.arange(9.0)}), tmp_path / "out.parquet"
    write_table(dd.from_pandas(table, npartitions=3), path)
    write_table(dd.from_pandas(table, npartitions=2), path)
    assert len(list(path.iterdir())) == 2
    assert pd.read_parquet(path).equals(table)

    (path / "notes.txt").touch()
    with pytest.raises(ShrinkwiseError, match="not a folder of earlier results"):
        write_table(dd.from_pandas(table, npartitions=2), path)
    assert list(tmp_path.iterdir()) == [path]


def test_earlier_results_survive_a_folder_that_cannot_take_their_place(tmp_path, monkeypatch):
    target, rename, calls = tmp_path / "out.parquet", type(tmp_path).rename, []
    write_table(dd.from_pandas(pd.DataFrame({"y": [1, 2]}), npartitions=1), target)

    def fail_the_second(source, destination):
        calls.append(source)
        if len(calls) == 2:
            raise OSError("disk full")
        return rename(source, destination)

    monkeypatch.setattr(type(tmp_path), "rename", fail_the_second)
    with pytest.raises(ShrinkwiseError, match="disk full"):
        write_table(dd.from_pandas(pd.DataFrame({"y": [3]}), npartitions=1), target)
    assert pd.read_parquet(target).y.tolist() == [1, 2]
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_column_of_times_has_one_format(tmp_path, is_streamed, zone):
    times = pd.Series(pd.date_range("1990-01-01", periods=20_000))
    times.iloc[-1] += pd.Timedelta(hours=9)
    times.iloc[5] = pd.NaT
    table = pd.DataFrame({"when": times.dt.tz_localize(zone), "y": 1.5})
    write_table(dd.from_pandas(table, npartitions=3) if is_streamed else table, tmp_path / "t.csv")
    found = pd.to_datetime(pd.read_csv(tmp_path / "t.csv").when, utc=zone is not None)
    assert found.isna().tolist() == times.isna().tolist()
    assert (found == table.when).sum() == len(times) - 1
