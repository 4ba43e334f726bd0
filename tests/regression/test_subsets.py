"""The subset search against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shrinkwise as sw
from shrinkwise.data.table import Table
from shrinkwise.regression.estimators import subsets

FORMULA = "y ~ a + b + c + d + g + h + a:g + a:b + g:h"


def random_frame(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(90, 4)) + rng.uniform(0, 3) * rng.normal(size=(90, 1))
    frame = pd.DataFrame(x, columns=list("abcd"))
    frame = frame.assign(g=np.resize(list("pqr"), 90), h=np.resize(list("stuv"), 90))
    effects = np.column_stack([x, frame.g == "q", (frame.g == "r") * frame.a, frame.a * frame.b])
    return frame.assign(y=effects @ rng.normal(0, 0.3, 7) + rng.normal(size=90))


def all_scores(fit, frame, price, keep=()):
    """The criterion of each subset of terms that respects the hierarchy."""
    design = fit.model.design
    matrix, scores = design.matrix(Table.of(frame)), {}
    for chosen in itertools.product([False, True], repeat=len(design.labels)):
        labels = frozenset(itertools.compress(design.labels, chosen))
        if {part for label in labels for part in label.split(":")} | set(keep) <= labels:
            columns = np.column_stack(
                [np.ones(len(frame)), matrix[:, np.repeat(chosen, design.widths)]]
            )
            error = np.linalg.lstsq(columns, frame.y)[1][0]
            scores[labels] = len(frame) * np.log(error) + price * columns.shape[1]
    return scores


@settings(max_examples=60)
@given(
    st.integers(0, 10**6), st.sampled_from(["aic", "bic"]), st.sampled_from([[], ["d"], ["a:g"]])
)
def test_branch_and_bound_equals_enumeration(seed, criterion, keep):
    frame = random_frame(seed)
    fit = sw.regress(FORMULA, frame, estimator="sub", select=criterion, keep=keep)
    scores = all_scores(fit, frame, 2 if criterion == "aic" else np.log(90), keep)
    assert set(fit.sub_terms) == min(scores, key=scores.get)


@pytest.mark.parametrize("seed", range(12))
def test_past_the_budget_no_single_move_or_swap_gains(seed, monkeypatch):
    monkeypatch.setattr(subsets, "WORK_BUDGET", 0)
    frame = random_frame(seed)
    fit = sw.regress(FORMULA, frame, estimator="sub")
    scores, found = all_scores(fit, frame, 2), frozenset(fit.sub_terms)
    near = [terms for terms in scores if len(terms - found) <= 1 and len(found - terms) <= 1]
    assert found == min(near, key=scores.get)
    assert "stepwise" in fit.summary().facts["Sub-model"]


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_forty_five_terms_are_searched_exactly(rng, correlation):
    lags = abs(np.subtract.outer(range(45), range(45)))
    x = rng.normal(size=(300, 45)) @ np.linalg.cholesky(correlation**lags).T
    y = x @ rng.normal(0, 0.08, 45) + rng.normal(size=300)
    fit = sw.regress(np.column_stack([y, x]), estimator="positive")
    assert "exact search" in fit.summary().facts["Sub-model"]


def test_many_terms_fall_back_to_stepwise(simulate):
    fit = sw.regress("y ~ .", simulate(2000, [0.5] * 5 + [0] * 95), estimator="sub", select="bic")
    assert fit.sub_terms[:5] == ["x1", "x2", "x3", "x4", "x5"]
    assert len(fit.sub_terms) < 9
    assert fit.summary().values["exact_selection"] is False
