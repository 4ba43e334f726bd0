"""Ranks by simulation from the joint posterior, in memory linear in the units."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import spans
from shrinkwise.core.threads import in_threads
from shrinkwise.estimates.ensemble import Ensemble
from shrinkwise.estimates.priors.family import Prior
from shrinkwise.estimates.sample import canonical_order
from shrinkwise.estimates.units import Units

_CHUNK_CELLS = 2**22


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
    wanted = max(int(np.clip(2**24 // max(n, 1), 200, 4_000)), math.ceil(4 / (1 - level)))
    jobs = [
        (prior, stop - start)
        for family in ensemble.draws
        for prior in family.priors
        for start, stop in spans(
            math.ceil(wanted * family.share / len(family.priors)),
            max(_CHUNK_CELLS // max(n, 1), 16),
        )
    ]
    count = sum(size for _, size in jobs)
    # Only the few most extreme ranks of each unit are kept, which is all that its interval needs.
    kept = max(int((count + 1) * (1 - level) / 2), 1)

    def run(job: int) -> Ints:
        prior, size = jobs[job]
        rng = np.random.default_rng([seed, 2, job])
        return _ranks_under(prior, size, ensemble, units, outcome, rng)

    total, best, worst = np.zeros(n), np.empty((n, 0), np.int32), np.empty((n, 0), np.int32)
    inside = {name: np.zeros(n) for name in ends}
    for ranks in in_threads(run, range(len(jobs))):
        total += ranks.sum(axis=0)
        for name, k in ends.items():
            inside[name] += (ranks <= k if name == "top" else ranks > n - k).sum(axis=0)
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
    rng: np.random.Generator,
) -> Ints:
    """(count, n): ranks of the truth in worlds where `prior` holds."""
    values = np.empty((count, len(units)))
    for start, stop in spans(len(units), max(2**15 // units.d, 256)):
        posterior = prior.posterior(units.rows(start, stop))
        weight = np.broadcast_to(posterior.weight, posterior.mean.shape)[:, outcome]
        picks = np.zeros((count, stop - start), np.int16)
        if len(weight) > 1:
            luck = rng.random(picks.shape, np.float32)
            for below in np.cumsum(weight, axis=0)[:-1].astype(np.float32):
                picks += luck > below
        cells = picks.astype(np.intp) * (stop - start) + np.arange(stop - start)
        mean, var = (part[:, outcome].ravel()[cells] for part in (posterior.mean, posterior.var))
        values[:, start:stop] = ensemble.scale.sample(mean, var, rng)
    ranks = np.empty(values.shape, np.int32)
    places = np.arange(len(units), 0, -1, dtype=np.int32)
    for row, world in zip(ranks, values, strict=True):
        row[np.argsort(world)] = places
    return ranks
