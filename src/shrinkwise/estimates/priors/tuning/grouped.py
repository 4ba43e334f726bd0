"""The sums of `criterion_sums` for the likelihood, over a group with proportional noise."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.threads import run_each
from shrinkwise.estimates.priors.proportional import Axes, NoiseGroup
from shrinkwise.estimates.priors.tuning.sums import KernelSums, NormalPriors
from shrinkwise.estimates.units import Units

_THREADED_VALUES = 50_000  # with fewer, threads mostly wait for the GIL


def add_group_sums(
    sums: KernelSums,
    group: NoiseGroup,
    units: Units,
    priors: NormalPriors,
    coef: Floats,
    coef_cov: Floats,
) -> None:
    """Add to those of the sums that are not empty. The group was found among `units`."""

    def add(k: int) -> None:
        fit = _GroupFit.of(
            group, units, priors.weighting[k], priors.cov[k], priors.slope[k], coef[k]
        )
        sums.value[k] += fit.value()
        if len(sums.score):
            information, score = fit.equations()
            sums.information[k] += information
            sums.score[k] += score
        for power in range(sums.gradient.shape[1]):
            factor = units.follow[group.rows, 0] if power else 1.0
            sums.gradient[k, power] += fit.gradient(factor, coef_cov[k : k + 1])

    run_each(add, range(len(coef)), is_threaded=group.y.size >= _THREADED_VALUES)


class _GroupFit(NamedTuple):
    """A group under one prior. Its matrices cover all d outcomes, with zeros for the missing."""

    axes: Axes
    frame: Floats  # V, (d, p)
    design: Floats  # (n, terms)
    weight: Floats  # (n,)
    spread: Floats  # (n,)
    along: Floats  # (n, p) the residuals along the axes

    @classmethod
    def of(
        cls,
        group: NoiseGroup,
        units: Units,
        weighting: int,
        cov: Floats,
        slope: float,
        coef: Floats,
    ) -> _GroupFit:
        rows, observed = group.rows, group.observed
        design, spread = units.design(len(coef))[rows], units.spread(slope)[rows, 0]
        weight = units.weight(weighting)[rows]
        axes = group.axes(*group.diagonalised(cov), spread)
        frame = np.zeros((units.d, len(observed)))
        frame[observed] = axes.whitening
        along = axes.along(group.y - np.dot(coef[:, observed].T, design.T).T)
        return cls(axes, frame, design, weight, spread, along)

    def value(self) -> float:
        """Σ log|A + Λ| + r'Wr."""
        return float(self.weight @ self.axes.deviance(self.along))

    def equations(self) -> tuple[Floats, Floats]:
        """The lower half of the centre's information, and its score."""
        precision, weighted = self.axes.precision, self.design.T * self.weight
        on_axes = weighted[:, None] * self.design.T @ precision
        blocks = self.frame * on_axes[:, :, None] @ self.frame.T
        score = (weighted @ (self.along * precision) @ self.frame.T).ravel()
        return np.tril(blocks.transpose(0, 2, 1, 3).reshape(len(score), -1)), score

    def gradient(self, factor: Floats | float, coef_cov: Floats) -> Floats:
        """The lower half of that in Λ, with each unit weighted by `factor` too.

        A non-empty `coef_cov` adds REML's part.
        """
        precision, weight = self.axes.precision, self.weight * self.spread * factor
        score = self.along * precision
        on_axes = np.diag(weight @ precision) - score.T * weight @ score
        if coef_cov.size:
            terms, d = self.design.shape[1], len(self.frame)
            blocks = coef_cov.reshape(terms, d, terms, d).transpose(0, 2, 1, 3)
            for j, k in np.ndindex(terms, terms):
                products = precision.T * (weight * self.design[:, j] * self.design[:, k])
                on_axes -= self.frame.T @ blocks[j, k] @ self.frame * (products @ precision)
        return np.tril(self.frame @ on_axes @ self.frame.T)
