"""From a fitted mixed model to a rule: the prior of the units' own effects, about their centres."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermeval
from scipy.special import ndtr

from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.data.table import Table
from shrinkwise.estimates.evidence.shared import CAVITY, SharedError, residual_units
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.crossfit import CrossFit
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.fitting.weights import by_likelihood
from shrinkwise.estimates.hierarchy.fitted import FittedHierarchy
from shrinkwise.estimates.learning import fit_blend, rule_of
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.priors.goal import Goal, Toward
from shrinkwise.estimates.priors.normal import JointNormal
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.criteria import Ml, Reml
from shrinkwise.estimates.reading.layout import Batch, Layout
from shrinkwise.estimates.rule import FittedPrior, ShrinkageRule, finished
from shrinkwise.estimates.units import Census, Units

# With fewer units, the other shapes are cheap to try. With more, their handicaps ask for about this
# chi-square, or for a unit as far out as chance leaves one this seldom.
_UNITS_TO_SCREEN, _LEAST_WINNING_STATISTIC, _CHANCE_OF_THE_FARTHEST = 1_000, 7.0, 0.01

Starts = Mapping[int | None, int]  # by partition, the position of its first unit


class LearnedHierarchy(NamedTuple):
    """A rule, as yet without its draws; the units that it was fitted to; and how."""

    rule: ShrinkageRule
    batches: Source[Batch]
    blend: Blend
    hierarchy: FittedHierarchy
    units: Units  # all of them, in this process
    loss: float  # the weight of a squared error


@dataclass(frozen=True)
class FittedUnits:
    """The tables that hold a row for each unit of a mixed model."""

    layout: Layout
    tables: Source[Table]
    starts: Starts

    def learned(
        self, hierarchy: FittedHierarchy, likelihood: Likelihood, options: MeansOptions
    ) -> LearnedHierarchy:
        """The prior is fitted to what each unit's data say beyond all the others' (its cavity)."""
        layout = replace(self.layout, centre=hierarchy.centre(hierarchy.unit_variance))
        batches = self.tables.map(
            partial(_read, layout, likelihood, hierarchy.sharing.cavity, self.starts)
        )
        units = _gathered(batches)
        blend = _fit_prior(_own_effects(units, hierarchy), hierarchy, likelihood, options)
        variance = blend.moments()[1]
        layout = replace(layout, centre=hierarchy.centre(variance.item()))
        names, coef, _ = hierarchy.coefficients
        prior = FittedPrior.of(coef[:, None], variance, names, layout, likelihood.prior_scale)
        rule = rule_of(layout, likelihood, blend, prior, options)
        loss = options.loss_matrix(Census.of(units)).item()
        return LearnedHierarchy(rule, batches, blend, hierarchy, units, loss)


def _read(
    layout: Layout, likelihood: Likelihood, cavity: SharedError, starts: Starts, table: Table
) -> Batch:
    """These units are not new, so what their own data gave to the fit is divided out."""
    batch, first = layout.read(table), starts.get(table.partition, 0)
    assert batch.placement is not None
    own = SharedError(*(each[first : first + len(table)] for each in cavity))
    placement = replace(batch.placement, cavity=own, first=first)
    return finished(replace(batch, placement=placement), layout, likelihood)


def _gathered(batches: Source[Batch]) -> Units:
    units = batches.map(lambda batch: batch.units)
    return (
        units.whole if isinstance(units, InMemory) else units.reduce(lambda each: each, Units.join)
    )


def _own_effects(units: Units, hierarchy: FittedHierarchy) -> Units:
    """For counts these are the working residuals, and their priors use the counts themselves."""
    error = SharedError.of(units, CAVITY)
    if hierarchy.model.link is None:
        return residual_units(units, error)
    residual, noise = hierarchy.sharing.residuals
    y, se = residual - error.total_shift, np.sqrt(noise + error.total_variance)
    return replace(units, y=y[:, None], se=se[:, None])


def _fit_prior(
    units: Units, hierarchy: FittedHierarchy, likelihood: Likelihood, options: MeansOptions
) -> Blend:
    census, method = Census.of(units), options.chosen
    goal = Goal(
        loss=options.loss_matrix(census),
        toward=Toward.FIXED,
        centre=np.zeros(1),
        plain_terms=1,
        following_terms=1,
        can_follow=False,
        diagonal=False,
        seed=options.seed,
        is_about_hierarchy=True,
    )
    training = Training(InMemory(units), census, goal)
    if method.is_blend and _is_plainly_normal(units, hierarchy.unit_variance):
        simplest = likelihood.candidates(training)[:1]
        return Blend(CrossFit(training, is_guarded=True), simplest, by_likelihood)
    if not method.is_likelihood:
        return replace(fit_blend(training, likelihood, method), weigh=by_likelihood)
    tuning = Ml if method.underestimates_variance else Reml
    family = likelihood.adapted(JointNormal(tuning, variance=hierarchy.unit_variance), 1)
    return Blend(CrossFit(training, is_guarded=False), [family], likelihood.weigh)


def _is_plainly_normal(units: Units, variance: float) -> bool:
    """Whether many units show too little skew and kurtosis for another shape to earn any weight.

    These are score tests, in which a unit counts for its share of signal.
    """
    units = units.take(units.seen[:, 0])
    if len(units) < _UNITS_TO_SCREEN:
        return False
    marginal = variance + units.se[:, 0] ** 2
    z, signal = units.y[:, 0] / np.sqrt(marginal), np.sqrt(marginal.min() / marginal)
    statistic = 0.0
    for degree in (3, 4):
        weight, polynomial = signal**degree, hermeval(z, np.eye(degree + 1)[degree])
        statistic += (weight @ polynomial) ** 2 / (math.factorial(degree) * weight @ weight)
    is_within_reach = len(z) * ndtr(-np.abs(z).max()) > _CHANCE_OF_THE_FARTHEST
    return bool(statistic < _LEAST_WINNING_STATISTIC and is_within_reach)
