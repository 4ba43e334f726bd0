"""Agreement with other programs on public data. These run only where that data is present."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw
from shrinkwise.estimates.reading.counts import arcsine
from shrinkwise.estimates.robust import RobustMoments, moment_sums
from tests.estimates import dense


def baseball(shared):
    data = shared.data("brown2008_baseball").query("ab1 > 10")
    return data.assign(y=arcsine(data.h1, data.ab1), v=0.25 / data.ab1)


def test_qom(shared):
    reference = shared.reference("qom")
    for name, expected in reference["fits"].items():
        fit = sw.means(
            estimate=reference["y"],
            cov=reference["A"],
            method=name.split("_")[0],
            prior_cov=name.split("_")[-1],
            toward="mean" if "toward_mean" in name else "fitted",
            loss="raw",
        )
        assert_allclose(fit.prior.cov, expected["Lambda"], atol=1e-6)
        assert_allclose(fit.prior.coef[0], expected["mu"], atol=1e-6)
        assert_allclose(fit.estimate, expected["estimate"], atol=1e-6)


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize(
    ("name", "key", "options"),
    [
        ("bcg", "intercept", {"estimate": "yi", "var": "vi"}),
        ("bcg", "ablat", {"estimate": "yi", "var": "vi", "covariates": "~ ablat"}),
        ("milk", "metafor", {"estimate": "yi", "se": "SD", "covariates": "~ C(MajorArea)"}),
        ("cz", "metafor", {"estimate": "theta25", "se": "se25", "covariates": "~ stayer25"}),
        ("eight_schools", "intercept", {"estimate": "y", "se": "se"}),
        ("brown2008_baseball", "all", {"estimate": "y", "var": "v"}),
    ],
)
def test_one_outcome(shared, method, name, key, options):
    data = baseball(shared) if "baseball" in name else shared.data(name)
    expected = shared.reference(name)["fits"][key][method.upper()]
    fit = sw.means(data, method=method, **options)
    assert_allclose(fit.prior.coef, expected["beta"], atol=1e-6)
    assert fit.prior.cov[0, 0] == pytest.approx(expected["tau2"], abs=1e-6)
    assert_allclose(fit.estimate[data[options["estimate"]].notna()], expected["blup"], atol=1e-6)


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize(
    ("name", "key", "estimate", "noise"),
    [
        ("berkey1998", "intercept", ["y_pd", "y_al"], {"cov": ["var_pd", "cov_pd_al", "var_al"]}),
        ("fibrinogen", "intercept", ["b2", "b3", "b4", "b5"], {}),
        ("hsls", "intercept", ["b1", "b2", "b3"], {}),
        ("p53", "rho_0.5", ["y1", "y2"], {"var": ["V1", "V2"], "corr": 0.5}),
        ("riley2003", "rho_0", ["y_dfs", "y_os"], {"var": ["var_dfs", "var_os"], "corr": 0}),
        ("riley2003", "rho_0.5", ["y_dfs", "y_os"], {"var": ["var_dfs", "var_os"], "corr": 0.5}),
    ],
)
def test_several_outcomes(shared, method, name, key, estimate, noise):
    data, expected = shared.data(name), shared.reference(name)["fits"][key][f"mixmeta_{method}"]
    noise = noise or {"cov": list(data.filter(like="V").columns)}
    fit = sw.means(data, estimate=estimate, method=method, **noise)
    assert_allclose(fit.prior.cov, expected["Lambda"], atol=1e-4)
    assert_allclose(fit.prior.coef[0], expected["beta"], atol=1e-4)
    assert_allclose(fit.estimate, expected["blup"], atol=1e-4)


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_fay_herriot_mse(shared, method):
    options = {"estimate": "yi", "se": "SD", "covariates": "~ C(MajorArea)"}
    expected = shared.reference("milk")["fits"][f"sae_{method.upper()}"]["mse"]
    assert_allclose(
        sw.means(shared.data("milk"), method=method, **options).mse, expected, atol=1e-8
    )


def test_cva(shared):
    grid = shared.reference("ebci_cva")["grid"]
    m2, kappa, expected = (
        np.array([float(row[key]) for row in grid]) for key in ("m2", "kappa", "cv")
    )
    assert_allclose(sw.cva(m2, kappa), expected, atol=1e-5)


@pytest.mark.parametrize(
    "key", ["ebci_alpha0.1", "ebci_alpha0.05", "ebci_alpha0.05_kappa3_NY_CA_TX"]
)
def test_robust_half_lengths_given_the_same_moments(shared, key):
    reference = shared.reference("cz")
    expected = reference["fits"][key]
    data = shared.data("cz").set_index("cz").loc[expected.get("cz", reference["cz"])]
    mu2, se, kept = expected["mu2"][0], data.se25.to_numpy(), np.array(expected["w_eb"])
    chi = sw.cva((1 / kept - 1) ** 2 * mu2 / se**2, expected["kappa"][0], expected["alpha"])
    assert_allclose(chi * kept * se, expected["len_eb"], atol=1e-5)
    residual = (
        data.theta25 - expected["delta"][0] - expected["delta"][1] * data.stayer25
    ).to_numpy()
    moments = RobustMoments.of(moment_sums(residual, se**2, se**-2))
    assert moments.variance == pytest.approx(mu2)
    assert moments.kurtosis == pytest.approx(expected["kappa"][0]) or "kappa3" in key


def test_baseball_held_out(shared):
    data = baseball(shared)
    later = data.assign(y=arcsine(data.h2, data.ab2).where(data.ab2 > 10), v=0.25 / data.ab2)
    plain, pitchers = (
        sw.means(data, estimate="y", var="v", follow="ab1", covariates=covariates).score(later)
        for covariates in (None, "~ pitcher")
    )
    assert plain.raw_tse == pytest.approx(1.7571512, abs=1e-6)
    assert pitchers.ratio < plain.ratio <= 0.32


def test_asos_is_at_least_as_likely_as_mixmeta(shared):
    data = shared.data("asos_final").eval("y = 100 * lift").eval("v = 1e4 * var_lift")
    ids = ["experiment_id", "variant_id"]
    fit = sw.means(data, estimate="y", var="v", id=ids, outcome="metric_id", corr=0, method="reml")
    theirs = shared.reference("asos_final")["fits"]["joint_diagonal_errors"]["mixmeta_reml"]
    y = np.where(np.isnan(fit.by_unit.se), np.nan, fit.by_unit.raw)
    cov = np.nan_to_num(fit.by_unit.se**2)[:, :, None] * np.eye(4)
    ours, peer = (
        dense.criterion("reml", y, cov, np.array(prior), None)[0]
        for prior in (fit.prior.cov, theirs["Lambda"])
    )
    assert ours <= peer + 1e-9
