"""Draws of a single beta's or gamma's own parameters from their posterior."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import TINY, Floats
from shrinkwise.core.blocks import InMemory
from shrinkwise.estimates.priors.counts.events import FewEvents
from shrinkwise.estimates.priors.counts.laws import LEAST_DISPERSION
from shrinkwise.estimates.priors.counts.mixture import CountMixture
from shrinkwise.estimates.priors.counts.objective import (
    COEF,
    ROOT,
    centre_information,
    information,
    objective,
    point_of,
    prior_at,
)
from shrinkwise.estimates.priors.counts.penalty import PriorPenalty
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.stratified import (
    balanced_normals,
    grid_quantiles,
    stratified,
)
from shrinkwise.estimates.units import Units

# The posterior of the dispersion: its grid, and the knee below which its prior is flat.
_GRID_POINTS, _GRID_TOP, _GRID_ERRORS = 48, 100, 12
_PRIOR_KNEE = 0.1
_DRAWN_SLOPE_PRECISION, _DRAWN_COEFFICIENT_PRECISION = 4, 0.5  # what is left with no events at all
# With few events: grids of √dispersion, and of the intercept about the fit's. Both cover the prior.
_ROOTS, _OFFSETS = np.sinh(np.linspace(0, 4.5, 28)), 2 * np.sinh(np.linspace(-2.8, 2.8, 61))
# Under two events say nothing of the dispersion. With more of it than this for each unit, a high
# rate could hide in units never seen, and would swamp the mean of the draws.
_UNSEEN_DISPERSION = 0.5
_PLASTIC_NUMBER = 1.324717957244746  # which does for a square what the golden ratio does for a line


@dataclass(frozen=True)
class SinglePosterior:
    """The posterior around a `fit`."""

    training: Training
    fit: CountMixture
    follows: int

    def draws(self, count: int, rng: np.random.Generator) -> list[CountMixture]:
        """The dispersion from a grid, then the centre from a normal.

        With few events the intercept comes last, from a grid of its own.
        """
        fit, few = self.fit, FewEvents.find(self.fit.law, self.training)
        if few:
            dispersions = self._few_dispersions(few, _lattice(count)[0])
        else:
            dispersions = self._dispersions(stratified(count, 1, rng)[:, 0])
        normals, slope_sd = balanced_normals(count, len(fit.coef) + 1, rng), self._slope_sd()
        draws = [
            fit.single(fit.coef[:, 0], fit.slope + slope_sd * normal, dispersion)
            for dispersion, normal in zip(
                dispersions + LEAST_DISPERSION, normals[:, -1], strict=True
            )
        ]
        if not self.training.goal.has_fixed_centre:
            draws = list(map(self._with_centre, draws, normals[:, :-1]))
        if few:
            pairs = zip(draws, _lattice(count)[1], strict=True)
            draws = [self._with_intercept(draw, few, share) for draw, share in pairs]
        return draws

    @property
    def _units(self) -> Units:
        return self.training.refit_sample

    @property
    def _scale_up(self) -> float:
        return self.training.census.used / len(self._units)

    @cached_property
    def _penalty(self) -> PriorPenalty:
        return PriorPenalty.of(self.fit.law, self.training, self.follows)

    def _minus_log_posterior(self, units: Units, points: Floats) -> tuple[Floats, Floats]:
        on_units = objective(self.fit.law, InMemory(units), 1, self._penalty)
        return on_units(points, np.zeros(len(points), int))

    def _slope_sd(self) -> float:
        if not self.follows:
            return 0.0
        signal = ((information(self._units, self.fit) * self.fit.dispersion[0]) ** 2).sum()
        return (signal * self._scale_up / 2 + _DRAWN_SLOPE_PRECISION) ** -0.5

    def _precision(self, prior: CountMixture) -> Floats:
        least = np.maximum(self._penalty.sds[COEF] ** -2, _DRAWN_COEFFICIENT_PRECISION)
        return centre_information(self._units, prior) * self._scale_up + np.diag(least)

    def _with_centre(self, draw: CountMixture, normal: Floats) -> CountMixture:
        precision = self._precision(draw)
        error = np.linalg.solve(np.linalg.cholesky(precision).T, normal)
        if self.training.goal.effects and self._scale_up == 1:
            # How far the effects are shrunk depends on the dispersion.
            gradient = self._minus_log_posterior(self._units, point_of(draw)[None])[1][0, COEF]
            error -= np.linalg.solve(precision, gradient)
        return replace(draw, coef=draw.coef + error[:, None])

    def _dispersions(self, shares: Floats) -> Floats:
        each, fitted = information(self._units, self.fit), self.fit.dispersion[0]
        se = np.sqrt(2 / (each @ each * self._scale_up))
        top = np.arcsinh(_GRID_TOP / se + _GRID_ERRORS)
        errors = np.sinh(np.linspace(np.arcsinh(-fitted / se), top, _GRID_POINTS))
        grid = np.maximum(fitted + se * errors, 0)
        if self._scale_up > 1:  # the likelihood is as good as quadratic
            return grid_quantiles(grid, -0.5 * errors**2, shares)
        points = np.tile(point_of(self.fit), (len(grid), 1))
        points[:, ROOT] = np.sqrt(grid)
        value, gradients = self._minus_log_posterior(self._units, points)
        if self.training.goal.effects:  # which are too many to hold at their best values
            value += list(map(self._laplace_correction, points, gradients[:, COEF]))
        power = self.fit.law.dispersion_power
        log_density = -value + power * np.log(grid + _PRIOR_KNEE) - (1 + power) * np.log1p(grid)
        return grid_quantiles(grid, log_density, shares)

    def _laplace_correction(self, point: Floats, gradient: Floats) -> float:
        """What integrating over the centre adds to minus the log posterior."""
        precision = self._precision(prior_at(type(self.fit), point))
        gain = gradient @ np.linalg.solve(precision, gradient)
        return (np.linalg.slogdet(precision)[1] - gain) / 2

    def _few_dispersions(self, few: FewEvents, shares: Floats) -> Floats:
        roots = _ROOTS
        if few.count <= 1:
            widest = np.sqrt(self.training.census.used * _UNSEEN_DISPERSION)
            roots = np.sinh(np.linspace(0, np.arcsinh(min(widest, _ROOTS[-1])), len(_ROOTS)))
        priors = [replace(self.fit, dispersion=np.array([root**2])) for root in roots]
        log_density = np.array([self._on_intercepts(prior, few) for prior in priors])
        evidence = np.trapezoid(np.exp(log_density - log_density.max()), _OFFSETS)
        return grid_quantiles(roots, np.log(evidence + TINY), shares) ** 2

    def _with_intercept(self, draw: CountMixture, few: FewEvents, share: Floats) -> CountMixture:
        if self.fit.coef[0, 0] > self._penalty.origin:  # so that few failures mirror few successes
            share = 1 - share
        offset = grid_quantiles(_OFFSETS, self._on_intercepts(draw, few), share)
        draw = replace(draw, coef=np.vstack([self.fit.coef[0] + offset, draw.coef[1:]]))
        if self._scale_up == 1:
            return draw
        # Each of very many units gets too few draws to show the rate's tail, so all draws carry it.
        return replace(
            draw, dispersion=draw.dispersion + 1 / (few.count + self._penalty.pseudo_events)
        )

    def _on_intercepts(self, prior: CountMixture, few: FewEvents) -> Floats:
        """The log posterior on the intercept's grid."""
        points = np.tile(point_of(prior), (len(_OFFSETS), 1))
        points[:, 0] = self.fit.coef[0, 0] + _OFFSETS
        return -self._minus_log_posterior(few.units, points)[0]


def _lattice(count: int) -> Floats:
    """(2, count): points spread evenly over the unit square, as are the first few of them.

    With few events the limits rest on how the two are paired, which must not be left to chance.
    """
    sequences = (0.5 + np.outer(_PLASTIC_NUMBER ** -np.array([1.0, 2.0]), np.arange(count))) % 1
    return (sequences.argsort().argsort() + 0.5) / count
