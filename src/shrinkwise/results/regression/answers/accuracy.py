"""How well the fit predicts, and whether another estimator would really do otherwise."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import TINY, Bools, Floats
from shrinkwise.regression.estimators.catalogue import ESTIMATORS, Estimator
from shrinkwise.regression.estimators.recipes import fit_average
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.inference.covariance import t_quantile
from shrinkwise.regression.sums.fold_grams import NONE_HELD, Held
from shrinkwise.regression.sums.folds import FEWEST_FOLDS
from shrinkwise.results.wording import series, share_in_words
from shrinkwise.views.legends import format_p_value
from shrinkwise.views.text import format_apart

# Those that a fit has all but made already, so that scoring them costs little.
_RIVALS_OF_THE_BLEND, _RIVALS_OF_OTHERS = ("full", "lasso", "ridge"), ("full",)
_NAMES = {"full": "the unshrunk full model", "lasso": "the lasso", "ridge": "ridge"}
_LEAST_GAP = 0.005  # of the error; less would be printed as 0%
_NOTABLE_GAP = 0.05  # a larger one is not called close, even if it is unproven
# Tuning on the same folds gains less than this on pure noise, in 19 simulated fits of 20. It is in
# noise variances, summed over the rows.
_LUCKY_GAIN, _LUCKY_GAIN_IF_WIDE = 4, 12


@dataclass(frozen=True)
class Accuracy:
    """From the folds that tuned the fit or, if it needed none, from its degrees of freedom.

    Unlike `compare`, it does not tune anew within each fold, which costs a fit for each.
    """

    fitted: FittedRegression
    response: str

    def of_predictions(self) -> str:
        """The error on new rows, beside that of knowing nothing."""
        fitted, roles = self.fitted, self.fitted.rows.reader.roles
        if (error := self._error) is None:
            return "There are too few rows to say how well it predicts new ones."
        if fitted.is_perfect and not fitted.interpolates:
            return f"The terms determine {self.response} exactly in these rows."
        working = fitted.working
        baseline = fitted.loss.null_deviance() / max(working.count - 1, 1)
        rows = "new rows like these, as far as the fitted ones tell"
        if self._has_folds:
            rows = "later rows" if roles.time else "rows held out of the fit"
        guess = "the average"
        if roles.factors:
            guess = f"from {series([term.label for term in roles.factors])} alone"
        elif working.design.offsets:
            guess = "from the offset alone"
        elif not working.design.has_intercept:
            guess = "with no terms"
        elif fitted.outcome:
            guess = "the overall rate"
        share, gain = 1 - error / baseline, working.count * math.log(baseline / max(error, TINY))
        if gain < (_LUCKY_GAIN_IF_WIDE if fitted.whole.is_wide else _LUCKY_GAIN):
            return f"On {rows}, it does not predict clearly better than guessing {guess}."
        removed = share_in_words(share)
        if fitted.outcome:
            text = f"On {rows}, it removes {removed} of the error (deviance) of guessing {guess}."
            return text + self._ordering()
        typical_weight = working.total_weight / working.rows_used
        miss, blind = (format_apart([math.sqrt(v / typical_weight)])[0] for v in (error, baseline))
        return (
            f"On {rows}, it typically misses {self.response} by {miss}, against {blind} for "
            f"guessing {guess}: that removes {removed} of the squared error."
        )

    def of_estimators(self) -> str:
        """Whether the choice among them matters."""
        if self.fitted.is_perfect and not self.fitted.interpolates:
            return ""
        if not (self._has_folds and self._rivals):
            return self._by_test()
        shares, is_real = self._gaps()
        names = np.array([_NAMES[each.name] for each in self._rivals])
        parts = [
            f"{name} has {abs(share):.0%} {'more' if share > 0 else 'less'} error than this fit"
            for name, share in zip(names[is_real], shares[is_real], strict=True)
        ]
        alike = series(names[~is_real].tolist())
        if not parts:
            widest = max(np.abs(shares).max(), 2 * _LEAST_GAP)
            if widest > _NOTABLE_GAP:
                return (
                    f"The folds cannot tell this fit from {alike}, though their errors differ from "
                    f"its own by up to {widest:.0%}."
                )
            return (
                f"The estimators do not clearly differ: this fit's error is within {widest:.0%} "
                f"of that of {alike}."
            )
        rest = f"; it cannot be told from {alike}" if alike else ""
        return f"The estimators really differ: {series(parts)}{rest}."

    def _gaps(self) -> tuple[Floats, Bools]:
        """Each rival's extra error as a share of this fit's, and whether the folds agree on it."""
        deviances = np.maximum(self._deviances, TINY)
        shares = deviances[:, 1:].sum(axis=0) / deviances[:, 0].sum() - 1
        # A paired t test, of logarithms so that one wild fold cannot hide a steady gap.
        logs = np.log(deviances[:, 1:]) - np.log(deviances[:, :1])
        freedom, level = max(len(logs) - 1, 1), 1 - (1 - self.fitted.options.level) / len(shares)
        margins = t_quantile(freedom, level) * logs.std(axis=0) / math.sqrt(freedom)
        is_steady = np.sign(shares) * logs.mean(axis=0) > margins
        return shares, is_steady & (np.abs(shares) > _LEAST_GAP) & (len(logs) > 1)

    @property
    def _has_folds(self) -> bool:
        fitted = self.fitted
        if not fitted.options.folds.is_needed or len(fitted.rows.by_fold.counts) < FEWEST_FOLDS:
            return False
        return not fitted.obstacle(fitted.estimator, folds_held=1)

    @cached_property
    def _rivals(self) -> list[Estimator]:
        fitted = self.fitted
        names = _RIVALS_OF_THE_BLEND if fitted.estimator.is_blend else _RIVALS_OF_OTHERS
        others = [ESTIMATORS[name] for name in names if name != fitted.estimator.name]
        return [each for each in others if not fitted.obstacle(each, folds_held=1)]

    @cached_property
    def _fits(self) -> dict[int, Floats]:
        """By fold: the coefficients of this estimator and then its rivals, without that fold."""
        fitter = self.fitted.fitter
        tuned = [each.tune(fitter) for each in [self.fitted.estimator, *self._rivals]]

        def fit(held: Held) -> Floats:
            return np.column_stack([fit_average(fitter, recipes, held) for recipes in tuned])

        return dict(fitter.validation.each_fold(fit, lambda fits, fold: (fold, fits), NONE_HELD))

    @cached_property
    def _deviances(self) -> Floats:
        score = self.fitted.loss.fold_deviances
        return np.array([score(fits, fold) for fold, fits in self._fits.items()])

    @property
    def _counts(self) -> np.ndarray:
        return self.fitted.rows.by_fold.counts[list(self._fits)]

    @property
    def _error(self) -> float | None:
        """The mean deviance of a new row."""
        fitted = self.fitted
        if self._has_folds:
            return float(self._deviances[:, 0].sum() / self._counts.sum())
        count, freedom = fitted.working.count, fitted.whole.df
        if fitted.whole.is_wide or freedom < 1:
            return None
        # Akaike's final prediction error, with all of the full model's coefficients counted.
        return fitted.loss.deviance(fitted.coefficients) / freedom * (2 - freedom / count)

    def _ordering(self) -> str:
        """For yes or no: the area under the ROC curve, on the sampled rows that were held out."""
        fitted, outcome = self.fitted, self.fitted.outcome
        is_plain = not (fitted.working.design.offsets or fitted.rows.reader.roles.is_weighted)
        if not (outcome and outcome.levels and is_plain and self._has_folds):
            return ""
        sample, ordered, pairs = fitted.loss.residual_sample(fitted.coefficients), 0.0, 0
        for fold, fits in self._fits.items():
            own = sample.folds == fold
            scores, is_event = fits[:, 0] @ sample.columns[:, own], sample.residuals[own] > 0
            others, events = np.sort(scores[~is_event]), scores[is_event]
            sides = others.searchsorted(events, "left") + others.searchsorted(events, "right")
            ordered, pairs = ordered + sides.sum() / 2, pairs + len(others) * len(events)
        if not pairs:
            return ""
        return (
            f" Given a row where {outcome.label} is {outcome.levels[1]} and one where it is not, "
            f"it picks the right one {ordered / pairs:.0%} of the time."
        )

    def _by_test(self) -> str:
        """Estimators on the line from the sub-model to the full model differ if those two do."""
        p_value = self.fitted.p_value
        if p_value is None:
            return ""
        p = f"p {format_p_value(p_value, '= ')}"
        if p_value < 1 - self.fitted.options.level:
            return (
                f"The data contradict the sub-model ({p}), so it and the full model really differ."
            )
        return f"The data do not tell the sub-model from the full model ({p})."
