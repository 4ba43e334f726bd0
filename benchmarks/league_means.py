"""`groups` against lme4 on real populations, and `means` on the same samples' summaries.

python -m benchmarks.league_means [--repeats 20] [--only WORD]
"""

import argparse

import numpy as np

import shrinkwise as sw
from benchmarks.harness import run_r
from benchmarks.populations import TUNED, UNSEEN

_LME4 = """
one <- function(rows) coef(suppressMessages(lme4::lmer(y ~ (1 | g), rows)))$g[, 1]
out <- list(estimate = unname(lapply(split(data.frame(y, g = factor(g)), sample), one)))
"""
_FEWEST_ROWS = 5  # for a standard error on its own
_NO_SPREAD = 1e-3  # of the mean standard error: the small value that a zero must be given as


def error(estimate, truth):
    return np.mean((estimate - truth) ** 2)


def coverage(fit, truth):
    return np.mean((fit.lower <= truth) & (truth <= fit.upper))


def scores(sample, lme4):
    """One sample's errors, coverages and reported gain."""
    truth, table = sample.truth, sample.rows.groupby("g").y.agg(["mean", "std", "sem", "size"])
    rows = sw.groups(sample.rows, value="y", by="g")
    summaries = sw.means(table, estimate="mean", sd="std", n="size")
    enough = (table["size"] >= _FEWEST_ROWS).to_numpy()
    y, se = table["mean"][enough], table["sem"][enough]
    errors = sw.means(estimate=y, se=se.clip(lower=_NO_SPREAD * se.mean()))
    return {
        "ours": error(rows.estimate, truth),
        "lme4": error(np.array(lme4), truth),
        "raw": error(table["mean"], truth),
        "coverage": coverage(rows, truth),
        "reported": rows.risk.relative,
        "summaries": error(summaries.estimate, truth),
        "summaries' coverage": coverage(summaries, truth),
        "errors' coverage": coverage(errors, truth[enough]),
        "total": (errors.estimate - y).sum() / np.sqrt((se**2).sum()),
    }


def row(name, population, repeats):
    """The population's line of the table, and its error over lme4's."""
    samples = [
        population.draw(np.random.default_rng([2027, k, *name.encode()])) for k in range(repeats)
    ]
    rows = {key: np.concatenate([each.rows[key] for each in samples]) for key in "yg"}
    number = np.repeat(np.arange(repeats), [len(each.rows) for each in samples])
    peers = run_r(_LME4, sample=number, **rows)["estimate"]
    each = [scores(sample, peer) for sample, peer in zip(samples, peers, strict=True)]
    mean = {key: np.mean([one[key] for one in each]) for key in each[0]}
    ratio = mean["ours"] / mean["lme4"]
    gaps = [one["ours"] - ratio * one["lme4"] for one in each]
    cells = [
        name,
        len(samples[0].truth),
        f"{ratio:.3f} ± {np.std(gaps) / mean['lme4'] / np.sqrt(repeats):.3f}",
        f"{mean['coverage']:.1%}",
        f"{1 - mean['ours'] / mean['raw']:.2f}",
        f"{1 - mean['reported']:.2f}",
        f"{mean['summaries'] / mean['lme4']:.2f}",
        *(format(mean[key], ".1%") for key in ("summaries' coverage", "errors' coverage")),
        f"{mean['total']:+.1f}",
    ]
    return f"| {' | '.join(map(str, cells))} |", ratio


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--only", default="", help="a word in the names of the populations to run")
    arguments = parser.parse_args()
    for populations in (TUNED, UNSEEN):
        print(
            "\n| Population | Groups | Error over lme4's | Coverage | True gain | Reported "
            "| `sd=`, `n=`: error | Coverage | `se=`: coverage | Total |\n" + "|---" * 10 + "|"
        )
        ratios = []
        for name, population in populations.items():
            if arguments.only in name:
                line, ratio = row(name, population, arguments.repeats)
                print(line, flush=True)
                ratios.append(ratio)
        if ratios:
            print(f"\nGeometric mean {np.exp(np.mean(np.log(ratios))):.3f}")
