import pytest

import shrinkwise as sw


def test_the_manuals_example_matches_r(shared):
    men = shared.data("bodyfat").drop(columns=["case", "brozek", "density"])
    fit = sw.regress("siri ~ .", men, estimator="positive", select="bic", test="chisq")
    # The chi-square form divides the residual sum of squares by 252 rows, not by 238 df.
    psi = 9 * shared.reference("stein_bodyfat")["F"] * 252 / 238
    assert fit.sub_terms == ["weight", "abdomen", "forearm", "wrist"]
    assert fit.weight == pytest.approx(1 - 7 / psi)
