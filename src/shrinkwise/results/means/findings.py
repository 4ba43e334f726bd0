"""What the summary notices about a fit, each finding as a sentence."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.blocks import sharing_passes
from shrinkwise.core.errors import listing
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.methods import METHODS
from shrinkwise.estimates.pooling.inference import PooledInference
from shrinkwise.estimates.priors.family import Shape
from shrinkwise.estimates.priors.normal import Normal
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.estimates.units import Units

# A filter on significance leaves a pile of z scores in this band, and next to nothing below it.
_JUST_SIGNIFICANT = (1.95, 2.6)
_LEAST_PILE, _LEAST_PILE_SHARE, _LEAST_PILE_OVER_BELOW = 5, 0.08, 10
_FEW_SHARED_UNITS = 5
_NEAR_ZERO, _ZERO = 0.01, 1e-10  # prior variances, in noise variances
_CLEAR_LOGLIK = 3  # a difference in held-out log-likelihood that is worth a mention
_MOSTLY_ZERO = 0.7  # an expected share of exact zeros well above what is believed beforehand
_FOLLOWING_WEIGHT = 0.5
# A trend with precision is reported from so many units, standard errors and so much correlation.
_TREND_UNITS, _TREND_ERRORS, _TREND_CORRELATION = 20, 3, 0.1
_CHEAP_OUTCOMES = 4  # with more, the trend is judged under a diagonal prior
_EQUAL_LOG_ERRORS = 1e-6
_ROUNDING = 1e-12


def findings(rule: ShrinkageRule, blend: Blend, pooled: PooledInference | None) -> list[str]:
    """Those that apply, the most pressing first. `rule` has its draws."""
    source = blend.training.source
    seldom_together, on_columns, pair_conditions = sharing_passes(
        source,
        lambda: _seldom_together(rule, blend),
        lambda: rule.layout.columns.notes(source),
        lambda: _pair_conditions(rule, blend),
    )
    sentences = [
        _only_significant(rule, blend),
        _outliers(rule, blend),
        seldom_together,
        _no_spread(rule, blend, pooled),
        _shape(rule, blend),
        _zeros(rule),
        _followed(rule, blend) if rule.layout.follow else _should_follow(rule, blend),
        *on_columns,
        *rule.likelihood.notes(blend.training),
        pair_conditions,
    ]
    return [sentence for sentence in sentences if sentence]


def _named(rule: ShrinkageRule, where: Bools | list[bool]) -> str:
    outcomes = zip(rule.layout.outcomes, where, strict=True)
    return listing([repr(name) for name, flag in outcomes if flag])


def _only_significant(rule: ShrinkageRule, blend: Blend) -> str | None:
    if not rule.likelihood.is_untransformed or rule.layout.grouping:
        return None
    units, suspect, (low, high) = blend.training.refit_sample, [], _JUST_SIGNIFICANT
    raw, se = rule.likelihood.raw_values(units)
    for scores, seen in zip((np.abs(raw) / se).T, units.seen.T, strict=True):
        z = scores[seen]
        below, pile = len(z[z < low]), len(z[(z >= low) & (z < high)])
        least = max(_LEAST_PILE, _LEAST_PILE_SHARE * len(z), _LEAST_PILE_OVER_BELOW * below)
        suspect.append(bool(pile >= least))
    if not any(suspect):
        return None
    return (
        f"It looks as if only the significant results for {_named(rule, suspect)} were supplied: "
        "many are just past 1.96 standard errors from zero and hardly any fall short. A prior "
        "fitted to winners cannot undo the winner's curse. Fit on all rows, significant or not, "
        "then apply fit.predict(these)."
    )


def _outliers(rule: ShrinkageRule, blend: Blend) -> str | None:
    if not (outliers := blend.crossfit.outliers):
        return None
    return (
        f"{outliers.values:,} value(s) of {_named(rule, outliers.squares > 0)} lie far beyond all "
        "others. They are hardly shrunk, and the prior and the gain are those of the rest, as are "
        "the pooled effect and the spread. Check that they are not errors."
    )


def _seldom_together(rule: ShrinkageRule, blend: Blend) -> str | None:
    census, names = blend.training.census, rule.layout.outcomes
    if census.observed.min() == census.used or not np.triu(rule.prior.cov, 1).any():
        return None

    def count_pairs(units: Units) -> Floats:
        indicator = np.where(units.seen, 1.0, 0.0)
        return indicator.T @ indicator

    shared = blend.training.source.reduce(count_pairs)
    seldom = np.triu((shared < min(_FEW_SHARED_UNITS, census.used / 2)) & (rule.prior.cov != 0), 1)
    if not seldom.any():
        return None
    pairs = [
        f"{names[a]!r} with {names[b]!r} in {shared[a, b]:.0f}" for a, b in np.argwhere(seldom)
    ]
    return (
        f"Few units have both of some outcomes ({listing(pairs)}), so the data say little or "
        "nothing about how their true values are correlated, and predictions of one from the "
        "other are unreliable. prior_cov='diagonal' does without that correlation."
    )


def _no_spread(rule: ShrinkageRule, blend: Blend, pooled: PooledInference | None) -> str | None:
    noise, variance = rule.likelihood.typical_noise(blend.training), np.diag(rule.prior.cov)
    flat = variance < _NEAR_ZERO * noise
    if pooled:  # a few noisy units can make a spread that the precise ones establish look small
        flat &= [not each.heterogeneity.tau_lower > 0 for each in pooled.outcomes]
    if not flat.any():
        return None
    exactly = "is 0" if variance[flat].max() < _ZERO * noise.min() else "is near 0"
    left = " that the model leaves" if rule.layout.design or rule.layout.centre else ""
    return (
        f"No real spread was found in {_named(rule, flat)}: the fitted prior variance {exactly}, "
        f"so noise alone explains the differences{left} and the estimates sit at their targets. "
        "The intervals still allow for the spread that the data cannot rule out."
    )


def _shape(rule: ShrinkageRule, blend: Blend) -> str | None:
    method, families = METHODS[rule.method], blend.families
    if method.is_linear or not blend.crossfit.is_possible:
        return None
    if not method.is_blend:
        families = [*families, *rule.likelihood.candidates(blend.training)]

    def best(shape: Shape) -> float:
        own = [each for each in families if each.shape is shape]
        return float(blend.crossfit.scores(own).loglik.sum(axis=1).max()) if own else -np.inf

    bell, heavy, free = best(Shape.BELL), best(Shape.HEAVY_TAILS), best(Shape.FREE)
    if max(heavy, free) <= bell + _CLEAR_LOGLIK:
        return None
    if heavy > free - _CLEAR_LOGLIK:
        return (
            "The true values have heavy tails: most are close together and a few are far out. "
            "Ordinary units are shrunk hard, and extreme ones much less."
        )
    return (
        "The true values are not bell-shaped: they are skewed or fall into clusters, and each "
        "unit is drawn toward those near it."
    )


def _zeros(rule: ShrinkageRule) -> str | None:
    zeros = rule.ensemble.zeros
    if not zeros or not (sparse := zeros.expected_shares > _MOSTLY_ZERO).any():
        return None
    return (
        f"Most true values of {_named(rule, sparse)} cannot be told from exactly zero. "
        "Probabilities allow for such zeros, which are neither a gain nor a loss."
    )


def _followed(rule: ShrinkageRule, blend: Blend) -> str | None:
    weight = sum(member.weight for member in blend.members if member.family.follows)
    if not METHODS[rule.method].is_blend or weight < _FOLLOWING_WEIGHT:
        return None
    return (
        f"Precision predicts the truth: units of different {rule.layout.follow!r} differ in their "
        "true values, so each is shrunk toward units of its own size."
    )


def _should_follow(rule: ShrinkageRule, blend: Blend) -> str | None:
    training, units = blend.training, blend.training.refit_sample
    if len(units) < _TREND_UNITS or not rule.likelihood.fits_outcomes_jointly:
        return None
    prior = Normal(diagonal=training.goal.diagonal or units.d > _CHEAP_OUTCOMES).priors(training)[0]
    z = (units.y - units.centre(prior.coef)) / np.sqrt(units.se**2 + np.diag(prior.cov[0]))
    trends = [_has_trend(units, z, outcome) for outcome in range(units.d)]
    if not any(trends):
        return None
    return (
        f"Precision seems to predict the truth of {_named(rule, trends)}: precise and noisy units "
        "differ systematically. If you know the sample sizes, pass them as follow='n'. Do not pass "
        "a standard error that was computed from the estimate, which shows this pattern falsely."
    )


def _has_trend(units: Units, z: Floats, outcome: int) -> bool:
    """Whether standardised residuals rise or fall with the noise, beyond chance and triviality."""
    seen = units.seen[:, outcome]
    log_se, residual = np.log(units.se[seen, outcome]), z[seen, outcome]
    log_se, residual = log_se - log_se.mean(), residual - residual.mean()
    if log_se.std() < _EQUAL_LOG_ERRORS or not residual.any():
        return False
    products = log_se * residual
    correlation = abs(products.mean()) / (log_se.std() * residual.std())
    is_significant = products.sum() ** 2 > _TREND_ERRORS**2 * products @ products
    return bool(is_significant and correlation > _TREND_CORRELATION)


def _pair_conditions(rule: ShrinkageRule, blend: Blend) -> str | None:
    uses_sure = rule.method in ("auto", "sure")
    if not (uses_sure and blend.training.d == 2 and rule.likelihood.fits_outcomes_jointly):
        return None

    def counts(units: Units) -> Ints:
        both = units.seen.all(axis=1)
        corr = np.broadcast_to(units.corr[:, 0], len(units))[both]
        ratio = np.divide(*units.se[both].T)
        large = np.abs(corr) > np.minimum(ratio, 1 / ratio) * (1 + _ROUNDING)
        return np.count_nonzero([corr > 0, corr < 0, large], axis=1)

    positive, negative, large = blend.training.source.reduce(counts)
    faults = []
    if positive and negative:
        faults.append("the correlations have both signs")
    if large:
        faults.append(f"{large:,} correlation(s) exceed the ratio of the two standard errors")
    opening = "Ghoreishi's correlation conditions, under which SURE is asymptotically optimal,"
    if not faults:
        return f"{opening} hold."
    return f"{opening} do not hold: {' and '.join(faults)}. They are sufficient, not necessary."
