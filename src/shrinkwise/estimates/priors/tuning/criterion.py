"""How a criterion is evaluated on the units, with the centre profiled out.

Every method takes m priors at once. Values are per unit, and of order one in any units.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.estimates.kernels.criteria import criterion_sums
from shrinkwise.estimates.priors.proportional import noise_groups
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.centre import LeastSquaresCentre
from shrinkwise.estimates.priors.tuning.grouped import add_group_sums
from shrinkwise.estimates.priors.tuning.joint_centre import JointCentre
from shrinkwise.estimates.priors.tuning.sums import KernelSums, NormalPriors
from shrinkwise.estimates.regressors import WIDE_TERMS
from shrinkwise.estimates.units import Units, block_rows

# The sd of a weak normal prior on the slope, without which it is undefined when Λ is 0.
SLOPE_SD = 1.5
# Enough to make solvable a coefficient that a fold cannot see, and no more.
RIDGE = 1e-8
_RELATIVE_RIDGE = 1e-14  # beside a very precise unit, that ridge is lost to rounding
_HOLDING_RIDGES = 1e10  # as firm as a hundred units' data
_JOINT_WORK = 10**6  # units · terms²: with less, the kernel is faster for several outcomes
_GROUPED_BLOCK = 4_096  # units that share the cost of finding their axes
_STARTS_PER_OUTCOME = 8


class Profile(NamedTuple):
    """The criterion at each prior's best centre."""

    value: Floats
    coef: Floats  # (m, terms, d)
    information: Floats  # (m, terms · d, terms · d)


class Criterion:
    """A criterion on `count` units of `source`. Each subclass sets up its own terms."""

    name: ClassVar[str]
    is_likelihood: ClassVar[bool]
    is_stationary_in_centre: ClassVar[bool] = True  # so that its gradient can ignore the centre

    def __init__(
        self,
        training: Training,
        source: Source[Units],
        count: int,
        follows: int,
        diagonal: bool = False,
    ) -> None:
        goal = training.goal
        self.source, self.count, self.follows, self.diagonal = source, count, follows, diagonal
        self.fits_centre, self.restricted = goal.fits_centre, False
        self.start = np.zeros((training.weightings, goal.terms(follows), training.d))
        self.start[:, 0] = training.fixed_centres()
        self.loss: Floats = np.empty((0, 0))  # which selects the likelihood in the kernel
        self.divergence = np.ones((training.d, training.d))
        self.factor, self.offset = 1 / count, 0.0  # from a sum to a value of order one
        self.ridge_diagonal = self._on_each_term(RIDGE / training.marginal_variances)
        # Its curvature in the centre over the likelihood's.
        self.effect_weight = np.ones(training.d)
        self._set_up(training)
        self.effects = goal.effects
        if self.effects:
            self.start[:, self.effects.rows] = self.effects.mean
            precision = self.effects.precision(goal.terms(follows)) * self.effect_weight
            self.ridge_diagonal += precision.ravel()
        self.is_grouped = self.is_likelihood and training.has_noise_groups
        self.held_at_zero = goal.held_at_zero
        self.search_centre: Floats | None = None  # if set, it stands for the best one in a call

    @cached_property
    def ridge(self) -> Floats:
        """The precision of the pull toward `start`, which also holds effects with no data at 0."""
        ridge, (_, terms, d) = np.diag(self.ridge_diagonal), self.start.shape
        for outcome, sums in enumerate(self.held_at_zero):
            own = ridge[outcome::d, outcome::d]
            own += _HOLDING_RIDGES * own[0, 0] * sums[:, :terms].T @ sums[:, :terms]
        return ridge

    @classmethod
    def suited_to(
        cls, training: Training, source: Source[Units], count: int, follows: int, diagonal: bool
    ) -> Criterion:
        """This criterion, or a cheaper one where that serves as well."""
        return cls(training, source, count, follows, diagonal)

    def most_starts(self, outcomes: int) -> int:
        """The number of starts that a search needs to find the least minimum."""
        return outcomes * _STARTS_PER_OUTCOME

    def relative_curvature(self, row_signal: Floats, column_signal: Floats) -> Floats | float:
        """Its curvature in an entry of Λ over the likelihood's, given each axis's signal share."""
        return 1.0

    @cached_property
    def wide(self) -> LeastSquaresCentre | None:
        """What fits the centre in place of the kernel, where that is faster."""
        _, terms, d = self.start.shape
        holds_effects = any(map(len, self.held_at_zero))
        is_suited = self.fits_centre and self.is_stationary_in_centre and not holds_effects
        if not (is_suited and terms >= WIDE_TERMS and isinstance(self.source, InMemory)):
            return None
        if d > 1 and not (self.is_likelihood and self.count * terms**2 > _JOINT_WORK):
            return None
        kind = LeastSquaresCentre if d == 1 else JointCentre
        problem = self.start, self.ridge_diagonal, self.loss, self.restricted
        return kind(self.source.whole, *problem, self._about_zero)

    def values(self, priors: NormalPriors) -> Floats:
        """The value at the best centre."""
        if self.wide:
            return self._per_unit(self.wide.sums(priors)[1], priors)
        return self.profile(priors).value

    def profile(self, priors: NormalPriors) -> Profile:
        """The value and the best centre: one pass."""
        if self.wide:
            fits, value, _ = self.wide.sums(priors)
            coefs, matrices = [fit.coef for fit in fits], [fit.gram.matrix() for fit in fits]
            return Profile(self._per_unit(value, priors), np.array(coefs), np.array(matrices))
        coef = self.start[priors.weighting]
        sums = self.sums(priors, coef, equations=self.fits_centre)
        if not self.fits_centre:
            return Profile(self._per_unit(sums.value, priors), coef, sums.information)
        information, step = self.solve(sums)
        value = sums.value - (step * sums.score).sum(axis=1) + self._restriction(information)
        return Profile(self._per_unit(value, priors), coef + step.reshape(coef.shape), information)

    def centre(self, priors: NormalPriors) -> Floats:
        """The best coefficients, (m, terms, d)."""
        if self.wide:
            return np.array([fit.coef for fit in self.wide.sums(priors)[0]])
        return self.profile(priors).coef

    def __call__(self, priors: NormalPriors) -> tuple[Floats, Floats, Floats]:
        """The value, and its gradients in `cov` and `slope`: two passes."""
        coef, information = self.start[priors.weighting], None
        if self.wide:
            _, value, gradient = self.wide.sums(priors, gradient=True)
            return self.value_and_gradients(priors, coef, None, value, gradient)
        if self.search_centre is not None:
            coef = np.repeat(self.search_centre[None], len(coef), axis=0)
        elif self.fits_centre:
            information, step = self.solve(self.sums(priors, coef, equations=True))
            coef = coef + step.reshape(coef.shape)
        sums = self.sums(priors, coef, information, gradient=True)
        return self.value_and_gradients(priors, coef, information, sums.value, sums.gradient)

    def value_and_gradients(
        self,
        priors: NormalPriors,
        coef: Floats,
        information: Floats | None,
        value: Floats,
        gradient: Floats,
    ) -> tuple[Floats, Floats, Floats]:
        """The result of a call, from the kernel's sums at the best centre."""
        if information is not None:
            moved = (coef - self.start[priors.weighting]).reshape(len(coef), -1)
            penalty = (moved @ self.ridge * moved).sum(axis=1)
            value = value + self._restriction(information) + penalty
        gradient = _mirror(gradient) * self.factor
        in_slope = 2 * priors.slope / SLOPE_SD**2 * self.factor
        in_slope += (gradient[:, 1:] * priors.cov[:, None]).sum(axis=(1, 2, 3))
        return self._per_unit(value, priors), gradient[:, 0], in_slope

    def pooled_centre(self, priors: NormalPriors, coef: Floats) -> Floats:
        """The one centre, near `coef`, that is best for the sum of these priors' criteria."""
        prior_gradient = np.zeros(coef.size)
        if self.effects and not self.effects.is_pinned:
            prior_gradient = (self.effects.precision(len(coef)) * coef).ravel()
        if self.wide:
            weight = np.sum([self.wide.weight(*prior) for prior in zip(*priors, strict=True)], 0)
            return self.wide.fit(weight, coef, prior_gradient).coef
        sums = self.sums(priors, np.repeat(coef[None], len(priors.cov), axis=0), equations=True)
        pooled = KernelSums(*(part.sum(axis=0, keepdims=True) for part in sums))
        pooled.score[0] -= prior_gradient
        return coef + self.solve(pooled)[1].reshape(coef.shape)

    def solve(self, sums: KernelSums) -> tuple[Floats, Floats]:
        """The centre's information, and its Newton step."""
        information = _mirror(sums.information) + self.ridge
        np.einsum("mii->mi", information)[:] *= 1 + _RELATIVE_RIDGE
        return information, np.linalg.solve(information, sums.score[:, :, None])[:, :, 0]

    def sums(
        self,
        priors: NormalPriors,
        coef: Floats,
        information: Floats | None = None,
        gradient: bool = False,
        equations: bool = False,
        source: Source[Units] | None = None,
    ) -> KernelSums:
        """One pass over its own units or `source`: for the centre's equations, or the gradient."""
        m, terms, d = coef.shape
        solved = m if equations else 0
        gradient_shape = (0, 0, d, d)
        if gradient:  # in Λ and then, weighted by `follow`, for the slope
            gradient_shape = (m, 2 if self.follows else 1, d, d)
        shapes = (m,), (solved, terms * d, terms * d), (solved, terms * d), gradient_shape
        coef_cov: Floats = np.empty((0, 0, 0))
        if self.restricted and information is not None:
            coef_cov = np.linalg.inv(information)
        arguments = self.loss, self.divergence, coef_cov
        if not self.is_grouped:
            return self._reduce(criterion_sums, priors, coef, arguments, shapes, source)

        def block(units: Units) -> KernelSums:
            groups, left = noise_groups(units)
            rest = InMemory(units.take(left) if groups else units)
            sums = self._reduce(criterion_sums, priors, coef, arguments, shapes, rest)
            for group in groups:
                add_group_sums(sums, group, units, priors, coef, coef_cov)
            return sums

        return (source or self.source).reduce(block, size=_GROUPED_BLOCK)

    def _about_zero(self, units: Units, priors: NormalPriors, gradient: bool) -> KernelSums:
        return self.sums(
            priors, np.zeros((1, 1, units.d)), gradient=gradient, source=InMemory(units)
        )

    def _set_up(self, training: Training) -> None:
        raise NotImplementedError

    def _on_each_term(self, by_outcome: Floats) -> Floats:
        return np.tile(by_outcome, self.start.shape[1])

    def _per_unit(self, total: Floats, priors: NormalPriors) -> Floats:
        penalty = (priors.slope / SLOPE_SD) ** 2 if self.is_likelihood else 0.0
        return (total + penalty) * self.factor + self.offset

    def _restriction(self, information: Floats) -> Floats | float:
        return np.linalg.slogdet(information)[1] if self.restricted else 0.0

    def _reduce(
        self,
        kernel: Callable[..., None],
        priors: NormalPriors,
        coef: Floats,
        arguments: tuple[np.ndarray, ...],
        shapes: tuple[tuple[int, ...], ...],
        source: Source[Units] | None = None,
    ) -> KernelSums:
        m, terms, d = coef.shape

        def block(units: Units) -> KernelSums:
            sums = KernelSums(*map(np.zeros, shapes))
            kernel(*units.kernel_arguments(terms), units.weights, *priors, coef, *arguments, *sums)
            return sums

        work = m * (d**3 + (terms * d) ** 2)
        return (source or self.source).reduce(block, size=block_rows(work))


def _mirror(lower: Floats) -> Floats:
    """Symmetric matrices from their lower halves."""
    size = lower.shape[-1]
    return lower if size == 1 else lower + lower.mT - lower * np.eye(size)
