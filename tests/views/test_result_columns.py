import numpy as np
import pandas as pd

from shrinkwise.views.result_columns import LongRows, ResultColumns, UnitResult, with_results

BY_UNIT = np.array([[1, 2], [3, 4]])
WIDE = ResultColumns(["y", "z"])
LONG = ResultColumns(["y"], LongRows(unit=np.array([1, 0, 1]), outcome=np.array([1, 0, 0])))


def as_lists(columns):
    return [(name, values.tolist()) for name, values in columns.items()]


def test_a_wide_table_keeps_each_outcomes_results_together():
    assert as_lists(WIDE.of_units({"shrunk": BY_UNIT, "sd": -BY_UNIT})) == [
        ("y_shrunk", [1, 3]),
        ("y_sd", [-1, -3]),
        ("z_shrunk", [2, 4]),
        ("z_sd", [-2, -4]),
    ]


def test_a_long_table_has_one_column_for_all_outcomes():
    assert as_lists(LONG.of_units({"shrunk": BY_UNIT})) == [("y_shrunk", [4, 1, 3])]


def test_a_result_for_one_outcome_leaves_the_others_empty():
    results = [
        UnitResult("rank", 1, np.array([2, 1])),
        UnitResult("selected", None, np.array([False, True])),
    ]
    assert as_lists(WIDE.of_some_outcomes(results)) == [
        ("z_rank", [2, 1]),
        ("selected", [False, True]),
    ]
    long = LONG.of_some_outcomes(results)
    np.testing.assert_array_equal(long["y_rank"], [1, np.nan, np.nan])
    assert long["selected"].tolist() == [True, False, True]


def test_results_join_by_position_and_replace_no_column():
    table = pd.DataFrame({"status": ["a", "b"]}, index=[7, 7])
    joined = with_results(table, {"status": np.array([1, 2]), "status_": np.array([3, 4])})
    assert joined.to_dict("list") == {"status": ["a", "b"], "status_": [1, 2], "status__": [3, 4]}
    assert joined.index.tolist() == [7, 7]
    assert list(table.columns) == ["status"]
