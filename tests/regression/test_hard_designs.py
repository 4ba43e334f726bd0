"""Rows that cross-validation cannot predict, and columns that all but repeat each other."""

import numpy as np
import pandas as pd
import pytest

import shrinkwise as sw

pytestmark = pytest.mark.filterwarnings("ignore::shrinkwise.ShrinkwiseWarning")


def levels_seen_once(rng):
    level = np.r_[np.repeat(range(3), 100), range(3, 30)]
    effect = np.r_[0, 1, 2, rng.normal(0, 30, 27)][level]
    train, new = (pd.DataFrame({"x": rng.normal(size=327), "g": level}) for _ in range(2))
    return train.assign(y=rng.normal(train.x + effect)), new, new.x + effect


def one_far_row(distance):
    def draw(rng):
        rows = pd.DataFrame(rng.normal(size=(700, 8))).add_prefix("x")
        rows.loc[0, "x0"] = distance
        mean = rows.x0 + rows.x1 + rows.x2 / 2
        return rows.assign(y=rng.normal(mean))[:200], rows[200:], mean[200:]

    return draw


@pytest.mark.parametrize(
    ("formula", "draw"),
    [
        ("y ~ x + C(g)", levels_seen_once),
        ("y ~ .", one_far_row(1e2)),
        ("y ~ .", one_far_row(1e6)),
        ("y ~ .", one_far_row(1e9)),
        ("y ~ . + s(x0)", one_far_row(1e3)),
    ],
)
def test_the_blend_is_as_good_as_the_full_model(rng, formula, draw):
    errors = []
    for _ in range(12):
        train, new, mean = draw(rng)
        fits = [sw.regress(formula, train, estimator=name) for name in ("blend", "full")]
        errors.append([np.mean((fit.predict(new) - mean) ** 2) for fit in fits])
    blend, full = np.mean(errors, axis=0)
    assert blend < 1.1 * full


@pytest.mark.parametrize("estimator", ["lasso", "ridge"])
@pytest.mark.parametrize("count", [50, 160])
def test_a_path_passes_its_least_error(rng, estimator, count):
    """Spectra: smooth curves, in whose faint wiggles the response lies."""
    orders = np.arange(12)
    amounts = rng.normal(size=(count, 12))
    spectra = amounts * 0.4**orders @ np.cos(np.outer(orders, np.linspace(0, np.pi, 60)))
    spectra += rng.normal(0, 1e-5, spectra.shape)
    y = amounts[:, :9].sum(axis=1) + rng.normal(0, 0.3, count)
    errors = sw.regress(np.c_[y, spectra], estimator=estimator).path(estimator).errors.cv_error
    assert errors.idxmin() > errors.index.min()
    assert errors.min() < 0.3


def test_near_collinear_terms_are_named(data, rng):
    data["age"] = data.x1 + data.t + rng.normal(0, 0.05, len(data))
    (note,) = sw.regress("y ~ x1 + t + age + x8", data).summary().notes[-1:]
    others = np.c_[np.ones(len(data)), data[["t", "age", "x8"]]]
    inflation = data.x1.var(ddof=0) * len(data) / np.linalg.lstsq(others, data.x1)[1].item()
    assert f"x1 ({inflation:,.0f}×, with " in note
    assert "x8" not in note
    assert "collinear" not in sw.regress("y ~ t + I(t**2) + x1 * g", data).summary()


def test_the_summary_names_only_sub_models_with_weight(simulate):
    named = []
    for coefficients in [[0.4] * 12, [2, 2] + [0] * 18] * 3:
        fit = sw.regress("y ~ .", simulate(150, coefficients))
        for search in ("aic", "bic"):
            named.append(search.upper() in fit.summary().facts.get("Sub-model", ""))
            assert named[-1] == (fit.blend_weights.filter(like=search).max() >= 0.005)
    assert set(named) == {True, False}
