"""From a table and options to a rule: learn how to read it, count it, and fit the priors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Partitioned, Source, header, sharing_passes
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.limits import MAX_PRIOR_COEFFICIENTS
from shrinkwise.data.table import Table
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.crossfit import CrossFit
from shrinkwise.estimates.fitting.methods import Method
from shrinkwise.estimates.fitting.options import MeansOptions, per_outcome
from shrinkwise.estimates.fitting.outliers import Outliers, without_outliers
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.posterior.ensemble import Ensemble
from shrinkwise.estimates.posterior.robust import RobustMoments
from shrinkwise.estimates.priors.family import CURVE, NOTHING, Family
from shrinkwise.estimates.priors.goal import Goal, Toward
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.effects import learn_effects
from shrinkwise.estimates.reading.basis import NO_BASIS, CovariateBasis, OnColumns
from shrinkwise.estimates.reading.factors.bases import FactorBases
from shrinkwise.estimates.reading.factors.coding import FactorCoding
from shrinkwise.estimates.reading.factors.terms import FactorTerms
from shrinkwise.estimates.reading.layout import Batch, Layout, units_of
from shrinkwise.estimates.rule import FittedPrior, ShrinkageRule, finished
from shrinkwise.estimates.sampling import sample_to_hold
from shrinkwise.estimates.units import Census, Units
from shrinkwise.formula.covariates import learn_covariates

# The units as they were read, their totals and the options, to their likelihood.
LearnLikelihood = Callable[[Source[Units], Census, MeansOptions], Likelihood]


class LearnedRule(NamedTuple):
    """A rule, as yet without its draws; the rows that it was fitted to; and how."""

    rule: ShrinkageRule
    batches: Source[Batch]
    blend: Blend
    on_columns: OnColumns


def learn_rule(
    layout: Layout, tables: Source[Table], learn_likelihood: LearnLikelihood, options: MeansOptions
) -> LearnedRule:
    """Fit the rows of `tables`, which `layout` names the columns of."""
    options.check_data(len(layout.outcomes), layout.follow is not None)
    layout = _with_covariates(layout, tables, options.covariates)
    refuse_circular(layout)
    if not layout.grouping:
        for name in layout.input_columns:
            header(tables).require(name)

    layout.check_partitions(tables)
    read, census, basis = _first_pass(layout, tables.map(layout.read), options)
    raw, layout, bases = units_of(read), replace(layout, basis=basis), None
    if layout.factors:  # the basis is then that of shrunk effects, in which their spread is learned
        bases = FactorBases.learn(layout.factors.terms, raw, census, layout.follow)
        layout = replace(layout, factors=bases.coding, basis=bases.shrunk)
    with_levels = raw.map(layout.factors.expanded) if layout.factors else raw
    likelihood = learn_likelihood(with_levels, census, options)
    options = likelihood.options_used(options)

    batches = read.map(partial(finished, layout=layout, likelihood=likelihood))
    if likelihood.changes_estimates or (layout.design and layout.design.offsets):
        census = _fitted_units(batches, likelihood).reduce(Census.of)
    goal = _goal(options, census, layout.basis, likelihood)
    goal = replace(goal, spares_passes=options.chosen.is_blend and isinstance(read, Partitioned))
    if bases:
        training = Training(_fitted_units(batches, likelihood), census, goal)
        layout, goal = _with_effects(layout, bases, training, likelihood, options)
        batches = read.map(partial(finished, layout=layout, likelihood=likelihood))
    terms = goal.unshrunk_terms(_required_trend(options.chosen, goal))
    _refuse_too_few(layout, census, terms, options)
    blend = fit_blend(
        Training(_fitted_units(batches, likelihood), census, goal), likelihood, options.chosen
    )
    on_columns = partial(bases.coefficients, layout.basis) if bases else layout.basis.coefficients
    prior = _fitted_prior(layout, on_columns, likelihood, blend)
    return LearnedRule(
        rule_of(layout, likelihood, blend, prior, options), batches, blend, on_columns
    )


def _fitted_units(batches: Source[Batch], likelihood: Likelihood) -> Source[Units]:
    return batches.map(lambda batch: likelihood.as_fitted(batch.units))


def require_named_columns(tables: Source[Table]) -> None:
    """Refuse covariates where there are only arrays."""
    if isinstance(tables, InMemory) and tables.whole.shares_memory:
        raise ShrinkwiseError("covariates= names columns, so pass the table that has them first.")


def _with_covariates(layout: Layout, tables: Source[Table], covariates: str | None) -> Layout:
    if covariates is None:
        return layout
    require_named_columns(tables)
    design = learn_covariates(covariates, tables)
    if not design.has_intercept:
        raise ShrinkwiseError("The centre always has an intercept: leave '- 1' out of covariates=.")
    count = (len(design.names) + 1) * len(layout.outcomes)
    if count > MAX_PRIOR_COEFFICIENTS:
        raise ShrinkwiseError(
            f"The covariates need {count:,} coefficients over all outcomes; the limit is "
            f"{MAX_PRIOR_COEFFICIENTS:,}. Use fewer, or merge rare levels."
        )
    factors = FactorCoding(FactorTerms(design)) if design.factors else None
    return replace(layout, design=design, factors=factors)


def _first_pass(
    layout: Layout, read: Source[Batch], options: MeansOptions
) -> tuple[Source[Batch], Census, CovariateBasis]:
    """The rows, with a sample at hand if on Dask; their totals; and a basis, if no factors."""
    raw = units_of(read)

    def count() -> Census:
        census = raw.reduce(Census.of)
        _refuse_too_few(layout, census, 1, options)
        return census

    def learn_basis() -> CovariateBasis:
        if layout.factors:
            return NO_BASIS
        return CovariateBasis.learn(
            raw, layout.design.names if layout.design else [], layout.follow
        )

    draw = partial(sample_to_hold, raw, len(layout.outcomes), options.seed)
    census, basis, sample = sharing_passes(raw, count, learn_basis, draw)
    if isinstance(read, Partitioned):
        read = read.holding(Batch(None, sample, pd.DataFrame(), cells=None, lacks_covariates=None))
    return read, census, basis


def _with_effects(
    layout: Layout,
    bases: FactorBases,
    training: Training,
    likelihood: Likelihood,
    options: MeansOptions,
) -> tuple[Layout, Goal]:
    """Every method needs the levels' spread, for those with no data. Only the blend shrinks."""
    training, _ = _screened(training, likelihood, options.chosen)
    effects = learn_effects(training, bases.effect_rows, likelihood.link)
    layout = replace(layout, factors=bases.coding.with_new_variances(effects.new_variances()))
    if options.chosen.is_blend:
        return layout, replace(training.goal, effects=effects if len(effects.rows) else None)
    goal = _goal(options, training.census, bases.unshrunk, likelihood)
    goal = replace(goal, held_at_zero=bases.unobserved_effects())
    return replace(layout, basis=bases.unshrunk), goal


def refuse_circular(layout: Layout) -> None:
    """Refuse covariates that repeat the data."""
    size, offsets = layout.columns.size, layout.design.offsets if layout.design else ()
    if size and size[0] == "exposure" and any(each.columns == (size[1],) for each in offsets):
        raise ShrinkwiseError(
            f"exposure={size[1]!r} is already the offset, and covariates= would count it twice. "
            "Leave that offset() out."
        )
    if own := [name for name in layout.carried if name in layout.columns.values]:
        raise ShrinkwiseError(
            f"{own[0]!r} is being shrunk, so it cannot also be in covariates= or follow=: the "
            "prior would learn its noise. Leave it out of those."
        )


def _refuse_too_few(layout: Layout, census: Census, terms: int, options: MeansOptions) -> None:
    fitted = 0 if options.centre is Toward.FIXED else terms
    needed = fitted + options.chosen.spare_units
    for name, count in zip(layout.outcomes, census.observed, strict=True):
        if count < needed:
            fix = "Add units"
            fix += ", or use fewer covariates" if fitted > 1 else ""
            fix += ", or shrink toward a fixed value with toward=" if count == 1 else ""
            centre = f" and {fitted} coefficients in the centre" if fitted > 1 else ""
            raise ShrinkwiseError(
                f"{name!r} has {count:.0f} usable unit(s), but at least {needed} are needed with "
                f"method={options.method!r}{centre}. {fix}."
            )


def _goal(
    options: MeansOptions, census: Census, basis: CovariateBasis, likelihood: Likelihood
) -> Goal:
    d, centre = len(census.observed), census.total / census.observed
    if options.centre is Toward.FIXED:
        centre = _fixed_centre(options, likelihood, d)
    goal = Goal(
        loss=options.loss_matrix(census),
        toward=options.centre,
        centre=centre,
        plain_terms=basis.plain_terms,
        following_terms=basis.terms if options.centre is Toward.FITTED else 1,
        can_follow=bool(basis.follow_range),
        diagonal=options.prior_cov == "diagonal" and d > 1,
        seed=options.seed,
    )
    if not goal.has_diagonal_loss and not likelihood.fits_outcomes_jointly:
        raise ShrinkwiseError("These categories are fitted apart, so loss= must be diagonal.")
    return goal


def _fixed_centre(options: MeansOptions, likelihood: Likelihood, outcomes: int) -> Floats:
    centre = per_outcome("toward", options.toward, outcomes)
    likelihood.check_centre(centre)
    return likelihood.scale.inward(centre[:, None])[:, 0]


def _required_trend(method: Method, goal: Goal) -> int:
    """A named method always follows what it is given; the blend only may."""
    return CURVE if goal.can_follow and not method.is_blend else NOTHING


def _screened(
    training: Training, likelihood: Likelihood, method: Method
) -> tuple[Training, Outliers | None]:
    """Only a guarded prior can let go of gross outliers, and so be fitted without them."""
    if method.is_linear or not likelihood.sets_outliers_aside:
        return training, None
    return without_outliers(training)


def fit_blend(training: Training, likelihood: Likelihood, method: Method) -> Blend:
    """The default's candidates, or the one family of a named method."""
    training, outliers = _screened(training, likelihood, method)
    crossfit, goal = CrossFit(training, not method.is_linear, outliers), training.goal
    if goal.spares_passes:
        _fit_to_all_units(likelihood.candidates(training), training)
    if method.family is None:
        return Blend(crossfit, likelihood.contenders(crossfit), likelihood.weigh)
    family = replace(method.family(goal.diagonal), follows=_required_trend(method, goal))
    return Blend(crossfit, [likelihood.adapted(family, training.d)], likelihood.weigh)


def _fit_to_all_units(families: Sequence[Family], training: Training) -> None:
    """Side by side, so that they share a pass."""
    foundations = dict.fromkeys(each.foundation for each in families)
    fits = [partial(each.priors, training) for each in foundations]
    sharing_passes(training.source, *fits)


def rule_of(
    layout: Layout, likelihood: Likelihood, blend: Blend, prior: FittedPrior, options: MeansOptions
) -> ShrinkageRule:
    """As yet without its draws."""
    training, ensemble, robust = blend.training, Ensemble(likelihood, *blend.priors()), None
    if options.is_robust:
        typical = float(training.marginal_variances[0])
        robust = RobustMoments.fit(training.source, ensemble.priors[0], typical)
    return ShrinkageRule(
        layout=layout,
        ensemble=ensemble,
        method=options.method,
        families=tuple(member.family.label for member in blend.members),
        prior=prior,
        level=float(options.level),
        fitted_units=blend.crossfit.census.used,
        seed=int(options.seed),
        robust=robust,
    )


def _fitted_prior(
    layout: Layout, on_columns: OnColumns, likelihood: Likelihood, blend: Blend
) -> FittedPrior:
    coef, cov = blend.moments()
    terms, coef = on_columns(coef)
    coef[0] = likelihood.prior_centre(coef[0])
    return FittedPrior.of(coef, cov, terms, layout, likelihood.prior_scale)
