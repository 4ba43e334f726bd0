"""The simulation: the risk of SURE, moments and ML beside the oracle's (the paper's Table 1)."""

from collections.abc import Iterable
from functools import partial

import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.studies.ghoreishi.figures import excess_against_size
from shrinkwise.studies.ghoreishi.scenarios import METHODS, PAPER_SCENARIOS, WRONG_PRIOR, Scenario
from shrinkwise.studies.options import Progress, check_whole, checked_progress, checked_sizes
from shrinkwise.studies.simulation import simulate, standard_error
from shrinkwise.studies.study import Study

GROWING_SIZES = (25, 100, 400, 1600)
MOST_EXTRA_REPEATS = 200  # what the paper lacks shows clearly by then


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
    check_whole("repeats", repeats, 2)
    sizes, few = checked_sizes(sizes, least=5), min(repeats, MOST_EXTRA_REPEATS)
    main = {
        Scenario(name, size): few if name == WRONG_PRIOR else repeats
        for name in (*PAPER_SCENARIOS, WRONG_PRIOR)
        for size in sizes
    }
    growing = {Scenario(name, size): few for name in ("I", WRONG_PRIOR) for size in GROWING_SIZES}
    losses = simulate(growing | main, seed, checked_progress(progress))
    risk, growth = (
        pd.concat([_risks(each, losses[each][: plan[each]]) for each in plan], ignore_index=True)
        for plan in (main, growing)
    )
    return Study({"risk": risk, "growth": growth}, {"growth": partial(excess_against_size, growth)})


def _risks(scenario: Scenario, losses: Floats) -> pd.DataFrame:
    excess = losses - losses[:, [METHODS.index("oracle")]]
    return pd.DataFrame(
        {
            "scenario": scenario.name,
            "N": scenario.size,
            "repeats": len(losses),
            "method": METHODS,
            "risk": losses.mean(axis=0),
            "se": standard_error(losses),
            "excess": excess.mean(axis=0),
            "excess_se": standard_error(excess),
        }
    )
