"""From a fitted mixed model to a rule: the prior of the units' own effects, about their centres."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkwise.core.blocks import InMemory, Source
from shrinkwise.data.table import Table
from shrinkwise.estimates.evidence.shared import CAVITY, SharedError, residual_units
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.crossfit import CrossFit
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.hierarchy.fitted import FittedHierarchy
from shrinkwise.estimates.learning import fit_blend, rule_of
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.priors.normal import JointNormal
from shrinkwise.estimates.priors.training import Goal, Toward, Training
from shrinkwise.estimates.priors.tuning.criteria import Ml, Reml
from shrinkwise.estimates.reading.layout import Batch, Layout
from shrinkwise.estimates.rule import FittedPrior, ShrinkageRule, finished
from shrinkwise.estimates.units import Census, Units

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
    if not method.is_likelihood:
        return fit_blend(training, likelihood, method)
    tuning = Ml if method.underestimates_variance else Reml
    family = likelihood.adapted(JointNormal(tuning, variance=hierarchy.unit_variance), 1)
    return Blend(CrossFit(training, is_guarded=False), [family], likelihood.weigh)
