"""Which families take part in the default blend, when the noise is normal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from shrinkwise.estimates.fitting.crossfit import CrossFit, Scores
from shrinkwise.estimates.priors.family import CURVE, LINE, NOTHING, Family, each_outcome
from shrinkwise.estimates.priors.normal import Normal, Pooled
from shrinkwise.estimates.priors.npmle import Npmle
from shrinkwise.estimates.priors.scale_mixture import ScaleMixture
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.criteria import Sure

# The spare units below which each kind of family costs more than it gains, by simulation.
UNITS_FOR_SHAPES = 12  # any prior but the normal, and a curve in `follow`
_UNITS_FOR_VARIANTS = 4  # a second normal prior: diagonal, or following a line
_UNITS_FOR_SEPARATE_SHAPES = 48
_UNITS_PER_OUTCOME_FOR_FULL_SHAPES = 5
# Intervals allow for a trend from this many spare units, whether or not the blend found one.
_UNITS_TO_ALLOW_A_LINE, _UNITS_TO_ALLOW_A_CURVE = 6, 20

_MANY_OUTCOMES = 8  # beyond this, costly families are screened
_LARGEST_EXCESS_RISK = 0.02  # in raw risks


def normal_candidates(training: Training) -> list[Family]:
    """The families of the blend, the simplest first."""
    goal, d, spare = training.goal, training.d, training.spare_units
    if goal.is_about_hierarchy:
        return _hierarchy_candidates(spare)
    families: list[Family] = [Normal(diagonal=goal.diagonal)]
    if d > 1 and not goal.diagonal and spare >= _UNITS_FOR_VARIANTS:
        families.append(Normal(diagonal=True))
    sure = Normal(Sure, reports_runaway=False)
    if spare >= UNITS_FOR_SHAPES:
        too_few_for_full = d > 1 and spare < _UNITS_PER_OUTCOME_FOR_FULL_SHAPES * d
        families += _mixtures(training, goal.diagonal or too_few_for_full)
        if d == 1:
            families.append(sure)
        families.append(Pooled())
    # Outcomes fitted separately say nothing of their joint error, which a full loss would need.
    if d > 1 and spare >= _UNITS_FOR_SEPARATE_SHAPES and goal.has_diagonal_loss:
        groups = each_outcome(d)
        families += [each.separately(groups, ", by outcome") for each in _mixtures(training, False)]
    return families + following([each for each in families if each is not sure], training)


def following(families: Sequence[Family], training: Training) -> list[Family]:
    """These families following a curve, and the first a line, as far as the units allow."""
    goal, followers = training.goal, []
    if goal.can_follow and training.spare_units >= UNITS_FOR_SHAPES:
        followers += [replace(each, follows=CURVE) for each in families]
    if goal.can_follow and goal.fits_centre and training.spare_units >= _UNITS_FOR_VARIANTS:
        followers.append(replace(families[0], follows=LINE))
    return followers


def allowed_trend(training: Training) -> int:
    """The degree of the trend in `follow` that intervals allow for."""
    if not training.goal.can_follow or training.spare_units < _UNITS_TO_ALLOW_A_LINE:
        return NOTHING
    return CURVE if training.spare_units >= _UNITS_TO_ALLOW_A_CURVE else LINE


def contenders(families: list[Family], crossfit: CrossFit) -> list[Family]:
    """The families worth cross-fitting.

    With many outcomes, a costly family is dropped if it loses even on its own training data.
    """
    training, units = crossfit.training, crossfit.units
    families = [each for each in families if each.is_usable(training)]
    cheap = [each for each in families if not each.is_costly]
    if training.d <= _MANY_OUTCOMES or not cheap:
        return families
    held_out = crossfit.scores(cheap).outcome_risks(units)
    best = held_out[held_out.sum(axis=1).argmin()]

    def excess_risk(family: Family, columns: tuple[int, ...]) -> float:
        part = training if len(columns) == training.d else training.outcomes(columns)
        scored = units.outcomes(columns)
        own = Scores.of(family.priors(part), scored, part.goal.loss).outcome_risks(scored)
        return float(own.mean() - best[list(columns)].mean())

    def could_win(family: Family) -> bool:
        return any(
            excess_risk(*probe) < _LARGEST_EXCESS_RISK for probe in family.probes(training.d)
        )

    return [each for each in families if not each.is_costly or could_win(each)]


def _hierarchy_candidates(spare: int) -> list[Family]:
    """Residuals that share errors make SURE noisier, and the criteria that need it are left out."""
    families: list[Family] = [Normal()]
    if spare >= UNITS_FOR_SHAPES:
        families.append(ScaleMixture())
    if spare >= _UNITS_FOR_SEPARATE_SHAPES:
        families.append(Npmle())
    return families


def _mixtures(training: Training, diagonal: bool) -> list[Family]:
    mixtures: list[Family] = [ScaleMixture(diagonal)]
    if training.goal.fits_centre:
        mixtures.append(Npmle(diagonal))
    return mixtures
