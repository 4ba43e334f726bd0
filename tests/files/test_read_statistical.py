"""Stata, SPSS and SAS files."""

import pandas as pd
import pyreadstat
import pytest

import shrinkwise as sw
from shrinkwise.data.files.read import read_table
from shrinkwise.data.files.request import ColumnKind, ReadRequest

TABLE = pd.DataFrame({"name": ["a", "b", "c"], "id": [7, 8, 9], "y": [0.0, 1.5, None]})
WRITERS = {
    "Stata 13": lambda path: TABLE.to_stata(path, write_index=False, version=117),
    "Stata 10": lambda path: TABLE.to_stata(path, write_index=False, version=114),
    "SPSS": lambda path: pyreadstat.write_sav(TABLE, path),
    "SPSS, compressed": lambda path: pyreadstat.write_sav(TABLE, path, compress=True),
    "SAS": lambda path: pyreadstat.write_sas7bdat(TABLE, path),
    "SAS transport": lambda path: pyreadstat.write_xport(TABLE, path),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_each_format_is_told_by_its_content(tmp_path, write):
    path = tmp_path / "data"
    write(path)
    pd.testing.assert_frame_equal(sw.read(path), TABLE)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(sw.ShrinkwiseError, match="cannot be read as"):
        sw.read(path)


@pytest.fixture
def survey(tmp_path):
    codes = pd.DataFrame({"region": [1, 2, 1], "age": [30, 98, 41], "mood": [0, 5, 10]})
    labels = {"region": {1: "North", 2: "South"}, "age": {98: "Refused"}, "mood": {0: "Awful"}}
    codes.to_stata(tmp_path / "survey.dta", write_index=False, value_labels=labels)
    return tmp_path / "survey.dta"


def test_value_labels_name_categories_but_leave_a_scale_its_numbers(survey):
    table = sw.read(survey, ["region", "mood"])
    assert table.to_dict("list") == {"region": ["North", "South", "North"], "mood": [0, 5, 10]}
    assert "'mood' read as its codes, where 0 is 'Awful'" in table.attrs["notes"]


def test_a_labelled_column_that_must_be_numbers_gives_its_codes(survey):
    table = read_table(str(survey), ReadRequest({"region": ColumnKind.NUMBER}))
    assert table.data.region.tolist() == [1, 2, 1]


def test_a_code_for_no_answer_is_not_a_number(survey):
    with pytest.raises(sw.ShrinkwiseError, match=r"row 2 \('Refused'\). Add na=\['Refused'\]"):
        sw.read(survey, ["age"])
    assert sw.read(survey, ["age"], na="Refused").age.mean() == 35.5


def test_missing_values_that_spss_declares_are_missing(tmp_path):
    path = tmp_path / "data.sav"
    pyreadstat.write_sav(pd.DataFrame({"y": [1.0, 8, 3]}), path, missing_ranges={"y": [8]})
    assert sw.read(path).y.mean() == 2
