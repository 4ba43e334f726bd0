import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import BSpline

import shrinkwise as sw
from shrinkwise.studies.raheem.design import PartiallyLinearDesign
from shrinkwise.studies.simulation import ratio_to_first, standard_error
from shrinkwise.theory.stein import STEIN_FAMILY


def repeated(design, count, rng):
    return np.array([design.losses(rng) for _ in range(count)])


@pytest.mark.parametrize("distance", [0, 0.4, 4])
def test_losses_match_two_least_squares_fits(distance):
    design = PartiallyLinearDesign(50, 4, 9, distance, STEIN_FAMILY)
    x, t, y = design.draw(np.random.default_rng(1))
    knots = np.pad(np.linspace(t[0], t[-1], 8), 3, "edge")
    spline = BSpline.design_matrix(t, knots, 3).toarray()
    full, (rss_full,), *_ = np.linalg.lstsq(np.hstack([x, spline]), y)
    sub, (rss_sub,), *_ = np.linalg.lstsq(np.hstack([x[:, :4], spline]), y)
    df = 50 - 13 - 10
    psi = (rss_sub - rss_full) / (rss_full / df)
    stein, rejects = 1 - 7 * df / (df + 2) / psi, psi / 9 > stats.f.isf(0.05, 9, df)
    weights = np.array([1, 0, stein, max(stein, 0), rejects, rejects * stein])
    errors = sub[:4] + np.outer(weights, full[:4] - sub[:4]) - [2, 1.5, 1, 0.6]
    assert design.residual_df == df
    np.testing.assert_allclose(design.losses(np.random.default_rng(1)), (errors**2).sum(axis=1))


@pytest.mark.parametrize(
    ("distance", "expected"),  # sub, stein and positive in 3,000 repeats of another program
    [(0, [1.59, 1.38, 1.43]), (0.4, [0.87, 1.11, 1.11]), (4, [0.02, 1.00, 1.00])],
)
def test_relative_mse_matches_an_independent_simulation(distance, expected, rng):
    relative, se = ratio_to_first(
        repeated(PartiallyLinearDesign(50, 4, 9, distance, STEIN_FAMILY[:4]), 200, rng)
    )
    assert (abs(relative[1:] - expected) < 3 * se[1:] + 0.005).all()


def test_the_asymptotic_risk_holds_in_large_samples(rng):
    design = PartiallyLinearDesign(2000, 4, 9, 0.1, STEIN_FAMILY)
    scaled = design.size * repeated(design, 200, rng)
    limits = [design.asymptotic_risk(estimator) for estimator in STEIN_FAMILY]
    assert (abs(scaled.mean(axis=0) - limits) < 3 * standard_error(scaled)).all()


def test_the_smallest_size_leaves_out_settings_with_too_many_terms():
    tables = sw.studies.partially_linear(repeats=3, sizes=[30, 60]).tables
    lasso, distance = tables["lasso"], tables["distance"]
    assert lasso.groupby("n").size().to_dict() == {30: 3, 60: 6}
    assert np.isfinite(lasso).all(axis=None)
    assert distance.groupby(["n", "distance"]).size().tolist() == [6] * 10
    far = distance[distance.distance == 4].set_index("estimator")
    assert far.relative_mse["sub"] < 0.5
    assert far.asymptotic["positive"] == pytest.approx(1, abs=0.01)
