"""Counts in a mixed model, whose effects add on the scale of the log odds or the log rate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self, cast

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.evidence.counts import ORIGIN, SLOPE, CountEvidence
from shrinkwise.estimates.fitting.blend import Blend
from shrinkwise.estimates.fitting.candidates import UNITS_FOR_SHAPES
from shrinkwise.estimates.fitting.risk import RiskEstimator
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.likelihoods.scale import NormalScale
from shrinkwise.estimates.priors.family import Family
from shrinkwise.estimates.priors.linked import (
    EVIDENCE,
    WIDEST_SD,
    LinkedMixture,
    LinkedNormal,
    LinkedScaleMixture,
    evidence_of,
)
from shrinkwise.estimates.priors.normal import JointNormal
from shrinkwise.estimates.priors.posterior import Posterior
from shrinkwise.estimates.priors.prior import Prior
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.counts.exposure import EventColumns
from shrinkwise.estimates.reading.counts.trials import CountColumns
from shrinkwise.estimates.reading.hierarchy.adjustment import RiskMix
from shrinkwise.estimates.units import OFFSET, Units
from shrinkwise.mixed.links import CanonicalLink, Log, Logit

_GRID = np.linspace(-20, 20, 801)  # of θ; beyond it the mix only shifts the link
_NODES, _NODE_WEIGHTS = hermegauss(5)
_LARGEST_DISPERSION = 1e30
_SLOPE_STEP = 1e-3


@dataclass(frozen=True)
class LinkScale(NormalScale):
    """Normal components of θ. Users see a unit's mean rate over the whole table's mix of rows."""

    link: CanonicalLink
    mix: RiskMix | None

    @cached_property
    def _bend(self) -> Floats:
        """The link of that rate, less θ, on the grid."""
        if self.mix is None:
            return np.zeros_like(_GRID)
        rates = self.link.mean(_GRID[:, None] + self.mix.offsets) @ self.mix.shares
        return self.link.predictor(rates) - _GRID

    def outward(self, values: Floats) -> Floats:
        return self.link.mean(values + np.interp(values, _GRID, self._bend) if self.mix else values)

    def inward(self, values: Floats) -> Floats:
        linked = self.link.predictor(values)
        return linked - np.interp(linked, _GRID + self._bend, self._bend) if self.mix else linked

    def reported(self, posterior: Posterior) -> Posterior:
        sd = np.minimum(np.sqrt(posterior.var), WIDEST_SD)
        shares = _NODE_WEIGHTS / _NODE_WEIGHTS.sum()
        rates = self.outward(posterior.mean + np.multiply.outer(_NODES, sd))
        mean = np.tensordot(shares, rates, 1)
        return replace(posterior, mean=mean, var=np.tensordot(shares, (rates - mean) ** 2, 1))

    def estimate(self, prior: Prior, units: Units) -> Floats:
        return cast(LinkedMixture, prior).expected(self.outward, units)


@dataclass(frozen=True)
class LinkedLikelihood(Likelihood):
    """The units' `y` is their raw rate, adjusted if their rows were."""

    canonical: ClassVar[CanonicalLink]
    counts: ClassVar[tuple[str, str]]  # the statistics of the events and of their size

    noun = "rate"
    prior_types = (LinkedMixture,)

    mix: RiskMix | None = None
    dispersion: float = 1.0  # the rows' variance, over that of their family
    unit_variance: float = 0.0  # the mixed model's, while the prior is fitted

    def prepared(self, units: Units) -> Units:
        seen, given = units.seen[:, 0], units.statistics
        events, size = (
            np.where(seen, given[name][:, 0], 0) / self.dispersion for name in self.counts
        )
        slope = given[SLOPE][:, 0] if SLOPE in given else np.ones(len(units))
        origin = given[ORIGIN][:, 0] if ORIGIN in given else np.zeros(len(units))
        evidence = CountEvidence(self.canonical, events, size, slope, origin)
        smoothed = evidence.best(is_smoothed=True)
        ends = self.scale.outward(smoothed + np.array([[-_SLOPE_STEP], [_SLOPE_STEP]]))
        se = (ends[1] - ends[0]) / (2 * _SLOPE_STEP) / np.sqrt(evidence.derivatives(smoothed)[1])
        rate = np.where(events > 0, self.scale.outward(evidence.best()), np.where(seen, 0, np.nan))
        added = {name: each[:, None] for name, each in zip(EVIDENCE, evidence[1:], strict=True)}
        return replace(units, y=rate[:, None], se=se[:, None], statistics={**given, **added})

    def about_centre(self, units: Units, variance: Floats) -> tuple[Floats, Floats]:
        evidence, centre = evidence_of(self.canonical, units), units.statistics[OFFSET][:, 0]
        mode = evidence.mode(centre, variance)[0]
        score, information = evidence.derivatives(mode)
        noise = 1 / np.where(information > 0, information, np.nan)
        return mode - centre + score * noise, noise

    def raw_values(self, units: Units) -> tuple[Floats, Floats]:
        return units.y, units.se

    def reasons_for_no_data(self, units: Units) -> dict[str, Bools]:
        return {f"no {self.counts[1]}": units.statistics[self.counts[1]] == 0}

    @cached_property
    def scale(self) -> LinkScale:
        return LinkScale(self.canonical, self.mix)

    @property
    def support(self) -> tuple[float, float]:
        return self.canonical.support

    def on_data_scale(self, estimates: Floats) -> Floats:
        return self.scale.outward(estimates)

    def candidates(self, training: Training) -> list[Family]:
        normal = LinkedNormal(self.canonical, self.unit_variance)
        if training.spare_units < UNITS_FOR_SHAPES:
            return [normal]
        return [normal, LinkedScaleMixture(self.canonical)]

    def adapted(self, family: Family, outcomes: int) -> Family:
        if isinstance(family, JointNormal):
            return LinkedNormal(self.canonical, family.variance, is_at_mode=True)
        return super().adapted(family, outcomes)

    def risk_estimator(self, blend: Blend) -> RiskEstimator:
        raise TypeError("A mixed model measures its own risk, with the effects that units share.")

    def facts(self) -> dict[str, str]:
        text = f"{self.canonical.name}; effects add on the {self.prior_scale} scale"
        if self.dispersion != 1:
            text += f"; rows vary {self.dispersion:.3g} times as much, which is allowed for"
        return {"Errors": text}

    def saved(self) -> Json:
        return {"mix": self.mix and self.mix.saved(), "dispersion": self.dispersion}

    @classmethod
    def restored(cls, saved: Field, columns: UnitColumns, outcomes: int) -> Self:
        saved.require(outcomes == 1, "be for one outcome")
        mix = saved.optional("mix")
        dispersion = saved["dispersion"].number(1, _LARGEST_DISPERSION)
        return cls(RiskMix.restored(mix) if mix else None, dispersion)


@dataclass(frozen=True)
class LogitLikelihood(LinkedLikelihood):
    """Successes in trials."""

    kind, columns_type, counts = "logit", CountColumns, ("successes", "trials")
    canonical, prior_scale = Logit(), Logit.scale


@dataclass(frozen=True)
class LogLikelihood(LinkedLikelihood):
    """Events over exposure."""

    kind, columns_type, counts = "log", EventColumns, ("events", "exposure")
    canonical, prior_scale = Log(), Log.scale


LINKED: tuple[type[LinkedLikelihood], ...] = (LogitLikelihood, LogLikelihood)


def linked_likelihood(columns: UnitColumns) -> type[LinkedLikelihood] | None:
    """The kind for such data, if they are counts."""
    return next((each for each in LINKED if isinstance(columns, each.columns_type)), None)
