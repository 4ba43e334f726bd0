"""What the summary notices about a fit, each finding as a sentence."""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import listing
from shrinkwise.estimates.fitting import LINEAR_METHODS, Fitting
from shrinkwise.estimates.model import MeansModel
from shrinkwise.estimates.priors.normal import Normal
from shrinkwise.estimates.reading.counts import CountColumns, CountTotals
from shrinkwise.estimates.reading.estimates import EstimateColumns
from shrinkwise.estimates.uncertainty import find_nulls
from shrinkwise.estimates.units import Units

_FEW_SHARED = 5


def findings(model: MeansModel, fitting: Fitting) -> list[str]:
    """Those that apply, the most pressing first."""
    checks = (
        _only_significant,
        _seldom_together,
        _no_spread,
        _shape,
        _zeros,
        _precision,
        _rare_counts,
        _pair_conditions,
    )
    return [sentence for check in checks if (sentence := check(model, fitting))]


def _named(model: MeansModel, where: np.ndarray | list[bool]) -> str:
    return listing(
        [repr(name) for name, flag in zip(model.layout.outcomes, where, strict=True) if flag]
    )


def _only_significant(model: MeansModel, fitting: Fitting) -> str | None:
    if not isinstance(model.layout.columns, EstimateColumns) or model.layout.grouping:
        return None
    units, suspect = fitting.training.refit_sample, []
    z_scores = np.abs(units.y + model.ensemble.scale.origin) / units.se
    for z, seen in zip(z_scores.T, units.seen.T, strict=True):
        # A filter leaves a pile just above the threshold and next to nothing below it.
        below, just_above = (z[seen] < 1.95).sum(), ((z[seen] >= 1.95) & (z[seen] < 2.6)).sum()
        suspect.append(bool(just_above >= max(5, 0.08 * seen.sum(), 10 * below)))
    if not any(suspect):
        return None
    return (
        f"It looks as if only the significant results for {_named(model, suspect)} were supplied: "
        "many are just past 1.96 standard errors from zero and hardly any fall short. A prior "
        "fitted to winners cannot undo the winner's curse. Fit on all rows, significant or not, "
        "then apply fit.predict(these)."
    )


def _seldom_together(model: MeansModel, fitting: Fitting) -> str | None:
    census, names = fitting.training.census, model.layout.outcomes
    if census.observed.min() == census.used or not np.triu(model.prior.cov, 1).any():
        return None
    shared = fitting.training.source.reduce(lambda units: units.seen.T @ units.seen.astype(float))
    seldom = np.triu((shared < min(_FEW_SHARED, census.used / 2)) & (model.prior.cov != 0), 1)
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


def _no_spread(model: MeansModel, fitting: Fitting) -> str | None:
    noise = np.diag(fitting.training.noise)
    if model.prior.scale == "log odds":
        noise = np.ones_like(noise) / 10
    if not (flat := np.diag(model.prior.cov) < 0.01 * noise).any():
        return None
    exactly = "is 0" if np.diag(model.prior.cov)[flat].max() < 1e-10 * noise.min() else "is near 0"
    return (
        f"No real spread was found in {_named(model, flat)}: the fitted prior variance {exactly}, "
        "so noise alone explains the differences and the estimates sit at their targets. The "
        "intervals still allow for the spread that the data cannot rule out."
    )


def _shape(model: MeansModel, fitting: Fitting) -> str | None:
    if (
        model.method in LINEAR_METHODS
        or fitting.likelihood == "binomial"
        or not fitting.can_cross_fit
    ):
        return None
    families = fitting.families if model.method == "auto" else fitting.compared
    loglik = fitting.crossfit.scores(families).loglik.sum(axis=1)

    def best(*names: str) -> float:
        own = [each.name.startswith(names) for each in families]
        return float(loglik[own].max(initial=-np.inf))

    normal, scaled, free = best("reml"), best("scale-mixture"), best("npmle")
    if max(scaled, free) < normal + 3:
        return None
    if scaled > free - 3:
        return (
            "The true values have heavy tails: most are close together and a few are far out. "
            "Ordinary units are shrunk hard, and extreme ones much less."
        )
    return (
        "The true values are not bell-shaped: they are skewed or fall into clusters, and each "
        "unit is drawn toward those near it."
    )


def _zeros(model: MeansModel, fitting: Fitting) -> str | None:
    nulls = find_nulls(fitting, model.ensemble.scale)
    if not nulls or not nulls.evident:
        return None
    return (
        "Most true values cannot be told from exactly zero. Probabilities count those as zero: "
        "neither a gain nor a loss."
    )


def _precision(model: MeansModel, fitting: Fitting) -> str | None:
    follow = model.layout.follow
    if follow:
        weight = sum(weight for family, weight, _ in fitting.members if family.follows)
        if model.method != "auto" or weight < 0.5:
            return None
        return (
            f"Precision predicts the truth: units of different {follow!r} differ in their true "
            "values, so each is shrunk toward units of its own size."
        )
    units = fitting.training.refit_sample
    trends = [False] * units.d
    if len(units) >= 20 and fitting.likelihood != "binomial" and not fitting.exhaustive:
        prior = Normal("reml", fitting.diagonal or units.d > 4).priors(fitting.training)[0]
        z = (units.y - units.centre(prior.coef)) / np.sqrt(units.se**2 + np.diag(prior.cov[0]))
        trends = [_trends(units, z, at) for at in range(units.d)]
    if not any(trends):
        return None
    return (
        f"Precision seems to predict the truth of {_named(model, trends)}: precise and noisy units "
        "differ systematically. If you know the sample sizes, pass them as follow='n'. Do not pass "
        "a standard error that was computed from the estimate, which shows this pattern falsely."
    )


def _trends(units: Units, z: Floats, at: int) -> bool:
    """Whether standardised residuals rise or fall with the noise, beyond chance and triviality."""
    seen = units.seen[:, at]
    size, residual = np.log(units.se[seen, at]), z[seen, at]
    size, residual = size - size.mean(), residual - residual.mean()
    if size.std() < 1e-6 or not residual.any():
        return False
    products = size * residual
    strength = abs(products.mean()) / (size.std() * residual.std())
    return bool(products.sum() ** 2 > 9 * products @ products and strength > 0.1)


def _rare_counts(model: MeansModel, fitting: Fitting) -> str | None:
    if not isinstance(model.layout.columns, CountColumns):
        return None
    if fitting.likelihood == "binomial":
        return "Many counts are 0 or 1 from an end, so the exact binomial likelihood was used."
    if CountTotals.of(fitting.training.refit_sample).is_rare:
        return (
            "Many counts are 0 or 1 from an end, where this method's arcsine approximation is "
            "biased. The default, method='auto', uses the exact likelihood there."
        )
    return None


def _pair_conditions(model: MeansModel, fitting: Fitting) -> str | None:
    if fitting.training.d != 2 or fitting.likelihood == "binomial" or fitting.exhaustive:
        return None

    def counts(units: Units) -> np.ndarray:
        both = units.seen.all(axis=1)
        corr, ratio = (
            np.broadcast_to(units.corr[:, 0], len(units))[both],
            np.divide(*units.se[both].T),
        )
        large = np.abs(corr) > np.minimum(ratio, 1 / ratio) * (1 + 1e-12)
        return np.array([(corr > 0).sum(), (corr < 0).sum(), large.sum()])

    positive, negative, large = fitting.training.source.reduce(counts)
    faults = ["the correlations have both signs"] * bool(positive and negative)
    faults += [f"{large:,} correlation(s) exceed the ratio of the two standard errors"] * bool(
        large
    )
    opening = "Ghoreishi's correlation conditions, under which SURE is asymptotically optimal,"
    if not faults:
        return f"{opening} hold."
    return f"{opening} do not hold: {' and '.join(faults)}. They are sufficient, not necessary."
