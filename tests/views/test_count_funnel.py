"""The funnel plot of counts."""

import numpy as np
import pytest
from scipy.stats import poisson

import shrinkwise as sw
from shrinkwise.views.plots.style import new_axes


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({"events": "deaths74", "exposure": "births74", "per": 1000}, "per 1,000 births74"),
        ({"successes": "deaths74", "trials": "births74"}, "per births74"),
    ],
)
def test_the_counties_outside_exact_limits_are_named(options, label):
    data = sw.datasets.nc_sids().replace("Anson", "$Anson$")
    ax = sw.rates(data, id="county", **options).plot("funnel", new_axes())
    law = poisson(data.births74 * data.deaths74.sum() / data.births74.sum())
    below, above = law.cdf(data.deaths74) < 0.025, law.sf(data.deaths74 - 1) < 0.025
    assert below.sum() == 3
    names = data.county[below | above].str.replace("$", r"\$")
    assert {text.get_text() for text in ax.texts} == set(names)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("births74", f"deaths74 {label}")
    lower = ax.lines[2].get_xydata()
    raw = options.get("per", 1) * data.deaths74 / data.births74
    assert ((raw < np.interp(data.births74, *lower.T) * (1 - 1e-9)) == below).all()


def test_a_fixed_centre_is_the_reference_and_suppressed_counts_have_no_raw_point():
    events = [np.nan, np.nan, 12, 15, 30]
    fit = sw.rates(events=events, exposure=[3, 4, 9, 11, 12], toward=1, suppressed=(0, 9))
    ax = fit.plot("funnel", new_axes())
    assert ax.lines[0].get_ydata()[0] == 1
    assert [len(each.get_offsets()) for each in ax.collections[1:]] == [2, 5, 1]
