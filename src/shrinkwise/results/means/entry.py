"""The entry points: `means`, `rates` and `groups`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal

from numpy.typing import ArrayLike

from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.data.arguments import Arguments, ColumnArgument, ColumnsArgument, names_in
from shrinkwise.data.source import Data
from shrinkwise.data.table import Table
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.hierarchy.from_rows import learn_adjusted_groups
from shrinkwise.estimates.hierarchy.from_units import learn_pooled_units
from shrinkwise.estimates.hierarchy.request import check_request, has_hierarchy
from shrinkwise.estimates.learning import LearnedRule, LearnLikelihood, learn_rule
from shrinkwise.estimates.likelihoods.counts import DEFAULT_ADDED_COUNT
from shrinkwise.estimates.likelihoods.rows.choice import (
    learn_errors,
    learn_numbers,
    learn_summaries,
)
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.estimates import DEFAULT_CI_LEVEL, EstimateColumns
from shrinkwise.estimates.reading.group_sums import sum_groups
from shrinkwise.estimates.reading.groups import Grouping
from shrinkwise.estimates.reading.hierarchy.values import ValueColumns, labels_of
from shrinkwise.estimates.reading.layout import Layout
from shrinkwise.estimates.reading.long import LongOutcomes
from shrinkwise.formula import columns_named
from shrinkwise.mixed.links import AUTO
from shrinkwise.results.calls import call_text
from shrinkwise.results.means.count_arguments import CountArguments
from shrinkwise.results.means.fit import MeansFit
from shrinkwise.results.means.hierarchy import HierarchyFit

Limits = tuple[ColumnsArgument, ColumnsArgument]  # lower, then upper
Follow = ColumnArgument | Literal[False] | None

# Their small arrays are printed in the call.
_NOT_PER_ROW = ("toward", "loss", "corr", "suppressed")


@single_blas_thread()
def means(
    data: Data | None = None,
    *,
    estimate: ColumnsArgument | None = None,
    se: ColumnsArgument | None = None,
    var: ColumnsArgument | None = None,
    ci: Limits | Sequence[Limits] | None = None,
    moe: ColumnsArgument | None = None,
    cov: ColumnsArgument | None = None,
    sd: ColumnsArgument | None = None,
    n: ColumnsArgument | None = None,
    corr: ColumnsArgument | None = None,
    id: ColumnsArgument | None = None,
    outcome: str | None = None,
    df: ColumnsArgument | None = None,
    ci_level: float = DEFAULT_CI_LEVEL,
    method: str = "auto",
    toward: str | ArrayLike = "fitted",
    covariates: str | None = None,
    follow: Follow = None,
    prior_cov: str = "full",
    loss: str | ArrayLike = "scaled",
    interval: str = "posterior",
    level: float = 0.95,
    seed: int = 0,
) -> MeansFit:
    """Shrink many noisy estimates, with one outcome per unit or several.

    Unit i has y_i ~ N(θ_i, A_i) with A_i known. A prior for the θ_i is fitted to all units, and
    each estimate is its posterior mean. With ``method="reml"`` this is R's ``metafor::rma``
    followed by ``blup``, or ``mixmeta`` for several outcomes.

    Parameters
    ----------
    data : pandas, polars, Arrow or Dask frame, or dict of columns, optional
        Not needed if the other arguments are arrays.
    estimate : column, list of columns, or array (N,) or (N, d)
        The raw estimates. Missing ones are predicted.
    se, var : columns, array or number
        Their standard errors, or variances. Give one of `se`, `var`, `ci`, `moe`, `cov` and `sd`.
    ci : (lower, upper), or a list of such pairs
        Symmetric confidence limits at `ci_level`.
    moe : columns, array or number
        Margins of error at `ci_level`: the distance from an estimate to either limit.
    cov : array (N, d, d) or (d, d), or columns
        Error covariances. Columns hold the upper triangle, row by row.
    sd, n : columns, array or number
        For means of observations: their standard deviation and their number. The units are then
        treated as `groups` treats them. One observation, or no spread, is ordinary.
    corr : number, columns, matrix or array
        Correlations among a unit's errors. Required with several outcomes, unless `cov` is given.
    id : column, list of columns, or array, optional
        What identifies a unit.
    outcome : column, optional
        For a long table, the column that says which outcome a row holds. Needs `id`.
    df : columns, array or number, optional
        Degrees of freedom of standard errors estimated from few observations, which are then
        moderated. The noise is Student's t.
    ci_level : float, default 0.95
        The level of `ci` or `moe`. The US Census Bureau's margins are at 0.9.
    method : str, default "auto"
        "auto" blends several priors. "sure", "reml", "ml" and "moments" tune a normal prior;
        the others are "james-stein", "scale-mixture" and "npmle".
    toward : "fitted", "mean" or number(s), default "fitted"
        The centre: fitted by the method, the grand mean, or fixed.
    covariates : str, optional
        A formula for the centre, such as ``"~ log(size) + region"``. A term (1|g) shrinks each
        unit toward its level of g, itself shrunk: with "reml" this is ``metafor::rma.mv``.
    follow : column or array, optional
        Positive numbers, normally sample sizes, on which the prior's centre and spread may
        depend. Never a standard error that was computed from the estimate. The default method
        follows `n`, unless this is False.
    prior_cov : {"full", "diagonal"}
        Whether true outcomes may be correlated.
    loss : "scaled", "raw", weights or matrix, default "scaled"
        Q in the loss (t − θ)' Q (t − θ). "scaled" divides by each outcome's mean variance.
    interval : {"posterior", "robust"}
        "robust" holds whatever the shape of the truth, for one outcome and a linear method.
    level : float, default 0.95
        The coverage of intervals, as an average over units.
    seed : int, default 0
        For simulated ranks, and for folds and draws beyond 1,000 units.

    Returns
    -------
    MeansFit

    Examples
    --------
    >>> fit = means(estimate=[28, 8, -3, 7, -1, 1, 18, 12], se=[15, 10, 16, 11, 9, 11, 10, 18])
    >>> fit.estimate.shape
    (8,)
    """
    options = MeansOptions(method, toward, covariates, prior_cov, loss, interval, level, seed)
    noise = {"se": se, "var": var, "ci": ci, "moe": moe, "cov": cov, "sd": sd}
    noise |= {"n": n, "corr": corr, "df": df}
    arguments = Arguments(data)
    values, flat = arguments.outcomes("estimate", estimate)
    columns = EstimateColumns.bind(arguments, values, noise, ci_level, has_corr=outcome is not None)
    if ci is None and moe is None and ci_level != DEFAULT_CI_LEVEL:
        raise ShrinkwiseError(
            f"ci_level={ci_level!r} is the level of ci= or moe=, but neither was given. "
            f"For intervals of that coverage, use level={ci_level!r}."
        )
    ids, follows = arguments.ids(id), _follow(arguments, follow, columns, options)
    long = None
    if outcome is not None:
        if data is None or not ids or len(values) > 1 or not isinstance(outcome, str):
            raise ShrinkwiseError(
                "A long table needs one column each for estimate= and outcome=, and id= to say "
                "which rows belong to one unit."
            )
        long = LongOutcomes.learn(arguments.source(ids), outcome, corr)
        arguments.gather_units(ids)
    layout = Layout(columns, flat, ids, long, follow=follows)
    of_summaries = learn_numbers if has_hierarchy(options) else learn_summaries
    learn_likelihood = learn_errors if sd is None else partial(of_summaries, layout.outcomes)
    given = {"estimate": estimate, "id": id, "outcome": outcome, "follow": follow}
    call = _call(means, data, {**given, **noise, "ci_level": ci_level}, options)
    return _fit_units(layout, arguments.source(ids), learn_likelihood, options, call)


@single_blas_thread()
def rates(
    data: Data | None = None,
    *,
    successes: ColumnsArgument | None = None,
    trials: ColumnArgument | None = None,
    events: ColumnsArgument | None = None,
    exposure: ColumnArgument | None = None,
    per: float = 1,
    suppressed: Sequence[int] | None = None,
    id: ColumnsArgument | None = None,
    c: float = DEFAULT_ADDED_COUNT,
    method: str = "auto",
    toward: str | ArrayLike = "fitted",
    covariates: str | None = None,
    follow: Follow = None,
    prior_cov: str = "full",
    loss: str | ArrayLike = "scaled",
    interval: str = "posterior",
    level: float = 0.95,
    seed: int = 0,
) -> MeansFit:
    """Shrink rates: successes in trials, or events over exposure.

    Successes are modelled on the arcsine scale. Where many are 0 or 1, the default uses the exact
    binomial likelihood instead. Events are Poisson with mean rate · exposure, under a blend of
    gamma priors and mixtures of them. Results are posterior means on the rate scale.

    Parameters
    ----------
    data : table, optional
        As for `means`.
    successes : column, list of columns, or array (N,) or (N, d)
        The counts. Several columns are categories that exclude one another.
    trials : column, array or number
        A unit with none gets the prior's prediction.
    events : column, list of columns, or array (N,) or (N, d)
        In place of `successes`: counts with no upper limit. Several are each fitted on their own.
    exposure : column, array or number
        With `events`: time at risk or population or, for a standardised ratio, the expected count.
    per : float, default 1
        With `events`: rates are per this much exposure, such as 100_000. So are `toward` and
        thresholds.
    suppressed : (low, high), optional
        A missing count lies in this range, both ends included, and is used as such.
    c : float, default 0.25
        Added to each category's count when the categories' correlations are computed.
    follow : column, array or False, optional
        By default the blend may follow `trials` or `exposure`, and other methods follow nothing.
    id, method, toward, covariates, prior_cov, loss, interval, level, seed
        As for `means`. A fixed `toward` is a rate. `events` and `suppressed` take no `method`.

    Returns
    -------
    MeansFit

    Examples
    --------
    >>> fit = rates(events=[0, 3, 9, 41], exposure=[800, 2100, 3500, 19000], per=1000)
    >>> fit.estimate.shape
    (4,)
    """
    options = MeansOptions(method, toward, covariates, prior_cov, loss, interval, level, seed)
    counts = CountArguments(successes, trials, events, exposure, per, suppressed, c)
    arguments = Arguments(data)
    columns, flat, learn_likelihood = counts.bind(arguments)
    follows = _follow(arguments, follow, columns, options)
    layout = Layout(columns, flat, arguments.ids(id), follow=follows)
    call = _call(rates, data, {**vars(counts), "id": id, "follow": follow}, options)
    return _fit_units(layout, arguments.source(layout.ids), learn_likelihood, options, call)


@single_blas_thread()
def groups(
    data: Data,
    *,
    value: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    adjust: str | None = None,
    family: str = "auto",
    exposure: ColumnArgument | None = None,
    weights: ColumnArgument | None = None,
    method: str = "auto",
    toward: str | ArrayLike = "fitted",
    covariates: str | None = None,
    follow: str | Literal[False] | None = None,
    prior_cov: str = "full",
    loss: str | ArrayLike = "scaled",
    interval: str = "posterior",
    level: float = 0.95,
    seed: int = 0,
) -> MeansFit:
    """Shrink group means, from a row per observation.

    The values may be anything: skewed, mostly zero, counts, ratings. Yes/no rows give what `rates`
    gives on their totals. Where the noise is symmetric, each group's variance is moderated toward
    the others'. Otherwise one variance is pooled, as in lme4's ``lmer(y ~ (1 | g))``.

    With `adjust`, `family`, `exposure` or a term (1|g) in `covariates`, one outcome is fitted as a
    mixed model, and ``method="reml"`` is lme4's ``lmer`` or ``glmer``.

    Parameters
    ----------
    data : table
        As for `means`.
    value : column or list of columns
        What was observed.
    by : column or list of columns
        What identifies a group. Results have a row per group, in order of first appearance.
    adjust : str, optional
        What to take out of each row, such as ``"~ s(age) + sex + (1|surgeon)"``. A group's
        estimate is then its mean had it seen the whole table's mix of rows.
    family : {"auto", "gaussian", "binomial", "poisson"}
        By default Poisson if there is an `exposure`, and binomial if the rows are yes or no.
    exposure : column or array, optional
        For counts: each row's time at risk, or its expected count. Results are rates.
    weights : column or array, optional
        Precision weights, as in lme4 and `regress`: a row's variance is inversely proportional to
        its weight. A weight of 0 leaves the row out. For binomial shares, they are the trials.
    follow : column or False, optional
        By default the blend may follow the group's size, and other methods follow nothing.
    method, toward, covariates, prior_cov, loss, interval, level, seed
        As for `means`. Covariates must be constant within a group.

    Returns
    -------
    MeansFit
    """
    options = MeansOptions(method, toward, covariates, prior_cov, loss, interval, level, seed)
    keys = names_in(by)
    named = follow is None or follow is False or isinstance(follow, str)
    if names_in(value) is None or keys is None or not named:
        raise ShrinkwiseError("groups() takes column names for value=, by= and follow=.")
    arguments = Arguments(data)
    values, flat = arguments.outcomes("value", value)
    weight, exposed = (
        None if each is None else arguments.named(option, arguments.column(option, each))
        for option, each in (("weights", weights), ("exposure", exposure))
    )
    source = arguments.source()
    given = {"value": value, "by": by, "adjust": adjust, "family": family, "exposure": exposure}
    call = _call(groups, data, {**given, "weights": weights, "follow": follow}, options)
    is_plain = adjust is None and family == AUTO and not (exposed or has_hierarchy(options))
    if is_plain and not (len(values) == 1 and labels_of(source, values[0])):
        return MeansFit(*_plain_groups(source, values, flat, keys, weight, follow, options), call)
    check_request(options, len(values))
    columns = ValueColumns.learn(source, values[0], weight, exposed, family)
    learned = learn_adjusted_groups(source, columns, flat, keys, adjust, follow, options)
    return HierarchyFit(learned, call)


def _plain_groups(
    source: Source[Table],
    values: tuple[str, ...],
    flat: bool,
    keys: tuple[str, ...],
    weight: str | None,
    follow: str | Literal[False] | None,
    options: MeansOptions,
) -> LearnedRule:
    header(source).refuse_totals_row(values)
    covariates = options.covariates
    wanted = [*(columns_named(covariates) if covariates else []), *([follow] if follow else [])]
    carried = [name for name in wanted if name != "n" or name in header(source).columns]
    sums = sum_groups(source, values, keys, weight, carried)
    grouping, scores, correlation = Grouping.learn(sums, values, keys, weight), None, None
    if options.chosen.is_blend:
        grouping, scores, correlation = grouping.with_score(source, sums)
    follows = grouping.sample_size if follow is None and options.chosen.is_blend else follow or None
    layout = Layout(grouping.columns, flat, keys, grouping=grouping, follow=follows)
    learn_likelihood = partial(
        learn_summaries, values, extremes=sums.extremes, score_correlation=correlation
    )
    return learn_rule(layout, InMemory(grouping.table(sums, scores)), learn_likelihood, options)


def _fit_units(
    layout: Layout,
    tables: Source[Table],
    learn_likelihood: LearnLikelihood,
    options: MeansOptions,
    call: str,
) -> MeansFit:
    if has_hierarchy(options):
        return HierarchyFit(learn_pooled_units(layout, tables, learn_likelihood, options), call)
    return MeansFit(*learn_rule(layout, tables, learn_likelihood, options), call)


def _follow(
    arguments: Arguments, follow: Follow, columns: UnitColumns, options: MeansOptions
) -> str | None:
    """The default follows the sample size, where that is a column of the data."""
    if follow is None and options.chosen.is_blend and columns.size:
        return columns.size[1] if isinstance(columns.size[1], str) else None
    if follow is None or follow is False:
        return None
    name = None if follow is True else arguments.column("follow", follow)
    if not isinstance(name, str):
        raise ShrinkwiseError(
            f"follow={follow!r} must be a column or an array, with a size per unit."
        )
    return name


def _call(
    function: Callable[..., MeansFit],
    data: Data | None,
    given: Mapping[str, object],
    options: MeansOptions,
) -> str:
    per_row = [name for name in given if name not in _NOT_PER_ROW]
    positional = [] if data is None else ["data"]
    return call_text(function, positional, {**given, **vars(options)}, per_row)
