"""Accuracy of `rates` on events over exposure, against a maximum-likelihood gamma–Poisson fit."""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.stats import nbinom

import shrinkwise as sw

Law = Callable[[np.random.Generator, int], np.ndarray]
Row = dict[str, object]

LAWS: dict[str, Law] = {
    "gamma": lambda rng, n: rng.gamma(5, 1 / 5, n),
    "log-normal": lambda rng, n: rng.lognormal(0, 0.6, n),
    "two groups": lambda rng, n: rng.choice([0.6, 1.6], n, p=[0.6, 0.4]),
    "a few apart": lambda rng, n: np.where(rng.random(n) < 0.05, 4, rng.lognormal(0, 0.05, n)),
}
# No constant was chosen on these.
OTHER_LAWS: dict[str, Law] = {
    "all equal": lambda rng, n: np.ones(n),
    "uniform": lambda rng, n: rng.uniform(0.2, 1.8, n),
    "very skewed": lambda rng, n: rng.gamma(0.5, 2, n),
    "log-t": lambda rng, n: np.exp(0.15 * np.clip(rng.standard_t(3, n), -15, 15)),
    "a few high and low": lambda rng, n: rng.choice([0.2, 1, 3], n, p=[0.03, 0.94, 0.03]),
}
MEAN_COUNTS = (0.5, 2, 10, 50)


def draw(rng: np.random.Generator, law: Law, units: int, mean_count: float):
    """True rates, exposures and counts. The middle 95% of exposures span a factor of 23."""
    truth, exposure = law(rng, units), rng.lognormal(0, 0.8, units)
    exposure *= mean_count / np.mean(exposure * truth)
    return truth, exposure, rng.poisson(truth * exposure)


def gamma_poisson(events: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Posterior means under the gamma prior of greatest likelihood."""

    def deviance(point):
        shape, mean = np.exp(point)
        return -nbinom.logpmf(events, shape, shape / (shape + mean * exposure)).sum()

    start = [1, np.log(events.sum() / exposure.sum())]
    shape, mean = np.exp(minimize(deviance, start, bounds=[(-5, 12), (None, None)]).x)
    return (shape + events) / (shape / mean + exposure)


def _compared(laws: dict[str, Law], rng, units: int, repeats: int) -> Iterator[Row]:
    for name, law in laws.items():
        row: Row = {"law": name}
        for mean_count in MEAN_COUNTS:
            errors, covered = np.zeros(2), []
            for _ in range(repeats):
                truth, exposure, events = draw(rng, law, units, mean_count)
                fit = sw.rates(events=events, exposure=exposure)
                errors += np.mean(([fit.estimate, gamma_poisson(events, exposure)] - truth) ** 2, 1)
                covered.append(np.mean((fit.lower <= truth) & (truth <= fit.upper)))
            row[f"mean count {mean_count}"] = f"{errors[0] / errors[1]:.3f}, {np.mean(covered):.1%}"
        yield row


def laws(rng: np.random.Generator, units: int, repeats: int) -> Iterator[Row]:
    """Squared error over the gamma–Poisson fit's, and coverage."""
    return _compared(LAWS, rng, units, repeats)


def other_laws(rng: np.random.Generator, units: int, repeats: int) -> Iterator[Row]:
    """The same."""
    return _compared(OTHER_LAWS, rng, units, repeats)


def suppression(rng: np.random.Generator, units: int, repeats: int) -> Iterator[Row]:
    """The average estimate over the average truth, less 1, with counts under 10 suppressed."""
    for name, law in LAWS.items():
        results = []
        for _ in range(repeats):
            truth, exposure, events = draw(rng, law, units, mean_count=15)
            is_hidden = events < 10
            given = {"events": np.where(is_hidden, np.nan, events), "exposure": exposure}
            fit, dropped = sw.rates(**given, suppressed=(0, 9)), sw.rates(**given)
            bias = [each.estimate.mean() / truth.mean() - 1 for each in (fit, dropped)]
            covered = (fit.lower <= truth) & (truth <= fit.upper)
            results.append([is_hidden.mean(), *bias, abs(bias[0]), covered[is_hidden].mean()])
        names = ["suppressed", "bias", "bias if dropped", "mean absolute error", "they are covered"]
        yield {"law": name} | dict(zip(names, np.mean(results, axis=0), strict=True))


PARTS = {"laws": laws, "other-laws": other_laws, "suppression": suppression}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(PARTS))
    parser.add_argument("--units", type=int, default=1_000)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for part in given.parts or PARTS:
        rows = PARTS[part](np.random.default_rng(given.seed), given.units, given.repeats)
        table = pd.DataFrame(rows).to_string(index=False, float_format="{:.1%}".format)
        print(table, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
