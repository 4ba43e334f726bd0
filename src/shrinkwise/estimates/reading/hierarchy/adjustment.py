"""What is taken out of each row, so that units are compared on one mix of rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.data.table import Table
from shrinkwise.estimates.reading.hierarchy.effects import FactorEffects
from shrinkwise.estimates.reading.hierarchy.rows import GroupRows
from shrinkwise.mixed.equations import Effects
from shrinkwise.mixed.levels import NO_LEVEL
from shrinkwise.mixed.rows import MixedRows, Observations

_BIN_WIDTH, _FARTHEST_OFFSET = 0.05, 30.0  # such bins change a mean rate by about 1 in 10,000
_BINS = round(2 * _FARTHEST_OFFSET / _BIN_WIDTH) + 1


@dataclass(frozen=True)
class RiskMix:
    """How the adjustment varies over the whole table's rows, as a histogram."""

    offsets: Floats
    shares: Floats

    @classmethod
    def of(cls, rows: MixedRows, effects: Effects) -> RiskMix:
        """One pass."""
        sizes = rows.sizes

        def block(rows: Observations) -> Floats:
            offsets = np.clip(rows.predictor(effects, sizes), -_FARTHEST_OFFSET, _FARTHEST_OFFSET)
            bins = ((offsets + _FARTHEST_OFFSET) / _BIN_WIDTH).astype(int)
            return np.array(
                [np.bincount(bins, rows.weights * each, _BINS) for each in (1, offsets)]
            )

        weights, totals = rows.reduce(block)
        filled = weights > 0
        return cls(totals[filled] / weights[filled], weights[filled] / weights.sum())

    def saved(self) -> Json:
        """Its fields in a saved model."""
        return {"offsets": self.offsets, "shares": self.shares}

    @classmethod
    def restored(cls, saved: Field) -> RiskMix:
        """The inverse of `saved`."""
        shares, farthest = saved["shares"].shares(), 2 * _FARTHEST_OFFSET
        return cls(saved["offsets"].array([len(shares)], -farthest, farthest), shares)


class AdjustmentErrors(NamedTuple):
    """For each unit, the variance of its mean adjustment, were its rows new."""

    fitted: Floats  # through what was estimated
    new_levels: Floats


@dataclass(frozen=True)
class Adjustment:
    """A row's is coef · (1, its covariates less their origin), plus its effects and any offset."""

    origin: Floats  # as in `GroupRows`
    coef: Floats  # the first makes the whole table's adjustment 0
    mean: Floats  # of the covariates less their origin, over the whole table
    root: Floats  # times its transpose, the covariance of the other coefficients
    factors: tuple[FactorEffects, ...]

    def applied_to(self, rows: GroupRows) -> tuple[Effects, AdjustmentErrors, int]:
        """The effects in the numbering of these rows, their errors, and how many levels are new."""
        count, unknown = len(rows.units), 0
        effects, errors, new_variances = ([np.zeros(count)] for _ in range(3))
        for factor, levels in zip(self.factors, rows.levels, strict=True):
            labels = Table.of(levels.labels)
            codes = factor.levels.codes(labels) if len(levels) else np.full(1, NO_LEVEL)
            effect, new_variance = factor.at(codes)
            effects.append(effect)
            errors.append(np.append(factor.error_variances, 0)[codes])
            new_variances.append(new_variance)
            unknown += int(np.count_nonzero(codes == NO_LEVEL))
        variances = np.column_stack([np.concatenate(errors), np.concatenate(new_variances)])
        totals = rows.sums.between[:count].power(2) @ variances
        fitted, new_levels = totals.T / (rows.weights**2 + TINY)
        case_mix = np.nan_to_num(rows.means[:, :-1] - self.mean)
        fitted = fitted + ((case_mix @ self.root) ** 2).sum(axis=1)
        own_effects = Effects(np.concatenate(effects), self.coef)
        return own_effects, AdjustmentErrors(fitted, new_levels), unknown
