"""The normal prior on the effects of factors, which every family's centre is fitted under."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.estimates.priors.effects.mixed_model import MixedModel
from shrinkwise.estimates.units import Units

_MOST_LEVERAGE = 0.99  # past this, a residual is mostly the prior's pull, and must not be inflated
_PINNED_VARIANCE = 1e-4  # of the posterior's: so small that no refit moves an effect


@dataclass(frozen=True)
class EffectsPrior:
    """Independent normals for some rows of the centre's coefficients."""

    rows: Ints
    mean: Floats  # (1, rows, d), or one for each weighting
    variance: Floats  # (rows, d)
    models: tuple[MixedModel, ...]  # for each outcome, what it was learned from
    is_pinned: bool = False  # whether the effects stay where they start

    @classmethod
    def of(cls, models: tuple[MixedModel, ...]) -> EffectsPrior:
        """The prior that the models found."""
        rows = np.concatenate(models[0].components)
        variance = np.column_stack([each.prior_variances[rows] for each in models])
        return cls(rows, np.zeros((1, *variance.shape)), variance, models)

    @property
    def terms_saved(self) -> int:
        """How many fewer degrees of freedom the effects use than there are of them."""
        used = max(each.freedom[self.rows].sum() for each in self.models)
        return len(self.rows) - math.ceil(used)

    def precision(self, terms: int) -> Floats:
        """(terms, d), and 0 for a coefficient that is not shrunk."""
        precision = np.zeros((terms, self.variance.shape[1]))
        precision[self.rows] = 1 / self.variance
        return precision

    def new_variances(self) -> Floats:
        """(components, d): the variance to allow the effect of a level that has no data."""
        return np.column_stack([model.new_variances() for model in self.models])

    def outcomes(self, columns: list[int]) -> EffectsPrior:
        """That of some of the outcomes."""
        models = tuple(self.models[column] for column in columns)
        mean, variance = self.mean[..., columns], self.variance[:, columns]
        return replace(self, mean=mean, variance=variance, models=models)

    def along(self, combination: Floats, coef: Floats) -> EffectsPrior:
        """That of one combination (d,) of the outcomes, for residuals about `coef`."""
        mean = (self.mean - coef[self.rows]) @ combination[:, None]
        return replace(self, mean=mean, variance=self.variance @ combination[:, None] ** 2)

    def pinned(self, normals: Floats) -> EffectsPrior:
        """The effects held at draws from their posterior, given normals (weightings, rows, d)."""
        mean, variance = np.empty_like(normals), np.empty_like(self.variance)
        for outcome, model in enumerate(self.models):
            precision = np.linalg.inv(model.cov[np.ix_(self.rows, self.rows)])
            errors = np.linalg.solve(np.linalg.cholesky(precision).T, normals[..., outcome].T)
            mean[..., outcome] = model.coef[self.rows] + errors.T
            variance[:, outcome] = _PINNED_VARIANCE / np.diag(precision)
        return replace(self, mean=mean, variance=variance, is_pinned=True)

    def leverage(self, units: Units) -> Floats:
        """(n, d): each unit's share in its own centre, and 0 where an outcome is missing."""
        leverage = np.zeros_like(units.y)
        for at, model in enumerate(self.models):
            leverage[units.seen[:, at], at] = model.leverages(units.outcomes([at]))[0]
        return np.minimum(leverage, _MOST_LEVERAGE)

    def held_out(self, fitted: Units, others: Units, spreads: Floats) -> Units:
        """The others, with the doubt that `fitted` leaves about their centres.

        That depends on `spreads` (d,), the variances of the true values about theirs.
        """
        variances = [
            replace(model, unit_variance=spread).centre_variance(fitted.outcomes([at]), others)
            for at, (model, spread) in enumerate(zip(self.models, spreads, strict=True))
        ]
        return replace(others, centre_variance=np.column_stack(variances))
