"""Ranks by simulation from the joint posterior, in memory linear in the units."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import spans
from shrinkwise.core.threads import in_threads
from shrinkwise.estimates.evidence.shared import JOINT_ERRORS, shared_part
from shrinkwise.estimates.posterior.ensemble import Ensemble
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.sampling import canonical_order
from shrinkwise.estimates.units import Units

# Simulations: as many as the budget allows within these limits, and a few in each tail.
_SIMULATED_CELLS, _FEWEST_SIMULATIONS, _MOST_SIMULATIONS = 2**24, 200, 4_000
_SIMULATIONS_IN_TAILS = 4
# These sizes order the random numbers, so a change in them changes the ranks a little.
_JOB_CELLS, _SMALLEST_JOB = 2**22, 16
_BLOCK_VALUES, _SHORTEST_BLOCK = 2**15, 256
_STREAM = 2  # of the seed; folds and draws have their own


def simulate_ranks(
    ensemble: Ensemble,
    units: Units,
    outcome: int,
    estimate: Floats,
    level: float,
    ends: dict[str, int],
    seed: int,
) -> pd.DataFrame:
    """Rank 1 is the largest. `ends` may hold "top" and "bottom", each with its k."""
    n = len(units)
    order = canonical_order([-estimate, *units.se.T, *units.y.T])
    units = units.take(order)
    wanted = int(np.clip(_SIMULATED_CELLS // max(n, 1), _FEWEST_SIMULATIONS, _MOST_SIMULATIONS))
    wanted = max(wanted, math.ceil(_SIMULATIONS_IN_TAILS / (1 - level)))
    jobs = [
        (prior, stop - start)
        for family in ensemble.draws
        for prior in family.priors
        for start, stop in spans(
            math.ceil(wanted * family.share / len(family.priors)),
            max(_JOB_CELLS // max(n, 1), _SMALLEST_JOB),
        )
    ]
    count = sum(size for _, size in jobs)
    # Only the few most extreme ranks of each unit are kept, which is all that its interval needs.
    kept = max(int((count + 1) * (1 - level) / 2), 1)

    centring = ensemble.centring(units)[:, :, outcome]

    def run(job: int) -> Ints:
        prior, size = jobs[job]
        rng = np.random.default_rng([seed, _STREAM, job])
        return _ranks_under(prior, size, ensemble, units, outcome, centring, rng)

    total, best, worst = np.zeros(n), np.empty((n, 0), np.int32), np.empty((n, 0), np.int32)
    inside = {name: np.zeros(n) for name in ends}
    for ranks in in_threads(run, range(len(jobs))):
        total += ranks.sum(axis=0)
        for name, k in ends.items():
            inside[name] += np.count_nonzero(ranks <= k if name == "top" else ranks > n - k, axis=0)
        best = np.sort(np.hstack([best, ranks.T]), axis=1)[:, :kept]
        worst = np.sort(np.hstack([worst, ranks.T]), axis=1)[:, -kept:]

    rank = np.searchsorted(-estimate[order], -estimate[order]) + 1
    table = pd.DataFrame({"rank": rank, "rank_mean": total / count})
    table["rank_lower"] = np.minimum(best[:, -1], rank)
    table["rank_upper"] = np.maximum(worst[:, 0], rank)
    for name in ends:
        table[f"prob_{name}"] = inside[name] / count
    return table.iloc[np.argsort(order)].reset_index(drop=True)


def _ranks_under(
    prior: Prior,
    count: int,
    ensemble: Ensemble,
    units: Units,
    outcome: int,
    centring: Floats,
    rng: np.random.Generator,
) -> Ints:
    """(count, n): ranks of true values drawn from their posterior under `prior`, once centred."""
    values, scale = np.empty((count, len(units))), ensemble.likelihood.scale
    joint = units.statistics.get(JOINT_ERRORS)
    picks = None if joint is None else rng.integers(joint.shape[1], size=count)
    for start, stop in spans(len(units), max(_BLOCK_VALUES // units.d, _SHORTEST_BLOCK)):
        posterior = ensemble.located(prior, units).posterior(units.rows(start, stop))
        posterior = scale.moved(posterior.outcome(outcome), *centring[:, None, start:stop])
        weight = np.broadcast_to(posterior.weight, posterior.mean.shape)[:, 0]
        cells = _pick_components(weight, count, rng) * (stop - start) + np.arange(stop - start)
        mean, var = (part.ravel()[cells] for part in (posterior.mean, posterior.var))
        drawn = scale.sample(mean, var, rng)
        if picks is not None:
            errors, share = shared_part(units.rows(start, stop), posterior.variance[0])
            centre = posterior.expectation[0]
            drawn = centre + np.sqrt(1 - share) * (drawn - centre) + errors[:, picks].T
        values[:, start:stop] = drawn
    ranks = np.empty(values.shape, np.int32)
    places = np.arange(len(units), 0, -1, dtype=np.int32)
    for row, drawn in zip(ranks, values, strict=True):
        row[np.argsort(drawn)] = places
    return ranks


def _pick_components(weight: Floats, count: int, rng: np.random.Generator) -> Ints:
    """(count, n): components drawn with the probabilities `weight` (K, n)."""
    picks = np.zeros((count, weight.shape[1]), np.int16)
    if len(weight) > 1:
        uniform = rng.random(picks.shape, np.float32)
        # A pick is the count of the cumulative weights that its uniform number has passed.
        for cumulative in np.cumsum(weight, axis=0)[:-1].astype(np.float32):
            picks += (uniform > cumulative).view(np.int8)
    return picks.astype(np.intp)
