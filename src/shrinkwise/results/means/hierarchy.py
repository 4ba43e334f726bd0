"""The result of a fit whose units share effects: one with `adjust`, or a term such as (1|g)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.estimates.evidence.shared import CAVITY, SharedError
from shrinkwise.estimates.fitting.methods import METHODS
from shrinkwise.estimates.fitting.risk import RiskEstimator
from shrinkwise.estimates.hierarchy.prior import LearnedHierarchy
from shrinkwise.estimates.hierarchy.risk import HierarchyRisk
from shrinkwise.estimates.pooling.inference import PooledInference
from shrinkwise.estimates.reading.hierarchy.effects import FactorEffects
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.estimates.sampling import even_sample
from shrinkwise.estimates.units import OFFSET
from shrinkwise.mixed.levels import Levels
from shrinkwise.results.means.fit import MeansFit, MeansModel

# Draws of the shared errors: as many as this many numbers allow, within these limits.
_JOINT_NUMBERS, _FEWEST_JOINT_DRAWS, _MOST_JOINT_DRAWS = 2**22, 64, 2_000
_RISK_UNITS = 2_048
_JOINT_STREAM, _ROOT_STREAM = 3, 4  # of the seed; folds, draws and ranks have their own


class HierarchyFit(MeansFit):
    """A `MeansFit` whose intervals, ranks and totals allow for the effects that units share."""

    def __init__(self, learned: LearnedHierarchy, call: str) -> None:
        super().__init__(learned.rule, learned.batches, learned.blend, None, call)
        self._learned, self._hierarchy, self._units = learned, learned.hierarchy, learned.units

    @cached_property
    @single_blas_thread()
    def model(self) -> MeansModel:
        """The prior, the effects and the way to read rows: what `save` writes."""
        assert self._layout.centre is not None
        rng = np.random.default_rng([self._rule.seed, _ROOT_STREAM])
        layout = replace(self._layout, centre=self._hierarchy.with_errors(self._layout.centre, rng))
        return MeansModel.of(replace(self._drawn, layout=layout), self._pooled)

    @property
    def mse(self) -> Floats:
        """Not for these fits."""
        raise ShrinkwiseError(
            "mse is for units that share no effects. Use sd, which allows for them."
        )

    @single_blas_thread()
    def standardised_residuals(self) -> Floats:
        """Each unit's distance, in its own sds, from what all other data predict for it."""
        units = self._units_shown
        error, variance = SharedError.of(units, CAVITY), self._rule.prior.cov.item()
        residual, noise = self._rule.likelihood.about_centre(units, variance + error.total_variance)
        distance = (residual - error.total_shift) / np.sqrt(variance + noise + error.total_variance)
        return distance[:, None]

    @cached_property
    @single_blas_thread()
    def _pooled(self) -> PooledInference:
        return self._hierarchy.pooled(
            self._rule.likelihood, self._rule.prior.cov.item(), self.level
        )

    @cached_property
    def _risks(self) -> RiskEstimator:
        sample = even_sample(self._units.take(self._units.seen[:, 0]), _RISK_UNITS)
        return HierarchyRisk(self._learned.blend, self._drawn.ensemble, sample, self._learned.loss)

    @cached_property
    def _joint_errors(self) -> Callable[[Batch], Floats]:
        levels = len(self._hierarchy.solution.precision)
        count = int(np.clip(_JOINT_NUMBERS // levels, _FEWEST_JOINT_DRAWS, _MOST_JOINT_DRAWS))
        rng = np.random.default_rng([self._rule.seed, _JOINT_STREAM])
        return partial(_rows_of, self._hierarchy.sharing.joint_errors(count, rng))

    @property
    def _factor_effects(self) -> dict[str, FactorEffects]:
        """Groups have their own effects too: their estimates, less their centres."""
        if not self._layout.grouping:
            return super()._factor_effects
        solution, variance = self._hierarchy.solution, self._rule.prior.cov.item()
        levels = Levels(self._whole("effects()").ids)
        error_variances = solution.variances[: len(self._units)] * solution.scale
        own = FactorEffects(levels, self._own_effects(), error_variances, variance, variance)
        return {self._hierarchy.model.names[0]: own, **super()._factor_effects}

    def _own_effects(self) -> Floats:
        units = self._units
        if not METHODS[self.method].is_likelihood:
            return self._rule.ensemble.working_estimate(units)[0] - units.statistics[OFFSET][:, 0]
        if not self._hierarchy.unit_variance:
            return np.zeros(len(units))
        return self._hierarchy.solution.effects.levels[: len(units)]


def _rows_of(errors: Floats, batch: Batch) -> Floats:
    assert batch.placement is not None
    return errors[batch.placement.first :][: len(batch.units)]
