"""The variances of the shrunk factors: by REML, in the full model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.mixed.components import EXACT, Components, fit_components, warn_of_no_convergence
from shrinkwise.mixed.elimination import Elimination
from shrinkwise.mixed.equations import Assumptions, MixedEquations
from shrinkwise.mixed.sums import LevelSums
from shrinkwise.regression.estimators.least_squares import LeastSquares
from shrinkwise.regression.levels.census import LevelCensus
from shrinkwise.regression.loss import Quadratic
from shrinkwise.regression.sums.working import WorkingDesign

_FLAT = 1e9  # an absorbed level's prior variance over its noise: enough to shrink nothing
_PINNED = 1e20  # a prior precision, over the rows' weight, that holds a coefficient at 0
_FEWEST_SPARE_ROWS = 5  # with fewer, the variances are those of the terms in every model
# Variances and the splines' smoothness are fitted in turn. A few turns are usually enough.
_MOST_TURNS, _SETTLED = 50, 1e-4


@dataclass(frozen=True)
class ShrunkVariances:
    """The arrays have an entry for each shrunk factor, or each level of any factor."""

    noise_variance: float
    ratios: Floats  # each factor's variance, over the noise's
    marginals: Floats  # that and a typical level's own noise together
    freedom: Floats  # the degrees of freedom with which those are known
    level_variances: Floats  # of each effect's error given the coefficients, over the noise's
    informations: Floats  # 1 over each level's marginal variance
    log_determinant: float  # of the rows' covariance, over the noise's. NaN if it is too dear

    @classmethod
    def of(cls, components: Components, absorbed: int) -> ShrunkVariances:
        """From a fit in which so many absorbed factors come first."""
        solution, shrunk = components.solution, slice(absorbed, None)
        variances, precision = solution.solver.variances, solution.precision
        if_known = precision * (1 - precision * variances)  # the information, given the terms
        spans = solution.sums.spans[shrunk]
        marginals = np.array([if_known[at].sum() / (if_known[at] ** 2).sum() for at in spans])
        # What the coefficients take of a factor's information, they take of its freedom.
        freedom = marginals * [components.informations[at].sum() for at in spans]
        solver, own_precision = solution.solver, precision[spans[0].start :]
        if absorbed:
            solver = Elimination.of(solution.sums.only(shrunk)).solver(own_precision)
        return cls(
            noise_variance=solution.scale,
            ratios=components.ratios[shrunk],
            marginals=marginals,
            freedom=np.maximum(freedom, 1),
            level_variances=variances,
            informations=components.informations,
            log_determinant=solver.log_determinant - float(np.log(own_precision).sum()),
        )


def fit_variances(sums: LevelSums, working: WorkingDesign, census: LevelCensus) -> Components:
    """`sums` are those of (1, design, response), and `working` is already less what is absorbed."""
    is_supported = working.count >= working.unpenalised + _FEWEST_SPARE_ROWS
    columns = np.append(np.arange(working.size if is_supported else working.fixed), working.size)

    def with_ones(matrix: Floats) -> Floats:
        """The level sums must start with ones, which are pinned so as to add nothing."""
        return np.vstack([matrix[:1], working.coordinates.project(matrix)[columns]])

    absorbed_levels = sum(map(len, census.absorbed))
    has_free_intercept = not census.absorbed
    fitted = replace(
        sums,
        rows=working.count if has_free_intercept else working.count - 1,
        by_level=np.ascontiguousarray(with_ones(sums.by_level.T).T),
        gram=with_ones(with_ones(sums.gram).T),
    )
    excess, start = np.zeros(len(sums.weights)), None
    if census.absorbed:  # their own variances are held near 0, as their gradient is only rounding
        excess[:absorbed_levels] = _FLAT / sums.weights[:absorbed_levels]
        start = np.array(sums.sizes) / working.total_weight
        start[: len(census.absorbed)] = 0.0

    names, gram = tuple(factor.label for factor in census.factors), working.gram
    for _ in range(_MOST_TURNS):
        penalties = LeastSquares(working, Quadratic(gram, working.count)).penalties
        ridge = np.append(0.0, penalties[columns[:-1]])
        ridge[: 1 if has_free_intercept else 2] = _PINNED * working.total_weight
        assumptions = Assumptions(
            names, knows_scale=False, ridge=ridge, excess=excess, held_factors=len(census.absorbed)
        )
        found = fit_components(MixedEquations(fitted, assumptions), EXACT, start)
        ratios = found.solution.ratios
        if not penalties.any() or (start is not None and _is_settled(found, start)):
            return found
        explained = sums.by_level.T @ found.solution.solver.solve(sums.by_level)
        gram, start = working.coordinates.gram(sums.gram - explained), ratios
    warn_of_no_convergence(found.solution.equations)
    return found


def _is_settled(found: Components, before: Floats) -> bool:
    return bool((abs(found.solution.ratios - before) < _SETTLED * found.marginals).all())
