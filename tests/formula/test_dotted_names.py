import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw


@pytest.mark.parametrize("name", ["data.2", "x.1a", "a.b.3", "größe.1"])
def test_a_digit_after_a_dot_needs_no_backticks(name, rng, tmp_path):
    table = pd.DataFrame(rng.normal(size=(30, 2)), columns=["y.1", name])
    fit = sw.regress(f"y.1 ~ {name} + exp({name} * 0.5)", table, estimator="full")
    design = np.column_stack([np.ones(30), table[name], np.exp(table[name] / 2)])
    assert_allclose(fit.coef, np.linalg.lstsq(design, table["y.1"])[0])
    fit.save(tmp_path / "model.json")
    assert_allclose(sw.load(tmp_path / "model.json").predict(table), fit.fitted)
