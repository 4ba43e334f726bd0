"""How many units are clearly above and below something, and the first few of each."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.estimates.posterior.ensemble import ABOVE, SIDES
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.estimates.rule import ShrinkageRule, UnitResults
from shrinkwise.estimates.units import Units
from shrinkwise.results.means.answers.names import unit_names
from shrinkwise.results.means.answers.subject import Subject

SIDE_NAMES = "below", "above"
MOST_NAMED = 20  # on each side of each outcome
MOST_SAID = 3  # in a sentence
MOST_NAMED_OUTCOMES = 8
MOST_EXAMINED = 20_000  # past this many units, those that stand out are counted in a sample

_CANDIDATES = 10 * MOST_NAMED  # the extremes on each side whose intervals are looked at besides


class BatchValues(NamedTuple):
    """Those of all of a batch's units. In memory they are the fit's own, and so made once."""

    estimates: Callable[[Units], Floats]
    results: Callable[[Units], UnitResults]


class Shortlist(NamedTuple):
    """Those of separate batches merge."""

    examined: int
    counts: Ints  # (2, outcomes): the units examined that are clearly on each side
    expected: Floats  # (outcomes,): how many are expected to be above, if that was worked out
    rows: pd.DataFrame  # `unit_rows` with `side`, `reference`, `chance` and `gap`, largest first

    def merged(self, other: Shortlist) -> Shortlist:
        """Those of both batches."""
        rows = pd.concat([self.rows, other.rows]).sort_values("gap", ascending=False, kind="stable")
        return Shortlist(
            self.examined + other.examined,
            self.counts + other.counts,
            self.expected + other.expected,
            rows.groupby(["outcome", "side"]).head(MOST_NAMED).reset_index(drop=True),
        )

    def of(self, outcome: int, side: int) -> pd.DataFrame:
        """The rows of one side of one outcome."""
        return self.rows[(self.rows["outcome"] == outcome) & (self.rows["side"] == side)]


def passing(rule: ShrinkageRule, batch: Batch, limits: Floats, sides: Floats) -> Shortlist:
    """Those whose probability (2, n, d) of lying on one side of `limits` reaches the level."""
    is_clear, positions = sides >= rule.level, np.arange(len(batch.units))
    gaps = rule.ensemble.estimates(batch.units) - limits
    rows = _leaders(rule, batch, positions, is_clear, gaps, sides)
    return Shortlist(len(positions), is_clear.sum(axis=1), sides[ABOVE].sum(axis=0), rows)


def standing_out(
    rule: ShrinkageRule,
    values: BatchValues,
    batch: Batch,
    typical: Floats | None,
    half_widths: Floats,
    all_units: int,
) -> Shortlist:
    """Those whose intervals exclude the `typical` values (d,), or else their own targets.

    `half_widths` (d,) are those of these values' own intervals, which widen the units'.
    """
    units, ensemble = batch.units, rule.ensemble
    if all_units <= MOST_EXAMINED:
        estimates, _, lower, upper, targets = values.results(units)
        gaps = estimates - (targets if typical is None else typical)
        examined, sample = units, np.arange(len(units))
        positions = sample
    else:
        estimates = values.estimates(units)
        gaps = estimates - (ensemble.targets(units) if typical is None else typical)
        size = math.ceil(len(units) * MOST_EXAMINED / all_units)
        sample = np.random.default_rng(rule.seed).choice(len(units), size, replace=False)
        named = gaps.T[:MOST_NAMED_OUTCOMES]
        extremes = [largest(sign * own, _CANDIDATES) for own in named for sign in (-1, 1)]
        positions = np.unique(np.concatenate([sample, *extremes]))
        estimates, gaps, examined = estimates[positions], gaps[positions], units.take(positions)
        _, lower, upper = rule.spreads(examined, estimates)
    margins = np.hypot([upper - estimates, estimates - lower], half_widths)
    is_clear = (np.array([-gaps, gaps]) > margins) & examined.seen
    if ensemble.zeros:  # which probabilities allow for, and intervals do not
        apart = np.flatnonzero(is_clear.any(axis=(0, 2)))
        chances = ensemble.sides(examined.take(apart), (estimates - gaps)[apart])
        is_clear[:, apart] &= chances >= rule.level
    counts = is_clear[:, np.isin(positions, sample)].sum(axis=1)
    rows = _leaders(rule, batch, positions, is_clear, gaps, np.full(is_clear.shape, np.nan))
    return Shortlist(len(sample), counts, np.full(units.d, np.nan), rows)


def _leaders(
    rule: ShrinkageRule,
    batch: Batch,
    positions: Ints,
    is_clear: Bools,
    gaps: Floats,
    chances: Floats,
) -> pd.DataFrame:
    """The clear units with the largest gaps. The arrays cover the units at `positions`."""
    parts = []
    for outcome in range(min(batch.units.d, MOST_NAMED_OUTCOMES)):
        for side in SIDES:
            clear = np.flatnonzero(is_clear[side, :, outcome])
            first = clear[largest(np.abs(gaps[clear, outcome]), MOST_NAMED)]
            rows, gap = unit_rows(rule, batch, outcome, positions[first]), gaps[first, outcome]
            added = {"reference": rows["estimate"] - gap, "chance": chances[side, first, outcome]}
            parts.append(rows.assign(side=side, gap=np.abs(gap), **added))
    return pd.concat(parts, ignore_index=True)


def unit_rows(rule: ShrinkageRule, batch: Batch, outcome: int, positions: Ints) -> pd.DataFrame:
    """A few units: `outcome`, `position`, `name`, `raw`, `estimate`, `lower` and `upper`."""
    units, values = batch.units.take(positions), np.empty((4, 0))
    if len(positions):
        estimate = rule.ensemble.estimates(units)
        _, lower, upper = rule.spreads(units, estimate)
        raw = rule.likelihood.raw_values(units)[0]
        values = np.array([raw, estimate, lower, upper])[:, :, outcome]
    columns = dict(zip(["raw", "estimate", "lower", "upper"], values, strict=True))
    names = unit_names(rule.layout, batch, positions)
    return pd.DataFrame({"outcome": outcome, "position": positions, "name": names, **columns})


def furthest(
    subject: Subject, outcome: int, lead: Callable[[Batch], np.ndarray], count: int
) -> pd.DataFrame:
    """The `unit_rows` of so many units with the largest `lead`, NaN aside, and that: one pass."""
    rule = subject.rule

    def of_batch(batch: Batch) -> pd.DataFrame:
        leads = lead(batch)
        known = np.flatnonzero(~np.isnan(leads))
        first = known[largest(leads[known], count)]
        return unit_rows(rule, batch, outcome, first).assign(lead=leads[first])

    def merged(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
        both = pd.concat([left, right], ignore_index=True)
        return both.iloc[largest(both["lead"].to_numpy(), count)].reset_index(drop=True)

    return subject.gather(of_batch, merged)


def largest(scores: np.ndarray, count: int) -> Ints:
    """The positions of so many of the largest scores, in falling order. Ties keep their order."""
    contenders = np.arange(len(scores))
    if len(scores) > count:
        contenders = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:count]]
