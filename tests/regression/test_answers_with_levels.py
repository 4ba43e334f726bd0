"""What the opening of a summary says of absorbed and shrunk factors."""

import numpy as np
import pandas as pd

import shrinkwise as sw


def opening(formula, **options):
    rng, rows = np.random.default_rng(0), np.arange(120)
    panel = pd.DataFrame({"firm": rows % 20, "year": rows // 20, "x": rng.normal(size=120)})
    panel["y"] = 3 * rng.normal(size=20)[panel.firm] + panel.x + rng.normal(size=120)
    return " ".join(str(sw.regress(formula, panel, **options).summary()).split())


def test_a_model_of_levels_alone_is_not_compared_with_itself():
    text = opening("y ~ 1 + (1|firm)")
    assert "The levels of firm differ" in text
    assert "does not predict" not in text


def test_absorbed_factors_share_one_sentence():
    text = opening("y ~ x", absorb=["firm", "year"])
    assert "within each firm and year," in text
    assert "from firm and year alone" in text
