"""The binomial and Poisson laws, each with its conjugate prior.

A unit has `events` and a `rest`: its failures, or its exposure. One more event takes one from the
failures and nothing from the exposure. That `depletion` is all that most formulas need to know.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.estimates.kernels.negative_binomial import negative_binomial
from shrinkwise.estimates.kernels.rising import log_rising
from shrinkwise.estimates.kernels.simd import WIDTH
from shrinkwise.estimates.kernels.suppressed import sum_over_range
from shrinkwise.estimates.priors.effects.links import Linearised, Link
from shrinkwise.estimates.units import HEADROOM, OFFSET, Units

LEAST_DISPERSION = 1e-8  # neither a beta nor a gamma can have none

_PLAUSIBLE_VARIANCE = 1.0  # of the centre: odds or rates that differ by a factor of e are common
_LEAST_INFORMATION_KEPT = 1e-6  # by suppression; a range that was certain leaves only rounding


class Counts(NamedTuple):
    """(n,) each, and 0 where the outcome is missing. A suppressed count is at its least."""

    events: Floats
    rest: Floats
    suppressed: Ints  # the positions of those that may be greater
    headroom: Floats  # for each of them, by how much


class Hidden(NamedTuple):
    """What the values that suppressed counts may have add to their least: (m, suppressed) each."""

    loglik: Floats
    in_a: Floats
    in_b: Floats
    events: Floats  # the posterior mean
    scatter: Floats  # and its variance


class CountLaw(Link, ABC):
    """The prior's centre is the log odds, or the log rate, of its mean."""

    longest_step = 1.5
    free_variance = 9.0  # keeps the centre finite when nothing happened

    depletion: ClassVar[float]
    largest_centre: ClassVar[float]
    # In intervals, the prior of the dispersion φ goes as this power up to 1, and then as 1 / φ.
    dispersion_power: ClassVar[float]

    @abstractmethod
    def events_and_rest(self, units: Units) -> tuple[Floats, Floats]:
        """(n,) each, whether or not the outcome is missing."""

    @abstractmethod
    def reported_loglik(self, a: Floats, b: Floats, counts: Counts) -> Floats:
        """`loglik`, were no count suppressed."""

    @abstractmethod
    def tallies(self, units: Units) -> Floats:
        """(k, n): whatever is counted, and so can be rare. The events come first."""

    @abstractmethod
    def origin(self, units: Units) -> float:
        """A centre that is not rare. Priors and searches start from it, whatever the units."""

    @abstractmethod
    def traits(self, counts: Counts, centre: Floats, log_spread: Floats) -> list[Floats]:
        """Three logarithms (n,) that settle a unit's likelihood under a prior."""

    def counts(self, units: Units) -> Counts:
        """The data of the one outcome."""
        seen, (events, rest) = units.seen[:, 0], self.events_and_rest(units)
        if not seen.all():
            events, rest = np.where(seen, events, 0), np.where(seen, rest, 0)
        if HEADROOM not in units.statistics:
            return Counts(events, rest, np.empty(0, int), np.empty(0))
        headroom = units.statistics[HEADROOM][:, 0]
        suppressed = np.flatnonzero(seen & (headroom > 0))
        return Counts(events, rest, suppressed, headroom[suppressed])

    def rough_counts(self, units: Units) -> tuple[Floats, Floats]:
        """Events and rest, with a suppressed count at the middle of its range."""
        counts, added = self.counts(units), np.zeros(len(units))
        added[counts.suppressed] = counts.headroom / 2
        return counts.events + added, counts.rest - self.depletion * added

    def rough_centre(self, events: Floats, rest: Floats) -> Floats:
        """With half an event added, and half a failure."""
        return np.log((events + 0.5) / (rest + 0.5 * self.depletion))

    def pooled_centre(self, units: Units) -> float:
        """That of all the counts added up."""
        return float(self.rough_centre(*np.sum(self._counts_at_no_offset(units), axis=1)))

    def centre_of(self, rate: Floats) -> Floats:
        """The inverse of `rate`."""
        return np.log(rate) - np.log1p(-self.depletion * rate)

    def rate(self, centre: Floats) -> tuple[Floats, Floats]:
        """The mean at a centre, and 1 − depletion · mean. Their product is a count's variance."""
        odds = self._odds(centre)
        complement = 1 / (1 + self.depletion * odds)
        return odds * complement, complement

    def shapes(self, centre: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
        """The usual parameters: a beta's a and b, or a gamma's shape and rate."""
        odds = self._odds(centre)
        return (1 + self.depletion * odds) / dispersion, (self.depletion + 1 / odds) / dispersion

    def loglik(self, a: Floats, b: Floats, counts: Counts) -> Floats:
        """(3, m, n): the log-likelihood, less a constant, and its derivatives in `a` and `b`."""
        a, b = (np.broadcast_to(each, (len(a), len(counts.events))) for each in (a, b))
        parts = self.reported_loglik(a, b, counts)
        if len(counts.suppressed):
            parts[:, :, counts.suppressed] += self.hidden(a, b, counts)[:3]
        return parts

    def hidden(
        self, a: Floats, b: Floats, counts: Counts, first: int = 0, last: float = np.inf
    ) -> Hidden:
        """If suppressed counts exceed their least by `first` to `last`. Shapes are (m, n)."""
        at, last_of_each = counts.suppressed, np.minimum(counts.headroom, last)
        out = np.empty((len(Hidden._fields), len(a), len(at)))
        data = a.take(at, axis=1), b.take(at, axis=1), counts.events[at], counts.rest[at]
        sum_over_range(*data, first, last_of_each, self.depletion, out)
        return Hidden(*out)

    def updated(
        self, a: Floats, b: Floats, events: Floats, rest: Floats, scatter: Floats | float = 0.0
    ) -> tuple[Floats, Floats]:
        """The posterior mean and variance of the rate. `scatter` is the variance of `events`."""
        a, b = a + events, b + rest
        total = b + self.depletion * a
        mean = a / total
        return mean, (mean * b + scatter) / total / (total + self.depletion)

    def information(self, units: Units, centre: Floats, dispersion: Floats) -> Floats:
        """(n,): what each unit tells about its centre. Suppression takes the score's variance."""
        counts, (rate, complement) = self.counts(units), self.rate(centre)
        variance = (counts.rest + self.depletion * counts.events) * rate * complement
        inflation = 1 + variance * dispersion
        information = variance / inflation
        if len(at := counts.suppressed):
            scatter = self.hidden(*self.shapes(centre[None], dispersion), counts).scatter[0]
            kept = information[at] - scatter / inflation[at] ** 2
            information[at] = np.maximum(kept, _LEAST_INFORMATION_KEPT * information[at])
        return information

    def inverse(self, centre: Floats) -> Floats:
        return self.rate(centre)[0]

    def overall(self, units: Units) -> tuple[float, float]:
        return self.pooled_centre(units), _PLAUSIBLE_VARIANCE

    def linearised(self, units: Units, centre: Floats) -> Linearised:
        """The working residuals and variances of logistic or Poisson regression."""
        centre = with_offset(units, centre)
        counts, (rate, complement) = self.counts(units), self.rate(centre)
        score, least = counts.events * complement - counts.rest * rate, np.array(LEAST_DISPERSION)
        if len(counts.suppressed):
            hidden = self.hidden(*self.shapes(centre[None], least), counts)
            score[counts.suppressed] += hidden.events[0]
        noise = 1 / self.information(units, centre, least)
        return Linearised(score * noise, noise)

    def completed(
        self, units: Units, centre: Floats, variance: Floats
    ) -> tuple[Linearised, Floats]:
        counts, (rate, complement) = self.counts(units), self.rate(centre)
        noise = 1 / ((counts.rest + self.depletion * counts.events) * rate * complement)
        score, scatter = counts.events * complement - counts.rest * rate, np.zeros(len(units))
        if len(at := counts.suppressed):
            shapes = self.shapes(centre[None], np.maximum(variance, LEAST_DISPERSION))
            hidden = self.hidden(*shapes, counts)
            score[at] += hidden.events[0]
            scatter[at] = hidden.scatter[0]
        return Linearised(score * noise, noise), scatter * noise**2

    def _counts_at_no_offset(self, units: Units) -> tuple[Floats, Floats]:
        events, rest = self.rough_counts(units)
        return events, rest * self._odds(with_offset(units, np.zeros(1)))

    def _odds(self, centre: Floats) -> Floats:
        return np.exp(np.clip(centre, -self.largest_centre, self.largest_centre))


class BinomialLaw(CountLaw):
    """Successes and failures, with a beta prior."""

    depletion = 1.0
    largest_centre = 40.0  # past this, a rate rounds to 1
    dispersion_power = -0.5  # flat in √φ

    def events_and_rest(self, units: Units) -> tuple[Floats, Floats]:
        successes, trials = units.statistics["successes"][:, 0], units.statistics["trials"][:, 0]
        return successes, trials - successes

    def reported_loglik(self, a: Floats, b: Floats, counts: Counts) -> Floats:
        successes, in_a = _rising(a, counts.events)
        failures, in_b = _rising(b, counts.rest)
        trials, in_both = _rising(a + b, counts.events + counts.rest)
        return np.array([successes + failures - trials, in_a - in_both, in_b - in_both])

    def tallies(self, units: Units) -> Floats:
        return np.array(self.rough_counts(units))

    def origin(self, units: Units) -> float:
        return 0.0

    def traits(self, counts: Counts, centre: Floats, log_spread: Floats) -> list[Floats]:
        """The spread is left out, since by default it follows the trials."""
        return [np.log1p(counts.events), np.log1p(counts.rest), centre]


class PoissonLaw(CountLaw):
    """Events and exposure, with a gamma prior."""

    depletion = 0.0
    largest_centre = 200.0  # beyond any rate that can be read, and its square is finite
    dispersion_power = 0.5  # by simulation: with less, intervals are short where counts are small

    def events_and_rest(self, units: Units) -> tuple[Floats, Floats]:
        return units.statistics["events"][:, 0], units.statistics["exposure"][:, 0]

    def reported_loglik(self, a: Floats, b: Floats, counts: Counts) -> Floats:
        out, arrays = np.empty((3, *a.shape)), (a, b, counts.events, counts.rest)
        shape, rate, events, exposure = (_compact(each)[..., None] for each in arrays)
        negative_binomial(shape, rate, events, exposure, np.empty(WIDTH), out)
        return out

    def tallies(self, units: Units) -> Floats:
        return self.rough_counts(units)[0][None]

    def origin(self, units: Units) -> float:
        """The rate at which each unit would have had one more event."""
        events, exposure = self._counts_at_no_offset(units)
        return float(np.log((events.sum() + np.count_nonzero(exposure)) / exposure.sum()))

    def traits(self, counts: Counts, centre: Floats, log_spread: Floats) -> list[Floats]:
        return [np.log1p(counts.events), np.log(counts.rest) + centre, log_spread]


def with_offset(units: Units, centre: Floats) -> Floats:
    """Centres (..., n) of the one outcome, plus the units' offsets if they have any."""
    return centre + units.statistics[OFFSET][:, 0] if OFFSET in units.statistics else centre


def _compact(values: Floats) -> Floats:
    """As the one type of array that the kernels are compiled for."""
    return np.require(values, requirements=["C", "W"])


def _rising(base: Floats, steps: Floats) -> Floats:
    """(2, m, n): the log of the rising factorial, and its derivative in `base`."""
    out = np.empty((2, *base.shape))
    log_rising(_compact(base), _compact(steps), out[0], out[1])
    return out
