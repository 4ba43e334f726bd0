"""What the mixed model says of the errors that its units share."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.evidence.shared import SharedError
from shrinkwise.estimates.hierarchy.model import HierarchyModel
from shrinkwise.mixed.equations import Combinations, Effects, Solution

# A unit keeps at least this share of its own information, when the others' is divided out. Below
# it lies rounding, or the noise of simulated variances.
_LEAST_FREEDOM, _LEAST_SIMULATED_FREEDOM = 1e-6, 0.05
_ROOT_COLUMNS = 64  # a saved covariance of more effects than this is simulated


@dataclass(frozen=True, eq=False)
class Sharing:
    """A unit's centre includes the whole table's mean adjustment, which is the `mix`."""

    model: HierarchyModel
    solution: Solution

    @property
    def units(self) -> slice:
        """Their place among the levels."""
        return self.solution.sums.spans[0]

    @property
    def first_outer_level(self) -> int:
        """The levels from here on are those of the centre's factors."""
        return sum(self.model.rows.sizes)

    @cached_property
    def mix(self) -> Effects:
        """The weight of each effect in the intercept of the centre."""
        # Counts weigh as in their last linear model, and numbers as the user weighted them.
        sums = self.solution.sums if self.model.link else self.model.sums
        levels, coef = map(np.zeros_like, self.solution.effects)
        width = self.model.rows.width
        adjusted = slice(self.units.stop, self.first_outer_level)
        levels[adjusted], coef[:width] = sums.weights[adjusted], sums.gram[0, :width]
        return Effects(levels / sums.gram[0, 0], coef / sums.gram[0, 0])

    @cached_property
    def _centres(self) -> Combinations:
        """Each unit's, but for the levels in the mix, which would fill every row."""
        outer, count = self.model.outer, self.units.stop
        inner = sparse.csr_array((count, self.first_outer_level))
        columns = np.tile(self.mix.coef, (count, 1))
        columns[:, self.model.rows.width :] = outer.columns
        return Combinations(sparse.hstack([inner, *outer.factors], format="csr"), columns)

    def centres(self, effects: Effects) -> Floats:
        """Each unit's, given the effects or draws of their errors."""
        return self._centres.of(effects) + self.mix.levels @ effects.levels

    @cached_property
    def residuals(self) -> tuple[Floats, Floats]:
        """Each unit's adjusted mean less its centre, and that mean's noise; NaN with no data.

        For counts they are those of the last linear model.
        """
        solution, units = self.solution, self.units
        weight = solution.sums.weights[units]
        noise = 1 / np.where(weight > 0, weight, np.nan)
        residual = solution.effects.levels[units] * (1 + solution.precision[units] * noise)
        return residual, noise * solution.scale

    @cached_property
    def cavity(self) -> SharedError:
        """The posterior of each unit's centre and total, with its own mean divided out."""
        solution, units = self.solution, self.units
        own, weight = 1 / solution.precision[units], solution.sums.weights[units]
        has_data = weight > 0
        marginal = own + 1 / np.where(has_data, weight, 1)
        residual = np.nan_to_num(self.residuals[0])
        least = _LEAST_FREEDOM if solution.solver.is_exact else _LEAST_SIMULATED_FREEDOM
        freedom = np.clip(marginal / own * (1 - solution.variances[units] / own), least, 1)
        freedom[~has_data] = 1
        variance, with_own = self._centre_covariances()
        total = np.where(has_data, (1 - freedom) * marginal, variance)
        # A unit's own effect is its residual, shrunk, which gives the total's covariances from its
        # own. Simulation is too rough for that.
        covariance = -with_own * marginal / own if solution.solver.is_exact else variance
        bound = np.sqrt(variance * total)
        covariance = np.where(has_data, np.clip(covariance, -bound, bound), variance)
        gain = covariance / (marginal * freedom)
        shifts = -gain * residual, residual * (1 - 1 / freedom)
        variances = variance + gain * covariance, total / freedom, covariance / freedom
        return SharedError(*shifts, *(solution.scale * each for each in variances))

    def _centre_covariances(self) -> tuple[Floats, Floats]:
        """Each centre's variance, and its covariance with the unit's own effect."""
        solution, centres, count = self.solution, self._centres, self.units.stop
        own = sparse.eye_array(count, len(solution.precision), format="csr")
        variance = solution.covariances(centres)
        with_own = solution.covariances(centres, Combinations(own, np.zeros_like(centres.columns)))
        if self.mix.levels.any():
            mix = Effects(self.mix.levels[:, None], np.zeros((len(self.mix.coef), 1)))
            with_mix = solution.inverse_times(mix)
            variance += (self._centres.of(with_mix) + self.centres(with_mix))[:, 0]
            with_own += with_mix.levels[self.units, 0]
        return np.maximum(variance, 0), with_own

    def joint_errors(self, count: int, rng: np.random.Generator) -> Floats:
        """(units, count): draws of each true value's error, less the part that is its own noise."""
        solution, sums, units = self.solution, self.solution.sums, self.units
        draws = solution.draws(count, rng)
        precision = solution.precision[units, None]
        totals = sums.between[units] @ draws.levels + sums.by_level[units, :-1] @ draws.coef
        own = (totals + precision * draws.levels[units]) / (sums.weights[units, None] + precision)
        return (self.centres(draws) + draws.levels[units] - own) * np.sqrt(solution.scale)

    def centre_root(self, rng: np.random.Generator) -> Effects:
        """Times its transpose, the covariance of the centre's own levels and coefficients."""
        solution, first, width = self.solution, self.first_outer_level, self.model.rows.width

        def of_centre(errors: Effects) -> Effects:
            intercept = self.mix.levels @ errors.levels + self.mix.coef @ errors.coef
            return Effects(errors.levels[first:], np.vstack([intercept, errors.coef[width:]]))

        levels, columns = len(solution.precision) - first, len(self.mix.coef) - width
        if (count := levels + 1 + columns) > _ROOT_COLUMNS:
            draws = of_centre(solution.draws(_ROOT_COLUMNS, rng))
            return Effects(*(each * np.sqrt(solution.scale / _ROOT_COLUMNS) for each in draws))
        picks = Effects(np.zeros((len(self.mix.levels), count)), np.zeros((width + columns, count)))
        picks.levels[first:, :levels] = np.eye(levels)
        picks.coef[width:, levels + 1 :] = np.eye(columns)
        picks.levels[:, levels], picks.coef[:, levels] = self.mix
        cov = np.vstack(of_centre(solution.inverse_times(picks))) * solution.scale
        sd = np.sqrt(np.maximum(cov.diagonal(), 0))
        divisor = np.where(sd > 0, sd, 1)
        values, vectors = np.linalg.eigh(cov / np.outer(divisor, divisor))
        root = sd[:, None] * vectors * np.sqrt(np.maximum(values, 0))
        return Effects(root[:levels], root[levels:])
