"""The full model against lme4 and pyfixest, whose numbers are pinned in fixtures/."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw

FIXTURES = Path(__file__).parent / "fixtures"
LME4, PYFIXEST = (
    json.loads((FIXTURES / name).read_text()) for name in ("lme4.json", "pyfixest.json")
)


@pytest.mark.parametrize("case", LME4, ids=lambda case: f"{case['formula']} | {case['absorb']}")
def test_a_mixed_model_is_lmers(panel, case):
    options = {"weights": case["weights"], "absorb": case["absorb"]}
    fit = sw.regress(case["formula"], panel, estimator="full", **options)
    assert fit.variances.to_dict() == pytest.approx(case["variances"], rel=2e-5, abs=1e-6)
    assert_allclose(fit.coef, case["coef"], rtol=1e-5)
    assert_allclose(fit.table().full_se, case["se"], rtol=1e-5)
    assert_allclose(fit.fitted[:5], case["fitted"], atol=1e-5)
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-4)
    for factor, effects in case["effects"].items():
        ours = fit.effects(factor).estimate
        ours.index = [":".join(map(str, np.atleast_1d(label))) for label in ours.index]
        assert_allclose(ours[list(effects)], list(effects.values()), atol=1e-5)


@pytest.mark.parametrize("case", PYFIXEST, ids=lambda case: f"{case['absorb']} {case['cluster']}")
def test_absorbed_fits_and_clustered_errors_are_pyfixests(panel, case):
    options = {"weights": case["weights"], "absorb": case["absorb"]}
    if not case["cluster"]:
        options["se"] = "classical"
    elif len(case["cluster"]) == 1 and not case["absorb"]:
        options["se"] = "cr1"
    fit = sw.regress(
        "y ~ x1 + x2", panel, estimator="full", cluster=case["cluster"] or None, **options
    )
    for column in ("full", "full_se", "full_lower"):
        assert_allclose(fit.table()[column], case[column], rtol=2e-6)


def test_a_spline_beside_a_shrunk_factor_is_mgcvs(panel):
    """gam(y ~ x1 + s(x2, bs = "ps", k = 10) + s(firm, bs = "re"), method = "REML")"""
    data = panel.assign(y=panel.y + np.sin(2 * panel.x2))
    fit = sw.regress("y ~ x1 + s(x2, bs='ps', k=10) + (1|firm)", data, estimator="full")
    (curve,) = fit.curves().values()
    found = [*fit.variances, fit.coef["x1"], curve.edf]
    assert_allclose(found, [0.4628807, 1.603681, 1.084428, 6.243338], rtol=1e-5)
