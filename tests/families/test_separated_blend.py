"""The blend under separation."""

import numpy as np
import pandas as pd

import shrinkwise as sw


def applications(seed, rows):
    """Anyone who spends has a card, and spending is very skewed."""
    rng = np.random.default_rng(seed)
    card = rng.random(rows) < 0.75
    spending = np.where(card & (rng.random(rows) < 0.98), rng.lognormal(4.5, 1.3, rows), 0)
    return pd.DataFrame({"card": card, "spending": spending, "age": rng.normal(40, 10, rows)})


def test_neither_the_blend_nor_the_full_model_is_held_back_by_far_rows():
    known, new = applications(0, 800), applications(1, 4_000)
    new = new[new.spending < known.spending.max()]

    def log_loss(estimator):
        chances = sw.regress("card ~ .", known, estimator=estimator).predict(new)
        return -np.log(np.where(new.card, chances, 1 - chances)).mean()

    assert max(log_loss("blend"), log_loss("full")) < 1.15 * log_loss("lasso")


def test_the_answer_does_not_call_a_separating_term_unclear():
    text = " ".join(str(sw.regress("card ~ .", applications(0, 300)).summary()).split())
    assert "can be picked out by spending" in text.split("The fit blends")[0]
    assert "No effect is clear for age," in text
    assert "in spending goes with" not in text
