"""One beta or gamma prior, by maximum likelihood."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import InMemory
from shrinkwise.core.errors import warn
from shrinkwise.core.optimise import Minima, Objective, local_shape, minimise
from shrinkwise.estimates.priors.counts.draws import SinglePosterior
from shrinkwise.estimates.priors.counts.events import FewEvents
from shrinkwise.estimates.priors.counts.guided import corrected, is_near
from shrinkwise.estimates.priors.counts.laws import CountLaw
from shrinkwise.estimates.priors.counts.mixture import CountMixture
from shrinkwise.estimates.priors.counts.objective import (
    COEF,
    ROOT,
    SLOPE,
    centre_information,
    information,
    objective,
    point_of,
    prior_at,
)
from shrinkwise.estimates.priors.counts.penalty import PriorPenalty
from shrinkwise.estimates.priors.effects.mixed_model import with_data
from shrinkwise.estimates.priors.family import Family, Handicap
from shrinkwise.estimates.priors.goal import Toward
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.units import Units

# Rare counts say little about small units, which is just where a trend would be extended.
_HANDICAP_PER_TREND_PARAMETER = 2.2

_ROOT_SCAN = np.geomspace(0.03, 10, 12)
_LEAST_FOLD_START = 0.1  # of √dispersion, which has no gradient at 0
_LEAST_INFORMATION = 0.3  # over all units, in the guess at the curvature
_FEW_PARAMETERS = 30  # up to here, measuring the pilot's curvature costs less than it saves
_FINAL_TOLERANCE, _FOLD_TOLERANCE, _POLISH_TOLERANCE = 1e-6, 1e-3, 1e-5
_FEW_EVENTS_TOLERANCE = 5e-3  # the likelihood is so flat that rounding would hide a shorter step
_CLUSTER_TOLERANCE = 3e-3  # passes over a cluster are dear, and its blend rests on a sample anyway


def trend_handicap(follows: int) -> float:
    """For the centre's coefficients on `follow`, and the dispersion's slope."""
    return _HANDICAP_PER_TREND_PARAMETER * (follows + 1) if follows else 0.0


@dataclass(frozen=True)
class Conjugate(Family[CountMixture]):
    """The beta-binomial or the gamma–Poisson model, by maximum likelihood."""

    form: type[CountMixture]

    @property
    def name(self) -> str:
        return self.form.labels[0]

    @property
    def handicap(self) -> Handicap:
        return Handicap(trend_handicap(self.follows))

    @property
    def is_bootstrapped(self) -> bool:
        return False

    def fit(self, training: Training) -> list[CountMixture]:
        law, pilot = self.form.law, training.pilot
        penalty = PriorPenalty.of(law, training, self.follows).restricted(law, training)
        on_pilot = objective(law, InMemory(pilot), len(pilot), penalty)
        starts = np.tile(self._start(training, on_pilot), (training.weightings, 1))
        if (effects := training.goal.effects) and effects.is_pinned:
            starts[:, effects.rows] = effects.mean[..., 0]
        inverse = self._inverse_curvature(training, starts[0], penalty)
        inverse = np.broadcast_to(inverse, (len(starts), *inverse.shape))
        tolerance = self._tolerance(
            training, _FOLD_TOLERANCE if training.parent else _FINAL_TOLERANCE
        )
        found = _descend(on_pilot, starts, tolerance, inverse, penalty.origin)
        if len(pilot) < training.census.used:
            found = self._polish(training, found.point, penalty, on_pilot)
        if not training.parent and not found.converged.all():
            warn(f"The {self.name} prior did not converge, so the estimates may be poor.")
        return [prior_at(self.form, point) for point in found.point]

    def draws(self, training: Training, count: int, rng: np.random.Generator) -> Sequence[Prior]:
        return SinglePosterior(training, self.priors(training)[0], self.follows).draws(count, rng)

    def _start(self, training: Training, on_pilot: Objective) -> Floats:
        # A fit to very many units takes passes, which a family that gets no weight is spared.
        whole = training.parent or training
        if training.parent and (len(whole.pilot) == whole.census.used or whole.goal.effects):
            start = point_of(self.priors(whole)[0])
            start[ROOT] = max(start[ROOT], _LEAST_FOLD_START)
            return start
        scan = np.zeros((len(_ROOT_SCAN), training.goal.terms(self.follows) + 2))
        scan[:, 0], scan[:, ROOT] = _first_centre(self.form.law, whole), _ROOT_SCAN
        if effects := training.goal.effects:
            scan[:, : training.goal.plain_terms] = effects.models[0].coef
        return scan[on_pilot(scan, np.zeros(len(scan), int))[0].argmin()]

    def _polish(
        self, training: Training, point: Floats, penalty: PriorPenalty, on_pilot: Objective
    ) -> Minima:
        point = _off_boundary(point)
        inverse = self._inverse_curvature(training, point[0], penalty)[None]
        if inverse.ndim == 2 and inverse.size <= _FEW_PARAMETERS:
            inverse = _measured_inverse(on_pilot, point, is_free=inverse[0] > 0)
        law, used = self.form.law, training.census.used
        tolerance = self._tolerance(training, _POLISH_TOLERANCE)
        descend = partial(_descend, tolerance=tolerance, inverse=inverse, origin=penalty.origin)
        on_all = objective(law, training.source, used, penalty)
        if isinstance(training.source, InMemory):
            return descend(on_all, point)
        sample = training.sample
        on_sample = objective(law, InMemory(sample), len(sample), penalty, len(sample) / used)
        found = descend(on_sample, point)
        if len(sample) >= used:
            return found
        point = _off_boundary(found.point)
        guide = corrected(on_sample, on_all, point)
        if is_near(found := descend(guide, point), point, guide, sample):
            return found
        return descend(on_all, point, tolerance=self._tolerance(training, _CLUSTER_TOLERANCE))

    def _inverse_curvature(
        self, training: Training, point: Floats, penalty: PriorPenalty
    ) -> Floats:
        """A first guess. Zero for a parameter that is held fixed, which BFGS then never moves."""
        pilot, prior = training.pilot, prior_at(self.form, point)
        each = information(pilot, prior)
        floor = _LEAST_INFORMATION / len(pilot)
        signal = np.mean((each * point[ROOT]) ** 2)
        inverse = np.zeros(len(point))
        if training.goal.fits_centre:
            inverse[COEF] = 1 / (each.mean() + floor)
        inverse[ROOT] = 1 / (2 * signal + floor)
        if self.follows:
            inverse[SLOPE] = 1 / (signal * point[ROOT] ** 2 / 2 + floor)
        if not training.goal.effects:
            return inverse
        # The columns of levels are correlated and differ in size, so a diagonal would not do.
        curvature = centre_information(pilot, prior) / len(pilot) + floor * np.eye(len(prior.coef))
        curvature += np.diag(penalty.sds[COEF] ** -2) / len(pilot)
        return block_diag(np.linalg.inv(curvature), np.diag(inverse[ROOT:]))

    def _tolerance(self, training: Training, usual: float) -> float:
        return _FEW_EVENTS_TOLERANCE if FewEvents.find(self.form.law, training) else usual


def _off_boundary(point: Floats) -> Floats:
    """With no dispersion there is no gradient in it either, so descent could not leave 0."""
    point = point.copy()
    point[:, ROOT] = np.maximum(np.abs(point[:, ROOT]), _ROOT_SCAN[0])
    return point


def _descend(
    function: Objective, start: Floats, tolerance: float, inverse: Floats, origin: float
) -> Minima:
    """Intercepts are measured from `origin`, so that the units of exposure change no step."""
    shift = origin * np.eye(start.shape[1])[0]
    found = minimise(
        lambda point, at: function(point + shift, at), start - shift, tolerance, inverse
    )
    return found._replace(point=found.point + shift)


def _measured_inverse(function: Objective, point: Floats, is_free: Bools) -> Floats:
    """The inverse Hessian (1, p, p) in the free parameters, and zero for the others."""
    axes = np.eye(len(is_free))[is_free]

    def of_free(free: Floats, weighting: Ints) -> tuple[Floats, Floats]:
        value, gradient = function(np.where(is_free, free @ axes, point), weighting)
        return value, gradient[:, is_free]

    return axes.T @ local_shape(of_free, point[:, is_free], np.zeros(1, int))[2] @ axes


def _first_centre(law: CountLaw, training: Training) -> float:
    """That of the fixed rate, of the mean rate, or of the pooled one."""

    def sum_of_rates(units: Units) -> Floats:
        events, rest = law.rough_counts(with_data(units))
        return (events / (rest + law.depletion * events)).sum()

    if training.goal.fits_centre:
        return law.pooled_centre(training.pilot)
    if training.goal.toward is Toward.MEAN:
        rate = training.source.reduce(sum_of_rates) / training.census.used
        if rate == 0 or law.depletion * rate >= 1:  # a centre at the very end would leave no doubt
            return law.pooled_centre(training.pilot)
    else:
        rate = training.goal.centre[0]
    return float(law.centre_of(rate))
