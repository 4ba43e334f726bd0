"""Accuracy and coverage of `means` and `rates`, by simulation.

    python -m benchmarks.accuracy_means [PART ...] [--effort 1]

Each line gives Monte Carlo standard errors after ±. Seeds differ from those used for tuning.
"""

import argparse
import warnings

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

import shrinkwise as sw
from benchmarks.harness import CONDA_RSCRIPT, run_r
from benchmarks.scenarios import DEPENDENT_ERRORS, SCENARIOS, beta_binomial_estimates
from benchmarks.speed_means import MASHR

RIVALS = ["reml", "sure", "scale-mixture", "npmle"]


def repeat(work, count, *key):
    """`work(rng)` for `count` seeds, as an array with a row for each."""

    def one(number):
        warnings.simplefilter("ignore", sw.ShrinkwiseWarning)  # a SURE with no minimum says so
        seed = [2027, number, *"".join(map(str, key)).encode()]
        return work(np.random.default_rng(seed))

    return np.array(Parallel(n_jobs=-1)(delayed(one)(k) for k in range(max(round(count), 3))))


def ratio(top, bottom):
    value = top.mean() / bottom.mean()
    return f"{value:.3f} ± {(top - value * bottom).std() / bottom.mean() / np.sqrt(len(top)):.3f}"


def mean(values):
    return f"{values.mean():.3f} ± {values.std() / np.sqrt(len(values)):.3f}"


def error(estimate, data):
    return np.mean((np.reshape(estimate, data.truth.shape) - data.truth) ** 2)


def covered(fit, truth):
    return (fit.lower <= truth) & (truth <= fit.upper)


def risks(effort):
    """The default's squared error over the best of four single methods with the same options."""
    plans = [(30, 1, 400), (300, 1, 100), (3_000, 1, 16), (30, 2, 60), (300, 2, 20)]
    for n, d, count in [*plans, (30, 5, 24), (300, 5, 8), (300, 20, 3)]:
        for name, scenario in SCENARIOS.items():

            def work(rng, scenario=scenario, n=n, d=d):
                data = scenario.draw(rng, n, d)
                fits = [data.fit(scenario.follows, method=each) for each in ["auto", *RIVALS]]
                raw = data.variance.mean()
                return [error(fit.estimate, data) for fit in fits] + [
                    fits[0].risk.shrunk * raw / d,
                    raw,
                ]

            table = repeat(work, count * effort, name, n, d).T
            best = 1 + table[1:5].mean(axis=1).argmin()
            yield (
                f"N={n} d={d} {name}: {ratio(table[0], table[best])} of {RIVALS[best - 1]}; "
                f"of raw {ratio(table[0], table[6])}, reported {ratio(table[5], table[6])}"
            )


def against_reml(effort):
    """Very few units, and standard errors that were computed from the estimates."""
    for n in (5, 10):
        for name, scenario in SCENARIOS.items():

            def work(rng, scenario=scenario, n=n):
                data = scenario.draw(rng, n)
                follows = scenario.follows
                return [error(data.fit(follows, method=m).estimate, data) for m in ("auto", "reml")]

            yield f"N={n} {name}: {ratio(*repeat(work, 200 * effort, name, n).T)} of reml"
    for name, draw in DEPENDENT_ERRORS.items():

        def work(rng, draw=draw):
            truth, y, var = draw(rng, 300)
            fits = [sw.means(estimate=y, var=var, method=each) for each in ("auto", "reml")]
            return [np.mean((fit.estimate - truth) ** 2) for fit in fits]

        yield f"N=300 {name}: {ratio(*repeat(work, 100 * effort, name).T)} of reml"


def coverage(effort):
    """95% intervals: overall, in the worst third by standard error, and their width over raw."""
    plans = [(10, 1, 300), (30, 1, 120), (300, 1, 40), (3_000, 1, 16)]
    for n, d, count in [*plans, (10, 2, 60), (30, 2, 24), (300, 2, 8), (100, 5, 6), (300, 20, 3)]:
        for name, scenario in SCENARIOS.items():

            def work(rng, scenario=scenario, n=n, d=d):
                data = scenario.draw(rng, n, d)
                fit = data.fit(scenario.follows)
                inside = covered(fit, data.truth)[np.argsort(data.variance, kind="stable")]
                width = np.mean(fit.upper - fit.lower) / (3.92 * np.sqrt(data.variance).mean())
                return [inside.mean(), width, *(part.mean() for part in np.array_split(inside, 3))]

            table = repeat(work, count * effort, name, n, d).T
            worst = table[2 + table[2:].mean(axis=1).argmin()]
            width = table[1].mean()
            yield f"N={n} d={d} {name}: {mean(table[0])}; third {mean(worst)}; width {width:.2f}"


def decisions(effort):
    """Coverage of rank intervals and of totals, false discoveries at 10%, and calibration."""
    for n in (30, 300):
        for name in ("normal", "heavy tails", "sparse", "two clusters", "sparse, wide errors"):

            def work(rng, name=name, n=n):
                data = SCENARIOS[name].draw(rng, n)
                fit, truth = data.fit(False), data.truth[:, 0]
                ranks, jitter = fit.ranks(), 1e-12 * rng.normal(size=n)
                true_ranks = stats.rankdata(-truth - jitter)
                row = [np.mean((ranks.rank_lower <= true_ranks) & (true_ranks <= ranks.rank_upper))]
                for chosen in (fit.select(top=n // 10), np.ones(n, bool)):
                    total = fit.total(chosen)
                    row.append(total.lower <= truth[chosen].sum() <= total.upper)
                found, stated = fit.select(fdr=0.1), fit.prob_above(0)[:, 0]
                bins = np.minimum(stated * 5, 4).astype(int)
                gaps = np.bincount(bins, stated - (truth > 0), 5) / n
                return [*row, np.sum(truth[found] <= 0) / max(found.sum(), 1), *gaps]

            table = repeat(work, 200 * effort, name, n).T
            yield (
                f"N={n} {name}: ranks {mean(table[0])}; winners' total {mean(table[1])}; "
                f"total of all {mean(table[2])}; false discoveries {mean(table[3])}; "
                f"calibration error {np.abs(table[4:].mean(axis=1)).sum():.3f}"
            )


def zeros(effort):
    """False discoveries at 10% and the share of real gains found, by the share of exact zeros."""
    laws = {
        "gains": lambda rng, n: rng.gamma(6, 0.45, n),
        "both signs": lambda rng, n: rng.laplace(0, 1.6, n),
    }
    cases = [(name, share) for name in laws for share in (0, 0.5, 0.8)] + [("gains", 1)]
    for n, count in [(5, 600), (20, 200), (100, 100), (1_000, 20)]:
        for name, share in cases:

            def work(rng, law=laws[name], share=share, n=n):
                truth = np.where(rng.random(n) < share, 0, law(rng, n))
                se = rng.lognormal(0, 0.3, n)
                found = truth[sw.means(estimate=rng.normal(truth, se), se=se).select(fdr=0.1)]
                return [np.sum(found <= 0) / max(len(found), 1), np.sum(found > 0), sum(truth > 0)]

            false, found, real = repeat(work, count * effort, name, share, n).T
            power = found.sum() / max(real.sum(), 1)
            yield f"N={n} {name}, {share:.0%} zeros: false {mean(false)}; found {power:.2f}"


def rare_events(effort):
    """Mean count 0.5: the expected total, the error against a beta-binomial fit, and coverage."""
    laws = {
        "beta(0.5)": lambda rng, n: rng.beta(0.5, 200, n),
        "beta(5)": lambda rng, n: rng.beta(5, 2_000, n),
        "no spread": lambda rng, n: np.full(n, 0.0025),
        "hot spots": lambda rng, n: rng.choice([0.001, 0.03], n, p=[0.95, 0.05]),
    }
    for n in (100, 1_000):
        for name, law in laws.items():

            def work(rng, law=law, n=n):
                trials, truth = rng.integers(20, 380, n), law(rng, n)
                hits = rng.binomial(trials, truth)
                fit = sw.rates(successes=hits, trials=trials)
                both = fit.estimate, beta_binomial_estimates(hits, trials)
                errors = [np.mean((each - truth) ** 2) for each in both]
                return [
                    *errors,
                    abs(fit.estimate @ trials / hits.sum() - 1),
                    covered(fit, truth).mean(),
                ]

            table = repeat(work, 100 * effort, name, n).T
            yield (
                f"N={n} {name}: error {ratio(table[0], table[1])}; total off by "
                f"{mean(table[2])}; coverage {mean(table[3])}"
            )


_METAFOR = """
control <- list(stepadj = 0.5, maxiter = 1e4)
one <- function(r) metafor::blup(metafor::rma(y[r, ], v[r, ], control = control))$pred
out <- list(metafor = t(sapply(seq_len(nrow(y)), one)))
"""
_ASHR_AND_MIXSQP = """
ash <- function(r)
  ashr::get_pm(ashr::ash(y[r, ], sqrt(v[r, ]), mode = "estimate", mixcompdist = "normal"))
npmle <- function(r) {
  grid <- seq(min(y[r, ]), max(y[r, ]), length.out = 200)
  logs <- dnorm(outer(y[r, ], grid, "-") / sqrt(v[r, ]), log = TRUE)
  L <- exp(logs - apply(logs, 1, max))
  shares <- mixsqp::mixsqp(L, control = list(verbose = FALSE))$x
  c(L %*% (shares * grid)) / c(L %*% shares)
}
out <- list(ashr = t(sapply(seq_len(nrow(y)), ash)), mixsqp = t(sapply(seq_len(nrow(y)), npmle)))
"""
_MASH_EACH = """
one <- function(r) fit_mash(y[r, , ], sqrt(v[r, ]) + 0 * y[r, , ], 0.3)
out <- list(mashr = lapply(seq_len(nrow(y)), one))
"""


def peers(effort):
    """Error above the Bayes rule's, in raw errors, averaged over the scenarios at N = 300."""
    for d, count in [(1, 10), (2, 4), (5, 2), (20, 1)]:
        rng = np.random.default_rng([2027, d])
        scenarios = [
            each for each in SCENARIOS.values() for _ in range(max(round(count * effort), 1))
        ]
        sets = [each.draw(rng, 300, d) for each in scenarios]
        given = {"y": np.squeeze([each.y for each in sets]), "v": [each.variance for each in sets]}
        estimates = {
            "ours": [
                each.fit(how.follows).estimate for each, how in zip(sets, scenarios, strict=True)
            ],
            "ours without follow=": [each.fit(False).estimate for each in sets],
        }
        if d == 1:
            estimates |= run_r(_METAFOR, **given) | run_r(_ASHR_AND_MIXSQP, CONDA_RSCRIPT, **given)
        else:
            estimates |= run_r(MASHR + _MASH_EACH, CONDA_RSCRIPT, **given)
        for name, each in estimates.items():
            excess = [
                np.mean((np.reshape(estimate, data.y.shape) - data.bayes) ** 2)
                / data.variance.mean()
                for estimate, data in zip(each, sets, strict=True)
            ]
            yield f"d={d} {name}: {np.mean(excess):.4f}"


PARTS = {
    each.__name__: each
    for each in (risks, against_reml, coverage, decisions, zeros, rare_events, peers)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies the repeats")
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        print(f"\n{PARTS[part].__doc__}")
        for line in PARTS[part](arguments.effort):
            print(line, flush=True)
