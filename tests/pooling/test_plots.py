"""The forest plot and the plot of residuals."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import shrinkwise as sw

NAMES = ["$\\bad{$", "<b>B</b>", "C", "D"]


def drawn(fit, kind, **options):
    ax = fit.plot(kind, Figure().add_subplot(), **options)
    ax.figure.savefig(io.BytesIO(), format="svg")
    return ax


def points(ax, label):
    return next(line.get_xdata() for line in ax.lines if line.get_label() == label)


@pytest.fixture
def trials():
    table = pd.DataFrame({"name": NAMES, "a": [4, 9, 30, 12], "c": [11, 8, 62, 30]})
    return sw.effects(table, measure="log-odds-ratio", treated=("a", 200), control=("c", 200))


def test_log_ratios_from_effects_are_drawn_as_ratios(trials):
    fit = sw.means(trials[trials.a > 0], estimate="effect", se="se", id="name")
    ax = drawn(fit, "forest")
    assert ax.get_xscale() == "log"
    assert "odds ratio" in ax.get_xlabel()
    assert "odds ratio" in fit.summary().facts["Pooled"]
    assert [each.get_text() for each in ax.get_yticklabels()][1:] == [
        *NAMES[1:],
        "Pooled",
        "New unit",
    ]
    assert_allclose(points(ax, "raw"), np.exp(trials.effect))
    assert_allclose(points(ax, "shrunk"), np.exp(fit.estimate))
    pooled = fit.coefficients().loc["Intercept", ["lower", "estimate", "upper"]]
    assert_allclose(ax.patches[0].get_xy()[:3, 0], np.exp(pooled))
    new = np.exp(fit.heterogeneity()[["new_lower", "new_upper"]])
    assert any(len(x := line.get_xdata()) == 2 and np.allclose(x, new) for line in ax.lines)
    assert drawn(fit, "forest", ratio=False).get_xscale() == "linear"


def test_other_estimates_are_ratios_only_if_asked(trials, studies):
    fit = sw.means(estimate=trials.effect, se=trials.se)
    assert drawn(fit, "forest").get_xscale() == "linear"
    assert drawn(fit, "forest", ratio=True).get_xscale() == "log"
    with pytest.raises(sw.ShrinkwiseError, match="logarithms of ratios"):
        drawn(sw.rates(studies, successes="rare", trials="n"), "forest", ratio=True)


def test_a_far_unit_is_named_among_the_residuals(studies):
    studies.loc[7, "y"], studies.loc[3, "y"] = 6, np.nan
    fit = sw.means(studies, estimate="y", se="se", id="name", toward=1, method="reml")
    assert drawn(fit, "diagnostics").texts[0].get_text() == "s7"
    assert drawn(fit, "forest").get_yticklabels()[-2].get_text() == "Fixed centre"


def test_many_units_are_thinned_and_the_title_says_so(rng):
    fit = sw.means(estimate=rng.normal(0, 2, 9000), se=1, method="reml")
    for kind in ("forest", "diagnostics"):
        assert "of 9,000 units" in drawn(fit, kind).get_title("left").replace("\n", " ")
