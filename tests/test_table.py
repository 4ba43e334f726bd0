"""How rows and cells are named in messages."""

import numpy as np
import pandas as pd
import pytest

from shrinkwise import ShrinkwiseError
from shrinkwise.data.table import Table

SCHOOLS = pd.DataFrame({"school": ["A", None, "C"], "se": [0.0, 0.0, np.nan]})


@pytest.mark.parametrize(
    ("where", "column", "named"),
    [
        ([True, False, False], "se", "school 'A' (0.0)"),
        ([False, False, True], "se", "school 'C'"),
        ([True, True, False], "se", "rows 0 (0.0), 1 (0.0)"),
        ([False, True, False], "school", "row 1"),
    ],
)
def test_a_missing_id_or_value_is_not_shown(where, column, named):
    assert Table.of(SCHOOLS, id="school").name_rows(np.array(where), SCHOOLS[column]) == named


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["no", "yes", None], "text instead of numbers"), (["1", "?", "?"], "among its numbers")],
)
def test_a_column_of_words_is_told_from_stray_text(cells, message):
    with pytest.raises(ShrinkwiseError, match=message):
        Table.of({"x": cells}).numbers("x")
