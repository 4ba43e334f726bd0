"""The manual's call for the body fat data, which cannot be bundled, on data of their shape."""

import numpy as np
import pandas as pd
import pytest

import shrinkwise as sw


def test_the_manuals_call_weights_by_the_chi_square_statistic(rng):
    men = pd.DataFrame(rng.normal(size=(252, 13)), columns=[f"x{at}" for at in range(13)])
    main = ["x1", "x4", "x7", "x12"]
    fat = men[main].sum(axis=1) + 0.06 * men.sum(axis=1) + rng.normal(size=252)

    def rss(columns):
        return np.linalg.lstsq(men[columns].assign(intercept=1.0), fat)[1][0]

    def bic(columns):
        return 252 * np.log(rss(columns)) + len(columns) * np.log(252)

    fit = sw.regress(
        "fat ~ .", men.assign(fat=fat), estimator="positive", select="bic", test="chisq"
    )
    kept = fit.sub_terms
    assert set(main) <= set(kept)
    assert all(bic(kept) < bic(sorted(set(kept) ^ {name})) for name in men)
    # The chi-square form divides the residual sum of squares by 252 rows, not by 238 df.
    psi = (rss(kept) - rss(men.columns)) / (rss(men.columns) / 252)
    doubtful = 13 - len(kept)
    assert 0 < fit.weight < 1
    assert fit.weight == pytest.approx(1 - (doubtful - 2) / psi)
