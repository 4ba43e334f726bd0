"""Folders of Parquet files as other programs write them: every row, and each column's own type."""

import datetime
from decimal import Decimal

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shrinkwise import ShrinkwiseError
from shrinkwise.data.files.parquet import open_folder
from shrinkwise.data.files.request import ReadRequest


@pytest.fixture
def write(tmp_path):
    def write(name, **columns):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns or {"y": [1]}), tmp_path / name)

    return write


def opened(folder):
    return open_folder(folder, ReadRequest({}), keeps_others=True)


def cells(folder, name):
    """Every partition must have the types that the frame declares."""
    frame = opened(folder).data
    parts = [part.compute() for part in frame.to_delayed()]
    assert all(part.dtypes.equals(frame.dtypes) for part in parts)
    assert frame[name].compute().equals(pd.concat(parts)[name])
    return pa.array(pd.concat(parts)[name]).to_pylist()


def test_a_stale_list_of_files_is_not_trusted(tmp_path, write):
    first = dd.from_pandas(pd.DataFrame({"y": [0, 1]}), npartitions=2)
    first.to_parquet(tmp_path, write_metadata_file=True)
    (tmp_path / "part.0.parquet").unlink()
    write("part.10.parquet", y=[10])
    write("part.2.parquet", y=[2])
    assert cells(tmp_path, "y") == [1, 2, 10]


def test_parts_are_known_by_their_content_and_other_files_are_named(tmp_path, write):
    names = ["000001_0", "a.PARQUET", "b.parquet.gzip", "c/d.snappy", "_temporary/0.parquet"]
    for y, name in enumerate([*names, ".0.parquet"]):
        write(f"table/{name}", y=[y])
    write("elsewhere/e.parquet", y=[9])
    (tmp_path / "table/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "table/_SUCCESS").touch()
    (tmp_path / "table/more.csv").write_text("y\n7\n")
    assert cells(tmp_path / "table", "y") == [0, 1, 2, 3, 9]
    assert opened(tmp_path / "table").notes == ("not Parquet, and so not read: 'more.csv'",)


def test_rows_are_not_read_twice(tmp_path, write):
    write("a.parquet")
    write("a.parquet.bak")
    with pytest.raises(ShrinkwiseError, match=r"bak' looks like a copy of"):
        opened(tmp_path)
    (tmp_path / "a.parquet.bak").unlink()
    (tmp_path / "again").symlink_to(tmp_path)
    with pytest.raises(ShrinkwiseError, match="links to a folder above it"):
        opened(tmp_path)


@pytest.mark.parametrize(
    "keys",
    [
        {"2020": 2020, "2021": 2021, "__HIVE_DEFAULT_PARTITION__": None},
        {"007": "007", "8": "8"},
        {"1.1": "1.1", "1.10": "1.10"},
        {"1.5": 1.5, "2.0": 2.0},
        {"0x1F": "0x1F", "1e5": "1e5"},
        {"NA": "NA", "__HIVE_DEFAULT_PARTITION__": None, "a%2Fb c": "a/b c", "x=y": "x=y"},
        {"false": False, "true": True},
        {"2024-01-31": datetime.date(2024, 1, 31)},
        {str(2**60 + 1): 2**60 + 1, "__HIVE_DEFAULT_PARTITION__": None},
    ],
)
def test_a_key_has_the_type_that_keeps_its_text(tmp_path, write, keys):
    for text in keys:
        write(f"_k={text}/0.parquet", text=[text])
    read = dict(zip(cells(tmp_path, "text"), cells(tmp_path, "_k"), strict=True))
    assert {text: (type(key), key) for text, key in read.items()} == {
        text: (type(key), key) for text, key in keys.items()
    }


def test_a_key_that_the_files_hold_too_is_read_from_them(tmp_path, write):
    write("k=7/0.parquet", k=["7"])
    assert cells(tmp_path, "k") == ["7"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array([1], pa.int8()), pa.array([2**40])),
        (pa.array([200], pa.uint8()), pa.array([-1], pa.int8())),
        (pa.array([2**60 + 1]), pa.array([2**60 + 3, None])),
        (pa.array([0.5], pa.float32()), pa.array([0.1])),
        (pa.array([0.5], pa.float32()), pa.array([2**24 + 1], pa.int32())),
        (pa.array([True]), pa.array([None, False])),
        (pa.nulls(1), pa.array(["a"])),
        (pa.array([1]), pa.nulls(1)),
        (pa.array([], pa.int64()), pa.array([1])),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b", None]).dictionary_encode()),
        (pa.array(["a"], pa.large_string()), pa.array(["b"])),
        (pa.array([Decimal("1.5")]), pa.array([Decimal("123.25"), None])),
        (pa.array([b"\xff\x00"]), pa.array([b"\x01"])),
        (pa.array([[1, 2]]), pa.array([[3]])),
    ],
)
def test_values_survive_whatever_types_the_files_have(tmp_path, write, first, second):
    write("0.parquet", x=first)
    write("1.parquet", x=second)
    assert cells(tmp_path, "x") == [*first.to_pylist(), *second.to_pylist()]


def test_types_that_cannot_be_joined_are_named(tmp_path, write):
    write("0.parquet", x=[1])
    write("1.parquet", x=["a"])
    with pytest.raises(
        ShrinkwiseError, match=r"'x' holds string values in .*1.parquet', and int64"
    ):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("log", "name"),
    [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg")],
)
@pytest.mark.parametrize("folder", [".", "table", "table/data", "table/data/k=1"])
def test_a_table_with_a_log_is_not_read_as_plain_files(tmp_path, write, log, name, folder):
    write("table/data/k=1/0.parquet")
    write(f"table/{log}")
    with pytest.raises(ShrinkwiseError, match=f"table' is a table in the {name} format"):
        opened(tmp_path / folder)


def test_a_large_file_is_cut_between_its_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr("shrinkwise.data.files.parquet._PARTITION_BYTES", 2_500)
    pq.write_table(pa.table({"y": range(500)}), tmp_path / "0.parquet", row_group_size=100)
    frame = opened(tmp_path).data
    assert frame.npartitions == 3
    assert cells(tmp_path, "y") == list(range(500))
    pq.write_table(pa.table({"y": range(600)}), tmp_path / "0.parquet", row_group_size=100)
    with pytest.raises(ShrinkwiseError, match="was rewritten"):
        frame.compute()


def test_a_damaged_page_is_named_with_its_file(tmp_path, write):
    write("0.parquet", y=range(500))
    content = (tmp_path / "0.parquet").read_bytes()
    (tmp_path / "0.parquet").write_bytes(content[:4] + bytes(40) + content[44:])
    with pytest.raises(ShrinkwiseError, match=r"0\.parquet' cannot be read as Parquet"):
        opened(tmp_path).data.compute()
