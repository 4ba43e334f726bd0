"""Text stays text in CSV."""

import csv
import io

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from shrinkwise.data.files.csv_output import write_csv
from shrinkwise.data.files.read import read_table
from shrinkwise.data.files.request import ColumnKind, ReadRequest
from shrinkwise.data.files.write import write_table


def written(cells, **options):
    file = io.BytesIO()
    write_csv(pd.DataFrame({"=name": cells, "y": -1.5}), file, **options)
    return [row[0] for row in csv.reader(io.StringIO(file.getvalue().decode(), newline=""))]


@pytest.mark.parametrize("cell", ["=1+1", "@a", "+b", "-c", "-1+2", " =1", "\tx", "＝1", "'=1"])
def test_cells_and_headings_that_would_run_are_guarded_unless_verbatim(cell):
    assert written([cell]) == ["'=name", f"'{cell}"]
    assert written([cell], verbatim=True) == ["=name", cell]


@pytest.mark.parametrize(
    "cell", ["-3", "+1.5e-3", "-1,234.5", "-$4", "-12%", "-", "'t Hart", "a=b"]
)
def test_numbers_and_ordinary_text_are_untouched(cell):
    assert written([cell])[1] == cell


@given(st.lists(st.text(st.sampled_from("'=-+@1a \t;")), min_size=1))
@example(["=1+1", "'=1+1", "''-a", "'-5", "'", "\t5"])
def test_the_reader_undoes_the_guard(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "guarded.csv"
    write_table(pd.DataFrame({"y": 1.5, "=name": cells}), path)
    request = ReadRequest({"y": ColumnKind.NUMBER})
    assert read_table(str(path), request).as_typed["=name"].tolist() == cells
