"""From a table and options to a fit: learn how to read it, count it, and fit the priors."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.limits import MAX_PRIOR_COEFFICIENTS
from shrinkwise.data.table import Table
from shrinkwise.estimates.ensemble import Ensemble
from shrinkwise.estimates.fitting import Fitting
from shrinkwise.estimates.model import MeansModel
from shrinkwise.estimates.options import Options
from shrinkwise.estimates.priors.family import CURVE
from shrinkwise.estimates.reading.basis import Basis
from shrinkwise.estimates.reading.counts import CountColumns, CountTotals
from shrinkwise.estimates.reading.layout import Batch, Layout
from shrinkwise.estimates.reading.variances import VARIANCE_SAMPLE, fit_variance_priors
from shrinkwise.estimates.sample import random_sample
from shrinkwise.estimates.scales import Arcsine, Beta, Plain
from shrinkwise.estimates.training import Goal, Training
from shrinkwise.estimates.units import Census, Units
from shrinkwise.formula.design import learn_covariates
from shrinkwise.results.means import MeansFit


def fit_table(layout: Layout, tables: Source[Table], options: Options, call: str) -> MeansFit:
    """Fit the rows of `tables`, which `layout` names the columns of."""
    d = len(layout.outcomes)
    options.check_data(d, layout.follow is not None)
    layout = _with_covariates(layout, tables, options.covariates)
    _refuse_circular(layout)
    for name in layout.input_columns if not layout.grouping else []:
        header(tables).require(name)
    read = tables.map(layout.read)
    raw = read.map(_units)
    census = raw.reduce(Census.of)
    _refuse_too_few(layout, census, 1, options)

    likelihood, categories = "t" if layout.grouping else "normal", "free"
    if isinstance(layout.columns, CountColumns):
        totals = raw.reduce(CountTotals.of)
        if not totals.repeated:
            raise ShrinkwiseError(
                f"No unit has more than 1 in trials={layout.columns.trials!r}, so real differences "
                "cannot be told from chance. If a row is one trial, first add up the successes "
                "and trials of each unit."
            )
        layout = replace(layout, columns=replace(layout.columns, exhaustive=totals.exhaustive))
        likelihood = "binomial" if totals.is_rare and options.method == "auto" else "normal"
        categories = "exhaustive" if totals.exhaustive else "partial" if d > 1 else "free"
    elif layout.columns.df:
        sample = random_sample(raw, VARIANCE_SAMPLE, options.seed)
        layout, likelihood = replace(layout, variances=fit_variance_priors(sample)), "t"
    basis = Basis.learn(raw, layout.design.names if layout.design else [], layout.follow)
    layout = replace(layout, basis=basis, origin=_origin(layout, census, raw))

    batches = read.map(layout.finish)
    units = batches.map(_units)
    if layout.variances or layout.origin is not None:
        census = units.reduce(Census.of)
    scale = _scale(layout, likelihood)
    goal = _goal(options, census, basis, scale)
    can_follow = bool(basis.follow_range)
    _refuse_too_few(
        layout, census, goal.terms(CURVE * (can_follow and options.method != "auto")), options
    )
    if np.triu(goal.loss, 1).any() and (likelihood == "binomial" or categories == "exhaustive"):
        raise ShrinkwiseError("These categories are fitted apart, so loss= must be diagonal.")

    diagonal = options.prior_cov == "diagonal" and d > 1
    training = Training(units, census, goal)
    fitting = Fitting(
        training, options.method, diagonal, can_follow, likelihood, categories == "exhaustive"
    )
    ensemble = Ensemble(scale, *fitting.priors(), categories)
    return MeansFit(MeansModel.of(layout, ensemble, fitting, options), batches, call, fitting)


def _units(batch: Batch) -> Units:
    return batch.units


def _with_covariates(layout: Layout, tables: Source[Table], covariates: str | None) -> Layout:
    if covariates is None:
        return layout
    if isinstance(tables, InMemory) and tables.whole.shares_memory:
        raise ShrinkwiseError("covariates= names columns, so pass the table that has them first.")
    design = learn_covariates(covariates, tables)
    if not design.has_intercept:
        raise ShrinkwiseError("The centre always has an intercept: leave '- 1' out of covariates=.")
    count = (len(design.names) + 1) * len(layout.outcomes)
    if count > MAX_PRIOR_COEFFICIENTS:
        raise ShrinkwiseError(
            f"The covariates need {count:,} coefficients over all outcomes; the limit is "
            f"{MAX_PRIOR_COEFFICIENTS:,}. Use fewer, or merge rare levels."
        )
    return replace(layout, design=design)


def _refuse_circular(layout: Layout) -> None:
    if own := [name for name in layout.carried if name in layout.columns.values]:
        raise ShrinkwiseError(
            f"{own[0]!r} is being shrunk, so it cannot also be in covariates= or follow=: the "
            "prior would learn its noise. Leave it out of those."
        )


def _origin(layout: Layout, census: Census, source: Source[Units]) -> Floats | None:
    """An offset that is huge next to the noise. The median, unlike the mean, resists an outlier."""
    huge = 1e4 * np.sqrt(census.variance / census.observed)
    if (
        isinstance(layout.columns, CountColumns)
        or (abs(census.total) < huge * census.observed).all()
    ):
        return None
    sample = random_sample(source, 1_024, 0)
    medians = np.ma.median(np.ma.array(sample.y, mask=~sample.seen), axis=0).filled(0)
    far = np.abs(medians) > huge
    return np.where(far, medians, 0) if far.any() else None


def _scale(layout: Layout, likelihood: str) -> Plain:
    origin = np.zeros(len(layout.outcomes)) if layout.origin is None else layout.origin
    if not isinstance(layout.columns, CountColumns):
        return Plain(origin)
    return Beta(origin) if likelihood == "binomial" else Arcsine(origin)


def _goal(options: Options, census: Census, basis: Basis, scale: Plain) -> Goal:
    centre, kind = census.total / census.observed, options.centre_kind
    if kind == "fixed":
        centre = options.fixed_centre(len(centre))
        if type(scale) is Plain:
            centre = centre - scale.origin
        elif ((centre > 0) & (centre < 1)).all():
            centre = np.arcsin(np.sqrt(centre))
        else:
            raise ShrinkwiseError(f"toward={options.toward!r} must be a rate between 0 and 1.")
    following = 1 + len(basis.kept) if kind == "fitted" else 1
    return Goal(
        options.loss_matrix(census), kind, centre, basis.plain_terms, following, options.seed
    )


def _refuse_too_few(layout: Layout, census: Census, terms: int, options: Options) -> None:
    fitted = 0 if options.centre_kind == "fixed" else terms
    needed = fitted + (3 if options.method == "james-stein" else 1)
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
