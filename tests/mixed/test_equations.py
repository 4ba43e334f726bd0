"""The sparse equations against dense algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import minimize

from shrinkwise.core.blocks import InMemory
from shrinkwise.core.errors import ShrinkwiseError, ShrinkwiseWarning
from shrinkwise.formula.grouping import split_grouping
from shrinkwise.mixed import components, crossed
from shrinkwise.mixed.components import EXACT, fit_components
from shrinkwise.mixed.equations import Assumptions, Combinations, MixedEquations
from shrinkwise.mixed.laplace import LaplaceModel
from shrinkwise.mixed.links import LINKS
from shrinkwise.mixed.rows import MixedRows, Observations
from shrinkwise.mixed.sums import BlockSums, OuterTerms, indicators

SHAPES = ["one", "nested", "three nested", "crossed", "nested and crossed", "three crossed"]


def design(shape, seed, rows=150, inner=24):
    rng = np.random.default_rng(seed)
    first = rng.integers(inner, size=rows)
    other = [rng.integers(size, size=rows) for size in (inner // 3, 5)]
    codes = {
        "one": [first],
        "nested": [first // 4, first],
        "three nested": [first, first // 2, first // 6],
        "crossed": [first, other[0]],
        "nested and crossed": [first, other[0], first // 3],
        "three crossed": [other[1], first, other[0]],
    }[shape]
    sizes = tuple(int(each.max()) + 1 for each in codes)
    z = np.hstack([np.eye(size)[each] for each, size in zip(codes, sizes, strict=True)])
    x = np.column_stack([np.ones(rows), rng.normal(size=(rows, 2))])
    weight = rng.uniform(0.5, 2, rows)
    signal = x @ [0.3, 0.5, -0.2] + z @ rng.normal(0, rng.choice([0.1, 0.7]), z.shape[1])
    return codes, sizes, z, x, weight, signal, rng


def equations(codes, sizes, x, y, weight, **assumed):
    sums = BlockSums.of(np.vstack([x.T, y]), weight, codes, sizes).finished()
    return MixedEquations(sums, Assumptions(tuple("abc"[: len(sizes)]), **assumed))


@given(st.sampled_from(SHAPES), st.integers(0, 10_000))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_effects_and_covariances_equal_the_dense_ones(shape, seed):
    codes, sizes, z, x, weight, y, rng = design(shape, seed)
    ratios = rng.uniform(0.01, 3, len(sizes))
    solution = equations(codes, sizes, x, y, weight, knows_scale=True).solved(ratios)
    both = np.hstack([z, x])
    prior = np.append(1 / np.repeat(ratios, sizes), np.zeros(3))
    cov = np.linalg.inv(both.T * weight @ both + np.diag(prior))
    np.testing.assert_allclose(np.hstack(solution.effects), cov @ (weight * y @ both), atol=1e-9)
    np.testing.assert_allclose(solution.variances, np.diag(cov)[:-3])
    left, right = (Combinations(sparse.csr_array(z[at]), x[at]) for at in (slice(9), slice(9, 18)))
    expected = np.diag(both[:9] @ cov @ both[9:18].T)
    np.testing.assert_allclose(solution.covariances(left, right), expected, atol=1e-10)
    draws = np.vstack(solution.draws(4_000, rng))
    assert np.abs(np.cov(draws) - cov).max() < 0.12 * cov.max()


@given(st.sampled_from(SHAPES), st.integers(0, 10_000), st.booleans(), st.booleans())
@settings(max_examples=25, deadline=None, derandomize=True)
def test_no_nearby_variances_have_a_lower_deviance(shape, seed, is_restricted, knows_scale):
    codes, sizes, z, x, weight, signal, rng = design(shape, seed, rows=80)
    y = rng.normal(signal, weight**-0.5)

    def deviance(ratios):
        cov = z * np.repeat(ratios, sizes) @ z.T + np.diag(1 / weight)
        weighted = np.linalg.solve(cov, x)
        residual = y - x @ np.linalg.solve(x.T @ weighted, y @ weighted)
        squares, value = residual @ np.linalg.solve(cov, residual), np.linalg.slogdet(cov)[1]
        if is_restricted:
            value += np.linalg.slogdet(x.T @ weighted)[1]
        freedom = len(y) - 3 if is_restricted else len(y)
        return value + (squares if knows_scale else freedom * np.log(squares))

    assumed = {"knows_scale": knows_scale, "is_restricted": is_restricted}
    ratios = fit_components(equations(codes, sizes, x, y, weight, **assumed), EXACT).ratios
    for step in 1e-3 * np.vstack([np.eye(len(sizes)), -np.eye(len(sizes))]):
        assert deviance(np.maximum(ratios + step, 0)) >= deviance(ratios) - 1e-9


@pytest.mark.parametrize("shape", ["crossed", "three crossed"])
def test_conjugate_gradients_agree_with_the_dense_factor(shape, monkeypatch):
    codes, sizes, _, x, weight, signal, rng = design(shape, 3, rows=3_000, inner=300)
    y = rng.normal(signal, weight**-0.5)
    exact = fit_components(equations(codes, sizes, x, y, weight, knows_scale=False), EXACT)
    monkeypatch.setattr(crossed, "MOST_DENSE_LEVELS", 10)
    found = fit_components(equations(codes, sizes, x, y, weight, knows_scale=False), EXACT)
    assert not found.solution.solver.is_exact
    np.testing.assert_allclose(found.variances, exact.variances, rtol=0.03)
    np.testing.assert_allclose(
        found.solution.effects.levels, exact.solution.effects.levels, atol=0.01
    )
    np.testing.assert_allclose(found.solution.variances, exact.solution.variances, rtol=0.15)


def test_outer_terms_give_the_sums_of_their_rows():
    codes, sizes, _, x, weight, y, rng = design("nested and crossed", 0)
    traits = rng.normal(size=(sizes[0], 2))
    outer = OuterTerms((indicators(np.arange(sizes[0]) // 3, sizes[2]),), traits)
    inner = BlockSums.of(np.vstack([x.T, y]), weight, codes[:2], sizes[:2]).finished()
    found = outer.extended(inner)
    direct = BlockSums.of(np.vstack([x.T, traits[codes[0]].T, y]), weight, codes, sizes).finished()
    np.testing.assert_allclose(found.between.toarray(), direct.between.toarray())
    np.testing.assert_allclose(found.by_level, direct.by_level)
    np.testing.assert_allclose(found.gram, direct.gram)


@pytest.mark.parametrize(("family", "shape"), [("binomial", "crossed"), ("poisson", "nested")])
def test_laplace_finds_the_least_of_its_deviance(family, shape):
    codes, sizes, z, x, _, signal, rng = design(shape, 4, rows=300)
    link = LINKS[family]
    mean = link.mean(signal)
    y = rng.binomial(1, mean) if family == "binomial" else rng.poisson(mean)

    def deviance(point):
        scaled, modes = z * np.repeat(point[3:], sizes), np.zeros(z.shape[1])
        for _ in range(10):
            predictor = x @ point[:3] + scaled @ modes
            fitted = link.mean(predictor)
            hessian = scaled.T * link.variance(fitted) @ scaled + np.eye(len(modes))
            modes += np.linalg.solve(hessian, (y - fitted) @ scaled - modes)
        data = 2 * np.sum(link.cumulant(predictor) - y * predictor)
        return data + modes @ modes + np.linalg.slogdet(hessian)[1]

    def read(_):
        return Observations(np.vstack([x.T, y]), None, 0.0, codes)

    rows, outer = MixedRows(InMemory(y), read, sizes, 3), OuterTerms((), np.empty((sizes[0], 0)))
    assumptions = Assumptions(("a", "b"), knows_scale=True, is_restricted=False)
    found = LaplaceModel(rows, outer, link, 0.0).fit(assumptions, EXACT).components
    point = np.append(found.solution.effects.coef, np.sqrt(found.variances))
    np.testing.assert_allclose(minimize(deviance, point, tol=1e-4).x, point, atol=1e-3)


def test_a_factor_that_the_columns_explain_is_refused():
    codes, sizes, z, _, weight, y, rng = design("crossed", 0)
    x = np.column_stack([np.ones(len(y)), z[:, sizes[0] + 1 :]])
    with pytest.raises(ShrinkwiseError, match="every level of 'b'"):
        fit_components(equations(codes, sizes, x, rng.normal(y), weight, knows_scale=False), EXACT)


def test_a_search_that_runs_out_of_steps_warns(monkeypatch):
    codes, sizes, _, x, weight, y, rng = design("crossed", 0)
    monkeypatch.setattr(components, "_MOST_STEPS", 1)
    with pytest.warns(ShrinkwiseWarning, match="'a', 'b' did not converge"):
        fit_components(equations(codes, sizes, x, rng.normal(y), weight, knows_scale=False), EXACT)


@pytest.mark.parametrize(
    ("text", "rest", "labels"),
    [
        ("y ~ x + (1|g)", "y~x", ["g"]),
        ("~ (1 | a/b) + x", "~1+x", ["a", "b:a"]),
        ("y ~ 0 + x + (1|a:b) + (1|b:a)", "y~0+x", ["a:b"]),
        ("(1|`my school`) + (1|class) + (1|factor(año))", "1", ["my school", "class", "año"]),
        ("y ~ I((a > 0) | (b > 0)) + (a + b)", "y~I((a>0)|(b>0))+(a+b)", []),
    ],
)
def test_grouping_terms_are_split_off(text, rest, labels):
    found, terms = split_grouping(text)
    assert (found.replace(" ", ""), [term.label for term in terms]) == (rest, labels)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ (x|g)", "random slopes"),
        ("y ~ (1 + x || g)", "random slopes"),
        ("y ~ (0 + log(x) | g)", "random slopes"),
        ("y ~ x:(1|g)", "on its own"),
        ("y ~ (1|a + b)", "must name columns"),
    ],
)
def test_other_grouping_terms_are_refused(text, message):
    with pytest.raises(ShrinkwiseError, match=message):
        split_grouping(text)
