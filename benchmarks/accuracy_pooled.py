"""Coverage of the intervals for the pooled effect, for τ and for a new unit.

Run ``python -m benchmarks.accuracy_pooled [few] [others] [--replicates N]``.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logit

import shrinkwise as sw

Row = dict[str, object]
# A fit; the truth of its last coefficient, and of τ; and the distribution of a new unit's value.
Case = tuple[sw.MeansFit, float, float, Callable[[float], float]]
Draw = Callable[[np.random.Generator], Case]

STUDIES, TAUS = (3, 5, 10), (0.15, 0.4)
ERRORS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "similar": lambda rng, count: rng.uniform(0.1, 0.5, count),
    "one dominant": lambda rng, count: np.append(0.04, np.full(count - 1, 0.35)),
}
FEWER_FOR_OTHERS = 4  # their fits are dearer


def few_studies(rng: np.random.Generator, count: int, errors: str, tau: float) -> Row:
    se = ERRORS[errors](rng, count)
    y = rng.normal(0, np.hypot(se, tau))
    fit = sw.means(estimate=y, se=se, method="reml")
    pooled, weights = fit.coefficients().iloc[0], 1 / (se**2 + fit.prior.cov[0, 0])
    z, q = abs(pooled.estimate) / pooled.se, weights @ (y - pooled.estimate) ** 2 / (count - 1)
    return covered((fit, 0, tau, stats.norm(0, tau).cdf)) | {
        "± 1.96 se": z < 1.96,
        "Hartung–Knapp": z < stats.t.ppf(0.975, count - 1) * np.sqrt(max(q, 1)),
    }


def covered(case: Case) -> Row:
    fit, coefficient, tau, cdf = case
    last, spread = fit.coefficients().iloc[-1], fit.heterogeneity()
    return {
        "coefficient": last.lower < coefficient < last.upper,
        "τ": spread.tau_lower <= tau <= spread.tau_upper,
        "new unit": cdf(spread.new_upper) - cdf(spread.new_lower),
    }


def of_means(rng: np.random.Generator, count: int, law: stats.rv_continuous, method: str) -> Case:
    se = ERRORS["similar"](rng, count)
    fit = sw.means(estimate=rng.normal(law.rvs(count, rng), se), se=se, method=method)
    return fit, law.mean(), law.std(), law.cdf


def with_factor(rng: np.random.Generator) -> Case:
    level, se = np.arange(12) % 2, ERRORS["similar"](rng, 12)
    table = {"y": rng.normal(0.5 * level, np.hypot(se, 0.3)), "se": se, "g": level}
    fit = sw.means(table, estimate="y", se="se", covariates="~ C(g)")
    return fit, 0.5, 0.3, stats.norm(0.25, 0.3).cdf


def of_rare_counts(rng: np.random.Generator) -> Case:
    law, trials = stats.beta(3, 297), rng.integers(30, 300, 20)
    fit = sw.rates(successes=rng.binomial(trials, law.rvs(20, rng)), trials=trials)
    return fit, logit(law.mean()), law.std() / law.mean(), law.cdf


def of_events(rng: np.random.Generator, count: int, suppressed: tuple[int, int] | None) -> Case:
    law, exposure = stats.gamma(6, scale=1 / 6), rng.uniform(1, 20, count)
    events = rng.poisson(exposure * law.rvs(count, rng))
    if suppressed:
        events = np.where(events <= suppressed[1], np.nan, events)
    fit = sw.rates(events=events, exposure=exposure, suppressed=suppressed)
    return fit, np.log(law.mean()), law.std() / law.mean(), law.cdf


def of_odds_ratios(rng: np.random.Generator) -> Case:
    law, n = stats.norm(-0.5, 0.4), rng.integers(50, 500, 5)
    odds = 0.25 * np.exp(law.rvs(5, rng))
    treated, control = (rng.binomial(n, odds / (1 + odds)), n), (rng.binomial(n, 0.2), n)
    table = sw.effects(measure="log-odds-ratio", treated=treated, control=control)
    return sw.means(table, estimate="effect", se="se"), law.mean(), law.std(), law.cdf


NORMAL, SKEWED = stats.norm(0, 0.3), stats.expon(0, 0.5)
OTHERS: dict[str, Draw] = {
    **{
        f"{method}, {count} studies": partial(of_means, count=count, law=NORMAL, method=method)
        for method, count in (("auto", 3), ("ml", 3), ("sure", 3), ("james-stein", 5))
    },
    "auto, 5 odds ratios": of_odds_ratios,
    "auto, a factor's contrast, 12 studies": with_factor,
    "auto, 50 skewed effects": partial(of_means, count=50, law=SKEWED, method="auto"),
    "auto, 20 rare counts": of_rare_counts,
    "auto, 20 Poisson counts": partial(of_events, count=20, suppressed=None),
    "auto, 60 of them, half suppressed": partial(of_events, count=60, suppressed=(0, 9)),
}


def few(replicates: int) -> Iterator[Row]:
    for count, errors, tau in product(STUDIES, ERRORS, TAUS):
        rng = np.random.default_rng([count, round(10 * tau)])
        rows = pd.DataFrame([few_studies(rng, count, errors, tau) for _ in range(replicates)])
        yield {"studies": count, "errors": errors, "true τ": tau, **rows.mean()}


def others(replicates: int) -> Iterator[Row]:
    for name, draw in OTHERS.items():
        rng = np.random.default_rng(0)
        rows = pd.DataFrame([covered(draw(rng)) for _ in range(replicates // FEWER_FOR_OTHERS)])
        yield {"fit": name, **rows.mean()}


if __name__ == "__main__":
    parts = {"few": few, "others": others}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="few, others; by default both")
    parser.add_argument("--replicates", type=int, default=500)
    options = parser.parse_args()
    for part in options.parts or parts:
        table = pd.DataFrame(parts[part](options.replicates))
        print(table.round(3).to_string(index=False), flush=True)
