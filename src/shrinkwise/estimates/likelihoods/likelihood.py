"""The interface of a unit's likelihood."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.crossfit import CrossFit
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.fitting.risk import RiskEstimator
from shrinkwise.estimates.fitting.weights import Weigh, by_likelihood
from shrinkwise.estimates.likelihoods.scale import Scale
from shrinkwise.estimates.priors.effects.links import Link
from shrinkwise.estimates.priors.family import Family
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.counts.tally import CountTally
from shrinkwise.estimates.units import Units


class Likelihood(ABC):
    """How a unit's data depend on its true value: a frozen dataclass of what was learned.

    It owns the data's meaning, the scale and support of the results, the priors that can update on
    such data, and how those are scored on held-out units. No other code asks which one it has.
    """

    kind: ClassVar[str]  # its tag in a saved model
    columns_type: ClassVar[type[UnitColumns]]  # what reads its data from a table
    prior_types: ClassVar[tuple[type[Prior], ...]]  # what its families produce

    noun: ClassVar[str] = "estimate"  # what is shrunk, for the summary
    prior_scale: ClassVar[str] = "estimate"  # the scale of the prior's coefficients, likewise
    link: ClassVar[Link] = Link()  # from the data to the scale of the prior's centre
    # Whether `y` and `se` are the user's own numbers, and not a transform of the data.
    is_untransformed: ClassVar[bool] = False
    # Whether a `y` far beyond all others is a true value for the guard, and no guide to the prior.
    sets_outliers_aside: ClassVar[bool] = False

    # The data.

    def prepared(self, units: Units) -> Units:
        """Units as they were read, with what was learned applied to them."""
        return units

    def standardised(self, units: Units) -> Units:
        """The same units once their covariates and `follow` are standardised: a last word."""
        return units

    def as_tested(self, units: Units) -> Units:
        """The units as they are tested against an exact zero, where the noise's tails decide."""
        return units

    def as_fitted(self, units: Units) -> Units:
        """The units as its priors take them. Those of counts add any offset themselves."""
        return units.less_offset() if self.is_untransformed else units

    @property
    def changes_estimates(self) -> bool:
        """Whether `prepared` changes `y` or `se`, so that their totals must be taken again."""
        return False

    @abstractmethod
    def raw_values(self, units: Units) -> tuple[Floats, Floats]:
        """(n, d) each: the raw estimates and their standard errors, on the users' scale."""

    def reasons_for_no_data(self, units: Units) -> dict[str, Bools]:
        """Why outcomes (n, d) are missing, where it is not simply an empty cell."""
        return {}

    def tally(self, units: Units) -> CountTally | None:
        """The counts and their sizes, if the data are counts."""
        return None

    def distinct(self, units: Units) -> tuple[Units, Ints | slice]:
        """Fewer units with the same posteriors, and which of them stands for each unit."""
        return units, slice(None)

    @property
    def typical_row_variances(self) -> Floats | None:
        """(d,): that of a row of weight 1, if the units are means of numbers."""
        return None

    def about_centre(self, units: Units, variance: Floats) -> tuple[Floats, Floats]:
        """(n,) each, for one outcome in a hierarchy: its residual, and that residual's noise.

        They are on the working scale, near where a prior of this `variance` puts the truth.
        """
        return units.less_offset().y[:, 0], units.se[:, 0] ** 2

    # The scale and the support.

    @property
    @abstractmethod
    def scale(self) -> Scale:
        """The shape of the posterior's components, and the way to the users' numbers."""

    @property
    def support(self) -> tuple[float, float]:
        """What the true values lie between."""
        return -np.inf, np.inf

    def check_centre(self, centre: Floats) -> None:  # noqa: B027
        """Refuse a fixed centre (d,) that the scale cannot hold."""

    def bounded(self, results: Floats, units: Units) -> Floats:
        """Estimates or limits (..., n, d), kept to a support that the scale does not enforce."""
        return results

    def constrained(self, estimates: Floats) -> Floats:
        """Estimates (d, n) on the users' scale, made to respect any bound that they share."""
        return estimates

    def on_data_scale(self, estimates: Floats) -> Floats:
        """From the working scale to that of `Units.y`, on which a later period is scored."""
        return estimates

    def prior_centre(self, intercept: Floats) -> Floats:
        """(d,): the prior's intercept as it is shown."""
        return intercept

    # The posterior update.

    @abstractmethod
    def candidates(self, training: Training) -> list[Family]:
        """The families that the default tries, the simplest first."""

    def contenders(self, crossfit: CrossFit) -> list[Family]:
        """The candidates that are worth cross-fitting."""
        return self.candidates(crossfit.training)

    def options_used(self, options: MeansOptions) -> MeansOptions:
        """The user's options, unless such data rule out their method."""
        return options

    def adapted(self, family: Family, outcomes: int) -> Family:
        """A named method's family, as it must be fitted to these data."""
        raise ShrinkwiseError(f"The {family.name} prior is for normal noise. Leave out method=.")

    @property
    def fits_outcomes_jointly(self) -> bool:
        """Whether one normal prior can cover all outcomes, and so the loss may mix them."""
        return False

    # The held-out score.

    @property
    def weigh(self) -> Weigh:
        """How the blend's weights follow from held-out scores."""
        return by_likelihood

    @abstractmethod
    def risk_estimator(self, blend: Blend) -> RiskEstimator:
        """How the gain from shrinking is measured."""

    def check_later_period(self, later: Units, scored: Bools) -> None:  # noqa: B027
        """Warn if the outcomes `scored` (n, d) of a later period make a poor yardstick."""

    # The summary.

    def describe_input(self, outcomes: int) -> list[str]:
        """Phrases on how the input was read."""
        return []

    def facts(self) -> dict[str, str]:
        """Labelled facts about what was learned."""
        return {}

    def notes(self, training: Training) -> list[str]:
        """Sentences about the fit."""
        return []

    def typical_noise(self, training: Training) -> Floats:
        """(d,): a unit's noise variance on the prior's scale, beside which a spread is judged."""
        return np.diag(training.noise)

    # The saved model.

    @abstractmethod
    def saved(self) -> Json:
        """Its fields in a saved model. The keys are file format."""

    @classmethod
    @abstractmethod
    def restored(cls, saved: Field, columns: UnitColumns, outcomes: int) -> Self:
        """The inverse of `saved`, with every shape and value checked."""
