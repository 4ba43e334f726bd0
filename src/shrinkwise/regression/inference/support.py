"""What the training rows covered, and what stands in for a value that a new row lacks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.grams import block, squared_lengths
from shrinkwise.formula.bases import Factor, MissingIndicator
from shrinkwise.formula.design import Design
from shrinkwise.regression.sums.working import WorkingDesign

_FAR = 0.5  # of a column's range: new rows often pass its ends, but seldom by this much
_ROUNDING = 1e-9  # of a value, so that a constant column is within its own range


@dataclass(frozen=True)
class Support:
    """The ranges of the columns, and the spread of each basis's effect."""

    limits: Floats  # (2, width) of (1, design)
    level_shares: dict[int, Floats]  # of the rows' weight, for each factor's basis
    effect_variances: Floats  # by basis: what a missing value adds to a row's variance
    level_variances: dict[int, float]  # and what an unseen level adds

    @classmethod
    def of(cls, working: WorkingDesign, limits: Floats, slopes: Floats, noise: float) -> Support:
        """For `slopes` on (1, design) and the noise variance of a typical row."""
        design, variances = working.design, _effect_variances(working, slopes)
        shares, level_variances = {}, {}
        for basis, factor in design.factors.items():
            shares[basis], between = _levels(working, basis, slopes)
            count = len(factor.levels)
            # Few levels understate the spread of all, and even equal effects are only estimates.
            spread = max(variances[basis], between) * (count + 1) / max(count - 1, 1)
            level_variances[basis] = spread + noise * count / working.count
        return cls(limits[:, :-1], shares, variances, level_variances)

    def bounds(self, design: Design) -> tuple[Ints, Floats]:
        """The columns of (1, design) that extend as lines, and where each is far from its range."""
        bounded = (Factor, MissingIndicator)
        columns = [
            column + 1
            for term, parts in enumerate(design.terms)
            if not all(isinstance(design.bases[part.basis], bounded) for part in parts)
            and not any(part.basis in design.splines for part in parts)
            for column in design.columns_of(term)
        ]
        low, high = self.limits[:, columns]
        margin = _FAR * (high - low) + _ROUNDING * np.maximum(abs(low), abs(high))
        return np.array(columns, dtype=np.int64), np.array([low - margin, high + margin])


def _effect_variances(working: WorkingDesign, slopes: Floats) -> Floats:
    """For each basis, the variance over the rows of what its terms add to the fit."""
    design, gram, weight = working.design, working.design_gram, working.total_weight
    used = np.flatnonzero(slopes[1:])
    terms = np.searchsorted(design.starts, used, side="right") - 1
    own_columns: dict[int, list[int]] = {}
    for column, term in zip((used + 1).tolist(), terms.tolist(), strict=True):
        for part in design.terms[term]:
            own_columns.setdefault(part.basis, []).append(column)
    means = slopes * gram[0, :-1] / weight
    alone = slopes**2 * gram.diagonal()[:-1] / weight - means**2

    def together(own: Ints) -> float:
        return float(
            squared_lengths(block(gram, own), slopes[own]) / weight - means[own].sum() ** 2
        )

    variances = np.zeros(len(design.bases))
    for basis, own in own_columns.items():
        variances[basis] = alone[own[0]] if len(own) == 1 else together(np.array(own))
    return np.maximum(variances, 0.0)


def _levels(working: WorkingDesign, basis: int, slopes: Floats) -> tuple[Floats, float]:
    """Each level's share of the rows, and the mean square of the effects about their average.

    In that mean each level counts once, because a new level is more like the rare ones.
    """
    design, count = working.design, working.design.sizes[basis]
    terms = [at for at, parts in enumerate(design.terms) if [p.basis for p in parts] == [basis]]
    if not terms or count == 1:
        return np.full(count, 1 / count), 0.0
    shares = working.term_means(terms[0])
    effects = slopes[np.array(design.columns_of(terms[0])) + 1]
    if len(shares) < count:
        shares, effects = np.append(1 - shares.sum(), shares), np.append(0.0, effects)
    return np.clip(shares, 0, 1), float(np.mean((effects - shares @ effects) ** 2))
