"""Intervals for a mixed model's coefficients and spread, on Satterthwaite's degrees of freedom."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, chdtri, ndtri, stdtr, stdtrit

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.estimates.hierarchy.sharing import Sharing
from shrinkwise.estimates.pooling.inference import Coefficient, Heterogeneity
from shrinkwise.mixed.components import Components
from shrinkwise.mixed.equations import Effects

_FEWEST_DEGREES, _MOST_DEGREES = 1.0, 1e9
_RIDGE = 1e-6  # of the variances' information, for two factors that are nearly one
_LEAST_SINGULAR_VALUE = 1e-6  # of columns of length 1; with less, they are collinear
_MATCHED_PROBABILITY = 0.975  # a new level's normal law has Student's quantile here
_FEWEST_NEW_LEVEL_DEGREES = 2  # one would make its interval vast


def new_level_variances(components: Components) -> Floats:
    """For each factor, the variance to allow a level with no data, which is not 0 if its own is."""
    freedom = np.maximum(components.freedom - 1, _FEWEST_NEW_LEVEL_DEGREES)
    widening = (stdtrit(freedom, _MATCHED_PROBABILITY) / ndtri(_MATCHED_PROBABILITY)) ** 2
    return components.variances + (widening - 1) * components.marginals * components.solution.scale


@dataclass(frozen=True, eq=False)
class HierarchyInference:
    """On the scale on which effects add."""

    components: Components
    sharing: Sharing
    level: float

    @cached_property
    def _ratio_covariance(self) -> Floats:
        """Levels with no spread give no average information, so the expected is its floor."""
        found, size = self.components, self.components.marginals
        information = found.curvature * np.outer(size, size)
        np.fill_diagonal(
            information, np.maximum(information.diagonal(), found.freedom) * (1 + _RIDGE)
        )
        return 2 * np.linalg.pinv(information, hermitian=True) * np.outer(size, size)

    def tests(self, estimates: Floats, contrasts: Effects) -> list[Coefficient]:
        """Of the combinations in the columns of `contrasts`, whose values are `estimates`."""
        solution, equations = self.components.solution, self.components.solution.equations
        cov = solution.inverse_times(contrasts)
        variance = sum((a * b).sum(axis=0) for a, b in zip(contrasts, cov, strict=True))
        squares = (solution.precision[:, None] * cov.levels) ** 2
        by_factor = np.array([squares[span].sum(axis=0) for span in solution.sums.spans])
        slopes = by_factor / (variance + TINY)  # of the log variance, in each factor's ratio
        inverse_freedom = (slopes * (self._ratio_covariance @ slopes)).sum(axis=0) / 2
        if not equations.assumptions.knows_scale:
            own = 1 - solution.ratios @ slopes  # the part of the variance that is the rows' noise
            inverse_freedom += own**2 / equations.freedom
        freedom = np.clip(1 / (inverse_freedom + TINY), _FEWEST_DEGREES, _MOST_DEGREES)
        se = np.sqrt(variance * solution.scale)
        half = se * stdtrit(freedom, (1 + self.level) / 2)
        p_value = 2 * stdtr(freedom, -np.abs(estimates) / (se + TINY))
        table = np.column_stack([estimates, se, estimates - half, estimates + half, p_value])
        return [Coefficient(*row) for row in table.tolist()]

    def heterogeneity(
        self, unit_variance: float, average: Coefficient, columns: Floats
    ) -> tuple[Heterogeneity, int]:
        """Over the unit and the centre's factors together, about the centre's covariate `columns`.

        Also gives the degrees of freedom of Q.
        """
        found, tail = self.components, (1 - self.level) / 2
        outer = np.arange(len(self.sharing.model.rows.sizes), len(found.ratios))
        variance, summed = unit_variance + found.variances[outer].sum(), np.append(0, outer)
        q, q_freedom, noise = self._cochran(columns)
        error = self._ratio_covariance[np.ix_(summed, summed)].sum() * found.solution.scale**2
        marginal = variance + noise
        freedom = np.clip(2 * marginal**2 / (error + TINY), _FEWEST_DEGREES, max(q_freedom, 1))
        lower, upper = marginal * freedom / chdtri(freedom, [tail, 1 - tail]) - noise
        student, normal = stdtrit(max(freedom, _FEWEST_NEW_LEVEL_DEGREES), tail), ndtri(tail)
        half = np.sqrt(student**2 * (marginal + average.se**2) - normal**2 * noise)
        return Heterogeneity(
            tau=variance**0.5,
            tau_lower=float(np.clip(lower, 0, variance)) ** 0.5,
            tau_upper=max(float(upper), variance) ** 0.5,
            i2=float(variance / marginal),
            q=q,
            p_value=float(chdtrc(max(q_freedom, 1), q)),
            new_lower=average.estimate - half,
            new_upper=average.estimate + half,
        ), q_freedom

    def _cochran(self, columns: Floats) -> tuple[float, int, float]:
        """Q of the adjusted units, its degrees of freedom, and Higgins's typical noise."""
        residual, noise = self.sharing.residuals
        has_data = ~np.isnan(noise)
        values = (self.sharing.centres(self.components.solution.effects) + residual)[has_data]
        root = noise[has_data] ** -0.5
        design = np.column_stack([root, root[:, None] * columns[has_data]])
        vectors, sizes, _ = np.linalg.svd(design / (np.linalg.norm(design, axis=0) + TINY), False)
        vectors = vectors[:, sizes > _LEAST_SINGULAR_VALUE]
        residual = root * values - vectors @ (root * values @ vectors)
        freedom = len(root) - vectors.shape[1]
        precision = root**2 @ (1 - (vectors**2).sum(axis=1))
        return float(residual @ residual), freedom, float(max(freedom, 1) / (precision + TINY))
