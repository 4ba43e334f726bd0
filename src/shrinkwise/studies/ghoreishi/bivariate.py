"""The simulation: the risk of SURE, moments and ML beside the oracle's (the paper's Table 1)."""

from collections.abc import Iterable, Sequence
from functools import partial

import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import check_whole
from shrinkwise.studies.ghoreishi.figures import excess_against_size
from shrinkwise.studies.ghoreishi.scenarios import (
    METHODS,
    PAPER_SCENARIOS,
    STRONG,
    WRONG_PRIOR,
    BivariateDesign,
    Scenario,
)
from shrinkwise.studies.options import Progress, checked_progress, checked_sizes
from shrinkwise.studies.simulation import LEAST_REPEATS, simulate, standard_error
from shrinkwise.studies.study import Study

GROWING_SIZES = (25, 100, 400, 1600)  # a fourfold step halves an estimate's error
MOST_EXTRA_REPEATS = 200  # what the paper lacks shows clearly by then
_LEAST_SIZE = 5  # one more unit than the prior has parameters


def bivariate(
    *,
    seed: int = 0,
    repeats: int = 500,
    sizes: Iterable[int] = (50, 200),
    progress: Progress | None = None,
) -> Study:
    """Simulate the risk of shrinking two correlated outcomes.

    Scenarios I, II and III are the paper's, with strong, moderate and weak correlation. In the
    added scenario "wrong prior", precise units have larger true values than noisy ones. The
    oracle picks the centre and diagonal Λ with the least true loss on each data set. The Bayes
    rule knows the true prior.

    Parameters
    ----------
    seed : int, default 0
    repeats : int, default 500
        Data sets for each scenario and size; the paper has 10,000. The wrong prior and the
        table `growth` take at most 200.
    sizes : list of int, default (50, 200)
        The numbers of units in the table `risk`.
    progress : callable, optional
        Called as ``progress(done, total)``.

    Returns
    -------
    Study
        `risk` is the mean of ‖estimate − θ‖² with its Monte Carlo error `se`, and the `excess`
        over the oracle's with its own, smaller, error. The table and the figure `growth` follow
        scenario I and the wrong prior from 25 units to 1,600.
    """
    check_whole("seed", seed, 0)
    check_whole("repeats", repeats, LEAST_REPEATS)
    sizes = checked_sizes(sizes, least=_LEAST_SIZE)
    extra_repeats = min(repeats, MOST_EXTRA_REPEATS)
    main = _plan(PAPER_SCENARIOS, sizes, repeats) | _plan([WRONG_PRIOR], sizes, extra_repeats)
    growing = _plan([STRONG, WRONG_PRIOR], GROWING_SIZES, extra_repeats)
    losses = simulate(growing | main, seed, checked_progress(progress))
    risk, growth = _risk_table(main, losses), _risk_table(growing, losses)
    return Study({"risk": risk, "growth": growth}, {"growth": partial(excess_against_size, growth)})


def _plan(
    scenarios: Sequence[Scenario], sizes: Sequence[int], repeats: int
) -> dict[BivariateDesign, int]:
    return {BivariateDesign(scenario, size): repeats for scenario in scenarios for size in sizes}


def _risk_table(
    plan: dict[BivariateDesign, int], losses: dict[BivariateDesign, Floats]
) -> pd.DataFrame:
    # A design that is in both plans was run once, for the larger number of repeats.
    parts = [_risks(design, losses[design][:repeats]) for design, repeats in plan.items()]
    return pd.concat(parts, ignore_index=True)


def _risks(design: BivariateDesign, losses: Floats) -> pd.DataFrame:
    excess = losses - losses[:, [METHODS.index("oracle")]]
    return pd.DataFrame(
        {
            "scenario": design.scenario.name,
            "N": design.size,
            "repeats": len(losses),
            "method": METHODS,
            "risk": losses.mean(axis=0),
            "se": standard_error(losses),
            "excess": excess.mean(axis=0),
            "excess_se": standard_error(excess),
        }
    )
