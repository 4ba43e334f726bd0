import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def metafor():
    """What `fixtures/metafor.R` found, on generated data."""
    return json.loads((Path(__file__).parent / "fixtures" / "metafor.json").read_text())


@pytest.fixture
def studies():
    """40 units with two outcomes, counts, sizes and covariates. The true centre of y is 1."""
    rng = np.random.default_rng(5)
    n = rng.integers(30, 400, 40)
    table = pd.DataFrame({"name": [f"s{at}" for at in range(40)], "n": n, "sd": 4.0})
    table = table.assign(se=4 / np.sqrt(n), x=rng.normal(size=40), g=rng.choice(list("abc"), 40))
    table["y"] = rng.normal(1, np.hypot(0.5, table.se))
    table["z"] = rng.normal(table.y / 2, 0.5)
    table["hits"] = rng.binomial(n, rng.beta(12, 28, 40))
    table["rare"] = rng.binomial(n, rng.beta(2, 198, 40))
    return table
