import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot

import shrinkwise as sw
from shrinkwise.views.plots import style

matplotlib.use("Agg")

MATHTEXT = r"$\oops{$"
MEANS_KINDS = ["shrinkage", "notable", "intervals", "funnel", "prior", "risk"]
REGRESSION_KINDS = ["coefficients", "curve", "residuals", "path", "cv", "compare", "risk"]


def means_fit(count, outcomes=(MATHTEXT,)):
    rng = np.random.default_rng(count)
    table = pd.DataFrame({"id": [f"{MATHTEXT}{at}" for at in range(count)]})
    table["se"] = rng.uniform(0.5, 2, count)
    for name in outcomes:
        table[name] = rng.normal(size=count) * np.hypot(table["se"], 2)
    table.loc[0, outcomes[0]] = np.nan
    several = {"corr": 0} if len(outcomes) > 1 else {}
    se = ["se"] * len(outcomes)
    return sw.means(table, estimate=list(outcomes), se=se, id="id", method="reml", **several)


@pytest.fixture(scope="module")
def fits():
    return {count: means_fit(count) for count in (8, 5_000)}


@pytest.fixture(scope="module")
def hours():
    mroz = sw.datasets.mroz().rename(columns={"mtr": "$x^{$"})
    return sw.regress("hours ~ . + s(nwifeinc)", mroz, sub="~ `$x^{$` + exper")


def drawn(fit, kind=None, **options):
    ax = style.new_axes()
    assert fit.plot(kind, ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), format="svg")
    return ax


def line(ax, label):
    return next(each for each in ax.lines if each.get_label() == label)


@pytest.mark.parametrize("count", [8, 5_000])
@pytest.mark.parametrize("kind", MEANS_KINDS)
def test_each_means_plot_is_labelled_whatever_the_names(fits, kind, count):
    ax = drawn(fits[count], kind)
    assert ax.has_data()
    assert ax.get_title("left")
    assert ax.get_xlabel()


@pytest.mark.parametrize("kind", REGRESSION_KINDS)
def test_each_regression_plot_is_labelled_whatever_the_names(hours, kind):
    ax = drawn(hours, kind)
    assert ax.has_data()
    assert ax.get_title("left")
    assert ax.get_xlabel()


@pytest.mark.parametrize("kind", MEANS_KINDS)
def test_equal_estimates_can_be_drawn(kind):
    assert drawn(sw.means(estimate=np.ones(40), se=np.ones(40)), kind).has_data()


def test_few_units_are_drawn_beside_their_own_names(fits):
    ax = drawn(fits[8], "intervals")
    units = [int(label.get_text()[-1]) for label in ax.get_yticklabels()]
    shrunk = line(ax, "shrunk").get_xdata()
    np.testing.assert_allclose(shrunk, fits[8].by_unit.estimate[units, 0])
    assert (np.diff(shrunk) <= 0).all()


def test_a_sample_is_admitted_in_the_title(fits):
    ax = drawn(fits[5_000], "funnel")
    assert "4,000 of 5,000" in ax.get_title("left").replace("\n", " ")
    assert len(ax.collections[0].get_offsets()) == 4_000


def test_two_outcomes_are_arrows_from_raw_to_shrunk():
    fit = means_fit(20, ("a", "b"))
    arrows = drawn(fit).collections[-1]
    np.testing.assert_allclose(arrows.X + arrows.U, fit.estimate[1:, 0])
    np.testing.assert_allclose(arrows.Y + arrows.V, fit.estimate[1:, 1])


def test_coefficients_are_in_units_of_the_full_models_errors(hours):
    ax = drawn(hours)
    table = hours.table().loc[[tick.get_text().replace("\\", "") for tick in ax.get_yticklabels()]]
    expected = table["estimate"] / table["full_se"]
    np.testing.assert_allclose(line(ax, "positive (this fit)").get_xdata(), expected)


def test_the_curve_is_the_fits(hours):
    curve = hours.curves()["s(nwifeinc)"].table
    shown = line(drawn(hours, "curve", term="nwifeinc"), "this fit").get_xydata()
    np.testing.assert_allclose(shown, curve[["x", "estimate"]])


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("curv", {}, "Did you mean 'curve'"),
        ("curve", {"trem": "age"}, "no option 'trem'. Did you mean 'term'"),
        ("curve", {"term": "age"}, "no spline 'age'"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_no_figure(hours, kind, options, message):
    before = pyplot.get_fignums()
    with pytest.raises(sw.ShrinkwiseError, match=message):
        hours.plot(kind, **options)
    assert pyplot.get_fignums() == before


def test_without_axes_the_plot_is_one_that_pyplot_shows(hours):
    assert hours.plot().figure is pyplot.gcf()
    pyplot.close()


@given(st.text(st.sampled_from("$\\{^_a\n")))
def test_no_label_is_taken_for_mathtext(text):
    assert not matplotlib.cbook.is_math_text(style.literal(text))


def test_curves_by_level_and_surfaces():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.normal(size=200), MATHTEXT: rng.normal(size=200)})
    rows["g"] = rng.choice(["_first", MATHTEXT], 200)
    rows["y"] = rows.a * rows[MATHTEXT] + rng.normal(0, 0.3, 200)
    fit = sw.regress("y ~ s(a, by=g)", rows, estimator="full")
    table = fit.curves()["s(a, by=g)"].table
    shown = line(drawn(fit, "curve"), " _first").get_xydata()
    np.testing.assert_allclose(shown, table[table.level == "_first"][["x", "estimate"]])
    pairs = sw.regress("y ~ s(.)^2", rows, estimator="full")
    assert drawn(pairs, "curve").get_title("left").startswith("The surface in a and")


def texts(ax):
    return {each.get_text() for each in (*ax.texts, *ax.get_yticklabels())}


@pytest.mark.parametrize("kind", ["shrinkage", "notable", "intervals", "funnel", "forest"])
def test_the_extremes_of_many_units_are_named(fits, kind):
    fit = fits[5_000]
    extremes = fit.by_unit.ids[[fit.estimate.argmin(), fit.estimate.argmax()]]
    assert set(map(style.literal, extremes)) <= texts(drawn(fit, kind))


@pytest.mark.parametrize("kind", ["shrinkage", "notable", "intervals", "funnel", "prior"])
def test_a_line_marks_the_typical_value(fits, kind):
    typical = line(drawn(fits[8], kind), "typical").get_xydata()[0, int(kind == "funnel")]
    assert typical == pytest.approx(fits[8].target.mean())


@pytest.mark.parametrize("se", [np.nan, 1e9])
@pytest.mark.parametrize("kind", ["shrinkage", "notable", "funnel", "prior", "forest"])
def test_a_value_that_was_not_used_sets_no_axis(kind, se):
    fit = sw.means(estimate=[1, 4, -3, 7, 0, 99999], se=[1] * 5 + [se], method="reml")
    ax = drawn(fit, kind)
    assert np.abs([ax.get_xlim(), ax.get_ylim()]).max() < 50


@pytest.mark.parametrize("kind", ["shrinkage", "notable", "funnel", "forest"])
def test_adjusted_values_are_not_called_raw(kind, rng):
    rows = pd.DataFrame({"g": np.arange(200) % 10, "x": rng.normal(size=200)})
    rows["y"] = rows.x + rows.g + rng.normal(size=200)
    ax = drawn(sw.groups(rows, value="y", by="g", adjust="~ x", method="reml"), kind)
    assert {"adjusted", "raw"} & set(ax.get_legend_handles_labels()[1]) == {"adjusted"}


def test_a_curves_axis_fits_the_curve_and_not_its_band(rng):
    rows = pd.DataFrame({"x": np.append(rng.uniform(0, 6, 300), [20, 40])})
    rows["y"] = np.sin(2 * rows.x) + rng.normal(0, 0.3, len(rows))
    fit = sw.regress("y ~ s(x)", rows, estimator="full")
    curve, (low, high) = fit.curves()["s(x)"].table, drawn(fit, "curve").get_ylim()
    assert low < curve["estimate"].min() < curve["estimate"].max() < high
    assert high - low < min(2 * np.ptp(curve["estimate"]), curve.upper.max() - curve.lower.min())


def test_the_extremes_of_many_levels_are_named(rng):
    rows = pd.DataFrame({"g": [f"g{at % 200}" for at in range(1000)], "x": rng.normal(size=1000)})
    fit = sw.regress("y ~ x", rows.assign(y=rng.normal(size=1000)), absorb="g", estimator="full")
    effects = fit.effects()["estimate"]
    assert {effects.idxmin(), effects.idxmax()} <= texts(drawn(fit, "effects"))


def test_a_row_that_was_left_out_sets_no_curves_axis(rng):
    rows = pd.DataFrame({"x": [*rng.uniform(0, 6, 99), 9999], "y": [*rng.normal(size=99), np.nan]})
    assert drawn(sw.regress("y ~ s(x)", rows, estimator="full"), "curve").get_xlim()[1] < 7
