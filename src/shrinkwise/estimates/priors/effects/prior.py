"""The normal prior on the effects of factors, which every family's centre is fitted under."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.estimates.priors.effects.mixed_model import MixedModel
from shrinkwise.estimates.units import Units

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

    def pinned(self, count: int, rng: np.random.Generator) -> EffectsPrior:
        """For each of `count` weightings, the effects held at a draw from their posterior.

        The draws come in mirrored pairs.
        """
        means, variances = [], []
        for model in self.models:
            cov = model.cov[np.ix_(self.rows, self.rows)]
            normals = rng.standard_normal((math.ceil(count / 2), 1, len(cov))) * [[1], [-1]]
            errors = normals.reshape(-1, len(cov))[:count] @ np.linalg.cholesky(cov).T
            means.append(model.coef[self.rows] + errors)
            variances.append(_PINNED_VARIANCE / np.diag(np.linalg.inv(cov)))
        mean, variance = np.stack(means, axis=-1), np.column_stack(variances)
        return replace(self, mean=mean, variance=variance, is_pinned=True)

    def held_out(self, fitted: Units, others: Units) -> Units:
        """The others, with the doubt that `fitted` leaves about their centres."""
        variances = [
            model.centre_variance(fitted.outcomes([outcome]), others)
            for outcome, model in enumerate(self.models)
        ]
        return replace(others, centre_variance=np.column_stack(variances))
